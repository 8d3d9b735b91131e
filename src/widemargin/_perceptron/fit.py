"""Train a linear perceptron in the form that suits the data, or a kernel perceptron, on one batch of rows."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Indices, Matrix, Samples, join_rows, take_rows
from .._core.threads import ThreadGroup
from .._gram.augmented import AugmentedGram
from .._gram.build import build_gram
from .._gram.layout import arrange
from ..kernels import Linear
from ..kernels._choice import FittedKernel, Precomputed, is_builtin
from .dual import MOST_ROWS_IN_ONE_BLOCK, DualPerceptron
from .passes import Learner, Plan, Record, build_trace, run_passes
from .primal import PrimalPerceptron
from .problem import Clock, Lesson, Running
from .trace import Trace

# When the dual form of a linear perceptron repays its Gram matrix.
#
# A primal pass reads all of X, while a dual pass over few rows is nearly free. Shape alone cannot tell how many passes
# the data will take, so a doubtful case starts in primal form and changes if its mistakes fall slowly.


# A primal pass takes as long as this many rows of the Gram matrix.
_DENSE_GRAM_ROWS_PER_PASS, _SPARSE_GRAM_ROWS_PER_PASS = 25, 8
# Few fits end sooner, and fewer passes show no trend.
_FEWEST_PASSES = 4


def gram_fits(X: Matrix, cache_bytes: float) -> bool:
    return 16 * X.shape[0] ** 2 <= cache_bytes


def gram_price(X: Matrix, cache_bytes: float) -> float:
    """The cost of the Gram matrix in primal passes; infinite where dual passes would save little."""
    rows = X.shape[0]
    row_length = X.nnz / rows if sp.issparse(X) else X.shape[1]
    if rows > MOST_ROWS_IN_ONE_BLOCK or row_length < rows or not gram_fits(X, cache_bytes):
        return math.inf
    return rows / (_SPARSE_GRAM_ROWS_PER_PASS if sp.issparse(X) else _DENSE_GRAM_ROWS_PER_PASS)


def dual_pays(price: float, mistakes: list[Indices], most_passes: int) -> bool:
    """`mistakes` has each decision's count, for every pass so far."""
    done = len(mistakes)
    if price >= most_passes - done:
        return False
    if done < _FEWEST_PASSES:
        return price <= _FEWEST_PASSES
    earlier, latest = int(mistakes[done // 2 - 1].sum()), int(mistakes[-1].sum())
    # Suppose that mistakes go on falling by the same factor. A handful can stall and still end soon.
    decay = math.log(earlier / latest) / (done - done // 2)
    to_come = min(math.log(latest + 1) / decay if decay > 0 else math.inf, latest + done)
    # Decisions share the reading of a row, which is most of the cost of one.
    return to_come * (2 + int(np.count_nonzero(mistakes[-1]))) / 3 > price


@dataclass(frozen=True)
class LinearStream:
    """All that a linear perceptron carries from one batch to the next."""

    weights: Running  # the last column is the intercept
    clock: Clock


@dataclass(frozen=True)
class LinearResult:
    stream: LinearStream
    votes: Floats
    record: Record
    trace: Trace | None
    form: str  # of the last pass


def train_linear(
    X: Matrix,
    lesson: Lesson,
    plan: Plan,
    form: str,
    before: LinearStream | None,
    cache_bytes: float,
    threads: ThreadGroup,
) -> LinearResult:
    """Only the primal form can go on from `before`, which is left unchanged."""
    decisions, rows = len(lesson.positives), X.shape[0]
    before = before or LinearStream(Running.zeros(decisions, X.shape[1] + 1), Clock.zeros(decisions))
    weights = Running(*(part.copy() for part in before.weights.parts))
    clock = Clock(before.clock.steps.copy(), before.clock.traffic.copy())
    price = gram_price(X, cache_bytes) if form == "auto" else math.inf
    learner: Learner

    def in_dual_form(votes: Running) -> Learner:
        gram, nobody = _gram(X, lesson.bias, cache_bytes), np.empty(0, np.intp)
        return DualPerceptron(gram, lesson, votes, clock, nobody, None, cache_bytes, threads)

    def next_learner(mistakes: list[Indices]) -> Learner:
        nonlocal learner
        if isinstance(learner, PrimalPerceptron) and dual_pays(price, mistakes, plan.most_passes):
            learner = in_dual_form(learner.votes)
        return learner

    if form == "dual" or dual_pays(price, [], plan.most_passes):
        learner = in_dual_form(Running.zeros(decisions, rows))
    else:
        learner = PrimalPerceptron(X, lesson, weights, clock, threads)
    record = run_passes(learner, plan, next_learner)
    form = "dual" if isinstance(learner, DualPerceptron) else "primal"
    if form == "dual":
        weights = _weights_of(learner.votes, X, lesson.bias)
    trace = None
    if record.updates is not None:
        trace = build_trace(learner, record.updates, np.arange(rows), np.zeros((decisions, rows)))
        trace = replace(trace, _vectors=X[trace._voters], _start_weights=before.weights.last)
    return LinearResult(LinearStream(weights, clock), learner.votes.kept(plan.keep, clock.steps), record, trace, form)


def _weights_of(votes: Running, X: Matrix, bias: float) -> Running:
    lines = np.vstack(votes.parts)
    sums = np.zeros((len(lines), X.shape[1] + 1))
    sums[:, :-1] = lines @ X if sp.issparse(X) else np.einsum("dj,jk->dk", lines, X)
    sums[:, -1] = bias * lines.sum(axis=1)
    return Running(*np.split(sums, 3))


def _gram(X: Matrix, bias: float, cache_bytes: float) -> AugmentedGram:
    if not sp.issparse(X) and gram_fits(X, cache_bytes):
        # BLAS is quickest on wide rows. Its rounding cannot change a step, nor hence the model.
        with np.errstate(over="ignore", invalid="ignore"):
            return AugmentedGram(build_gram(Precomputed(), X @ X.T, cache_bytes, may_centre=False), bias)
    return AugmentedGram(build_gram(Linear(), arrange(X), cache_bytes, may_centre=False), bias)


@dataclass(frozen=True)
class KernelStream:
    """The rows that have votes, and all else that a kernel perceptron carries to the next batch."""

    vectors: Samples
    numbers: Indices  # their row numbers, counted from the start of the stream
    votes: Running
    queue: Indices  # places among them, oldest first
    clock: Clock
    rows_seen: int


def train_kernel(
    kernel: FittedKernel,
    X: Samples,
    lesson: Lesson,
    plan: Plan,
    before: KernelStream | None,
    budget: int | None,
    cache_bytes: float,
    threads: ThreadGroup,
) -> tuple[KernelStream, Record, Trace | None]:
    """`before` is left unchanged. The record covers the new rows."""
    decisions, new_rows, nobody = len(lesson.positives), len(lesson.labels), np.empty(0, np.intp)
    if before is None:
        before = KernelStream(None, nobody, Running.zeros(decisions, 0), nobody, Clock.zeros(decisions), 0)
    else:
        X = join_rows(before.vectors, X)
    stored = len(before.numbers)
    numbers = np.concatenate([before.numbers, before.rows_seen + np.arange(new_rows)])
    lesson = replace(lesson, labels=np.pad(lesson.labels, (stored, 0)), rates=np.pad(lesson.rates, (stored, 0)))
    votes = Running(*(np.hstack([part, np.zeros((decisions, new_rows))]) for part in before.votes.parts))
    clock = Clock(before.clock.steps.copy(), before.clock.traffic.copy())
    gram = AugmentedGram(build_gram(kernel, arrange(X) if is_builtin(kernel) else X, cache_bytes, False), lesson.bias)
    learner = DualPerceptron(gram, lesson, votes, clock, before.queue, budget, cache_bytes, threads)
    start_votes = votes.last.copy()
    record = run_passes(learner, plan)

    trace = None if record.updates is None else build_trace(learner, record.updates, numbers, start_votes)
    voters = np.flatnonzero(votes.last.any(axis=0) | votes.best.any(axis=0))
    stream = KernelStream(
        np.empty((0, 0)) if isinstance(kernel, Precomputed) else take_rows(X, voters),
        numbers[voters],
        Running(*(part[:, voters] for part in votes.parts)),
        voters.searchsorted(learner.queue),
        clock,
        before.rows_seen + new_rows,
    )
    return stream, replace(record, counts=record.counts[:, stored:]), trace

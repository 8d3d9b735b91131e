"""Train a linear perceptron in the form that suits the data, or a kernel perceptron, on one batch of rows."""

import math
from copy import deepcopy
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
from .passes import Learner, PassSettings, TrainingRecord, build_trace, run_passes
from .primal import PrimalPerceptron
from .problem import PerceptronProblem, RunningSums, UpdateTotals
from .trace import Trace

# A primal pass takes as long as this many rows of the Gram matrix.
_DENSE_GRAM_ROWS_PER_PASS, _SPARSE_GRAM_ROWS_PER_PASS = 25, 8
# Few fits end sooner, and fewer passes show no trend.
_FEWEST_PASSES = 4


def gram_fits(X: Matrix, cache_bytes: float) -> bool:
    return 16 * X.shape[0] ** 2 <= cache_bytes


def gram_cost(X: Matrix, cache_bytes: float) -> float:
    """The cost of the Gram matrix in primal passes; infinite where dual passes would save little."""
    rows = X.shape[0]
    row_length = X.nnz / rows if sp.issparse(X) else X.shape[1]
    if rows > MOST_ROWS_IN_ONE_BLOCK or row_length < rows or not gram_fits(X, cache_bytes):
        return math.inf
    return rows / (_SPARSE_GRAM_ROWS_PER_PASS if sp.issparse(X) else _DENSE_GRAM_ROWS_PER_PASS)


def dual_pays(cost: float, mistakes: list[Indices], most_passes: int) -> bool:
    """Whether the dual form will repay its Gram matrix. `mistakes` has each decision's count, for every pass so far.

    A primal pass reads all of X, while a dual pass over few rows is nearly free. Shape alone cannot tell how many
    passes the data will take, so a doubtful case starts in primal form and changes if its mistakes fall slowly.
    """
    done = len(mistakes)
    if cost >= most_passes - done:
        return False
    if done < _FEWEST_PASSES:
        return cost <= _FEWEST_PASSES
    earlier, latest = int(mistakes[done // 2 - 1].sum()), int(mistakes[-1].sum())
    # Suppose that mistakes go on falling by the same factor. A handful can stall and still end soon.
    decay = math.log(earlier / latest) / (done - done // 2)
    to_come = min(math.log(latest + 1) / decay if decay > 0 else math.inf, latest + done)
    # Decisions share the reading of a row, which is most of the cost of one.
    return to_come * (2 + int(np.count_nonzero(mistakes[-1]))) / 3 > cost


@dataclass(frozen=True)
class LinearStream:
    """All that a linear perceptron carries from one batch to the next."""

    weights: RunningSums  # the last column is the intercept
    clock: UpdateTotals


@dataclass(frozen=True)
class LinearResult:
    stream: LinearStream
    coef: Floats
    record: TrainingRecord
    trace: Trace | None
    form: str  # of the last pass


def train_linear(
    X: Matrix,
    problem: PerceptronProblem,
    settings: PassSettings,
    form: str,
    before: LinearStream | None,
    cache_bytes: float,
    threads: ThreadGroup,
) -> LinearResult:
    """Only the primal form can go on from `before`, which is left unchanged."""
    decisions, rows = len(problem.positives), X.shape[0]
    before = before or LinearStream(RunningSums.zeros(decisions, X.shape[1] + 1), UpdateTotals.zeros(decisions))
    weights, clock = RunningSums(*(part.copy() for part in before.weights.parts)), deepcopy(before.clock)
    cost = gram_cost(X, cache_bytes) if form == "auto" else math.inf
    learner: Learner

    def in_dual_form(coef: RunningSums) -> Learner:
        gram, no_rows = _gram(X, problem.bias, cache_bytes), np.empty(0, np.intp)
        return DualPerceptron(gram, problem, coef, clock, no_rows, None, cache_bytes, threads)

    def next_learner(mistakes: list[Indices]) -> Learner:
        nonlocal learner
        if isinstance(learner, PrimalPerceptron) and dual_pays(cost, mistakes, settings.most_passes):
            learner = in_dual_form(learner.coef)
        return learner

    if form == "dual" or dual_pays(cost, [], settings.most_passes):
        learner = in_dual_form(RunningSums.zeros(decisions, rows))
    else:
        learner = PrimalPerceptron(X, problem, weights, clock, threads)
    record = run_passes(learner, settings, next_learner)
    form = "dual" if isinstance(learner, DualPerceptron) else "primal"
    if form == "dual":
        weights = _weights_of(learner.coef, X, problem.bias)
    trace = None
    if record.updates is not None:
        trace = build_trace(learner, record.updates, np.arange(rows), np.zeros((decisions, rows)))
        trace = replace(trace, _vectors=X[trace._voters], _start_weights=before.weights.last)
    coef = learner.coef.kept(settings.keep, clock.steps)
    return LinearResult(LinearStream(weights, clock), coef, record, trace, form)


def _weights_of(coef: RunningSums, X: Matrix, bias: float) -> RunningSums:
    lines = np.vstack(coef.parts)
    sums = np.zeros((len(lines), X.shape[1] + 1))
    sums[:, :-1] = lines @ X if sp.issparse(X) else np.einsum("dj,jk->dk", lines, X)
    sums[:, -1] = bias * lines.sum(axis=1)
    return RunningSums(*np.split(sums, 3))


def _gram(X: Matrix, bias: float, cache_bytes: float) -> AugmentedGram:
    if not sp.issparse(X) and gram_fits(X, cache_bytes):
        # BLAS is quickest on wide rows. Its rounding cannot change a step, nor hence the model.
        with np.errstate(over="ignore", invalid="ignore"):
            return AugmentedGram(build_gram(Precomputed(), X @ X.T, cache_bytes, may_centre=False), bias)
    return AugmentedGram(build_gram(Linear(), arrange(X), cache_bytes, may_centre=False), bias)


@dataclass(frozen=True)
class KernelStream:
    """The support vectors, and all else that a kernel perceptron carries to the next batch."""

    vectors: Samples
    numbers: Indices  # their row numbers, counted from the start of the stream
    votes: RunningSums  # their dual coefficients; pickles hold this name
    queue: Indices  # indices into them, oldest first
    clock: UpdateTotals
    rows_seen: int


def train_kernel(
    kernel: FittedKernel,
    X: Samples,
    problem: PerceptronProblem,
    settings: PassSettings,
    before: KernelStream | None,
    budget: int | None,
    cache_bytes: float,
    threads: ThreadGroup,
) -> tuple[KernelStream, TrainingRecord, Trace | None]:
    """`before` is left unchanged. The record covers the new rows."""
    decisions, new_rows, no_rows = len(problem.positives), len(problem.labels), np.empty(0, np.intp)
    if before is None:
        before = KernelStream(None, no_rows, RunningSums.zeros(decisions, 0), no_rows, UpdateTotals.zeros(decisions), 0)
    else:
        X = join_rows(before.vectors, X)
    stored = len(before.numbers)
    numbers = np.concatenate([before.numbers, before.rows_seen + np.arange(new_rows)])
    problem = replace(problem, labels=np.pad(problem.labels, (stored, 0)), rates=np.pad(problem.rates, (stored, 0)))
    coef = RunningSums(*(np.hstack([part, np.zeros((decisions, new_rows))]) for part in before.votes.parts))
    clock = deepcopy(before.clock)
    gram = AugmentedGram(build_gram(kernel, arrange(X) if is_builtin(kernel) else X, cache_bytes, False), problem.bias)
    learner = DualPerceptron(gram, problem, coef, clock, before.queue, budget, cache_bytes, threads)
    start_coef = coef.last.copy()
    record = run_passes(learner, settings)

    trace = None if record.updates is None else build_trace(learner, record.updates, numbers, start_coef)
    support = np.flatnonzero(coef.last.any(axis=0) | coef.best.any(axis=0))
    stream = KernelStream(
        np.empty((0, 0)) if isinstance(kernel, Precomputed) else take_rows(X, support),
        numbers[support],
        RunningSums(*(part[:, support] for part in coef.parts)),
        support.searchsorted(learner.queue),
        clock,
        before.rows_seen + new_rows,
    )
    return stream, replace(record, counts=record.counts[:, stored:]), trace

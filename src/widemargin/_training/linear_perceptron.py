"""Train a linear perceptron in the form that suits the data."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from .._arrays import Floats, Matrix
from .._gram.augmented import AugmentedGram
from .._gram.build import build_gram
from .._gram.layout import arrange
from .._problems.perceptron import Clock, Lesson, Running
from .._solvers.dual_perceptron import DualPerceptron
from .._solvers.primal_perceptron import PrimalPerceptron
from .._threads import Team
from ..kernels import Linear
from ..kernels._choice import Precomputed
from .passes import Learner, Plan, Record, build_trace, run_passes
from .trace import Trace

# Past this many rows, the Gram matrix costs more than a few dozen primal passes.
_MOST_DUAL_ROWS = 1500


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


def _gram_fits(X: Matrix, cache_bytes: float) -> bool:
    return 16 * X.shape[0] ** 2 <= cache_bytes


def choose_form(X: Matrix, cache_bytes: float) -> str:
    """A primal step costs a row's non-zeros, and a dual one at most the number of rows."""
    rows = X.shape[0]
    # Sparse rows make their Gram matrix without the speed of a dense product.
    row_cost = X.nnz / rows / 8 if sp.issparse(X) else X.shape[1]
    return "dual" if rows <= _MOST_DUAL_ROWS and row_cost >= 2 * rows and _gram_fits(X, cache_bytes) else "primal"


def train_linear(
    X: Matrix, lesson: Lesson, plan: Plan, form: str, before: LinearStream | None, cache_bytes: float, team: Team
) -> LinearResult:
    """Only the primal form can go on from `before`, which is left unchanged."""
    decisions, rows = len(lesson.positives), X.shape[0]
    before = before or LinearStream(Running.zeros(decisions, X.shape[1] + 1), Clock.zeros(decisions))
    weights = Running(*(part.copy() for part in before.weights.parts))
    clock = Clock(before.clock.steps.copy(), before.clock.traffic.copy())
    learner: Learner
    if form == "primal":
        learner = PrimalPerceptron(X, lesson, weights, clock, team)
    else:
        votes, nobody = Running.zeros(decisions, rows), np.empty(0, np.intp)
        learner = DualPerceptron(
            _gram(X, lesson.bias, cache_bytes), lesson, votes, clock, nobody, None, cache_bytes, team
        )
    record = run_passes(learner, plan)
    if form == "dual":
        votes_by_part = np.vstack(learner.votes.parts)
        sums = votes_by_part @ X if sp.issparse(X) else np.einsum("dj,jk->dk", votes_by_part, X)
        weights = Running(*np.split(np.column_stack([sums, lesson.bias * votes_by_part.sum(axis=1)]), 3))
    trace = None
    if record.updates is not None:
        trace = build_trace(learner, record.updates, np.arange(rows), np.zeros((decisions, rows)))
        trace = replace(trace, _vectors=X[trace._voters], _start_weights=before.weights.last)
    return LinearResult(LinearStream(weights, clock), learner.votes.kept(plan.keep, clock.steps), record, trace)


def _gram(X: Matrix, bias: float, cache_bytes: float) -> AugmentedGram:
    if not sp.issparse(X) and _gram_fits(X, cache_bytes):
        # BLAS is quickest on wide rows. Its rounding cannot change a step, nor hence the model.
        with np.errstate(over="ignore", invalid="ignore"):
            return AugmentedGram(build_gram(Precomputed(), X @ X.T, cache_bytes, may_centre=False), bias)
    return AugmentedGram(build_gram(Linear(), arrange(X), cache_bytes, may_centre=False), bias)

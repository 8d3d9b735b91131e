"""Detect when penalising the intercept has made a linear model clearly worse.

The intercept's own penalty does not tell: far from the origin it stays small, because w is distorted to stand in
for it. So the model is certified on the problem with a free intercept. Its duality gap there usually shows that
there is little to gain. Only otherwise is that problem solved, to a loose tolerance, and the two models compared.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Array, Floats
from .._core.certificate import Certificate, CertificateSpec
from .._core.monitor import Monitor, Reporter
from .certificate import balanced
from .problem import LinearGoal, LinearProblem, LinearSolution
from .solver import MatrixSolver

# An excess loss counts if it is over this fraction of the best constant model's loss.
_EXCESS_LOSS = 0.05
# A classifier must also add this fraction of that model's mistakes, and more than luck would on a small sample.
_MISTAKES, _FEWEST_MISTAKES = 0.15, 3
LOOSE_GOAL = LinearGoal(gap=0.02, violation=np.inf, max_iter=200)
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN = 2000, 100


@dataclass(frozen=True)
class InterceptLoss:
    """The training loss with the penalised intercept and with a free one, and one decision's model with a free one."""

    penalised: float
    free: float
    free_model: LinearSolution | None = None


def measure_intercept_loss(
    solver: MatrixSolver, problem: LinearProblem, found: LinearSolution, certificate: Certificate, monitor: Monitor
) -> InterceptLoss | None:
    if not certificate.optimal:
        return None
    scores = solver.scores(found)
    if len(problem.signs) == 1 and not may_err_too_much(scores[None], problem.signs[0] > 0, problem.penalties):
        return None
    free, spec = replace(problem, bias_squared=np.inf), CertificateSpec(certificate.problem, LOOSE_GOAL.gap, False)
    enough = least_excess_loss(_constant_loss(problem), certificate)
    start = replace(found, beta=balanced(free, found.beta), steps=0)
    before = solver.certify(free, start, scores, spec)
    if before.gap <= enough:
        return None
    free_model = _solve_loosely(solver, free, start, Reporter(monitor, is_silent=True))
    free_scores = solver.scores(free_model)
    loss, free_loss = (problem.total_loss(problem.shortfalls(line)) for line in (scores, free_scores))
    gain = min(loss - free_loss, before.primal - solver.certify(free, free_model, free_scores, spec).primal)
    return InterceptLoss(loss, free_loss, free_model) if gain > enough else None


def _solve_loosely(
    solver: MatrixSolver, free: LinearProblem, start: LinearSolution, reporter: Reporter
) -> LinearSolution:
    """Tall data is sampled. The result is evaluated on all rows, so a poor sample cannot raise a false alarm."""
    count, size = len(free.penalties), max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN * len(start.w))
    if count < 2 * size:
        return solver.solve(free, LOOSE_GOAL, reporter, start)
    # Each class gets half of the sample, however rare it is, and the rows that are drawn stand in for the others.
    is_positive = free.signs[0] > 0
    chances = np.minimum(0.5 * size * free.penalties / np.bincount(is_positive, free.penalties)[is_positive * 1], 1.0)
    rows = np.flatnonzero(np.random.default_rng(0).random(count) < chances)
    signs, targets = free.signs.take(rows, axis=1), free.targets.take(rows, axis=1)
    sample = replace(free, signs=signs, targets=targets, penalties=free.penalties[rows] / chances[rows])
    found = replace(solver, design=solver.design.take(rows)).solve(sample, LOOSE_GOAL, reporter, None)
    return replace(found, b=found.b - float(found.w @ solver.design.centre), beta=np.zeros(count))


def _constant_loss(problem: LinearProblem) -> float:
    """The loss of the mean target or, for a loss that is not squared, of about the median if that is less."""
    targets = problem.targets.mean(axis=0)
    constants = [float(targets @ problem.penalties / problem.penalties.sum())]
    if problem.loss == "linear":
        constants.append(float(np.median(targets[:: 1 + len(targets) // 1000])))
    return min(problem.total_loss(problem.signs * (problem.targets - constant)) for constant in constants)


def least_excess_loss(constant_loss: float, certificate: Certificate) -> float:
    return max(_EXCESS_LOSS * constant_loss, certificate.tol * certificate.primal)


def may_err_too_much(scores: Floats, labels: Array, weights: Floats) -> bool:
    """Whether a classifier with these scores[decision, row] has enough mistakes for `adds_mistakes` to be possible."""
    return _are_many(_mistakes(scores, labels), labels, weights)


def adds_mistakes(scores: Floats, free_scores: Floats, labels: Array, weights: Floats) -> bool:
    """Whether a classifier gets clearly more rows wrong with scores[decision, row] than with a free intercept's."""
    return _are_many(_mistakes(scores, labels) - _mistakes(free_scores, labels), labels, weights)


def _mistakes(scores: Floats, labels: Array) -> Floats:
    return ((scores.argmax(axis=0) if len(scores) > 1 else scores[0] > 0) != labels).astype(np.float64)


def _are_many(mistakes: Floats, labels: Array, weights: Floats) -> bool:
    totals = np.bincount(labels, weights)
    return bool(mistakes.sum() >= _FEWEST_MISTAKES and mistakes @ weights > _MISTAKES * (totals.sum() - totals.max()))

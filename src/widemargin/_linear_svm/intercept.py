"""Detect when penalising the intercept has made a linear model clearly worse.

The intercept's own penalty does not tell: far from the origin it stays small, because w is distorted to stand in
for it. So the model is certified on the problem with a free intercept. Its duality gap there usually shows that
there is little to gain. Only otherwise is that problem solved, to a loose tolerance, and the two models compared.
"""

from collections.abc import Sequence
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


def measure_intercept_losses(
    solver: MatrixSolver,
    batch: LinearProblem,
    models: Sequence[LinearSolution],
    scores: Floats,
    certificates: Sequence[Certificate],
    monitor: Monitor,
) -> list[InterceptLoss | None]:
    """For each problem, what a free intercept would gain, or None if that is little."""
    free = replace(batch, bias_squared=np.inf)
    losses: list[InterceptLoss | None] = [None] * len(models)
    is_suspect = np.array([certificate.optimal for certificate in certificates])
    if not batch.is_regression:
        is_suspect &= _each_may_err_too_much(scores, batch.signs[:, 0] > 0, batch.penalties)
    if not is_suspect.any():
        return losses
    enough = list(map(least_excess_loss, _constant_losses(batch).tolist(), certificates))
    beta = balanced(free, np.array([model.beta for model in models]))
    spec = CertificateSpec(certificates[0].problem, LOOSE_GOAL.gap, False)
    before = solver.certify(free, models, scores, beta, [spec] * len(models))
    suspects = [k for k in np.flatnonzero(is_suspect).tolist() if not before[k].gap <= enough[k]]
    if not suspects:
        return losses
    free = free if len(suspects) == len(models) else free.pick(np.array(suspects))
    starts = [LinearSolution(models[k].w, models[k].b, beta[k], models[k].status, 0) for k in suspects]
    free_models = _solve_loosely(solver, free, starts, Reporter(monitor, is_silent=True))
    free_losses = _losses(free, solver.scores(free_models)).tolist()
    for k, free_model, free_loss in zip(suspects, free_models, free_losses, strict=True):
        loss = before[k].primal - solver.regulariser(models[k].w)
        gain = min(loss, before[k].primal - solver.regulariser(free_model.w)) - free_loss
        if gain > enough[k]:
            losses[k] = InterceptLoss(loss, free_loss, free_model)
    return losses


def _solve_loosely(
    solver: MatrixSolver, free: LinearProblem, starts: Sequence[LinearSolution], reporter: Reporter
) -> list[LinearSolution]:
    """Tall data is sampled. The result is evaluated on all rows, so a poor sample cannot raise a false alarm."""
    size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN * len(solver.design.centre))
    if free.penalties.shape[1] < 2 * size:
        return solver.solve(free, LOOSE_GOAL, [reporter] * len(starts), starts)
    return [_solve_on_sample(solver, free.pick(k), size, reporter) for k in range(len(starts))]


def _solve_on_sample(solver: MatrixSolver, free: LinearProblem, size: int, reporter: Reporter) -> LinearSolution:
    count = len(free.penalties)
    # Each class gets half of the sample, however rare it is, and the rows that are drawn stand in for the others.
    is_positive = free.signs[0] > 0
    chances = np.minimum(0.5 * size * free.penalties / np.bincount(is_positive, free.penalties)[is_positive * 1], 1.0)
    rows = np.flatnonzero(np.random.default_rng(0).random(count) < chances)
    signs, targets = free.signs.take(rows, axis=1), free.targets.take(rows, axis=1)
    sample = replace(free, signs=signs, targets=targets, penalties=free.penalties[rows] / chances[rows])
    [found] = replace(solver, design=solver.design.take(rows)).solve(sample.pick(None), LOOSE_GOAL, [reporter], None)
    return replace(found, b=found.b - float(found.w @ solver.design.centre), beta=np.zeros(count))


def _losses(batch: LinearProblem, scores: Floats) -> Floats:
    return batch.row_losses(batch.shortfalls(scores)).sum(axis=(1, 2))


def _constant_losses(batch: LinearProblem) -> Floats:
    """The loss of the mean target or, for a loss that is not squared, of about the median if that is less."""
    targets = batch.targets.mean(axis=1) if batch.is_regression else batch.targets[:, 0]
    losses = _losses(batch, ((targets * batch.penalties).sum(axis=1) / batch.penalties.sum(axis=1))[:, None])
    if batch.loss != "linear":
        return losses
    medians = np.median(targets[:, :: 1 + targets.shape[1] // 1000], axis=1, keepdims=True)
    return np.minimum(losses, _losses(batch, medians))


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


def _each_may_err_too_much(scores: Floats, is_positive: Array, weights: Floats) -> Array:
    """`may_err_too_much` for each problem of a batch."""
    mistakes, positive = (scores > 0) != is_positive, (weights * is_positive).sum(axis=1)
    minority = np.minimum(positive, weights.sum(axis=1) - positive)
    return (mistakes.sum(axis=1) >= _FEWEST_MISTAKES) & ((weights * mistakes).sum(axis=1) > _MISTAKES * minority)


def _are_many(mistakes: Floats, labels: Array, weights: Floats) -> bool:
    totals = np.bincount(labels, weights)
    return bool(mistakes.sum() >= _FEWEST_MISTAKES and mistakes @ weights > _MISTAKES * (totals.sum() - totals.max()))

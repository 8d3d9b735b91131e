"""Judge a point of the dual in `_problems.dual`, given its scores and offsets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Floats, Indices
from .._problems.dual import DualProblem
from .certificate import Certificate

# Constraints may be missed by this share of the multipliers' size, for rounding.
FEASIBLE_WITHIN = 1e-10
_SAMPLE_ROWS = 128


@dataclass(frozen=True)
class Claim:
    """What is being certified, apart from the numbers."""

    problem: str
    tol: float
    is_indefinite: bool
    classes: tuple[Any, ...] | None = None
    # The status if the conditions are not met.
    otherwise: str = "not_optimal"


def judge(problem: DualProblem, beta: Floats, scores: Floats, offsets: Floats, claim: Claim) -> Certificate:
    residual = problem.residuals(scores)
    excess, violation, drift = residual.copy(), 0.0, 0.0
    missed = float(np.maximum(problem.lower - beta, beta - problem.upper).max())
    for group, offset, (floor, ceiling) in zip(
        problem.groups, offsets.tolist(), problem.offset_limits(beta, residual), strict=True
    ):
        excess[group] -= offset
        violation = max(violation, floor - ceiling, min(floor, ceiling) - offset, offset - max(floor, ceiling))
        surplus = float((beta[group] - problem.start[group]).sum())
        missed, drift = max(missed, abs(surplus)), drift + offset * surplus
    unit = problem.unit(offsets)
    violation = violation / unit if unit > 0 else np.inf
    products, size = beta * scores[problem.position], float(np.abs(beta).sum())
    squared_norm = float(products.sum())
    dual = float((problem.target * beta).sum()) - 0.5 * squared_norm
    primal = primal_objective(dual, problem.target, beta, problem.lower, problem.upper, excess)

    if not np.isfinite(excess).all():
        status, violation = claim.otherwise, np.inf
    elif missed > FEASIBLE_WITHIN * size:
        status, violation, primal = "infeasible", max(violation, missed), primal - drift
    elif violation > claim.tol or claim.otherwise == "stalled":
        status = claim.otherwise
    else:
        is_concave = squared_norm < -1e-6 * (float(np.abs(products).sum()) + size)
        status = "stationary" if claim.is_indefinite or is_concave else "optimal"
    return Certificate(status, primal, dual, violation, claim.tol, claim.problem, claim.classes)


def for_own_weights(certificate: Certificate, problem: DualProblem, w: Floats, summed: Floats) -> Certificate:
    """Mend the objectives of a linear kernel whose scores came from `w`, and not from `summed`, which is X' beta.

    `judge` took w . summed for |w|^2. The primal needs the model's own norm, and the dual the multipliers'.
    """
    primal = certificate.primal + 0.5 * float(w @ (w - summed))
    if not problem.is_boxed and certificate.classes:
        primal = certificate.primal * float(w @ w) / float(w @ summed) if w @ summed > 0 else np.inf
    return replace(certificate, primal=primal, dual=certificate.dual + 0.5 * float(summed @ (w - summed)))


def primal_objective(dual: float, target: Floats, beta: Floats, lower: Floats, upper: Floats, excess: Floats) -> float:
    """The primal objective, from the dual one and each variable's residual less its offset.

    The duality gap is a sum of one term per variable, none negative, and zero where the variable's
    KKT condition holds. So rows that are clear of the margin add no error, however rough their scores.
    """
    is_boxed = np.isfinite(upper - lower).all()
    if is_boxed or (np.where(upper > 0, target, -target) != 1).any():
        # No scaling puts a model inside a hard tube, so a row outside pays the largest multiplier as its C.
        cap = np.inf if is_boxed else float(np.abs(beta).max())
        return dual + float(((np.clip(np.where(excess > 0, upper, lower), -cap, cap) - beta) * excess).sum())
    # A hard margin has no loss: scale the model until its worst row lies on the margin.
    worst_margin = float((1 - target * excess).min())
    half_squared_norm = float((target * beta).sum()) - dual
    return max(dual, half_squared_norm / worst_margin**2) if worst_margin > 0 else np.inf


def curvature_sample(problem: DualProblem, beta: Floats) -> Indices:
    """A spread of the support vectors' rows, on which to test a user's kernel."""
    rows = problem.rows[np.unique(problem.position[beta != 0])] if beta.any() else problem.rows
    return rows[:: 1 + len(rows) // _SAMPLE_ROWS]


def has_negative_curvature(block: Floats) -> bool:
    """Whether a square block of kernel values is asymmetric, or indefinite along the equality constraint.

    The allowance is wide enough for a kernel that was computed in float32.
    """
    allowance = 1e-6 * float(np.abs(block).max())
    if np.abs(block - block.T).max() > 10 * allowance:
        return True
    centred = block - block.mean(axis=0) - block.mean(axis=1)[:, None] + block.mean()
    return bool(np.linalg.eigvalsh(centred)[0] < -allowance * len(block))

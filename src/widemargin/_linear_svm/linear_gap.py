"""The verdict on any linear model: optimal means a small relative duality gap."""

import numpy as np

from .._core.arrays import EPSILON
from .._core.certificate import Certificate
from .._kernel_svm.certificate import Claim


def gap_rounding(mass: float, surplus: float, score_size: float, row_rounding: float) -> float:
    """How far rounding may move a duality gap.

    `mass` is the sum of the multipliers, and `surplus` is by how much they miss their equality. Each multiplies a
    score, in the objectives and in the intercept. X' beta, whose square is in the dual, is off by `row_rounding` for
    each unit of mass.
    """
    return (4 * EPSILON * mass + abs(surplus)) * score_size + 0.5 * (mass * row_rounding) * (mass * row_rounding)


def judge_gap(primal: float, dual: float, violation: float, is_feasible: bool, claim: Claim) -> Certificate:
    is_close = primal - dual + claim.rounding <= claim.tol * primal < np.inf
    status = "infeasible" if not is_feasible else "optimal" if is_close else claim.otherwise
    # Weak duality holds exactly; rounding alone can put the dual a hair above.
    dual = min(dual, primal) if dual <= primal * (1 + 1e-12) else dual
    return Certificate(status, primal, dual, violation, claim.tol, claim.problem, claim.classes)

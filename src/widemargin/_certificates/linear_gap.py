"""The verdict on any linear model: optimal means a small relative duality gap."""

import numpy as np

from .certificate import Certificate
from .kernel import Claim


def judge_gap(primal: float, dual: float, violation: float, is_feasible: bool, claim: Claim) -> Certificate:
    is_close = primal - dual <= claim.tol * primal < np.inf
    status = "infeasible" if not is_feasible else "optimal" if is_close else claim.otherwise
    # Weak duality holds exactly; rounding alone can put the dual a hair above.
    dual = min(dual, primal) if dual <= primal * (1 + 1e-12) else dual
    return Certificate(status, primal, dual, violation, claim.tol, claim.problem, claim.classes)

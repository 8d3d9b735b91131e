"""Judge a model and a dual point of the problem in `_linear_svm.problem`, with an L1 penalty for the squared one.

    minimise  sum of |w|  +  |b| / sqrt(reach)  +  sum of penalties[i] * max(shortfall[i], 0)^2

The dual maximises the reward alone, while no entry of X' beta, nor sqrt(reach) * sum(beta), exceeds 1 in size.
"""

import numpy as np

from .._core.arrays import Floats
from .._core.certificate import Certificate
from .._kernel_svm.certificate import FEASIBLE_WITHIN, Claim
from .linear_gap import judge_gap
from .problem import LinearProblem


def overshoot(problem: LinearProblem, beta: Floats, pull: Floats) -> float:
    """What beta must be divided by to meet the dual's bounds."""
    on_intercept = problem.reach**0.5 * abs(float(beta.sum())) if problem.reach < np.inf else 0.0
    return max(1.0, float(np.abs(pull).max(initial=0.0)), on_intercept)


def l1_objectives(
    problem: LinearProblem, w: Floats, b: float, scores: Floats, beta: Floats, pull: Floats
) -> tuple[float, float]:
    """The primal objective of (w, b), whose `scores` are given, and the dual one of beta, whose X' beta is `pull`.

    On large columns rounding alone takes `pull` past its bounds, so beta is first shrunk to meet them.
    """
    norm = float(np.abs(w).sum()) + (abs(b) / problem.reach**0.5 if problem.reach else 0.0)
    dual = problem.reward(problem.shares(beta) / overshoot(problem, beta, pull))
    return norm + problem.total_loss(problem.shortfalls(scores)), dual


def judge_l1(
    problem: LinearProblem, w: Floats, b: float, scores: Floats, beta: Floats, pull: Floats, claim: Claim
) -> Certificate:
    """With a free intercept, `pull` may be taken about any centre."""
    shares = problem.shares(beta)
    allowed = problem.softness * shares / overshoot(problem, beta, pull)
    violation = float(np.abs(np.maximum(problem.shortfalls(scores), 0.0) - allowed).max())
    wrong_sign = float(np.abs(beta - problem.coefficients(shares)).max())
    missed = max(wrong_sign, abs(float(beta.sum()))) if problem.reach == np.inf else wrong_sign
    is_feasible = missed <= FEASIBLE_WITHIN * float(np.abs(beta).sum()) and bool(problem.reach or not b)
    return judge_gap(*l1_objectives(problem, w, b, scores, beta, pull), violation, is_feasible, claim)

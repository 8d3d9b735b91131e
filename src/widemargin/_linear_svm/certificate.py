"""Judge a model and a dual point of the problem in `_linear_svm.problem`. Optimal means a small relative gap."""

import numpy as np

from .._core.arrays import EPSILON, Floats
from .._core.certificate import FEASIBLE_WITHIN, Certificate, CertificateSpec, Status
from .problem import LinearProblem


def gap_rounding(mass: float, surplus: float, score_size: float, row_rounding: float) -> float:
    """How far rounding may move a duality gap.

    `mass` is the sum of the multipliers, and `surplus` is by how much they miss their equality. Each multiplies a
    score, in the objectives and in the intercept. X' beta, whose square is in the dual, is off by `row_rounding` for
    each unit of mass.
    """
    return (4 * EPSILON * mass + abs(surplus)) * score_size + 0.5 * (mass * row_rounding) * (mass * row_rounding)


def judge_gap(primal: float, dual: float, violation: float, is_feasible: bool, spec: CertificateSpec) -> Certificate:
    is_close = primal - dual + spec.rounding <= spec.tol * primal < np.inf
    status = Status.INFEASIBLE if not is_feasible else Status.OPTIMAL if is_close else spec.otherwise
    # Weak duality holds exactly; rounding alone can put the dual a hair above.
    dual = min(dual, primal) if dual <= primal * (1 + 1e-12) else dual
    return Certificate(status, primal, dual, violation, spec.tol, spec.problem, spec.classes)


def balanced(problem: LinearProblem, beta: Floats) -> Floats:
    """A free intercept needs a sum of zero. Shrink the heavier sign's coefficients: the free ones, if enough."""
    total = float(beta.sum())
    if problem.reach < np.inf or abs(total) <= 1e-3 * FEASIBLE_WITHIN * np.abs(beta).sum():
        return beta
    heavier = beta * total > 0
    free = heavier & (np.abs(beta) < problem.cap * problem.penalties)
    chosen = free if abs(beta[free].sum()) >= abs(total) else heavier
    return np.where(chosen, beta * max(0.0, -beta[~chosen].sum() / beta[chosen].sum()), beta)


def objectives(
    problem: LinearProblem, w: Floats, b: float, scores: Floats, beta: Floats, pull: Floats
) -> tuple[float, float]:
    """The primal objective of (w, b), whose `scores` are given, and the dual one of beta, whose X' beta is `pull`."""
    shortfalls, regulariser = problem.shortfalls(scores), 0.5 * float(np.square(w).sum()) + problem.intercept_cost(b)
    if problem.loss == "hard":
        worst = float(shortfalls.max())
        primal = regulariser / (1 - worst) ** 2 if worst < 1 else np.inf
    else:
        primal = regulariser + problem.total_loss(shortfalls)
    dual = problem.reward(problem.shares(beta)) - 0.5 * float(np.square(pull).sum())
    return primal, dual - (0.5 * problem.reach * float(beta.sum()) ** 2 if problem.reach < np.inf else 0.0)


def judge_linear(
    problem: LinearProblem, w: Floats, b: float, scores: Floats, beta: Floats, pull: Floats, spec: CertificateSpec
) -> Certificate:
    """With a free intercept, `pull` may be taken about any centre."""
    primal, dual = objectives(problem, w, b, scores, beta, pull)
    shares = problem.shares(beta)
    violation = problem.violation(problem.shortfalls(scores), shares)
    missed = max(
        float(np.abs(beta - problem.coefficients(np.minimum(shares, problem.cap))).max()),
        abs(float(beta.sum())) if problem.reach == np.inf else 0.0,
    )
    is_feasible = not missed > FEASIBLE_WITHIN * float(np.abs(beta).sum()) and (b == 0 or problem.reach > 0)
    return judge_gap(primal, dual, violation, is_feasible, spec)


# Judge a model and a dual point of the problem in `_linear_svm.problem`, with an L1 penalty for the squared one.
#
#     minimise  sum of |w|  +  |b| / sqrt(reach)  +  sum of penalties[i] * max(shortfall[i], 0)^2
#
# The dual maximises the reward alone, while no entry of X' beta, nor sqrt(reach) * sum(beta), exceeds 1 in size.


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
    problem: LinearProblem, w: Floats, b: float, scores: Floats, beta: Floats, pull: Floats, spec: CertificateSpec
) -> Certificate:
    """With a free intercept, `pull` may be taken about any centre."""
    shares = problem.shares(beta)
    allowed = problem.softness * shares / overshoot(problem, beta, pull)
    violation = float(np.abs(np.maximum(problem.shortfalls(scores), 0.0) - allowed).max())
    wrong_sign = float(np.abs(beta - problem.coefficients(shares)).max())
    missed = max(wrong_sign, abs(float(beta.sum()))) if problem.reach == np.inf else wrong_sign
    is_feasible = missed <= FEASIBLE_WITHIN * float(np.abs(beta).sum()) and bool(problem.reach or not b)
    return judge_gap(*l1_objectives(problem, w, b, scores, beta, pull), violation, is_feasible, spec)

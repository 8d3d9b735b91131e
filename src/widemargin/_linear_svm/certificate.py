"""Judge a model and a dual point of the problem in `_linear_svm.problem`. Optimal means a small relative gap."""

import numpy as np

from .._core.arrays import Floats
from .._core.certificate import Certificate
from .._kernel_svm.certificate import FEASIBLE_WITHIN, Claim
from .linear_gap import judge_gap
from .problem import LinearProblem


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
    problem: LinearProblem, w: Floats, b: float, scores: Floats, beta: Floats, pull: Floats, claim: Claim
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
    return judge_gap(primal, dual, violation, is_feasible, claim)

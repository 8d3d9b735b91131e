"""Certify a model and a dual point of the problem in `problem.py`. Optimal means a small relative duality gap.

With the L1 penalty, the problem is instead

    minimise  sum of |w|  +  |b| / sqrt(bias_squared)  +  sum of penalties[i] * max(shortfall[i], 0)^2

Its dual maximises `dual_term` alone, subject to |X' beta| <= 1 in each entry and sqrt(bias_squared) * |sum(beta)|
<= 1.

With a free intercept the coefficients sum to zero, so `dual_w` may come from rows that were centred anywhere.
"""

from dataclasses import replace

import numpy as np

from .._core.arrays import EPSILON, Floats
from .._core.certificate import FEASIBLE_WITHIN, Certificate, CertificateSpec, Status
from .problem import LinearProblem


def gap_rounding(alpha_sum: float, imbalance: float, score_size: float, row_rounding: float) -> float:
    """How far rounding may move a duality gap.

    `imbalance` is by how much the multipliers miss their equality constraint. It and their sum each multiply a
    score, in the objectives and in the intercept. X' beta, whose square is in the dual, is off by `row_rounding`
    times their sum.
    """
    w_rounding = alpha_sum * row_rounding
    return (4 * EPSILON * alpha_sum + abs(imbalance)) * score_size + 0.5 * w_rounding * w_rounding


def certify_gap(primal: float, dual: float, violation: float, is_feasible: bool, spec: CertificateSpec) -> Certificate:
    is_close = primal - dual + spec.rounding <= spec.tol * primal < np.inf
    status = Status.INFEASIBLE if not is_feasible else Status.OPTIMAL if is_close else spec.otherwise
    # Weak duality holds exactly, so only rounding can put the dual slightly above the primal.
    dual = min(dual, primal) if dual <= primal * (1 + 1e-12) else dual
    return Certificate(status, primal, dual, violation, spec.tol, spec.problem, spec.classes)


def balanced(problem: LinearProblem, beta: Floats) -> Floats:
    """A free intercept needs sum(beta) = 0. Scale down the side that is larger, in its free entries if those
    suffice.
    """
    total = float(beta.sum())
    if problem.bias_squared < np.inf or abs(total) <= 1e-3 * FEASIBLE_WITHIN * np.abs(beta).sum():
        return beta
    heavier = beta * total > 0
    free = heavier & (np.abs(beta) < problem.upper * problem.penalties)
    chosen = free if abs(beta[free].sum()) >= abs(total) else heavier
    return np.where(chosen, beta * max(0.0, -beta[~chosen].sum() / beta[chosen].sum()), beta)


def objectives(
    problem: LinearProblem, w: Floats, b: float, scores: Floats, beta: Floats, dual_w: Floats
) -> tuple[float, float]:
    """The primal objective of (w, b), whose `scores` are given, and the dual objective of beta."""
    shortfalls, regulariser = problem.shortfalls(scores), 0.5 * float(np.square(w).sum()) + problem.intercept_cost(b)
    if problem.loss == "hard":
        worst = float(shortfalls.max())
        primal = regulariser / (1 - worst) ** 2 if worst < 1 else np.inf
    else:
        primal = regulariser + problem.total_loss(shortfalls)
    dual = problem.dual_term(problem.alphas(beta)) - 0.5 * float(np.square(dual_w).sum())
    if problem.bias_squared < np.inf:
        dual -= 0.5 * problem.bias_squared * float(beta.sum()) ** 2
    return primal, dual


def spec_for(spec: CertificateSpec, status: Status, rounding: float = 0.0) -> CertificateSpec:
    """A solver that met its goal by its running sums, and misses it by fresh ones, was stopped by rounding."""
    return replace(spec, otherwise=Status.STALLED if status == Status.OPTIMAL else status, rounding=rounding)


def certify_linear(
    problem: LinearProblem, w: Floats, b: float, scores: Floats, beta: Floats, dual_w: Floats, spec: CertificateSpec
) -> Certificate:
    primal, dual = objectives(problem, w, b, scores, beta, dual_w)
    alphas = problem.alphas(beta)
    violation = problem.violation(problem.shortfalls(scores), alphas)
    missed = max(
        float(np.abs(beta - problem.coefficients(np.minimum(alphas, problem.upper))).max()),
        abs(float(beta.sum())) if problem.bias_squared == np.inf else 0.0,
    )
    is_feasible = not missed > FEASIBLE_WITHIN * float(np.abs(beta).sum()) and (b == 0 or problem.bias_squared > 0)
    return certify_gap(primal, dual, violation, is_feasible, spec)


def dual_scale(problem: LinearProblem, beta: Floats, dual_w: Floats) -> float:
    """What beta must be divided by to meet the dual's bounds."""
    on_intercept = problem.bias_squared**0.5 * abs(float(beta.sum())) if problem.bias_squared < np.inf else 0.0
    return max(1.0, float(np.abs(dual_w).max(initial=0.0)), on_intercept)


def l1_objectives(
    problem: LinearProblem, w: Floats, b: float, scores: Floats, beta: Floats, dual_w: Floats
) -> tuple[float, float]:
    """On large columns rounding alone makes `dual_w` infeasible, so beta is first scaled down to meet its bounds."""
    norm = float(np.abs(w).sum()) + (abs(b) / problem.bias_squared**0.5 if problem.bias_squared else 0.0)
    dual = problem.dual_term(problem.alphas(beta) / dual_scale(problem, beta, dual_w))
    return norm + problem.total_loss(problem.shortfalls(scores)), dual


def certify_l1(
    problem: LinearProblem, w: Floats, b: float, scores: Floats, beta: Floats, dual_w: Floats, spec: CertificateSpec
) -> Certificate:
    alphas = problem.alphas(beta)
    allowed = problem.diag * alphas / dual_scale(problem, beta, dual_w)
    violation = float(np.abs(np.maximum(problem.shortfalls(scores), 0.0) - allowed).max())
    wrong_sign = float(np.abs(beta - problem.coefficients(alphas)).max())
    missed = max(wrong_sign, abs(float(beta.sum()))) if problem.bias_squared == np.inf else wrong_sign
    is_feasible = missed <= FEASIBLE_WITHIN * float(np.abs(beta).sum()) and bool(problem.bias_squared or not b)
    return certify_gap(*l1_objectives(problem, w, b, scores, beta, dual_w), violation, is_feasible, spec)

"""Certify a model and a dual point of the problem in `problem.py`. Optimal means a small relative duality gap.

With the L1 penalty, the problem is instead

    minimise  sum of |w|  +  |b| / sqrt(bias_squared)  +  sum of penalties[i] * max(shortfall[i], 0)^2

Its dual maximises `dual_term` alone, subject to |X' beta| <= 1 in each entry and sqrt(bias_squared) * |sum(beta)|
<= 1.

With a free intercept the coefficients sum to zero, so `dual_w` may come from rows that were centred anywhere.
"""

from typing import Any, NamedTuple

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
    if problem.bias_squared < np.inf:
        return beta
    total, sizes = beta.sum(axis=-1, keepdims=True), np.abs(beta)
    is_off = np.abs(total) > 1e-3 * FEASIBLE_WITHIN * sizes.sum(axis=-1, keepdims=True)
    if not is_off.any():
        return beta
    chosen = (beta * total > 0) & is_off
    if problem.upper < np.inf:
        free = chosen & (sizes < problem.upper * problem.penalties)
        chosen = np.where((sizes * free).sum(axis=-1, keepdims=True) >= np.abs(total), free, chosen)
    scaled = beta * chosen
    kept = beta - scaled
    factor = -kept.sum(axis=-1, keepdims=True) / np.where(is_off, scaled.sum(axis=-1, keepdims=True), 1.0)
    return kept + scaled * np.maximum(factor, 0.0)


class FreshSums(NamedTuple):
    """All that a certificate needs of the rows."""

    loss: float
    dual_term: float
    total: float  # of beta
    alpha_sum: float  # of its sizes
    violation: float  # the largest, of any row's KKT condition
    worst_shortfall: float
    out_of_bounds: float  # the most by which any beta lies outside its bounds
    score_size: float  # the largest


def plain_sums(problem: LinearProblem, scores: Floats, beta: Floats) -> FreshSums:
    """For `certify`, which shares no compiled code with the solver. That has `sum_rows`."""
    shortfalls, alphas = problem.shortfalls(scores), problem.alphas(beta)
    slopes = shortfalls - problem.diag * alphas
    could_rise, could_fall = (alphas < problem.upper * (1 - 1e-14)) & (problem.penalties > 0), alphas > 0
    return FreshSums(
        loss=problem.total_loss(shortfalls),
        dual_term=problem.dual_term(alphas),
        total=float(beta.sum()),
        alpha_sum=float(np.abs(beta).sum()),
        violation=max(float(slopes[could_rise].max(initial=0.0)), float((-slopes[could_fall]).max(initial=0.0))),
        worst_shortfall=float(shortfalls.max()),
        out_of_bounds=float(np.abs(beta - problem.coefficients(np.minimum(alphas, problem.upper))).max()),
        score_size=float(np.abs(scores).max()),
    )


def primal_objective(
    is_hard: bool, bias_squared: float, w_squared: float, b: float, loss: float, worst_shortfall: float
) -> float:
    """A hard margin's is that of the model scaled up until no row falls short."""
    regulariser = 0.5 * w_squared + (0.5 * b * b / bias_squared if bias_squared else 0.0)
    if not is_hard:
        return regulariser + loss
    return regulariser / ((1 - worst_shortfall) * (1 - worst_shortfall)) if worst_shortfall < 1 else np.inf


def dual_objective(bias_squared: float, dual_term: float, dual_w_squared: float, total: float, b: float) -> float:
    """`total` is the sum of beta. Where a free intercept needs it to be zero, it enters through its multiplier, b."""
    return dual_term - 0.5 * dual_w_squared - total * (b if bias_squared == np.inf else 0.5 * bias_squared * total)


def objectives(
    problem: LinearProblem, w_squared: float, b: float, dual_w_squared: float, sums: FreshSums
) -> tuple[float, float]:
    """The primal objective of (w, b), and the dual objective of a beta that meets its constraints."""
    is_hard, bias_squared = problem.loss == "hard", problem.bias_squared
    primal = primal_objective(is_hard, bias_squared, w_squared, float(b), sums.loss, sums.worst_shortfall)
    return primal, dual_objective(bias_squared, sums.dual_term, dual_w_squared, sums.total, 0.0)


def squared(w: Floats) -> Any:
    """The squared length of a vector, or a list of those of a batch."""
    return np.add.reduce(w * w, axis=-1).tolist()


def spec_for(spec: CertificateSpec, status: Status, rounding: float = 0.0) -> CertificateSpec:
    """A solver that met its goal by its running sums, and misses it by fresh ones, was stopped by rounding."""
    otherwise = Status.STALLED if status == Status.OPTIMAL else status
    return CertificateSpec(spec.problem, spec.tol, spec.is_indefinite, spec.classes, otherwise, rounding)


def certify_linear(
    problem: LinearProblem, w: Floats, b: float, scores: Floats, beta: Floats, dual_w: Floats, spec: CertificateSpec
) -> Certificate:
    return certify_sums(problem, squared(w), b, squared(dual_w), plain_sums(problem, scores, beta), spec)


def certify_sums(
    problem: LinearProblem, w_squared: float, b: float, dual_w_squared: float, sums: FreshSums, spec: CertificateSpec
) -> Certificate:
    missed = max(sums.out_of_bounds, abs(sums.total) if problem.bias_squared == np.inf else 0.0)
    is_feasible = not missed > FEASIBLE_WITHIN * sums.alpha_sum and (b == 0 or problem.bias_squared > 0)
    return certify_gap(*objectives(problem, w_squared, b, dual_w_squared, sums), sums.violation, is_feasible, spec)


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

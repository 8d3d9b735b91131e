"""Dual coordinate descent with shrinking, for the problem in `problem.py` on wide rows.

A pass takes the alphas in a random order and sets each to its best value, at the cost of its row's non-zeros
(Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008). Alphas that are clearly at a bound are shrunk away until the
others have converged. A free intercept's equality constraint is met by the method of multipliers: the intercept
is penalised for its distance from its value after the previous pass.

It is quickest where rows are nearly orthogonal, as in text. If it exhausts its budget, Newton's method takes
over.
"""

from functools import partial

import numpy as np

from .._compiled.algebra import add_row, dot_row
from .._compiled.jit import compiled
from .._core.arrays import Array, Floats, Indices
from .._core.certificate import Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .._gram.design import MatrixDesign
from .certificate import balanced, objectives
from .problem import LinearGoal, LinearProblem, LinearSolution

# A free intercept's `bias_squared` within one pass, as a fraction of the rows' mean squared length.
FREE_INTERCEPT_STEP = 0.05
_FIRST_GAP_CHECK = 60.0


def descend_coordinates(
    problem: LinearProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    most_visits: float,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: LinearSolution | None,
) -> LinearSolution:
    """Ends as stalled once it has visited `most_visits` alphas, or has not halved its violation in an eighth of
    that.

    The design may be centred only if the intercept is free.
    """
    is_free = problem.bias_squared == np.inf
    bias_squared = FREE_INTERCEPT_STEP * design.mean_squared_length if is_free else problem.bias_squared
    alphas, weights = np.zeros(problem.signs.shape), np.zeros((1, len(design.centre) + 1))
    if guess is not None:
        alphas[:] = np.minimum(problem.alphas(guess.beta), problem.upper)
        beta = problem.coefficients(alphas)
        weights[0, :-1] = design.combine(np.flatnonzero(beta), beta[beta != 0], threads)
        weights[0, -1] = guess.b + guess.w @ design.centre if is_free else bias_squared * beta.sum()
    terms = (problem.signs, problem.targets, problem.penalties, problem.diag, problem.upper, bias_squared)
    random, full_set = np.random.default_rng(0), np.arange(alphas.size)
    order, shrink_above, visits, passes, target, previous_b = full_set, np.inf, 0, 0, goal.violation / 4, weights[0, -1]
    least, last_halved, next_gap_check = np.inf, 0, _FIRST_GAP_CHECK
    measure = partial(_objectives, problem, design, alphas, weights[0], threads)
    while True:
        threads.check()
        if status := goal.reason_to_stop(passes, reporter):
            break
        is_exhausted = visits > min(most_visits, last_halved + most_visits / 8)
        if is_exhausted or passes >= next_gap_check:
            # After this many passes the last violations fall slowly, so a small duality gap is enough.
            (primal, dual), next_gap_check = measure(), 1.3 * next_gap_check
            status = Status.OPTIMAL if primal - dual <= goal.gap * primal < np.inf else Status.STALLED
            if is_exhausted or status == Status.OPTIMAL:
                break
        order, visits = random.permutation(order), visits + min(len(order) + 100, alphas.size)
        passes = -(-visits // alphas.size)  # a pass over a shrunk set counts as a fraction
        kept, worst = coordinate_pass(*design.flat, design.lengths, *terms, shrink_above, order, alphas, weights)
        if is_free:
            b_change = weights[0, -1] - previous_b
            previous_b, worst = weights[0, -1], max(worst, abs(b_change))
            weights[0, -1] += b_change
        reporter.report(passes, worst, measure)
        if worst < 0.5 * least:
            least, last_halved = worst, visits
        if worst > target:
            order, shrink_above = order[:kept], worst
            continue
        if len(order) == len(full_set):
            primal, dual = measure()
            if primal - dual <= goal.gap * primal < np.inf:
                status = Status.OPTIMAL
                break
            target /= 3
        order, shrink_above, least = full_set, worst, np.inf
    w = weights[0, :-1]
    return LinearSolution(w, float(weights[0, -1] - w @ design.centre), problem.coefficients(alphas), status, passes)


def _objectives(
    problem: LinearProblem, design: MatrixDesign, alphas: Floats, weights: Floats, threads: ThreadGroup
) -> tuple[float, float]:
    beta = balanced(problem, problem.coefficients(alphas))
    scores, support = design.scores(weights[:-1], threads) + weights[-1], np.flatnonzero(beta)
    return objectives(problem, weights[:-1], weights[-1], scores, beta, design.combine(support, beta[support], threads))


@compiled
def coordinate_pass(
    starts: Indices,
    features: Array,
    values: Floats,
    lengths: Floats,
    signs: Floats,
    targets: Floats,
    penalties: Floats,
    diag: float,
    upper: float,
    bias_squared: float,
    shrink_above: float,
    order: Indices,
    alphas: Floats,
    weights: Floats,
) -> tuple[int, float]:
    """Maximise the dual over one alpha at a time, in `order`, which holds flat indices into `alphas`.

    The last of weights[0] is the intercept. An alpha is shrunk away if its gradient holds it at a bound by more
    than `shrink_above`. The others move to the front of `order`. Returns their number, and the largest violation
    met.
    """
    count, last = len(penalties), weights.shape[1] - 1
    kept, worst = 0, 0.0
    for place in order:
        side = np.int64(place >= count)
        row = place - side * count
        sign, alpha = signs[side, row], alphas[side, row]
        score = dot_row(starts, features, values, row, weights, 0) + weights[0, last]
        slope = sign * (targets[side, row] - score) - diag * alpha
        is_bound = (alpha <= 0 and slope <= 0) or (alpha >= upper and slope >= 0)
        if is_bound and abs(slope) > shrink_above:
            continue
        order[kept], kept = place, kept + 1
        if not is_bound:
            worst = max(worst, abs(slope))
            curvature = max(penalties[row] * (lengths[row] + bias_squared) + diag, 1e-300)
            alphas[side, row] = min(max(alpha + slope / curvature, 0.0), upper)
            change = sign * penalties[row] * (alphas[side, row] - alpha)
            add_row(starts, features, values, row, change, weights, 0)
            weights[0, last] += bias_squared * change
    return kept, worst

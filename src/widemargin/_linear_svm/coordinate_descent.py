"""Dual coordinate descent with shrinking, for the problem in `_linear_svm.problem` on wide rows.

A pass takes the shares in a random order and sets each to its best value, at the cost of its row's non-zeros
(Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008). Shares that rest well inside a bound sit out until the others
have converged. A free intercept is given a spring, whose resting point moves to the intercept after each pass.

It is quickest where rows are nearly orthogonal, as in text. Where it crawls it gives up, and Newton steps go on.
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

_SPRING = 0.05
_FIRST_LOOK = 60.0


def descend_coordinates(
    problem: LinearProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    most_visits: float,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: LinearSolution | None,
) -> LinearSolution:
    """Ends as "stalled" once it has visited `most_visits` shares, or looks like needing more.

    The design may be centred only if the intercept is free.
    """
    is_free = problem.reach == np.inf
    reach = _SPRING * design.mean_squared_length if is_free else problem.reach
    shares, weights = np.zeros(problem.signs.shape), np.zeros((1, len(design.centre) + 1))
    if guess is not None:
        shares[:] = np.minimum(problem.shares(guess.beta), problem.cap)
        beta = problem.coefficients(shares)
        weights[0, :-1] = design.combine(np.flatnonzero(beta), beta[beta != 0], threads)
        weights[0, -1] = guess.b + guess.w @ design.centre if is_free else reach * beta.sum()
    terms = (problem.signs, problem.targets, problem.penalties, problem.softness, problem.cap, reach)
    random, everyone = np.random.default_rng(0), np.arange(shares.size)
    order, clearance, visits, passes, aim, rest = everyone, np.inf, 0, 0, goal.violation / 4, weights[0, -1]
    least, last_halved, next_look = np.inf, 0, _FIRST_LOOK
    measure = partial(_objectives, problem, design, shares, weights[0], threads)
    while True:
        threads.check()
        if status := Status.MAX_ITER if 0 <= goal.max_iter <= passes else reporter.monitor.reason_to_stop():
            break
        is_crawling = visits > min(most_visits, last_halved + most_visits / 8)
        if is_crawling or passes >= next_look:
            # By now the rows' last violations are slow to go, and are not worth it once the gap is met.
            (primal, dual), next_look = measure(), 1.3 * next_look
            status = Status.OPTIMAL if primal - dual <= goal.gap * primal < np.inf else Status.STALLED
            if is_crawling or status == Status.OPTIMAL:
                break
        order, visits = random.permutation(order), visits + min(len(order) + 100, shares.size)
        passes = -(-visits // shares.size)  # a pass over the shrunk shares counts for its part
        kept, worst = coordinate_pass(*design.flat, design.lengths, *terms, clearance, order, shares, weights)
        if is_free:
            stretch = weights[0, -1] - rest
            rest, worst = weights[0, -1], max(worst, abs(stretch))
            weights[0, -1] += stretch
        reporter.report(passes, worst, measure)
        if worst < 0.5 * least:
            least, last_halved = worst, visits
        if worst > aim:
            order, clearance = order[:kept], worst
            continue
        if len(order) == len(everyone):
            primal, dual = measure()
            if primal - dual <= goal.gap * primal < np.inf:
                status = Status.OPTIMAL
                break
            aim /= 3
        order, clearance, least = everyone, worst, np.inf
    w = weights[0, :-1]
    return LinearSolution(w, float(weights[0, -1] - w @ design.centre), problem.coefficients(shares), status, passes)


def _objectives(
    problem: LinearProblem, design: MatrixDesign, shares: Floats, weights: Floats, threads: ThreadGroup
) -> tuple[float, float]:
    beta = balanced(problem, problem.coefficients(shares))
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
    softness: float,
    cap: float,
    reach: float,
    clearance: float,
    order: Indices,
    shares: Floats,
    weights: Floats,
) -> tuple[int, float]:
    """Maximise the dual over one share at a time, in `order`, which holds flat places in `shares`.

    The last of weights[0] is the intercept. Shares that rest more than `clearance` inside a bound are dropped
    from the front part of `order`. Returns that part's length, and the largest violation met.
    """
    count, last = len(penalties), weights.shape[1] - 1
    kept, worst = 0, 0.0
    for place in order:
        side = np.int64(place >= count)
        row = place - side * count
        sign, share = signs[side, row], shares[side, row]
        score = dot_row(starts, features, values, row, weights, 0) + weights[0, last]
        slope = sign * (targets[side, row] - score) - softness * share
        is_held = (share <= 0 and slope <= 0) or (share >= cap and slope >= 0)
        if is_held and abs(slope) > clearance:
            continue
        order[kept], kept = place, kept + 1
        if not is_held:
            worst = max(worst, abs(slope))
            curvature = max(penalties[row] * (lengths[row] + reach) + softness, 1e-300)
            shares[side, row] = min(max(share + slope / curvature, 0.0), cap)
            change = sign * penalties[row] * (shares[side, row] - share)
            add_row(starts, features, values, row, change, weights, 0)
            weights[0, last] += reach * change
    return kept, worst

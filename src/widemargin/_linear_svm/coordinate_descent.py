"""Dual coordinate descent with shrinking, for the problem in `problem.py` on wide rows.

A pass takes the rows in a random order and moves each one's alpha to about its best value, at the cost of its non-zeros
(Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008). Alphas that are clearly at a bound are shrunk away until the
others have converged. A free intercept's equality constraint is met by the method of multipliers: the intercept
is penalised for its distance from its value after the previous pass.

It is quickest where rows are nearly orthogonal, as in text. If it exhausts its budget, Newton's method takes
over.
"""

import sys
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._compiled.algebra import add_row, dot_row, prefetch_row
from .._compiled.compilable import as_record
from .._compiled.jit import compiled, helper
from .._core.arrays import Array, Floats, Indices
from .._core.certificate import Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .._gram.design import MatrixDesign
from .certificate import balanced, objectives, squared
from .problem import LinearGoal, LinearProblem, LinearSolution
from .row_loops import sum_rows

# A free intercept's `bias_squared` within one pass, as a fraction of the rows' mean squared length.
FREE_INTERCEPT_STEP = 0.05
# Each step goes this much past the best value, since other rows will undo part of it. Any factor below 2 converges.
_OVER_RELAXATION = 1.3
_FIRST_GAP_CHECK = 60
_ENTRIES_PER_STRETCH = 10**7
# Rows come in a random order, which the processor cannot foresee, so each is asked for this many turns ahead.
_LOOKAHEAD = 4


@dataclass
class _State:
    diag: float
    upper: float
    bias_squared: float
    is_free: bool
    previous_b: float
    target: float  # the violation at which the passes pause
    most_visits: float
    unshrunk: int  # how many rows, at the front of the order
    shrink_above: float = np.inf
    worst: float = np.inf  # the largest violation in the last pass
    least: float = np.inf  # the same, when it was last halved
    last_halved: int = 0
    visits: int = 0
    passes: int = 0  # one over a shrunk set counts as a fraction
    is_exhausted: bool = False
    was_whole: bool = False  # whether the last pass took all rows
    random: np.uint64 = np.uint64(0)  # noqa: RUF009


def descend_coordinates(
    problem: LinearProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    most_visits: float,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: LinearSolution | None,
) -> LinearSolution:
    """Ends as stalled after `most_visits` rows, or if an eighth of those have not halved its violation.

    The design may be centred only if the intercept is free.
    """
    rows, is_free = len(problem.penalties), problem.bias_squared == np.inf
    bias_squared = FREE_INTERCEPT_STEP * design.mean_squared_length if is_free else problem.bias_squared
    alphas, weights = np.zeros(problem.signs.shape), np.zeros(len(design.centre) + 1)
    if guess is not None:
        alphas[:] = np.minimum(problem.alphas(guess.beta), problem.upper)
        beta = problem.coefficients(alphas)
        weights[:-1] = design.combine(np.flatnonzero(beta), beta[beta != 0], threads)
        weights[-1] = guess.b + guess.w @ design.centre if is_free else bias_squared * beta.sum()
    settings = (problem.diag, problem.upper, bias_squared, is_free, weights[-1], goal.violation / 2, most_visits)
    state, order = as_record(_State(*settings, rows)), np.arange(rows)
    terms = (*design.flat, design.lengths, problem.signs, problem.targets, problem.penalties)
    measure = partial(_objectives, problem, design, alphas, weights, threads)
    passes_at_once = 1 if reporter.is_heard else 1 + _ENTRIES_PER_STRETCH // (design.entries + rows)
    passes, next_gap_check, status = 0, _FIRST_GAP_CHECK, goal.reason_to_stop(0, reporter)
    while status is None:
        threads.check()
        last_pass = min(passes + passes_at_once, next_gap_check, goal.max_iter if goal.max_iter >= 0 else sys.maxsize)
        _take_passes(state, *terms, order, alphas, weights, last_pass)
        passes, worst = int(state.passes), float(state.worst)
        reporter.report(passes, worst, measure)
        is_met, is_late = worst <= state.target, passes >= next_gap_check
        # After many passes the last violations fall slowly, so a small duality gap is enough.
        if (is_met and state.was_whole) or is_late or state.is_exhausted:
            primal, dual = measure()
            is_optimal = primal - dual <= goal.gap * primal < np.inf
            status = Status.OPTIMAL if is_optimal else Status.STALLED if state.is_exhausted else None
        if is_late:
            next_gap_check = int(1.3 * next_gap_check)
        if is_met:
            state.target /= 3 if state.was_whole else 1
            state.unshrunk, state.least = rows, np.inf
        status = status or goal.reason_to_stop(passes, reporter)
    w, b = weights[:-1], float(weights[-1] - weights[:-1] @ design.centre)
    return LinearSolution(w, b, problem.coefficients(alphas), status, passes)


def _objectives(
    problem: LinearProblem, design: MatrixDesign, alphas: Floats, weights: Floats, threads: ThreadGroup
) -> tuple[float, float]:
    beta = balanced(problem, problem.coefficients(alphas))
    scores, support = design.scores(weights[:-1], threads) + weights[-1], np.flatnonzero(beta)
    dual_w = design.combine(support, beta[support], threads)
    return objectives(problem, squared(weights[:-1]), weights[-1], squared(dual_w), sum_rows(problem, scores, beta))


@compiled
def _take_passes(
    state: _State,
    starts: Indices,
    features: Array,
    values: Floats,
    lengths: Floats,
    signs: Floats,
    targets: Floats,
    penalties: Floats,
    order: Indices,
    alphas: Floats,
    weights: Floats,
    last_pass: int,
) -> None:
    """Maximise the dual over one alpha at a time, until `last_pass`, the target or the end of the budget.

    `order` holds the rows, and the last weight is the intercept. A row is shrunk away if its gradient holds its
    alpha at a bound by more than the last pass's largest violation.
    """
    last, diag, upper = len(weights) - 1, state.diag, state.upper
    while True:
        size, kept, worst, b = state.unshrunk, 0, 0.0, weights[last]
        state.random = _shuffle(order, size, state.random)
        for turn in range(size):
            if turn + _LOOKAHEAD < size:
                prefetch_row(starts, features, values, order[turn + _LOOKAHEAD])
            row, side = order[turn], 0
            score = dot_row(starts, features, values, row, weights, 0) + b
            if len(signs) == 2:
                # At most one of a row's alphas is positive. If neither is, take the nearer edge of the tube.
                is_nearer = signs[1, row] * (targets[1, row] - score) > signs[0, row] * (targets[0, row] - score)
                side = int(alphas[1, row] > 0 or (is_nearer and not alphas[0, row] > 0))
            sign, alpha = signs[side, row], alphas[side, row]
            slope = sign * (targets[side, row] - score) - diag * alpha
            is_bound = (alpha <= 0 and slope <= 0) or (alpha >= upper and slope >= 0)
            if is_bound and abs(slope) > state.shrink_above:
                continue
            order[turn], order[kept] = order[kept], row
            kept += 1
            if not is_bound:
                worst = max(worst, abs(slope))
                curvature = max(penalties[row] * (lengths[row] + state.bias_squared) + diag, 1e-300)
                alphas[side, row] = min(max(alpha + _OVER_RELAXATION * slope / curvature, 0.0), upper)
                change = sign * penalties[row] * (alphas[side, row] - alpha)
                add_row(starts, features, values, row, change, weights, 0)
                b += state.bias_squared * change
        b_change = b - state.previous_b if state.is_free else 0.0
        state.previous_b, weights[last] = b, b + b_change
        state.worst = state.shrink_above = max(worst, abs(b_change))
        state.visits += min(size + 100, len(order))
        state.passes, state.unshrunk, state.was_whole = -(-state.visits // len(order)), kept, size == len(order)
        if state.worst < 0.5 * state.least:
            state.least, state.last_halved = state.worst, state.visits
        state.is_exhausted = state.visits > min(state.most_visits, state.last_halved + state.most_visits / 8)
        if state.worst <= state.target or state.is_exhausted or state.passes >= last_pass:
            return


@helper
def _shuffle(order: Indices, size: int, random: np.uint64) -> np.uint64:
    """Shuffle order[:size] by the high bits of a linear congruential generator, and return its new state."""
    half = np.uint64(32)
    for place in range(1, size):
        random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((random >> half) * np.uint64(place + 1)) >> half
        order[place], order[other] = order[other], order[place]
    return random

"""The batch engine: one compiled loop that solves many small duals on one stored kernel matrix.

A thread takes a problem from the batch, and solves it at each value of C along a path, each from the last solution.
A round on one problem

1. brings the scores up to date with the multipliers that moved, and measures the KKT gap;
2. selects a working set: the free variables and the worst violators, which leaves the settled ones out;
3. solves that subproblem by SMO, until its gap is a fraction of the problem's.

Everything is in float64. A problem is solved once its gap, with room for rounding, is within `tol`.

`advance` holds no GIL and keeps all its state in a `Workspace`. It returns when its budget of work is spent, and where
a subproblem needs Newton steps. So stopping and reporting happen in Python, and never change the arithmetic.
"""

from typing import Any, NamedTuple

import numpy as np

from .._compiled.jit import compiled, helper
from .._compiled.stored import SLOTS_AT_ONCE, add_columns, gather
from .._compiled.vectors import next_ticket
from .._core.arrays import EPSILON, Array, Floats, Indices, Mask
from .._core.certificate import Status
from .._gram.base import aligned
from .problems import DualProblem
from .selection import mark_largest, measure_violations
from .smo import solve_block
from .subproblem import LARGEST_WORKING_SET, Subproblem

# Why `advance` returned.
FINISHED, PAUSED, NEEDS_NEWTON = range(3)
# The status of a problem that the engine leaves to the decomposition solver, which can reduce rounding.
UNSOLVED = Status.NOT_OPTIMAL.code
_OPTIMAL = Status.OPTIMAL.code

# A subproblem's rows are padded to whole vectors on any processor.
_PADDING = 8
# The scores are kept for runs of this many neighbouring rows of the matrix, so that updating them reads it in order.
_RUN = 8
# The engine gives a problem up if rounding takes more than this share of its tolerance, and of a round's goal.
_MOST_ROUNDING = 0.1
# A nu-classifier's margin that is still below the KKT gap when that has fallen to this may be vanishing.
_SMALLEST_MARGIN = 1e-9
# A working set has this many violators beside the free variables.
_VIOLATORS = 64
# Many free variables usually mean a narrow kernel, under which a few of them at a time converge as fast as all. So a
# working set has no more than this many, until the problem has taken this many rounds.
_MOST_FREE_AT_FIRST, _FIRST_ROUNDS = 512, 24
# A round ends at this share of the problem's gap. It goes further on a whole problem, where none of its work is undone.
_REDUCTION, _WHOLE_REDUCTION = 0.2, 0.03
# SMO may take this many steps for each variable before Newton steps take over.
_STEPS_PER_VARIABLE, _FEWEST_STEPS = 12, 1024


def widest_passing_gap(noise: float, tol: float) -> float:
    """A KKT gap just inside `tol`, so that any float64 recomputation agrees."""
    return 0.9998 * tol - 2 * noise


_widest_passing_gap = helper(widest_passing_gap)


class BatchArrays(NamedTuple):
    """The arrays of a `DualProblem`, and what the engine is to do with them."""

    rows: Indices
    position: Indices
    target: Floats
    lower: Floats
    upper: Floats
    group_bounds: Indices
    problems: Indices  # those to solve
    ticket: Indices  # how many of them the threads have taken
    factors: Floats  # the rising factors on the bounds, one for each level of the path
    values: Floats  # K[a, b] is values[slots[b], slots[a]]
    slots: Indices
    tol: float
    has_margin: bool  # whether tol is in units of a nu-classifier's margin
    rounding_rate: float  # how far the rounding in a KKT gap grows with each unit that a multiplier moves


class Results(NamedTuple):
    """Each array has a line for each level of the path. The first line of `beta` holds the starting points."""

    beta: Floats
    scores: Floats
    statuses: Indices
    steps: Indices
    rounding: Floats
    met_negative_curvature: Mask

    @classmethod
    def allocate(cls, batch: DualProblem, start: Floats, levels: int) -> "Results":
        beta, shape = np.empty((levels, len(start))), (levels, batch.count)
        beta[0] = start
        by_problem = (np.full(shape, UNSOLVED), np.zeros(shape, np.intp), np.zeros(shape), np.zeros(shape, bool))
        return cls(beta, np.empty((levels, len(batch.rows))), *by_problem)


_STATE = np.dtype(
    [(name, np.intp) for name in ("problem", "level", "size", "run_count", "chosen", "steps", "rounds", "is_stiff")]
    + [(name, np.float64) for name in ("spent", "gap", "goal", "movement", "largest_target")]
    + [("is_concave", np.intp)]
)


class Workspace(NamedTuple):
    """One thread's problem, and its current subproblem. Arrays may be longer than what is in them."""

    state: Array  # one record of _STATE
    group_bounds: Indices
    slots: Indices  # each variable's row in the matrix
    target: Floats
    lower: Floats
    upper: Floats
    beta: Floats
    applied: Floats  # the beta that `scores` belong to
    scores: Floats  # [0, row in the matrix]
    runs: Indices  # the start and the stop of each stretch of the matrix's rows that the problem uses
    moved: Indices
    changes: Floats
    violations: Floats
    largest: Floats
    is_chosen: Mask
    chosen: Indices
    chosen_slots: Indices
    chosen_groups: Indices
    chosen_vectors: Floats  # the residuals, beta, lower and upper bounds
    block: Floats
    smo_scratch: Floats

    @classmethod
    def allocate(cls, variables: int, groups: int, matrix_rows: int) -> "Workspace":
        size, chosen = variables + _PADDING, (min(variables, LARGEST_WORKING_SET) // _PADDING + 1) * _PADDING
        state, numbers, indices = np.zeros(1, _STATE), np.empty((8, size)), np.empty((5, size), np.intp)
        state["problem"] = -1
        room = aligned(1, (6 + chosen) * chosen, np.float64, np.empty)[0]
        return cls(
            state, np.empty(groups + 1, np.intp), indices[0], numbers[0], numbers[1], numbers[2], numbers[3],
            numbers[4], np.empty((1, matrix_rows)), np.empty(matrix_rows // _RUN + 4, np.intp), indices[1],
            numbers[5:6], numbers[6:], np.empty((groups, 2)), np.empty(max(size, matrix_rows), bool),
            indices[2], indices[3], indices[4], np.empty((4, chosen)),
            room[6 * chosen :], room[: 6 * chosen],
        )  # fmt: skip

    def subproblem(self) -> Subproblem:
        count = int(self.state["chosen"][0])
        block = self.block[: count * (-(-count // _PADDING) * _PADDING)].reshape(count, -1)
        residual, beta, lower, upper = self.chosen_vectors[:, :count]
        return Subproblem(block, residual, beta, lower, upper, self.chosen_groups[:count], len(self.largest))


@compiled
def advance(
    batch: BatchArrays, results: Results, work: Workspace, most_steps: int, limit_status: int, budget: float
) -> int:
    """Go on until no problem is left, or for `budget` multiply-adds. After `most_steps`, a level has `limit_status`."""
    state = work.state[0]
    while True:
        if state.problem < 0:
            taken = next_ticket(batch.ticket)
            if taken >= len(batch.problems):
                return FINISHED
            _load(batch, results, work, batch.problems[taken])
        _update_scores(batch.values, work)
        state.gap = gap = measure_violations(
            work.target, work.scores, work.slots, work.beta, work.lower, work.upper, work.group_bounds,
            work.violations, work.largest,
        )  # fmt: skip
        if state.spent > budget:
            state.spent = 0.0
            return PAUSED
        rounding = batch.rounding_rate * state.movement + 2 * EPSILON * state.largest_target
        tol, gives_up = batch.tol, state.rounds > 300 + state.size // 4
        if batch.has_margin:
            largest = work.largest
            margin = 0.25 * (largest[1, 0] - largest[1, 1] - largest[0, 0] + largest[0, 1]) - 0.5 * max(gap, 0.0)
            tol *= min(1.0, max(margin, 0.0))
            gives_up |= not max(margin, gap) > _SMALLEST_MARGIN
        goal = _widest_passing_gap(rounding, tol)
        status = UNSOLVED if gives_up else -1
        status = _OPTIMAL if gap <= goal else limit_status if state.steps >= most_steps else status
        status = status if rounding <= _MOST_ROUNDING * max(tol, _WHOLE_REDUCTION * gap) else UNSOLVED
        if status >= 0:
            _finish_level(batch, results, work, status, rounding)
        else:
            count = _select(batch.values, work)
            is_whole = count == state.size
            # A part of the variables must overshoot the goal, or the others would keep undoing it.
            state.goal = (
                max(goal * (1 - 1e-6), _WHOLE_REDUCTION * gap) if is_whole else max(0.5 * goal, _REDUCTION * gap)
            )
            allowed = max(_STEPS_PER_VARIABLE * count, _FEWEST_STEPS)
            steps = _solve_subproblem(work, min(allowed, most_steps - state.steps))
            state.spent += count * (count + 4.0 * steps + state.size)
            state.rounds += 1
            if steps == allowed:
                state.is_stiff = 1
                return NEEDS_NEWTON


@helper
def _load(batch: Any, results: Any, work: Any, problem: int) -> None:
    state, groups = work.state[0], len(work.largest)
    first = batch.group_bounds[problem * groups]
    for group in range(groups + 1):
        work.group_bounds[group] = batch.group_bounds[problem * groups + group] - first
    state.problem, state.size = problem, work.group_bounds[groups]
    state.level = state.chosen = state.steps = state.rounds = state.is_stiff = state.is_concave = 0
    state.movement, state.largest_target = 0.0, 0.0 if batch.has_margin else 1.0
    is_used, rows = work.is_chosen, work.scores.shape[1]
    for run in range(rows // _RUN + 1):
        is_used[run] = False
    for k in range(state.size):
        work.slots[k] = slot = batch.slots[batch.rows[batch.position[first + k]]]
        work.target[k], work.beta[k], work.applied[k] = batch.target[first + k], results.beta[0, first + k], 0.0
        work.lower[k] = _scaled(batch.lower[first + k], batch.factors[0])
        work.upper[k] = _scaled(batch.upper[first + k], batch.factors[0])
        state.largest_target = max(state.largest_target, abs(work.target[k]))
        is_used[slot // _RUN] = True
    ends = 0
    for start in range(0, rows, _RUN):
        if is_used[start // _RUN]:
            if ends == 0 or work.runs[ends - 1] < start:
                work.runs[ends], ends = start, ends + 2
            work.runs[ends - 1] = stop = min(start + _RUN, rows)
            for row in range(start, stop):
                work.scores[0, row] = 0.0
    state.run_count = ends // 2


@helper
def _scaled(bound: float, factor: float) -> float:
    """A bound of zero stays there, even if the factor is infinite."""
    return bound * factor if bound != 0 else 0.0


@helper
def _update_scores(values: Floats, work: Any) -> None:
    state, count = work.state[0], 0
    for k in range(state.size):
        change = work.beta[k] - work.applied[k]
        work.moved[count], work.changes[0, count], work.applied[k] = work.slots[k], change, work.beta[k]
        count += change != 0
    for k in range(count):
        state.movement += abs(work.changes[0, k])
    for k in range(count, count + SLOTS_AT_ONCE):
        work.moved[k], work.changes[0, k] = work.slots[0], 0.0
    for first in range(0, count, SLOTS_AT_ONCE):
        for run in range(state.run_count):
            add_columns(
                values, work.moved, work.changes, first, work.scores, work.runs[2 * run], work.runs[2 * run + 1]
            )


@helper
def _select(values: Floats, work: Any) -> int:
    """Choose the working set and copy out its subproblem. Return its size."""
    state, groups, free = work.state[0], len(work.largest), 0
    size = state.size
    for k in range(size):
        work.is_chosen[k] = is_free = (work.lower[k] < work.beta[k]) & (work.beta[k] < work.upper[k])
        free += is_free
    others, is_slow = _VIOLATORS, state.is_stiff or state.rounds >= _FIRST_ROUNDS
    most_free = LARGEST_WORKING_SET - 2 * others if is_slow else _MOST_FREE_AT_FIRST
    is_whole = size <= min(free, most_free) + 2 * others
    if not is_whole:
        if free > most_free:
            others = most_free
            for k in range(size):
                work.is_chosen[k] = False
        quota = others // (2 * groups)
        mark_largest(
            work.violations,
            work.group_bounds,
            np.int64(0),
            np.int64(1),
            work.is_chosen,
            work.changes[0],
            work.moved[:quota],
        )
    count, vectors = 0, work.chosen_vectors
    for group in range(groups):
        for k in range(work.group_bounds[group], work.group_bounds[group + 1]):
            if is_whole or work.is_chosen[k]:
                work.chosen[count], work.chosen_slots[count], work.chosen_groups[count] = k, work.slots[k], group
                vectors[0, count] = work.target[k] - work.scores[0, work.slots[k]]
                vectors[1, count], vectors[2, count], vectors[3, count] = work.beta[k], work.lower[k], work.upper[k]
                count += 1
    # The block of a whole problem is the same in every round.
    if not count == state.chosen == size:
        width, slots = -(-count // _PADDING) * _PADDING, work.chosen_slots
        for k in range(count, width):
            slots[k] = slots[0]
        block = work.block[: count * width].reshape(count, width)
        for k in range(count):
            gather(values, slots[k], slots[:width], block, k)
    state.chosen = count
    return count


@helper
def _solve_subproblem(work: Any, most_steps: int) -> int:
    state, vectors = work.state[0], work.chosen_vectors
    count, lines = state.chosen, 2 + 2 * len(work.largest)
    width = -(-count // _PADDING) * _PADDING
    block, scratch = (
        work.block[: count * width].reshape(count, width),
        work.smo_scratch[: lines * width].reshape(lines, width),
    )
    steps, is_concave = solve_block(
        block,
        vectors[0],
        vectors[1][:count],
        vectors[2],
        vectors[3],
        work.chosen_groups,
        state.goal,
        most_steps,
        scratch,
    )
    for k in range(count):
        work.beta[work.chosen[k]] = vectors[1, k]
    state.steps += steps
    state.is_concave |= is_concave
    return steps


@helper
def _finish_level(batch: Any, results: Any, work: Any, status: int, rounding: float) -> None:
    """Write the solution out. Then raise C, or leave the problem."""
    state = work.state[0]
    problem, level, first = state.problem, state.level, batch.group_bounds[state.problem * len(work.largest)]
    is_any_bound = False
    for k in range(state.size):
        results.beta[level, first + k] = beta = work.beta[k]
        results.scores[level, batch.position[first + k]] = work.scores[0, work.slots[k]]
        is_any_bound |= abs(beta) == work.upper[k] - work.lower[k]
    results.statuses[level, problem], results.steps[level, problem] = status, state.steps
    results.rounding[level, problem], results.met_negative_curvature[level, problem] = rounding, state.is_concave
    if status == UNSOLVED or level + 1 == len(batch.factors):
        state.problem = -1
        return
    state.level, state.steps, state.rounds = level + 1, 0, 0
    factor = batch.factors[level + 1]
    # A bound that nothing reaches can rise without changing the optimum. Otherwise the multipliers rise with it.
    growth = factor / batch.factors[level] if is_any_bound and factor < np.inf else 1.0
    for k in range(state.size):
        lower, upper, beta = (
            _scaled(batch.lower[first + k], factor),
            _scaled(batch.upper[first + k], factor),
            work.beta[k],
        )
        if growth > 1:
            beta = (
                upper
                if beta == work.upper[k]
                else lower
                if beta == work.lower[k]
                else min(max(beta * growth, lower), upper)
            )
        work.lower[k], work.upper[k], work.beta[k] = lower, upper, beta

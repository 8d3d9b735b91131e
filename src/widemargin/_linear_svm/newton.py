"""Semismooth Newton steps inside the method of multipliers, for the problem in `problem.py`.

Each outer iteration penalises the alphas for their squared distance from their `previous` values. The weight of
that penalty is `smoothing`, the reciprocal of the augmented Lagrangian's penalty parameter. It rounds off the
loss's corner:

    alpha = clip((shortfall + smoothing * previous) / (diag + smoothing), 0, upper)

The primal is then piecewise quadratic, so Newton steps with an exact line search end after finitely many,
whatever the columns' scales. Only unclipped rows enter the Newton system. Then the multipliers are updated, which
sets `previous` to the alphas, and `smoothing` falls. Off the margin an alpha is exactly 0 or `upper`, so the
support vectors are exact.

It ends when the relative duality gap, and each row's KKT violation, meet their goals.

The method reaches its rows only through `Rows`. It runs as Python on `ShardedRows`, and compiled on `SmallRows`.
Either way it allocates nothing and keeps its state outside, so it can pause after any step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .._compiled.algebra import inner_product, linear_combination
from .._compiled.compilable import as_record, compilable
from .._compiled.jit import compiled
from .._core.arrays import Floats
from .._core.certificate import Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .certificate import dual_objective, primal_objective
from .line_search import best_length
from .problem import LinearGoal, LinearProblem, LinearSolution
from .row_loops import RowSums
from .shard import ShardedRows
from .small_rows import SmallRows

LONGEST_STEP = 64.0
MOST_OUTER_STEPS, MOST_INNER_STEPS = 100, 200
_PATIENCE = 12
_WARM_SMOOTHING = 0.5
# A squared loss is smooth already. It is smoothed further only if C times the mean squared length is above this.
_ILL_CONDITIONED = 300.0
_SMALLEST_MARGIN = 1e-13
# This many steps may be spent, once the goals are met, on making w equal X' beta.
_MOST_POLISHES = 4

# Their own module may import no compiled code.
compilable(primal_objective)
compilable(dual_objective)


@dataclass(frozen=True)
class DataSummary:
    """What the solver knows of its rows without holding them."""

    problem: LinearProblem  # only its loss and `bias_squared` are read
    centre: Floats
    mean_penalty: float
    mean_squared_length: float
    target_size: float  # the typical size of a shortfall that the intercept alone would leave


class Rows(Protocol):
    def set_direction(self, step: Floats) -> None:
        """Set the search direction, in w and the centred intercept."""

    def derivatives(self, length: float, smoothing: float) -> tuple[float, float]:
        """How much the smoothed loss's slope has grown at `length` along the direction, and its curvature there."""

    def evaluate(self, length: float, smoothing: float, is_outer_step: bool, dual_w: Floats) -> RowSums:
        """Move by `length`, and update the alphas and `dual_w`. An outer step first updates the multipliers."""

    def refresh(self, dual_w: Floats) -> None:
        """Sum `dual_w` afresh, without the rounding that earlier steps left in it."""

    def factorise(self, rate: float, least_weight: float, mean: Floats) -> float:
        """Prepare the system of `newton_system.py`. Sets its rows' `mean`, and returns their weight."""

    def solve(self, x: Floats) -> None:
        """Solve that system in place, in all but the last entry."""


class Vectors(NamedTuple):
    """Each has an entry for every column, and a last one for the centred intercept."""

    w: Floats
    origin: Floats  # the point x = 0 as a centred row, so that b = origin . w
    dual_w: Floats  # X' beta, and then the sum of beta
    descent: Floats
    step: Floats
    mean: Floats
    scratch: Floats


@dataclass
class State:
    bias_squared: float
    diag: float
    is_hard: bool
    mean_penalty: float
    target_size: float
    smallest_margin: float
    goal_gap: float
    goal_violation: float
    smoothing: float
    polishes: int
    length_to_start: float  # 1 until the rows have moved to a warm start, and otherwise 0
    # The intercept is kept twice, here for the rows as given and in `w` as centred, since either may be far smaller.
    b: float = 0.0
    b_multiplier: float = 0.0
    steps: int = 0
    inner_steps: int = 0
    outer_steps: int = 1
    is_outer_step_due: bool = True
    least_error: float = np.inf
    idle_outer_steps: int = 0
    # The latest `RowSums`, and what follows from them.
    loss: float = 0.0
    dual_term: float = 0.0
    alpha_sum: float = 0.0
    squared_change: float = 0.0
    max_change: float = 0.0
    worst_shortfall: float = 0.0
    primal: float = 0.0
    dual: float = 0.0
    gap: float = 0.0  # relative to the primal
    violation: float = 0.0
    meets_goals: bool = False
    is_stationary: bool = False  # whether w is what the dual point implies


def solve_by_newton(
    rows: SmallRows | ShardedRows,
    summary: DataSummary,
    goal: LinearGoal,
    reporter: Reporter,
    threads: ThreadGroup,
    start: LinearSolution | None,
    steps_at_once: int = 1,
) -> LinearSolution:
    """Start from the w and b of `start`, and from the rows' alphas. On return the rows hold the dual point."""
    state, vectors = _first_state(summary, goal, start)
    steps, status = state.steps, None
    if start is not None:
        rows.set_direction(vectors.w)
    advance: Callable[..., tuple[int, bool, bool]] = _advance
    if isinstance(rows, SmallRows):
        state, advance = as_record(state), _advance_compiled
    while status is None:
        threads.check()
        status, before = goal.reason_to_stop(steps, reporter), steps
        last_step = steps + (0 if status else 1 if reporter.is_heard else steps_at_once)
        last_step = last_step if goal.max_iter < 0 else min(last_step, goal.max_iter)
        steps, has_ended, is_optimal = advance(state, vectors, rows, last_step)
        if steps > before and reporter.is_heard:
            error = float(max(state.gap, state.violation))
            reporter.report(steps, error, lambda: (float(state.primal), float(state.dual)))
        if has_ended:
            status = Status.OPTIMAL if is_optimal else Status.STALLED
    b = float(vectors.origin.dot(vectors.w)) if summary.problem.bias_squared else 0.0
    return LinearSolution(vectors.w[:-1], b, np.empty(0), status, steps)


def _first_state(summary: DataSummary, goal: LinearGoal, start: LinearSolution | None) -> tuple[State, Vectors]:
    problem, size = summary.problem, summary.target_size
    # At this smoothing the penalty on an alpha is about as large as its own diagonal entry of the dual Hessian.
    curvature = min(summary.mean_penalty * summary.mean_squared_length, 1e300)
    smoothing = max(size, curvature) if not problem.diag else curvature if curvature > _ILL_CONDITIONED else 0.0
    state = State(
        problem.bias_squared, problem.diag, problem.loss == "hard", summary.mean_penalty, size,
        _SMALLEST_MARGIN * summary.mean_squared_length**0.5, goal.gap, goal.violation, smoothing,
        polishes=_MOST_POLISHES if goal.violation < np.inf else 0, length_to_start=float(start is not None),
    )  # fmt: skip
    vectors = Vectors._make(np.zeros((len(Vectors._fields), len(summary.centre) + 1)))
    vectors.origin[:-1], vectors.origin[-1] = -summary.centre, 1.0
    if start is not None:
        state.b, state.steps = start.b if problem.bias_squared else 0.0, start.steps
        vectors.w[:-1], vectors.w[-1] = start.w, state.b + float(start.w.dot(summary.centre))
        # A good start needs little smoothing, and more would only draw it away from the optimum.
        state.smoothing = min(smoothing, _WARM_SMOOTHING * size)
    return state, vectors


def _advance(state: State, v: Vectors, rows: Rows, last_step: int) -> tuple[int, bool, bool]:
    """Go on until `last_step` or the end. Returns the steps so far, whether it has ended, and whether at its goals."""
    while state.is_outer_step_due or state.steps < last_step:
        is_outer_step, state.is_outer_step_due = state.is_outer_step_due, False
        length, slope = (state.length_to_start, 0.0) if is_outer_step else _take_step(state, v, rows)
        if not abs(length * slope) < np.inf:
            return state.steps, True, False
        sums, state.length_to_start = rows.evaluate(length, state.smoothing, is_outer_step, v.dual_w), 0.0
        state.loss, state.dual_term, state.alpha_sum, state.squared_change, state.max_change, state.worst_shortfall = (
            sums
        )
        _measure(state, v)
        if is_outer_step:
            continue
        needs_polish = state.meets_goals and state.polishes > 0 and not state.is_stationary
        if needs_polish:
            state.polishes -= 1
        elif state.meets_goals:
            rows.refresh(v.dual_w)
            _measure(state, v)
            if state.meets_goals:
                return state.steps, True, True
        if state.inner_steps == MOST_INNER_STEPS or (not needs_polish and _is_settled(state, length, slope)):
            if _is_hopeless(state, v.dual_w):
                return state.steps, True, False
            _begin_outer_step(state)
    return state.steps, False, False


_advance_compiled = compiled(_advance)


@compilable
def _take_step(state: State, v: Vectors, rows: Rows) -> tuple[float, float]:
    """Move along the Newton direction. Returns the step's length, and the slope at its start."""
    columns, bias_squared, rate = len(v.w) - 1, state.bias_squared, 1 / (state.diag + state.smoothing)
    # With no row in the system the intercept's step is long, and the line search cuts it.
    least_weight = 1e-6 * state.mean_penalty / max(1.0, rate * state.target_size)
    weight = rate * rows.factorise(rate, least_weight, v.mean)
    linear_combination(v.descent, 1.0, v.dual_w, -1.0, v.w)
    v.descent[columns] = v.dual_w[columns]
    linear_combination(v.step, 1.0, v.descent, -state.b_multiplier, v.origin)
    _solve(rows, v.mean, weight, v.step, v.step)
    b_step, b_slope, b_curvature = inner_product(v.origin, v.step, columns + 1), 0.0, 0.0
    if bias_squared < np.inf:
        # The intercept's penalty acts as one more row, at the origin. Adding it by the Sherman-Morrison formula keeps
        # a large centre out of the matrix.
        _solve(rows, v.mean, weight, v.origin, v.scratch)
        residual = state.b - state.b_multiplier * bias_squared + b_step
        extra = residual / (inner_product(v.origin, v.scratch, columns + 1) + bias_squared)
        linear_combination(v.step, 1.0, v.step, -extra, v.scratch)
        state.b_multiplier += extra
        b_step = state.b_multiplier * bias_squared - state.b
        if bias_squared > 0:
            b_slope, b_curvature = state.b * b_step / bias_squared, b_step * b_step / bias_squared
    slope, length = b_slope - inner_product(v.descent, v.step, columns + 1), 0.0
    if slope < 0:
        rows.set_direction(v.step)
        regulariser = inner_product(v.step, v.step, columns) + b_curvature
        length = best_length(_derivatives, slope, LONGEST_STEP, rows, state.smoothing, slope, regulariser)
    if abs(length * slope) < np.inf:
        linear_combination(v.w, 1.0, v.w, length, v.step)
        state.b += length * b_step
        state.steps += 1
        state.inner_steps += 1
    return length, slope


@compilable
def _solve(rows: Rows, mean: Floats, weight: float, rhs: Floats, x: Floats) -> None:
    """Solve the Newton system for w, and substitute back for the intercept."""
    columns = len(x) - 1
    last = rhs[columns]
    linear_combination(x, 1.0, rhs, -last, mean)
    rows.solve(x)
    x[columns] = last / weight - inner_product(mean, x, columns)


@compilable
def _derivatives(
    length: float, rows: Rows, smoothing: float, first_slope: float, regulariser: float
) -> tuple[float, float]:
    growth, curvature = rows.derivatives(length, smoothing)
    return first_slope + length * regulariser + growth, regulariser + curvature


@compilable
def _measure(state: State, v: Vectors) -> None:
    """Compute the objectives and the errors."""
    columns = len(v.w) - 1
    total, is_free = float(v.dual_w[columns]), state.bias_squared == np.inf
    linear_combination(v.scratch, 1.0, v.dual_w, 0.0 if is_free else -total, v.origin)
    w_squared, implied_squared = inner_product(v.w, v.w, columns), inner_product(v.scratch, v.scratch, columns)
    primal = primal_objective(state.is_hard, state.bias_squared, w_squared, state.b, state.loss, state.worst_shortfall)
    dual = dual_objective(state.bias_squared, state.dual_term, implied_squared, total, float(v.w[columns]))
    state.primal, state.dual, state.violation = primal, dual, state.smoothing * state.max_change
    state.gap = abs(primal - dual) / primal if 0 < primal < np.inf else 1.0 if primal else 0.0
    linear_combination(v.scratch, 1.0, v.scratch, -1.0, v.w)
    state.is_stationary = inner_product(v.scratch, v.scratch, columns) <= 1e-12 * w_squared
    is_balanced = not is_free or abs(total) <= 1e-11 * state.alpha_sum
    # A squared loss has almost no KKT violation, but its last digits cost only a step or two.
    is_close = state.gap <= state.goal_gap * (1e-7 if state.diag else 1.0)
    state.meets_goals = is_balanced and is_close and state.violation <= state.goal_violation


@compilable
def is_minimised(length: float, slope: float, penalty: float) -> bool:
    """Whether a step gained so little, beside the penalty on the multipliers' change, that they may be updated."""
    # A short step crossed breakpoints that the Newton system left out, so its small gain proves nothing.
    return length > 0.5 and -slope * max(length, 1.0) <= 0.1 * penalty


@compilable
def _is_settled(state: State, length: float, slope: float) -> bool:
    """Whether this step ends the outer one."""
    if -slope * length <= 1e-20 * abs(state.dual_term):
        return True
    # Once only the intercept's equality is unmet, updating the multipliers would just disturb it.
    is_close = state.gap <= state.goal_gap and state.violation <= state.goal_violation and not state.diag
    return not is_close and is_minimised(length, slope, state.smoothing * state.squared_change)


@compilable
def _is_hopeless(state: State, dual_w: Floats) -> bool:
    """Call it once after each outer step."""
    error = max(state.gap / state.goal_gap, state.violation / state.goal_violation)
    if error < 0.7 * state.least_error or state.smoothing >= 1e-3 * state.target_size:
        state.least_error, state.idle_outer_steps = error, 0
    else:
        state.idle_outer_steps += 1
    is_hopeless = state.idle_outer_steps > _PATIENCE
    if state.is_hard:
        # No margin is wider than a weighted mean of the signed rows, and this one is zero but for rounding.
        margin = np.sqrt(inner_product(dual_w, dual_w, len(dual_w) - 1))
        is_hopeless = state.worst_shortfall >= 1 and margin <= state.smallest_margin * state.alpha_sum
    return is_hopeless or state.outer_steps == MOST_OUTER_STEPS


@compilable
def _begin_outer_step(state: State) -> None:
    if state.violation > 0.1 * min(state.goal_violation, state.goal_gap * state.target_size):
        state.smoothing /= 10 if state.inner_steps <= 1 else 4 if state.inner_steps <= 8 else 2
    if state.smoothing <= state.diag:
        state.smoothing = 0.0
    state.outer_steps, state.inner_steps, state.is_outer_step_due = state.outer_steps + 1, 0, True

"""Sequential minimal optimisation inside one working set.

Each step raises the variable i with the largest residual and lowers, by as much, the variable j that gains
most to second order (Fan, Chen and Lin, 2005). `problems.py` defines the terms, and a *block* is the working set's
kernel matrix. A `@vectorised` function emits vector code at compile time, as `_compiled/vectors.py` describes.

`barrier[2 * g]` is 0 where a variable of group g may
rise and -inf elsewhere; `barrier[2 * g + 1]` is 0 where it may fall and +inf elsewhere. Adding them to
the residuals keeps both searches free of branches.
"""

import numpy as np
from llvmlite import ir
from numba import types

from .._compiled.jit import compiled
from .._compiled.vectors import FLOAT32, FLOAT64, INDEX, Code, Memory, Register, Value, vectorised
from .._core.arrays import Array, Floats, Indices

# A step that leaves less than this share of a variable's room takes it to its bound, so that rounding
# never leaves a support vector with a multiplier of 1e-17.
SNAP = 1e-14
_BITS = ir.IntType(32)


class _ArgMax:
    """The largest value offered in a loop over vectors, and its index. The last of equals wins."""

    def __init__(self, code: Code, memory: Memory, least: Value) -> None:
        self._lanes = code.lanes(memory.element)
        self._best = Register(least.spread(self._lanes))
        self._here = Register(code.lane_numbers(memory.element))
        self._where = Register(self._here.value)

    def offer(self, values: Value) -> None:
        best, here = self._best.value, self._here.value
        self._where.value = (values >= best).choose(here, self._where.value)
        self._best.value = values.at_least(best)
        self._here.value = here + self._lanes

    def result(self) -> tuple[Value, Value]:
        best = self._best.value.folded(Value.at_least)
        where = (self._best.value >= best).choose(self._where.value, 0).folded(Value.at_least)
        return where.to(INDEX), best


@vectorised(types.Tuple((types.int64, types.float64)))
def _update_and_select_i(
    code: Code, residual: Memory, block: Memory, i: Value, j: Value, step: Value, barrier: Memory, side: Value
) -> tuple[Value, Value]:
    """Apply the last step to the residuals; return the variable with the largest that may rise, and that value."""
    lanes, search = code.lanes(block.element), _ArgMax(code, block, code.constant(block.element, -np.inf))
    raised, lowered, may_rise = block.row(i), block.row(j), barrier.row(side)
    factor = step.to(block.element).spread(lanes)
    with code.loop(0, residual.shape[0], lanes) as k:
        change = lowered.load(k, lanes) - raised.load(k, lanes)
        residual[k] = shifted = change.times_plus(factor, residual.load(k, lanes))
        search.offer(shifted + may_rise.load(k, lanes))
    next_i, high = search.result()
    return next_i, high.to(FLOAT64)


@vectorised(types.Tuple((types.int64, types.float64)))
def _select_j(
    code: Code, residual: Memory, block: Memory, diagonal: Memory, i: Value, barrier: Memory, side: Value
) -> tuple[Value, Value]:
    """Return the best variable to lower against i, and the gap between i and the lowest that may fall."""
    is_float32 = block.element == FLOAT32
    least = code.constant(_BITS, -(2**31)) if is_float32 else code.constant(FLOAT64, -np.inf)
    lanes, search = code.lanes(block.element), _ArgMax(code, block, least)
    row, may_fall = block.row(i), barrier.row(side)
    high, own = residual[i].spread(lanes), diagonal[i].spread(lanes)
    floor = _least_curvature(own)
    widest = Register(code.constant(block.element, 0, lanes))
    with code.loop(0, residual.shape[0], lanes) as k:
        slope = (high - (residual.load(k, lanes) + may_fall.load(k, lanes))).at_least(0.0)
        curvature = row.load(k, lanes).times_plus(-2.0, own + diagonal.load(k, lanes)).at_least(floor)
        search.offer(_approximate_gain(slope, curvature) if is_float32 else slope * slope / curvature)
        widest.value = slope.at_least(widest.value)
    return search.result()[0], widest.value.folded(Value.at_least).to(FLOAT64)


def _approximate_gain(slope: Value, curvature: Value) -> Value:
    """Rises with slope^2 / curvature, to within a fifth and with no division: a float's bits are nearly its log."""
    return slope.reinterpreted(_BITS) - (curvature.reinterpreted(_BITS) >> 1)


def _least_curvature(own: Value) -> Value:
    """The least curvature that rounding can tell from zero, given a diagonal entry. LIBSVM has TAU for this."""
    return abs(own).times_plus(*((1e-6, 1e-20) if own.element == FLOAT32 else (1e-15, 1e-100)))


def _set_barriers(barrier: Memory, group: Value, k: Value, beta: Memory, lower: Memory, upper: Memory) -> None:
    zero = beta[k].like(0.0)
    barrier.row(group * 2)[k] = (beta[k] < upper[k]).choose(zero, -np.inf)
    barrier.row(group * 2 + 1)[k] = (beta[k] > lower[k]).choose(zero, np.inf)


@vectorised()
def _fill_scratch(
    code: Code,
    block: Memory,
    start_residual: Memory,
    residual: Memory,
    diagonal: Memory,
    beta: Memory,
    lower: Memory,
    upper: Memory,
    group: Memory,
    barrier: Memory,
) -> None:
    with code.loop(0, barrier.shape[0], 2) as side, code.loop(0, barrier.shape[1]) as k:
        barrier.row(side)[k], barrier.row(side + 1)[k] = (code.constant(FLOAT64, far) for far in (-np.inf, np.inf))
    with code.loop(beta.shape[0], residual.shape[0]) as k:
        residual[k] = diagonal[k] = code.constant(FLOAT64, 0)
    with code.loop(0, beta.shape[0]) as k:
        residual[k], diagonal[k] = start_residual[k], block.row(k)[k]
        _set_barriers(barrier, group[k], k, beta, lower, upper)


@vectorised(types.Tuple((types.float64, types.boolean)))
def _update_pair(
    code: Code,
    block: Memory,
    diagonal: Memory,
    i: Value,
    j: Value,
    slope: Value,
    beta: Memory,
    lower: Memory,
    upper: Memory,
    barrier: Memory,
    group: Value,
) -> tuple[Value, Value]:
    """The two-variable update, clipped to the box. Return the step, and whether its curvature was negative."""
    size = diagonal[i].to(FLOAT64) + diagonal[j]
    curvature = size - size.like(block.row(i)[j]) * 2.0
    room_up, room_down = upper[i] - beta[i], beta[j] - lower[j]
    step = (slope / curvature.at_least(_least_curvature(diagonal[i]))).at_most(room_up).at_most(room_down)
    beta[i] = (step >= room_up * (1 - SNAP)).choose(upper[i], beta[i] + step)
    beta[j] = (step >= room_down * (1 - SNAP)).choose(lower[j], beta[j] - step)
    for k in (i, j):
        _set_barriers(barrier, group, k, beta, lower, upper)
    return step, curvature < abs(size) * -1e-5


@compiled
def solve_block(
    block: Array,
    start_residual: Floats,
    beta: Floats,
    lower: Floats,
    upper: Floats,
    group: Indices,
    goal: float,
    most_steps: int,
    scratch: Array,
) -> tuple[int, bool]:
    """Move `beta` until the block's KKT gap is at most `goal`, or for `most_steps`.

    `start_residual` moves with it. `scratch` has the block's dtype and width, and two rows plus two per group. Returns
    the steps taken, and whether a direction of negative curvature was met.
    """
    residual, diagonal, barrier = scratch[0], scratch[1], scratch[2:]
    groups = len(barrier) // 2
    _fill_scratch(block, start_residual, residual, diagonal, beta, lower, upper, group, barrier)
    i = j = g = steps = settled = 0
    step = 0.0
    indefinite = False
    # The groups take turns, until every group in succession meets the goal.
    while settled < groups:
        g = g + 1 if g + 1 < groups else 0
        next_i, high = _update_and_select_i(residual, block, i, j, step, barrier, 2 * g)
        if steps >= most_steps:
            break
        step = gap = 0.0
        if high > -np.inf:
            next_j, gap = _select_j(residual, block, diagonal, next_i, barrier, 2 * g + 1)
        if not gap > goal or next_j >= len(beta):
            settled += 1
            continue
        i, j, settled = next_i, next_j, 0
        step, is_concave = _update_pair(block, diagonal, i, j, high - residual[j], beta, lower, upper, barrier, g)
        steps, indefinite = steps + 1, indefinite | is_concave
    for k in range(len(beta)):
        start_residual[k] = residual[k]
    return steps, indefinite

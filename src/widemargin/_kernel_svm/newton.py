"""Newton steps on the free variables of one working set, for blocks on which SMO exhausts its budget.

This is a primal active-set method, so its progress does not depend on the block's conditioning. It keeps
an upper triangular factor R with R'R = K[free, free] + a constant within each group + a tiny ridge. The
constant changes nothing on the feasible set and removes one singular direction per group. Along any
other singular direction the ridge gives a very long step, which the nearest bound cuts short.
"""

import numpy as np

from .._compiled.algebra import add_multiple, dot
from .._compiled.cholesky import append_variable, remove_variable, solve_transposed
from .._compiled.jit import compiled, helper
from .._core.arrays import Floats, Indices
from .smo import SNAP


@helper
def _direction(R: Floats, free: Indices, count: int, group: Indices, violation: Floats, normals: Floats) -> None:
    """Replace `violation` by the Newton step that keeps each group's sum."""
    solve_transposed(R, count, violation)
    for g in range(len(normals)):
        normal = normals[g]
        for k in range(count):
            normal[k] = group[free[k]] == g
        solve_transposed(R, count, normal)
        for earlier in range(g):
            _project_out(normal, normals[earlier], count)
        _project_out(violation, normal, count)
    for k in range(count - 1, -1, -1):
        violation[k] = (violation[k] - dot(R[k], violation, k + 1, count)) / R[k, k]
    for g in range(len(normals)):  # remove what rounding left of each sum
        total, largest = 0.0, -1
        for k in range(count):
            if group[free[k]] == g:
                total += violation[k]
                if largest < 0 or abs(violation[k]) > abs(violation[largest]):
                    largest = k
        if largest >= 0:
            violation[largest] -= total


@helper
def _project_out(x: Floats, normal: Floats, count: int) -> None:
    size = dot(normal, normal, 0, count)
    if size > 0:
        add_multiple(x, -dot(x, normal, 0, count) / size, normal, 0, count)


@helper
def _measure_violations(
    residual: Floats, beta: Floats, lower: Floats, upper: Floats, group: Indices, is_free: Floats, offsets: Floats
) -> tuple[float, float, int, float]:
    """Set the offsets. Return the KKT gap, the free residuals' spread, and the worst bound variable."""
    gap = spread = violation = 0.0
    worst = -1
    for g in range(len(offsets)):
        high, low, free_high, free_low = -np.inf, np.inf, -np.inf, np.inf
        for k in range(len(beta)):
            if group[k] == g:
                high = max(high, residual[k]) if beta[k] < upper[k] else high
                low = min(low, residual[k]) if beta[k] > lower[k] else low
                if is_free[k]:
                    free_high, free_low = max(free_high, residual[k]), min(free_low, residual[k])
        gap, spread = max(gap, high - low), max(spread, free_high - free_low)
        offsets[g] = 0.5 * (free_high + free_low if free_high >= free_low else high + low)
        for k in range(len(beta)):
            if group[k] == g and not is_free[k] and high > low:
                excess = residual[k] - offsets[g] if beta[k] < upper[k] else offsets[g] - residual[k]
                if excess > violation:
                    worst, violation = k, excess
    return gap, spread, worst, violation


@compiled
def newton_steps(
    block: Floats,
    residual: Floats,
    beta: Floats,
    lower: Floats,
    upper: Floats,
    group: Indices,
    goal: float,
    most_steps: int,
    most_work: float,
    constant: float,
    R: Floats,
    free: Indices,
    scratch: Floats,
) -> int:
    """Move `beta` and `residual` until the KKT gap is at most `goal`, and return the steps taken.

    `constant` is a typical diagonal entry. `scratch` is zeroed, with four rows and one more per group.
    """
    is_free, step, change, normals = scratch[0], scratch[1], scratch[2], scratch[4:]
    offsets = scratch[3, : len(normals)]
    size, count, steps, work = len(beta), np.int64(0), 0, 0.0
    for k in range(size):
        if lower[k] < beta[k] < upper[k]:
            append_variable(block, group, constant, R, free, count, k, step)
            is_free[k], count = 1, count + 1
    has_arrived = False  # at the minimum over the free variables
    while steps < most_steps and work < most_work:
        gap, spread, worst, violation = _measure_violations(residual, beta, lower, upper, group, is_free, offsets)
        if gap <= goal:
            break
        steps, work = steps + 1, work + (3.0 * count + size) * (count + 40)
        if worst >= 0 and (spread <= 0.1 * violation or (has_arrived and spread <= violation)):
            append_variable(block, group, constant, R, free, count, worst, step)
            is_free[worst], count = 1, count + 1
        for k in range(count):
            step[k] = residual[free[k]] - offsets[group[free[k]]]
        _direction(R, free, count, group, step, normals)

        for k in range(size):
            change[k] = 0.0
        for k in range(count):
            add_multiple(change, step[k], block[free[k]], 0, size)
        slope = curvature = longest = 0.0
        for k in range(count):
            slope += step[k] * (residual[free[k]] - offsets[group[free[k]]])
            curvature += step[k] * change[free[k]]
            longest = max(longest, abs(step[k]))
        if not 0 < slope < np.inf:
            if has_arrived and spread > 0:
                break
            has_arrived = True
            continue
        # Where nothing limits the step, stop at multipliers whose scores are all rounding.
        length = min(slope / curvature if curvature > 0 else np.inf, 1e17 / (constant * longest))
        for k in range(count):
            if step[k] != 0:
                length = min(length, ((upper if step[k] > 0 else lower)[free[k]] - beta[free[k]]) / step[k])
        add_multiple(residual, -length, change, 0, size)
        has_arrived = True
        for k in range(count - 1, -1, -1):
            variable = free[k]
            bound = upper[variable] if step[k] > 0 else lower[variable]
            if step[k] != 0 and length >= (bound - beta[variable]) / step[k] * (1 - SNAP):
                beta[variable], is_free[variable], has_arrived = bound, 0, False
                remove_variable(R, free, count, k)
                count -= 1
            else:
                beta[variable] += length * step[k]
    return steps

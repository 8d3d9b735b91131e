"""Two ways to minimise a convex quadratic plus the sum of prices[j] * |x[j]|, from a given x."""

import numpy as np

from .._compiled.algebra import add_multiple, add_row, dot, dot_row
from .._compiled.cholesky import admit, dismiss, solve_transposed
from .._compiled.jit import compiled
from .._core.arrays import Array, Floats, Indices

# Primes above any count of columns, so that each stride visits them all.
_STRIDES = (2147483659, 2654435761, 3141592661, 4294967311, 5700357419, 7046029261, 10000000019)


@compiled
def lasso_sweeps(
    starts: Indices,
    features: Array,
    values: Floats,
    lengths: Floats,
    slopes: Floats,
    prices: Floats,
    goal: float,
    most_sweeps: int,
    x: Floats,
    motion: Floats,
) -> bool:
    """Coordinate descent, on a Hessian A A' that is given by the rows of A, and their squared `lengths`.

    `slopes` are those at the first x, and motion[0] gathers A' times the change in x since then.
    Returns whether a sweep met no slope that missed its condition by more than `goal`.
    """
    for sweep in range(most_sweeps):
        # One fixed order is slow on correlated columns.
        worst, j, stride = 0.0, sweep, _STRIDES[sweep % len(_STRIDES)] % len(x)
        for _ in range(len(x)):
            j = (j + stride) % len(x)
            old = x[j]
            slope = slopes[j] + dot_row(starts, features, values, j, motion, 0)
            miss = abs(slope + np.copysign(prices[j], old)) if old else abs(slope) - prices[j]
            if miss > 0:
                worst, wish = max(worst, miss), old * lengths[j] - slope
                x[j] = np.copysign(abs(wish) - prices[j], wish) / lengths[j] if abs(wish) > prices[j] else 0.0
                add_row(starts, features, values, j, x[j] - old, motion, 0)
        if worst <= goal:
            return True
    return False


@compiled
def lasso_active_set(
    hessian: Floats, slopes: Floats, prices: Floats, goal: float, most_steps: int, x: Floats, R: Floats
) -> Floats:
    """Newton steps on the non-zeros of x, whose signs are held. `slopes` move with x, and `R` is scratch.

    An entry that reaches zero leaves. At the minimum over the rest, a zero whose slope beats its price by more
    than `goal` joins. The factor is kept as in `newton`, so that conditioning does not matter.
    Returns the change in x, which keeps digits that x has no room for.
    """
    size, count, free, moved = len(x), np.int64(0), np.zeros(len(x), np.intp), np.zeros(len(x))
    signs, step, change, group = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size, np.intp)
    for j in range(size):
        if x[j] or not prices[j]:
            admit(hessian, group, 0.0, R, free, count, j, step)
            signs[j], count = np.copysign(1.0, x[j]), count + 1
    has_arrived = False
    for _ in range(most_steps):
        if has_arrived:
            new, most = -1, 0.0
            for j in range(size):
                excess = abs(slopes[j]) - prices[j]
                if not signs[j] and excess > goal and excess * excess > most * hessian[j, j]:
                    new, most = j, excess * excess / hessian[j, j]
            if new < 0:
                break
            admit(hessian, group, 0.0, R, free, count, new, step)
            signs[new], count = -np.copysign(1.0, slopes[new]), count + 1
        for k in range(count):
            step[k] = -slopes[free[k]] - prices[free[k]] * signs[free[k]]
        solve_transposed(R, count, step)
        for k in range(count - 1, -1, -1):
            step[k] = (step[k] - dot(R[k], step, k + 1, count)) / R[k, k]
        length, leaving = 1.0, -1
        for k in range(count):
            j = free[k]
            if prices[j] and step[k] * signs[j] < 0 and -x[j] / step[k] <= length:
                length, leaving = max(-x[j] / step[k], 0.0), k
        for j in range(size):
            change[j] = 0.0
        for k in range(count):
            x[free[k]] += length * step[k]
            moved[free[k]] += length * step[k]
            add_multiple(change, step[k], hessian[free[k]], 0, size)
        add_multiple(slopes, length, change, 0, size)
        has_arrived = leaving < 0
        if not has_arrived:
            x[free[leaving]] = signs[free[leaving]] = 0.0
            dismiss(R, free, count, leaving)
            count -= 1
    return moved

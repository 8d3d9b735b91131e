"""An upper triangular Cholesky factor that gains and loses one variable at a time, for active-set methods."""

import numpy as np

from .._core.arrays import Floats, Indices
from .algebra import add_multiple, dot
from .jit import helper
from .vectors import Code, Memory, Value, vectorised

_RIDGE = 1e-14


@vectorised()
def _rotate(code: Code, x: Memory, z: Memory, cos: Value, sin: Value, start: Value, stop: Value) -> None:
    with code.loop(start, stop, widen=True) as k:
        x[k], z[k] = x[k] * cos + z[k] * sin, z[k] * cos - x[k] * sin


@vectorised()
def _close_gap(code: Code, x: Memory, start: Value, stop: Value) -> None:
    with code.loop(start, stop, widen=True) as k:
        x[k] = x[k + 1]


@helper
def solve_transposed(R: Floats, count: int, x: Floats) -> None:
    """Overwrite x with the solution of R' z = x."""
    for k in range(count):
        x[k] /= R[k, k]
        add_multiple(x, -x[k], R[k], k + 1, count)


@helper
def append_variable(
    block: Floats, group: Indices, constant: float, R: Floats, free: Indices, count: int, new: int, column: Floats
) -> None:
    """Extend R, the factor of `block` plus `constant` within each group, from the variables free[:count] to `new`."""
    for k in range(count):
        column[k] = block[new, free[k]] + constant * (group[free[k]] == group[new])
    solve_transposed(R, count, column)
    own = abs(block[new, new]) + constant
    for k in range(count):
        R[k, count] = column[k]
    R[count, count] = np.sqrt(max(own - dot(column, column, 0, count), 0.0) + _RIDGE * own)
    free[count] = new


@helper
def remove_variable(R: Floats, free: Indices, count: int, place: int) -> None:
    """Delete the variable free[place], and make R triangular again by Givens rotations."""
    _close_gap(free, place, count - 1)
    for k in range(count):
        _close_gap(R[k], max(place, k - 1), count - 1)
    for k in range(place, count - 1):
        length = np.hypot(R[k, k], R[k + 1, k])
        _rotate(R[k], R[k + 1], R[k, k] / length, R[k + 1, k] / length, k, count - 1)

"""Follow a solved dual's optimum while one row's coefficient goes to zero (Cauwenberghs and Poggio, 2000).

Each row has a coefficient and a score, which here includes the intercept. One of the two is *held* and the other
*moves*: a free row's score is held at its target, and any other row's coefficient is held at zero or at a bound. The
moving values are linear in the held ones, and that matrix is the *tableau*. An *event* is a moving value reaching its
limit, after which the row's two values change roles. So the path is piecewise linear.

The tableau is that of the starting point, and is shared by all the paths. A path keeps only the inverse of its block
for the few *pivoted* rows, whose roles differ from the start. The removed row is the first of them. An event therefore
costs rows x pivoted rows, however many rows are free.

A row's coefficient lies in [lower, upper]. While it is free and positive the row's target is `target_up`, and while
it is negative `target_down`. The two differ only in a regression, by the width of the tube.
"""

from typing import NamedTuple

import numpy as np

from .._compiled.algebra import add_multiple, clear, copy_into, dot
from .._compiled.jit import compiled, helper
from .._core.arrays import Floats, Indices, Mask

MOST_PIVOTED = 384
_MOST_EVENTS = 8 * MOST_PIVOTED
# A smaller pivot is rounding, in units where the kernel's values and the targets are about 1.
_LEAST_PIVOT = 1e-13
# A limit may be passed by this share of the removed coefficient, so that rounding in a slope causes no event.
_OVERSHOOT = 1e-10


class RowLimits(NamedTuple):
    lower: Floats
    upper: Floats
    target_up: Floats
    target_down: Floats


class Point(NamedTuple):
    """Where each row stands, and the limits of its moving value."""

    is_free: Mask
    held: Floats
    moving: Floats
    low: Floats
    high: Floats


class Scratch(NamedTuple):
    point: Point
    slopes: Floats
    pivoted: Indices
    inverse: Floats
    vectors: Floats

    @classmethod
    def allocate(cls, rows: int) -> "Scratch":
        most, point = min(rows, MOST_PIVOTED), Point(np.empty(rows, bool), *np.empty((4, rows)))
        return cls(point, np.empty(rows), np.empty(most, np.intp), np.empty((most, most)), np.empty((3, most)))


@compiled
def set_limits(rows: RowLimits, point: Point) -> None:
    """Of every row. Its moving value is brought within them, as a solver leaves it within `tol` only."""
    for row in range(len(point.held)):
        _set_limits(rows, point, row, point.moving[row] > 0 or (point.moving[row] == 0 and rows.upper[row] > 0))
        point.moving[row] = min(max(point.moving[row], point.low[row]), point.high[row])


@helper
def _set_limits(rows: RowLimits, point: Point, row: int, is_positive: bool) -> None:
    if not point.is_free[row]:
        point.low[row], point.high[row] = _score_limits(rows, row, point.held[row])
    elif is_positive:
        point.held[row], point.low[row], point.high[row] = rows.target_up[row], 0.0, rows.upper[row]
    else:
        point.held[row], point.low[row], point.high[row] = rows.target_down[row], rows.lower[row], 0.0


@helper
def _score_limits(rows: RowLimits, row: int, coef: float) -> tuple[float, float]:
    """The scores at which the KKT conditions let a row keep this coefficient."""
    up, down = rows.target_up[row], rows.target_down[row]
    low = -np.inf if coef >= rows.upper[row] else up if coef >= 0 else down
    return low, np.inf if coef <= rows.lower[row] else down if coef <= 0 else up


@compiled
def follow_paths(
    rows: RowLimits,
    start: Point,
    tableau: Floats,
    slots: Indices,
    removed: Indices,
    nearness: float,
    tol: float,
    scratch: Scratch,
    scores: Floats,
) -> None:
    """scores[row] for each removed row, or NaN where its path cannot be followed to within `tol`.

    tableau[slots[j], i] is the slope of row i's moving value in row j's held one. A slot of -1 means that it is not
    known. A coefficient within `nearness` of a bound counts as being at it.
    """
    point = scratch.point
    for row in removed:
        copy_into(point.is_free, start.is_free)
        copy_into(point.held, start.held)
        copy_into(point.moving, start.moving)
        copy_into(point.low, start.low)
        copy_into(point.high, start.high)
        scores[row] = np.nan
        if _follow(rows, tableau, slots, row, tol, scratch):
            scores[row] = point.moving[row] + _intercept_shift(rows, point, row, nearness, tol)


@helper
def _follow(rows: RowLimits, tableau: Floats, slots: Indices, removed: int, tol: float, scratch: Scratch) -> bool:
    point, slopes, pivoted, inverse, _ = scratch
    was_free = point.is_free[removed]
    if was_free:
        point.held[removed], point.moving[removed] = point.moving[removed], point.held[removed]
    coef, point.low[removed], point.high[removed] = point.held[removed], -np.inf, np.inf
    if coef == 0:
        return True
    # The first equation moves the removed coefficient, which the tableau holds or, if it was free, gives.
    pivoted[0], inverse[0, 0] = removed, 1 / tableau[slots[removed], removed] if was_free else 1.0
    count, left, drift = 1, 1.0, 0.0
    for _ in range(_MOST_EVENTS):
        clear(slopes)
        for k in range(count):
            add_multiple(slopes, -coef * inverse[k, 0], tableau[slots[pivoted[k]]], 0, len(slopes))
        error = 0.0
        for k in range(0 if was_free else 1, count):
            error = max(error, abs(slopes[pivoted[k]] + (coef if k == 0 else 0.0)))
            slopes[pivoted[k]] = -coef * inverse[k, 0]
        step, row = _first_event(point, slopes, left, _OVERSHOOT * abs(coef))
        add_multiple(point.moving, step, slopes, 0, len(slopes))
        left, drift = left - step, drift + step * error
        if row < 0:
            return drift <= tol
        _change_roles(rows, point, row, slopes[row] > 0)
        place = 1
        while place < count and pivoted[place] != row:
            place += 1
        if place < count:
            count = _unpivot(scratch, count, place)
        elif slots[row] >= 0 and count < len(pivoted):
            count = _pivot(tableau, slots, scratch, count, row, was_free)
        else:
            count = 0
        if count == 0:
            return False
    return False


@helper
def _first_event(point: Point, slopes: Floats, step: float, overshoot: float) -> tuple[float, int]:
    """The step to the first event, and its row. That is -1 if there is none within the given step."""
    first, moving, low, high = -1, point.moving, point.low, point.high
    for row in range(len(slopes)):
        reached = moving[row] + step * slopes[row]
        if (reached > high[row] + overshoot) | (reached < low[row] - overshoot):
            is_rising = reached > high[row]
            if slopes[row] != 0 and is_rising == (slopes[row] > 0):
                first, step = row, max(0.0, ((high[row] if is_rising else low[row]) - moving[row]) / slopes[row])
    return step, first


@helper
def _change_roles(rows: RowLimits, point: Point, row: int, has_risen: bool) -> None:
    coef = point.held[row]
    point.held[row], point.moving[row] = point.high[row] if has_risen else point.low[row], coef
    point.is_free[row] = not point.is_free[row]
    # A score that would rise past its limit is held back by a falling coefficient.
    _set_limits(rows, point, row, coef > 0 if has_risen else coef >= 0)


@helper
def _pivot(tableau: Floats, slots: Indices, scratch: Scratch, count: int, row: int, was_free: bool) -> int:
    """Border the inverse with one more row. Returns the new count, or 0 if the block would be singular."""
    pivoted, inverse = scratch.pivoted, scratch.inverse
    column, right, below = scratch.vectors[0], scratch.vectors[1], scratch.vectors[2]
    for k in range(count):
        column[k], below[k] = tableau[slots[row], pivoted[k]] if k or was_free else 0.0, 0.0
    for k in range(count):
        right[k] = dot(inverse[k], column, 0, count)
        add_multiple(below, tableau[slots[pivoted[k]], row], inverse[k], 0, count)
    own = tableau[slots[row], row]
    pivot = own - dot(below, column, 0, count)
    if not pivot > _LEAST_PIVOT * (1 + abs(own)):
        return 0
    for k in range(count):
        add_multiple(inverse[k], right[k] / pivot, below, 0, count)
        inverse[k, count], inverse[count, k] = -right[k] / pivot, -below[k] / pivot
    inverse[count, count], pivoted[count] = 1 / pivot, row
    return count + 1


@helper
def _unpivot(scratch: Scratch, count: int, place: int) -> int:
    """Take a row out of the inverse. Returns the new count, or 0 if the block would be singular."""
    pivoted, inverse, last = scratch.pivoted, scratch.inverse, count - 1
    if not inverse[place, place] > _LEAST_PIVOT:
        return 0
    for k in range(count):
        if k != place:
            add_multiple(inverse[k], -inverse[k, place] / inverse[place, place], inverse[place], 0, count)
    for k in range(count):
        inverse[place, k] = inverse[last, k]
    for k in range(last):
        inverse[k, place] = inverse[k, last]
    pivoted[place] = pivoted[last]
    return last


@helper
def _intercept_shift(rows: RowLimits, point: Point, removed: int, nearness: float, tol: float) -> float:
    """To the middle of the intercepts that the other rows allow, as a fit chooses. NaN if they allow none."""
    least, most = -np.inf, np.inf
    for row in range(len(point.held)):
        coef, score = point.held[row], point.moving[row]
        if point.is_free[row]:
            coef, score = score, coef
            coef = point.low[row] if coef < point.low[row] + nearness else coef
            coef = point.high[row] if coef > point.high[row] - nearness else coef
        if row != removed:
            low, high = _score_limits(rows, row, coef)
            least, most = max(least, low - score), min(most, high - score)
    return (least + most) / 2 if least <= most + tol and most - least < np.inf else np.nan

"""The loops of the Crammer-Singer solvers, for the problem in `_linear_svm.crammer_singer.problem`."""

import numpy as np

from ..._compiled.algebra import add_row, dot_row
from ..._compiled.jit import compiled, helper
from ..._core.arrays import Array, Floats, Indices


@helper
def _floor(k: int, own: int) -> float:
    return -1.0 if k == own else 0.0


@helper
def _water_level(wishes: Floats, row: int, own: int) -> float:
    """The level for which max(wishes[row] - level, floors) sums to zero, and so is the nearest feasible transfers."""
    level, before = -np.inf, -1
    for k in range(wishes.shape[1]):
        level = max(level, wishes[row, k] - (1 + _floor(k, own)))
    while True:
        total, count = 0.0, 0
        for k in range(wishes.shape[1]):
            is_above = wishes[row, k] - level > _floor(k, own)
            total, count = total + (wishes[row, k] if is_above else _floor(k, own)), count + is_above
        if count <= 1 or count == before:
            return level
        level, before = max(level, total / count), count


@compiled
def move_wishes(
    labels: Indices, penalties: Floats, wishes: Floats, motion: Floats, length: float, moved: Floats
) -> tuple[float, float]:
    """Set `moved` to wishes + length * motion, less each row's water level: the transfers, where above their floors.

    Returns the sum of penalty * motion * the change in transfer, and that sum's rate of change with `length`.
    """
    growth = curvature = 0.0
    for row in range(len(wishes)):
        own = labels[row]
        for k in range(wishes.shape[1]):
            moved[row, k] = wishes[row, k] + length * motion[row, k]
        level = _water_level(moved, row, own)
        change = total = squares = count = 0.0
        for k in range(wishes.shape[1]):
            moved[row, k] -= level
            floor = _floor(k, own)
            change += motion[row, k] * (max(moved[row, k], floor) - max(wishes[row, k], floor))
            is_held = np.float64(moved[row, k] > floor)
            speed = is_held * motion[row, k]
            total, squares, count = total + speed, squares + speed * speed, count + is_held
        growth += penalties[row] * change
        curvature += penalties[row] * (squares - total * total / max(count, 1.0))
    return growth, curvature


@compiled
def row_pass(
    starts: Indices,
    features: Array,
    values: Floats,
    lengths: Floats,
    labels: Indices,
    penalties: Floats,
    reach: float,
    clearance: float,
    order: Indices,
    transfers: Floats,
    weights: Floats,
    wishes: Floats,
) -> tuple[int, float]:
    """Maximise the dual over one row's transfers at a time, in `order`. `wishes` is one row of scratch.

    The last column of `weights` is the intercepts. A row that gives all to one class, whose shortfall leads by more
    than `clearance`, is dropped from the front part of `order`. Returns that part's length, and the worst violation.
    """
    classes, last = len(weights), weights.shape[1] - 1
    kept, worst = 0, 0.0
    for row in order:
        own, holders, least_held, most_held, most_other = labels[row], 0, np.inf, -np.inf, -np.inf
        for k in range(classes):
            shortfall = dot_row(starts, features, values, row, weights, k) + weights[k, last] + _floor(k, own)
            wishes[0, k] = shortfall
            if transfers[row, k] > _floor(k, own):
                holders, least_held, most_held = holders + 1, min(least_held, shortfall), max(most_held, shortfall)
            else:
                most_other = max(most_other, shortfall)
        if holders == 1 and least_held - most_other > clearance:
            continue
        order[kept], kept = row, kept + 1
        top = max(most_held, most_other)
        if top > least_held:
            worst, rate = max(worst, top - least_held), 1 / max(penalties[row] * (lengths[row] + reach), 1e-300)
            for k in range(classes):
                wishes[0, k] = transfers[row, k] + (wishes[0, k] - top) * rate
            level = _water_level(wishes, np.int64(0), own)
            for k in range(classes):
                transfer = max(wishes[0, k] - level, _floor(k, own))
                if transfer != transfers[row, k]:
                    change, transfers[row, k] = penalties[row] * (transfers[row, k] - transfer), transfer
                    add_row(starts, features, values, row, change, weights, k)
                    weights[k, last] += reach * change
    return kept, worst

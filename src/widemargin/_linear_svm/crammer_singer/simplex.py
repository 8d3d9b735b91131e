"""The compiled loops of the solvers for the problem in `problem.py`. Both project rows on their simplex."""

import numpy as np

from ..._compiled.algebra import add_row, dot_row
from ..._compiled.jit import compiled, helper
from ..._core.arrays import Array, Floats, Indices


@helper
def _lower(k: int, own: int) -> float:
    return -1.0 if k == own else 0.0


@helper
def _simplex_threshold(unprojected: Floats, row: int, own: int) -> float:
    """The t for which max(unprojected[row] - t, lower) sums to zero, and so is the projection on the simplex."""
    threshold, before = -np.inf, -1
    for k in range(unprojected.shape[1]):
        threshold = max(threshold, unprojected[row, k] - (1 + _lower(k, own)))
    while True:
        total, count = 0.0, 0
        for k in range(unprojected.shape[1]):
            is_above = unprojected[row, k] - threshold > _lower(k, own)
            total, count = total + (unprojected[row, k] if is_above else _lower(k, own)), count + is_above
        if count <= 1 or count == before:
            return threshold
        threshold, before = max(threshold, total / count), count


@compiled
def move_and_project(
    labels: Indices, penalties: Floats, unprojected: Floats, motion: Floats, length: float, moved: Floats
) -> tuple[float, float]:
    """Set `moved` to unprojected + length * motion, less each row's threshold. Clipped at `lower`, it is the alphas.

    Returns the sum of penalty * motion * the change in alpha, and that sum's derivative with respect to `length`.
    """
    growth = curvature = 0.0
    for row in range(len(unprojected)):
        own = labels[row]
        for k in range(unprojected.shape[1]):
            moved[row, k] = unprojected[row, k] + length * motion[row, k]
        threshold = _simplex_threshold(moved, row, own)
        change = total = squares = count = 0.0
        for k in range(unprojected.shape[1]):
            moved[row, k] -= threshold
            floor = _lower(k, own)
            change += motion[row, k] * (max(moved[row, k], floor) - max(unprojected[row, k], floor))
            is_free = np.float64(moved[row, k] > floor)
            speed = is_free * motion[row, k]
            total, squares, count = total + speed, squares + speed * speed, count + is_free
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
    bias_squared: float,
    shrink_above: float,
    order: Indices,
    alphas: Floats,
    weights: Floats,
    unprojected: Floats,
) -> tuple[int, float]:
    """Maximise the dual over one row's alphas at a time, in `order`. `unprojected` is one row of scratch.

    The last column of `weights` is the intercepts. A row at a vertex of its simplex is shrunk away if that
    class's shortfall leads by more than `shrink_above`. The others move to the front of `order`. Returns their
    number, and the largest violation met.
    """
    classes, last = len(weights), weights.shape[1] - 1
    kept, worst = 0, 0.0
    for row in order:
        own, free_count, least_free, most_free, most_other = labels[row], 0, np.inf, -np.inf, -np.inf
        for k in range(classes):
            shortfall = dot_row(starts, features, values, row, weights, k) + weights[k, last] + _lower(k, own)
            unprojected[0, k] = shortfall
            if alphas[row, k] > _lower(k, own):
                free_count += 1
                least_free, most_free = min(least_free, shortfall), max(most_free, shortfall)
            else:
                most_other = max(most_other, shortfall)
        if free_count == 1 and least_free - most_other > shrink_above:
            continue
        order[kept], kept = row, kept + 1
        top = max(most_free, most_other)
        if top > least_free:
            worst, rate = max(worst, top - least_free), 1 / max(penalties[row] * (lengths[row] + bias_squared), 1e-300)
            for k in range(classes):
                unprojected[0, k] = alphas[row, k] + (unprojected[0, k] - top) * rate
            threshold = _simplex_threshold(unprojected, np.int64(0), own)
            for k in range(classes):
                alpha = max(unprojected[0, k] - threshold, _lower(k, own))
                if alpha != alphas[row, k]:
                    change, alphas[row, k] = penalties[row] * (alphas[row, k] - alpha), alpha
                    add_row(starts, features, values, row, change, weights, k)
                    weights[k, last] += bias_squared * change
    return kept, worst

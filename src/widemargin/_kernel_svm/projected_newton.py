"""One Newton step on many variables of a working set, projected again at each bound that it meets.

With a column of their kernel block's inverse at hand, holding one more variable at its bound is a change of rank one.
So a hundred variables reach their bounds for the price of a few of the plain steps in `_kernel_svm.newton`.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from .._core.arrays import Floats, Indices

# Far above rounding, so that the inverse keeps some digits. It only shortens the step.
_RIDGE = 1e-10
_MOST_HELD = 512
# Columns of the inverse are solved for in batches, for the variables that are nearest to their bounds.
_COLUMNS_AT_ONCE = 48


def projected_newton_step(
    system: Floats, violation: Floats, beta: Floats, lower: Floats, upper: Floats, group: Indices
) -> Floats:
    """Return a point of the box that keeps each group's sum, and nearly minimises the objective on its face.

    It is `beta` if the system is indefinite. `system` is overwritten.
    """
    system[np.diag_indices(len(beta))] *= 1 + _RIDGE
    factor, failed = dpotrf(system.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        return beta

    def times_inverse(lines: Floats) -> Floats:
        return dpotrs(factor, lines.T, lower=True)[0].T

    normals = (group == np.unique(group)[:, None]).astype(np.float64)
    step, *inverse_normals = times_inverse(np.vstack([violation, normals]))
    point, moves, inverse_columns = beta.copy(), np.ones(len(beta), bool), dict[int, Floats]()
    # The inverse under the constraints so far is the first one less held' held.
    held, count = np.empty((_MOST_HELD, len(beta))), 0

    def hold(column: Floats, curvature: float, excess: float) -> None:
        nonlocal count, step
        held[count], count = column / np.sqrt(curvature), count + 1
        step = (step - excess / curvature * column) * moves

    for normal, inverse_normal in zip(normals, inverse_normals, strict=True):
        column = inverse_normal - held[:count] @ normal @ held[:count]
        hold(column, float(normal @ column), float(normal @ step))
    while count < _MOST_HELD:
        bounds = np.where(step > 0, upper, lower)
        lengths = np.divide(bounds - point, step, out=np.full(len(beta), np.inf), where=step != 0)
        k = int(lengths.argmin())
        if not lengths[k] < 1:
            point += step
            break
        point += lengths[k] * step
        step *= 1 - lengths[k]
        point[k], moves[k] = bounds[k], False
        if k not in inverse_columns:
            lengths[list(inverse_columns)] = np.inf
            nearest = np.argsort(lengths, kind="stable")[:_COLUMNS_AT_ONCE]
            units = (nearest[:, None] == np.arange(len(beta))).astype(np.float64)
            inverse_columns.update(zip(nearest.tolist(), times_inverse(units), strict=True))
        column = inverse_columns[k] - held[:count, k] @ held[:count]
        if not column[k] > 0:
            break
        hold(column, column[k], step[k])
    return _with_sums_of(beta, np.clip(point, lower, upper), lower, upper, group)


def _with_sums_of(beta: Floats, point: Floats, lower: Floats, upper: Floats, group: Indices) -> Floats:
    """Give what rounding left of each group's sum to its freest variable, or return `beta` if that has no room."""
    for label in np.unique(group):
        room = np.where(group == label, np.minimum(upper - point, point - lower), 0.0)
        surplus, freest = (point - beta)[group == label].sum(), room.argmax()
        if not abs(surplus) <= room[freest]:
            return beta
        point[freest] -= surplus
    return point

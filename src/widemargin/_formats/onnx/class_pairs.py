"""From scores[row, pair] to each class's votes and probability, as `_models/votes.py` and `probabilities.py` do."""

import numpy as np

from ..._core.arrays import Floats, Indices
from ..._core.labels import class_pair_arrays
from ..._models.probabilities import _LEAST_PROBABILITY
from .graph import Tensor

# Up to this many classes, a product with a table of signs is quicker than gathering each class's pairs.
_MOST_FOR_PRODUCT = 16


def _layout(classes: int) -> tuple[Indices, Floats]:
    """For classes i and j, their pair; and 1 if i is its first class, -1 if its second, and 0 if i is j."""
    places, signs = np.zeros((classes, classes), np.intp), np.zeros((classes, classes))
    i, j = class_pair_arrays(classes)
    places[i, j] = places[j, i] = np.arange(len(i))
    signs[i, j], signs[j, i] = 1.0, -1.0
    return places, signs


def _net(values: Tensor, classes: int) -> Tensor:
    """For each class, the sum over the pairs where it is first, less that over the pairs where it is second."""
    if classes <= _MOST_FOR_PRODUCT:
        first, second = class_pair_arrays(classes)
        return values.dot(np.eye(classes)[:, first] - np.eye(classes)[:, second])
    places, signs = _layout(classes)
    return (values.take(places) * signs).sum(2)


def votes(first_wins: Tensor, classes: int) -> Tensor:
    # Class k is second in k pairs.
    return _net(first_wins.as_float(), classes) + np.arange(classes)


def one_against_rest(scores: Tensor, classes: int) -> Tensor:
    totals = _net(scores, classes)
    return votes(scores >= 0.0, classes) + totals / ((abs(totals) + 1.0) * 3.0)


def probabilities(scores: Tensor, A: Floats, B: Floats, classes: int) -> Tensor:
    first = (-(scores * A + B)).apply("Sigmoid").clipped(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if classes == 2:
        return first * [1.0, -1.0] + [0.0, 1.0]
    places, signs = _layout(classes)
    wins = first.take(places) * signs + (signs < 0)
    losses, identity = wins.apply("Transpose", perm=[0, 2, 1]), np.eye(classes)
    matrix = (losses**2).sum(2, keepdims=True) * identity - wins * losses + 1.0
    # ONNX has no solver, so this is Gauss-Jordan elimination. The matrix is definite, and needs no pivoting.
    system = matrix.apply("Pad", [0, 0, 0, 0, 0, 1], 1.0)
    for j in range(classes):
        line = system.take([j], 1)
        system -= (system.take([j], 2) - identity[:, [j]]) * (line / line.take([j], 2))
    solution = system.take(classes, 2).at_least(1e-300)
    return solution / solution.sum(1, keepdims=True)

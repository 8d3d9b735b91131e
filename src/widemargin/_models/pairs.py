"""One-against-one bookkeeping, in scikit-learn's layout.

Pairs run (0, 1), (0, 2) ... (1, 2) ... Support vectors are grouped by class, and `dual_coef_` has a row
for each *other* class: a vector of class i keeps its coefficient against class j in row j - 1 if i < j,
and in row j otherwise. A pair's score is positive for its first class, except that a model of just two
classes is positive for its second.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from .._core.arrays import Floats, Indices, bounds_of, joined_ranges
from .._core.labels import class_pair_arrays


def first_class_sign(classes: int) -> float:
    return -1.0 if classes == 2 else 1.0


def pair_terms(dual_coef: Floats, bounds: Indices, i: int, j: int) -> tuple[Indices, Floats]:
    """The support vectors of classes i < j, as positions among all of them, and their coefficients in that pair."""
    first, second = np.arange(bounds[i], bounds[i + 1]), np.arange(bounds[j], bounds[j + 1])
    return np.concatenate([first, second]), np.concatenate([dual_coef[j - 1, first], dual_coef[i, second]])


def all_pair_terms(dual_coef: Floats, bounds: Indices) -> tuple[Indices, Floats, Indices]:
    """`pair_terms` of every pair, end to end, and where each pair's begin."""
    pairs = class_pair_arrays(len(bounds) - 1)
    sides, lines = pairs.T.ravel(), np.column_stack([pairs[1] - 1, pairs[0]]).ravel()
    sizes = np.diff(bounds)[sides]
    positions = joined_ranges(bounds[sides], sizes)
    return positions, dual_coef[lines.repeat(sizes), positions], bounds_of(sizes)[::2]


@cache
def sum_places(classes: int) -> tuple[Indices, Indices]:
    """For each pair, the positions of its two classes' terms among sums laid out as [class, row of dual_coef]."""
    i, j = class_pair_arrays(classes)
    return i * (classes - 1) + j - 1, j * (classes - 1) + i


def has_clear_winner(scores: Floats, errors: Floats) -> np.ndarray:
    """Whether a class wins all its pairs on each row, if a pair's score may be off by both its errors[class, row]."""
    classes = len(errors)
    wins, start = np.zeros(errors.shape, np.intp), 0
    for i in range(classes - 1):
        own, error = scores[start : start + classes - 1 - i], errors[i] + errors[i + 1 :]
        wins[i] += (own > error).sum(axis=0)
        wins[i + 1 :] += own < -error
        start += len(own)
    return wins.max(axis=0) == classes - 1


@dataclass(frozen=True)
class DualCoefficients:
    """Support vectors and their coefficients, in the layout that this module's docstring describes."""

    support: Indices
    coef: Floats
    bounds: Indices

"""Class probabilities from the pairs' scores, by the second method of Wu, Lin and Weng (2004)."""

import math

import numpy as np
from scipy.special import expit

from .._compiled.algebra import dot
from .._compiled.jit import compiled
from .._core.arrays import Floats

_LEAST_PROBABILITY = 1e-7


def probabilities(scores: Floats, A: Floats, B: Floats, classes: int) -> Floats:
    """p[row, class], from scores[pair, row] and Platt's A and B for each pair."""
    first = np.clip(expit(-(A[:, None] * scores + B[:, None])), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY).T
    if classes == 2:
        return np.hstack([first, 1 - first])
    solution = np.empty((len(first), classes))
    _couple(np.ascontiguousarray(first), solution, np.empty((classes, classes)))
    solution = np.maximum(solution, 1e-300)
    return solution / solution.sum(axis=1, keepdims=True)


@compiled
def _couple(first: Floats, solution: Floats, system: Floats) -> None:
    """For each row, a multiple of the p that sums to one and minimises the sum of (r[j, i] p[i] - r[i, j] p[j])^2.

    r[i, j] is the probability that i beats j, and first[row, pair] lists it for i < j.
    """
    classes = len(system)
    for row in range(len(first)):
        # Adding one to every entry leaves the constrained minimum alone and makes the matrix definite.
        p, pair = solution[row], 0
        for i in range(classes):
            p[i] = 1.0
        for i in range(classes):
            diagonal = p[i]
            for j in range(i + 1, classes):
                wins = first[row, pair]
                system[j, i] = 1 - wins * (1 - wins)
                diagonal += (1 - wins) * (1 - wins)
                p[j] += wins * wins
                pair += 1
            system[i, i] = diagonal
        # Cholesky's factor replaces the lower triangle, column by column, while the forward substitution keeps pace.
        for j in range(classes):
            column = system[j]
            column[j] = math.sqrt(column[j] - dot(column, column, 0, j))
            p[j], inverse = (1 - dot(column, p, 0, j)) / column[j], 1 / column[j]
            for i in range(j + 1, classes):
                system[i, j] = (system[i, j] - dot(system[i], column, 0, j)) * inverse
        for i in range(classes - 1, -1, -1):
            p[i] /= system[i, i]
            for j in range(i):
                p[j] -= system[i, j] * p[i]

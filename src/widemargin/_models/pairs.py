"""One-against-one bookkeeping, in scikit-learn's layout.

Pairs run (0, 1), (0, 2) ... (1, 2) ... Support vectors are grouped by class, and `dual_coef_` has a row
for each *other* class: a vector of class i keeps its coefficient against class j in row j - 1 if i < j,
and in row j otherwise. A pair's score is positive for its first class, except that a model of just two
classes is positive for its second.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit

from .._core.arrays import Floats, Indices
from .._core.labels import pair_classes


def first_class_sign(classes: int) -> float:
    return -1.0 if classes == 2 else 1.0


def pair_terms(dual_coef: Floats, bounds: Indices, i: int, j: int) -> tuple[Indices, Floats]:
    """The support vectors of classes i < j, as positions among all of them, and their coefficients in that pair."""
    first, second = np.arange(bounds[i], bounds[i + 1]), np.arange(bounds[j], bounds[j + 1])
    return np.concatenate([first, second]), np.concatenate([dual_coef[j - 1, first], dual_coef[i, second]])


@cache
def sum_places(classes: int) -> tuple[Indices, Indices]:
    """For each pair, the positions of its two classes' terms among sums laid out as [class, row of dual_coef]."""
    i, j = pair_classes(classes)
    return i * (classes - 1) + j - 1, j * (classes - 1) + i


def count_votes(first_wins: np.ndarray, classes: int) -> Floats:
    """votes[class, row], from first_wins[pair, row]."""
    votes, start = np.zeros((classes, first_wins.shape[1])), 0
    for i in range(classes - 1):
        wins = first_wins[start : start + classes - 1 - i]
        votes[i] += wins.sum(axis=0)
        votes[i + 1 :] += ~wins
        start += len(wins)
    return votes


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


def one_against_rest(scores: Floats, classes: int) -> Floats:
    """Each class's votes, plus less than a third of a vote for its summed scores, which breaks ties."""
    totals, start = np.zeros((classes, scores.shape[1])), 0
    for i in range(classes - 1):
        own = scores[start : start + classes - 1 - i]
        totals[i] += own.cumsum(axis=0)[-1]  # unlike sum, in one order for any number of rows
        totals[i + 1 :] -= own
        start += len(own)
    return count_votes(scores >= 0, classes) + totals / (3 * (np.abs(totals) + 1))


@dataclass(frozen=True)
class DualCoefficients:
    """Support vectors and their coefficients, in the layout that this module's docstring describes."""

    support: Indices
    coef: Floats
    bounds: Indices


_LEAST_PROBABILITY = 1e-7


def probabilities(scores: Floats, A: Floats, B: Floats, classes: int) -> Floats:
    """p[row, class], from scores[pair, row], by the second method of Wu, Lin and Weng (2004).

    It minimises the sum over pairs of (r[j, i] p[i] - r[i, j] p[j])^2, for p summing to one.
    """
    first = np.clip(expit(-(A[:, None] * scores + B[:, None])), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY).T
    if classes == 2:
        return np.hstack([first, 1 - first])
    i, j = pair_classes(classes)
    beats = np.zeros((len(first), classes, classes))
    beats[:, i, j], beats[:, j, i] = first, 1 - first
    # Adding one to every entry leaves the constrained minimum alone and makes the matrix definite.
    system = 1 - beats * beats.transpose(0, 2, 1)
    system[:, range(classes), range(classes)] += (beats**2).sum(axis=1)
    solution = np.maximum(np.linalg.solve(system, np.ones((len(first), classes, 1)))[..., 0], 1e-300)
    return solution / solution.sum(axis=1, keepdims=True)

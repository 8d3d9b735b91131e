"""Train a classifier as one binary problem per pair of classes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arrays import Array, Floats, Indices
from .._problems.dual import DualProblem
from .._problems.pairs import class_pairs, first_class_sign, pair_terms
from .._threads import Team
from .job import Fit, Job

# From rows, their signs and their weights.
Formulation = Callable[[Indices, Floats, Floats], DualProblem]


@dataclass(frozen=True)
class Labelled:
    """The training rows' classes and total weights. Rows of weight zero take no part."""

    classes: Array
    labels: Indices
    weights: Floats

    @cached_property
    def _members(self) -> list[Indices]:
        return [np.flatnonzero((self.labels == label) & (self.weights > 0)) for label in range(len(self.classes))]

    @property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        return class_pairs(len(self.classes))

    @property
    def pair_sizes(self) -> list[int]:
        return [len(self._members[i]) + len(self._members[j]) for i, j in self.pairs]

    def pair(self, i: int, j: int) -> tuple[Indices, Floats]:
        """A pair's rows, and their signs: +1 for its first class, as in LIBSVM."""
        rows = np.concatenate([self._members[i], self._members[j]])
        return rows, np.where(self.labels[rows] == i, 1.0, -1.0)

    def names(self, i: int, j: int) -> tuple[object, object]:
        first, second = self.classes[[i, j]].tolist()
        return first, second


@dataclass(frozen=True)
class Terms:
    """Support vectors and their coefficients, in the layout that `_problems.pairs` describes."""

    support: Indices
    coef: Floats
    bounds: Indices

    def guess(self, i: int, j: int, rows: Indices, row_count: int) -> Floats:
        """These coefficients as a start for a pair on `rows`, matched by row number."""
        places, coef = pair_terms(self.coef, self.bounds, i, j)
        by_row = np.zeros(max(row_count, self.support.max(initial=0) + 1))
        by_row[self.support[places]] = coef * first_class_sign(len(self.bounds) - 1)
        return by_row[rows]


def train_pairs(job: Job, data: Labelled, formulate: Formulation, previous: Terms | None) -> list[Fit]:
    def train(pair: tuple[int, int], team: Team) -> Fit:
        rows, signs = data.pair(*pair)
        guess = None if previous is None else previous.guess(*pair, rows, len(data.labels))
        return job.solve(formulate(rows, signs, data.weights[rows]), team, guess, data.names(*pair))

    return job.map(train, data.pairs, data.pair_sizes)


def assemble(data: Labelled, fits: list[Fit]) -> tuple[Terms, Floats]:
    """The pairs' coefficients and intercepts as one model."""
    count, sign = len(data.classes), first_class_sign(len(data.classes))
    support = np.unique(np.concatenate([fit.rows for fit in fits]))
    support = support[np.argsort(data.labels[support], kind="stable")]
    place = np.empty(len(data.labels), np.intp)
    place[support] = np.arange(len(support))
    coef = np.zeros((count - 1, len(support)))
    for (i, j), fit in zip(data.pairs, fits, strict=True):
        coef[np.where(data.labels[fit.rows] == i, j - 1, i), place[fit.rows]] = sign * fit.coef
    bounds = data.labels[support].searchsorted(np.arange(count + 1))
    return Terms(support, coef, bounds), sign * np.array([fit.intercept for fit in fits])

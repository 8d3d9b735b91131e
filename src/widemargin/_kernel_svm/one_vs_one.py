"""Train a classifier as one binary problem per pair of classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array, Floats, Indices
from .._core.cached import cached_property
from .._core.threads import Team
from .._models.pairs import class_pairs, first_class_sign, pair_terms
from .fit import Fit, Job
from .problems import DualProblem

Pair = tuple[int, int]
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
    def pairs(self) -> tuple[Pair, ...]:
        return class_pairs(len(self.classes))

    @property
    def pair_sizes(self) -> list[int]:
        return [len(self._members[i]) + len(self._members[j]) for i, j in self.pairs]

    def pair(self, i: int, j: int) -> tuple[Indices, Floats]:
        """A pair's rows, and their signs: +1 for its first class, as in LIBSVM."""
        return self.stack([(i, j)])[:2]

    def stack(self, pairs: Sequence[Pair]) -> tuple[Indices, Floats, Indices]:
        """The same for several pairs, end to end, and the bounds between them."""
        parts = [self._members[label] for pair in pairs for label in pair]
        sizes = np.array([0, *map(len, parts)])
        return np.concatenate(parts), np.array([1.0, -1.0] * len(pairs)).repeat(sizes[1:]), sizes.cumsum()[::2].copy()

    def names(self, i: int, j: int) -> tuple[object, object]:
        return self.classes.item(i), self.classes.item(j)


@dataclass(frozen=True)
class Terms:
    """Support vectors and their coefficients, in the layout that `_models.pairs` describes."""

    support: Indices
    coef: Floats
    bounds: Indices

    def guess(self, i: int, j: int, rows: Indices, row_count: int) -> Floats:
        """These coefficients as a start for a pair on `rows`, matched by row number."""
        places, coef = pair_terms(self.coef, self.bounds, i, j)
        by_row = np.zeros(max(row_count, self.support.max(initial=0) + 1))
        by_row[self.support[places]] = coef * first_class_sign(len(self.bounds) - 1)
        return by_row[rows]


def train_pairs(
    job: Job, data: Labelled, formulate: Formulation, previous: Terms | None, solved: dict[Pair, Fit]
) -> list[Fit]:
    """Every pair's fit, training those that are not yet `solved`."""

    def train(pair: Pair, team: Team) -> Fit:
        rows, signs = data.pair(*pair)
        guess = None if previous is None else previous.guess(*pair, rows, len(data.labels))
        return job.solve(formulate(rows, signs, data.weights[rows]), team, guess, data.names(*pair))

    sizes = {pair: size for pair, size in zip(data.pairs, data.pair_sizes, strict=True) if pair not in solved}
    if sizes:
        solved = solved | dict(zip(sizes, job.map(train, list(sizes), list(sizes.values())), strict=True))
    return [solved[pair] for pair in data.pairs]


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

"""A classifier as one binary problem for each pair of classes, and the model that those problems make."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array, Floats, Indices, bounds_of, joined_ranges
from .._core.labels import ClassLabels, class_pair_arrays
from .._core.matching import RowMatch
from .._models.pairs import DualCoefficients, first_class_sign

# Classes are gathered into blocks of about this many rows. The pairs between two blocks share one kernel matrix.
_ROWS_PER_BLOCK = 384
_SIGNS = np.array([1.0, -1.0])


@dataclass(frozen=True)
class Pairs:
    """The rows of every pair of classes in every fold, end to end. A pair's first class leads, with the sign +1."""

    classes: Array
    rows: Indices
    signs: Floats
    weights: Floats
    bounds: Indices
    numbers: Indices  # of each pair: its fold times the pairs in a fold, plus its place among those
    side_sizes: Indices  # [fold, pair, side], for the pairs that are left out too

    @classmethod
    def of(cls, data: ClassLabels) -> "Pairs":
        """One fold, of all the rows that have any weight."""
        sides, sizes = class_pair_arrays(len(data.classes)).T, np.bincount(data.labels[data.rows])
        side_sizes = sizes[sides]
        rows = data.rows[joined_ranges((sizes.cumsum() - sizes)[sides].ravel(), side_sizes.ravel())]
        signs = (_SIGNS + np.zeros(sides.shape)).repeat(side_sizes.ravel())
        bounds = bounds_of(side_sizes[:, 0] + side_sizes[:, 1])
        return cls(data.classes, rows, signs, data.weights[rows], bounds, np.arange(len(sides)), side_sizes[None])

    def in_folds(self, weights: Floats) -> tuple["Pairs", Indices]:
        """One fold's pairs in each of several, and where their rows lie among those of that one.

        Fold f has the rows with positive weights[f]. A pair that lacks one of its classes there is left out.
        """
        weights, own_sizes = weights[:, self.rows], self.side_sizes.ravel()
        is_kept = weights > 0
        side_sizes = np.add.reduceat(is_kept, own_sizes.cumsum() - own_sizes, axis=1).reshape(len(weights), -1, 2)
        has_both = side_sizes.all(axis=2)
        if not has_both.all():
            is_kept &= has_both.repeat(self.bounds[1:] - self.bounds[:-1], axis=1)
        places, bounds = is_kept.nonzero()[1], bounds_of(side_sizes.sum(axis=2)[has_both])
        rows, signs, numbers = self.rows[places], self.signs[places], has_both.ravel().nonzero()[0]
        return Pairs(self.classes, rows, signs, weights[is_kept], bounds, numbers, side_sizes), places

    @property
    def largest(self) -> int:
        return int((self.bounds[1:] - self.bounds[:-1]).max())

    @property
    def blocks(self) -> Indices:
        """A number for each pair, which is the same for pairs that can share a small kernel matrix."""
        sizes = np.zeros(len(self.classes), np.intp)
        sizes[class_pair_arrays(len(sizes)).T] = self.side_sizes.max(axis=0)
        # A large class is a block of its own, so that it does not swell the matrix of the small ones beside it.
        is_large = sizes > _ROWS_PER_BLOCK
        blocks = np.where(is_large, -1 - np.arange(len(sizes)), (sizes * ~is_large).cumsum() // _ROWS_PER_BLOCK)
        first, second = blocks[class_pair_arrays(len(sizes))[:, self.numbers % self.side_sizes.shape[1]]]
        return first * 2 * len(sizes) + second

    def absent_scores(self) -> Floats:
        """[fold, pair]: the score of a pair that is left out, which is 1 or -1 in favour of the class that is there."""
        return (self.side_sizes > 0) @ _SIGNS


@dataclass(frozen=True)
class PairNames:
    """Gives each pair's two classes. A certificate keeps it, so it holds no rows."""

    classes: Array

    def __call__(self, k: int) -> tuple[object, object]:
        first, second = class_pair_arrays(len(self.classes))[:, k].tolist()
        return self.classes.item(first), self.classes.item(second)


def _lines(data: ClassLabels, pairs: Pairs) -> Indices:
    """For each row of one fold's pairs, its line in `dual_coef_`."""
    first, second = class_pair_arrays(len(data.classes))
    return np.array([second - 1, first]).T.repeat(pairs.side_sizes.ravel())


def assemble(data: ClassLabels, pairs: Pairs, coef: Floats) -> DualCoefficients:
    """One model from the coefficients on the rows of all its pairs."""
    count, is_used = len(data.classes), coef != 0
    used, lines = pairs.rows[is_used], _lines(data, pairs)[is_used]
    support = np.bincount(used).nonzero()[0]
    support = support[data.labels[support].argsort(kind="stable")]
    places = np.empty(len(data.labels), np.intp)
    places[support] = np.arange(len(support))
    dual_coef = np.zeros((count - 1, len(support)))
    dual_coef[lines, places[used]] = first_class_sign(count) * coef[is_used]
    return DualCoefficients(support, dual_coef, data.labels[support].searchsorted(np.arange(count + 1)))


def renumbered(model: DualCoefficients, match: RowMatch, classes: Array, data: ClassLabels) -> DualCoefficients:
    """A model of `classes` in terms of other rows and their classes, less the vectors and pairs that are gone."""
    count, places = len(data.classes), {name: place for place, name in enumerate(data.classes.tolist())}
    labels = np.array([places.get(name, -1) for name in classes.tolist()])
    kept, sign = np.flatnonzero(labels >= 0), first_class_sign(len(classes)) * first_class_sign(count)
    by_row = np.zeros((count - 1, len(data.labels) + 1))  # the last column takes the missing vectors
    for old, new in zip(kept.tolist(), labels[kept].tolist(), strict=True):
        vectors, others = np.arange(model.bounds[old], model.bounds[old + 1]), kept[kept != old]
        coef = sign * model.coef[np.ix_(others - (others > old), vectors)]
        is_eligible = (data.labels == new) & (data.weights > 0)
        rows = match.assign(vectors, np.abs(coef).sum(axis=0), is_eligible, data.weights)
        np.add.at(by_row, np.ix_(labels[others] - (labels[others] > new), rows), coef)
    support = data.rows[by_row[:, data.rows].any(axis=0)]
    return DualCoefficients(support, by_row[:, support], data.labels[support].searchsorted(np.arange(count + 1)))


def guess_from(model: DualCoefficients, data: ClassLabels, pairs: Pairs) -> Floats:
    """A model's coefficients on the pairs' rows, matched by row number. A row that has changed its class gets none."""
    count = len(data.classes)
    known = np.flatnonzero(model.support < len(data.labels))
    known = known[data.labels[model.support[known]] == model.bounds[1:].searchsorted(known, side="right")]
    by_row = np.zeros((count - 1, len(data.labels)))
    by_row[:, model.support[known]] = first_class_sign(count) * model.coef[:, known]
    return by_row[_lines(data, pairs), pairs.rows]

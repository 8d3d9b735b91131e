"""A classifier as one binary problem for each pair of classes, and the model that those problems make."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array, Floats, Indices, bounds_of, joined_ranges
from .._core.labels import ClassLabels, pair_classes
from .._models.pairs import DualCoefficients, first_class_sign

# Classes are gathered into blocks of about this many rows. The pairs between two blocks share one kernel matrix.
_ROWS_PER_BLOCK = 384


@dataclass(frozen=True)
class Pairs:
    """The rows of every pair of classes in every fold, end to end. A pair's first class leads, with the sign +1."""

    classes: Array
    rows: Indices
    signs: Floats
    weights: Floats
    bounds: Indices
    numbers: Indices  # of each pair: its fold times the pairs in a fold, plus its place among those
    class_sizes: Indices  # [fold, class]

    @classmethod
    def of(cls, data: ClassLabels, weights: Floats, needs_both: bool = True) -> "Pairs":
        """Fold f has the rows with positive weights[f]. With `needs_both`, a pair that lacks a class is left out."""
        count, order = len(data.classes), np.argsort(data.labels, kind="stable")
        folds, places = np.nonzero(weights[:, order])
        members = order[places]
        sizes = np.bincount(folds * count + data.labels[members], minlength=len(weights) * count)
        both = (count * np.arange(len(weights))[:, None, None] + pair_classes(count).T).reshape(-1, 2)
        numbers = np.flatnonzero(sizes[both].all(axis=1)) if needs_both else np.arange(len(both))
        sides = both[numbers].ravel()
        chosen = joined_ranges((sizes.cumsum() - sizes)[sides], sizes[sides])
        signs = (1.0 - 2 * (np.arange(len(sides)) & 1)).repeat(sizes[sides])
        bounds = bounds_of(sizes[sides[::2]] + sizes[sides[1::2]])
        return cls(
            data.classes,
            members[chosen],
            signs,
            weights[folds, members][chosen],
            bounds,
            numbers,
            sizes.reshape(-1, count),
        )

    @property
    def largest(self) -> int:
        return int((self.bounds[1:] - self.bounds[:-1]).max())

    @property
    def class_numbers(self) -> Indices:
        """Each pair's first class in one line, and its second in another."""
        pairs = pair_classes(len(self.classes))
        return pairs[:, self.numbers % pairs.shape[1]]

    @property
    def blocks(self) -> Indices:
        """A number for each pair, which is the same for pairs that can share a small kernel matrix."""
        sizes = self.class_sizes.max(axis=0)
        # A large class is a block of its own, so that it does not swell the matrix of the small ones beside it.
        is_large = sizes > _ROWS_PER_BLOCK
        blocks = np.where(is_large, -1 - np.arange(len(sizes)), (sizes * ~is_large).cumsum() // _ROWS_PER_BLOCK)
        first, second = blocks[self.class_numbers]
        return first * 2 * len(sizes) + second

    def names(self) -> "PairNames":
        return PairNames(self.classes, self.numbers)

    def absent_scores(self) -> Floats:
        """[fold, pair]: the score of a pair that is left out, which is 1 or -1 in favour of the class that is there."""
        first, second = (self.class_sizes > 0).T[pair_classes(len(self.classes))]
        return (first * 1.0 - second).T


@dataclass(frozen=True)
class PairNames:
    """Gives each pair's two classes. A certificate keeps it, so it holds no rows."""

    classes: Array
    numbers: Indices

    def __call__(self, k: int) -> tuple[object, object]:
        pairs = pair_classes(len(self.classes))
        first, second = pairs[:, self.numbers[k] % pairs.shape[1]].tolist()
        return self.classes.item(first), self.classes.item(second)


def _lines(data: ClassLabels, rows: Indices, bounds: Indices, class_numbers: Indices) -> Indices:
    """For each of the pairs' rows, its line in `dual_coef_`."""
    sizes, labels = bounds[1:] - bounds[:-1], data.labels[rows]
    rivals = class_numbers.sum(axis=0).repeat(sizes) - labels
    return rivals - (rivals > labels)


def assemble(data: ClassLabels, rows: Indices, bounds: Indices, coef: Floats) -> DualCoefficients:
    """One model from the coefficients on the rows of all its pairs."""
    count, is_used = len(data.classes), coef != 0
    used, lines = rows[is_used], _lines(data, rows, bounds, pair_classes(count))[is_used]
    support = np.flatnonzero(np.bincount(used))
    support = support[np.argsort(data.labels[support], kind="stable")]
    places = np.empty(len(data.labels), np.intp)
    places[support] = np.arange(len(support))
    dual_coef = np.zeros((count - 1, len(support)))
    dual_coef[lines, places[used]] = first_class_sign(count) * coef[is_used]
    return DualCoefficients(support, dual_coef, data.labels[support].searchsorted(np.arange(count + 1)))


def guess_from(model: DualCoefficients, data: ClassLabels, pairs: Pairs) -> Floats:
    """A model's coefficients on the pairs' rows, matched by row number. A row that has changed its class gets none."""
    count = len(data.classes)
    known = np.flatnonzero(model.support < len(data.labels))
    known = known[data.labels[model.support[known]] == model.bounds[1:].searchsorted(known, side="right")]
    by_row = np.zeros((count - 1, len(data.labels)))
    by_row[:, model.support[known]] = first_class_sign(count) * model.coef[:, known]
    return by_row[_lines(data, pairs.rows, pairs.bounds, pairs.class_numbers), pairs.rows]

"""The training rows' classes, and their sample and class weights."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from .arrays import Array, Floats, Indices
from .threads import cached_property


def row_weights(sample_weight: Any, rows: int) -> Floats:
    """One finite weight per row. A negative weight counts as zero."""
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight and X have incompatible shapes: sample_weight.shape == {weights.shape}, expected {(rows,)}!"
        )
    if not np.isfinite(weights).all():
        raise ValueError(f"Input sample_weight contains {'NaN' if np.isnan(weights).any() else 'infinity'}.")
    if not (weights > 0).any():
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. "
            "Sample weights must contain at least one non-zero number that is positive."
        )
    return np.maximum(weights, 0.0)


def class_weights(class_weight: Any, classes: Array, labels: Indices, weights: Floats) -> Floats:
    """One factor per class. "balanced" gives every class the same total weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        totals = np.bincount(labels, weights, len(classes))
        return np.divide(totals.sum() / np.count_nonzero(totals), totals, out=np.zeros(len(classes)), where=totals > 0)
    names = classes.tolist()
    missing = [name for name in names if name not in class_weight]
    if missing and any(key not in names for key in class_weight):
        raise ValueError(
            f"The classes, {missing}, are not in class_weight, while its keys "
            f"{[key for key in class_weight if key not in names]} are not classes of y."
        )
    factors = np.array([class_weight.get(name, 1.0) for name in names], dtype=np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must hold finite numbers, 0 or more; got {class_weight!r}.")
    return factors


@cache
def class_pair_arrays(classes: int) -> Indices:
    """The first class of every pair in one line, and the second in another."""
    return np.array(np.triu_indices(classes, 1))


@cache
def class_pairs(classes: int) -> tuple[tuple[int, int], ...]:
    """The pairs of `class_pair_arrays`, as tuples."""
    return tuple((i, j) for i in range(classes) for j in range(i + 1, classes))


@dataclass(frozen=True)
class ClassLabels:
    """The training rows' classes and total weights. Rows of weight zero take no part."""

    classes: Array
    labels: Indices
    weights: Floats

    @cached_property
    def rows(self) -> Indices:
        """The rows of positive weight, class by class."""
        order = self.labels.argsort(kind="stable")
        return order[self.weights[order] > 0]

    @property
    def pair_count(self) -> int:
        return len(self.classes) * (len(self.classes) - 1) // 2

    def names(self, i: int, j: int) -> tuple[object, object]:
        return self.classes.item(i), self.classes.item(j)

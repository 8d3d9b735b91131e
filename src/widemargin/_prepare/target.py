"""The column to predict: what kind of task it sets, and its values as the user and as the estimator see them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._core.arrays import Array
from .encoders import Numbers, as_floats
from .spelling import key_of, keys_of

# What a one-class model calls a row that it scores below zero, and any other.
OUTLIER, INLIER = "outlier", "inlier"


@dataclass(frozen=True)
class Target:
    """`kind` is "classification", "regression" or "one-class", which has no name.

    A classifier is fitted on the `labels` themselves, each spelt as the training file most often spells it.
    A regression is fitted on ``(y - centre) / scale``.
    """

    name: str | None
    kind: str
    labels: list[str] = field(default_factory=list)
    is_exact: bool = False
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of_classes(cls, name: str, column: Any, is_exact: bool = False) -> Self:
        labels = [variants[0] for variants in spellings(column, is_exact)]
        numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce")
        order = np.argsort(numbers.to_numpy() if numbers.notna().all() else labels, kind="stable")
        return cls(name, "classification", [labels[place] for place in order], is_exact)

    def scaled_to(self, y: Array) -> Self:
        if self.kind != "regression":
            return self
        numbers = Numbers.fit("", y)
        return replace(self, centre=numbers.centre, scale=numbers.scale)

    def read(self, column: Any) -> Array:
        """The column as `predict` would give it: floats with NaN for a gap, or labels with "" for a gap.

        A label that training never met stays as it is written.
        """
        if self.kind == "regression":
            return as_floats(column)
        key = _key(self.is_exact)
        known = {key(label): label for label in self.labels}
        return keys_of(column, lambda cell: known.get(key(cell), _written(cell)))

    def is_known(self, y: Array) -> Array:
        return ~np.isnan(y) if self.kind == "regression" else y != ""

    def encode(self, y: Array) -> Array | None:
        if self.kind == "one-class":
            return None
        return (y - self.centre) / self.scale if self.kind == "regression" else y.astype(str)

    def decode(self, predictions: Array) -> Array:
        if self.kind == "one-class":
            return np.where(predictions < 0, OUTLIER, INLIER).astype(object)
        return predictions * self.scale + self.centre if self.kind == "regression" else predictions.astype(object)


def spellings(column: Any, is_exact: bool = False) -> list[list[str]]:
    """For each class, the ways in which it is written, the commonest first."""
    classes, key = defaultdict(list), _key(is_exact)
    for written, _ in Counter(keys_of(column, _written)).most_common():
        if written:
            classes[key(written)].append(written)
    return list(classes.values())


def _written(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()


def _key(is_exact: bool) -> Any:
    return _written if is_exact else key_of

"""Read Dask collections into parts for a fit, and score a model on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from .._cluster.together import in_memory
from .._core.arrays import Array, Floats, is_dask
from .._core.labels import row_weights
from .._linear_svm.parts import Partition
from .._linear_svm.shard import Shards
from .validation import labelled, targets


@dataclass(frozen=True)
class PartitionedData:
    parts: Shards
    shape: tuple[int, ...]
    classes: Array  # none for a regression
    factors: Floats


def read_collection(estimator: Any, X: Any, y: Any, sample_weight: Any, against_rest: bool = False) -> PartitionedData:
    """Labels become indices into the classes. Weights leave out the classes' factors."""
    from .._cluster.shards import partition

    if y is None:
        targets(estimator, y, 0)
    parts, shape = partition(X, y, sample_weight, not is_classifier(estimator), estimator._threads())
    estimator.n_features_in_, names = shape[1], list(getattr(X, "columns", []))
    vars(estimator).pop("feature_names_in_", None)
    if names and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, object)
    if not is_classifier(estimator):
        row_weights(parts.ask(Partition.totals)[1], 1)
        return PartitionedData(parts, shape, np.empty(0), np.empty(0))
    labels, totals = (np.concatenate(column) for column in zip(*parts.ask(Partition.label_totals), strict=True))
    # Thrice, or scikit-learn would warn that there are nearly as many classes as rows.
    data, _, factors = labelled(estimator, labels.repeat(3), 3 * len(labels), totals.repeat(3), against_rest)
    return PartitionedData(parts.derive(Partition.numbered, data.classes), shape, data.classes, factors)


def refuse_on_dask(option: str, remedy: str) -> None:
    raise ValueError(
        f"{option} cannot be distributed over a Dask collection. {remedy}, or fit in one process, without Dask."
    )


class ScoresCollections:
    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, or R^2 for a regression. Of a Dask collection, only y and the predictions are gathered."""
        predicted = self.predict(X)
        if is_dask(predicted):
            from .._cluster.lazy import map_rows

            # What `predict` gives has been optimised apart from y, and only lends its dtype.
            predicted = map_rows(self.predict, X, np.empty(0, predicted.dtype), is_alone=False)
        y, predicted, weights = in_memory(y, predicted, sample_weight)
        return float((accuracy_score if is_classifier(self) else r2_score)(y, predicted, sample_weight=weights))

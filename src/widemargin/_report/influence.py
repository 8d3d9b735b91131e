"""Which training rows, and which columns, move a model's scores the most.

Both are measured on a sample of the rows that the model keeps, so they need no data file.
Training rows stand in for those of a linear model that keeps none.
"""

from copy import copy
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._auto.importances import column_importances
from .._core.arrays import Floats, Indices, spans
from .._inspection.explanation import largest_first
from .._inspection.families import has_l1_penalty, innermost, steps_of, unwrap
from .._prepare.model import PreparedModel

_SAMPLE_ROWS = 400
_VECTORS_PER_BLOCK = 4096
# Shuffling columns may take this many multiplications. Copying an altered row costs about as much as 300 vectors do.
_MOST_WORK, _COPYING, _FEWEST_SHUFFLED_ROWS = 1e11, 300, 8


def row_influence(estimator: Any) -> tuple[Indices, Floats]:
    """The voting rows' places among the fitted rows, and each one's share of all votes by size; largest first.

    A vote is what `explain` calls a contribution. Ranking by multiplier alone would tie every row that is at C.
    """
    expansion = estimator._decision.expansion
    count = len(expansion.support)
    if has_l1_penalty(estimator) or not count:
        return np.empty(0, np.intp), np.empty(0)
    sample, places = _sample(expansion.vectors), np.arange(count)
    mean_values = [
        np.abs(expansion.values(sample, places[part])).mean(axis=0) for part in spans(count, _VECTORS_PER_BLOCK)
    ]
    votes = np.abs(expansion.coef).sum(axis=0) * np.concatenate(mean_values)
    order = largest_first(votes)
    return expansion.support[order], votes[order] / (votes.sum() or 1.0)


def row_classes(estimator: Any, rows: Indices) -> list[Any]:
    """The class of each of these voting rows, as its coefficients imply. None for landmarks, or no classes."""
    if not hasattr(estimator, "classes_") or hasattr(estimator, "landmarks_"):
        return [None] * len(rows)
    expansion = estimator._decision.expansion
    place = {row: k for k, row in enumerate(expansion.support.tolist())}
    places = np.array([place[row] for row in rows.tolist()], np.intp)
    if len(expansion.bounds) > 2:
        return estimator.classes_[np.searchsorted(expansion.bounds, places, side="right") - 1].tolist()
    coef = expansion.coef[:, places]
    if len(coef) == 1:
        return estimator.classes_[(coef[0] > 0).astype(np.intp)].tolist()
    # Against the rest, a row that only ever votes against other classes does not show its own.
    labels = estimator.classes_[coef.argmax(axis=0)].tolist()
    return [label if is_shown else None for label, is_shown in zip(labels, coef.max(axis=0) > 0, strict=True)]


def column_influence(model: PreparedModel, training_rows: Any = None) -> list[dict[str, Any]]:
    """Each column's share of the influence, largest first. Empty if there are no rows, or if it would take long."""
    estimator = innermost(model.estimator)
    rows = estimator._decision.expansion.vectors
    if rows.shape[0] < 2 and training_rows is not None:
        rows = unwrap(model.estimator, model._features_of(training_rows))[1]
    if rows.shape[0] < 2:
        return []
    names, owners = np.unique(np.array(model.feature_columns, object), return_inverse=True)
    for step in steps_of(model.estimator):  # an auto estimator makes features of its own
        owners = owners[step._input_columns()[1]]
    if estimator._decision.is_linear:
        sizes = _spreads_of_parts(estimator._decision, rows, owners, len(names))
    else:
        width = max(1, rows.size / rows.shape[0])  # a sparse matrix's size counts only what it stores
        affordable = int(_MOST_WORK / (min(width, len(names)) * width * (rows.shape[0] + _COPYING)))
        if affordable < _FEWEST_SHUFFLED_ROWS:
            return []
        # The rows that it keeps have lost the names that it was fitted with.
        vars(unnamed := copy(estimator)).pop("feature_names_in_", None)
        sizes = column_importances(unnamed, owners, len(names), min(affordable, _SAMPLE_ROWS))
    order = largest_first(sizes)
    shares = sizes[order] / (sizes.sum() or 1.0)
    return [{"name": name, "share": share} for name, share in zip(names[order], shares.tolist(), strict=True)]


def _spreads_of_parts(decision_function: Any, rows: Any, owners: Indices, count: int) -> Floats:
    """The standard deviation of each column's part of a linear score, summed over the decisions."""
    sample, spreads = sp.csr_array(_sample(rows)), np.zeros(count)
    for weights in map(decision_function.weights_of, range(decision_function.weights.shape[0])):
        parts = sample @ sp.csr_array((weights, (np.arange(len(owners)), owners)), (len(owners), count))
        spreads += np.sqrt(np.maximum((parts * parts).mean(axis=0) - parts.mean(axis=0) ** 2, 0.0))
    return spreads


def _sample(vectors: Any) -> Any:
    return vectors[:: -(-vectors.shape[0] // _SAMPLE_ROWS)]

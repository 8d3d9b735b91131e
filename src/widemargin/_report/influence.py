"""Which training rows, and which columns, move a model's scores the most.

Both are measured on an evenly spaced sample of the rows that the model keeps, so they need no data file.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Indices, spans
from .._inspection.explanation import largest_first
from .._inspection.families import has_l1_penalty, innermost
from .._prepare.model import PreparedModel

_SAMPLE_ROWS = 400
_VECTORS_PER_BLOCK = 4096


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


def column_influence(model: PreparedModel) -> list[dict[str, Any]]:
    """For a linear model, each column's share of the standard deviations of the columns' parts; largest first."""
    decision_function = innermost(model.estimator)._decision
    if not decision_function.is_linear or len(decision_function.expansion.support) < 2:
        return []
    names, columns = np.unique(np.array(model.feature_columns, object), return_inverse=True)
    sample, spreads = sp.csr_array(_sample(decision_function.expansion.vectors)), np.zeros(len(names))
    for weights in map(decision_function.weights_of, range(decision_function.weights.shape[0])):
        parts = sample @ sp.csr_array((weights, (np.arange(len(columns)), columns)), (len(columns), len(names)))
        spreads += np.sqrt(np.maximum((parts * parts).mean(axis=0) - parts.mean(axis=0) ** 2, 0.0))
    order = largest_first(spreads)
    shares = spreads[order] / (spreads.sum() or 1.0)
    return [{"name": name, "share": share} for name, share in zip(names[order], shares.tolist(), strict=True)]


def _sample(vectors: Any) -> Any:
    return vectors[:: -(-vectors.shape[0] // _SAMPLE_ROWS)]

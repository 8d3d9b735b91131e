"""The weight vectors of a linear kernel's decisions, and their scores on new rows.

Coefficients that sum to zero do so only to rounding, and far from the origin that residue would swamp the weights. So
they are applied to the vectors' distances from their mean; for sparse vectors, only in the columns that have no zeros.
Sums are compensated, so that only each product and the result are noticeably rounded.
"""

import numpy as np
import scipy.sparse as sp

from .._compiled.algebra import dot
from .._compiled.jit import compiled, helper
from .._core.arrays import Array, Floats, Indices, Matrix
from .layout import as_dense, flat_rows, is_very_wide, narrowed, read_only

# So many rows stay in the cache while all the weights pass by.
_ROWS_AT_ONCE = 16


def weight_vectors(vectors: Matrix, positions: Indices, coef: Floats, bounds: Indices) -> Matrix:
    """weights[d] is the sum of coef[t] * vectors[positions[t]] over bounds[d] <= t < bounds[d + 1].

    It is a CSR matrix if the vectors are very wide, and otherwise an array.
    """
    # Unused vectors would move the mean, and leave rounding in columns that only they have.
    used = np.flatnonzero(coef)
    positions, coef, bounds = positions[used].astype(np.intp, copy=False), coef[used], used.searchsorted(bounds)
    shape = (len(bounds) - 1, vectors.shape[1])
    if not sp.issparse(vectors):
        weights = np.zeros(shape)
        dense = read_only(as_dense(vectors).astype(np.float64, copy=False))
        _sum_dense(dense, positions, coef, bounds, weights, *np.empty((2, shape[1])))
        return weights
    columns, narrow = narrowed(vectors) if is_very_wide(vectors) else (None, vectors)
    flat, width = flat_rows(narrow.astype(np.float64, copy=False)), narrow.shape[1]
    most = min(int(np.diff(flat[0])[positions].sum()), shape[0] * width)
    starts, features, values = np.zeros(len(bounds), np.intp), np.empty(most, np.intp), np.empty(most)
    _sum_sparse(*flat, positions, coef, bounds, starts, features, values, np.zeros((width, 4)))
    features, values = features[: starts[-1]], values[: starts[-1]]
    if columns is None:
        return sp.csr_array((values, features, starts), shape).toarray()
    weights = sp.csr_array((values, columns[features], starts), shape)
    weights.sort_indices()
    return weights


@helper
def _is_balanced(coef: Floats, start: int, stop: int) -> bool:
    total = size = 0.0
    for term in range(start, stop):
        total, size = total + coef[term], size + abs(coef[term])
    return stop > start and abs(total) <= 1e-10 * size


@helper
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """a + b, and what its rounding lost, by Knuth's method."""
    total = a + b
    added = total - a
    return total, (a - (total - added)) + (b - added)


@compiled
def _sum_dense(
    vectors: Floats, positions: Indices, coef: Floats, bounds: Indices, weights: Floats, centre: Floats, low: Floats
) -> None:
    width = vectors.shape[1]
    for decision in range(len(weights)):
        start, stop, high = bounds[decision], bounds[decision + 1], weights[decision]
        for k in range(width):
            centre[k] = low[k] = 0.0
        if _is_balanced(coef, start, stop):
            for term in range(start, stop):
                vector = vectors[positions[term]]
                for k in range(width):
                    centre[k] += vector[k]
            for k in range(width):
                centre[k] /= stop - start
        for term in range(start, stop):
            vector, factor = vectors[positions[term]], coef[term]
            for k in range(width):
                high[k], lost = _two_sum(high[k], factor * (vector[k] - centre[k]))
                low[k] += lost
        for k in range(width):
            high[k] += low[k]


_COUNT, _SUM, _HIGH, _LOW = range(4)


@compiled
def _sum_sparse(
    starts: Indices,
    features: Array,
    values: Floats,
    positions: Indices,
    coef: Floats,
    bounds: Indices,
    own_starts: Indices,
    own_features: Indices,
    own_values: Floats,
    sums: Floats,
) -> None:
    """Write the weights as unsorted CSR. `sums` has a line for each feature, which is zero between decisions."""
    filled = own_starts[0]
    for decision in range(len(bounds) - 1):
        start, stop = bounds[decision], bounds[decision + 1]
        for term in range(start, stop):
            for entry in range(starts[positions[term]], starts[positions[term] + 1]):
                line = sums[features[entry]]
                if line[_COUNT] == 0:
                    own_features[filled] = features[entry]
                    filled += 1
                line[_COUNT] += 1
                line[_SUM] += values[entry]
        is_balanced = _is_balanced(coef, start, stop)
        for term in range(start, stop):
            for entry in range(starts[positions[term]], starts[positions[term] + 1]):
                line = sums[features[entry]]
                centre = line[_SUM] / line[_COUNT] if is_balanced and line[_COUNT] == stop - start else 0.0
                line[_HIGH], lost = _two_sum(line[_HIGH], coef[term] * (values[entry] - centre))
                line[_LOW] += lost
        for place in range(own_starts[decision], filled):
            line = sums[own_features[place]]
            own_values[place] = line[_HIGH] + line[_LOW]
            line[_COUNT] = line[_SUM] = line[_HIGH] = line[_LOW] = 0.0
        own_starts[decision + 1] = filled


def linear_scores(X: Matrix, weights: Floats) -> Floats:
    """Return scores[decision, row]. It avoids BLAS, whose rounding would make a row's score depend on its batch."""
    if X.shape[1] != weights.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, but the model's weights have {weights.shape[1]}.")
    scores, weights = np.empty((len(weights), X.shape[0])), read_only(np.ascontiguousarray(weights, np.float64))
    if sp.issparse(X):
        _score_sparse_rows(*_entries(X), weights, scores)
    else:
        _score_dense_rows(read_only(np.ascontiguousarray(X, np.float64)), weights, scores)
    return scores


@compiled
def _score_dense_rows(X: Floats, weights: Floats, scores: Floats) -> None:
    for top in range(0, len(X), _ROWS_AT_ONCE):
        for decision in range(len(weights)):
            w = weights[decision]
            for row in range(top, min(top + _ROWS_AT_ONCE, len(X))):
                scores[decision, row] = dot(X[row], w, 0, len(w))


def _entries(X: Matrix) -> tuple[Array, ...]:
    """A CSR matrix's arrays, in one type each."""
    parts = ((X.indptr, np.intp), (X.indices, np.int32), (X.data, np.float64))
    return tuple(read_only(np.ascontiguousarray(part, dtype)) for part, dtype in parts)


@compiled
def _score_sparse_rows(starts: Indices, features: Array, values: Floats, weights: Floats, scores: Floats) -> None:
    for decision in range(len(weights)):
        for row in range(len(starts) - 1):
            total = 0.0
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                total += values[entry] * weights[decision, np.uint64(features[entry])]
            scores[decision, row] = total


class SparseWeights:
    """Very wide weights, listed by the features that have any."""

    def __init__(self, weights: Matrix) -> None:
        columns, narrow = narrowed(weights)
        self._columns, self._decisions = np.append(columns, weights.shape[1]), weights.shape[0]
        self._by_column = _entries(narrow.T.tocsr())

    def scores(self, X: Matrix) -> Floats:
        """scores[decision, row]"""
        X = X if sp.issparse(X) else sp.csr_array(X)
        places = self._columns.searchsorted(X.indices)
        places[self._columns[places] != X.indices] = -1
        scores, (starts, _, values) = np.zeros((self._decisions, X.shape[0])), _entries(X)
        _add_by_column(starts, places, values, *self._by_column, scores)
        return scores


@compiled
def _add_by_column(
    starts: Indices,
    places: Indices,
    values: Floats,
    weight_starts: Indices,
    decisions: Array,
    weights: Floats,
    scores: Floats,
) -> None:
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            if places[entry] >= 0:
                for k in range(weight_starts[places[entry]], weight_starts[places[entry] + 1]):
                    scores[decisions[k], row] += values[entry] * weights[k]

"""The Shapley values of one decision: linear terms in closed form, and the others a block of rows at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Floats, Indices, Matrix, join_rows, spans, to_dense
from ..._gram.layout import as_sparse
from .block import TermBlock
from .terms import FeatureTerm, NoShapleyValues, feature_terms, require_few_products

_CELLS_PER_BLOCK, _VALUES_PER_BLOCK = 2**16, 2**21
# Each pair of rows passes over all the features that its block uses, so a block of wide sparse rows is shorter.
_MOST_ROWS, _MOST_SPARSE_ROWS = 128, 32
# Even a block of one pair of rows takes over a kilobyte for each of their features.
_LONGEST_ROW = 2**17


@dataclass(frozen=True, eq=False)
class ShapleyValues:
    """One row's values, spread over all the columns only on request, so that wide sparse rows stay sparse."""

    owners: Indices  # each feature's column
    # The linear terms give each feature `weights * (row - centre)`.
    weights: Floats
    row: Matrix
    centre: Floats
    # The other terms give these columns these values.
    columns: Indices
    values: Floats
    scale: float = 1.0

    def spread(self, count: int) -> Floats:
        spread: Any = np.bincount(self.owners, self.weights * (to_dense(self.row).ravel() - self.centre), count)
        spread[self.columns] += self.values
        return self.scale * spread

    def scaled(self, scale: float) -> Self:
        return replace(self, scale=scale * self.scale)


def shapley_values(
    model: Any, decision: int, X: Matrix, samples: Indices, background: Matrix, owners: Indices
) -> tuple[float, Iterator[ShapleyValues]]:
    """The background's mean score without the intercept, and the values of the rows of X at `samples`."""
    function, count = model._decision, background.shape[0]
    centre, expansion = np.asarray(background.sum(axis=0)).ravel() / count, function.expansion
    places, coef = function.terms(decision)
    places, coef, vectors = places[coef != 0], coef[coef != 0], expansion.vectors
    weights, terms, base, in_background = np.zeros(len(centre)), [], 0.0, _used(background)
    if function.is_linear:
        weights = function.weights_of(decision)
        base = float((weights * centre).sum())
    elif len(places):
        parts = spans(count, _VALUES_PER_BLOCK // len(places))
        base = math.fsum((expansion.values(background[part], places) * coef).sum() for part in parts) / count
        vectors = as_sparse(vectors) if sp.issparse(vectors) else vectors
        used = np.union1d(_used(X), in_background)
        for term in feature_terms(expansion.kernel, len(centre)):
            if term.is_linear:
                by_vector = sp.csr_array((coef, (np.zeros_like(places), places)), (1, vectors.shape[0]))
                weights += term.weight * term.linears[0] * to_dense(by_vector @ vectors).ravel()
            else:
                require_few_products(term, used, owners)
                terms.append(term)

    def like_vectors(rows: Matrix) -> Matrix:
        return sp.csr_array(rows) if sp.issparse(vectors) else to_dense(rows)

    def values_of(rows: Matrix) -> tuple[Indices, Floats]:
        if not terms:
            return np.empty(0, np.intp), np.empty((rows.shape[0], 0))
        rows = like_vectors(rows)
        columns = np.unique(owners[np.union1d(_used(rows), in_background) if sp.issparse(rows) else slice(None)])
        values = np.zeros((rows.shape[0], len(columns)))
        for part in spans(count, length):
            for block in _blocks(terms, join_rows(rows, like_vectors(background[part])), rows.shape[0], owners):
                values[:, columns.searchsorted(block.columns)] += block.values(vectors, places, coef, model._threads())
        return columns, values / count

    def each_row() -> Iterator[ShapleyValues]:
        for part in spans(len(samples), length):
            columns, values = values_of(X[samples[part]])
            for sample, line in zip(samples[part].tolist(), values, strict=True):
                yield ShapleyValues(owners, weights, X[[sample]], centre, columns, line)

    length = _block_length(X, background, sp.issparse(vectors)) if terms else _MOST_ROWS
    return base, each_row()


def _blocks(terms: list[FeatureTerm], rows: Matrix, explained: int, owners: Indices) -> Iterator[TermBlock]:
    used = _used(rows) if sp.issparse(rows) else np.arange(rows.shape[1])
    for term in terms:
        if len(features := used[term.reads[used]]):
            yield TermBlock(term, to_dense(rows[:, features]), explained, features, owners)


def _used(rows: Matrix) -> Indices:
    """The features that may be other than zero."""
    return np.unique(rows.indices).astype(np.intp) if sp.issparse(rows) else np.flatnonzero(rows.any(axis=0))


def _most_nonzeros(rows: Matrix) -> int:
    return int(np.max(np.diff(rows.indptr) if sp.issparse(rows) else np.count_nonzero(rows, axis=1)))


def _block_length(X: Matrix, background: Matrix, is_sparse: bool) -> int:
    length = min(_MOST_ROWS, _CELLS_PER_BLOCK // X.shape[1])
    longest = max(1, _most_nonzeros(X), _most_nonzeros(background)) if is_sparse else X.shape[1]
    if longest > _LONGEST_ROW:
        raise NoShapleyValues(
            f"With this kernel, background= takes rows of up to {_LONGEST_ROW:,} features, not counting the zeros of "
            f"sparse data; these have {longest:,}. Fit on fewer features, or use a linear model."
        )
    if not is_sparse:
        return length
    return max(length, min(_MOST_SPARSE_ROWS, math.isqrt(_CELLS_PER_BLOCK // (2 * longest))))

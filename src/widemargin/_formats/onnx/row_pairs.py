"""Products and distances between new rows and a model's stored rows, without an array of rows x stored x columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import EPSILON, Floats, Matrix, squared_lengths, to_dense, unit_rows
from .graph import Tensor

Term = Callable[[Any, Any], Any]

# Distances come from products only if that can move no score by more than about this.
_MOST_ROUNDING = 1e-8
# Stored rows stay sparse if they have more cells than this, and less than this share of them is used.
_FEWEST_SPARSE_CELLS, _MOST_DENSITY = 2**16, 0.1
# A sparse distance subtracts sums, so a column whose weighted square passes this is kept dense.
_LARGEST_SPARSE_TERM = 1e3


@dataclass(frozen=True)
class Pairs:
    """The `RowPairs` of a kernel's graph form. An error in all kernel values reaches a score `gain` times over."""

    X: Tensor
    Z: Matrix
    gain: float = 1.0

    def on(self, columns: Any) -> "Pairs":
        return replace(self, X=self.X.take(columns), Z=self.Z[:, list(columns)])

    def of_unit_rows(self) -> "Pairs":
        lengths = (self.X**2).sum(1, keepdims=True).square_root()
        return replace(self, X=self.X / lengths.equals(0.0).choose(1.0, lengths), Z=unit_rows(self.Z))

    def sizes(self) -> Tensor:
        return (self.X**2).sum(1, keepdims=True) + squared_lengths(self.Z)

    def products(self, weights: Any = 1.0, *plus: Any) -> Tensor:
        weights = self._by_column(weights)
        if not self._is_sparse:
            return self.X.dot(self._dense(self.Z) * weights, *plus)
        Z = sp.coo_array(self.Z)
        return sum(plus, self._row_by_row(lambda x: _sum_by_row(x.take(Z.col, 0) * (Z.data * weights[Z.col]), Z)))

    def squared_distances(self, weights: Any, may_expand: bool) -> Tensor:
        weights = self._by_column(weights)
        if may_expand:
            centre = None if self._is_sparse else self._dense(self.Z).mean(axis=0)
            near = self if centre is None else replace(self, Z=self._dense(self.Z) - centre)
            sizes = (near.Z.power(2) if sp.issparse(near.Z) else near.Z**2) @ weights
            # A new row that is much longer than every stored one is far from them all, so its rounding is harmless.
            if 4 * EPSILON * np.abs(sizes).max() * self.gain <= _MOST_ROUNDING:
                near = near if centre is None else replace(near, X=self.X - centre)
                return near.products(-2 * weights, sizes) + (near.X**2).dot(weights[None])
        return self.distances(lambda x, z: (x - z) ** 2, weights)

    def distances(self, term: Term, weights: Any) -> Tensor:
        weights = self._by_column(weights)
        if not self._is_sparse:
            return self._row_by_row(lambda x: _dense_distances(x, self._dense(self.Z), term, weights))
        Z = sp.csc_array(self.Z)
        largest = np.maximum(to_dense(abs(Z).max(axis=0)).ravel(), 1.0)
        is_dense = np.abs(weights) * largest**2 > _LARGEST_SPARSE_TERM
        is_dense |= np.diff(Z.indptr) > _MOST_DENSITY * Z.shape[0]

        def step(x: Tensor) -> Tensor:
            total = _sparse_distances(x, sp.coo_array(Z.multiply(~is_dense)), term, weights * ~is_dense)
            if len(dense := np.flatnonzero(is_dense)):
                total += _dense_distances(x.take(dense, 0), self._dense(Z[:, dense]), term, weights[dense])
            return total

        return self._row_by_row(step)

    @property
    def _is_sparse(self) -> bool:
        cells = self.Z.shape[0] * self.Z.shape[1]
        return sp.issparse(self.Z) and cells > _FEWEST_SPARSE_CELLS and self.Z.nnz < _MOST_DENSITY * cells

    def _by_column(self, weights: Any) -> Floats:
        return np.broadcast_to(np.asarray(weights, np.float64), self.Z.shape[1])

    def _dense(self, Z: Matrix) -> Floats:
        self.X.graph.require_room(8 * Z.shape[0] * Z.shape[1])
        return np.asarray(to_dense(Z), np.float64)

    def _row_by_row(self, step: Callable[[Tensor], Tensor]) -> Tensor:
        return self.X.graph.row_by_row(self.X, self.Z.shape[1], step, self.Z.shape[0])


def _dense_distances(x: Tensor, Z: Floats, term: Term, weights: Floats) -> Tensor:
    terms = term(x.apply("Unsqueeze", [1]), x.graph.constant(Z.T))
    return x.graph.apply("Gemm", weights[None], terms).apply("Squeeze", [0])


def _sparse_distances(x: Tensor, Z: Any, term: Term, weights: Floats) -> Tensor:
    """The terms in the columns that a stored row uses, plus x's terms against zero in all the others."""
    Z.eliminate_zeros()
    alone = term(x, x.graph.constant(0.0)) * weights
    is_used = (abs(alone) > 0.0).as_float()

    def outside(values: Tensor) -> Tensor:
        return values.sum(0) - _sum_by_row(values.take(Z.col, 0), Z)

    # Counts are exact, so a row that uses no other column keeps none of the subtraction's rounding.
    others = outside(alone) * outside(is_used).at_most(1.0)
    return _sum_by_row(term(x.take(Z.col, 0), x.graph.constant(Z.data)) * weights[Z.col], Z) + others


def _sum_by_row(entries: Tensor, Z: Any) -> Tensor:
    """From a number for each stored entry of Z, to their sum in each of its rows."""
    zeros = entries.graph.constant(np.zeros(Z.shape[0]))
    return zeros.apply("ScatterElements", Z.row.astype(np.int64), entries, reduction="add") if Z.nnz else zeros

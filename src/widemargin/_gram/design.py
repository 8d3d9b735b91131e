"""The interface through which linear solvers read the design matrix, and its implementation in memory."""

from abc import ABC, abstractmethod
from copy import copy

import numpy as np
import scipy.sparse as sp

from .._compiled.algebra import add_outer_products, add_rows, dot_rows
from .._core.arrays import Floats, Indices, Matrix, central_point, recentred, spans, squared_lengths, to_dense
from .._core.threads import ThreadGroup, cached_property
from .base import NOT_FINITE
from .layout import flat_rows

# Rows are centred if a column's mean exceeds this many standard deviations, since that would cost digits.
FARTHEST = 10.0
_CELLS_PER_CHUNK = 2**18
# Work is in multiply-adds. Sums are divided by their size alone, so the number of threads never changes a result.
_WORK_PER_PIECE, _MOST_PIECES = 3e7, 16
# A multiply-add on scattered entries costs as much as this many in a dense product.
SCATTER_COST = 24


class Design(ABC):
    """Rows of features, from which `centre` has been subtracted."""

    centre: Floats

    @abstractmethod
    def scores(self, w: Floats, threads: ThreadGroup) -> Floats:
        """X @ w"""

    @abstractmethod
    def combine(self, rows: Indices, coef: Floats, threads: ThreadGroup) -> Floats:
        """coef @ X[rows]"""

    @abstractmethod
    def add_outer(self, rows: Indices, weights: Floats, total: Floats, threads: ThreadGroup) -> None:
        """Add weight * x x' for these rows, each with a last feature of 1, to at least `total`'s lower triangle."""

    def in_float64(self) -> "Design":
        """The same rows without any rounding to float32, for a certificate."""
        return self


class MatrixDesign(Design):
    def __init__(self, X: Matrix, may_centre: bool = True) -> None:
        """X comes from `arrange`. It is centred, which takes a copy, only if it lies far from the origin."""
        with np.errstate(over="ignore", invalid="ignore"):
            self.centre = central_point(X) if may_centre and _is_far(X) else np.zeros(X.shape[1])
            self.is_centred = bool(self.centre.any())
            self.X = recentred(X, self.centre) if self.is_centred else X
            self.lengths = squared_lengths(self.X)
        if not self.lengths.max(initial=0.0) < 1e150:
            raise ValueError(NOT_FINITE)
        self.mean_squared_length = float(self.lengths.sum()) / max(1, len(self.lengths))
        self.flat = flat_rows(self.X)
        self.entries = len(self.flat[2])

    def take(self, rows: Indices | None) -> "MatrixDesign":
        """Some of the centred rows, or all, with that centre as their origin."""
        if rows is not None:
            return MatrixDesign(self.X[rows], may_centre=False)
        same = copy(self)
        same.centre, same.is_centred = np.zeros(len(self.centre)), False
        return same

    def scores(self, w: Floats, threads: ThreadGroup, rows: Indices | None = None) -> Floats:
        if rows is None and not sp.issparse(self.X):
            return self.X @ w
        rows = np.arange(self.X.shape[0]) if rows is None else rows
        scores = np.empty(len(rows))
        dot_rows(*self.flat, rows, np.ascontiguousarray(w)[None], scores)
        return scores

    def combine(self, rows: Indices, coef: Floats, threads: ThreadGroup) -> Floats:
        total = np.zeros((1, len(self.centre)))
        add_rows(*self.flat, rows, coef, total)
        return total[0]

    @cached_property
    def gram(self) -> Floats:
        """X X', for few rows."""
        return to_dense(self.X @ self.X.T)

    @cached_property
    def _scattered_work(self) -> float:
        """The cost of one row's outer product, taken entry by entry."""
        return SCATTER_COST * float(np.square(np.diff(self.flat[0])).mean()) / 2

    def add_outer(self, rows: Indices, weights: Floats, total: Floats, threads: ThreadGroup) -> None:
        if (is_added := weights > 0).any():
            total += self.outer(rows[is_added], weights[is_added], threads)
        if not is_added.all():
            total -= self.outer(rows[~is_added], -weights[~is_added], threads)

    def outer(self, rows: Indices, weights: Floats, threads: ThreadGroup) -> Floats:
        """Both triangles of the sum that `add_outer` adds. The weights must be positive."""
        size = len(self.centre) + 1
        row_work = size * (size / 2 + 50)
        is_scattered = sp.issparse(self.X) and self._scattered_work < row_work
        work = len(rows) * (self._scattered_work if is_scattered else row_work)

        def piece(part: slice, threads: ThreadGroup) -> Floats:
            total = np.zeros((size, size))
            for chunk in spans(part.stop - part.start, max(256, _CELLS_PER_CHUNK // size) * (8 if is_scattered else 1)):
                threads.check()
                if is_scattered:
                    add_outer_products(*self.flat, rows[part][chunk], weights[part][chunk], total)
                else:
                    add_dense_outer(to_dense(self.X[rows[part][chunk]]), weights[part][chunk], total)
            return total

        pieces = int(np.clip(work / max(_WORK_PER_PIECE, 100 * size * size), 1, _MOST_PIECES))
        total = sum(threads.map(piece, spans(len(rows), -(-len(rows) // pieces)), pieces), np.zeros((size, size)))
        return total + np.tril(total, -1).T if is_scattered else total


def add_dense_outer(block: Floats, weights: Floats, total: Floats) -> None:
    scaled = np.empty((len(block), block.shape[1] + 1))
    scaled[:, -1] = np.sqrt(weights)
    np.multiply(block, scaled[:, -1:], out=scaled[:, :-1])
    total += scaled.T @ scaled


def _is_far(X: Matrix) -> bool:
    sample = _full_columns(X) if sp.issparse(X) else X[:: 1 + X.shape[0] // 200]
    mean = sample.sum(axis=0) / len(sample)
    return bool((np.abs(mean) > FARTHEST * np.sqrt(squared_lengths((sample - mean).T) / len(sample)) + 1).any())


def _full_columns(X: Matrix) -> Floats:
    """A sample of the columns that may be far from zero. Such a one has no zeros, and its values exceed 1."""
    columns = X.indices[: X.indptr[1]][np.abs(X.data[: X.indptr[1]]) > 1]
    for row in range(0, X.shape[0], 1 + X.shape[0] // 8):
        columns = np.intersect1d(columns, X.indices[X.indptr[row] : X.indptr[row + 1]], assume_unique=True)
        if not len(columns):
            return np.zeros((1, 0))
    return X[:: 1 + X.shape[0] // 200][:, columns].toarray()

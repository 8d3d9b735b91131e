"""The linear kernel's matrix, whose products can go through the weight vector w instead of through kernel values."""

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Indices, Matrix, central_point, recentred, spans
from .._core.summation import compensated_sum
from .._core.threads import ThreadGroup
from ..kernels import Linear
from .design import MatrixDesign
from .tiled import TiledGram, tile

_CELLS_PER_PIECE = 2**18


def weight_vector(vectors: Matrix, coef: Floats) -> Floats:
    """The sum of coef[j] * vectors[j].

    Coefficients that sum to zero do so only to rounding, and far from the origin that residue would
    swamp the weights. So they are applied to the vectors' distances from their mean.
    """
    if not coef.all():  # Unused vectors would move the mean, and leave rounding in columns that only they have.
        vectors, coef = vectors[np.flatnonzero(coef)], coef[coef != 0]
    total = coef.sum()
    is_balanced = len(coef) > 0 and abs(total) <= 1e-10 * np.abs(coef).sum()
    if is_balanced:
        vectors = recentred(vectors, central_point(vectors))
    parts = spans(len(coef), _CELLS_PER_PIECE * len(coef) // max(1, vectors.size))
    return compensated_sum(((coef[part], vectors[part]) for part in parts), vectors.shape[1])


def linear_scores(X: Matrix, weights: Floats) -> Floats:
    """Return scores[decision, row]. It avoids BLAS, whose rounding would make a row's score depend on its batch."""
    if sp.issparse(X):
        return np.array([X @ line for line in weights])
    return np.einsum("dk,ik->di", weights, np.ascontiguousarray(X))


# Below this many columns of K, their values cost less than a pass over all the rows.
_FEWEST_COLUMNS = 16


class LinearGram(TiledGram):
    gains_from_cache = False

    def __init__(self, X: Matrix, may_centre: bool) -> None:
        """With `may_centre` the origin may move to `design.centre`; the caller must allow for that."""
        self._X, self.design = X, MatrixDesign(X, may_centre)
        tiled = tile(Linear(), self.design.X)
        assert tiled is not None
        super().__init__(*tiled)

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
        if len(columns) < _FEWEST_COLUMNS * len(coef):
            super().add(rows, columns, coef, out, threads)
            return
        for line, sums in zip(coef, out, strict=True):
            sums += self.design.scores(self.design.combine(columns, np.ascontiguousarray(line), threads), threads, rows)

    def compensated_scores(self, rows: Indices, columns: Indices, coef: Floats, threads: ThreadGroup) -> Floats:
        return self.design.scores(self.compensated_weights(columns, coef), threads, rows)

    def model_weights(self, columns: Indices, coef: Floats) -> Floats:
        """The w of a model with these coefficients, which sums its rows as they were given and not as centred."""
        return weight_vector(self._X[columns[coef != 0]], coef[coef != 0])

    def compensated_weights(self, columns: Indices, coef: Floats) -> Floats:
        return weight_vector(self.design.X[columns[coef != 0]], coef[coef != 0])

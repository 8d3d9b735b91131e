"""The linear kernel's matrix, whose products can go through the weight vector w instead of through kernel values."""

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Array, Floats, Indices, Matrix, to_dense
from .._core.threads import ThreadGroup
from ..kernels import Linear
from .design import MatrixDesign
from .layout import is_very_wide, narrowed
from .tiled import TiledGram
from .tiling import tile
from .weights import SparseWeights, weight_vectors

# Below this many columns of K, their values cost less than a pass over all the rows.
_FEWEST_COLUMNS = 16


class LinearGram(TiledGram):
    gains_from_cache = False

    def __init__(self, X: Matrix, may_centre: bool) -> None:
        """With `may_centre` the origin may move to `design.centre`; the caller must allow for that."""
        self._width = X.shape[1]
        # Of very wide rows, `design` and every w have only the features that occur.
        self.features: Array | None
        self.features, X = narrowed(X) if is_very_wide(X) else (None, X)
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
        return _weight_vector(self._X, columns, coef)

    def compensated_weights(self, columns: Indices, coef: Floats) -> Floats:
        return _weight_vector(self.design.X, columns, coef)

    def scores_of_centre(self, weights: Matrix) -> Floats:
        """Each w's product with `design.centre`, for weights on the columns as they were given."""
        centre, own = self.design.centre, np.flatnonzero(self.design.centre)
        if not sp.issparse(weights):
            return (weights * self.widened(centre)).sum(axis=1)
        moved = sp.csr_array(
            (centre[own], own if self.features is None else self.features[own], [0, len(own)]), (1, self._width)
        )
        return SparseWeights(weights).scores(moved)[:, 0]

    def widened(self, w: Floats) -> Floats:
        """w, with an entry for every column of the rows as they were given."""
        return w if self.features is None else np.bincount(self.features, w, self._width).astype(np.float64, copy=False)


def _weight_vector(X: Matrix, rows: Indices, coef: Floats) -> Floats:
    return to_dense(weight_vectors(X, rows, coef, np.array([0, len(rows)])))[0]

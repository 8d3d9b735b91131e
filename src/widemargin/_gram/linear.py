"""The linear kernel's matrix, whose products can go through w instead of through kernel values."""

import numpy as np

from .._core.arrays import Floats, Indices, Matrix
from .._core.threads import Team
from ..kernels import Linear
from .design import MatrixDesign
from .tiled import TiledGram
from .tiling import tile
from .weight_vector import weight_vector

# Below this many columns of K, their values cost less than a pass over all the rows.
_FEWEST_COLUMNS = 16


class LinearGram(TiledGram):
    gains_from_cache = is_compiled = False

    def __init__(self, X: Matrix, may_centre: bool) -> None:
        """With `may_centre` the origin may move to `design.centre`; the caller must allow for that."""
        self._X, self.design = X, MatrixDesign(X, may_centre)
        tiled = tile(Linear(), self.design.X)
        assert tiled is not None
        super().__init__(*tiled)

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, team: Team) -> None:
        if len(columns) < _FEWEST_COLUMNS * len(coef):
            super().add(rows, columns, coef, out, team)
            return
        for line, sums in zip(coef, out, strict=True):
            sums += self.design.scores(self.design.combine(columns, np.ascontiguousarray(line), team), team, rows)

    def careful_scores(self, rows: Indices, columns: Indices, coef: Floats, team: Team) -> Floats:
        return self.design.scores(self.careful_weights(columns, coef), team, rows)

    def model_weights(self, columns: Indices, coef: Floats) -> Floats:
        """The w of a model with these coefficients, which sums its rows as they were given and not as centred."""
        return weight_vector(self._X[columns[coef != 0]], coef[coef != 0])

    def careful_weights(self, columns: Indices, coef: Floats) -> Floats:
        return weight_vector(self.design.X[columns[coef != 0]], coef[coef != 0])

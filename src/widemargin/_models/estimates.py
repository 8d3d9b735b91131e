"""A Gaussian model's kernel sums on new rows in float32, each with a worst-case bound on its error.

The bound is line 12 of "The float32 error bound" in docs/solver.md.
"""

import numpy as np

from .._core.arrays import Floats, Matrix
from .._core.threads import ThreadGroup
from .._gram.tiled import ERROR_OF_SUMS, error_bounds, float32_errors
from .._gram.tiling import Operand
from .tiled_sums import TiledSums

# This factor covers the rounding of the bound itself, and of the float64 sums that the estimates replace.
_SLACK = 1.01


class Estimates:
    def __init__(self, sums: TiledSums, vectors: Operand, coef: Floats) -> None:
        self._sums, self._coef, self._longest = sums.shortened(vectors, np.float32), coef, float(vectors.lengths.max())

    def __call__(self, X: Matrix, threads: ThreadGroup) -> tuple[Floats, Floats]:
        """The sums, laid out as an expansion's, and errors[segment, row], which holds for each of its outputs."""
        tiling, coef = self._sums.tiling, self._sums.by_column(self._coef)
        # An extra row of coefficients, as large as any other, gives the sum of magnitudes that the bound multiplies.
        operand, coef = tiling.operand(X, threads), np.vstack([coef, np.abs(coef).max(axis=0)])
        out = self._sums.sweep(X, operand, coef, threads).reshape(-1, len(coef), X.shape[0])
        with np.errstate(over="ignore", invalid="ignore"):
            relative = float32_errors(tiling, operand, self._longest) + ERROR_OF_SUMS
            errors = error_bounds(relative, _SLACK * out[:, -1], coef[-1].sum())
        return out[:, :-1].reshape(-1, X.shape[0]), errors

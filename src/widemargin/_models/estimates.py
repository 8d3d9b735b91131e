"""A Gaussian model's kernel sums on new rows in float32, each with a worst-case bound on its error.

The bound is line 12 of "The float32 error bound" in docs/solver.md.
"""

import numpy as np

from .._core.arrays import Floats, Indices, Matrix
from .._core.threads import ThreadGroup
from .._gram.tiled import ERROR_OF_SUMS, error_bounds, float32_errors
from .._gram.tiling import Operand, Tiling

# This factor covers the rounding of the bound itself, and of the float64 sums that the estimates replace.
_SLACK = 1.01


class Estimates:
    def __init__(self, tiling: Tiling, vectors: Operand, bounds: Indices, coef: Floats) -> None:
        self._tiling, self._bounds, self._coef = tiling, bounds, coef
        self._longest = float(vectors.lengths.max())
        self._columns = tiling.columns(vectors, np.arange(len(vectors.lengths)), np.float32)

    def __call__(self, X: Matrix, threads: ThreadGroup) -> tuple[Floats, Floats]:
        """The sums, laid out as an expansion's, and errors[segment, row], which holds for each of its outputs."""
        operand, rows = self._tiling.operand(X), np.arange(X.shape[0])
        # An extra row of coefficients, as large as any other, gives the sum of magnitudes that the bound multiplies.
        coef = np.vstack([self._coef, np.abs(self._coef).max(axis=0)])
        out = np.zeros((len(self._bounds) - 1, len(coef), len(rows)))
        self._tiling.add(operand, rows, self._columns, self._bounds, coef, out.reshape(-1, len(rows)), threads)
        with np.errstate(over="ignore", invalid="ignore"):
            relative = float32_errors(self._tiling, operand, rows, self._longest) + ERROR_OF_SUMS
            errors = error_bounds(relative, _SLACK * out[:, -1], coef[-1].sum())
        return out[:, :-1].reshape(-1, len(rows)), errors

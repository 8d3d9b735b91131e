"""The kernel matrix of a built-in kernel, computed on demand by the compiled tiles."""

from collections.abc import Callable

import numpy as np

from .._compiled import sweeps
from .._compiled.tiles import SUM_ROUNDINGS
from .._core.arrays import Array, Floats, Indices, spans
from .._core.cached import cached_property
from .._core.threads import Team
from .base import Gram, RoughGram
from .tiling import Operand, Tiled, Tiling

# Scaled squared lengths up to this leave float32 kernel values right to about four digits.
_LONGEST_IN_FLOAT32 = 4e3
# Columns are swept in batches whose data stays in the outer caches.
_WORK_PER_BATCH = 2**19
_UNIT_ROUNDOFF = 2.0**-24
# With one rounding to spare, for the sums that make the bound itself.
ERROR_OF_SUMS = (SUM_ROUNDINGS + 1) * _UNIT_ROUNDOFF
# Values below 2**-40 have no relative bound, and count as wholly wrong.
ERROR_OF_TINY_VALUES = 2.0**-39


class TiledGram(Gram):
    is_compiled = True

    def __init__(self, tiling: Tiling, operand: Operand, retile: Callable[[], Tiled | None] | None = None) -> None:
        """`retile` gives the same RBF kernel by direct differences."""
        self._tiling, self._operand, self._retile = tiling, operand, retile
        self.cost = operand.cost
        if tiling.form == sweeps.PRODUCT:
            self.lengths = np.sqrt(operand.lengths)
        elif tiling.form == sweeps.POLYNOMIAL:
            with np.errstate(over="ignore"):
                self.lengths = np.sqrt((tiling.gamma * operand.lengths + abs(tiling.coef0)) ** tiling.degree)
        else:
            self.lengths = np.where(np.isfinite(operand.lengths), 1.0, np.inf)

    def _batches(self, count: int) -> list[slice]:
        return spans(count, max(256, int(_WORK_PER_BATCH / self.cost)))

    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, team: Team) -> None:
        for part in self._batches(len(columns)):
            batch = self._tiling.columns(self._operand, columns[part], self.dtype)
            self._tiling.fill(self._operand, rows, batch, store, slots[part], team)

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, team: Team) -> None:
        for part in self._batches(len(columns)):
            batch = self._tiling.columns(self._operand, columns[part], self.dtype)
            self._tiling.add(self._operand, rows, batch, np.array([0, batch.count]), coef[:, part], out, team)

    def nearness(self, rows: Indices, centre: Indices, team: Team) -> Floats | None:
        if self._tiling.form not in (sweeps.GAUSSIAN, sweeps.SQUARED_DECAY, sweeps.ABSOLUTE_DECAY):
            return None
        return self._tiling.nearness(self._operand, rows, centre, team)

    @cached_property
    def roundings(self) -> Floats:
        return 1 + self._operand.lengths if self._tiling.form == sweeps.GAUSSIAN else np.ones(len(self.lengths))

    def sharper(self) -> Gram | None:
        return self._sharper

    @cached_property
    def _sharper(self) -> Gram | None:
        tiled = self._retile() if self._retile and self._tiling.form == sweeps.GAUSSIAN else None
        return tiled and TiledGram(*tiled)

    def rough(self) -> RoughGram | None:
        return self._rough

    @cached_property
    def _rough(self) -> RoughGram | None:
        is_safe = self._tiling.form == sweeps.GAUSSIAN and self._operand.lengths.max() <= _LONGEST_IN_FLOAT32
        return RoughTiledGram(self._tiling, self._operand) if is_safe else None


class RoughTiledGram(TiledGram, RoughGram):
    """The Gaussian kernel as 2**(x.z - |x|^2/2 - |z|^2/2) in float32, on scaled rows."""

    @cached_property
    def _typical_error(self) -> float:
        rows = np.arange(0, len(self.lengths), 1 + len(self.lengths) // 256)
        return max(float(np.median(self._relative_errors(rows))), ERROR_OF_SUMS)

    @property
    def wear(self) -> float:
        # A value's own error cancels when its multiplier moves back. The rounding of a sum does not.
        return ERROR_OF_SUMS / self._typical_error

    def error_bounds(self, rows: Indices, mass: Floats, total: float) -> Floats:
        relative = np.maximum(self._relative_errors(rows), self._typical_error)
        return relative * np.abs(mass) + ERROR_OF_TINY_VALUES * total

    def _relative_errors(self, rows: Indices) -> Floats:
        return float32_errors(self._tiling, self._operand, rows, self._operand.lengths.max())


def float32_errors(tiling: Tiling, operand: Operand, rows: Indices, longest: float) -> Floats:
    """The worst relative error of each row's Gaussian values, against columns of squared length up to `longest`."""
    # A value above 2**-40 has |z| <= |x| + sqrt(80).
    own = np.sqrt(operand.lengths[rows])
    other = np.minimum(np.sqrt(longest), own + np.sqrt(80.0))
    # The product rounds both factors and each partial sum; the halved lengths round three times more.
    terms = tiling.terms_per_product(operand, rows)
    exponent_error = _UNIT_ROUNDOFF * ((terms + 3) * own * other + 1.5 * (own**2 + other**2))
    relative = np.expm1(np.log(2.0) * exponent_error) + 4 * _UNIT_ROUNDOFF
    return relative / np.maximum(1 - relative, 1e-9)

"""The kernel matrix of a built-in kernel, computed on demand in cache-sized tiles, in float64 or float32."""

from dataclasses import replace

import numpy as np

from .._compiled.tiles import PANEL, SUM_ROUNDINGS
from .._core.arrays import Array, Floats, Indices, Matrix, spans
from .._core.threads import ThreadGroup, cached_property
from ..kernels._form import TINY_EXPONENT, UNIT_ROUNDOFF
from .base import Float32Gram, Gram
from .duplicates import first_equal_rows
from .regions import LARGEST_SKIPPED, find_regions
from .tiling import Operand, SparseTiling, Tiling, tile

# Columns are swept in batches whose data stays in the outer caches.
_WORK_PER_BATCH = 2**19


class TiledGram(Gram):
    def __init__(self, tiling: Tiling, operand: Operand, X: Matrix | None = None) -> None:
        """X is the data from which the operand was made. Without it, the matrix has no other forms but float32."""
        self._tiling, self._operand, self._data = tiling, operand, X
        self.cost, self.regions = operand.cost, operand.regions
        self.largest_skipped = 0.0 if operand.reach is None else LARGEST_SKIPPED
        self.lengths, self.roundings = tiling.bounds(operand)

    def _batches(self, count: int) -> list[slice]:
        """Whole panels of columns, as a symmetric sweep needs."""
        return spans(count, PANEL * max(4, int(_WORK_PER_BATCH / self.cost / PANEL)))

    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, threads: ThreadGroup) -> None:
        # K[i, j] and K[j, i] have the same bits, so mirroring changes no result.
        is_symmetric = rows is columns and np.array_equal(slots, np.arange(len(rows)))
        if not is_symmetric:
            order = self._tiling.quickest_order(self._operand, columns, len(rows))
            columns, slots = columns[order], slots[order]
        for part in self._batches(len(columns)):
            batch = self._tiling.columns(self._operand, columns[part], self.dtype)
            self._tiling.fill(self._operand, rows, batch, store, slots[part], threads, is_symmetric)

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
        order = self._tiling.quickest_order(self._operand, columns, len(rows))
        columns, coef = columns[order], coef[:, order]
        for part in self._batches(len(columns)):
            batch = self._tiling.columns(self._operand, columns[part], self.dtype)
            self._tiling.add(self._operand, rows, batch, np.array([0, batch.count]), coef[:, part], out, threads)

    def closeness(self, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats | None:
        operand = self._operand
        if not self._tiling.program.is_radial:
            return None
        if operand.regions is None or operand.reach is None:
            return self._tiling.closeness(operand, rows, centre, threads)
        closeness, near = np.full(len(rows), -np.inf), np.flatnonzero(operand.regions[rows] & operand.reach[centre])
        closeness[near] = self._tiling.closeness(operand, rows[near], centre, threads)
        return closeness

    def by_direct_distances(self) -> Gram | None:
        return self._by_direct_distances

    @cached_property
    def _by_direct_distances(self) -> Gram | None:
        program = self._tiling.program
        tiled = (
            tile(program.kernel, self._data, may_expand=False) if self._data is not None and program.expanded else None
        )
        return tiled and TiledGram(*tiled)

    @cached_property
    def first_equals(self) -> Indices | None:
        return None if self._data is None else first_equal_rows(self._data)

    def skipping_far_rows(self) -> Gram:
        return self._skipping_far_rows or self

    @cached_property
    def _skipping_far_rows(self) -> Gram | None:
        if self._data is None or (found := find_regions(self._tiling.program, self._data)) is None:
            return None
        regions, placement, within_reach = found
        operand = replace(regions.marked(self._operand, placement, placement), cost=within_reach * self.cost)
        return TiledGram(self._tiling, operand, self._data)

    def in_float32(self) -> Float32Gram | None:
        return self._in_float32

    @cached_property
    def _in_float32(self) -> Float32Gram | None:
        program = self._tiling.program
        # A distance between sparse rows cancels more than its bound allows for.
        is_bounded = not (program.has_distances and isinstance(self._tiling, SparseTiling))
        is_safe = is_bounded and program.suits_float32(self._operand.sizes)
        return Float32TiledGram(self._tiling, self._operand) if is_safe else None


# The line numbers below refer to the derivation in docs/solver.md, "The float32 error bound".
# Line 6: the absolute bound for tiny values.
_ERROR_OF_TINY_VALUES = 2.0 ** (1 - TINY_EXPONENT)
# Line 8: the relative error of a tile's sum, with two roundings to spare.
ERROR_OF_SUMS = (SUM_ROUNDINGS + 2) * UNIT_ROUNDOFF
# Line 10: up to this typical error, the spare roundings cover the rounding of the bound's own sums.
_MOST_TYPICAL_ERROR = 1 / 16


class Float32TiledGram(TiledGram, Float32Gram):
    """In float32, a weighted sum of one or more kernels that each have a `Float32Bound`."""

    @cached_property
    def _typical_error(self) -> float:
        sample = self._relative_errors[:: 1 + len(self.lengths) // 256]
        return min(max(float(np.median(sample)), ERROR_OF_SUMS), _MOST_TYPICAL_ERROR)

    @property
    def movement_weight(self) -> float:
        # Line 9. A value's own error cancels when its multiplier moves back. The rounding of a sum does not.
        return ERROR_OF_SUMS / self._typical_error

    def error_bounds(self, rows: Indices, magnitudes: Floats, total: float) -> Floats:
        relative = np.maximum(self._relative_errors[rows], self._typical_error)
        # Line 14: each factor's tiny values count by its weight, and K(x, x) is the sum of the weights.
        weight = 1.0 if len(self._tiling.program.steps) == 1 else 2 * self.lengths[0] ** 2
        return error_bounds(relative, np.abs(magnitudes), weight * total)

    @cached_property
    def _relative_errors(self) -> Floats:
        return float32_errors(self._tiling, self._operand, self._operand.sizes.max(axis=0))


def float32_errors(tiling: Tiling, operand: Operand, largest: Floats | float) -> Floats:
    """Each row's r of line 7, against columns of sizes up to `largest`. It is at least 1 if there is none."""
    terms = tiling.terms_per_product(operand)
    log_errors = tiling.program.float32_log_errors(operand.sizes, np.atleast_1d(largest), terms)
    # Any error above 1/2 gives no bound, so capping its logarithm loses nothing and avoids overflow.
    relative = np.expm1(np.minimum(log_errors, 0.5))  # line 5
    return relative / (1 - relative)


def error_bounds(relative: Floats, magnitudes: Floats, total: float) -> Floats:
    """The form that lines 10 and 12 share. A row whose relative error is not below 1 has no bound."""
    return np.where(relative < 1, relative * magnitudes + _ERROR_OF_TINY_VALUES * total, np.inf)

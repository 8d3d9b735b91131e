"""The kernel matrix of a built-in kernel, computed on demand in cache-sized tiles.

A *sweep* (see `_compiled.sweeps`) is one pass over some rows that computes their kernel values against some columns.
It takes the rows a *panel* at a time, and a *tile* is one panel's values against a few columns.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._compiled import sweeps
from .._compiled.algebra import dot_rows
from .._compiled.rows import merge_rows
from .._compiled.tiles import GROUP, MOST_CANCELLED, PANEL, SUM_ROUNDINGS
from .._core.arrays import Array, Floats, Indices, Matrix, spans
from .._core.threads import ThreadGroup, cached_property
from ..kernels._choice import FittedKernel
from ..kernels._form import LOG2_E, TINY_EXPONENT, UNIT_ROUNDOFF
from .base import Float32Gram, Gram
from .features import SparseRows, dense_features, sparse_features
from .layout import is_very_wide, read_only
from .program import Program

# Expanding |x - z|^2 into products loses about gamma * |x|^2 units in the last place. Past this many,
# differences are summed directly.
LONGEST_EXPANDED = 3.5e4
# Only dense rows give distances that cancel nothing. Sparse data of up to this many cells may be made dense for them.
_MOST_CELLS_TO_DENSIFY = 2**25
# Above this share of non-zeros, dense distances are also the quicker.
_DENSE_DISTANCES_ABOVE = 0.15
# Rows are centred for direct differences on the median of about this many, which no outlier moves.
_ROWS_FOR_MEDIAN = 32
# Amounts of work, in multiply-adds: the least worth waking a thread for, and the most between two
# chances to answer Ctrl-C.
_WORK_PER_THREAD = 3e6
_WORK_PER_CHUNK = 4e9
_COST_OF_FORMULA = 16
_COST_OF_NONZERO = 2.0
# Sparse columns are merged while a group of them has no more than this many times the features of one.
_MOST_MERGED = 2.15

_NO_SLOTS = np.empty(0, np.intp)
_NO_NUMBERS = np.empty((0, 0))


@dataclass(frozen=True)
class Operand:
    """A data matrix, prepared as the rows of a sweep."""

    data: tuple[Any, ...]  # the sweep's first arguments
    sizes: Floats  # [row, factor], as `kernels._form` defines them
    width: int
    cost: float
    make_workspace: Callable[[Array], tuple[Array, ...]]  # the sweep's last arguments, from its `coef`

    @property
    def lengths(self) -> Floats:
        """For a Gaussian kernel, the rows' squared lengths after centring and scaling."""
        return self.sizes[:, 0]


@dataclass(frozen=True)
class Columns:
    """Some rows of an operand, prepared as the columns of a sweep."""

    data: tuple[Any, ...]
    count: int
    dtype: Any
    cost: float


@dataclass(frozen=True)
class Tiling(ABC):
    """A kernel's program, and the way to run it on dense or on sparse data."""

    program: Program

    @abstractmethod
    def operand(self, X: Matrix) -> Operand: ...

    @abstractmethod
    def columns(self, operand: Operand, chosen: Indices, dtype: Any) -> Columns: ...

    @abstractmethod
    def terms_per_product(self, operand: Operand, rows: Indices) -> Sequence[Array | int]:
        """For each factor, the most non-zero terms in a total for each of these rows."""

    def bounds(self, operand: Operand) -> tuple[Floats, Floats]:
        """The `lengths` and `roundings` of a `Gram` on these rows."""
        return self.program.bounds(operand.sizes)

    @staticmethod
    @abstractmethod
    def _compiled_sweep() -> Callable[..., None]: ...

    def fill(
        self, operand: Operand, rows: Indices, columns: Columns, store: Array, slots: Indices, threads: ThreadGroup
    ) -> None:
        bounds = np.array([0, columns.count])
        self._sweep(
            operand, rows, columns, (bounds, np.empty((0, 0), columns.dtype), _NO_NUMBERS, store, slots), threads
        )

    def add(
        self,
        operand: Operand,
        rows: Indices,
        columns: Columns,
        bounds: Indices,
        coef: Floats,
        out: Floats,
        threads: ThreadGroup,
    ) -> None:
        outputs = (bounds, np.ascontiguousarray(coef, columns.dtype), out, np.empty((0, 0), columns.dtype), _NO_SLOTS)
        self._sweep(operand, rows, columns, outputs, threads)

    def closeness(self, operand: Operand, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats:
        """For a kernel that falls with distance, numbers in the order of its values against the one row in `centre`."""
        # In float32, all but the nearest rows would tie at zero.
        column, values = self.columns(operand, centre, np.float64), np.zeros((1, len(rows)))
        self.add(operand, rows, column, np.array([0, 1]), np.ones((1, 1)), values, threads)
        return values[0]

    def _sweep(
        self, operand: Operand, rows: Indices, columns: Columns, outputs: tuple[Any, ...], threads: ThreadGroup
    ) -> None:
        arguments = (*operand.data, rows, *columns.data, self.program.compiled, *outputs)

        def sweep(ticket: Indices, stop: int) -> None:
            self._compiled_sweep()(*arguments, ticket, stop, *operand.make_workspace(outputs[1]))

        # Packing a row costs about as much as sweeping it against a few columns.
        row_work = (columns.count + 16) * columns.cost
        chunk = threads.size * PANEL * max(1, int(_WORK_PER_CHUNK / row_work / PANEL))
        for start in range(0, len(rows), chunk):
            stop = min(start + chunk, len(rows))
            useful_threads = int((stop - start) * row_work / _WORK_PER_THREAD)
            threads.share(partial(sweep, np.array([start // PANEL]), stop), useful_threads)


@dataclass(frozen=True)
class DenseTiling(Tiling):
    # Of the program's features.
    centre: Floats
    scales: Floats

    def operand(self, X: Matrix) -> Operand:
        return self.operand_of(dense_features(self.program, X))

    def operand_of(self, X: Floats) -> Operand:
        """X comes from `dense_features`."""
        program, width = self.program, X.shape[1]
        sizes = np.empty((len(X), len(program.factors)))
        with np.errstate(over="ignore", invalid="ignore"):
            for part in spans(len(X), 2**16 // width):
                scaled = X[part] - self.centre
                scaled *= self.scales
                scaled *= scaled
                if len(program.factors) == 1:
                    sizes[part, 0] = scaled.sum(axis=1)
                else:
                    sizes[part] = np.add.reduceat(scaled, program.starts[:-1], axis=1)
        cost = sum(factor.form.measure.cost * factor.width + _COST_OF_FORMULA for factor in program.factors)
        data = (read_only(X), self.centre, self.scales, sizes * program.size_weights)
        return Operand(data, sizes, width, cost, partial(dense_workspace, program.room, width))

    def columns(self, operand: Operand, chosen: Indices, dtype: Any) -> Columns:
        scaled = operand.data[0].take(chosen, axis=0)
        scaled -= self.centre
        scaled *= self.scales
        data = (scaled.astype(dtype, copy=False), operand.data[-1].take(chosen, axis=0))
        return Columns(data, len(chosen), dtype, operand.cost)

    def terms_per_product(self, operand: Operand, rows: Indices) -> list[int]:
        return [factor.width for factor in self.program.factors]

    @staticmethod
    def _compiled_sweep() -> Callable[..., None]:
        return sweeps.dense_sweep


@dataclass(frozen=True)
class SparseTiling(Tiling):
    # For very wide data, the features that occur. The sweep's look-up table covers those, and 0 for any other.
    features: Array | None
    group: int  # Columns are merged this many at a time, which never changes a result.

    def operand(self, X: Matrix) -> Operand:
        return self.operand_of(sparse_features(self.program, X))

    def operand_of(self, X: SparseRows) -> Operand:
        """X comes from `sparse_features`."""
        factors, starts, features, width = self.program.factors, X.indptr.astype(np.intp), X.indices, X.shape[1]
        counts = np.diff(starts).reshape(len(factors), -1)
        sizes, cost = np.zeros(counts.shape[::-1]), 0.0
        for k, factor in enumerate(factors):
            own = starts[k * len(sizes) : (k + 1) * len(sizes) + 1]
            with np.errstate(over="ignore"):
                terms = factor.form.measure.size_terms(X.data[own[0] : own[-1]])
                sizes[counts[k] > 0, k] = np.add.reduceat(terms, own[:-1][counts[k] > 0] - own[0])
            cost += _COST_OF_NONZERO * factor.form.measure.cost * len(terms) / max(1, len(sizes)) + _COST_OF_FORMULA
        if self.features is not None:
            width = len(self.features) + 1
            positions = np.searchsorted(self.features, features)
            features = np.where(np.append(self.features, -1)[positions] == features, positions + 1, 0)
        most_lines = min(width, PANEL * int(counts.sum(axis=0).max(initial=0)))
        data = (
            starts,
            read_only(np.ascontiguousarray(features, np.int32)),
            X.data,
            most_lines,
            sizes * self.program.size_weights,
        )
        return Operand(data, sizes, width, cost, partial(sparse_workspace, self.program.room, width, most_lines))

    def columns(self, operand: Operand, chosen: Indices, dtype: Any) -> Columns:
        (starts, features, values, *_), size, stacked = operand.data, self.group, chosen
        if (factors := len(self.program.factors)) > 1:
            # Each factor's columns are padded to whole groups, so that no group holds two factors.
            padded = np.resize(chosen, len(chosen) + -len(chosen) % size)
            stacked = (padded + len(operand.sizes) * np.arange(factors)[:, None]).ravel()
        most = int((starts[stacked + 1] - starts[stacked]).sum())
        own = (np.zeros(1 - -len(stacked) // size, np.intp), np.empty(most, np.int32), np.empty((most, size), dtype))
        merge_rows(starts, features, values, stacked, *own)
        return Columns((*own, operand.data[-1].take(chosen, axis=0)), len(chosen), dtype, operand.cost)

    def bounds(self, operand: Operand) -> tuple[Floats, Floats]:
        # A distance d is off by an ulp of the sizes, and is kept only above MOST_CANCELLED of them. A kernel's slope
        # in d, times d, is below 1/2.
        is_distance = [factor.form.measure.is_distance for factor in self.program.factors]
        return self.program.bounds(operand.sizes, np.where(is_distance, 0.5 / MOST_CANCELLED, 0.0))

    def closeness(self, operand: Operand, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats:
        if not self.program.is_gaussian:
            return super().closeness(operand, rows, centre, threads)
        # Packing sparse rows into panels would cost ten times as much as these products.
        starts, features, values, *_ = operand.data
        own, dense_row = slice(starts[centre[0]], starts[centre[0] + 1]), np.zeros((1, operand.width))
        dense_row[0, features[own]] = values[own]
        products = np.empty(len(rows))
        dot_rows(starts, features, read_only(values), rows, dense_row, products)
        return products - 0.5 * operand.lengths[rows]

    def terms_per_product(self, operand: Operand, rows: Indices) -> list[Array]:
        starts = operand.data[0]
        return [starts[rows + top + 1] - starts[rows + top] for top in range(0, len(starts) - 1, len(operand.sizes))]

    @staticmethod
    def _compiled_sweep() -> Callable[..., None]:
        return sweeps.sparse_sweep


def _group_size(X: SparseRows) -> int:
    """How many sparse columns to merge, from how many features a sample of rows has in common."""
    rows = np.arange(0, X.shape[0], 1 + X.shape[0] // (8 * GROUP))
    features = [set(X.indices[X.indptr[row] : X.indptr[row + 1]].tolist()) for row in rows]
    merged = sum(len(set().union(*features[part])) for part in spans(len(rows), GROUP))
    return GROUP if GROUP * merged <= _MOST_MERGED * sum(map(len, features)) else 1


Tiled = tuple[Tiling, Operand]


def tile(kernel: FittedKernel, X: Matrix, may_expand: bool = True) -> Tiled | None:
    """Prepare a built-in kernel on data from `arrange`. With `may_expand`, RBF distances may come from dot products.

    Without it, return None if X is too large and sparse to be made dense.
    """
    may_be_dense = not sp.issparse(X) or X.shape[0] * X.shape[1] <= min(_MOST_CELLS_TO_DENSIFY, 100 * X.nnz)
    if may_expand:
        program = Program(kernel, X.shape[1], may_expand=True)
        is_dense = not sp.issparse(X) or (
            may_be_dense and program.has_distances and X.nnz > _DENSE_DISTANCES_ABOVE * X.shape[0] * X.shape[1]
        )
        tiling, operand = _tile_dense(program, X) if is_dense else _tile_sparse(program, X)
        if all(operand.sizes[:, k].max() <= 2 * LOG2_E * LONGEST_EXPANDED for k in program.expanded):
            return tiling, operand
    elif not may_be_dense:
        return None
    return (_tile_dense if may_be_dense else _tile_sparse)(Program(kernel, X.shape[1], may_expand=False), X)


def _tile_dense(program: Program, X: Matrix) -> Tiled:
    X = dense_features(program, X)
    centre = np.zeros(X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        median = np.sort(X[:: 1 + len(X) // _ROWS_FOR_MEDIAN], axis=0) if program.has_distances else X
        for factor, start in zip(program.factors, program.starts, strict=False):
            if factor.form.is_centred:
                own = slice(start, start + factor.width)
                is_distance = factor.form.measure.is_distance
                centre[own] = median[len(median) // 2, own] if is_distance else X[:, own].sum(axis=0) / len(X)
    tiling = DenseTiling(program, centre, program.feature_scales())
    return tiling, tiling.operand_of(X)


def _tile_sparse(program: Program, X: Matrix) -> Tiled:
    rows = sparse_features(program, X)
    tiling = SparseTiling(program, np.unique(rows.indices) if is_very_wide(X) else None, _group_size(rows))
    return tiling, tiling.operand_of(rows)


def dense_workspace(room: int, lines: int, coef: Array) -> tuple[Array, ...]:
    """One thread's last arguments to `dense_sweep`, with slack so that they can be aligned."""
    return np.zeros(room + (lines + 1) * PANEL, coef.dtype), np.zeros((len(coef) + 1) * PANEL)


def sparse_workspace(room: int, features: int, lines: int, coef: Array) -> tuple[Array, ...]:
    """The same for `sparse_sweep`, which itself clears the lines of the panel that it uses."""
    workspace = np.empty(room + (lines + 3) * PANEL, coef.dtype)
    workspace[: room + PANEL] = 0
    return workspace, np.zeros((len(coef) + 1) * PANEL), np.zeros(features, np.int32), np.empty(lines + 2, np.int32)


# Columns are swept in batches whose data stays in the outer caches.
_WORK_PER_BATCH = 2**19
# From this cost of a value, mirroring half of a square block is quicker than computing it. It goes by bands of columns.
_CHEAPEST_MIRRORED, _BAND = 64, 4 * PANEL


def _mirror(store: Array, count: int, band: slice, _: ThreadGroup) -> None:
    for part in spans(count, _BAND)[band.stop // _BAND :]:
        store[band, part] = store[part, band].T


class TiledGram(Gram):
    def __init__(self, tiling: Tiling, operand: Operand, retile: Callable[[], Tiled | None] | None = None) -> None:
        """`retile` gives the same kernel with its RBF factors by direct differences."""
        self._tiling, self._operand, self._retile = tiling, operand, retile
        self.cost = operand.cost
        self.lengths, self.roundings = tiling.bounds(operand)

    def _batches(self, count: int) -> list[slice]:
        return spans(count, max(256, int(_WORK_PER_BATCH / self.cost)))

    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, threads: ThreadGroup) -> None:
        # K[i, j] and K[j, i] have the same bits, so mirroring changes no result.
        cost = self.cost * store.itemsize / 8 / threads.size**0.5  # Copying gains less from threads or float32.
        is_large = rows is columns and len(rows) > 2 * _BAND and cost >= _CHEAPEST_MIRRORED
        is_mirrored = is_large and np.array_equal(slots, np.arange(len(rows)))
        parts = spans(len(columns), _BAND) if is_mirrored else self._batches(len(columns))
        for part in parts:
            batch = self._tiling.columns(self._operand, columns[part], self.dtype)
            own_rows = rows[: part.stop] if is_mirrored else rows
            self._tiling.fill(self._operand, own_rows, batch, store, slots[part], threads)
        if is_mirrored:
            threads.map(partial(_mirror, store, len(rows)), parts[:-1], threads.size)

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
        for part in self._batches(len(columns)):
            batch = self._tiling.columns(self._operand, columns[part], self.dtype)
            self._tiling.add(self._operand, rows, batch, np.array([0, batch.count]), coef[:, part], out, threads)

    def closeness(self, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats | None:
        return self._tiling.closeness(self._operand, rows, centre, threads) if self._tiling.program.is_radial else None

    def by_direct_distances(self) -> Gram | None:
        return self._by_direct_distances

    @cached_property
    def _by_direct_distances(self) -> Gram | None:
        tiled = self._retile() if self._retile and self._tiling.program.expanded else None
        return tiled and TiledGram(*tiled)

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
        rows = np.arange(0, len(self.lengths), 1 + len(self.lengths) // 256)
        return min(max(float(np.median(self._relative_errors(rows))), ERROR_OF_SUMS), _MOST_TYPICAL_ERROR)

    @property
    def movement_weight(self) -> float:
        # Line 9. A value's own error cancels when its multiplier moves back. The rounding of a sum does not.
        return ERROR_OF_SUMS / self._typical_error

    def error_bounds(self, rows: Indices, magnitudes: Floats, total: float) -> Floats:
        relative = np.maximum(self._relative_errors(rows), self._typical_error)
        # Line 14: each factor's tiny values count by its weight, and K(x, x) is the sum of the weights.
        weight = 1.0 if len(self._tiling.program.steps) == 1 else 2 * self.lengths[0] ** 2
        return error_bounds(relative, np.abs(magnitudes), weight * total)

    def _relative_errors(self, rows: Indices) -> Floats:
        return float32_errors(self._tiling, self._operand, rows, self._operand.sizes.max(axis=0))


def float32_errors(tiling: Tiling, operand: Operand, rows: Indices, largest: Floats | float) -> Floats:
    """Each row's r of line 7, against columns of sizes up to `largest`. It is at least 1 if there is none."""
    terms = tiling.terms_per_product(operand, rows)
    log_errors = tiling.program.float32_log_errors(operand.sizes[rows], np.atleast_1d(largest), terms)
    # Any error above 1/2 gives no bound, so capping its logarithm loses nothing and avoids overflow.
    relative = np.expm1(np.minimum(log_errors, 0.5))  # line 5
    return relative / (1 - relative)


def error_bounds(relative: Floats, magnitudes: Floats, total: float) -> Floats:
    """The form that lines 10 and 12 share. A row whose relative error is not below 1 has no bound."""
    return np.where(relative < 1, relative * magnitudes + _ERROR_OF_TINY_VALUES * total, np.inf)

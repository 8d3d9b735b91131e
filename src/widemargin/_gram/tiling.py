"""Prepare data for a built-in kernel's compiled sweeps, and run them on threads.

A *sweep* (see `_compiled.sweeps`) is one pass over some rows that computes their kernel values against some columns.
It takes the rows a *panel* at a time, and a *tile* is one panel's values against a few columns.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._compiled import sweeps
from .._compiled.algebra import dot_rows
from .._compiled.formulas import MOST_CANCELLED
from .._compiled.rows import merge_rows, order_for_merging
from .._compiled.tiles import GROUP, PANEL
from .._core.arrays import Array, Floats, Indices, Matrix, spans
from .._core.threads import ONE_THREAD, ThreadGroup
from ..kernels._choice import FittedKernel
from ..kernels._form import LOG2_E
from .features import SparseRows, dense_features, sparse_features
from .layout import as_sparse, is_very_wide, read_only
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
# Each column of a group is the best of some candidates. Comparing one pays if a column takes this much work.
_WORK_PER_CANDIDATE, _MOST_CANDIDATES = 15_000, 192

_NONE = np.empty(0, np.intp)
_NO_NUMBERS = np.empty((0, 0))


@dataclass(frozen=True)
class Operand:
    """A data matrix, prepared as the rows of a sweep."""

    data: tuple[Any, ...]  # the sweep's first arguments
    sizes: Floats  # [row, factor], as `kernels._form` defines them
    width: int
    cost: float
    make_workspace: Callable[[Array], tuple[Array, ...]]  # the sweep's last arguments, from its `coef`
    # If `_gram.regions` has marked the rows: each one's region as a bit, and the bits of those within its reach.
    regions: Indices | None = None
    reach: Indices | None = None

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
    regions: Indices | None
    # Whether a Gaussian kernel in float64 stops at 33 bits, and is zero where it would be in float32.
    has_short_series: bool = False


class Outputs(NamedTuple):
    """What a sweep does with its values, as `_compiled.sweeps` describes."""

    bounds: Indices
    coef: Array
    out: Floats
    store: Array
    slots: Indices
    is_symmetric: bool


@dataclass(frozen=True)
class Tiling(ABC):
    """A kernel's program, and the way to run it on dense or on sparse data."""

    program: Program

    @abstractmethod
    def operand(self, X: Matrix, threads: ThreadGroup = ONE_THREAD) -> Operand: ...

    def columns(self, operand: Operand, chosen: Indices, dtype: Any) -> Columns:
        data = (*self._column_data(operand, chosen, dtype), operand.data[-1].take(chosen, axis=0))
        regions = None if operand.regions is None else operand.regions[chosen]
        return Columns(data, len(chosen), dtype, operand.cost, regions)

    @abstractmethod
    def _column_data(self, operand: Operand, chosen: Indices, dtype: Any) -> tuple[Array, ...]: ...

    def quickest_order(self, operand: Operand, chosen: Indices, rows: int) -> Indices | slice:
        """The order in which these columns are best swept against that many rows."""
        return slice(None)

    @abstractmethod
    def terms_per_product(self, operand: Operand) -> Sequence[Array | int]:
        """For each factor, the most non-zero terms in a total for each row."""

    def bounds(self, operand: Operand) -> tuple[Floats, Floats]:
        """The `lengths` and `roundings` of a `Gram` on these rows."""
        return self.program.bounds(operand.sizes)

    @staticmethod
    @abstractmethod
    def _compiled_sweep() -> Callable[..., None]: ...

    def fill(
        self,
        operand: Operand,
        rows: Indices,
        columns: Columns,
        store: Array,
        slots: Indices,
        threads: ThreadGroup,
        is_symmetric: bool = False,
    ) -> None:
        sums = (np.array([0, columns.count]), np.empty((0, 0), columns.dtype), _NO_NUMBERS)
        self._sweep(operand, rows, columns, Outputs(*sums, store, slots, is_symmetric), threads)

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
        sums = (bounds, np.ascontiguousarray(coef, columns.dtype), out)
        self._sweep(operand, rows, columns, Outputs(*sums, np.empty((0, 0), columns.dtype), _NONE, False), threads)

    def closeness(self, operand: Operand, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats:
        """For a kernel that falls with distance, numbers in the order of its values against the one row in `centre`."""
        # In float32, all but the nearest rows would tie at zero.
        column, values = self.columns(operand, centre, np.float64), np.zeros((1, len(rows)))
        self.add(operand, rows, column, np.array([0, 1]), np.ones((1, 1)), values, threads)
        return values[0]

    def _sweep(self, operand: Operand, rows: Indices, columns: Columns, outputs: Outputs, threads: ThreadGroup) -> None:
        marks = (_NONE, _NONE) if operand.reach is None or columns.regions is None else (operand.reach, columns.regions)
        kernel = (self.program.compiled, columns.has_short_series)
        arguments = (*operand.data, rows, *columns.data, *marks, *kernel, *outputs)

        def sweep(ticket: Indices, stop: int) -> None:
            self._compiled_sweep()(*arguments, ticket, stop, *operand.make_workspace(outputs.coef))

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

    def operand(self, X: Matrix, threads: ThreadGroup = ONE_THREAD) -> Operand:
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

    def _column_data(self, operand: Operand, chosen: Indices, dtype: Any) -> tuple[Array, ...]:
        scaled = operand.data[0].take(chosen, axis=0)
        scaled -= self.centre
        scaled *= self.scales
        return (scaled.astype(dtype, copy=False),)

    def terms_per_product(self, operand: Operand) -> list[int]:
        return [factor.width for factor in self.program.factors]

    @staticmethod
    def _compiled_sweep() -> Callable[..., None]:
        return sweeps.dense_sweep


@dataclass(frozen=True)
class SparseTiling(Tiling):
    # For very wide data, the features that occur. The sweep's look-up table covers those, and 0 for any other.
    features: Array | None
    group: int  # Columns are merged this many at a time, which never changes a result.

    def operand(self, X: Matrix, threads: ThreadGroup = ONE_THREAD) -> Operand:
        return self.operand_of(sparse_features(self.program, as_sparse(X, threads)))

    def operand_of(self, X: SparseRows) -> Operand:
        """X comes from `sparse_features`."""
        factors = self.program.factors
        sizes = np.zeros((X.shape[0] // len(factors), len(factors)))
        for k, factor in enumerate(factors):
            own = X.indptr[k * len(sizes) : (k + 1) * len(sizes) + 1]
            is_used = own[1:] > own[:-1]
            with np.errstate(over="ignore"):
                terms = factor.form.measure.size_terms(X.data[own[0] : own[-1]])
                sizes[is_used, k] = np.add.reduceat(terms, own[:-1][is_used] - own[0])
        return self.operand_with_sizes(X, sizes)

    def operand_with_sizes(self, X: SparseRows, sizes: Floats, squared_unit: float = 1.0) -> Operand:
        """The products of integer values are multiplied by `squared_unit`."""
        factors, starts, features, width = self.program.factors, X.indptr.astype(np.intp), X.indices, X.shape[1]
        counts = np.diff(starts).reshape(len(factors), -1)
        terms = sum(factor.form.measure.cost * int(own.sum()) for factor, own in zip(factors, counts, strict=True))
        cost = _COST_OF_NONZERO * terms / max(1, len(sizes)) + _COST_OF_FORMULA * len(factors)
        if self.features is not None:
            width = len(self.features) + 1
            positions = np.searchsorted(self.features, features)
            features = np.where(np.append(self.features, -1)[positions] == features, positions + 1, 0)
        most_lines = min(width, PANEL * int(counts.sum(axis=0).max(initial=0)))
        features = read_only(np.ascontiguousarray(features, np.int32))
        data = (starts, features, X.data, squared_unit, most_lines, sizes * self.program.size_weights)
        make_workspace = partial(sparse_workspace, self.program.room, width, most_lines, X.data.dtype == np.int32)
        return Operand(data, sizes, width, cost, make_workspace)

    def _column_data(self, operand: Operand, chosen: Indices, dtype: Any) -> tuple[Array, ...]:
        (starts, features, values, *_), size, stacked = operand.data, self.group, chosen
        if (factors := len(self.program.factors)) > 1:
            # Each factor's columns are padded to whole groups, so that no group holds two factors.
            padded = np.resize(chosen, len(chosen) + -len(chosen) % size)
            stacked = (padded + len(operand.sizes) * np.arange(factors)[:, None]).ravel()
        most = int((starts[stacked + 1] - starts[stacked]).sum())
        own = (np.zeros(1 - -len(stacked) // size, np.intp), np.empty(most, np.int32), np.empty((most, size), dtype))
        merge_rows(starts, features, values, stacked, *own)
        return own

    def quickest_order(self, operand: Operand, chosen: Indices, rows: int) -> Indices | slice:
        window = min(int(rows * operand.cost / _WORK_PER_CANDIDATE), _MOST_CANDIDATES)
        if self.group == 1 or window < GROUP:
            return slice(None)
        order, bits = np.arange(len(chosen)), np.zeros((len(chosen), min(-(-operand.width // 512), 4) * 8), np.uint64)
        order_for_merging(*operand.data[:2], chosen, window, bits, order)
        return order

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

    def terms_per_product(self, operand: Operand) -> Sequence[Array | int]:
        return list(np.diff(operand.data[0]).reshape(len(self.program.factors), -1))

    @staticmethod
    def _compiled_sweep() -> Callable[..., None]:
        return sweeps.sparse_sweep


def group_size(X: SparseRows) -> int:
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
    tiling = SparseTiling(program, np.unique(rows.indices) if is_very_wide(X) else None, group_size(rows))
    return tiling, tiling.operand_of(rows)


def dense_workspace(room: int, lines: int, coef: Array) -> tuple[Array, ...]:
    """One thread's last arguments to `dense_sweep`, with slack so that they can be aligned."""
    return np.zeros(room + (lines + 1) * PANEL, coef.dtype), np.zeros((len(coef) + 1) * PANEL)


def sparse_workspace(room: int, features: int, lines: int, is_integer: bool, coef: Array) -> tuple[Array, ...]:
    """The same for `sparse_sweep`, which itself clears the lines of the panel that it uses."""
    panel = np.empty((lines + 3) * PANEL, np.int32 if is_integer else coef.dtype)
    sums, line_of = np.zeros((len(coef) + 1) * PANEL), np.zeros(features, np.int32)
    return np.zeros(room + PANEL, coef.dtype), sums, panel, line_of, np.empty(lines + 2, np.int32)

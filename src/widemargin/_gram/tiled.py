"""The kernel matrix of a built-in kernel, computed on demand in cache-sized tiles.

A *sweep* (see `_compiled.sweeps`) is one pass over some rows that computes their kernel values against some columns.
It takes the rows a *panel* at a time, and a *tile* is one panel's values against a few columns.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._compiled import sweeps
from .._compiled.algebra import dot_rows
from .._compiled.rows import merge_rows
from .._compiled.tiles import GROUP, PANEL, SUM_ROUNDINGS
from .._core.arrays import Array, Floats, Indices, Matrix, spans, unit_rows
from .._core.threads import ThreadGroup, cached_property
from ..kernels import RBF, Cosine, Laplacian, Linear, Polynomial, Sigmoid
from ..kernels._choice import FittedKernel
from .base import Float32Gram, Gram
from .layout import as_dense, as_sparse, is_very_wide, read_only

# Expanding |x - z|^2 into products loses about gamma * |x|^2 units in the last place. Past this many,
# differences are summed directly.
LONGEST_EXPANDED = 3.5e4
# Direct differences need dense rows. Sparse data of up to this many cells is made dense for them.
_MOST_CELLS_TO_DENSIFY = 2**25
# Amounts of work, in multiply-adds: the least worth waking a thread for, and the most between two
# chances to answer Ctrl-C.
_WORK_PER_THREAD = 3e6
_WORK_PER_CHUNK = 4e9
_COST_OF_EXPONENTIAL = 16
_COST_OF_NONZERO = 2.0
# Sparse columns are merged while a group of them has no more than this many times the features of one.
_MOST_MERGED = 2.15

# The RBF kernel has two forms: GAUSSIAN, from dot products, and SQUARED_DECAY, from direct differences.
_FORMS = {
    Linear: sweeps.PRODUCT,
    Cosine: sweeps.PRODUCT,
    RBF: sweeps.GAUSSIAN,
    Laplacian: sweeps.ABSOLUTE_DECAY,
    Polynomial: sweeps.POLYNOMIAL,
    Sigmoid: sweeps.SIGMOID,
}
_NO_SLOTS = np.empty(0, np.intp)
_NO_NUMBERS = np.empty((0, 0))


@dataclass(frozen=True)
class Operand:
    """A data matrix, prepared as the rows of a sweep."""

    data: tuple[Any, ...]  # the sweep's first arguments
    lengths: Floats  # squared, after centring and scaling
    width: int
    cost: float
    make_workspace: Callable[[Array], tuple[Array, ...]]  # the sweep's last arguments, from its `coef`


@dataclass(frozen=True)
class Columns:
    """Some rows of an operand, prepared as the columns of a sweep."""

    data: tuple[Any, ...]
    count: int
    dtype: Any
    cost: float


@dataclass(frozen=True)
class Tiling(ABC):
    """A kernel's parameters, and the way to compute it on dense or on sparse data."""

    form: int
    gamma: float
    coef0: float
    degree: int
    scale: float
    unit_rows: bool

    @abstractmethod
    def operand(self, X: Matrix) -> Operand: ...

    @abstractmethod
    def columns(self, operand: Operand, chosen: Indices, dtype: Any) -> Columns: ...

    @abstractmethod
    def terms_per_product(self, operand: Operand, rows: Indices) -> Array | int:
        """The most non-zero terms in a dot product with each of these rows."""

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
        shape = None if self.form == sweeps.GAUSSIAN else (self.form, self.gamma, self.coef0, self.degree)
        arguments = (*operand.data, rows, *columns.data, shape, *outputs)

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
    centre: Floats

    def operand(self, X: Matrix) -> Operand:
        X = as_dense(unit_rows(X) if self.unit_rows else X)
        lengths = np.empty(len(X))
        with np.errstate(over="ignore"):
            for part in spans(len(X), 2**16 // X.shape[1]):
                scaled = X[part] - self.centre
                scaled *= self.scale
                scaled *= scaled
                lengths[part] = scaled.sum(axis=1)
        data = (read_only(X), self.centre, self.scale, -0.5 * lengths)
        width = X.shape[1]
        return Operand(data, lengths, width, width + _COST_OF_EXPONENTIAL, partial(dense_workspace, width))

    def columns(self, operand: Operand, chosen: Indices, dtype: Any) -> Columns:
        X, terms = operand.data[0], operand.data[-1]
        scaled = X.take(chosen, axis=0)
        scaled -= self.centre
        scaled *= self.scale
        return Columns((scaled.astype(dtype, copy=False), terms[chosen]), len(chosen), dtype, operand.cost)

    def terms_per_product(self, operand: Operand, rows: Indices) -> int:
        return len(self.centre)

    @staticmethod
    def _compiled_sweep() -> Callable[..., None]:
        return sweeps.dense_sweep


@dataclass(frozen=True)
class SparseTiling(Tiling):
    # For very wide data, the features that occur; the sweep's look-up table then covers only those.
    features: Array | None
    group: int  # Columns are merged this many at a time, which never changes a result.

    def operand(self, X: Matrix) -> Operand:
        X = as_sparse(X)
        X = unit_rows(X) if self.unit_rows else X
        starts, features, width = X.indptr.astype(np.intp), X.indices, X.shape[1]
        with np.errstate(over="ignore"):
            values = X.data * self.scale
            counts = np.diff(starts)
            lengths = np.zeros(len(counts))
            lengths[counts > 0] = np.add.reduceat(values * values, starts[:-1][counts > 0])
        if self.features is not None:
            width = len(self.features) + 1
            positions = np.searchsorted(self.features, features)
            features = np.where(np.append(self.features, -1)[positions] == features, positions, width - 1)
        most_lines = min(width, PANEL * int(counts.max(initial=0)))
        data = (starts, read_only(np.ascontiguousarray(features, np.int32)), values, most_lines, -0.5 * lengths)
        cost = _COST_OF_NONZERO * len(values) / max(1, len(counts)) + _COST_OF_EXPONENTIAL
        return Operand(data, lengths, width, cost, partial(sparse_workspace, width, most_lines))

    def columns(self, operand: Operand, chosen: Indices, dtype: Any) -> Columns:
        starts, features, values, *_, terms = operand.data
        most, size = int((starts[chosen + 1] - starts[chosen]).sum()), self.group
        own = (np.zeros(1 - -len(chosen) // size, np.intp), np.empty(most, np.int32), np.empty((most, size), dtype))
        merge_rows(starts, features, values, chosen, *own)
        return Columns((*own, terms[chosen]), len(chosen), dtype, operand.cost)

    def closeness(self, operand: Operand, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats:
        # Packing sparse rows into panels would cost ten times as much as these products.
        starts, features, values, _, terms = operand.data
        own, dense_row = slice(starts[centre[0]], starts[centre[0] + 1]), np.zeros((1, operand.width))
        dense_row[0, features[own]] = values[own]
        products = np.empty(len(rows))
        dot_rows(starts, features, read_only(values), rows, dense_row, products)
        return products + terms[rows]

    def terms_per_product(self, operand: Operand, rows: Indices) -> Array:
        starts = operand.data[0]
        return starts[rows + 1] - starts[rows]

    @staticmethod
    def _compiled_sweep() -> Callable[..., None]:
        return sweeps.sparse_sweep


def _group_size(X: Matrix) -> int:
    """How many sparse columns to merge, from how many features a sample of rows has in common."""
    rows = np.arange(0, X.shape[0], 1 + X.shape[0] // (8 * GROUP))
    features = [set(X.indices[X.indptr[row] : X.indptr[row + 1]].tolist()) for row in rows]
    merged = sum(len(set().union(*features[part])) for part in spans(len(rows), GROUP))
    return GROUP if GROUP * merged <= _MOST_MERGED * sum(map(len, features)) else 1


Tiled = tuple[Tiling, Operand]


def tile(kernel: FittedKernel, X: Matrix, may_expand: bool = True) -> Tiled | None:
    """Prepare a built-in kernel on data from `arrange`. With `may_expand`, RBF distances may come from dot products.

    Return None if the kernel needs direct differences and X is too large and sparse to be made dense.
    """
    kind = type(kernel)
    gamma = float(getattr(kernel, "gamma", 1.0))
    if kind not in _FORMS:
        raise TypeError(f"The kernel {kind.__name__} has no compiled form.")
    form = _FORMS[kind]
    scale = math.sqrt(2 * math.log2(math.e) * gamma) if kind is RBF else 1.0
    shape = (
        form,
        gamma,
        float(getattr(kernel, "coef0", 0.0)),
        int(getattr(kernel, "degree", 1)),
        scale,
        kind is Cosine,
    )

    if kind is not Laplacian and (may_expand or kind is not RBF):
        tiling: Tiling
        if sp.issparse(X):
            tiling = SparseTiling(*shape, np.unique(X.indices) if is_very_wide(X) else None, _group_size(X))
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                centre = X.sum(axis=0) / len(X) if kind is RBF else np.zeros(X.shape[1])
            tiling = DenseTiling(*shape, centre)
        operand = tiling.operand(X)
        if kind is not RBF or operand.lengths.max() <= 2 * math.log2(math.e) * LONGEST_EXPANDED:
            return tiling, operand
    if sp.issparse(X) and X.shape[0] * X.shape[1] > min(_MOST_CELLS_TO_DENSIFY, 100 * X.nnz):
        return None
    tiling = DenseTiling(*shape, np.zeros(X.shape[1]))
    if kind is RBF:
        tiling = replace(tiling, form=sweeps.SQUARED_DECAY, scale=1.0)
    return tiling, tiling.operand(X)


def dense_workspace(lines: int, coef: Array) -> tuple[Array, ...]:
    """One thread's last arguments to `dense_sweep`, with slack so that they can be aligned."""
    return np.zeros(sweeps.PANEL_START + (lines + 1) * PANEL, coef.dtype), np.zeros((len(coef) + 1) * PANEL)


def sparse_workspace(features: int, lines: int, coef: Array) -> tuple[Array, ...]:
    """The same for `sparse_sweep`, which itself clears the lines of the panel that it uses."""
    workspace = np.empty(sweeps.PANEL_START + (lines + 3) * PANEL, coef.dtype)
    workspace[: sweeps.PANEL_START + PANEL] = 0
    return workspace, np.zeros((len(coef) + 1) * PANEL), np.zeros(features, np.int32), np.empty(lines + 2, np.int32)


# Columns are swept in batches whose data stays in the outer caches.
_WORK_PER_BATCH = 2**19
# Past this scaled squared length, float32 kernel values have fewer than about four correct digits.
_LONGEST_IN_FLOAT32 = 4e3


class TiledGram(Gram):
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

    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, threads: ThreadGroup) -> None:
        for part in self._batches(len(columns)):
            batch = self._tiling.columns(self._operand, columns[part], self.dtype)
            self._tiling.fill(self._operand, rows, batch, store, slots[part], threads)

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
        for part in self._batches(len(columns)):
            batch = self._tiling.columns(self._operand, columns[part], self.dtype)
            self._tiling.add(self._operand, rows, batch, np.array([0, batch.count]), coef[:, part], out, threads)

    def closeness(self, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats | None:
        if self._tiling.form not in (sweeps.GAUSSIAN, sweeps.SQUARED_DECAY, sweeps.ABSOLUTE_DECAY):
            return None
        return self._tiling.closeness(self._operand, rows, centre, threads)

    @cached_property
    def roundings(self) -> Floats:
        if self._tiling.form == sweeps.GAUSSIAN:
            return 1 + self._operand.lengths
        # A power multiplies the relative error of its base by its degree.
        return np.full(len(self.lengths), float(max(1, self._tiling.degree)))

    def by_direct_distances(self) -> Gram | None:
        return self._by_direct_distances

    @cached_property
    def _by_direct_distances(self) -> Gram | None:
        tiled = self._retile() if self._retile and self._tiling.form == sweeps.GAUSSIAN else None
        return tiled and TiledGram(*tiled)

    def in_float32(self) -> Float32Gram | None:
        return self._in_float32

    @cached_property
    def _in_float32(self) -> Float32Gram | None:
        is_safe = self._tiling.form == sweeps.GAUSSIAN and self._operand.lengths.max() <= _LONGEST_IN_FLOAT32
        return Float32TiledGram(self._tiling, self._operand) if is_safe else None


# The line numbers below refer to the derivation in docs/solver.md, "The float32 error bound".
_UNIT_ROUNDOFF = 2.0**-24
# Line 4: the relative error of the compiled 2**x.
_ERROR_OF_EXP2 = 4 * _UNIT_ROUNDOFF
# Line 6: values below 2**-_TINY_EXPONENT get an absolute bound in place of a relative one.
_TINY_EXPONENT = 40
_ERROR_OF_TINY_VALUES = 2.0 ** (1 - _TINY_EXPONENT)
# Line 8: the relative error of a tile's sum, with two roundings to spare.
ERROR_OF_SUMS = (SUM_ROUNDINGS + 2) * _UNIT_ROUNDOFF
# Line 10: up to this typical error, the spare roundings cover the rounding of the bound's own sums.
_MOST_TYPICAL_ERROR = 1 / 16


class Float32TiledGram(TiledGram, Float32Gram):
    """The Gaussian kernel as 2**(x.z - |x|^2/2 - |z|^2/2) in float32, on scaled rows."""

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
        return error_bounds(relative, np.abs(magnitudes), total)

    def _relative_errors(self, rows: Indices) -> Floats:
        return float32_errors(self._tiling, self._operand, rows, self._operand.lengths.max())


def float32_errors(tiling: Tiling, operand: Operand, rows: Indices, longest: float) -> Floats:
    """Each row's r of line 7, against columns of squared length up to `longest`. It is at least 1 if there is none."""
    own = np.sqrt(operand.lengths[rows])
    other = np.minimum(np.sqrt(longest), own + np.sqrt(2.0 * _TINY_EXPONENT))  # line 6
    roundings = tiling.terms_per_product(operand, rows) + 3
    first_order = _UNIT_ROUNDOFF * (roundings * own * other + 1.5 * (own**2 + other**2))
    exponent_error = first_order / np.maximum(1 - roundings * _UNIT_ROUNDOFF, 1e-9)  # line 3
    # Any error above 1/2 gives no bound, so capping the exponent's loses nothing and avoids overflow.
    relative = np.expm1(np.log(2.0) * np.minimum(exponent_error, 0.75) + _ERROR_OF_EXP2)  # line 5
    return relative / (1 - relative)


def error_bounds(relative: Floats, magnitudes: Floats, total: float) -> Floats:
    """The form that lines 10 and 12 share. A row whose relative error is not below 1 has no bound."""
    return np.where(relative < 1, relative * magnitudes + _ERROR_OF_TINY_VALUES * total, np.inf)

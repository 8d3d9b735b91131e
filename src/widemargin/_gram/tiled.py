"""The kernel matrix of a built-in kernel, computed on demand by the compiled tiles."""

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
from .._compiled.sweeps import _PANEL_START
from .._compiled.tiles import GROUP, PANEL, SUM_ROUNDINGS
from .._core.arrays import Array, Floats, Indices, Matrix, spans, unit_rows
from .._core.threads import ThreadGroup, cached_property
from ..kernels import RBF, Cosine, Laplacian, Linear, Polynomial, Sigmoid
from ..kernels._choice import FittedKernel
from .base import Float32Gram, Gram
from .layout import as_dense, as_sparse, read_only

# Expanding |x - z|^2 into products loses about gamma * |x|^2 units in the last place. Past this many,
# differences are summed directly.
LONGEST_EXPANDED = 3.5e4
# Direct differences need dense rows. Sparse data is spread out for them up to this many cells.
_MOST_CELLS_TO_SPREAD = 2**25
# Amounts of work, in multiply-adds: the least worth waking a thread for, and the most between two
# chances to answer Ctrl-C.
_WORK_PER_THREAD = 3e6
_WORK_PER_STRETCH = 4e9
_COST_OF_EXPONENTIAL = 16
_COST_OF_NONZERO = 2.0
# Merging pays while a group has no more than this many times the features of one row.
_MOST_MERGED = 2.15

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
    """Rows ready to be swept."""

    data: tuple[Any, ...]  # the sweep's first arguments
    lengths: Floats  # squared, after centring and scaling
    width: int
    cost: float
    make_room: Callable[[Array], tuple[Array, ...]]  # the sweep's last arguments, from its `coef`


@dataclass(frozen=True)
class Columns:
    """Chosen rows of an operand, ready to be swept against."""

    data: tuple[Any, ...]
    count: int
    dtype: Any
    cost: float


@dataclass(frozen=True)
class Tiling(ABC):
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
        """How many roundings a dot product with each of these rows can meet."""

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
        sink = (bounds, np.ascontiguousarray(coef, columns.dtype), out, np.empty((0, 0), columns.dtype), _NO_SLOTS)
        self._sweep(operand, rows, columns, sink, threads)

    def closeness(self, operand: Operand, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats:
        """For a kernel that falls with distance, numbers in the order of its values against the one row in `centre`."""
        # In float32, all but the nearest rows would tie at zero.
        column, values = self.columns(operand, centre, np.float64), np.zeros((1, len(rows)))
        self.add(operand, rows, column, np.array([0, 1]), np.ones((1, 1)), values, threads)
        return values[0]

    def _sweep(
        self, operand: Operand, rows: Indices, columns: Columns, sink: tuple[Any, ...], threads: ThreadGroup
    ) -> None:
        shape = None if self.form == sweeps.GAUSSIAN else (self.form, self.gamma, self.coef0, self.degree)
        arguments = (*operand.data, rows, *columns.data, shape, *sink)

        def sweep(ticket: Indices, stop: int) -> None:
            self._compiled_sweep()(*arguments, ticket, stop, *operand.make_room(sink[1]))

        # Packing a row costs about as much as sweeping it against a few columns.
        row_work = (columns.count + 16) * columns.cost
        stretch = threads.size * PANEL * max(1, int(_WORK_PER_STRETCH / row_work / PANEL))
        for start in range(0, len(rows), stretch):
            stop = min(start + stretch, len(rows))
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
                moved = X[part] - self.centre
                moved *= self.scale
                moved *= moved
                lengths[part] = moved.sum(axis=1)
        data = (read_only(X), self.centre, self.scale, -0.5 * lengths)
        width = X.shape[1]
        return Operand(data, lengths, width, width + _COST_OF_EXPONENTIAL, partial(dense_room, width))

    def columns(self, operand: Operand, chosen: Indices, dtype: Any) -> Columns:
        X, terms = operand.data[0], operand.data[-1]
        moved = X.take(chosen, axis=0)
        moved -= self.centre
        moved *= self.scale
        return Columns((moved.astype(dtype, copy=False), terms[chosen]), len(chosen), dtype, operand.cost)

    def terms_per_product(self, operand: Operand, rows: Indices) -> int:
        return len(self.centre)

    @staticmethod
    def _compiled_sweep() -> Callable[..., None]:
        return sweeps.dense_sweep


@dataclass(frozen=True)
class SparseTiling(Tiling):
    # For very wide data, the features that occur; the sweep's table then has a line for those alone.
    features: Array | None
    group: int  # columns are merged this many at a time, which changes no bit of any sum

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
            places = np.searchsorted(self.features, features)
            features = np.where(np.append(self.features, -1)[places] == features, places, width - 1)
        most_lines = min(width, PANEL * int(counts.max(initial=0)))
        data = (starts, read_only(np.ascontiguousarray(features, np.int32)), values, most_lines, -0.5 * lengths)
        cost = _COST_OF_NONZERO * len(values) / max(1, len(counts)) + _COST_OF_EXPONENTIAL
        return Operand(data, lengths, width, cost, partial(sparse_room, width, most_lines))

    def columns(self, operand: Operand, chosen: Indices, dtype: Any) -> Columns:
        starts, features, values, *_, terms = operand.data
        most, size = int((starts[chosen + 1] - starts[chosen]).sum()), self.group
        own = (np.zeros(1 - -len(chosen) // size, np.intp), np.empty(most, np.int32), np.empty((most, size), dtype))
        merge_rows(starts, features, values, chosen, *own)
        return Columns((*own, terms[chosen]), len(chosen), dtype, operand.cost)

    def closeness(self, operand: Operand, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats:
        # Packing sparse rows into panels would cost ten times as much as these products.
        starts, features, values, _, terms = operand.data
        own, spread = slice(starts[centre[0]], starts[centre[0] + 1]), np.zeros((1, operand.width))
        spread[0, features[own]] = values[own]
        products = np.empty(len(rows))
        dot_rows(starts, features, read_only(values), rows, spread, products)
        return products + terms[rows]

    def terms_per_product(self, operand: Operand, rows: Indices) -> Array:
        starts = operand.data[0]
        return starts[rows + 1] - starts[rows]

    @staticmethod
    def _compiled_sweep() -> Callable[..., None]:
        return sweeps.sparse_sweep


def _group(X: Matrix) -> int:
    rows = np.arange(0, X.shape[0], 1 + X.shape[0] // (8 * GROUP))
    features = [set(X.indices[X.indptr[row] : X.indptr[row + 1]].tolist()) for row in rows]
    merged = sum(len(set().union(*features[part])) for part in spans(len(rows), GROUP))
    return GROUP if GROUP * merged <= _MOST_MERGED * sum(map(len, features)) else 1


Tiled = tuple[Tiling, Operand]


def tile(kernel: FittedKernel, X: Matrix, may_expand: bool = True) -> Tiled | None:
    """Prepare a built-in kernel on arranged data, or return None if the tiles cannot compute it exactly."""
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
            tiling = SparseTiling(*shape, np.unique(X.indices) if X.shape[1] > max(X.nnz, 2**16) else None, _group(X))
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                centre = X.sum(axis=0) / len(X) if kind is RBF else np.zeros(X.shape[1])
            tiling = DenseTiling(*shape, centre)
        operand = tiling.operand(X)
        if kind is not RBF or operand.lengths.max() <= 2 * math.log2(math.e) * LONGEST_EXPANDED:
            return tiling, operand
    if sp.issparse(X) and X.shape[0] * X.shape[1] > min(_MOST_CELLS_TO_SPREAD, 100 * X.nnz):
        return None
    tiling = DenseTiling(*shape, np.zeros(X.shape[1]))
    if kind is RBF:
        tiling = replace(tiling, form=sweeps.SQUARED_DECAY, scale=1.0)
    return tiling, tiling.operand(X)


def dense_room(lines: int, coef: Array) -> tuple[Array, ...]:
    """One thread's last arguments to `dense_sweep`, with slack so that they can be aligned."""
    return np.zeros(_PANEL_START + (lines + 1) * PANEL, coef.dtype), np.zeros((len(coef) + 1) * PANEL)


def sparse_room(features: int, lines: int, coef: Array) -> tuple[Array, ...]:
    """The same for `sparse_sweep`, which clears the few lines that it comes to use."""
    room = np.empty(_PANEL_START + (lines + 3) * PANEL, coef.dtype)
    room[: _PANEL_START + PANEL] = 0
    return room, np.zeros((len(coef) + 1) * PANEL), np.zeros(features, np.int32), np.empty(lines + 2, np.int32)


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
    is_compiled = is_cheap = True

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
        return 1 + self._operand.lengths if self._tiling.form == sweeps.GAUSSIAN else np.ones(len(self.lengths))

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


class Float32TiledGram(TiledGram, Float32Gram):
    """The Gaussian kernel as 2**(x.z - |x|^2/2 - |z|^2/2) in float32, on scaled rows."""

    @cached_property
    def _typical_error(self) -> float:
        rows = np.arange(0, len(self.lengths), 1 + len(self.lengths) // 256)
        return max(float(np.median(self._relative_errors(rows))), ERROR_OF_SUMS)

    @property
    def movement_weight(self) -> float:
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

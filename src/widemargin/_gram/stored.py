"""A kernel matrix that is computed once and held whole, for the many problems of a batch."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from .._compiled import stored, sweeps
from .._core.arrays import EPSILON, Array, Floats, Indices, Samples, count_rows, spans, squared_lengths
from .._core.threads import ThreadGroup
from ..kernels import Linear
from ..kernels._choice import FittedKernel
from ..kernels._form import FORMULAS, CompiledForm
from ..kernels._normal_form import elementary_parts
from .active import add_stored_columns
from .base import Gram, aligned, lengths_from, padded_width
from .layout import read_only
from .program import parameters_of
from .tiled import TiledGram
from .tiling import LONGEST_EXPANDED, tile

_VALUES_PER_BATCH = 2**17
# Below this share of all rows, picking their values out is quicker than reading whole columns.
_PICKED_BELOW = 0.15
# A precomputed matrix counts as symmetric if it is so to within this share of its diagonal, as rounding leaves it.
_MOST_ASYMMETRY = 8 * EPSILON


class StoredGram(Gram):
    """The values of some training `rows` against each other: K[a, b] is store[slots[b], slots[a]]."""

    cost = 8.0
    gains_from_cache = False

    def __init__(self, store: Array, rows: Indices, slots: Indices, source: Gram | None) -> None:
        self.store, self.slots, self._source = read_only(store), slots, source
        if isinstance(source, TiledGram):
            self.lengths, self.roundings = source.lengths, source.roundings
        else:
            self.lengths = np.zeros(len(slots))
            self.lengths[rows] = lengths_from(store.diagonal())

    @classmethod
    def of(cls, gram: Gram, rows: Indices, row_count: int, threads: ThreadGroup) -> "StoredGram":
        return cls(gram.block(rows, threads), rows, _slots_of(rows, row_count), gram)

    def by_direct_distances(self) -> Gram | None:
        return self._source and self._source.by_direct_distances()

    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, threads: ThreadGroup) -> None:
        places = (self.slots[columns], self.slots[rows])
        work = partial(stored.gather_stored, self.store, *places, store, slots, np.zeros(1, np.intp))
        threads.share(work, len(rows) * len(columns) // _VALUES_PER_BATCH)

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
        if len(rows) >= _PICKED_BELOW * len(self.store):
            out += _weighted_sums(self.store, self.slots[columns], coef, len(self.store), threads)[:, self.slots[rows]]
            return
        for part in spans(len(columns), _VALUES_PER_BATCH // max(1, len(rows))):
            slots = np.arange(part.stop - part.start)
            picked = self.new_store(len(slots), len(rows))
            self.fill(rows, columns[part], picked, slots, threads)
            out += _weighted_sums(read_only(picked), slots, coef[:, part], len(rows), threads)


def _slots_of(rows: Indices, row_count: int) -> Indices:
    slots = np.zeros(row_count, np.intp)
    slots[rows] = np.arange(len(rows))
    return slots


def as_store(X: Floats, threads: ThreadGroup) -> Floats | None:
    """A precomputed matrix as a store, if that needs no copy: a store holds the transpose."""
    if X.flags.f_contiguous:
        return X.T
    if not X.flags.c_contiguous:
        return None
    scan, found = partial(stored.largest_asymmetry, read_only(X), np.zeros(1, np.intp)), list[float]()
    threads.share(lambda: found.append(scan()), X.size // (2 * _VALUES_PER_BATCH))
    return X if max(found) <= _MOST_ASYMMETRY * float(np.abs(X.diagonal()).max()) else None


def _weighted_sums(store: Array, slots: Indices, coef: Floats, rows: int, threads: ThreadGroup) -> Floats:
    sums = np.zeros((len(coef), rows))
    add_stored_columns(store, slots, coef, sums, threads)
    return sums


def matrices_that_fit(rows: int, cache_bytes: float) -> int:
    return int(cache_bytes // (8 * rows * padded_width(rows)))


class SharedStore:
    """A few kernel matrices at a time on the same `rows` of X, for kernels that differ only in gamma.

    With `keeps_products`, the rows' dot products are kept beside them. They also give the rows' distances, and each
    matrix is made from them.
    """

    def __init__(self, X: Samples, rows: Indices, keeps_products: bool, threads: ThreadGroup) -> None:
        self._X, self._rows, self._keeps_products, self._threads = X, rows, keeps_products, threads
        self._slots = _slots_of(rows, count_rows(X))
        self._stores: dict[int, Array] = {}
        self._products: Array | None = None
        self._squares = np.empty(0)

    def load(self, place: int, kernel: FittedKernel, gram: Gram) -> StoredGram:
        """`gram`, stored. This overwrites the matrix that was last loaded in that place."""
        rows = self._rows
        if (store := self._stores.get(place)) is None:
            store = self._stores[place] = aligned(len(rows), padded_width(len(rows)), np.float64, np.empty)
        form = kernel._compiled_form(may_expand=False) if elementary_parts(kernel) == [kernel] else None
        if form is None or (products := self._products_for(form)) is None:
            gram.fill(rows, rows, store, np.arange(len(rows)), self._threads)
        else:
            formula = (FORMULAS.index(form.formula), np.array(parameters_of(form.parameters)))
            work = partial(sweeps.apply_to_stored, products, self._squares, *formula, store, np.zeros(1, np.intp))
            self._threads.share(work, store.size // _VALUES_PER_BATCH)
        return StoredGram(store, rows, self._slots, gram)

    def _products_for(self, form: CompiledForm) -> Array | None:
        """The dot products, or None if they are not kept or would lose too many digits."""
        if not (self._keeps_products and form.suits_stored_products):
            return None
        if self._products is None:
            X = self._X[self._rows]
            if form.measure.is_distance and not sp.issparse(X):
                X -= X.mean(axis=0)
            tiled = tile(Linear(), X)
            assert tiled is not None
            self._products = TiledGram(*tiled).block(np.arange(X.shape[0]), self._threads)
            if form.measure.is_distance:
                self._squares = np.pad(squared_lengths(X), (0, self._products.shape[1] - X.shape[0]))
        return self._products if form.parameters[0] * self._squares.max(initial=0.0) <= LONGEST_EXPANDED else None

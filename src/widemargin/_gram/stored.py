"""A kernel matrix that is computed once and held whole, for the many fits of a search."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from .._compiled import stored
from .._core.arrays import Array, Floats, Indices, Matrix, spans, squared_lengths
from .._core.threads import Team
from ..kernels import RBF, Linear, Polynomial, Sigmoid
from ..kernels._choice import FittedKernel
from .active import cache_bytes_wanted
from .base import Gram, padded_width
from .tiled import LONGEST_EXPANDED, TiledGram, tile

_VALUES_PER_BATCH = 2**17
# Below this share of all rows, picking their values out is quicker than reading whole columns.
_PICKED_BELOW = 0.15


class StoredGram(Gram):
    """Reads `store`, laid out as `Gram.block` gives it."""

    cost = 8.0
    gains_from_cache = False
    is_compiled = True

    def __init__(self, store: Array, source: Gram) -> None:
        self.store, self._source = store, source
        self.lengths, self.roundings = source.lengths, source.roundings

    def sharper(self) -> Gram | None:
        return self._source.sharper()

    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, team: Team) -> None:
        work = partial(stored.gather_stored, self.store, columns, rows, store, slots, np.zeros(1, np.intp))
        team.share(work, len(rows) * len(columns) // _VALUES_PER_BATCH)

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, team: Team) -> None:
        if len(rows) >= _PICKED_BELOW * len(self.store):
            out += _weighted_sums(self.store, columns, coef, len(self.store), team)[:, rows]
            return
        for part in spans(len(columns), _VALUES_PER_BATCH // max(1, len(rows))):
            slots = np.arange(part.stop - part.start)
            picked = self.new_store(len(slots), len(rows))
            self.fill(rows, columns[part], picked, slots, team)
            out += _weighted_sums(picked, slots, coef[:, part], len(rows), team)


def _weighted_sums(store: Array, slots: Indices, coef: Floats, rows: int, team: Team) -> Floats:
    count, sums = stored.padded_count(len(slots)), np.zeros((len(coef), rows))
    padded, weights = np.zeros(count, np.intp), np.zeros((len(coef), count))
    padded[: len(slots)], weights[:, : len(slots)] = slots, coef
    work = partial(stored.add_stored, store, padded, weights, sums, np.zeros(1, np.intp))
    team.share(work, count * rows // (2 * _VALUES_PER_BATCH))
    return sums


def matrices_that_fit(gram: Gram, cache_bytes: float) -> int:
    """How many whole matrices to keep: none where values are quicker to compute than to read."""
    count = len(gram.lengths)
    if not cache_bytes_wanted(gram, count, cache_bytes):
        return 0
    return int(cache_bytes // (8 * count * padded_width(count)))


class SharedStore:
    """One kernel matrix at a time, for kernels on X that differ only in gamma.

    With `keeps_products`, the rows' dot products are kept beside it, and each matrix is made from them.
    """

    def __init__(self, X: Matrix, keeps_products: bool, team: Team) -> None:
        self._X, self._keeps_products, self._team = X, keeps_products, team
        self._store: Array | None = None
        self._products: Array | None = None
        self._squares = np.empty(0)

    def load(self, kernel: FittedKernel, gram: Gram) -> StoredGram:
        """`gram`, stored. This overwrites the matrix that was loaded before."""
        rows = np.arange(len(gram.lengths))
        store = self._store = gram.new_store(len(rows), len(rows)) if self._store is None else self._store
        if (convert := self._converter(kernel)) is None:
            gram.fill(rows, rows, store, rows, self._team)
        else:
            parts = spans(len(rows), _VALUES_PER_BATCH // len(rows))
            self._team.map(lambda part, _: convert(part, store[part, : len(rows)]), parts, self._team.size)
        return StoredGram(store, gram)

    def _converter(self, kernel: FittedKernel) -> Callable[[slice, Array], None] | None:
        """What writes some columns of the kernel matrix from the products, if they give it exactly."""
        if not (self._keeps_products and type(kernel) in (RBF, Polynomial, Sigmoid)):
            return None
        if self._products is None:
            X = self._X - self._X.mean(axis=0) if type(kernel) is RBF and not sp.issparse(self._X) else self._X
            tiled = tile(Linear(), X)
            assert tiled is not None
            self._squares = squared_lengths(X)
            self._products = TiledGram(*tiled).block(np.arange(X.shape[0]), self._team)[:, : X.shape[0]]
        products, squares = self._products, self._squares
        if type(kernel) is RBF and not kernel.gamma * squares.max() <= LONGEST_EXPANDED:
            return None

        def gaussian(part: slice, out: Array) -> None:
            exponents = 2 * products[part]
            exponents -= squares[part, None] + squares
            exponents *= kernel.gamma
            # The floor keeps later products clear of subnormal numbers, which are slow.
            np.exp(np.clip(exponents, -600.0, 0.0, out=exponents), out=out)

        def of_product(part: slice, out: Array) -> None:
            argument = kernel.gamma * products[part] + kernel.coef0
            out[:] = np.tanh(argument) if type(kernel) is Sigmoid else argument**kernel.degree

        return gaussian if type(kernel) is RBF else of_product

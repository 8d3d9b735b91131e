"""A kernel matrix that is computed once and held whole, for the many fits of a search."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from .._compiled import stored, sweeps
from .._core.arrays import Array, Floats, Indices, Matrix, spans, squared_lengths
from .._core.threads import ThreadGroup
from ..kernels import RBF, Linear, Polynomial, Sigmoid
from ..kernels._choice import FittedKernel
from .active import add_stored_columns, cache_bytes_wanted
from .base import Gram, padded_width
from .tiled import LONGEST_EXPANDED, TiledGram, tile

_VALUES_PER_BATCH = 2**17
# Below this share of all rows, picking their values out is quicker than reading whole columns.
_PICKED_BELOW = 0.15
_FORMS_OF_ARGUMENTS = {RBF: sweeps.SQUARED_DECAY, Polynomial: sweeps.POLYNOMIAL, Sigmoid: sweeps.SIGMOID}


class StoredGram(Gram):
    """Reads `store`, laid out as `Gram.block` gives it."""

    cost = 8.0
    gains_from_cache = False
    is_compiled = is_cheap = True

    def __init__(self, store: Array, source: Gram) -> None:
        self.store, self._source = store, source
        self.lengths, self.roundings = source.lengths, source.roundings

    def by_direct_distances(self) -> Gram | None:
        return self._source.by_direct_distances()

    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, threads: ThreadGroup) -> None:
        work = partial(stored.gather_stored, self.store, columns, rows, store, slots, np.zeros(1, np.intp))
        threads.share(work, len(rows) * len(columns) // _VALUES_PER_BATCH)

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
        if len(rows) >= _PICKED_BELOW * len(self.store):
            out += _weighted_sums(self.store, columns, coef, len(self.store), threads)[:, rows]
            return
        for part in spans(len(columns), _VALUES_PER_BATCH // max(1, len(rows))):
            slots = np.arange(part.stop - part.start)
            picked = self.new_store(len(slots), len(rows))
            self.fill(rows, columns[part], picked, slots, threads)
            out += _weighted_sums(picked, slots, coef[:, part], len(rows), threads)


def _weighted_sums(store: Array, slots: Indices, coef: Floats, rows: int, threads: ThreadGroup) -> Floats:
    sums = np.zeros((len(coef), rows))
    add_stored_columns(store, slots, coef, sums, threads)
    return sums


def matrices_that_fit(gram: Gram, cache_bytes: float) -> int:
    """How many whole matrices to keep: none where values are quicker to compute than to read."""
    count = len(gram.lengths)
    if not cache_bytes_wanted(gram, count, cache_bytes):
        return 0
    return int(cache_bytes // (8 * count * padded_width(count)))


class SharedStore:
    """One kernel matrix at a time, for kernels on X that differ only in gamma.

    With `keeps_arguments`, the rows' dot products or squared distances are kept beside it, and each matrix is made
    from them.
    """

    def __init__(self, X: Matrix, keeps_arguments: bool, threads: ThreadGroup) -> None:
        self._X, self._keeps_arguments, self._threads = X, keeps_arguments, threads
        self._store: Array | None = None
        self._arguments: Array | None = None
        self._longest = 0.0

    def load(self, kernel: FittedKernel, gram: Gram) -> StoredGram:
        """Compute and store all of `gram`. This overwrites the matrix that was loaded before."""
        rows = np.arange(len(gram.lengths))
        store = self._store = gram.new_store(len(rows), len(rows)) if self._store is None else self._store
        if (arguments := self._arguments_of(kernel)) is None:
            gram.fill(rows, rows, store, rows, self._threads)
        else:
            form = _FORMS_OF_ARGUMENTS[type(kernel)]
            shape = (form, float(kernel.gamma), float(getattr(kernel, "coef0", 0)), int(getattr(kernel, "degree", 1)))
            work = partial(sweeps.apply_to_stored, arguments, shape, store, np.zeros(1, np.intp))
            self._threads.share(work, store.size // _VALUES_PER_BATCH)
        return StoredGram(store, gram)

    def _arguments_of(self, kernel: FittedKernel) -> Array | None:
        """The dot products or squared distances, or None if they are not kept or would lose too many digits."""
        if not (self._keeps_arguments and type(kernel) in _FORMS_OF_ARGUMENTS):
            return None
        if self._arguments is None:
            X = self._X - self._X.mean(axis=0) if type(kernel) is RBF and not sp.issparse(self._X) else self._X
            tiled = tile(Linear(), X)
            assert tiled is not None
            self._arguments = TiledGram(*tiled).block(np.arange(X.shape[0]), self._threads)
            if type(kernel) is RBF:
                squares, distances = squared_lengths(X), self._arguments[:, : X.shape[0]]
                distances *= -2.0
                for part in spans(len(squares), _VALUES_PER_BATCH // len(squares)):
                    np.maximum(distances[part] + (squares[part, None] + squares), 0.0, out=distances[part])
                self._longest = float(squares.max())
        return self._arguments if kernel.gamma * self._longest <= LONGEST_EXPANDED else None

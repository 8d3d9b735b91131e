"""The kernel matrix of the rows that a solver is still working on, with or without a cache of columns."""

from functools import partial

import numpy as np

from .._compiled import stored
from .._core.arrays import Array, Floats, Indices, spans
from .._core.threads import ThreadGroup
from .base import Gram, aligned, padded_width

# Reading a cached value takes about as long as this many multiply-adds.
_COST_OF_READING = 8.0
# Picking scattered values costs this much for each one in the processor's cache lines that hold them.
_COST_OF_GATHERING, _VALUES_PER_LINE = 16.0, 16
# Writing a value takes far longer, so values that cost less than this to compute are not cached.
_CHEAPEST_CACHED = 56.0
_FEWEST_SLOTS = 32
_VALUES_PER_THREAD = 2**18


class ActiveGram:
    """Computes each value when it is needed. Rows and columns are given as positions in `rows`."""

    def __init__(self, gram: Gram, rows: Indices, threads: ThreadGroup) -> None:
        self.gram, self.rows, self.threads = gram, rows, threads

    def block(self, positions: Indices) -> Array:
        return self.gram.block(self.rows[positions], self.threads)

    def add(self, positions: Indices, coef: Floats, out: Floats) -> None:
        """out += coef @ K[positions, :]"""
        self.gram.add(self.rows, self.rows[positions], coef, out, self.threads)

    def shrinking_pays(self, free_count: int) -> bool:
        return True

    def keep(self, positions: Indices) -> None:
        """Drop all other rows."""
        self.rows = self.rows[positions]


class CachedGram(ActiveGram):
    """Keeps the most recently used columns, like LIBSVM's kernel cache. A slot is the memory for one column."""

    def __init__(self, gram: Gram, rows: Indices, threads: ThreadGroup, values: int) -> None:
        super().__init__(gram, rows, threads)
        # Pages that are never written cost no memory.
        self._memory = aligned(1, values, gram.dtype)[0]
        self._clock = 0
        self._lay_out(np.empty(0, np.intp), np.empty(0, np.intp))

    def _lay_out(self, owners: Indices, last_used: Indices) -> None:
        """Divide the memory into slots as long as `rows`. The first slots already hold the columns `owners`."""
        width = padded_width(len(self.rows))
        capacity = min(len(self.rows), len(self._memory) // width)
        self._store = self._memory[: capacity * width].reshape(capacity, width)
        self._owner, self._last_used = np.full(capacity, -1), np.zeros(capacity, np.intp)
        self._owner[: len(owners)], self._last_used[: len(owners)] = owners, last_used
        self._slot = np.full(len(self.rows), -1)
        self._slot[owners] = np.arange(len(owners))
        self._filled, self._reads, self._has_evicted = len(owners), 0, False

    def _fetch(self, positions: Indices) -> Indices:
        """The slots of these distinct columns, computing those that are missing."""
        self._clock += 1
        slots = self._slot[positions]
        self._last_used[slots[slots >= 0]] = self._clock
        missing = positions[slots < 0]
        if not len(missing):
            return slots
        if self._filled + len(missing) <= len(self._owner):
            vacant = np.arange(self._filled, self._filled + len(missing))
        else:
            vacant = np.argsort(self._last_used, kind="stable")[: len(missing)]
            evicted = self._owner[vacant]
            self._slot[evicted[evicted >= 0]] = -1
            self._has_evicted = True
        self._filled = min(self._filled + len(missing), len(self._owner))
        self._owner[vacant], self._slot[missing], self._last_used[vacant] = missing, vacant, self._clock
        self.gram.fill(self.rows, self.rows[missing], self._store, vacant, self.threads)
        return self._slot[positions]

    def block(self, positions: Indices) -> Array:
        if self.gram.cost * len(positions) < _COST_OF_GATHERING * min(
            len(self.rows), _VALUES_PER_LINE * len(positions)
        ):
            return super().block(positions)
        block, slots = self.gram.new_store(len(positions), len(positions)), self._slot[positions]
        cached, missing = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        gather = partial(
            stored.gather_stored, self._store, slots[cached], positions, block, cached, np.zeros(1, np.intp)
        )
        self.threads.share(gather, 8 * len(cached) * len(positions) // _VALUES_PER_THREAD)
        self.gram.fill(self.rows[positions], self.rows[positions[missing]], block, missing, self.threads)
        return block

    def add(self, positions: Indices, coef: Floats, out: Floats) -> None:
        self._reads += len(positions)
        for part in spans(len(positions), len(self._owner)):
            add_stored_columns(self._store, self._fetch(positions[part]), coef[:, part], out, self.threads)

    def shrinking_pays(self, free_count: int) -> bool:
        """A shrunk row loses its cached values, so restoring it computes the free variables' columns again.

        Shrinking therefore pays only once reading the rows has cost as much as that, or the cache is full.
        """
        return self._has_evicted or self._reads * _COST_OF_READING > free_count * self.gram.cost

    def keep(self, positions: Indices) -> None:
        old_store, old_slots, old_use = self._store, self._slot[positions], self._last_used
        owners = np.flatnonzero(old_slots >= 0)
        owners = owners[np.argsort(old_slots[owners])]
        super().keep(positions)
        self._lay_out(owners, old_use[old_slots[owners]])
        stored.gather_stored(
            old_store, old_slots[owners], positions, self._store, np.arange(len(owners)), np.zeros(1, np.intp)
        )


def add_stored_columns(store: Array, slots: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
    """out += coef @ store[slots], summed in float64."""
    count, padded_count = len(slots), stored.padded_count(len(slots))
    padded, weights = np.empty(padded_count, np.intp), np.zeros((len(coef), padded_count))
    # The padding repeats a slot that has been written, since any other could hold NaN.
    padded[:count], padded[count:], weights[:, :count] = slots, slots[:1], coef
    work = partial(stored.add_stored, store, padded, weights, out, np.zeros(1, np.intp))
    threads.share(work, count * out.shape[1] // _VALUES_PER_THREAD)


def is_costly(gram: Gram) -> bool:
    """Whether its values take longer to compute than to cache."""
    return gram.cost >= _CHEAPEST_CACHED and gram.gains_from_cache


def cache_bytes_wanted(gram: Gram, rows: int, cache_bytes: float) -> int:
    """The most memory that `activate` will take for this many rows."""
    if not is_costly(gram):
        return 0
    return int(min(cache_bytes, rows * padded_width(rows) * np.dtype(gram.dtype).itemsize))


def activate(gram: Gram, rows: Indices, cache_bytes: float, threads: ThreadGroup) -> ActiveGram:
    """The matrix of these rows, with a cache if its values are costly and enough columns fit."""
    values = cache_bytes_wanted(gram, len(rows), cache_bytes) // np.dtype(gram.dtype).itemsize
    if values < _FEWEST_SLOTS * padded_width(len(rows)):
        return ActiveGram(gram, rows, threads)
    return CachedGram(gram, rows, threads, values)

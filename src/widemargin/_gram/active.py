"""The kernel matrix of the rows that a solver is still working on, with or without a cache of columns."""

from functools import partial

import numpy as np

from .._compiled import stored
from .._core.arrays import Array, Floats, Indices, spans
from .._core.threads import ThreadGroup
from .base import Gram, aligned, padded_width

# Reading a cached value takes about as long as this many multiply-adds, and first writing it far longer.
_COST_OF_READING = 8.0
_CHEAPEST_CACHED = 56.0
_FEWEST_SLOTS = 32
_VALUES_PER_THREAD = 2**18


class ActiveGram:
    """Computes each value when it is needed. Rows and columns are named by their place in `rows`."""

    def __init__(self, gram: Gram, rows: Indices, threads: ThreadGroup) -> None:
        self.gram, self.rows, self.threads = gram, rows, threads

    def block(self, places: Indices) -> Array:
        return self.gram.block(self.rows[places], self.threads)

    def add(self, places: Indices, coef: Floats, out: Floats) -> None:
        """out += coef @ K[places, :]"""
        self.gram.add(self.rows, self.rows[places], coef, out, self.threads)

    def shrinking_pays(self, free_count: int) -> bool:
        return True

    def keep(self, places: Indices) -> None:
        """Drop all other rows."""
        self.rows = self.rows[places]


class CachedGram(ActiveGram):
    """Keeps the most recently used columns."""

    def __init__(self, gram: Gram, rows: Indices, threads: ThreadGroup, values: int) -> None:
        super().__init__(gram, rows, threads)
        # Pages that are never written cost no memory.
        self._memory = aligned(1, values, gram.dtype)[0]
        self._clock = 0
        self._lay_out(np.empty(0, np.intp), np.empty(0, np.intp))

    def _lay_out(self, owners: Indices, last_used: Indices) -> None:
        """Cut the memory into columns as long as `rows`, the first of which belong to `owners`."""
        width = padded_width(len(self.rows))
        capacity = min(len(self.rows), len(self._memory) // width)
        self._store = self._memory[: capacity * width].reshape(capacity, width)
        self._owner, self._last_used = np.full(capacity, -1), np.zeros(capacity, np.intp)
        self._owner[: len(owners)], self._last_used[: len(owners)] = owners, last_used
        self._slot = np.full(len(self.rows), -1)
        self._slot[owners] = np.arange(len(owners))
        self._filled, self._reads, self._has_evicted = len(owners), 0, False

    def _fetch(self, places: Indices) -> Indices:
        """The slots of these distinct columns, computing those that are missing."""
        self._clock += 1
        slots = self._slot[places]
        self._last_used[slots[slots >= 0]] = self._clock
        missing = places[slots < 0]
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
        return self._slot[places]

    def block(self, places: Indices) -> Array:
        block, slots = self.gram.new_store(len(places), len(places)), self._slot[places]
        cached, missing = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        gather = partial(stored.gather_stored, self._store, slots[cached], places, block, cached, np.zeros(1, np.intp))
        self.threads.share(gather, 8 * len(cached) * len(places) // _VALUES_PER_THREAD)
        self.gram.fill(self.rows[places], self.rows[places[missing]], block, missing, self.threads)
        return block

    def add(self, places: Indices, coef: Floats, out: Floats) -> None:
        self._reads += len(places)
        for part in spans(len(places), len(self._owner)):
            count = part.stop - part.start
            slots, weights = (
                np.empty(stored.padded_count(count), np.intp),
                np.zeros((len(coef), stored.padded_count(count))),
            )
            slots[:count], weights[:, :count] = self._fetch(places[part]), coef[:, part]
            slots[count:] = slots[0]
            work = partial(stored.add_stored, self._store, slots, weights, out, np.zeros(1, np.intp))
            self.threads.share(work, count * len(self.rows) // _VALUES_PER_THREAD)

    def shrinking_pays(self, free_count: int) -> bool:
        """A dropped row loses its cached values, and must compute the free columns again to catch up.

        So rows are dropped only once reading them has cost as much as that, or room has run out.
        """
        return self._has_evicted or self._reads * _COST_OF_READING > free_count * self.gram.cost

    def keep(self, places: Indices) -> None:
        old_store, old_slots, old_use = self._store, self._slot[places], self._last_used
        owners = np.flatnonzero(old_slots >= 0)
        owners = owners[np.argsort(old_slots[owners])]
        super().keep(places)
        self._lay_out(owners, old_use[old_slots[owners]])
        stored.gather_stored(
            old_store, old_slots[owners], places, self._store, np.arange(len(owners)), np.zeros(1, np.intp)
        )


def cache_bytes_wanted(gram: Gram, rows: int, cache_bytes: float) -> int:
    """The most memory that `activate` will take for this many rows."""
    if gram.cost < _CHEAPEST_CACHED or not gram.gains_from_cache:
        return 0
    return int(min(cache_bytes, rows * padded_width(rows) * np.dtype(gram.dtype).itemsize))


def activate(gram: Gram, rows: Indices, cache_bytes: float, threads: ThreadGroup) -> ActiveGram:
    values = cache_bytes_wanted(gram, len(rows), cache_bytes) // np.dtype(gram.dtype).itemsize
    if values < _FEWEST_SLOTS * padded_width(len(rows)):
        return ActiveGram(gram, rows, threads)
    return CachedGram(gram, rows, threads, values)

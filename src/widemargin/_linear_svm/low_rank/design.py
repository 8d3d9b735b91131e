"""Rows of Nystroem features for a linear solver, which are never held all at once.

Rows are cut into blocks. As many blocks as fit keep their kernel values against the landmarks in memory. The others
are computed anew for each use or, where that costs more than reading them, kept in a temporary file.
"""

import tempfile
import threading
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

from ..._core.arrays import Floats, Indices, Samples, count_rows, slice_rows, spans, take_rows
from ..._core.threads import ThreadGroup
from ..._gram.design import Design
from ...kernels._choice import Precomputed, is_builtin
from .landmarks import Landmarks, strips

_VALUES_PER_BLOCK = 2**20
# Reading a value back from a file takes about as long as this many multiply-adds.
_CHEAPEST_SPILLED = 100.0


class LowRankDesign(Design):
    def __init__(self, X: Samples, landmarks: Landmarks, cache_bytes: float) -> None:
        self.X, self.landmarks, self._cache_bytes = X, landmarks, cache_bytes
        rank = len(landmarks.numbers)
        self.centre = np.zeros(rank)
        self._size = int(np.clip(cache_bytes / 64 / rank, 64, max(64, _VALUES_PER_BLOCK // rank)))
        self._blocks = spans(count_rows(X), self._size)
        self._most_held = int(cache_bytes // (8 * self._size * (rank + 64)))
        is_given = isinstance(landmarks.kernel, Precomputed)
        self._spills = landmarks.cost >= _CHEAPEST_SPILLED and not is_given
        # Nothing says that a user's function may be called from two threads.
        self._is_thread_safe = is_builtin(landmarks.kernel) or is_given
        self._held: dict[int, Floats] = {}
        self._spilled: dict[int, int] = {}  # where each block starts in the file
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return LowRankDesign, (self.X, self.landmarks, self._cache_bytes)

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()

    def _stored(self, block: int, threads: ThreadGroup) -> Floats | None:
        """A block's kernel values, if they are kept."""
        rows, rank = self._blocks[block], len(self.centre)
        if block < self._most_held:
            if block not in self._held:
                self._held[block] = self.landmarks.values(slice_rows(self.X, rows), threads)
            return self._held[block]
        if not self._spills:
            return None
        fresh = None if block in self._spilled else self.landmarks.values(slice_rows(self.X, rows), threads)
        with self._lock:
            self._file = self._file or tempfile.TemporaryFile(prefix="widemargin-")  # noqa: SIM115
            if fresh is not None:
                start = self._file.seek(0, 2)
                self._file.write(np.ascontiguousarray(fresh).data)
                self._file.flush()
                self._spilled[block] = start
                return fresh
            # Mapped a block at a time, so that its pages leave this process's memory after use.
            return np.memmap(self._file, np.float64, "r", self._spilled[block], (rows.stop - rows.start, rank))

    def _values(self, rows: Indices, threads: ThreadGroup) -> Floats:
        """A fresh array of the kernel values of these rising rows."""
        values = np.empty((len(rows), len(self.centre)))
        kept = len(rows) if self._spills else rows.searchsorted(self._most_held * self._size)
        blocks, starts = np.unique(rows[:kept] // self._size, return_index=True)
        for block, start, stop in zip(blocks.tolist(), starts, [*starts[1:], kept], strict=False):
            stored = self._stored(block, threads)
            assert stored is not None
            values[start:stop] = stored[rows[start:stop] - block * self._size]
        if kept < len(rows):
            values[kept:] = self.landmarks.values(take_rows(self.X, rows[kept:]), threads)
        return values

    def scores(self, w: Floats, threads: ThreadGroup) -> Floats:
        coef = self.landmarks.coefficients(w)

        def score(block: int, threads: ThreadGroup) -> Floats:
            stored = self._stored(block, threads)
            if stored is not None:
                return stored @ coef
            return self.landmarks.sums(slice_rows(self.X, self._blocks[block]), coef, threads)

        return np.concatenate([np.empty(0), *self._map(score, range(len(self._blocks)), threads)])

    def combine(self, rows: Indices, coef: Floats, threads: ThreadGroup) -> Floats:
        sums = self._map(
            lambda part, threads: coef[part] @ self._values(rows[part], threads),
            spans(len(rows), self._size // 2),
            threads,
        )
        return self.landmarks.inverse @ sum(sums, np.zeros(len(self.centre)))

    def add_outer(self, rows: Indices, weights: Floats, total: Floats, threads: ThreadGroup) -> None:
        for chunk in spans(len(rows), self._size):
            self._add_chunk(rows[chunk], weights[chunk], total, threads)

    def _add_chunk(self, rows: Indices, weights: Floats, total: Floats, threads: ThreadGroup) -> None:
        """Threads share first the rows, to make their features, and then the sum, by strips of its lower triangle."""
        features = np.ones((len(rows), len(total)))

        def make(part: slice, threads: ThreadGroup) -> None:
            self.landmarks.features(self._values(rows[part], threads), features[part, :-1])

        def add(strip: slice, threads: ThreadGroup) -> None:
            total[strip, : strip.stop] += (weights[:, None] * features[:, strip]).T @ features[:, : strip.stop]

        threads.check()
        self._map(make, spans(len(rows), -(-len(rows) // (2 if len(rows) < 512 else 4))), threads)
        threads.map(add, strips(len(total))[::-1], threads.size)

    def _map(self, task: Callable[[Any, ThreadGroup], Any], items: Sequence[Any], threads: ThreadGroup) -> list[Any]:
        return threads.map(task, items, threads.size if self._is_thread_safe else 1)

"""Rows of Nystroem features for a linear solver, which are never held all at once.

Rows are cut into blocks. As many blocks as fit keep their kernel values against the landmarks in memory. The others
are computed anew for each use or, where that costs more than reading them, kept in a temporary file.

The values may be in float32. All that follows from them is in float64, so the solver sees one consistent problem.
"""

import tempfile
import threading
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

from ..._core.arrays import Array, Floats, Indices, Samples, count_rows, slice_rows, spans, take_rows
from ..._core.threads import ThreadGroup, cached_property
from ..._gram.design import Design
from ..._gram.layout import read_only
from ...kernels._choice import Precomputed, is_builtin
from .landmarks import Landmarks, strips
from .products import combine_rows, score_rows

_VALUES_PER_BLOCK = 2**20
# Reading a value back from a file takes about as long as this many multiply-adds.
_CHEAPEST_SPILLED = 100.0

# Some of the rows that were asked for, and the block that stores them, if one does.
_Piece = tuple[int | None, slice]


class LowRankDesign(Design):
    def __init__(self, X: Samples, landmarks: Landmarks, scales: Floats, dtype: Any, cache_bytes: float) -> None:
        """In `add_outer`, the first features give way to their kernel values times `scales`: see `Basis`."""
        self.X, self.landmarks, self._scales, self._dtype, self._cache_bytes = X, landmarks, scales, dtype, cache_bytes
        rank, value_bytes = len(landmarks.numbers), np.dtype(dtype).itemsize
        self.centre = np.zeros(rank)
        self._size = int(np.clip(cache_bytes / 8 / value_bytes / rank, 64, max(64, _VALUES_PER_BLOCK // rank)))
        self._blocks = spans(count_rows(X), self._size)
        self._block_bytes = value_bytes * self._size * rank
        self._most_held = min(int(cache_bytes // self._block_bytes), len(self._blocks))
        is_given = isinstance(landmarks.kernel, Precomputed)
        self._spills = landmarks.cost >= _CHEAPEST_SPILLED and not is_given
        # Nothing says that a user's function may be called from two threads.
        self._is_thread_safe = is_builtin(landmarks.kernel) or is_given
        self._held: dict[int, Array] = {}
        self._spilled: dict[int, tuple[int, tuple[int, ...]]] = {}  # where each block starts in the file, and its shape
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return LowRankDesign, (self.X, self.landmarks, self._scales, self._dtype, self._cache_bytes)

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()

    def in_float64(self) -> Design:
        return self if self._dtype == np.float64 else self._float64_twin

    @cached_property
    def _float64_twin(self) -> Design:
        twin = LowRankDesign(self.X, self.landmarks, self._scales, np.float64, self._cache_bytes)
        twin._most_held = int((self._cache_bytes - self._most_held * self._block_bytes) // twin._block_bytes)
        return twin

    def _stored(self, block: int, threads: ThreadGroup) -> Array:
        """The kernel values of a block that is kept, in memory or in the file."""
        if block in self._held:
            return self._held[block]
        if block in self._spilled:
            assert self._file is not None
            # Mapped a block at a time, so that its pages leave this process's memory after use.
            with self._lock:
                return np.memmap(self._file, self._dtype, "r", *self._spilled[block])
        values = self.landmarks.block(slice_rows(self.X, self._blocks[block]), self._dtype, threads)
        values = values[:, : len(self.centre)].copy()  # without the padding, so that more rows fit
        if block < self._most_held:
            self._held[block] = values
            return values
        with self._lock:
            self._file = self._file or tempfile.TemporaryFile(prefix="widemargin-")  # noqa: SIM115
            start = self._file.seek(0, 2)
            self._file.write(values.data)
            self._file.flush()
            self._spilled[block] = start, values.shape
        return values

    def _pieces(self, rows: Indices) -> list[_Piece]:
        """Cut rising rows by the blocks that store them. Those of no stored block come in pieces of a block's size."""
        kept = len(rows) if self._spills else int(rows.searchsorted(self._most_held * self._size))
        bounds = rows[:kept].searchsorted(np.arange(len(self._blocks) + 1) * self._size)
        stored = ((block, slice(*bounds[block : block + 2])) for block in np.flatnonzero(np.diff(bounds)).tolist())
        return [*stored, *((None, slice(kept + s.start, kept + s.stop)) for s in spans(len(rows) - kept, self._size))]

    def _locate(self, rows: Indices, piece: _Piece, threads: ThreadGroup) -> tuple[Array, Indices]:
        """An array that has the kernel values of a piece of `rows`, and the lines in which it has them."""
        block, own = piece[0], rows[piece[1]]
        if block is None:
            return read_only(self.landmarks.block(take_rows(self.X, own), self._dtype, threads)), np.arange(len(own))
        return read_only(self._stored(block, threads)), own - block * self._size

    def scores(self, w: Floats, threads: ThreadGroup) -> Floats:
        coef, rows = self.landmarks.coefficients(w), np.arange(count_rows(self.X))
        scores = np.empty(len(rows))

        def score(piece: _Piece, threads: ThreadGroup) -> None:
            score_rows(*self._locate(rows, piece, threads), coef, scores[piece[1]])

        self._map(score, self._pieces(rows), threads)
        return scores

    def combine(self, rows: Indices, coef: Floats, threads: ThreadGroup) -> Floats:
        def add(piece: _Piece, threads: ThreadGroup) -> Floats:
            combine_rows(*self._locate(rows, piece, threads), coef[piece[1]], total := np.zeros(len(self.centre)))
            return total

        return self.landmarks.inverse @ sum(self._map(add, self._pieces(rows), threads), np.zeros(len(self.centre)))

    def add_outer(self, rows: Indices, weights: Floats, total: Floats, threads: ThreadGroup) -> None:
        for chunk in spans(len(rows), self._size):
            self._add_chunk(rows[chunk], weights[chunk], total, threads)

    def _add_chunk(self, rows: Indices, weights: Floats, total: Floats, threads: ThreadGroup) -> None:
        """Threads share first the rows, to make their features, and then the sum, by strips of its lower triangle."""
        features, rank = np.empty((len(rows), len(total))), len(self.centre)
        features[:, -1] = 1.0

        def make(part: slice, threads: ThreadGroup) -> None:
            own = features[part, :-1]
            for piece in self._pieces(rows[part]):
                values, lines = self._locate(rows[part], piece, threads)
                own[piece[1]] = values[lines, :rank]
            self.landmarks.make_features(own, first=len(self._scales))
            own[:, : len(self._scales)] *= self._scales

        def add(strip: slice, threads: ThreadGroup) -> None:
            total[strip, : strip.stop] += (weights[:, None] * features[:, strip]).T @ features[:, : strip.stop]

        threads.check()
        self._map(make, spans(len(rows), -(-len(rows) // (2 if len(rows) < 512 else 4))), threads)
        threads.map(add, strips(len(total))[::-1], threads.size)

    def _map(self, task: Callable[[Any, ThreadGroup], Any], items: Sequence[Any], threads: ThreadGroup) -> list[Any]:
        return threads.map(task, items, threads.size if self._is_thread_safe else 1)

"""A kernel matrix that Python supplies block by block: a user's function, or a precomputed matrix."""

from collections.abc import Callable, Iterator

import numpy as np

from .._core.arrays import Array, Floats, Indices, spans
from .._core.threads import ThreadGroup, cached_property
from .base import Gram, lengths_from

_FEWEST_VALUES = 2**12
_MOST_VALUES = 2**20
_COLUMNS_PER_BLOCK = 512
_DIAGONAL_BLOCK = 64


def values_per_block(cache_bytes: float) -> int:
    """Leave room for the temporaries that a kernel function makes beside its result."""
    return int(np.clip(cache_bytes / 64, _FEWEST_VALUES, _MOST_VALUES))


def blocks(rows: int, columns: int, most_values: int) -> Iterator[tuple[slice, slice]]:
    """Cover rows x columns with blocks. The columns are always cut alike, so a row's sum is the same in any batch."""
    for across in spans(columns, min(_COLUMNS_PER_BLOCK, most_values // 64)):
        for down in spans(rows, most_values // (across.stop - across.start)):
            yield down, across


def add_block(values: Floats, coef: Floats, out: Floats) -> None:
    """out += coef @ values.T, without BLAS, whose rounding varies with its threads and the block's shape."""
    out += np.einsum("oj,ij->oi", np.ascontiguousarray(coef), np.ascontiguousarray(values))


class BlockwiseGram(Gram):
    cost = 1000.0

    def __init__(
        self, values: Callable[[Indices, Indices], Floats], count: int, cache_bytes: float, is_thread_safe: bool
    ) -> None:
        self._values, self._most_values = values, values_per_block(cache_bytes)
        self.is_thread_safe, self._count = is_thread_safe, count

    @cached_property
    def lengths(self) -> Floats:  # type: ignore[override]
        """Computed only if it is asked for, since a stored matrix has its own diagonal."""
        parts = (np.arange(part.start, part.stop) for part in spans(self._count, _DIAGONAL_BLOCK))
        return lengths_from(np.concatenate([self._values(rows, rows).diagonal() for rows in parts]))

    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, threads: ThreadGroup) -> None:
        for down, across in blocks(len(rows), len(columns), self._most_values):
            threads.check()
            store[slots[across], down] = self._values(rows[down], columns[across]).T

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
        for down, across in blocks(len(rows), len(columns), self._most_values):
            threads.check()
            add_block(self._values(rows[down], columns[across]), coef[:, across], out[:, down])

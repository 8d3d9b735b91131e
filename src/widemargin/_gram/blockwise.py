"""A kernel matrix that Python supplies block by block: a user's function, or a precomputed matrix."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import combinations

import numpy as np

from .._compiled.stored import add_picked_products
from .._core.arrays import Array, Floats, Indices, Samples, count_rows, spans
from .._core.threads import ThreadGroup, cached_property, one_blas_thread
from .base import Gram, lengths_from
from .layout import read_only

_FEWEST_VALUES = 2**12
_MOST_VALUES = 2**18
_VALUES_PER_THREAD = 2**18
_DIAGONAL_BLOCK = 64
_WIDEST_ON_ONE_THREAD, _LEAST_WORK_FOR_BLAS_THREADS = 128, 2**18
# A matrix is tested for symmetry on about this many of its rows.
_TESTED_ROWS = 16
# A function may round a value differently in another block, by this share of the diagonal.
_MOST_ROUNDING = 1e-12


def values_per_block(cache_bytes: float) -> int:
    """Leave room for the temporaries that a kernel function makes beside its result."""
    return int(np.clip(cache_bytes / 64, _FEWEST_VALUES, _MOST_VALUES))


def blocks(rows: int, columns: int, most_values: int) -> Iterator[tuple[slice, slice]]:
    """Cover rows x columns with blocks. The columns are always cut alike, so a row's sum is the same in any batch."""
    for across in spans(columns, most_values // 64):
        for down in spans(rows, most_values // (across.stop - across.start)):
            yield down, across


def blas_limit(X: Samples, values: int) -> AbstractContextManager[None]:
    """The context in which a user's function computes so many values on rows like these.

    On narrow rows a block's product is over before BLAS's threads have met, and on a busy machine each meeting takes
    milliseconds. Wide rows keep those threads.
    """
    shape: tuple[int, ...] = getattr(X, "shape", ())
    is_narrow = len(shape) == 2 and shape[1] <= _WIDEST_ON_ONE_THREAD
    return one_blas_thread() if is_narrow and values * shape[1] >= _LEAST_WORK_FOR_BLAS_THREADS else nullcontext()


def add_block(
    values: Floats, places: Indices, bounds: Indices, coef: Floats, out: Floats, first_row: int, threads: ThreadGroup
) -> None:
    """Add coef[o, j] * values[i, places[j]] to out[s * outputs + o, first_row + i], for bounds[s] <= j < bounds[s + 1].

    It avoids BLAS, whose rounding varies with its threads and the block's shape.
    """
    typed = ((values, np.float64), (places, np.intp), (bounds, np.intp), (coef, np.float64))
    given = [read_only(np.ascontiguousarray(array, dtype)) for array, dtype in typed]
    work = partial(add_picked_products, *given, out, first_row, np.zeros(1, np.intp))
    threads.share(lambda: work(np.empty(len(places))), len(values) * coef.size // _VALUES_PER_THREAD)


class BlockwiseGram(Gram):
    cost = 1000.0

    def __init__(
        self, values: Callable[[Indices, Indices], Floats], X: Samples, cache_bytes: float, is_thread_safe: bool
    ) -> None:
        self._values, self._most_values = values, values_per_block(cache_bytes)
        self.is_thread_safe, self._count = is_thread_safe, count_rows(X)
        self._blas_limit = partial(blas_limit, X)

    @cached_property
    def lengths(self) -> Floats:  # type: ignore[override]
        """Computed only if it is asked for, since a stored matrix has its own diagonal."""
        parts = (np.arange(part.start, part.stop) for part in spans(self._count, _DIAGONAL_BLOCK))
        return lengths_from(np.concatenate([self._values(rows, rows).diagonal() for rows in parts]))

    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, threads: ThreadGroup) -> None:
        with self._blas_limit(len(rows) * len(columns)):
            for down, across in blocks(len(rows), len(columns), self._most_values):
                threads.check()
                store[slots[across], down] = self._values(rows[down], columns[across]).T

    def block(self, rows: Indices, threads: ThreadGroup) -> Array:
        """Half of the values are mirrored from the others, unless a spread of whole rows shows that they differ."""
        count, store = len(rows), self.new_store(len(rows), len(rows))
        strips = math.ceil(count / math.isqrt(self._most_values))
        parts = spans(count, math.ceil(count / max(1, strips)))
        above = list(combinations(parts, 2))
        with self._blas_limit(count * count):
            for down, across in [*zip(parts, parts, strict=True), *above]:
                threads.check()
                some = rows[down]
                values = self._values(some, some if down == across else rows[across])
                store[across, down] = values.T
                if down != across:
                    store[down, across] = values
            if above and not self._agrees_with(store, rows):
                for down, across in above:
                    threads.check()
                    store[down, across] = self._values(rows[across], rows[down]).T
        return store

    def _agrees_with(self, store: Floats, rows: Indices) -> bool:
        """Whether some rows of the matrix are its stored columns, to within rounding."""
        tested = np.linspace(0, len(rows) - 1, _TESTED_ROWS).astype(np.intp)
        allowance = _MOST_ROUNDING * np.abs(store.diagonal()).max()
        for down, across in blocks(len(tested), len(rows), self._most_values):
            values = self._values(rows[tested[down]], rows[across])
            if (
                max(
                    np.abs(values - kept).max() for kept in (store[tested[down], across], store[across, tested[down]].T)
                )
                > allowance
            ):
                return False
        return True

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
        sums = np.zeros(out.shape)
        with self._blas_limit(len(rows) * len(columns)):
            for down, across in blocks(len(rows), len(columns), self._most_values):
                values, width = self._values(rows[down], columns[across]), across.stop - across.start
                add_block(values, np.arange(width), np.array([0, width]), coef[:, across], sums, down.start, threads)
        out += sums

"""The interface through which solvers read the kernel (Gram) matrix.

Blocks of it are returned in a *store*: an aligned, padded array in which store[slot] holds one column of K.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._compiled.tiles import PANEL
from .._core.arrays import Array, Floats, Indices, spans
from .._core.summation import compensated_sum
from .._core.threads import ThreadGroup, cached_property

NOT_FINITE = (
    "The dual coefficients or intercepts are not finite: the kernel's values overflow float64. "
    "The input data may contain large values; scale it, or lower a kernel's gamma or degree."
)
_COMPENSATED_ROWS, _COMPENSATED_COLUMNS = 512, 256


class Gram(ABC):
    """K[i, j] for training rows i and j."""

    dtype: Any = np.float64
    # The time for one kernel value, in units of one multiply-add of a dense product.
    cost: float
    # sqrt(|K[i, i]|) or an upper limit for it, which bounds the size of row i's values and hence their rounding.
    lengths: Floats
    # Whether several threads may use it at once.
    is_thread_safe = True
    # False where `add` is as quick as reading cached columns would be.
    gains_from_cache = True
    # `add` may leave out values below this. It leaves out the most if rows and columns are sorted by `regions`.
    largest_skipped = 0.0
    regions: Indices | None = None

    @abstractmethod
    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, threads: ThreadGroup) -> None:
        """store[slots[j], i] = K[rows[i], columns[j]], in a store from `new_store`."""

    @abstractmethod
    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
        """out[o, i] += the sum over j of K[rows[i], columns[j]] * coef[o, j].

        The sums are in float64, except within one tile of a float32 matrix.
        """

    def compensated_scores(self, rows: Indices, columns: Indices, coef: Floats, threads: ThreadGroup) -> Floats:
        """K[rows, columns] @ coef. It is several times slower than `add`, and its sums add no rounding."""

        def pieces(some: Indices) -> Iterator[tuple[Floats, Floats]]:
            for part in spans(len(columns), _COMPENSATED_COLUMNS):
                store = self.new_store(part.stop - part.start, len(some))
                self.fill(some, columns[part], store, np.arange(len(store)), threads)
                yield coef[part], store[:, : len(some)]

        scores = np.empty(len(rows))
        for part in spans(len(rows), _COMPENSATED_ROWS):
            scores[part] = compensated_sum(pieces(rows[part]), part.stop - part.start)
        return scores

    @cached_property
    def roundings(self) -> Floats:
        """For each row, the approximate rounding error of its float64 values, in units in the last place."""
        return np.ones(len(self.lengths))

    @cached_property
    def first_equals(self) -> Indices | None:
        """For each row, the first with the same features; or None if that is not known."""
        return None

    def skipping_far_rows(self) -> "Gram":
        """The same matrix with a `largest_skipped`, if that saves much."""
        return self

    def by_direct_distances(self) -> "Gram | None":
        """The same matrix from directly summed distances, which is slower and has fewer `roundings`, or None."""
        return None

    def in_float32(self) -> "Float32Gram | None":
        """The same matrix in float32, if that is quicker and its error can be bounded."""
        return None

    def closeness(self, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats | None:
        """Numbers that rank the rows by nearness to the one row in `centre`, or None unless the kernel is radial.

        A row that `add` would skip gets minus infinity.
        """
        return None

    def new_store(self, slots: int, rows: int) -> Array:
        """An unfilled store for `slots` columns of `rows` values, with zeros after them."""
        store = aligned(slots, padded_width(rows), self.dtype, np.empty)
        store[:, rows:] = 0
        return store

    def block(self, rows: Indices, threads: ThreadGroup) -> Array:
        """K[rows, rows] transposed, as a store."""
        store = aligned(len(rows), padded_width(len(rows)), self.dtype, np.empty)
        self.fill(rows, rows, store, np.arange(len(rows)), threads)
        store[:, len(rows) :] = 0  # last, so that all the threads share the cost of touching new memory
        return store


class Float32Gram(Gram):
    """A non-negative kernel matrix in float32. Line numbers refer to "The float32 error bound" in docs/solver.md."""

    dtype = np.float32

    @property
    @abstractmethod
    def movement_weight(self) -> float:
        """The weight w of line 9: what a change of a multiplier adds to the bound, relative to its final size."""

    @abstractmethod
    def error_bounds(self, rows: Indices, magnitudes: Floats, total: float) -> Floats:
        """Bound the error of the scores (K beta)[rows], by line 10.

        `magnitudes` is K (|beta| + movement_weight * the sum of |changes of beta|), accumulated along with the scores.
        `total` is at least the sum of |beta|.
        """


def lengths_from(diagonal: Floats) -> Floats:
    if not np.abs(diagonal).max() < 1e300:
        raise ValueError(NOT_FINITE)
    return np.sqrt(np.abs(diagonal))


def padded_width(rows: int) -> int:
    """Round up to a multiple of PANEL: an odd one if large, as columns a power of two apart collide in CPU caches."""
    return (-(-rows // PANEL) | (rows > 8 * PANEL)) * PANEL


def aligned(height: int, width: int, dtype: Any, make: Callable[..., Array] = np.zeros) -> Array:
    """A matrix that starts on a cache line, so that no vector load straddles two."""
    buffer = make(height * width + 16, dtype)
    gap = -buffer.__array_interface__["data"][0] % 64 // buffer.itemsize
    return buffer[gap : gap + height * width].reshape(height, width)

"""What a solver may ask of the kernel matrix. No implementation holds that matrix whole."""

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
    # sqrt(|K[i, i]|), which bounds the size of row i's values and hence their rounding.
    lengths: Floats
    # Whether several threads may use it at once.
    is_thread_safe = True
    gains_from_cache = True
    # Whether all its long work goes through `ThreadGroup.share`, so that solvers on several threads may take turns.
    is_compiled = False
    # Whether a small block costs little enough to be computed twice.
    is_cheap = False

    @abstractmethod
    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, threads: ThreadGroup) -> None:
        """store[slots[j], i] = K[rows[i], columns[j]], in a store from `new_store`."""

    @abstractmethod
    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
        """out[o, i] += the sum over j of K[rows[i], columns[j]] * coef[o, j], in float64 but for short runs."""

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
        """For each row, about how many units in the last place its values may be off."""
        return np.ones(len(self.lengths))

    def by_direct_distances(self) -> "Gram | None":
        """The same matrix by a slower way with fewer `roundings`, if there is one."""
        return None

    def in_float32(self) -> "Float32Gram | None":
        """The same matrix in float32, if that is quicker and its error can be bounded."""
        return None

    def closeness(self, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats | None:
        """Numbers that fall with each row's distance from the one row in `centre`, if the kernel does."""
        return None

    def new_store(self, slots: int, rows: int) -> Array:
        """Room for `slots` columns of `rows` values, with zeros after them."""
        store = aligned(slots, padded_width(rows), self.dtype, np.empty)
        store[:, rows:] = 0
        return store

    def block(self, rows: Indices, threads: ThreadGroup) -> Array:
        """K[rows, rows] transposed, as a store."""
        store = self.new_store(len(rows), len(rows))
        self.fill(rows, rows, store, np.arange(len(rows)), threads)
        return store


class Float32Gram(Gram):
    """A kernel matrix with positive entries, in float32."""

    dtype = np.float32

    @property
    @abstractmethod
    def movement_weight(self) -> float:
        """How much each move adds to the error bound of the sums, beside a multiplier of the same size."""

    @abstractmethod
    def error_bounds(self, rows: Indices, mass: Floats, total: float) -> Floats:
        """Bound the error of (K beta)[rows], given K m and the sum of m, for m = |beta| + wear * all its moves."""


def padded_width(rows: int) -> int:
    """A whole number of panels; an odd number, since columns a power of two apart collide in the cache."""
    return (-(-rows // PANEL) | (rows > 8 * PANEL)) * PANEL


def aligned(height: int, width: int, dtype: Any, make: Callable[..., Array] = np.zeros) -> Array:
    """A matrix that starts on a cache line, so that no vector load straddles two."""
    buffer = make(height * width + 16, dtype)
    gap = -buffer.__array_interface__["data"][0] % 64 // buffer.itemsize
    return buffer[gap : gap + height * width].reshape(height, width)

"""Nystroem's approximation of a kernel: K(x, z) is about phi(x) . phi(z), for phi(x) = L^-1 K(landmarks, x).

L L' is the landmarks' own kernel matrix, so the approximation is exact wherever either row is a landmark.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf, dtrtri

from ..._core.arrays import Array, Floats, Indices, Samples, as_float64, count_rows, spans, take_rows
from ..._core.threads import ThreadGroup, cached_property
from ..._gram.base import NOT_FINITE, aligned, padded_width
from ..._gram.blockwise import BlockwiseGram
from ..._gram.layout import arrange
from ..._gram.tiling import Tiled, tile
from ...kernels._choice import FittedKernel, Precomputed, checked_values, is_builtin

_PIVOTS_AT_ONCE = 64
_ROWS_PER_PRODUCT = 512
# A row is no use as a landmark once the others leave less than this fraction of its squared length unexplained.
_EXPLAINED = 1e-8


@dataclass(frozen=True)
class Landmarks:
    kernel: FittedKernel
    vectors: Samples
    numbers: Indices  # their row numbers in the training data
    inverse: Floats  # of L

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _tiled(self) -> Tiled | None:
        return tile(self.kernel, arrange(self.vectors)) if is_builtin(self.kernel) else None

    @property
    def cost(self) -> float:
        """Of one kernel value, as in `Gram`."""
        return BlockwiseGram.cost if self._tiled is None else self._tiled[1].cost

    @property
    def has_float32(self) -> bool:
        if self._tiled is None:
            return False
        tiling, own = self._tiled
        return tiling.program.is_radial and tiling.program.suits_float32(own.sizes)

    def block(self, X: Samples, dtype: Any, threads: ThreadGroup) -> Array:
        """K[row of X, landmark] in C order, perhaps with more columns after those."""
        if isinstance(self.kernel, Precomputed):
            return np.ascontiguousarray(as_float64(X[:, self.numbers]))
        if self._tiled is None:
            X = as_float64(X) if is_builtin(self.kernel) else X
            return np.ascontiguousarray(checked_values(self.kernel, X, self.vectors))
        (tiling, own), rows, rank = self._tiled, np.arange(X.shape[0]), len(self.numbers)
        operand = tiling.operand(as_float64(X))
        # A far outlier would overflow float32 on the way to its small kernel values.
        working = dtype if dtype == np.float64 or tiling.program.suits_float32(operand.sizes) else np.float64
        store = aligned(len(rows), padded_width(rank), working, np.empty)
        tiling.fill(own, np.arange(rank), tiling.columns(operand, rows, working), store, rows, threads)
        return store.astype(dtype, copy=False)

    def values(self, X: Samples, threads: ThreadGroup, dtype: Any = np.float64) -> Floats:
        """K[row of X, landmark] in a fresh array, computed in `dtype`."""
        return self.block(X, dtype, threads)[:, : len(self.numbers)].astype(np.float64)

    def make_features(self, values: Floats, first: int = 0) -> Floats:
        """Overwrite rows of kernel values with phi, from its entry `first` on."""
        for strip in reversed(strips(len(self.numbers), first)):
            values[:, strip] = values[:, : strip.stop] @ self.inverse[strip, : strip.stop].T
        return values

    def leading_factor(self, most_magnified: float) -> Floats:
        """L for the first landmarks: at least one, and as many as keep the square of L^-1 within this size."""
        count = np.cumsum(np.einsum("ij,ij->i", self.inverse, self.inverse)).searchsorted(most_magnified) or 1
        return dtrtri(self.inverse[:count, :count], lower=True)[0]

    def coefficients(self, w: Floats) -> Floats:
        """The landmarks' coefficients that give the same scores as w does on phi."""
        return w @ self.inverse


def strips(size: int, first: int = 0) -> list[slice]:
    """Cut a triangular matrix's rows so that plain products, which release the GIL, can skip most of its zeros."""
    return [slice(first + span.start, first + span.stop) for span in spans(size - first, 128)]


def own_values(kernel: FittedKernel, X: Samples, numbers: Indices) -> Floats:
    """K(x, x) for rows whose numbers in the training data are given."""
    if isinstance(kernel, Precomputed):
        return as_float64(X[np.arange(len(numbers)), numbers])
    parts = (take_rows(X, np.arange(part.start, part.stop)) for part in spans(count_rows(X), 64))
    with np.errstate(over="ignore", invalid="ignore"):
        return np.concatenate([np.empty(0), *(checked_values(kernel, part, part).diagonal() for part in parts)])


def _subtract_product(target: Floats, left: Floats, right: Floats, threads: ThreadGroup) -> None:
    def subtract(part: slice, _: ThreadGroup) -> None:
        target[part] -= left[part] @ right

    threads.map(subtract, spans(len(target), _ROWS_PER_PRODUCT), threads.size)


def choose_landmarks(
    kernel: FittedKernel, pool: Samples, numbers: Indices, rank: int, random: np.random.Generator, threads: ThreadGroup
) -> Landmarks:
    """Randomly pivoted Cholesky: draw each landmark in proportion to what the earlier ones leave unexplained of it.

    That covers dense regions and outlying ones alike, and never takes a row twice. Fewer than `rank` may be enough.
    """
    lengths = own_values(kernel, pool, numbers)
    if not lengths.max() < 1e150:
        raise ValueError(NOT_FINITE)
    rank, left = min(rank, len(numbers)), lengths.copy()
    factor, chosen = np.zeros((len(numbers), rank), order="F"), list[int]()
    while len(chosen) < rank and (chances := np.where(left > _EXPLAINED * np.abs(lengths), left, 0.0)).any():
        threads.check()
        known = factor[:, : len(chosen)]
        count = min(_PIVOTS_AT_ONCE, 1 + len(chosen) // 4, rank - len(chosen), int(np.count_nonzero(chances)))
        drawn = random.choice(len(numbers), count, replace=False, p=chances / chances.sum())
        block = Landmarks(kernel, take_rows(pool, drawn), numbers[drawn], factor).values(pool, threads)
        _subtract_product(block, known, known[drawn].T, threads)
        # Rows drawn together may explain each other. Those are put back, and stand little chance from now on.
        scale = np.sqrt(left[drawn])
        small, order, kept, _ = dpstrf(block[drawn] / scale / scale[:, None], tol=1e-2, lower=True)
        order = order[:kept] - 1
        if kept:
            new = solve_triangular(small[:kept, :kept], (block[:, order] / scale[order]).T, lower=True).T
            factor[:, len(chosen) : len(chosen) + kept] = new
            left -= np.einsum("ij,ij->i", new, new)
        left[drawn[order] if kept else drawn] = 0.0
        chosen += drawn[order].tolist()
    if not chosen:
        raise ValueError(
            "The kernel is not positive on any row, so it has no low-rank approximation. Try another kernel."
        )
    places = np.array(chosen)
    inverse = dtrtri(np.tril(factor[places, : len(places)]), lower=True)[0]
    return Landmarks(kernel, take_rows(pool, places), numbers[places], np.ascontiguousarray(inverse))

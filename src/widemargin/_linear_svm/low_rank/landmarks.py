"""Nystroem's approximation of a kernel: K(x, z) is about phi(x) . phi(z), for phi(x) = L^-1 K(landmarks, x).

L L' is the landmarks' own kernel matrix, so the approximation is exact wherever either row is a landmark.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf, dtrtri

from ..._core.arrays import Floats, Indices, Samples, as_float64, count_rows, spans, take_rows
from ..._core.threads import ThreadGroup, cached_property
from ..._gram.base import NOT_FINITE, aligned, padded_width
from ..._gram.blockwise import BlockwiseGram
from ..._gram.layout import arrange
from ..._gram.tiled import Columns, Operand, Tiling, tile
from ...kernels._choice import FittedKernel, Precomputed, checked_values, is_builtin

_PIVOTS_AT_ONCE = 64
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
    def _tiled(self) -> tuple[Tiling, Operand, Columns] | None:
        tiled = tile(self.kernel, arrange(self.vectors)) if is_builtin(self.kernel) else None
        return None if tiled is None else (*tiled, tiled[0].columns(tiled[1], np.arange(len(self.numbers)), np.float64))

    @property
    def cost(self) -> float:
        """Of one kernel value, as in `Gram`."""
        return BlockwiseGram.cost if self._tiled is None else self._tiled[1].cost

    def values(self, X: Samples, threads: ThreadGroup) -> Floats:
        """K[row of X, landmark]"""
        if isinstance(self.kernel, Precomputed):
            return as_float64(X[:, self.numbers])
        if self._tiled is None:
            return checked_values(self.kernel, as_float64(X) if is_builtin(self.kernel) else X, self.vectors)
        (tiling, own, _), rows, rank = self._tiled, np.arange(X.shape[0]), len(self.numbers)
        store = aligned(len(rows), padded_width(rank), np.float64)
        tiling.fill(
            own, np.arange(rank), tiling.columns(tiling.operand(as_float64(X)), rows, np.float64), store, rows, threads
        )
        return store[:, :rank]

    def sums(self, X: Samples, coef: Floats, threads: ThreadGroup) -> Floats:
        """`values` @ coef, without holding the values where the tiles can do it."""
        if self._tiled is None:
            return self.values(X, threads) @ coef
        (tiling, _, columns), out = self._tiled, np.zeros((1, X.shape[0]))
        operand, bounds = tiling.operand(as_float64(X)), np.array([0, len(coef)])
        tiling.add(operand, np.arange(X.shape[0]), columns, bounds, coef[None], out, threads)
        return out[0]

    def features(self, values: Floats, out: Floats) -> Floats:
        """phi of each row of kernel values."""
        for strip in strips(len(self.numbers)):
            np.matmul(values[:, : strip.stop], self.inverse[strip, : strip.stop].T, out=out[:, strip])
        return out

    def coefficients(self, w: Floats) -> Floats:
        """The landmarks' coefficients that give the same scores as w does on phi."""
        return w @ self.inverse


def strips(size: int) -> list[slice]:
    """Cut a triangular matrix's rows so that plain products, which release the GIL, can skip most of its zeros."""
    return spans(size, 128)


def own_values(kernel: FittedKernel, X: Samples, numbers: Indices) -> Floats:
    """K(x, x) for rows whose numbers in the training data are given."""
    if isinstance(kernel, Precomputed):
        return as_float64(X[np.arange(len(numbers)), numbers])
    parts = (take_rows(X, np.arange(part.start, part.stop)) for part in spans(count_rows(X), 64))
    with np.errstate(over="ignore", invalid="ignore"):
        return np.concatenate([np.empty(0), *(checked_values(kernel, part, part).diagonal() for part in parts)])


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
        block = (
            Landmarks(kernel, take_rows(pool, drawn), numbers[drawn], factor).values(pool, threads)
            - known @ known[drawn].T
        )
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

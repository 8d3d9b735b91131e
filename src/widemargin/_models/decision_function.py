"""A fitted model's decision values on new rows, less its intercepts.

Nothing here depends on the batch: the layout and the precision are chosen from the support vectors
alone, so a row's score is the same whatever rows come with it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import config_context

from .._core.arrays import (
    EPSILON,
    Floats,
    Indices,
    Matrix,
    Samples,
    bytes_of,
    count_rows,
    slice_rows,
    spans,
    take_rows,
    to_dense,
)
from .._core.labels import class_pairs
from .._core.threads import ONE_THREAD, ThreadGroup, cached_property
from .._gram.blockwise import add_block, blas_limit, blocks, values_per_block
from .._gram.layout import arrange
from .._gram.tiling import Operand, Tiling, tile
from .._gram.weights import SparseWeights, linear_scores, weight_vectors
from ..kernels import Linear
from ..kernels._choice import FittedKernel, Precomputed, checked_values, is_builtin
from .estimates import Estimates
from .pairs import all_pair_terms, has_clear_winner, pair_terms, sum_places
from .tiled_sums import TiledSums

_FEWEST_VECTORS_FOR_FLOAT32 = 1000
# Float32, or else a short series, is used if its error stays within this share of tol on evenly spaced vectors.
_PROBE_ROWS, _PROBE_ERROR = 256, 0.04
# Whoever asks for a smaller tol expects all the digits of float64.
_LEAST_TOL_FOR_SHORT_SERIES = 1e-6
# An RBF kernel sums direct differences if expanding them would round one term by this share of tol.
_MOST_EXPANSION_ROUNDING = 0.01
# Estimates leave too many signs undecided if their median error bound exceeds this share of the margin, which is 1.
_MOST_ESTIMATE_ERROR = 0.3
_PLAIN_BYTES = 2**25


@dataclass(frozen=True)
class Expansion:
    """sums[s * outputs + o] is the sum of coef[o, j] * K(x, vectors[j]) over bounds[s] <= j < bounds[s + 1].

    Of two segments, only the total of their sums is defined.
    """

    kernel: FittedKernel
    vectors: Samples
    support: Indices  # the vectors' row numbers in the training data
    coef: Floats
    bounds: Indices
    tol: float
    cache_bytes: float

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_tiled", "estimates")}

    @property
    def height(self) -> int:
        return (len(self.bounds) - 1) * len(self.coef)

    def sums(self, X: Samples, threads: ThreadGroup) -> Floats:
        if self._tiled is not None:
            return self._tiled(X, self.coef, threads)
        out, count = np.zeros((self.height, count_rows(X))), len(self.support)
        if isinstance(self.kernel, Precomputed):
            add_block(X, self.support, self.bounds, self.coef, out, 0, threads)
            return out
        # The fit has already shown that one of scikit-learn's functions accepts its parameters.
        with blas_limit(X, out.shape[1] * count), config_context(skip_parameter_validation=True):
            for down, across in blocks(count_rows(X), count, values_per_block(self.cache_bytes)):
                values = checked_values(self.kernel, slice_rows(X, down), slice_rows(self.vectors, across))
                bounds = np.minimum(np.maximum(self.bounds - across.start, 0), values.shape[1])
                add_block(values, np.arange(values.shape[1]), bounds, self.coef[:, across], out, down.start, threads)
        return out

    def values(self, X: Samples, chosen: Indices) -> Floats:
        """The kernel values of X against some of the vectors, by the kernel's plain definition."""
        if isinstance(self.kernel, Precomputed):
            return X[:, self.support[chosen]]
        # The plain form copies its vectors a few times, so a large model's go in parts.
        parts = spans(len(chosen), _PLAIN_BYTES * len(self.support) // max(1, bytes_of(self.vectors)))
        if len(parts) > 1:
            return np.hstack([self.values(X, chosen[part]) for part in parts])
        return checked_values(self.kernel, X, take_rows(self.vectors, chosen))

    @cached_property
    def _tiled(self) -> TiledSums | None:
        if not (is_builtin(self.kernel) and len(self.support)):
            return None
        vectors = arrange(self.vectors)
        if (tiled := tile(self.kernel, vectors)) is None:
            return None
        expansion_rounding = EPSILON * np.abs(self.coef * tiled[0].bounds(tiled[1])[1]).max()
        if tiled[0].program.expanded and 0 < _MOST_EXPANSION_ROUNDING * self.tol < expansion_rounding:
            tiled = tile(self.kernel, vectors, may_expand=False) or tiled
        tiling, operand = tiled
        if not self.tol or not self._suits_float32(tiling, operand):
            return TiledSums.in_order(tiling, operand, self.bounds)
        exact, probe = TiledSums.rearranged(tiling, operand, self.bounds, vectors), self._probe()
        truth = exact(probe, self.coef, ONE_THREAD)
        dtypes = (np.float32, np.float64) if self.tol >= _LEAST_TOL_FOR_SHORT_SERIES else (np.float32,)
        for dtype in dtypes:
            shorter = exact.shortened(operand, dtype)
            if np.abs(shorter(probe, self.coef, ONE_THREAD) - truth).max() <= _PROBE_ERROR * min(self.tol, 1e-3):
                return shorter
        return exact

    @cached_property
    def estimates(self) -> Estimates | None:
        """A classifier's sums in float32 with error bounds, or None unless those decide most of the signs."""
        if self._tiled is None or self._tiled.columns.dtype == np.float32:
            return None
        tiling = self._tiled.tiling
        operand = tiling.operand(self.vectors)
        if not self._suits_float32(tiling, operand):
            return None
        estimates = Estimates(self._tiled, operand, self.coef)
        errors = estimates(self._probe(), ONE_THREAD)[1]
        return estimates if np.median(np.sort(errors, axis=0)[-2:].sum(axis=0)) <= _MOST_ESTIMATE_ERROR else None

    def _suits_float32(self, tiling: Tiling, operand: Operand) -> bool:
        is_large, is_in_range = len(self.support) >= _FEWEST_VECTORS_FOR_FLOAT32, 1e-20 < np.abs(self.coef).max() < 1e20
        return is_large and is_in_range and tiling.program.is_gaussian and tiling.program.suits_float32(operand.sizes)

    def _probe(self) -> Samples:
        return self.vectors[np.linspace(0, len(self.support) - 1, _PROBE_ROWS).astype(np.intp)]


def batches(X: Samples, height: int) -> list[slice]:
    """Rows to score at a time, so that their sums and any dense copy of them take bounded memory."""
    width = X.shape[1] if len(getattr(X, "shape", ())) == 2 else 1
    if sp.issparse(X):
        width = min(width, 2**14)
    return spans(count_rows(X), max(64, 2**22 // (height + width)))


# On fewer rows, estimates save less than their bookkeeping costs.
_FEWEST_ROWS_TO_ESTIMATE = 256


@dataclass(frozen=True)
class DecisionFunction:
    """One or more decision functions that share an expansion.

    If `expansion.bounds` marks one segment of vectors, there is a decision for each row of coefficients. If it marks a
    segment for each class, there is a decision for each pair of classes.
    """

    expansion: Expansion
    # The w of a linear model that was solved for w directly. Its support vectors need not add up to it.
    given_weights: Floats | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_sparse_weights"}

    @property
    def is_linear(self) -> bool:
        return type(self.expansion.kernel) is Linear

    def sums(self, X: Samples, threads: ThreadGroup) -> Floats:
        """sums[decision, row]"""
        if self.is_linear:
            return self._sparse_weights.scores(X) if sp.issparse(self.weights) else linear_scores(X, self.weights)
        return self._by_decision(self.expansion.sums(X, threads))

    def sums_for_voting(self, X: Samples, intercepts: Floats, threads: ThreadGroup) -> Floats:
        """A classifier's sums, just precise enough that each row's vote picks the same class as with `sums`."""
        if self.is_linear or count_rows(X) < _FEWEST_ROWS_TO_ESTIMATE or self.expansion.estimates is None:
            return self.sums(X, threads)
        halves, errors = self.expansion.estimates(X, threads)
        sums = self._by_decision(halves)
        doubtful = np.flatnonzero(~has_clear_winner(sums + intercepts, errors))
        if len(doubtful):
            sums[:, doubtful] = self.sums(take_rows(X, doubtful), threads)
        return sums

    def _by_decision(self, sums: Floats) -> Floats:
        classes = len(self.expansion.bounds) - 1
        if classes == 1:
            return sums
        first, second = sum_places(classes)
        return sums.take(first, axis=0) + sums.take(second, axis=0)

    def terms(self, decision: int) -> tuple[Indices, Floats]:
        """The vectors that take part in a decision, as positions among all of them, and their coefficients."""
        coef, bounds = self.expansion.coef, self.expansion.bounds
        if len(bounds) == 2:
            return np.arange(bounds[1]), coef[decision]
        return pair_terms(coef, bounds, *class_pairs(len(bounds) - 1)[decision])

    @cached_property
    def weights(self) -> Matrix:
        """A linear model's w, for each decision: an array, or a CSR matrix if the vectors are very wide."""
        if self.given_weights is not None:
            return self.given_weights
        vectors, coef, bounds = self.expansion.vectors, self.expansion.coef, self.expansion.bounds
        if len(bounds) > 2:
            return weight_vectors(vectors, *all_pair_terms(coef, bounds))
        positions = np.tile(np.arange(bounds[1]), len(coef))
        return weight_vectors(vectors, positions, coef.ravel(), bounds[1] * np.arange(len(coef) + 1))

    def weights_of(self, decision: int) -> Floats:
        return to_dense(self.weights[[decision]])[0]

    @cached_property
    def _sparse_weights(self) -> SparseWeights:
        return SparseWeights(self.weights)

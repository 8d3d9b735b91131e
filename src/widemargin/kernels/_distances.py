"""Distances between rows in plain NumPy, for the kernels' plain forms and their ranges of gamma."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from .._core.arrays import EPSILON, Floats, Mask, Matrix, spans, squared_lengths, to_dense

# `certify` relies on these distances, so cancellation may cost a kernel only about this many units in the last place.
MOST_CANCELLED = 100.0


def squared_distances(X: Matrix, Z: Matrix, would_show: Callable[[Floats, Floats], Mask | None]) -> Floats:
    """Expand |x - z|^2 into products, and subtract directly where `would_show(distances, |x|^2 + |z|^2)` says so."""
    centre = 0.0 if sp.issparse(X) or not len(Z) else Z.mean(axis=0)
    near_X, near_Z = (X, Z) if sp.issparse(X) else (X - centre, Z - centre)
    sizes = squared_lengths(near_X)[:, None] + squared_lengths(near_Z)
    distances = to_dense(near_X @ near_Z.T)
    distances *= -2.0
    distances += sizes
    if distances.size and (is_cancelled := would_show(distances, sizes)) is not None:
        i, j = np.nonzero(is_cancelled)
        row_size = 1 + (X.nnz // X.shape[0] if sp.issparse(X) else X.shape[1])
        for part in spans(len(i), 2**21 // row_size):
            distances[i[part], j[part]] = squared_lengths(X[i[part]] - Z[j[part]])
    return np.maximum(distances, 0.0, out=distances)


def cancelled_in_exponent(gamma: float) -> Callable[[Floats, Floats], Mask | None]:
    """Where the cancellation would show in exp(-gamma * distance)."""

    def would_show(distances: Floats, sizes: Floats) -> Mask | None:
        if not gamma * sizes.max() > MOST_CANCELLED:
            return None
        return (gamma * (distances - 1e3 * EPSILON * sizes) < 50) & (gamma * sizes > MOST_CANCELLED)

    return would_show


def scaled_columns(X: Matrix, Z: Matrix, scales: Floats) -> tuple[Matrix, Matrix]:
    """Both with each column scaled. Dense rows are centred first, so that an offset costs their differences nothing."""
    if sp.issparse(X):
        left, right = (
            sp.csr_array((M.data * scales[M.indices], M.indices, M.indptr), M.shape, copy=True) for M in (X, Z)
        )
        return left, right
    centre = np.median(Z, axis=0) if len(Z) else 0.0
    return (X - centre) * scales, (Z - centre) * scales


def decay_range(distances: Floats, weights: Floats) -> tuple[float, float]:
    """From a gamma at which exp(-gamma * distance) is nearly linear, to one that reaches only a row's neighbours."""
    is_apart = distances > 1e-13 * distances.max()
    if not is_apart.any():
        return 1.0, 1.0
    typical = _median(distances[is_apart], np.outer(weights, weights)[is_apart])
    nearest = _median(np.where(is_apart, distances, np.inf).min(axis=1), weights)
    return 1 / (16 * typical), float(np.clip(2 / nearest, 4 / typical, 128 / typical))


def squared_decay_range(X: Matrix, weights: Floats) -> tuple[float, float]:
    return decay_range(squared_distances(X, X, lambda distances, sizes: distances < 1e-8 * sizes), weights)


def mean_squared_length(X: Matrix, weights: Floats) -> float:
    return float(np.average(squared_lengths(X), weights=weights)) or 1.0


def _median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return float(values[order[totals.searchsorted(totals[-1] / 2)]])

"""Features in [0, 1], for the kernels that are meant for counts and shares."""

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Mask, Matrix, recentred, to_dense


def ranges_of(X: Matrix, is_number: Mask) -> Floats:
    """Each feature's least value and its width. A feature that is not a number already lies in [0, 1]."""
    lows, highs = (np.ravel(to_dense(end)) for end in (X.min(axis=0), X.max(axis=0)))
    return np.array([np.where(is_number, lows, 0.0), np.where(is_number & (highs > lows), highs - lows, 1.0)])


def into_unit_range(X: Matrix, ranges: Floats | None) -> Matrix:
    """X scaled by `ranges_of` the training rows, and clipped. Without ranges it stays as it is."""
    if ranges is None:
        return X
    lows, widths = ranges
    if not sp.issparse(X):
        return np.clip((X - lows) / widths, 0.0, 1.0)
    X = sp.csr_matrix(recentred(X, lows))
    X.data = np.clip(X.data / widths[X.indices], 0.0, 1.0)
    return X

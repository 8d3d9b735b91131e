"""Choose how the training kernel matrix is computed."""

import numpy as np

from .._core.arrays import Floats, Indices, Samples, take_rows
from .._core.threads import ONE_THREAD, ThreadGroup
from ..kernels import Linear
from ..kernels._choice import FittedKernel, Precomputed, checked_values, is_builtin
from .base import NOT_FINITE, Gram
from .blockwise import BlockwiseGram
from .integers import tile_integers
from .linear import LinearGram
from .stored import StoredGram, as_store
from .tiled import TiledGram
from .tiling import tile


def build_gram(
    kernel: FittedKernel, X: Samples, cache_bytes: float, may_centre: bool, threads: ThreadGroup = ONE_THREAD
) -> Gram:
    """For a built-in kernel, X comes from `arrange`. With `may_centre`, a linear kernel may centre the rows."""

    def values(rows: Indices, columns: Indices) -> Floats:
        if isinstance(kernel, Precomputed):
            return X[np.ix_(rows, columns)]
        # Many functions do less work when both arguments are one object.
        samples = take_rows(X, rows)
        return checked_values(kernel, samples, samples if columns is rows else take_rows(X, columns))

    if type(kernel) is Linear:
        return LinearGram(X, may_centre)
    if isinstance(kernel, Precomputed) and (store := as_store(X, threads)) is not None:
        return StoredGram(store, np.arange(len(X)), np.arange(len(X)), None)
    if is_builtin(kernel) and (tiled := tile_integers(kernel, X) or tile(kernel, X)):
        gram = TiledGram(*tiled, X)
        if not gram.lengths.max() < 1e150:
            raise ValueError(NOT_FINITE)
        return gram
    # Nothing says that a user's function may be called from two threads.
    return BlockwiseGram(values, X, cache_bytes, is_builtin(kernel) or isinstance(kernel, Precomputed))

"""Choose how the training kernel matrix is computed."""

from functools import partial

import numpy as np

from .._core.arrays import Floats, Indices, Samples, count_rows, take_rows
from ..kernels import Linear
from ..kernels._choice import FittedKernel, Precomputed, checked_values, is_builtin
from .base import NOT_FINITE, Gram
from .blockwise import BlockwiseGram
from .linear import LinearGram
from .tiled import TiledGram, tile


def build_gram(kernel: FittedKernel, X: Samples, cache_bytes: float, may_centre: bool) -> Gram:
    """For a built-in kernel, X comes from `arrange`. With `may_centre`, a linear kernel may centre the rows."""

    def values(rows: Indices, columns: Indices) -> Floats:
        if isinstance(kernel, Precomputed):
            return X[np.ix_(rows, columns)]
        return checked_values(kernel, take_rows(X, rows), take_rows(X, columns))

    if type(kernel) is Linear:
        return LinearGram(X, may_centre)
    tiled = tile(kernel, X) if is_builtin(kernel) else None
    retile = partial(tile, kernel, X, may_expand=False)
    # Nothing says that a user's function may be called from two threads.
    is_thread_safe = is_builtin(kernel) or isinstance(kernel, Precomputed)
    gram = TiledGram(*tiled, retile) if tiled else BlockwiseGram(values, count_rows(X), cache_bytes, is_thread_safe)
    if not gram.lengths.max() < 1e150:
        raise ValueError(NOT_FINITE)
    return gram

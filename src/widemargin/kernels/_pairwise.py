"""Turn a function of two samples into a kernel on two matrices."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Samples


@dataclass(frozen=True)
class Pairwise:
    function: Callable[[Any, Any], float]

    def __call__(self, X: Samples, Z: Samples = None) -> Floats:
        left = _one_by_one(X)
        right = left if Z is None else _one_by_one(Z)
        values = np.array([[self.function(x, z) for z in right] for x in left], dtype=np.float64)
        if values.size != len(left) * len(right):
            raise ValueError(
                f"The function given to pairwise must return one number; it returned shape {values.shape[2:]}."
            )
        return values.reshape(len(left), len(right))


def pairwise(f: Callable[[Any, Any], float]) -> Callable[..., Floats]:
    """Make a kernel from ``f(x, z)``, a function of two vectors (or two strings, graphs ...).

    ``f`` is called from Python once per kernel value, so a function of two matrices is far faster.
    """
    if not callable(f):
        raise TypeError(f"pairwise needs a function of two samples; got {f!r}.")
    return Pairwise(f)


def _one_by_one(X: Samples) -> list[Any]:
    if sp.issparse(X):
        return list(X.toarray())
    return list(X.to_numpy() if hasattr(X, "to_numpy") else X)

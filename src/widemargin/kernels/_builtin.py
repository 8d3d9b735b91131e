"""The built-in kernels, defined in plain float64 NumPy.

The solver computes the same functions with its own compiled tiles; `certify` uses these.
"""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import EPSILON, Floats, Matrix, spans, squared_lengths, to_dense, unit_rows

# `certify` relies on this RBF kernel, so cancellation may cost it only about this many units in the last place.
_MOST_CANCELLED = 100.0


class Kernel:
    """What the built-in kernels share."""

    def __call__(self, X: Any, Z: Any = None) -> Floats:
        """Return the kernel values of the rows of X against the rows of Z (by default X again)."""
        X = _as_matrix(X)
        Z = X if Z is None else _as_matrix(Z)
        if X.shape[1] != Z.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features but Z has {Z.shape[1]}; they must be equal.")
        if sp.issparse(X) != sp.issparse(Z):
            X, Z = sp.csr_array(X), sp.csr_array(Z)
        return self._values(X, Z)

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        raise NotImplementedError


@dataclass(frozen=True)
class Linear(Kernel):
    """``x . z``"""

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        return to_dense(X @ Z.T)


@dataclass(frozen=True)
class Cosine(Kernel):
    """``x . z / (|x| |z|)``, and 0 where either row is all zeros."""

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        return to_dense(unit_rows(X) @ unit_rows(Z).T)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """``(gamma * x . z + coef0) ** degree``"""

    degree: int = 3
    gamma: float | None = None
    coef0: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.degree, Integral) or self.degree < 0:
            raise ValueError(f"degree must be a whole number, 0 or more; got {self.degree!r}.")
        _check_gamma(self.gamma)
        _check_coef0(self.coef0)

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        return (_gamma_for(self.gamma, X) * to_dense(X @ Z.T) + self.coef0) ** self.degree


@dataclass(frozen=True)
class Sigmoid(Kernel):
    """``tanh(gamma * x . z + coef0)``. It is indefinite, so a fit ends stationary, not optimal."""

    gamma: float | None = None
    coef0: float = 0.0

    def __post_init__(self) -> None:
        _check_gamma(self.gamma)
        _check_coef0(self.coef0)

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        return np.tanh(_gamma_for(self.gamma, X) * to_dense(X @ Z.T) + self.coef0)


@dataclass(frozen=True, init=False)
class RBF(Kernel):
    """``exp(-gamma * |x - z|^2)``. Give ``gamma``, or the width ``sigma``: ``gamma = 1 / (2 sigma^2)``."""

    gamma: float | None

    def __init__(self, gamma: float | None = None, *, sigma: float | None = None) -> None:
        if sigma is not None:
            if gamma is not None:
                raise ValueError(f"Give gamma or sigma, not both; got gamma={gamma!r} and sigma={sigma!r}.")
            if not isinstance(sigma, Real) or not 0 < sigma < math.inf:
                raise ValueError(f"sigma must be a positive, finite number; got {sigma!r}.")
            gamma = 0.5 / sigma / sigma
        _check_gamma(gamma)
        object.__setattr__(self, "gamma", gamma)

    @property
    def sigma(self) -> float | None:
        """The width that corresponds to ``gamma``."""
        if self.gamma is None:
            return None
        return math.sqrt(0.5 / self.gamma) if self.gamma else math.inf

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        gamma = _gamma_for(self.gamma, X)
        exponents = _squared_distances(X, Z, gamma)
        exponents *= -gamma
        return np.exp(exponents, out=exponents)


@dataclass(frozen=True)
class Laplacian(Kernel):
    """``exp(-gamma * |x - z|_1)``"""

    gamma: float | None = None

    def __post_init__(self) -> None:
        _check_gamma(self.gamma)

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        from sklearn.metrics.pairwise import manhattan_distances

        if sp.issparse(X):  # it refuses 64-bit indices
            X, Z = (
                sp.csr_array((M.data, M.indices.astype(np.int32), M.indptr.astype(np.int32)), M.shape, copy=True)
                for M in (X, Z)
            )
        return np.exp(-_gamma_for(self.gamma, X) * manhattan_distances(X, Z))


def _squared_distances(X: Matrix, Z: Matrix, gamma: float) -> Floats:
    """Expand |x - z|^2 into products, and subtract directly wherever the cancellation would show."""
    centre = 0.0 if sp.issparse(X) or not len(Z) else Z.mean(axis=0)
    near_X, near_Z = (X, Z) if sp.issparse(X) else (X - centre, Z - centre)
    sizes = squared_lengths(near_X)[:, None] + squared_lengths(near_Z)
    distances = to_dense(near_X @ near_Z.T)
    distances *= -2.0
    distances += sizes
    if gamma * sizes.max(initial=0.0) > _MOST_CANCELLED:
        matters = gamma * (distances - 1e3 * EPSILON * sizes) < 50
        i, j = np.nonzero(matters & (gamma * sizes > _MOST_CANCELLED))
        row_size = 1 + (X.nnz // X.shape[0] if sp.issparse(X) else X.shape[1])
        for part in spans(len(i), 2**21 // row_size):
            distances[i[part], j[part]] = squared_lengths(X[i[part]] - Z[j[part]])
    return np.maximum(distances, 0.0, out=distances)


def _as_matrix(X: Any) -> Matrix:
    X = sp.csr_array(X, dtype=np.float64) if sp.issparse(X) else np.asarray(X, dtype=np.float64)
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, one sample to a row; got {X.ndim}D. Reshape your data.")
    return X


def _gamma_for(gamma: float | None, X: Matrix) -> float:
    return 1.0 / X.shape[1] if gamma is None else gamma


def _check_gamma(gamma: object) -> None:
    if gamma is not None and not (isinstance(gamma, Real) and 0 <= float(gamma) < math.inf):
        raise ValueError(f"gamma must be a finite number, 0 or more, or None; got {gamma!r}.")


def _check_coef0(coef0: object) -> None:
    if not (isinstance(coef0, Real) and math.isfinite(coef0)):
        raise ValueError(f"coef0 must be a finite number; got {coef0!r}.")

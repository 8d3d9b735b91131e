"""The values of C and gamma to try: the user's own, or a range that suits the data's scale."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Indices, Matrix, Samples, central_point, recentred, squared_lengths, take_rows
from .._estimators.validation import Rule, integer
from .._gram.base import NOT_FINITE
from ..kernels import Linear
from ..kernels._choice import FittedKernel, Precomputed, checked_values, has_free_gamma
from ..kernels._normal_form import factors_of

_SAMPLE_ROWS = 400


def grid_rule(values: str, value_rule: Rule) -> Rule:
    def accepts(grid: Any) -> bool:
        is_flat = isinstance(grid, list | tuple | range) or getattr(grid, "ndim", 0) == 1
        return is_flat and len(grid) > 0 and all(map(value_rule.accepts, grid))

    return integer(1) | Rule(f"a list of {values}", accepts)


def gamma_grid(gammas: Any, kernel: FittedKernel, X: Matrix, weights: Floats) -> Floats:
    """A range that covers those of all the parts whose gamma is None."""
    if not isinstance(gammas, Integral):
        return np.array(gammas, np.float64)
    kernel._check_rows(X, None)
    rows = _sample(weights)
    X, weights = X[rows], weights[rows]
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if not np.isfinite(4 * squared_lengths(X)).all():
            raise ValueError(NOT_FINITE)
        ranges = np.array(
            [
                part._gamma_range(X if columns is None else X[:, columns], weights)
                for part, columns in factors_of(kernel)
                if has_free_gamma(part)
            ]
        )
        return _log_spaced(ranges[:, 0].min(), ranges[:, 1].max(), int(gammas))


def c_grid(Cs: Any, ends: tuple[float, float], kernel: FittedKernel | None, X: Samples, weights: Floats) -> Floats:
    """`ends` suit kernel values of about 1, which a searched gamma gives. Otherwise `kernel` is the fixed kernel."""
    if not isinstance(Cs, Integral):
        return np.array(Cs, np.float64)
    if kernel is None:
        return _log_spaced(*ends, int(Cs))
    rows = _sample(weights)
    shares = weights[rows] / weights[rows].sum()
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if type(kernel) is Linear:
            variances = _column_variances(X[rows], shares)
            # One huge column must not keep C too small for the others to count.
            spread, least = variances.sum(), min(variances.sum(), len(variances) * np.median(variances))
        else:
            sample = take_rows(X, rows)
            K = np.asarray(
                sample[:, rows] if isinstance(kernel, Precomputed) else checked_values(kernel, sample, sample)
            )
            spread = least = abs(shares @ K.diagonal() - shares @ K @ shares)
            if spread <= 1e-12 * np.abs(K).max():
                spread = least = 1.0
        return _log_spaced(ends[0] / spread, ends[1] / least, int(Cs))


def _sample(weights: Floats) -> Indices:
    rows = np.flatnonzero(weights)
    return rows if len(rows) <= _SAMPLE_ROWS else np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False)


def _log_spaced(low: float, high: float, count: int) -> Floats:
    if not 0 < low <= high < np.inf:
        raise ValueError(NOT_FINITE)
    values = np.geomspace(low, high, count) if count > 1 else [np.sqrt(low) * np.sqrt(high)]
    return np.unique([float(f"{value:.3g}") for value in values])


def _column_variances(X: Matrix, shares: Floats) -> Floats:
    """Those of the columns that vary, or a lone 1 if none does."""
    X = recentred(X, central_point(X))
    squares = (X.multiply(X) if sp.issparse(X) else X * X).T @ shares
    variances = squares - (X.T @ shares) ** 2
    varies = ~(variances <= 1e-12 * squares)
    return variances[varies] if varies.any() else np.ones(1)

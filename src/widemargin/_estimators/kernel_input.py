"""What every estimator with a `kernel` parameter does with its input."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._arrays import Floats, Samples
from .._gram.build import NOT_FINITE
from .._gram.layout import arrange, variance
from ..kernels._choice import FittedKernel, Precomputed, choose_kernel, is_user_function
from .inputs import kernel_function_rows, numeric_rows


def is_precomputed(kernel: Any) -> bool:
    return isinstance(kernel, Precomputed) or (isinstance(kernel, str) and kernel == "precomputed")


def kernel_rows(estimator: Any, kernel: Any, X: Any, reset: bool) -> Samples:
    """Check training rows (`reset`) or new rows, for a kernel parameter or a fitted kernel."""
    if is_user_function(kernel):
        if reset:
            vars(estimator).pop("n_features_in_", None)
            vars(estimator).pop("feature_names_in_", None)
        return kernel_function_rows(estimator, X, reset)
    if not is_precomputed(kernel):
        return numeric_rows(estimator, X, reset)
    if sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    X = numeric_rows(estimator, X, reset)
    if reset and X.shape[0] != X.shape[1]:
        raise ValueError(f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} matrix.")
    return X


def fit_kernel(estimator: Any, X: Samples, sample_weights: Floats) -> tuple[FittedKernel, Samples]:
    """The kernel that the estimator's parameters name on this data, and the data arranged for it."""
    if not (is_user_function(estimator.kernel) or is_precomputed(estimator.kernel)):
        X = arrange(X)

    def gamma() -> float:
        if not isinstance(estimator.gamma, str):
            return float(estimator.gamma)
        if estimator.gamma == "auto":
            return 1.0 / X.shape[1]
        spread = variance(X, sample_weights)
        value = 1.0 / (X.shape[1] * spread) if spread else 1.0
        if not 0 < value < np.inf:
            raise ValueError(NOT_FINITE)
        return value

    return choose_kernel(estimator.kernel, estimator.degree, estimator.coef0, gamma), X

"""What every estimator with a `kernel` parameter does with its input, and shows of its model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from .._core.arrays import Floats, Samples, is_dask
from .._gram.base import NOT_FINITE
from .._gram.layout import arrange, variance
from ..kernels._choice import FittedKernel, Precomputed, choose_kernel, is_user_function
from .base import Estimator
from .validation import kernel_function_rows, numeric_rows


def is_precomputed(kernel: Any) -> bool:
    return isinstance(kernel, Precomputed) or (isinstance(kernel, str) and kernel == "precomputed")


def require_one_process(estimator: Any, X: Any) -> None:
    if is_dask(X):
        raise ValueError(
            f"{type(estimator).__name__} solves the exact kernel problem, which needs all rows in one process. "
            "For a Dask collection use LowRankSVC or LowRankSVR, or call X.compute() first."
        )


def kernel_rows(estimator: Any, kernel: Any, X: Any, reset: bool) -> Samples:
    """Check training rows (`reset`) or new rows, for a kernel parameter or a fitted kernel."""
    if reset:
        require_one_process(estimator, X)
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
    return kernel_for(estimator, getattr(X, "shape", (0,))[-1], lambda: variance(X, sample_weights)), X


def kernel_for(estimator: Any, columns: int, cell_variance: Callable[[], float]) -> FittedKernel:
    def gamma() -> float:
        if not isinstance(estimator.gamma, str):
            return float(estimator.gamma)
        if estimator.gamma == "auto":
            return 1.0 / columns
        spread = cell_variance()
        value = 1.0 / (columns * spread) if spread else 1.0
        if not 0 < value < np.inf:
            raise ValueError(NOT_FINITE)
        return value

    return choose_kernel(estimator.kernel, estimator.degree, estimator.coef0, gamma)


def sparse_like_sklearn(matrix: Any) -> Any:
    return (sp.csr_array if get_config().get("sparse_interface") == "sparray" else sp.csr_matrix)(matrix)


class KernelModel(Estimator):
    kernel: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @property
    def coef_(self) -> Any:
        """The weights of the features, for the linear kernel: shape (n_decisions, n_features)."""
        self._require_fit()
        if not self._decision.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self._decision.weights
        if sp.issparse(weights):
            weights = sparse_like_sklearn(weights.copy())
        else:
            weights = sparse_like_sklearn(weights) if sp.issparse(self._decision.expansion.vectors) else weights.view()
        (weights.data if sp.issparse(weights) else weights).flags.writeable = False
        return weights

    def _new_rows(self, X: Any) -> Samples:
        return kernel_rows(self, self._decision.expansion.kernel, X, reset=False)

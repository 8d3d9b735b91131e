"""What every estimator with a `kernel` parameter does with its input, and shows of its model."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from .._core.arrays import Floats, Samples, is_dask
from .._gram.base import NOT_FINITE
from .._gram.layout import arrange, variance
from ..kernels._base import Kernel
from ..kernels._choice import FittedKernel, Precomputed, for_columns, is_user_function, named_kernel, with_gamma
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
        X = arrange(X, estimator._threads())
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

    return with_gamma(open_kernel(estimator, columns), gamma)


def open_kernel(estimator: Any, columns: int) -> Any:
    """The estimator's kernel on the columns that it is being fitted to, with any gamma of None still open."""
    names = vars(estimator).get("feature_names_in_")
    kernel = named_kernel(estimator.kernel, estimator.degree, estimator.coef0)
    return for_columns(kernel, columns, None if names is None else names.tolist())


def sparse_like_sklearn(matrix: Any) -> Any:
    return (sp.csr_array if get_config().get("sparse_interface") == "sparray" else sp.csr_matrix)(matrix)


class KernelModel(Estimator):
    kernel: Any

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``kernel__gamma`` and the like change a copy of the kernel, which others may be using."""
        kernel = params.get("kernel", self.kernel)
        if any(name.startswith("kernel__") for name in params):
            if isinstance(kernel, str):
                raise ValueError(
                    f"kernel={kernel!r} is a name, which has no parameters of its own. Set the estimator's gamma, "
                    "or give a kernel object, such as kernel=widemargin.kernels.RBF()."
                )
            if isinstance(kernel, Kernel):
                params = {**params, "kernel": copy(kernel)}
        return super().set_params(**params)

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

"""From an estimator's parameters to the kernel that it is fitted with."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Samples, count_rows, to_dense
from ._builtin import RBF, Cosine, Laplacian, Linear, Polynomial, Sigmoid


@dataclass(frozen=True)
class Precomputed:
    """Each row of X already holds its kernel values against the training rows."""


# A built-in kernel with a numeric gamma, Precomputed, or the user's function.
FittedKernel: TypeAlias = Any

BUILTIN = {
    "linear": Linear,
    "poly": Polynomial,
    "rbf": RBF,
    "sigmoid": Sigmoid,
    "cosine": Cosine,
    "laplacian": Laplacian,
}
KERNEL_NAMES = (*BUILTIN, "precomputed")


def is_builtin(kernel: object) -> bool:
    """A subclass may compute anything, so it counts as a user's function."""
    return type(kernel) in BUILTIN.values()


def is_user_function(kernel: object) -> bool:
    return callable(kernel) and not is_builtin(kernel)


def choose_kernel(kernel: Any, degree: int, coef0: float, gamma: Callable[[], float]) -> FittedKernel:
    """`gamma` is called only for a kernel that needs one, since it may take a pass over the data."""
    if isinstance(kernel, str):
        if kernel == "precomputed":
            return Precomputed()
        settings = {"poly": {"degree": int(degree), "coef0": float(coef0)}, "sigmoid": {"coef0": float(coef0)}}
        kernel = BUILTIN[kernel](**settings.get(kernel, {}))
    if is_builtin(kernel) and getattr(kernel, "gamma", 0.0) is None:
        return replace(kernel, gamma=gamma())
    return kernel


def is_indefinite(kernel: FittedKernel) -> bool:
    """Whether the kernel is known to make the dual non-convex."""
    if type(kernel) is Polynomial:
        return kernel.coef0 < 0 and kernel.degree > 1
    return type(kernel) is Sigmoid


def checked_values(kernel: Callable[[Samples, Samples], Any], X: Samples, Z: Samples) -> Floats:
    """Call a kernel function, and refuse an answer that is not a finite matrix of the right shape."""
    answer = kernel(X, Z)
    values = np.asarray(to_dense(answer) if sp.issparse(answer) else answer)
    expected = (count_rows(X), count_rows(Z))
    if values.shape != expected:
        raise ValueError(
            f"The kernel returned shape {values.shape} for {expected[0]} and {expected[1]} rows; it must return "
            f"shape {expected}, so on the training rows X.shape[0] should be equal to X.shape[1]. "
            "For a function of two vectors, use widemargin.kernels.pairwise(f)."
        )
    if values.dtype.kind not in "biuf":
        raise ValueError(f"The kernel must return real numbers; it returned dtype {values.dtype}.")
    if not np.isfinite(values).all():
        found = "NaN" if np.isnan(values).any() else "infinity"
        raise ValueError(f"The kernel's result contains {found}. Check the kernel function, and X for {found}.")
    return values.astype(np.float64, copy=False)


def describe(kernel: FittedKernel) -> str:
    if is_builtin(kernel):
        settings = ", ".join(f"{name}={value:.6g}" for name, value in vars(kernel).items())
        return f"the kernel {type(kernel).__name__}({settings})"
    return "a precomputed kernel" if isinstance(kernel, Precomputed) else "the user's kernel function"

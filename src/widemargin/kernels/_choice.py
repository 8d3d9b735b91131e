"""From an estimator's parameters to the kernel that it is fitted with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Samples, count_rows, to_dense
from ._base import BUILTIN, short_number
from ._composite import is_builtin
from ._normal_form import elementary_parts


@dataclass(frozen=True)
class Precomputed:
    """Each row of X already holds its kernel values against the training rows."""


# A built-in kernel with a numeric gamma, Precomputed, or the user's function.
FittedKernel: TypeAlias = Any

KERNEL_NAMES = (*BUILTIN, "precomputed")


def is_user_function(kernel: object) -> bool:
    return callable(kernel) and not is_builtin(kernel)


def named_kernel(kernel: Any, degree: int = 3, coef0: float = 0.0) -> Any:
    """The object for a kernel's name. Anything else comes back as it is."""
    if not isinstance(kernel, str):
        return kernel
    if kernel == "precomputed":
        return Precomputed()
    kind, settings = BUILTIN[kernel], {"degree": int(degree), "coef0": float(coef0)}
    return kind(**{name: value for name, value in settings.items() if hasattr(kind, name)})


def for_columns(kernel: Any, count: int, names: Sequence[Any] | None) -> Any:
    """The kernel with its columns by place. A column or a list of gammas that does not fit the data is an error."""
    return kernel._for_columns(count, names) if is_builtin(kernel) else kernel


def with_gamma(kernel: Any, gamma: Callable[[], float]) -> FittedKernel:
    """A copy with no gamma left None. `gamma` is called only if it is needed, as it may take a pass over the data."""
    return kernel._with_gamma(gamma() if has_free_gamma(kernel) else 0.0) if is_builtin(kernel) else kernel


def choose_kernel(kernel: Any, degree: int, coef0: float, gamma: Callable[[], float]) -> FittedKernel:
    return with_gamma(named_kernel(kernel, degree, coef0), gamma)


def _parts(kernel: Any) -> list[Any]:
    """Of a kernel or its name. An unknown name has none, and is left for the estimator to refuse."""
    return elementary_parts(BUILTIN[kernel]() if isinstance(kernel, str) and kernel in BUILTIN else kernel)


def has_free_gamma(kernel: Any) -> bool:
    return any(getattr(part, "gamma", 0.0) is None for part in _parts(kernel))


def is_for_counts(kernel: Any) -> bool:
    return any(part._is_for_counts for part in _parts(kernel))


def is_indefinite(kernel: FittedKernel) -> bool:
    """Whether the kernel has a part that is known to make the dual non-convex."""
    return any(part._is_indefinite for part in elementary_parts(kernel))


def is_radial(kernel: FittedKernel) -> bool:
    """Whether its values are largest, and the same, for any row against itself, and fall as rows move apart."""
    return is_builtin(kernel) and all(part._is_radial for part in elementary_parts(kernel))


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
        return f"the kernel {kernel._text(short_number)}"
    return "a precomputed kernel" if isinstance(kernel, Precomputed) else "the user's kernel function"

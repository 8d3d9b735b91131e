"""A fitted kernel in scikit-learn's terms: steps that transform the rows, then a kernel that it has."""

import math
from dataclasses import asdict, dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.gaussian_process import kernels as gaussian
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

from ...kernels import RBF, Chi2, Cosine, Laplacian, Linear, Matern
from ...kernels._base import BUILTIN, Kernel
from ...kernels._composite import Chain, OnColumns, Product

LIBSVM_KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
_NAMES = {kind: name for name, kind in BUILTIN.items()}


class InexpressibleError(ValueError):
    """Its message says what scikit-learn lacks."""


@dataclass(frozen=True)
class SklearnKernel:
    """The kernel is `factor` times `metric`, on rows that have been through `steps`."""

    metric: Any  # a name in sklearn.metrics.pairwise, "precomputed", or a function of two matrices
    parameters: dict[str, Any] = field(default_factory=dict)
    steps: tuple[Any, ...] = ()
    factor: float = 1.0

    def svm_parameters(self) -> dict[str, Any]:
        if callable(self.metric) or self.metric in LIBSVM_KERNELS:
            return {"kernel": self.metric, **self.parameters}
        return {"kernel": partial(PAIRWISE_KERNEL_FUNCTIONS[self.metric], **self.parameters)}


def translate(kernel: Kernel, columns: int, is_sparse: bool) -> SklearnKernel:
    """Of a built-in kernel. The steps are fitted."""
    found = _translate(kernel, columns)
    if is_sparse and (callable(found.metric) or found.metric == "chi2"):
        raise InexpressibleError(f"scikit-learn has the kernel {kernel!r} for dense rows only. Fit on dense rows")
    return found


def _with_input_check(kernel: SklearnKernel, columns: int) -> SklearnKernel:
    """With a callable kernel, scikit-learn's SVMs check neither the rows nor the names of their columns."""
    if kernel.metric in LIBSVM_KERNELS:
        return kernel
    # chi2_kernel refuses read-only rows, such as a data frame's, so it gets a copy.
    function = np.array if kernel.metric == "chi2" else None
    check = FunctionTransformer(function, validate=True, accept_sparse=kernel.metric == "laplacian")
    return _after(check, columns, kernel)


def _translate(kernel: Any, columns: int) -> SklearnKernel:
    if isinstance(kernel, Product):
        kernels = [part for part in kernel.parts if isinstance(part, Kernel)]
        if len(kernels) == 1:
            inner = _translate(kernels[0], columns)
            factors = (part for part in kernel.parts if not isinstance(part, Kernel))
            return replace(inner, factor=inner.factor * math.prod(factors))
    if isinstance(kernel, OnColumns):
        chosen = ColumnTransformer([("columns", "passthrough", list(kernel.columns))], sparse_threshold=1.0)
        return _after(chosen, columns, _translate(kernel.kernel, len(kernel.columns)))
    if isinstance(kernel, Chain | Matern):
        return _with_input_check(SklearnKernel(_gaussian_process_kernel(kernel, columns)), columns)
    if isinstance(kernel, Cosine):
        return _after(Normalizer(), columns, SklearnKernel("linear"))
    if isinstance(getattr(kernel, "gamma", None), tuple):
        found = _after(StandardScaler(with_mean=False), columns, SklearnKernel(_name(kernel), {"gamma": 1.0}))
        found.steps[0].scale_ = _inverse_power(kernel.gamma, 0.5 if isinstance(kernel, RBF) else 1.0)
        found.steps[0].var_ = found.steps[0].scale_ ** 2
        return found
    return _with_input_check(SklearnKernel(_name(kernel), asdict(kernel)), columns)


def _after(step: Any, columns: int, kernel: SklearnKernel) -> SklearnKernel:
    return replace(kernel, steps=(step.fit(np.zeros((1, columns))), *kernel.steps))


def _name(kernel: Any) -> str:
    if _NAMES[type(kernel)] not in PAIRWISE_KERNEL_FUNCTIONS:
        raise InexpressibleError(f"scikit-learn has no {type(kernel).__name__} kernel. Use to_onnx")
    return _NAMES[type(kernel)]


def _inverse_power(gamma: Any, power: float) -> Any:
    """A gamma of zero gives an infinite scale, which takes its column out."""
    with np.errstate(divide="ignore"):
        return 1 / np.asarray(gamma, np.float64) ** power


def _gaussian_process_kernel(kernel: Any, columns: int) -> Any:
    """These are functions of two matrices, and the only kernels that scikit-learn can add and multiply."""
    if isinstance(kernel, float):
        return gaussian.ConstantKernel(kernel, "fixed")
    if isinstance(kernel, Chain):
        return reduce(type(kernel)._operator, (_gaussian_process_kernel(part, columns) for part in kernel.parts))
    if isinstance(kernel, Linear):
        return gaussian.DotProduct(0.0, "fixed")
    inner, places = (kernel.kernel, kernel.columns) if isinstance(kernel, OnColumns) else (kernel, range(columns))
    if isinstance(inner, RBF | Matern):
        gammas = np.bincount(places, np.broadcast_to(inner.gamma, len(places)), columns)
        lengths = _inverse_power(2 * gammas, 0.5)
        return gaussian.RBF(lengths, "fixed") if isinstance(inner, RBF) else gaussian.Matern(lengths, "fixed", inner.nu)
    if inner is not kernel or (isinstance(kernel, Laplacian | Chi2) and isinstance(kernel.gamma, tuple)):
        raise InexpressibleError(f"scikit-learn cannot have {kernel!r} in a sum or a product. Use to_onnx")
    others = dict(vars(kernel))
    return gaussian.PairwiseKernel(others.pop("gamma", 1.0), "fixed", _name(kernel), others)

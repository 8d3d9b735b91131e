"""Support vector machines and perceptrons, with scikit-learn's interface, a fast exact solver, and a certificate."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from . import kernels, plot, qp
    from ._estimators.kernel_perceptron import KernelPerceptron
    from ._estimators.perceptron import Perceptron
    from ._estimators.svc import SVC
    from ._inspection.certify import certify
    from ._inspection.diagnose import diagnose
    from ._inspection.explain import explain

__version__ = "0.1.0"
__all__ = ["SVC", "KernelPerceptron", "Perceptron", "certify", "diagnose", "explain", "kernels", "plot", "qp"]

# Names load on first use, because importing scikit-learn takes seconds.
_HOMES = {
    "SVC": "._estimators.svc",
    "Perceptron": "._estimators.perceptron",
    "KernelPerceptron": "._estimators.kernel_perceptron",
    "certify": "._inspection.certify",
    "diagnose": "._inspection.diagnose",
    "explain": "._inspection.explain",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'widemargin' has no attribute {name!r}")
    value = (
        getattr(_import_module(_HOMES[name], __name__), name)
        if name in _HOMES
        else _import_module(f".{name}", __name__)
    )
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""Support vector machines and perceptrons, with scikit-learn's interface, a fast exact solver, and a certificate."""

from contextlib import suppress as _suppress
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._core.version import __version__ as __version__
from ._legacy import find_old_modules as _find_old_modules

if _TYPE_CHECKING:
    from . import kernels, plot, qp
    from ._auto.svc import AutoSVC
    from ._auto.svr import AutoSVR
    from ._estimators.kernel_perceptron import KernelPerceptron
    from ._estimators.l1_bound import l1_min_c
    from ._estimators.linear_svc import LinearSVC
    from ._estimators.linear_svr import LinearSVR
    from ._estimators.low_rank import LowRankSVC, LowRankSVR
    from ._estimators.one_class_svm import OneClassSVM
    from ._estimators.perceptron import Perceptron
    from ._estimators.svc import SVC, NuSVC
    from ._estimators.svr import SVR, NuSVR
    from ._formats.onnx.export import to_onnx
    from ._formats.sklearn.convert import to_sklearn
    from ._formats.wm.file import load, save
    from ._inspection.certify import certify
    from ._inspection.diagnose import diagnose
    from ._inspection.explanation import explain
    from ._inspection.leave_one_out import leave_one_out
    from ._tuning.svc_cv import SVCCV
    from ._tuning.svr_cv import SVRCV

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "AutoSVC",
    "AutoSVR",
    "KernelPerceptron",
    "LinearSVC",
    "LinearSVR",
    "LowRankSVC",
    "LowRankSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "Perceptron",
    "certify",
    "diagnose",
    "explain",
    "kernels",
    "l1_min_c",
    "leave_one_out",
    "load",
    "plot",
    "qp",
    "save",
    "to_onnx",
    "to_sklearn",
]

# Names load on first use, because importing scikit-learn takes seconds.
_HOMES = {
    "SVC": "._estimators.svc",
    "NuSVC": "._estimators.svc",
    "SVR": "._estimators.svr",
    "NuSVR": "._estimators.svr",
    "SVCCV": "._tuning.svc_cv",
    "SVRCV": "._tuning.svr_cv",
    "AutoSVC": "._auto.svc",
    "AutoSVR": "._auto.svr",
    "OneClassSVM": "._estimators.one_class_svm",
    "LinearSVC": "._estimators.linear_svc",
    "LinearSVR": "._estimators.linear_svr",
    "l1_min_c": "._estimators.l1_bound",
    "LowRankSVC": "._estimators.low_rank",
    "LowRankSVR": "._estimators.low_rank",
    "Perceptron": "._estimators.perceptron",
    "KernelPerceptron": "._estimators.kernel_perceptron",
    "certify": "._inspection.certify",
    "diagnose": "._inspection.diagnose",
    "explain": "._inspection.explanation",
    "leave_one_out": "._inspection.leave_one_out",
    "to_onnx": "._formats.onnx.export",
    "to_sklearn": "._formats.sklearn.convert",
    "save": "._formats.wm.file",
    "load": "._formats.wm.file",
}

# scikit-learn needs these two, which cannot be imported once the main thread has ended. A first use may come later.
with _suppress(RuntimeError):
    _import_module("concurrent.futures.thread")
    _import_module("concurrent.futures.process")

_find_old_modules()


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

"""Which models can be stored, and how a model is converted to its record and back.

A record is a kind, the parameters, the public fitted attributes and a few named extras. It names nothing private,
and its keys never change. Each kind is a tuple of parts, which docs/saving.md lists.
To add a kind, add a line to KINDS, a fixture, and a row to docs/saving.md.
"""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..._estimators.kernel_perceptron import KernelPerceptron
from ..._estimators.linear_svc import LinearSVC
from ..._estimators.linear_svr import LinearSVR
from ..._estimators.low_rank import LowRankSVC, LowRankSVR
from ..._estimators.one_class_svm import OneClassSVM
from ..._estimators.perceptron import Perceptron
from ..._estimators.svc import SVC, NuSVC
from ..._estimators.svr import SVR, NuSVR
from ..._estimators.validation import check_parameters
from ..._tuning.svc_cv import SVCCV
from ..._tuning.svr_cv import SVRCV
from ...kernels._choice import is_user_function
from ..nested import package_of
from .archive import needs_newer_release
from .fields import COLUMNS, SchemaPart, Sizes, floats, read_fields
from .perceptrons import KERNEL_STREAM, LINEAR_STREAM, ROWS_SEEN, TRACE, training_record
from .searches import OUT_OF_FOLD, RESIDUALS, search_of
from .svms import (
    AGAINST_REST,
    CERTIFICATE,
    FIT_STATUS,
    LANDMARKS,
    LINEAR,
    ONE_DECISION,
    PAIR_FITS,
    PAIRS,
    STEPS,
    TRAINING_SHAPE,
    kernel_expansion,
)
from .values import UnstorableError, ValueEncoder

_PREPARED, _WRAPPER, AUTO_NAMES = "PreparedModel", "ScikitLearn", ("AutoSVC", "AutoSVR")
_SVM = (COLUMNS, TRAINING_SHAPE, CERTIFICATE)
_KERNEL_CLASSIFIER = (PAIRS, *_SVM, kernel_expansion(np.int32, "classes"), FIT_STATUS, PAIR_FITS)
_SINGLE_SVM = (ONE_DECISION, *_SVM, kernel_expansion(np.int32, 1), FIT_STATUS, STEPS)
_KERNEL_PERCEPTRON = (ROWS_SEEN, kernel_expansion(np.intp), KERNEL_STREAM)

KINDS: dict[str, tuple[type, tuple[SchemaPart, ...]]] = {
    "SVC": (SVC, _KERNEL_CLASSIFIER),
    "NuSVC": (NuSVC, _KERNEL_CLASSIFIER),
    "SVR": (SVR, _SINGLE_SVM),
    "NuSVR": (NuSVR, _SINGLE_SVM),
    "OneClassSVM": (OneClassSVM, (*_SINGLE_SVM, SchemaPart({"offset_": floats(1)}))),
    "LinearSVC": (LinearSVC, (AGAINST_REST, *_SVM, LINEAR, STEPS)),
    "LinearSVR": (LinearSVR, (ONE_DECISION, *_SVM, LINEAR, STEPS)),
    "LowRankSVC": (LowRankSVC, (AGAINST_REST, *_SVM, LANDMARKS, STEPS)),
    "LowRankSVR": (LowRankSVR, (ONE_DECISION, *_SVM, LANDMARKS, STEPS)),
    "Perceptron": (Perceptron, (AGAINST_REST, COLUMNS, training_record("rows"), LINEAR, LINEAR_STREAM, TRACE)),
    "KernelPerceptron": (
        KernelPerceptron,
        (AGAINST_REST, COLUMNS, training_record("counts"), *_KERNEL_PERCEPTRON, TRACE),
    ),
    "SVCCV": (SVCCV, (search_of(SVC), OUT_OF_FOLD)),
    "SVRCV": (SVRCV, (search_of(SVR), OUT_OF_FOLD, RESIDUALS)),
}


def _class_and_parts(kind: str) -> tuple[Any, tuple[SchemaPart, ...]]:
    if kind not in AUTO_NAMES:
        return KINDS.get(kind, (None, ()))
    from .auto import AUTO_KINDS  # It imports the command's preparation, which other estimators do not need.

    return AUTO_KINDS[kind]


def describe(model: Any, left_out: list[str]) -> dict[str, Any]:
    """The model's record. Parameters that are code, not data, are named in `left_out` instead."""
    kind = type(model).__name__
    cls, parts = _class_and_parts(kind)
    if isinstance(model, BaseEstimator) and package_of(model) == "sklearn":
        from .wrappers import wrapper_extras

        extras = wrapper_extras(model, partial(_describe_unfitted, left_out=left_out))
        return {"kind": _WRAPPER, "parameters": {}, "attributes": {}, "extras": extras}
    if type(model) is not cls:
        return _describe_prepared(model)
    check_is_fitted(model)
    attributes = {name: getattr(model, name) for part in parts for name in part.attributes if hasattr(model, name)}
    extras = {name: value for part in parts for name, value in part.take(model).items()}
    return {**_describe_unfitted(model, left_out, extras.get("kernel")), "attributes": attributes, "extras": extras}


def _describe_unfitted(model: Any, left_out: list[str], fitted_kernel: Any = None) -> dict[str, Any]:
    kind, parameters = type(model).__name__, model.get_params(deep=False)
    if type(model) is not _class_and_parts(kind)[0]:
        raise _not_ours(model)
    if is_user_function(parameters.get("kernel")) or is_user_function(fitted_kernel):
        raise ValueError(
            f"Cannot save this {kind}: its kernel is a callable, and a model file holds no code. "
            "Use a kernel from widemargin.kernels or kernel='precomputed', or store the model with joblib."
        )
    stored = {name: value for name, value in parameters.items() if _is_data(value)}
    left_out.extend(name for name in parameters if name not in stored)
    return {"kind": kind, "parameters": stored}


def _describe_prepared(model: Any) -> dict[str, Any]:
    from .prepared import PreparedModel, prepared_state  # It imports pandas, which estimators do not need.

    if type(model) is not PreparedModel:
        raise _not_ours(model)
    return {"kind": _PREPARED, "parameters": {}, "attributes": {}, "extras": prepared_state(model)}


def _not_ours(model: Any) -> UnstorableError:
    return UnstorableError(
        f"Cannot save a {type(model).__module__}.{type(model).__qualname__}: save takes widemargin's own models "
        f"({', '.join([*KINDS, *AUTO_NAMES])}), scikit-learn's pipelines and wrappers of them, and no subclass. "
        "For any other object, use joblib."
    )


def _is_data(value: Any) -> bool:
    def refuse(other: Any) -> Any:
        raise UnstorableError

    try:
        ValueEncoder(refuse).encode(value)
    except UnstorableError:
        return False
    return True


def rebuild(kind: str, parameters: dict[str, Any], attributes: Any, extras: Any) -> Any:
    """A parameter that the record lacks takes its default, so a class may gain one."""
    if kind == _PREPARED:
        from .prepared import rebuild_prepared

        return rebuild_prepared(extras)
    if kind == _WRAPPER:
        from .wrappers import rebuild_wrapper

        return rebuild_wrapper(extras, _rebuild_unfitted)
    model, parts = _rebuild_unfitted(kind, parameters), _class_and_parts(kind)[1]
    check_parameters(model, getattr(model, "_own_rules", {}))
    sizes: Sizes = {}
    for part in parts:
        own_extras = read_fields(part.extras, extras, sizes)
        for name, value in read_fields(part.attributes, attributes, sizes).items():
            if name in attributes:
                setattr(model, name, value)
        part.restore(model, own_extras, sizes)
    return model


def _rebuild_unfitted(kind: str, parameters: dict[str, Any]) -> Any:
    cls = _class_and_parts(kind)[0]
    if cls is None:
        raise needs_newer_release(f"it holds a model of the unknown kind {str(kind)[:80]!r}")
    if unknown := sorted(parameters.keys() - cls().get_params(deep=False).keys()):
        raise needs_newer_release(f"its {kind} has the unknown parameter {unknown[0][:80]!r}")
    return cls(**parameters)

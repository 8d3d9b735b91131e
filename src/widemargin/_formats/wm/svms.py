"""The schema's parts for an SVM: its classes, its certificate, and its weights, kernel expansion or landmarks."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._core.certificate import Certificate, Status
from ..._estimators.low_rank import landmark_decision_function
from ..._models.decision_function import DecisionFunction, Expansion
from ...kernels import Linear
from ...kernels._choice import Precomputed, for_columns, has_free_gamma, is_builtin
from ...kernels._normal_form import elementary_parts
from .fields import (
    MOST_ROWS,
    NUMBER,
    Field,
    FieldError,
    SchemaPart,
    Sizes,
    count,
    floats,
    group,
    instance,
    integers,
    labels,
    limit_dense_size,
    non_negative,
    one_of,
    optional,
    require,
    samples,
)

ONE_DECISION = SchemaPart(restore=lambda model, extras, sizes: sizes.update(decisions=1, lines=1))
PAIRS = SchemaPart({"classes_": labels(by_pairs=True), "class_weight_": floats("classes")})
AGAINST_REST = SchemaPart({"classes_": labels(by_pairs=False), "class_weight_": floats("classes")})
STEPS = SchemaPart({"n_iter_": count()})


def _training_shape(value: Any, sizes: Sizes) -> tuple[int, int]:
    require(isinstance(value, tuple) and len(value) == 2, "is not a shape")
    return count("rows", 1, MOST_ROWS)(value[0], sizes), count("features")(value[1], sizes)


TRAINING_SHAPE = SchemaPart({"shape_fit_": _training_shape})

_CERTIFICATE_FIELDS = {
    "status": lambda value, sizes: Status(one_of(*Status)(value, sizes)),
    "primal": NUMBER,
    "dual": NUMBER,
    "kkt_violation": NUMBER,
    "tol": NUMBER,
    "problem": instance(str),
    "classes": optional(instance(tuple)),
    "approximation_error": optional(NUMBER),
}


def _take_certificate(model: Any) -> dict[str, Any]:
    whole, *pairs = (
        {name: getattr(part, name) for name in _CERTIFICATE_FIELDS}
        for part in (model.certificate_, *model.certificate_.pairs)
    )
    return {"certificate": {**whole, "pairs": pairs if len(pairs) > 1 else []}}


def _pairs(value: Any, sizes: Sizes) -> tuple[Certificate, ...]:
    require(isinstance(value, list) and len(value) in (0, sizes["decisions"]), "is not one for each decision")
    return tuple(Certificate(**group(**_CERTIFICATE_FIELDS)(pair, sizes)) for pair in value)


def _restore_certificate(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    pairs = extras["certificate"].pop("pairs")
    model.certificate_ = Certificate(**extras["certificate"], _parts=pairs)


CERTIFICATE = SchemaPart(
    {}, {"certificate": group(**_CERTIFICATE_FIELDS, pairs=_pairs)}, _take_certificate, _restore_certificate
)


def _weights(value: Any, sizes: Sizes) -> Any:
    if sp.issparse(value):
        limit_dense_size(sizes["decisions"] * sizes["features"])
    if np.ndim(value) == 1 and sizes["decisions"] == 1:
        return floats("features")(value, sizes)
    return floats("decisions", "features", may_be_sparse=True)(value, sizes)


LINEAR = SchemaPart(
    {
        "intercept_": floats("decisions"),
        "coef_": _weights,
        "support_": integers("vectors", below="rows"),
        "support_vectors_": samples("vectors"),
        "dual_coef_": floats("decisions", "vectors"),
    }
)


def _fitted_kernel(value: Any, sizes: Sizes) -> Any:
    require(is_builtin(value) or isinstance(value, Precomputed), "is not a kernel")
    require(not has_free_gamma(value), "has no gamma")
    require(all(getattr(part, "degree", 0) < 2**31 for part in elementary_parts(value)), "has a degree past 2**31")
    if isinstance(value, Linear):
        limit_dense_size(sizes["decisions"] * sizes["features"])
    if isinstance(value, Precomputed):  # its columns are the training rows, so row numbers index them
        require(sizes["rows"] == sizes["features"], "is precomputed, but the training matrix is not square")
    sizes["is precomputed"] = isinstance(value, Precomputed)
    try:
        return for_columns(value, sizes["features"], None)
    except ValueError:
        raise FieldError(f"has columns or gammas that do not fit {sizes['features']} features") from None


def kernel_samples(axis: str) -> Field:
    """Rows of a kernel model, which has none if its kernel is precomputed."""
    return lambda value, sizes: (floats(0, 0) if sizes["is precomputed"] else samples(axis))(value, sizes)


def _take_kernel(model: Any) -> dict[str, Any]:
    decision_function = model._decision
    expansion = decision_function.expansion
    limits = {"prediction_tol": float(expansion.tol), "prediction_cache_bytes": float(expansion.cache_bytes)}
    return {"kernel": expansion.kernel, **limits, "weights": decision_function.given_weights}


def _restore_kernel(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    coef, support = model.dual_coef_, model.support_.astype(np.intp)
    if sp.issparse(coef):
        limit_dense_size(coef.shape[0] * coef.shape[1], "dual_coef_ ")
        coef = coef.toarray()
    bounds = np.cumsum([0, *getattr(model, "n_support_", [len(support)])], dtype=np.intp)
    require(bounds[-1] == len(support), f"n_support_ adds up to {bounds[-1]}, for {len(support)} support vectors")
    limits = (extras["prediction_tol"], extras["prediction_cache_bytes"])
    expansion = Expansion(extras["kernel"], model.support_vectors_, support, coef, bounds, *limits)
    model._decision = DecisionFunction(expansion, extras["weights"])


def kernel_expansion(index_type: Any, groups: str | int | None = None) -> SchemaPart:
    """With `groups`, the vectors come in that many runs, whose lengths are `n_support_`."""
    attributes = {
        "intercept_": floats("decisions"),
        "support_": integers("vectors", below="rows", dtype=index_type),
        "support_vectors_": kernel_samples("vectors"),
        "dual_coef_": floats("lines", "vectors", may_be_sparse=True),
        **({} if groups is None else {"n_support_": integers(groups, dtype=np.int32)}),
    }
    extras = {
        "kernel": _fitted_kernel,
        "prediction_tol": non_negative,
        "prediction_cache_bytes": non_negative,
        "weights": optional(floats("decisions", "features")),
    }
    return SchemaPart(attributes, extras, _take_kernel, _restore_kernel)


def _take_landmarks(model: Any) -> dict[str, Any]:
    expansion = model._decision.expansion
    return {"kernel": expansion.kernel, "prediction_cache_bytes": float(expansion.cache_bytes)}


def _restore_landmarks(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    model._decision = landmark_decision_function(model, extras["kernel"], extras["prediction_cache_bytes"])


LANDMARKS = SchemaPart(
    {
        "rank_": count("landmarks", 1),
        "landmarks_": integers("landmarks", below="rows"),
        "landmark_vectors_": kernel_samples("landmarks"),
        "landmark_coef_": floats("decisions", "landmarks"),
        "intercept_": floats("decisions"),
        "support_": integers("vectors", below="rows"),
        "dual_coef_": floats("decisions", "vectors"),
    },
    {"kernel": _fitted_kernel, "prediction_cache_bytes": non_negative},
    _take_landmarks,
    _restore_landmarks,
)


def _check_calibration(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    require(sizes["sigmoids"] in (0, sizes["decisions"]), "probA_ is not one number for each pair of classes")


FIT_STATUS = SchemaPart({"fit_status_": one_of(0, 1)})
PAIR_FITS = SchemaPart(
    {"n_iter_": integers("decisions", dtype=np.int32), "probA_": floats("sigmoids"), "probB_": floats("sigmoids")},
    restore=_check_calibration,
)

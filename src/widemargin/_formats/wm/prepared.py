"""The schema of the command's PreparedModel: its fitted preprocessing, its estimator, and its record."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._estimators.base import Estimator
from ..._estimators.perceptron_base import BasePerceptron
from ..._inspection.families import innermost
from ..._perceptron.fit import KernelStream
from ..._perceptron.problem import RunningSums
from ..._prepare.goal import METRICS
from ..._prepare.model import PreparedModel
from ..._prepare.preparation import Preparation
from .archive import needs_newer_release
from .fields import NUMBER, Field, Sizes, count, floats, instance, integers, one_of, optional, read_fields, require
from .searches import read_residuals


def _table(**fields: Field) -> Field:
    """As `group`, but other names pass, for the preparation to take or refuse."""

    def check(value: Any, sizes: Sizes) -> dict[str, Any]:
        found = read_fields(fields, value, sizes)
        return {name: found.get(name, item) for name, item in value.items()}

    return check


def _list_of(check: Field, size: str | None = None) -> Field:
    def check_all(value: Any, sizes: Sizes) -> list[Any]:
        require(isinstance(value, list), "is not a list")
        if size is not None:
            sizes[size] = len(value)
        return [check(item, sizes) for item in value]

    return check_all


def _named(check: Field) -> Field:
    return lambda value, sizes: read_fields(dict.fromkeys(instance(dict)(value, sizes), check), value, sizes)


_TEXT, _FLAG = instance(str), instance(bool)
_SCALING = {"fill": NUMBER, "centre": NUMBER, "scale": NUMBER, "marks_gaps": _FLAG}
_ENCODERS: dict[str, dict[str, Field]] = {
    "number": _SCALING,
    "category": {"levels": _list_of(_TEXT)},
    "date": {**_SCALING, "cycles": _list_of(one_of("time of year", "day of week", "time of day"))},
    "text": {"words": _list_of(_TEXT, "words"), "idf": floats("words")},
}


def _encoder(value: Any, sizes: Sizes) -> dict[str, Any]:
    role = _table(role=_TEXT)(value, sizes)["role"]
    if role not in _ENCODERS:
        raise needs_newer_release(f"it has a column of the unknown role {role[:80]!r}")
    return _table(column=_TEXT, **_ENCODERS[role])(value, sizes)


def _ranges(value: Any, sizes: Sizes) -> Any:
    ranges = floats(2, "features")(value, sizes)
    require((ranges[1] > 0).all(), "has a width that is not positive")
    return ranges


def read_preparation(value: Any, sizes: Sizes) -> dict[str, Any]:
    if "encoders" in instance(dict)(value, sizes):
        return _table(encoders=_list_of(_encoder), ranges=optional(_ranges))(value, sizes)
    columns = {"kept": integers("kept"), "centres": optional(floats("kept")), "scales": floats("kept")}
    found = _table(**columns, ranges=optional(_ranges))(value, sizes)
    require((np.diff(found["kept"]) > 0).all(), "keeps features out of order")
    return found


def _estimator(value: Any, sizes: Sizes) -> Any:
    require(isinstance(value, Estimator), "is not an estimator")
    return value


def _finite(value: Any, sizes: Sizes) -> float:
    require(abs(NUMBER(value, sizes)) < 1e308, "is not a finite number")
    return float(value)


_GOAL = _table(
    metric=optional(one_of(*METRICS)),
    **dict.fromkeys(("positive", "group", "time", "weight"), optional(_TEXT)),
    **dict.fromkeys(("threshold", "min_recall", "min_precision", "cv_recall", "cv_precision"), optional(_finite)),
)
_STATE = _table(
    preparation=read_preparation,
    estimator=_estimator,
    target=_table(
        name=optional(_TEXT),
        kind=one_of("classification", "regression", "one-class"),
        labels=_list_of(_TEXT),
        is_exact=_FLAG,
        centre=NUMBER,
        scale=NUMBER,
    ),
    roles=_named(_TEXT),
    rows=integers("lines"),
    fingerprint=_TEXT,
    source=_TEXT,
    reading=instance(dict),
    assessment=optional(instance(dict)),
    assessed_on=_TEXT,
    advice=_list_of(_TEXT),
    tuning=optional(
        _table(
            best_params_=_named(NUMBER),
            best_score_=NUMBER,
            cv_results_=_named(instance(np.ndarray)),
            scoring=_TEXT,
            folds=count(),
            rows=count(),
        )
    ),
    residuals=optional(read_residuals),
    goal=optional(_GOAL),
)


def prepared_state(model: PreparedModel) -> dict[str, Any]:
    return model.to_state() | {"estimator": _without_unused_rows(model.estimator)}


def _without_unused_rows(estimator: Any) -> Any:
    """A perceptron's trace and stream hold rows whose coefficient is zero."""
    if not isinstance(estimator, BasePerceptron):
        return estimator
    bare: Any = copy.copy(estimator)
    bare.trace_, stream = None, getattr(bare, "_stream", None)
    if isinstance(stream, KernelStream):
        votes = RunningSums(bare.dual_coef_, np.zeros_like(bare.dual_coef_), bare.dual_coef_)
        queue = np.arange(len(bare.support_))
        bare._stream = KernelStream(bare.support_vectors_, bare.support_, votes, queue, stream.clock, stream.rows_seen)
    return bare


def built_from(state: dict[str, Any], build: Callable[[dict[str, Any]], Any]) -> Any:
    try:
        return build(state)
    except TypeError as error:  # every known field has been checked, so this is about another
        raise needs_newer_release("its preparation has a setting that this release lacks") from error


def require_matching(preparation: Preparation, estimator: Any) -> None:
    features = len(preparation.feature_names)
    require(
        features == estimator.n_features_in_,
        f"preparation makes {features} features, for an estimator of {estimator.n_features_in_}",
    )
    ranges = preparation.ranges
    require(ranges is None or ranges.shape[1] == features, "preparation's ranges are not one for each feature")


def rebuild_prepared(extras: Any) -> PreparedModel:
    model = built_from(_STATE(extras, {}), PreparedModel.from_state)
    estimator = model.estimator
    require_matching(model.preparation, estimator)
    require(
        hasattr(estimator, "classes_") == (model.task == "classification"), "target and estimator differ in their task"
    )
    require(model._residuals is None or model.task == "regression", "residuals belong to no regression")
    goal, labels = model._goal, model.target.labels
    require(goal.positive is None or goal.positive in labels, "positive label is none of the classes")
    require(
        goal.threshold is None or (goal.positive is not None and len(labels) == 2),
        "threshold lacks a positive label, or two classes",
    )
    named = max(np.max(getattr(innermost(estimator), name, []), initial=-1) for name in ("support_", "landmarks_"))
    require(not len(model.rows) or named < len(model.rows), "rows are fewer than those that the estimator names")
    return model

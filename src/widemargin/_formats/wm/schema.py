"""Which models can be stored, and how a model is converted to its record and back.

A record is a kind, the parameters, the public fitted attributes and a few named extras. It names nothing private,
and its keys never change. Each kind is a tuple of the parts below, which docs/saving.md lists.
To add a kind, add a line to KINDS, a fixture, and a row to docs/saving.md.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from ..._core.certificate import Certificate, Status
from ..._estimators.kernel_perceptron import KernelPerceptron
from ..._estimators.linear_svc import LinearSVC
from ..._estimators.linear_svr import LinearSVR
from ..._estimators.low_rank import LowRankSVC, LowRankSVR, landmark_decision_function
from ..._estimators.one_class_svm import OneClassSVM
from ..._estimators.perceptron import Perceptron
from ..._estimators.svc import SVC, NuSVC
from ..._estimators.svr import SVR, NuSVR
from ..._estimators.validation import check_parameters
from ..._models.decision_function import DecisionFunction, Expansion
from ..._perceptron.fit import KernelStream, LinearStream
from ..._perceptron.problem import RunningSums, UpdateTotals
from ..._perceptron.trace import Trace
from ..._tuning.svc_cv import SVCCV
from ..._tuning.svr_cv import SVRCV
from ...kernels import Linear
from ...kernels._choice import Precomputed, for_columns, has_free_gamma, is_builtin, is_user_function
from ...kernels._normal_form import elementary_parts
from .archive import needs_newer_release
from .fields import (
    COLUMNS,
    MOST_ROWS,
    OUT_OF_FOLD,
    Field,
    FieldError,
    SchemaPart,
    Sizes,
    check_shape,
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
    read_fields,
    require,
    samples,
)
from .values import UnstorableError, ValueEncoder

ONE_DECISION = SchemaPart(restore=lambda model, extras, sizes: sizes.update(decisions=1, lines=1))
PAIRS = SchemaPart({"classes_": labels(by_pairs=True), "class_weight_": floats("classes")})
AGAINST_REST = SchemaPart({"classes_": labels(by_pairs=False), "class_weight_": floats("classes")})
STEPS = SchemaPart({"n_iter_": count()})


def _training_shape(value: Any, sizes: Sizes) -> tuple[int, int]:
    require(isinstance(value, tuple) and len(value) == 2, "is not a shape")
    return count("rows", 1, MOST_ROWS)(value[0], sizes), count("features")(value[1], sizes)


TRAINING_SHAPE = SchemaPart({"shape_fit_": _training_shape})

_NUMBER = instance(float, int)
_CERTIFICATE_FIELDS = {
    "status": lambda value, sizes: Status(one_of(*Status)(value, sizes)),
    "primal": _NUMBER,
    "dual": _NUMBER,
    "kkt_violation": _NUMBER,
    "tol": _NUMBER,
    "problem": instance(str),
    "classes": optional(instance(tuple)),
    "approximation_error": optional(_NUMBER),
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


# The perceptrons' parts: the record of training, the state that `partial_fit` resumes from, and the trace.


def _per_decision(axis: str) -> Field:
    """Counts, which have no first axis if there is one decision."""
    return lambda value, sizes: integers(*["decisions"][: sizes["decisions"] > 1], axis)(value, sizes)


def training_record(counted_rows: str) -> SchemaPart:
    attributes = {
        "update_counts_": _per_decision(counted_rows),
        "n_iter_": count("passes"),
        "mistakes_": _per_decision("passes"),
        "n_updates_": count(),
        "converged_": instance(bool),
    }
    return SchemaPart(
        attributes,
        {"bias": one_of(0.0, 1.0)},
        lambda model: {"bias": model._bias},
        lambda model, extras, sizes: setattr(model, "_bias", float(extras["bias"])),
    )


def _sums(width: str) -> dict[str, Field]:
    """The running sums of a perceptron's stream. docs/saving.md says what each key holds."""
    lines = floats("decisions", width)
    return {"last": lines, "late": lines, "best": lines, "steps": integers("decisions"), "traffic": floats("decisions")}


def _take_sums(running: RunningSums, clock: UpdateTotals) -> dict[str, Any]:
    lines = {"last": running.last, "late": running.late, "best": running.best}
    return {**lines, "steps": clock.steps, "traffic": clock.traffic}


def _rebuild_sums(stream: dict[str, Any]) -> tuple[RunningSums, UpdateTotals]:
    return RunningSums(stream["last"], stream["late"], stream["best"]), UpdateTotals(stream["steps"], stream["traffic"])


def _restore_linear_stream(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    require(sizes["weights"] == sizes["features"] + 1, "stream is not a weight for each feature and an intercept")
    model._stream = LinearStream(*_rebuild_sums(extras["stream"]))


LINEAR_STREAM = SchemaPart(
    {"form_": one_of("primal", "dual")},
    {"stream": group(**_sums("weights"))},
    lambda model: {"stream": _take_sums(model._stream.weights, model._stream.clock)},
    _restore_linear_stream,
)

ROWS_SEEN = SchemaPart({}, {"rows_seen": count("rows", 1)}, lambda model: {"rows_seen": model._stream.rows_seen})


def _take_kernel_stream(model: Any) -> dict[str, Any]:
    stream = model._stream
    voters = {"rows": stream.numbers, "vectors": stream.vectors, "queue": stream.queue}
    return {"stream": {**voters, **_take_sums(stream.votes, stream.clock)}}


def _restore_kernel_stream(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    stream = extras["stream"]
    require((np.diff(stream["rows"]) > 0).all(), "stream rows do not rise")
    require(len(np.unique(stream["queue"])) == len(stream["queue"]), "stream queue holds a row twice")
    votes, clock = _rebuild_sums(stream)
    model._stream = KernelStream(stream["vectors"], stream["rows"], votes, stream["queue"], clock, sizes["rows"])


_KERNEL_STREAM = group(
    rows=integers("stored rows", below="rows"),
    vectors=kernel_samples("stored rows"),
    queue=integers("queued rows", below="stored rows"),
    **_sums("stored rows"),
)
KERNEL_STREAM = SchemaPart({}, {"stream": _KERNEL_STREAM}, _take_kernel_stream, _restore_kernel_stream)

_UPDATES = {
    "passes": integers("updates", below="passes"),
    "rows": integers("updates", below="rows"),
    "decisions": integers("updates", below="decisions"),
    "changes": floats("updates"),
    "dropped": integers("updates", least=-1, below="rows"),
}
_TRACE = group(
    **_UPDATES,
    voters=integers("voters", below="rows"),
    start_votes=floats("decisions", "voters"),
    vectors=optional(samples("voters")),
    start_weights=optional(floats("decisions", "weights")),
)


def _take_trace(model: Any) -> dict[str, Any]:
    trace = model.trace_
    if trace is None:
        return {"trace": None}
    start = {"voters": trace._voters, "start_votes": trace._start_votes}
    linear = {"vectors": trace._vectors, "start_weights": trace._start_weights}
    return {"trace": {**{name: getattr(trace, name) for name in _UPDATES}, **start, **linear}}


def _restore_trace(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    model.trace_, trace = None, extras["trace"]
    if trace is None:
        return
    voters, named = trace["voters"], np.concatenate([trace["rows"], trace["dropped"][trace["dropped"] >= 0]])
    require((np.diff(voters) > 0).all() and np.isin(named, voters).all(), "trace names a row that never voted")
    model.trace_ = Trace(
        **{name: trace[name] for name in _UPDATES},
        _row_count=sizes["rows"],
        _bias=model._bias,
        _voters=voters,
        _start_votes=trace["start_votes"],
        _vectors=trace["vectors"],
        _start_weights=trace["start_weights"],
    )


TRACE = SchemaPart({}, {"trace": optional(_TRACE)}, _take_trace, _restore_trace)


# The part of a search: its grid, its table of results, and the model that it refitted.


def _grid(value: Any, sizes: Sizes) -> Any:
    """Not `floats`, since C may be infinite."""
    require(type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind == "f", "is not a list of numbers")
    return value


def _results(value: Any, sizes: Sizes) -> dict[str, Any]:
    require(isinstance(value, dict) and {"params", "mean_test_score"} <= value.keys(), "is not a table of scores")
    for column in value.values():
        check_shape(np.shape(column), ("candidates",), sizes)
    return value


def _check_grid(model: Any, extras: dict[str, Any], sizes: Sizes) -> None:
    candidates = len(model.Cs_) * max(1, len(model.gammas_))
    require(model.best_index_ < sizes["candidates"] == candidates, "cv_results_ and best_index_ do not fit the grid")


def search_of(refitted: type) -> SchemaPart:
    attributes = {
        "best_estimator_": instance(refitted),
        "C_": _NUMBER,
        "gamma_": optional(_NUMBER),
        "Cs_": _grid,
        "gammas_": _grid,
        "cv_results_": _results,
        "best_index_": count(),
        "best_params_": instance(dict),
        "best_score_": _NUMBER,
        "n_splits_": count(least=1),
    }
    return SchemaPart(attributes, restore=_check_grid)


_PREPARED, AUTO_NAMES = "PreparedModel", ("AutoSVC", "AutoSVR")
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
    "SVRCV": (SVRCV, (search_of(SVR), OUT_OF_FOLD)),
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
    if type(model) is not cls:
        return _describe_prepared(model)
    check_is_fitted(model)
    parameters = model.get_params(deep=False)
    attributes = {name: getattr(model, name) for part in parts for name in part.attributes if hasattr(model, name)}
    extras = {name: value for part in parts for name, value in part.take(model).items()}
    if is_user_function(parameters.get("kernel")) or is_user_function(extras.get("kernel")):
        raise ValueError(
            f"Cannot save this {kind}: its kernel is a callable, and a model file holds no code. "
            "Use a kernel from widemargin.kernels or kernel='precomputed', or store the model with joblib."
        )
    stored = {name: value for name, value in parameters.items() if _is_data(value)}
    left_out.extend(name for name in parameters if name not in stored)
    return {"kind": kind, "parameters": stored, "attributes": attributes, "extras": extras}


def _describe_prepared(model: Any) -> dict[str, Any]:
    from .prepared import PreparedModel, prepared_state  # It imports pandas, which estimators do not need.

    if type(model) is not PreparedModel:
        raise UnstorableError(
            f"Cannot save a {type(model).__module__}.{type(model).__qualname__}: save takes widemargin's own models "
            f"({', '.join([*KINDS, *AUTO_NAMES])}), and no subclass of them. "
            "For a Pipeline, or any other object, use joblib."
        )
    return {"kind": _PREPARED, "parameters": {}, "attributes": {}, "extras": prepared_state(model)}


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
    cls, parts = _class_and_parts(kind)
    if cls is None:
        raise needs_newer_release(f"it holds a model of the unknown kind {str(kind)[:80]!r}")
    if unknown := sorted(parameters.keys() - cls().get_params(deep=False).keys()):
        raise needs_newer_release(f"its {kind} has the unknown parameter {unknown[0][:80]!r}")
    model = cls(**parameters)
    check_parameters(model, getattr(model, "_own_rules", {}))
    sizes: Sizes = {}
    for part in parts:
        own_extras = read_fields(part.extras, extras, sizes)
        for name, value in read_fields(part.attributes, attributes, sizes).items():
            if name in attributes:
                setattr(model, name, value)
        part.restore(model, own_extras, sizes)
    return model

"""Find the model inside a pipeline or a search, and tell which SVM it is. Ours and scikit-learn's share names."""

from typing import Any

from sklearn.pipeline import Pipeline

from .._core.arrays import is_dask

KERNEL_SVMS = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
LINEAR_SVMS = ("LinearSVC", "LinearSVR")
LOW_RANK_SVMS = ("LowRankSVC", "LowRankSVR")
SVMS = KERNEL_SVMS + LINEAR_SVMS + LOW_RANK_SVMS


def family(model: Any) -> str | None:
    """The name of the SVM that the model is, or derives from."""
    return next((kind.__name__ for kind in type(model).__mro__ if kind.__name__ in SVMS), None)


def is_regression(model: Any) -> bool:
    return family(model) in ("SVR", "NuSVR", "LinearSVR", "LowRankSVR")


def is_one_class(model: Any) -> bool:
    return family(model) == "OneClassSVM"


def task_of(model: Any) -> str:
    return "regression" if is_regression(model) else "one-class" if is_one_class(model) else "classification"


def is_crammer_singer(model: Any) -> bool:
    return family(model) == "LinearSVC" and model.multi_class == "crammer_singer"


def has_squared_loss(model: Any) -> bool:
    """Such a loss puts no limit on a multiplier."""
    return family(model) in LINEAR_SVMS and model.loss.startswith("squared") and not is_crammer_singer(model)


def has_l1_penalty(model: Any) -> bool:
    return family(model) == "LinearSVC" and model.penalty == "l1" and not is_crammer_singer(model)


def is_ours(model: Any) -> bool:
    return hasattr(model, "certificate_")


def is_prepared(model: Any) -> bool:
    """Whether it is the command's model, which has its own columns, labels and units, and so inspects itself."""
    return hasattr(model, "labelled_schema")


def lacks_dual_point(model: Any) -> bool:
    """Whether the multipliers stayed on a cluster: the dual objective is positive, yet the model holds none."""
    return is_ours(model) and hasattr(model, "support_") and not len(model.support_) and model.certificate_.dual > 0


def _walk(model: Any) -> tuple[list[Any], Any]:
    """The transforming steps of each nested pipeline or self-tuning model, and the final estimator."""
    transformers: list[Any] = []
    while True:
        if hasattr(model, "best_estimator_"):
            transformers += getattr(model, "_transformers", [])
            model = model.best_estimator_
        elif isinstance(model, Pipeline):
            transformers += [model[:-1]] if len(model) > 1 else []
            model = model[-1]
        else:
            return transformers, model


def innermost(model: Any) -> Any:
    return _walk(model)[1]


def steps_of(model: Any) -> list[Any]:
    return _walk(model)[0]


def unwrap(model: Any, X: Any) -> tuple[Any, Any]:
    X = X.compute() if is_dask(X) else X
    transformers, model = _walk(model)
    for transformer in transformers:
        X = transformer.transform(X)
    return model, X


def feature_names(model: Any) -> Any:
    """The names of the columns that the innermost model sees, or None if nothing names them."""
    names, (transformers, model) = None, _walk(model)
    for transformer in transformers:
        try:
            names = transformer.get_feature_names_out(names)
        except AttributeError:  # a step that does not name its output
            names = None
    return getattr(model, "feature_names_in_", names)

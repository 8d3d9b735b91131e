"""Find the model inside a pipeline or a search, and the rows as that model sees them."""

from typing import Any

from sklearn.pipeline import Pipeline

from .._core.arrays import is_dask


def _walk(model: Any) -> tuple[list[Pipeline], Any]:
    """The steps that the rows pass through, and the model that they reach."""
    fronts = []
    while True:
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif isinstance(model, Pipeline):
            fronts += [model[:-1]] if len(model) > 1 else []
            model = model[-1]
        else:
            return fronts, model


def innermost(model: Any) -> Any:
    return _walk(model)[1]


def unwrap(model: Any, X: Any) -> tuple[Any, Any]:
    X = X.compute() if is_dask(X) else X
    fronts, model = _walk(model)
    for front in fronts:
        X = front.transform(X)
    return model, X


def feature_names(model: Any) -> Any:
    """The names of the columns that the innermost model sees, or None if nothing names them."""
    names, (fronts, model) = None, _walk(model)
    for front in fronts:
        try:
            names = front.get_feature_names_out(names)
        except AttributeError:  # a step that does not name its output
            names = None
    return getattr(model, "feature_names_in_", names)

"""Find the model inside a pipeline or a search, and the rows as that model sees them."""

from typing import Any

from sklearn.pipeline import Pipeline


def unwrap(model: Any, X: Any) -> tuple[Any, Any]:
    while True:
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif isinstance(model, Pipeline):
            model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
        else:
            return model, X


def feature_names(model: Any, given: Any = None) -> Any:
    """The names of the columns that the innermost model sees, or None if nothing names them."""
    if hasattr(model, "best_estimator_"):
        return feature_names(model.best_estimator_, given)
    if not isinstance(model, Pipeline):
        return getattr(model, "feature_names_in_", given)
    try:
        names = model[:-1].get_feature_names_out(given) if len(model) > 1 else given
    except AttributeError:  # a step that does not name its output
        names = None
    return feature_names(model[-1], names)

"""`to_sklearn`."""

from copy import deepcopy
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils.validation import check_is_fitted

from ..._estimators.base import Estimator
from ..nested import package_of, replaced
from .check import require_nothing_of_ours, require_same_answers
from .estimators import COUNTERPARTS, fitted, has_same_parameters, unfitted
from .kernels import InexpressibleError


def to_sklearn(model: Any) -> Any:
    """The fitted scikit-learn estimator that predicts as `model` does, and needs nothing of widemargin.

    Parameters
    ----------
    model : fitted widemargin estimator, or a scikit-learn pipeline or wrapper that holds some
        It is left as it is. A search gives its best model.

    Returns
    -------
    estimator : fitted scikit-learn estimator
        The class of the same name where that can express the model, and otherwise a ``Pipeline``.

    Raises
    ------
    ValueError
        If scikit-learn cannot express the model, or its scores on the support vectors differ by more than 1e-6
        (times the largest score, if that is above 1).
    """
    if not (isinstance(model, BaseEstimator) or package_of(model) == "widemargin"):
        raise TypeError(f"to_sklearn takes a fitted estimator; got a {type(model).__name__}.")
    try:
        _require_counterpart(model)
        check_is_fitted(model)
        converted: dict[type, Any] = {}
        result = replaced(model, lambda part: _convert_fitted(part, converted))
        result = replaced(result, lambda part: _convert_unfitted(part, converted))
        require_nothing_of_ours(result)
    except InexpressibleError as error:
        raise ValueError(f"Cannot convert this {type(model).__name__} to scikit-learn: {error}.") from None
    return deepcopy(result)


def _require_counterpart(part: Any) -> None:
    name = type(part).__name__
    if package_of(part) == "widemargin" and name not in COUNTERPARTS:
        raise InexpressibleError(f"scikit-learn has nothing that does what {name} does. Use to_onnx")
    if package_of(part) != "widemargin" and isinstance(part, Estimator):
        raise InexpressibleError(f"{name} is a subclass, which may predict in its own way. Use joblib")


def _convert_fitted(part: Any, converted: dict[type, Any]) -> Any:
    """`converted` collects a result for each of our classes."""
    if isinstance(part, Estimator):
        _require_counterpart(part)
    if isinstance(part, Estimator | BaseSearchCV) and hasattr(part, "best_estimator_"):
        result = replaced(part.best_estimator_, lambda inner: _convert_fitted(inner, converted))
    elif isinstance(part, Estimator) and part.__sklearn_is_fitted__():
        result = fitted(part)
        require_same_answers(part, result)
    else:
        return part
    converted[type(part)] = result
    return result


def _convert_unfitted(part: Any, converted: dict[type, Any]) -> Any:
    """A wrapper keeps the unfitted estimator that it was given, beside the fitted copies that predict."""
    if not isinstance(part, Estimator):
        return part
    if has_same_parameters(part):
        return unfitted(part)
    if type(part) not in converted:
        raise InexpressibleError(f"it holds an unfitted {part!r}, which scikit-learn lacks. Fit it, or take it out")
    return clone(converted[type(part)])

"""Each kind of model as a path from inputs, through features, to outputs."""

from typing import Any, Protocol

from ..._auto.base import AutoSVM
from ..._auto.columns import column_names
from ..._estimators.base import Estimator
from ..._prepare.goal import NO_GOAL, Goal
from ..._prepare.model import PreparedModel
from ..._prepare.preparation import MatrixPreparation, Preparation
from ..._prepare.target import Target
from ..._tuning.refitted import Refitted
from ...kernels._choice import Precomputed
from ..libsvm.model import LibsvmModel
from .features import column_features, libsvm_features, matrix_features, warn_of_steep_waves, warped
from .graph import Tensor
from .outputs import Output, estimator_outputs, libsvm_outputs
from .scores import require_builtin

# ScatterElements can add from opset 16 on, and RegexFullMatch came with 20.
_LEAST_OPSET, _OPSET_FOR_CATEGORIES = 16, 20


class Inputs(Protocol):
    def matrix(self, width: int | None) -> Tensor:
        """All the columns, in float64. A width of None is the caller's to choose."""

    def columns(self, names: list[str], kind: int) -> Tensor:
        """These columns side by side, in an ONNX type."""


def least_opset(model: Any) -> int:
    preparation = model.preparation if isinstance(model, PreparedModel) else getattr(model, "_preparation", None)
    return _OPSET_FOR_CATEGORIES if preparation and "text" in preparation.schema.values() else _LEAST_OPSET


def input_columns(model: Any) -> list[str]:
    if isinstance(model, PreparedModel):
        return list(model.schema)
    return column_names(model) if isinstance(model, AutoSVM) and model.__sklearn_is_fitted__() else []


def require_estimator(model: Any) -> None:
    if isinstance(model, Estimator):
        return
    remedy = (
        " Export the estimator without its wrapper: it handles many classes by itself, probability=True calibrates "
        "it, and the server can put a threshold on its scores."
    )
    raise TypeError(
        f"to_onnx takes a fitted widemargin model, or a pipeline that ends in one; got {type(model).__name__}."
        + (remedy if hasattr(model, "estimator") or hasattr(model, "estimators") else "")
    )


def outputs_of(model: Any, inputs: Inputs, target: Target | None = None, goal: Goal = NO_GOAL) -> list[Output]:
    if isinstance(model, PreparedModel):
        features = _Features(_prepared(model.preparation, inputs, None))
        return outputs_of(model.estimator, features, model.target, model._goal)
    if isinstance(model, LibsvmModel):
        require_builtin(Precomputed() if model.kernel_type == "precomputed" else model._decision.expansion.kernel)
        return libsvm_outputs(libsvm_features(inputs.matrix(None), model._indices, model.kernel_type == "rbf"), model)
    require_estimator(model)
    model._require_fit()
    if isinstance(model, AutoSVM):
        return outputs_of(model.best_estimator_, _Features(_auto_features(model, inputs)), target, goal)
    if isinstance(model, Refitted):
        return outputs_of(model.best_estimator_, inputs, target, goal)
    require_builtin(model._decision.expansion.kernel)
    return estimator_outputs(inputs.matrix(model.n_features_in_), model, target, goal)


def _auto_features(model: Any, inputs: Inputs) -> Tensor:
    preparation = model._preparation
    is_array = not hasattr(model, "feature_names_in_") and set(preparation.schema.values()) == {"number"}
    if is_array:
        inputs = _Features(inputs.matrix(model.n_features_in_), column_names(model))
    X = _prepared(preparation, inputs, model.n_features_in_)
    if model._warps is None:
        return X
    warn_of_steep_waves(preparation, model._warps)
    return warped(X, model._warps)


def _prepared(preparation: Preparation, inputs: Inputs, width: int | None) -> Tensor:
    if isinstance(preparation, MatrixPreparation):
        return matrix_features(preparation, inputs.matrix(width))
    return column_features(preparation, inputs.columns)


class _Features:
    """A matrix inside the graph, as the inputs of the next stage."""

    def __init__(self, X: Tensor, names: list[str] | None = None) -> None:
        self._X, self._places = X, {name: place for place, name in enumerate(names or [])}

    def matrix(self, width: int | None) -> Tensor:
        return self._X

    def columns(self, names: list[str], kind: int) -> Tensor:
        return self._X.take([self._places[name] for name in names])

"""A pipeline, through skl2onnx, with the types of its inputs worked out from its fitted steps."""

from typing import Any

import numpy as np
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import DoubleTensorType, Int64TensorType, StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..._inspection.families import innermost
from .imputer import convert_imputer, imputer_shape
from .models import least_opset, require_estimator
from .scores import require_builtin


def pipeline_model(pipeline: Pipeline) -> Any:
    check_is_fitted(pipeline)
    require_estimator(last := innermost(pipeline))
    require_builtin(last._decision.expansion.kernel)
    first = _steps(pipeline)[0]
    if not hasattr(first, "n_features_in_"):
        raise ValueError(
            f"The pipeline's first step, {type(first).__name__}, does not say what its input is. "
            "Call skl2onnx.to_onnx(pipeline, X) with an example X."
        )
    if isinstance(first, ColumnTransformer) and hasattr(first, "feature_names_in_"):
        inputs = [(name, kind([None, 1])) for name, kind in _column_types(first).items()]
    else:
        inputs = [("X", _type_for(first)([None, first.n_features_in_]))]
    return convert_sklearn(
        pipeline,
        "Pipeline",
        inputs,
        target_opset={"": least_opset(pipeline[-1]), "ai.onnx.ml": 3},
        custom_conversion_functions={SimpleImputer: convert_imputer},
        custom_shape_calculators={SimpleImputer: imputer_shape},
    )


def _steps(model: Any) -> list[Any]:
    if not isinstance(model, Pipeline):
        return [] if model is None or isinstance(model, str) else [model]
    return [one for _, step in model.steps for one in _steps(step)]


def _column_types(transformer: ColumnTransformer) -> dict[str, Any]:
    """Of every column, in order, since a transformer may choose its columns by place."""
    types = dict.fromkeys(transformer.feature_names_in_.tolist(), DoubleTensorType)
    for _, part, _ in transformer.transformers_:
        first = next(iter(_steps(part)), None)
        for place, name in enumerate(getattr(first, "feature_names_in_", ())):
            types[name] = _type_for(first, place)
    return types


def _type_for(step: Any, place: int = 0) -> Any:
    """Only an encoder or an imputer shows that a column holds anything but real numbers."""
    if hasattr(step, "categories_"):
        return StringTensorType if step.categories_[place].dtype.kind in "OU" else Int64TensorType
    is_text = isinstance(getattr(step, "statistics_", np.zeros(place + 1))[place], str)
    return StringTensorType if is_text else DoubleTensorType

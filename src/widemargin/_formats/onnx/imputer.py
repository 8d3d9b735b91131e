"""scikit-learn's SimpleImputer on float64, for which skl2onnx writes an operator that runs only on float32."""

from typing import Any

import numpy as np
import pandas as pd
from skl2onnx.common.data_types import DoubleTensorType
from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer
from skl2onnx.shape_calculators.imputer import calculate_sklearn_imputer_output_shapes

from .converter import add_graph
from .graph import Graph, Tensor


def _is_real(operator: Any) -> bool:
    return all(isinstance(one.type, DoubleTensorType) for one in operator.inputs)


def imputer_shape(operator: Any) -> None:
    if _is_real(operator):
        operator.outputs[0].type = DoubleTensorType([None, len(operator.raw_operator.get_feature_names_out())])
    else:
        calculate_sklearn_imputer_output_shapes(operator)


def convert_imputer(scope: Any, operator: Any, container: Any) -> None:
    if not _is_real(operator):
        convert_sklearn_imputer(scope, operator, container)
        return
    imputer, graph = operator.raw_operator, Graph(container.target_opset, scope.get_unique_variable_name)
    X = graph.side_by_side([Tensor(graph, one.full_name) for one in operator.inputs])
    gaps = X.is_nan() if pd.isna(imputer.missing_values) else X.equals(imputer.missing_values)
    fills = imputer.statistics_.astype(np.float64)
    # A column that was all gaps in training has no fill, and is dropped.
    blocks = [gaps.choose(fills, X).take(np.flatnonzero(~np.isnan(fills)))]
    if imputer.add_indicator:
        blocks.append(gaps.as_float().take(imputer.indicator_.features_))
    add_graph(container, graph, [graph.side_by_side(blocks)], operator)

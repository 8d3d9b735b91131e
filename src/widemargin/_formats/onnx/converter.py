"""What skl2onnx calls, through an estimator's `onnx_parser`, `onnx_shape_calculator` and `onnx_converter`."""

from itertools import count
from typing import Any

from onnx import TensorProto, helper
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types

from .graph import DOUBLE, INT64, STRING, Graph, Tensor
from .models import input_columns, least_opset, outputs_of
from .outputs import Output

_TYPES = {
    DOUBLE: data_types.DoubleTensorType,
    INT64: data_types.Int64TensorType,
    STRING: data_types.StringTensorType,
    TensorProto.BOOL: data_types.BooleanTensorType,
    TensorProto.UINT64: data_types.UInt64TensorType,
}


class _GivenInputs:
    """The variables that skl2onnx feeds the estimator: one matrix, or one for each column."""

    def __init__(self, graph: Graph, variables: list[Any], names: list[str]) -> None:
        self._graph, self._variables, self._names = graph, variables, names

    def matrix(self, width: int | None) -> Tensor:
        return self._graph.side_by_side([Tensor(self._graph, one.full_name).as_float() for one in self._variables])

    def columns(self, names: list[str], kind: int) -> Tensor:
        return self._graph.side_by_side([self._column(name).apply("Cast", to=kind) for name in names])

    def _column(self, name: str) -> Tensor:
        named = {one.raw_name: one for one in self._variables}
        if len(self._variables) == 1 and name not in named:
            return Tensor(self._graph, self._variables[0].full_name).take([self._names.index(name)])
        if name not in named and len(self._variables) != len(self._names):
            raise ValueError(f"The model needs the column {name!r}, which is not among the inputs {list(named)}.")
        return Tensor(self._graph, (named.get(name) or self._variables[self._names.index(name)]).full_name)


def _build(model: Any, graph: Graph, variables: list[Any]) -> list[Output]:
    return outputs_of(model, _GivenInputs(graph, variables, input_columns(model)))


def declare_outputs(model: Any, scope: Any, inputs: list[Any]) -> list[Any]:
    # A pipeline hands its classifier the option zipmap, which skl2onnx refuses for a class that is not registered.
    kind, options = type(model), {"zipmap": [True, False]}
    update_registered_converter(
        kind, f"Widemargin{kind.__name__}", keep_shapes, convert, parser=_parse, options=options
    )
    numbers = count()
    outputs = _build(model, Graph(least_opset(model), lambda name: f"{name}{next(numbers)}"), inputs)
    return [scope.declare_local_variable(one.name, _TYPES[one.type]([None, *one.shape])) for one in outputs]


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    operator = scope.declare_local_operator(f"Widemargin{type(model).__name__}", model)
    operator.inputs = inputs
    operator.outputs.extend(declare_outputs(model, scope, inputs))
    return operator.outputs


def keep_shapes(operator: Any) -> None:
    """The outputs were declared with their shapes."""


def convert(scope: Any, operator: Any, container: Any) -> None:
    model, opset = operator.raw_operator, container.target_opset
    if opset < least_opset(model):
        raise ValueError(f"This {type(model).__name__} needs target_opset={least_opset(model)} or more; got {opset}.")
    graph = Graph(opset, scope.get_unique_variable_name)
    outputs = _build(model, graph, operator.inputs)
    # A voting, calibrating or one-against-rest wrapper would read the scores as something else.
    if not operator.outputs[0].raw_name.startswith("prediction"):
        raise ValueError(
            f"A {type(model).__name__} converts alone, in a GridSearchCV or as a pipeline's last step, and not inside "
            "this other estimator. Export it alone; it handles many classes by itself."
        )
    add_graph(container, graph, [output.tensor for output in outputs], operator)


def add_graph(container: Any, graph: Graph, results: list[Tensor], operator: Any) -> None:
    """Copy the graph into skl2onnx's, with its results as the operator's outputs."""
    opset = graph.opset
    for constant in graph.constants:  # skl2onnx's own initializers would lose a tensor's strings
        container.add_node("Constant", [], [constant.name], op_version=opset, name=constant.name, value=constant)
    for node in graph.nodes:
        attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        container.add_node(node.op_type, [*node.input], [*node.output], op_version=opset, name=node.name, **attributes)
    for result, variable in zip(results, operator.outputs, strict=True):
        container.add_node("Identity", result.name, variable.full_name, op_version=opset)

"""One model as a whole ONNX file: its named inputs and outputs, its versions and its metadata."""

import json
from collections import Counter
from typing import Any

from onnx import helper

from ..._core.version import __version__
from .graph import DOUBLE, ROWS, Graph, Tensor
from .models import input_columns, least_opset, outputs_of


class _Names:
    def __init__(self) -> None:
        self._taken, self._tries = set[str](), Counter[str]()

    def __call__(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._tries[wanted] += 1
            name = f"{wanted}_{self._tries[wanted]}"
        self._taken.add(name)
        return name


class _DeclaredInputs:
    """Declares each input as it is asked for. Columns are named first, so that they keep their own names."""

    def __init__(self, graph: Graph, columns: list[str]) -> None:
        self._graph, self.declared = graph, list[Any]()
        valid = {column: column.encode(errors="replace").decode().replace("\0", "?") or "column" for column in columns}
        unchanged_first = sorted(columns, key=lambda column: valid[column] != column)
        self._names = {column: graph.unique(valid[column]) for column in unchanged_first}

    def matrix(self, width: int | None) -> Tensor:
        return self._declare(self._graph.unique("X"), DOUBLE, "features" if width is None else int(width))

    def columns(self, names: list[str], kind: int) -> Tensor:
        return self._graph.side_by_side([self._declare(self._names[name], kind, 1) for name in names])

    def _declare(self, name: str, kind: int, width: int | str) -> Tensor:
        self.declared.append(helper.make_tensor_value_info(name, kind, [ROWS, width]))
        return Tensor(self._graph, name)


def standalone_model(model: Any) -> Any:
    graph = Graph(least_opset(model), _Names())
    inputs = _DeclaredInputs(graph, input_columns(model))
    outputs = outputs_of(model, inputs)
    declared = [
        helper.make_tensor_value_info(one.tensor.apply("Identity", name=one.name).name, one.type, [ROWS, *one.shape])
        for one in outputs
    ]
    opsets = [helper.make_opsetid("", graph.opset)]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, type(model).__name__, inputs.declared, declared, graph.constants),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="widemargin",
        producer_version=__version__,
    )
    if (classes := outputs[0].classes) is not None:
        helper.set_model_props(proto, {"classes": json.dumps(classes.tolist())})
    return proto

"""An ONNX graph that is written as array expressions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
ROWS = "rows"
# Protocol Buffers hold less than 2 GiB, and the nodes need some of that.
MOST_BYTES = 2_000_000_000
# A product reads its matrix quickest if that is stored with its long side last.
_MOST_TRANSPOSED = 8


class Graph:
    """`unique` turns a wanted name into one that nothing else has."""

    def __init__(self, opset: int, unique: Callable[[str], str]) -> None:
        self.opset, self.unique = opset, unique
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._bytes = 0

    def require_room(self, size: int) -> None:
        if (total := self._bytes + size) > MOST_BYTES:
            raise ValueError(
                f"This model needs at least {total / 1e9:.1f} GB in ONNX, and a file holds {MOST_BYTES / 1e9:g} GB. "
                "Export a linear or a low-rank model, or one with fewer columns."
            )

    def constant(self, value: Any) -> "Tensor":
        array = np.asarray(value)
        self.require_room(array.nbytes)
        self._bytes += array.nbytes
        self.constants.append(numpy_helper.from_array(array, self.unique("constant")))
        return Tensor(self, self.constants[-1].name)

    def apply(self, operator: str, *inputs: Any, name: str | None = None, **attributes: Any) -> "Tensor":
        """An input that is not a tensor becomes a constant of its own dtype."""
        names = [(one if isinstance(one, Tensor) else self.constant(one)).name for one in inputs]
        output = self.unique(name or operator)
        self.nodes.append(helper.make_node(operator, names, [output], output, **attributes))
        return Tensor(self, output)

    def side_by_side(self, blocks: Sequence["Tensor"]) -> "Tensor":
        return blocks[0] if len(blocks) == 1 else self.apply("Concat", *blocks, axis=1)

    def row_by_row(self, X: "Tensor", width: int, step: Callable[["Tensor"], "Tensor"], length: int) -> "Tensor":
        """`step` turns one row of X into `length` numbers. It runs in a graph of its own, with one row's memory."""
        body = Graph(self.opset, self.unique)
        body._bytes, row = self._bytes, self.unique("row")
        result = step(Tensor(body, row))
        self._bytes = body._bytes
        ends = [
            [helper.make_tensor_value_info(one, DOUBLE, [size])] for one, size in ((row, width), (result.name, length))
        ]
        loop = helper.make_graph(body.nodes, self.unique("each_row"), ends[0], ends[1], body.constants)
        # Scan refuses an empty batch, so that gets a row of zeros, whose result is dropped.
        count = X.apply("Shape", end=1)
        pads = self.apply("Mul", count.apply("Equal", [0]).apply("Cast", to=INT64), [0, 0, 1, 0])
        return X.apply("Pad", pads).apply("Scan", body=loop, num_scan_inputs=1).apply("Slice", [0], count)


def _unary(operator: str) -> Callable[["Tensor"], "Tensor"]:
    return lambda self: self.apply(operator)


def _binary(operator: str) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda self, other: self.apply(operator, _real(other))


def _real(value: Any) -> Any:
    return value if isinstance(value, Tensor) else np.asarray(value, np.float64)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. It is the `Expression` in which kernels state their graph forms."""

    graph: Graph
    name: str

    __add__, __sub__, __mul__, __truediv__ = _binary("Add"), _binary("Sub"), _binary("Mul"), _binary("Div")
    __gt__, __ge__, equals = _binary("Greater"), _binary("GreaterOrEqual"), _binary("Equal")
    at_least, at_most = _binary("Max"), _binary("Min")
    __neg__, __abs__, floor, is_nan = _unary("Neg"), _unary("Abs"), _unary("Floor"), _unary("IsNaN")
    exp, square_root, tanh, sin = _unary("Exp"), _unary("Sqrt"), _unary("Tanh"), _unary("Sin")

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.apply(operator, self, *others, **attributes)

    def __pow__(self, exponent: Any) -> "Tensor":
        return self * self if exponent == 2 else self.apply("Pow", _real(exponent))

    def choose(self, if_true: Any, if_false: Any) -> "Tensor":
        return self.apply("Where", _real(if_true), _real(if_false))

    def clipped(self, low: float, high: float) -> "Tensor":
        return self.apply("Clip", _real(low), _real(high))

    def as_float(self) -> "Tensor":
        return self.apply("Cast", to=DOUBLE)

    def take(self, places: Any, axis: int = 1) -> "Tensor":
        return self.apply("Gather", np.asarray(places, np.int64), axis=axis)

    def sum(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.apply("ReduceSum", [axis], keepdims=int(keepdims))

    def dot(self, lines: Any, *plus: Any) -> "Tensor":
        """``self @ lines.T + plus``. Not MatMul, into which ONNX Runtime folds a nearby factor as a float32."""
        matrix = _real(lines)
        if len(matrix) > _MOST_TRANSPOSED:
            return self.apply("Gemm", matrix.T, *map(_real, plus))
        return self.apply("Gemm", matrix, *map(_real, plus), transB=1)

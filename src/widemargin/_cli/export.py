"""`widemargin export`: a model as an ONNX file."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .._core.text import printable
from .output import JsonFlag, check_writable, emit

_MODEL_HELP = "A model that `train` or `save` wrote, or a LIBSVM model file."
_OUTPUT_HELP = "The file to write. By default MODEL's name, with .onnx."


def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL_HELP)],
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help=_OUTPUT_HELP)] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a model as an ONNX file, which runs without widemargin."""
    from .._core.atomic import written_atomically
    from .._formats.onnx.export import to_onnx

    if output == "-":
        raise ValueError("An ONNX model is written to a file: give -o a name, such as model.onnx.")
    saved, path = _read(model), output or str(Path(model).with_suffix(".onnx"))
    check_writable(path, [model], f"-o {path}")
    exported = to_onnx(saved)
    with written_atomically(path) as file:
        file.write(exported.SerializeToString())
    ends = {"inputs": _described(exported.graph.input), "outputs": _described(exported.graph.output)}
    lines = [f"Wrote {printable(path)}"]
    for title, values in ends.items():
        lines.append(f"{title.capitalize()}:")
        lines += [f"  {printable(one['name'])}: {one['type']}, {' x '.join(map(str, one['shape']))}" for one in values]
    emit(as_json, {"file": path, **ends}, "\n".join(lines), written=path)


def _read(path: str) -> Any:
    from .._formats.libsvm.model import read_model
    from .._formats.wm.file import load

    with open(path, "rb") as file:
        is_libsvm = file.read(8) == b"svm_type"
    return read_model(path) if is_libsvm else load(path)


def _described(values: Any) -> list[dict[str, Any]]:
    from onnx import TensorProto

    return [
        {
            "name": value.name,
            "type": TensorProto.DataType.Name(value.type.tensor_type.elem_type).lower(),
            "shape": [size.dim_value or size.dim_param or "rows" for size in value.type.tensor_type.shape.dim],
        }
        for value in values
    ]

"""scikit-learn's objects as skops's tree of JSON nodes, with the arrays beside it.

skops's own zip is never stored. It is built in memory from parts that have passed our reader's limits, and only
after every node has been checked against the fixed lists here.
"""

import inspect
import io
import json
import zipfile
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from sklearn import feature_selection, metrics, model_selection

from ..._core.arrays import Array
from .archive import ARRAY_KINDS
from .fields import require

# Nodes that may hold what skops trusts by default: scikit-learn's estimators, NumPy's ufuncs and plain containers.
_PLAIN_NODES = "Json List Tuple Set Dict Slice NdArray MaskedArray DType Type Function Object Loss"
_HELPER_CLASSES = (
    "types.SimpleNamespace",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split._CVIterableWrapper",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
)


class UntrustedError(TypeError):
    """Its message names the types or functions."""


def _skops() -> Any:
    try:
        import skops.io
    except ImportError as error:
        raise ImportError(
            "A model file with scikit-learn's steps in it needs skops: pip install 'widemargin[skops]'."
        ) from error
    return skops.io


@cache
def _also_trusted() -> dict[str, str]:
    """Each name, and the one kind of node that it may be. As another kind, skops would call it."""

    def public(module: Any) -> list[Any]:
        return [vars(module)[name] for name in module.__all__ if name in vars(module)]

    splitters = [kind for kind in public(model_selection) if hasattr(kind, "get_n_splits")]
    scores = [score for score in public(metrics) if score.__name__.endswith(("_score", "_error", "_loss", "_corrcoef"))]
    scores += [score for score in public(feature_selection) if inspect.isfunction(score)]
    dtype_families = ("builtins.object", "numpy.number", "numpy.integer", "numpy.floating")
    return {
        **dict.fromkeys(_HELPER_CLASSES, "ObjectNode"),
        **{f"{kind.__module__}.{kind.__name__}": "ObjectNode" for kind in splitters},
        **{f"{score.__module__}.{score.__name__}": "FunctionNode" for score in scores},
        **dict.fromkeys(dtype_families, "TypeNode"),
        "builtins.frozenset": "ConstructorFromReduceNode",
        "sklearn.utils._bunch.Bunch": "DictNode",
        "numpy.dtype": "DTypeNode",
    }


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            if isinstance(value.get("__loader__"), str):
                yield value
            waiting.extend(value.values())
        elif isinstance(value, list):
            waiting.extend(value)


def _require_known_nodes(tree: Any) -> None:
    plain, also = {f"{kind}Node" for kind in _PLAIN_NODES.split()}, _also_trusted()
    for node in _nodes(tree):
        name = f"{node['__module__']}.{node['__class__']}"
        if node["__loader__"] not in ({also[name]} if name in also else plain):
            raise UntrustedError(name)


def to_tree(value: Any) -> tuple[Any, list[Array]]:
    with zipfile.ZipFile(io.BytesIO(_skops().dumps(value))) as archive:
        tree, arrays = json.loads(archive.read("schema.json")), list[Array]()
        _require_known_nodes(tree)
        for node in _nodes(tree):
            node.pop("__id__", None)  # a memory address, which would make each file differ
            if "file" in node:
                arrays.append(np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False))
                node["file"] = str(len(arrays) - 1)
    _audited(tree, arrays)
    return tree, arrays


def from_tree(tree: Any, arrays: list[Array]) -> Any:
    return _skops().loads(_audited(tree, arrays), trusted=list(_also_trusted()))


def _audited(tree: Any, arrays: list[Array]) -> bytes:
    """skops's zip. No node or array is used twice, so what is built is no larger than what was read."""
    _require_known_nodes(tree)
    unused = {str(place): array for place, array in enumerate(arrays)}
    require(len(set(map(id, arrays))) == len(arrays), "arrays repeat")
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("schema.json", json.dumps(tree))
        for node in _nodes(tree):
            require("__id__" not in node, "tree refers to itself")
            if "file" not in node:
                continue
            array: Any = unused.pop(node["file"], None)
            require(type(array) is np.ndarray, "tree names an array that is missing or already used")
            if array.dtype.kind not in ARRAY_KINDS or node["__class__"] not in ("ndarray", array.dtype.type.__name__):
                raise UntrustedError(f"{node['__module__']}.{node['__class__']} of {array.dtype}")
            with archive.open(node["file"], "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    if untrusted := [
        name for name in _skops().get_untrusted_types(data=data.getvalue()) if name not in _also_trusted()
    ]:
        raise UntrustedError(", ".join(untrusted))
    return data.getvalue()

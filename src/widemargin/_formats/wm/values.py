"""Python values as JSON and back. What JSON lacks is an object whose "$" names one of a fixed set of forms."""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Array
from ...kernels._base import BUILTIN
from ...kernels._choice import Precomputed
from ...kernels._composite import Chain, OnColumns, Product, Sum
from .archive import ARRAY_KINDS, damaged, needs_newer_release

_TAG = "$"
# A kernel is stored as its name and its dataclass's fields, so neither may ever change.
_KERNELS: dict[str, Any] = {**BUILTIN, "precomputed": Precomputed, "sum": Sum, "product": Product, "on": OnColumns}
_MOMENTS: dict[str, Any] = {"datetime": dt.datetime, "date": dt.date, "time": dt.time}
_TWISTER_WORDS = 624


class UnstorableError(TypeError):
    """A value that the format has no form for."""


class ValueEncoder:
    """Collects the arrays that it meets in `arrays`. `describe` gives a model's record, or raises Unstorable."""

    def __init__(self, describe: Callable[[Any], Mapping[str, Any]]) -> None:
        self.arrays: dict[str, Array] = {}
        self._describe = describe
        self._names: dict[int, str] = {}

    def encode(self, value: Any) -> Any:
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, bool | np.bool_):
            return bool(value)
        if isinstance(value, np.datetime64 | np.timedelta64):  # the second counts as an integer
            return self._form("scalar", array=np.array([value]))
        if isinstance(value, Integral):
            return int(value)
        if isinstance(value, Real):
            return float(value) if math.isfinite(value) else self._form("float", text=str(float(value)))
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple | range):
            return self._form("tuple", items=list(value))
        if isinstance(value, dict):
            if _TAG in value or not all(isinstance(key, str) for key in value):
                return self._form("dict", keys=list(value), values=list(value.values()))
            return {key: self.encode(item) for key, item in value.items()}
        return self._array(value) if isinstance(value, np.ndarray) else self._object(value)

    def encode_model(self, model: Any) -> dict[str, Any]:
        return self._form("model", **self._describe(model))

    def _form(self, tag: str, /, **parts: Any) -> dict[str, Any]:
        return {_TAG: tag, **self.encode(parts)}

    def _array(self, array: Array) -> dict[str, Any]:
        if isinstance(array, np.ma.MaskedArray):
            return self._form("masked", data=array.data, mask=np.ma.getmaskarray(array))
        if array.dtype.kind not in ARRAY_KINDS:
            return self._form("objects", shape=list(array.shape), items=array.ravel().tolist())
        # An array that is met twice is stored once. Holding it keeps its id from being reused.
        name = self._names.setdefault(id(array), f"arrays/{len(self.arrays)}.npy")
        self.arrays[name] = array
        return self._form("array", member=name)

    def _object(self, value: Any) -> dict[str, Any]:
        if sp.issparse(value):
            rows, interface = value.tocsr(), "array" if isinstance(value, sp.sparray) else "matrix"
            parts = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
            return self._form("csr", shape=list(rows.shape), interface=interface, **parts)
        for name, kind in _KERNELS.items():
            if type(value) is kind:
                settings = {field.name: getattr(value, field.name) for field in fields(kind)}
                lists = {setting: list(items) for setting, items in settings.items() if isinstance(items, tuple)}
                return self._form("kernel", name=name, **settings | lists)
        for tag, kind in _MOMENTS.items():
            if isinstance(value, kind):
                return self._form(tag, text=value.isoformat())
        if isinstance(value, dt.timedelta):
            return self._form("timedelta", microseconds=value // dt.timedelta(microseconds=1))
        if isinstance(value, np.random.RandomState):
            state: Any = value.get_state(legacy=False)
            if state["bit_generator"] == "MT19937":
                spare = state["gauss"] if state["has_gauss"] else None
                return self._form("random_state", key=state["state"]["key"], pos=state["state"]["pos"], gauss=spare)
        return self.encode_model(value)


def decode(value: Any, arrays: Mapping[str, Array], rebuild: Callable[..., Any]) -> Any:
    """`rebuild` makes a model from the parts of its record."""
    forms: dict[str, Callable[..., Any]] = {**_FORMS, "array": lambda member: _member(arrays, member), "model": rebuild}

    def walk(node: Any) -> Any:
        if isinstance(node, list):
            return [walk(item) for item in node]
        if not isinstance(node, dict):
            return node
        parts = {key: walk(item) for key, item in node.items()}
        if _TAG not in parts:
            return parts
        tag = parts.pop(_TAG)
        if tag not in forms:
            raise needs_newer_release(f"it holds a value of the unknown form {str(tag)[:80]!r}")
        return forms[tag](**parts)

    return walk(value)


def _member(arrays: Mapping[str, Array], name: str) -> Array:
    if name not in arrays:
        raise damaged(f"the array {str(name)[:80]!r} is missing")
    return arrays[name]


def _objects(shape: list[int], items: list[Any]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _csr(shape: list[int], interface: str, data: Array, indices: Array, indptr: Array) -> Any:
    # SciPy's own full check passes over the row starts of a matrix with no entries.
    rows, columns = shape
    if not (
        data.dtype.kind in "biuf"
        and indices.dtype.kind == indptr.dtype.kind == "i"
        and 0 <= columns < 2**31
        and indptr.shape == (rows + 1,)
        and data.shape == indices.shape == (indptr[-1],)
        and indptr[0] == 0
        and (indptr[:-1] <= indptr[1:]).all()
        and ((indices >= 0) & (indices < columns)).all()
    ):
        raise damaged("a sparse matrix's indices do not fit its shape")
    return {"array": sp.csr_array, "matrix": sp.csr_matrix}[interface]((data, indices, indptr), shape=(rows, columns))


def _kernel(name: str, **settings: Any) -> Any:
    if name not in _KERNELS:
        raise needs_newer_release(f"it has the unknown kernel {str(name)[:80]!r}")
    kind = _KERNELS[name]
    return (kind.of if issubclass(kind, Chain) else kind)(
        **{field.name: settings[field.name] for field in fields(kind)}
    )


def _random_state(key: Array, pos: int, gauss: float | None) -> np.random.RandomState:
    if key.shape != (_TWISTER_WORDS,) or not 0 <= pos <= _TWISTER_WORDS:  # NumPy would read past its key
        raise damaged("its random_state is not a state of the Mersenne Twister")
    random = np.random.RandomState(0)
    random.set_state(("MT19937", key, pos, int(gauss is not None), gauss or 0.0))
    return random


_FORMS: dict[str, Callable[..., Any]] = {
    "float": lambda text: float(text),
    "tuple": lambda items: tuple(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "scalar": lambda array: array[0],
    "masked": lambda data, mask: np.ma.MaskedArray(data, mask),
    "objects": _objects,
    "csr": _csr,
    "kernel": _kernel,
    "datetime": lambda text: dt.datetime.fromisoformat(text),
    "date": lambda text: dt.date.fromisoformat(text),
    "time": lambda text: dt.time.fromisoformat(text),
    "timedelta": lambda microseconds: dt.timedelta(microseconds=microseconds),
    "random_state": _random_state,
}

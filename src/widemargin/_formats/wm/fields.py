"""The field types of the schema. Each checks a stored value, and that its sizes agree with the model's other fields.

Compiled loops check no bounds, so only these checks keep a damaged file from causing a read outside an array.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

# The most numbers that sparse weights may stand for, since prediction makes them dense: 2 GiB.
_MOST_DENSE_WEIGHTS = 2**28
MOST_FEATURES = MOST_ROWS = 2**31 - 1

# Named sizes. The first field to use a name sets it, and the rest must agree.
Sizes = dict[str, int]
# Returns the value as the model is to hold it, or raises Mismatch.
Field = Callable[[Any, Sizes], Any]
Axis = str | int


class FieldError(ValueError):
    """A value that is not what its field says."""


@dataclass(frozen=True)
class SchemaPart:
    """Some of a model's state. A field is read after those before it, and may rely on the sizes that they set."""

    attributes: Mapping[str, Field] = field(default_factory=dict)  # public, and stored under their own names
    extras: Mapping[str, Field] = field(default_factory=dict)
    take: Callable[[Any], dict[str, Any]] = lambda model: {}  # a model's extras
    # Rebuilds private objects from the extras, on a model that has its attributes.
    restore: Callable[[Any, dict[str, Any], Sizes], None] = lambda model, extras, sizes: None


def require(holds: object, fault: str) -> None:
    if not holds:
        raise FieldError(fault)


def read_fields(fields: Mapping[str, Field], values: Any, sizes: Sizes) -> dict[str, Any]:
    """A value that is missing counts as None, which only an optional field accepts."""
    require(isinstance(values, dict), "is not a table of named values")
    found = {}
    for name, check in fields.items():
        try:
            found[name] = check(values.get(name), sizes)
        except FieldError as fault:
            raise FieldError(f"{name} {fault if name in values else 'is missing'}") from None
    return found


def check_shape(shape: tuple[int, ...], axes: tuple[Axis, ...], sizes: Sizes) -> None:
    require(len(shape) == len(axes), f"has {len(shape)} axes instead of {len(axes)}")
    for size, axis in zip(shape, axes, strict=True):
        wanted = axis if isinstance(axis, int) else sizes.setdefault(axis, size)
        unit = "" if isinstance(axis, int) else f" {axis}"
        require(size == wanted, f"has the shape {shape}, where the model has {wanted}{unit}")


def limit_dense_size(weights: int, subject: str = "") -> None:
    require(
        weights <= _MOST_DENSE_WEIGHTS,
        f"{subject}stands for {weights:,} weights, past the limit of {_MOST_DENSE_WEIGHTS:,}",
    )


def group(**fields: Field) -> Field:
    return lambda value, sizes: read_fields(fields, value, sizes)


def optional(check: Field) -> Field:
    return lambda value, sizes: None if value is None else check(value, sizes)


def instance(*kinds: type) -> Field:
    def check(value: Any, sizes: Sizes) -> Any:
        require(type(value) in kinds, f"is not of type {' or '.join(kind.__name__ for kind in kinds)}")
        return value

    return check


def one_of(*choices: Any) -> Field:
    def check(value: Any, sizes: Sizes) -> Any:
        require(isinstance(value, str | int | float) and value in choices, f"is not one of {choices}")
        return value

    return check


def non_negative(value: Any, sizes: Sizes) -> float:
    require(type(value) in (int, float) and value >= 0, "is not a number, 0 or more")
    return float(value)


def count(size: str | None = None, least: int = 0, most: int = 2**62) -> Field:
    """A whole number, which may be one of the named sizes."""

    def check(value: Any, sizes: Sizes) -> int:
        require(type(value) is int and least <= value <= most, f"is not a whole number from {least} to {most:,}")
        if size is not None:
            require(sizes.setdefault(size, value) == value, f"is {value}, where the model has {sizes[size]} {size}")
        return value

    return check


def floats(*axes: Axis, may_be_sparse: bool = False) -> Field:
    def check(value: Any, sizes: Sizes) -> Any:
        is_array = type(value) is np.ndarray or (may_be_sparse and sp.issparse(value))
        require(is_array and value.dtype.kind in "biuf", "is not an array of numbers")
        check_shape(value.shape, axes, sizes)
        require(np.isfinite(value.data if sp.issparse(value) else value).all(), "holds NaN or infinity")
        return value.astype(np.float64, copy=False)

    return check


def samples(axis: str) -> Field:
    """Rows of features, dense or sparse."""
    return floats(axis, "features", may_be_sparse=True)


def integers(*axes: Axis, least: int = 0, below: str | None = None, dtype: Any = np.intp) -> Field:
    def check(value: Any, sizes: Sizes) -> Any:
        require(type(value) is np.ndarray and value.dtype.kind == "i", "is not an array of whole numbers")
        check_shape(value.shape, axes, sizes)
        most = int(np.iinfo(dtype).max) if below is None else sizes[below] - 1
        require(not value.size or least <= value.min() <= value.max() <= most, f"goes outside {least} to {most}")
        return np.ascontiguousarray(value, dtype)

    return check


def texts(axis: str) -> Field:
    def check(value: Any, sizes: Sizes) -> Any:
        require(type(value) is np.ndarray and all(isinstance(item, str) for item in value.flat), "is not text")
        check_shape(value.shape, (axis,), sizes)
        return value

    return check


def labels(by_pairs: bool) -> Field:
    """Sets "classes", "decisions", and "lines", the height of `dual_coef_`."""

    def check(value: Any, sizes: Sizes) -> Any:
        require(type(value) is np.ndarray and value.ndim == 1 and len(value) >= 2, "is not two or more labels")
        classes = sizes["classes"] = len(value)
        if by_pairs:
            sizes.update(decisions=classes * (classes - 1) // 2, lines=classes - 1)
        else:
            sizes["decisions"] = sizes["lines"] = 1 if classes == 2 else classes
        return value

    return check


NUMBER = instance(float, int)
COLUMNS = SchemaPart(
    {"n_features_in_": count("features", 1, MOST_FEATURES), "feature_names_in_": optional(texts("features"))}
)

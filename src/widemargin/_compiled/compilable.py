"""Write a method once, and run it either as Python or inside a compiled loop.

A `compilable` function stays plain Python when Python calls it, so it can then take any objects. A compiled caller
gives it a record in place of a dataclass, and named tuples with `compiled_methods` in place of other objects.
"""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import cache, wraps
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.extending import overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)
Fields = TypeVar("Fields")

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_rewrites": True}


def compilable(function: Function) -> Function:
    register_jitable(**_OPTIONS)(function)
    return function


def compiled_methods(cls: Class) -> Class:
    """Let compiled code call the methods that this named tuple defines."""

    def register(method: Callable[..., Any]) -> None:
        @overload_method(types.BaseNamedTuple, method.__name__, jit_options=_OPTIONS)
        @wraps(method)
        def choose(kind: Any, *_: Any, **__: Any) -> Any:
            return method if kind.instance_class is cls else None

    for member in vars(cls).values():
        if inspect.isfunction(member) and member.__module__ == cls.__module__:
            register(member)
    return cls


def as_record(values: Fields) -> Fields:
    """A copy of a dataclass of numbers, which compiled code can change in place."""
    cls: Any = type(values)
    return np.array([tuple(vars(values).values())], _record_type(cls))[0]


@cache
def _record_type(cls: Any) -> np.dtype:
    return np.dtype((np.record, np.dtype([(field.name, field.type) for field in fields(cls)], align=True)))

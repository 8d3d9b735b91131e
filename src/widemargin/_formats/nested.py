"""Replace objects wherever they lie in scikit-learn's pipelines and wrappers."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator


def package_of(value: Any) -> str:
    """The package that defines the value's class."""
    return str(type(value).__module__).partition(".")[0]


def replaced(root: Any, change: Callable[[Any], Any]) -> Any:
    """`root`, with `change` applied from the outside in. What `change` returns as it is, is searched further.

    Nothing is altered in place: whatever holds a replaced object is copied, and the rest is shared with `root`.
    """
    done: dict[int, tuple[Any, Any]] = {}  # holding the value keeps its id from being reused

    def visit(value: Any) -> Any:
        if id(value) not in done:
            done[id(value)] = value, value  # ends a cycle
            new = change(value)
            done[id(value)] = value, search(value) if new is value else new
        return done[id(value)][1]

    def search(value: Any) -> Any:
        changes = {key: new for key, item in _items(value) if (new := visit(item)) is not item}
        return _with_items(value, changes) if changes else value

    return visit(root)


def _items(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    if type(value) in (list, tuple):
        return list(enumerate(value))
    if isinstance(value, np.ndarray):
        return list(enumerate(np.asarray(value).flat)) if value.dtype == object else []
    if isinstance(value, BaseEstimator) or package_of(value) == "sklearn":
        return list(getattr(value, "__dict__", {}).items())
    return []


def _with_items(value: Any, changes: dict[Any, Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(changes.get(place, item) for place, item in enumerate(value))
    if isinstance(value, np.ndarray):
        array = value.copy()
        for place, item in changes.items():
            np.asarray(array).reshape(-1)[place] = item
        return array
    result = copy(value)
    (result if isinstance(result, dict) else vars(result)).update(changes)
    return result

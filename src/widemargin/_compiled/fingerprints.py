"""Digests of everything that goes into a function's machine code.

Numba's own cache watches only the file that defines a function, and neither its helpers nor imported constants.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGE_NAME = __name__.partition(".")[0]
_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__))
# No module can define compiled code without importing Numba, llvmlite, or the decorators of jit.py or vectors.py.
_IMPORTS_COMPILER = re.compile(rb"\n(?:from|import) [^\n]*\b(?:numba|llvmlite|jit|vectors)\b")
_CONSTANTS = (int, float, complex, str, bytes, np.generic, np.ndarray, tuple)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def compiled_sources() -> dict[str, bytes]:
    """The text of each of the package's modules that can define compiled code, by its path in the package."""
    sources = {}
    for folder, subfolders, names in os.walk(_PACKAGE_FOLDER):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        for path in (os.path.join(folder, name) for name in names if name.endswith(".py")):
            # Python could not import an unreadable file either, such as the dangling link that an editor leaves.
            with suppress(OSError), open(path, "rb", buffering=0) as file:
                if _IMPORTS_COMPILER.search(b"\n" + (text := file.read())):
                    sources[path.removeprefix(_PACKAGE_FOLDER)] = text
    return sources


def source_digest() -> str:
    return digest(sorted((path, hashlib.sha256(text).digest()) for path, text in compiled_sources().items()))


def function_digest(function: Callable[..., Any]) -> str:
    """Covers its bytecode, the constants that Numba freezes into it, and the same of every function that it calls."""
    return digest(_describe(function, set()))


def name_after_closure(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give each closure of one factory its own name.

    Numba tells their symbols apart by a counter, which repeats from process to process. Two that were compiled in
    different processes could otherwise be linked to each other's code.
    """
    if function.__closure__:
        function.__qualname__ += f"_{digest(_describe_closure(function, {function}))}"
    return function


def _python_function(value: Any) -> Any:
    """What a Numba dispatcher or intrinsic was made from. Any other value comes back as it is."""
    attributes = getattr(value, "__dict__", {})
    return attributes.get("py_func") or attributes.get("_defn", value)


def _describe(value: Any, seen: set[object]) -> object:
    """Plain data whose `repr` is the same in every process."""
    value = _python_function(value)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, tuple | list):
        return [_describe(item, seen) for item in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _describe(value.co_consts, seen)
    if not isinstance(value, FunctionType):
        return repr(value)
    if value in seen:
        return value.__module__, value.__qualname__
    seen.add(value)
    parts = (value.__code__, value.__defaults__, list(_globals_read(value)))
    return value.__module__, value.__qualname__, _describe(parts, seen), _describe_closure(value, seen)


def _describe_closure(function: Any, seen: set[object]) -> list[object]:
    descriptions = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the cell of a name that is bound later
            descriptions.append(_describe(cell.cell_contents, seen))
    return descriptions


def _globals_read(function: FunctionType) -> Iterator[object]:
    """The constants and functions that it names, directly or as attributes of the package's modules."""
    names = sorted(_names(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    modules = [one for one in values if isinstance(one, ModuleType) and one.__name__.startswith(_PACKAGE_NAME)]
    for value in (*values, *(vars(module).get(name) for module in modules for name in names)):
        is_own_function = isinstance(value, FunctionType) and value.__module__.startswith(_PACKAGE_NAME)
        if is_own_function or isinstance(value, _CONSTANTS) or _python_function(value) is not value:
            yield value


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))

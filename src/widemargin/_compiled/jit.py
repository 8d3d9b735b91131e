"""The one way in which loops are compiled and kept on disk."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit

# Numba's disk cache watches only the file that defines a function, not the helpers that it calls.
# Naming each cache entry after all of this folder's source makes any edit invalidate it.
_SOURCE_DIGEST = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Without fast-math, so that results do not depend on the optimiser."""
    function.__qualname__ += f"_{_SOURCE_DIGEST:08x}"
    dispatcher = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # no writable folder: compile in every process
        dispatcher.enable_caching()
    return dispatcher


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only other compiled functions call, which is quicker."""
    return njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)

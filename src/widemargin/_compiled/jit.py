"""The one way in which loops are compiled and kept on disk."""

import threading
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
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
    dispatcher.compile = partial(_aside, dispatcher.compile)
    return dispatcher


def _aside(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Compile off the main thread. LLVM's callbacks would swallow a Ctrl-C that arrived inside them."""
    if threading.current_thread() is not threading.main_thread():
        return compile_for(signature)
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(compile_for, signature).result()
    finally:
        pool.shutdown(wait=False)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only other compiled functions call, which is quicker."""
    return njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)

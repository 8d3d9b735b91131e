"""The one way in which loops are compiled."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite.binding import ffi
from numba import njit
from numba.core.compiler_lock import global_compiler_lock

from .._core.monitor import timed_as_compiling
from .._core.threads import run_interruptibly
from .disk_cache import DiskCache
from .fingerprints import name_after_closure

# Compiled code allocates nothing, so it needs no reference counts. Threads that share an array would contend for them.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Without fast-math, so that results do not depend on the optimiser."""
    dispatcher = njit(nogil=True, **_OPTIONS)(name_after_closure(function))
    dispatcher._cache = DiskCache(function)
    dispatcher.compile = partial(_compile, dispatcher.compile)
    return dispatcher


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only other compiled functions call, which is quicker."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(name_after_closure(function))


def _compile(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Compile off the main thread. LLVM's callbacks would swallow a Ctrl-C that arrived inside them."""

    def work() -> Any:
        with global_compiler_lock, timed_as_compiling():
            return compile_for(signature)

    # A thread that is compiling this function's caller holds the lock, for which any other would wait for ever.
    return work() if global_compiler_lock.is_locked() else run_interruptibly(work)


if hasattr(os, "register_at_fork"):
    # A fork waits for the compiler, or the child would inherit its locks held and its tables half written.
    # The hook that is registered last runs first, so the locks are taken in the compiler's own order.
    for _lock in (ffi.lib._lock, global_compiler_lock):
        _release = partial(_lock.__exit__, None, None, None)
        os.register_at_fork(before=_lock.__enter__, after_in_parent=_release, after_in_child=_release)

"""Where a kernel fit's time goes, and how far that is from the least possible, by patching the solver's methods."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp

from .measure import timed

PHASES = ("selection", "inner solve", "update", "float64 finish")


@cache
def _seconds_per_step() -> tuple[float, float]:
    """Of one multiply-add in a large float32 product, and of one of our exponentials, on all cores."""
    from widemargin._core.threads import ThreadGroup, thread_count
    from widemargin._gram.tiled import TiledGram
    from widemargin._gram.tiling import tile
    from widemargin.kernels import RBF

    size, random = 2048, np.random.default_rng(0)
    A, rows = random.normal(size=(size, size)).astype(np.float32), np.arange(8 * size)
    B, gram = A.copy(), TiledGram(*tile(RBF(gamma=1.0), random.normal(size=(len(rows), 1)))).in_float32()
    coef, out, threads = np.ones((1, len(rows))), np.zeros((1, len(rows))), ThreadGroup(thread_count(None))
    exponential = min(timed(lambda: gram.add(rows, rows, coef, out, threads))[0] for _ in range(2))
    return min(timed(lambda: A @ B)[0] for _ in range(2)) / size**3, exponential / len(rows) ** 2


def least_values(model: Any, y: np.ndarray) -> int:
    """Rows x support vectors for each pair of classes, with a vector's values against its own class counted once."""
    if not hasattr(model, "classes_"):
        return len(y) * len(model.support_)
    sizes, coef = np.unique(y, return_counts=True)[1], model.dual_coef_
    own = np.repeat(np.arange(len(sizes)), model.n_support_)
    lines = np.arange(len(sizes) - 1)[:, None]
    rivals = sizes[lines + (lines >= own)]
    return int(sizes[own].sum() + (rivals * ((coef.toarray() if sp.issparse(coef) else coef) != 0)).sum())


def floor_seconds(values: int, X: Any) -> float:
    """Only a row's non-zeros count as its columns."""
    multiply_add, exponential = _seconds_per_step()
    nonzeros = X.nnz if sp.issparse(X) else np.count_nonzero(X)
    return values * (nonzeros / X.shape[0] * multiply_add + exponential)


def _values_swept(operand: Any, rows: np.ndarray, columns: Any, outputs: Any) -> int:
    """Less the mirrored half of a block, and the columns that are out of a whole panel's reach."""
    from widemargin._compiled.tiles import PANEL

    if len(outputs.slots) or operand.reach is None or not len(rows):
        return len(rows) * columns.count // (1 + outputs.is_symmetric)
    reach, panels = np.unique(
        np.bitwise_or.reduceat(operand.reach[rows], range(0, len(rows), PANEL)), return_counts=True
    )
    return PANEL * int(panels @ np.count_nonzero(reach[:, None] & columns.regions, axis=1))


@contextmanager
def watched() -> Iterator[Counter[str]]:
    """The seconds in each phase, and the "values" computed, for fits on one thread."""
    from widemargin._gram.active import ActiveGram, CachedGram
    from widemargin._gram.tiling import Tiling
    from widemargin._kernel_svm.decomposition import ActiveSet, Decomposition, WorkingSetSelector
    from widemargin._kernel_svm.engine_driver import EngineRun
    from widemargin._kernel_svm.solver import _Solve

    totals: Counter[str] = Counter()
    parts = {
        "selection": [(ActiveSet, "measure"), (WorkingSetSelector, "choose"), (Decomposition, "_shrink")],
        "inner solve": [(ActiveGram, "block"), (CachedGram, "block"), (Decomposition, "_solve"), (EngineRun, "on")],
        "update": [(ActiveGram, "add"), (CachedGram, "add"), (ActiveSet, "restore")],
        "float64 finish": [(_Solve, "_finish")],
    }

    def clocked(phase: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = method(*arguments)
            totals[phase] += time.perf_counter() - started
            return result

        return call

    def counted(tiling: Any, operand: Any, rows: Any, columns: Any, *others: Any, sweep: Any = Tiling._sweep) -> None:
        totals["values"] += _values_swept(operand, rows, columns, others[0])
        sweep(tiling, operand, rows, columns, *others)

    with ExitStack() as stack:
        stack.enter_context(patch.object(Tiling, "_sweep", counted))
        for phase, methods in parts.items():
            for owner, name in methods:
                stack.enter_context(patch.object(owner, name, clocked(phase, getattr(owner, name))))
        yield totals


@contextmanager
def seconds_in_compiled_code() -> Iterator[list[float]]:
    """The length of each call from Python to one of our compiled functions, all of which must be compiled already."""
    from numba.core.dispatcher import Dispatcher

    seconds: list[float] = []

    def clocked(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            seconds.append(time.perf_counter() - started)
            return result

        return call

    with ExitStack() as stack:
        for module in [module for name, module in sys.modules.items() if name.startswith("widemargin.")]:
            for name, value in list(vars(module).items()):
                if isinstance(value, Dispatcher):
                    stack.enter_context(patch.object(module, name, clocked(value)))
        yield seconds


def serial_share_and_speedup(fit: Callable[[], object]) -> tuple[float, float]:
    """Of a fit that asks for many threads: its serial share, and the speed-up predicted if each had a core.

    The calling thread does all the work. A step that threads would share is taken to scale perfectly, except that the
    Python in tasks that would run side by side counts as serial, since it holds the GIL.
    """
    from widemargin._core.threads import ONE_THREAD, ThreadGroup

    parallel = saved = 0.0

    def share(threads: Any, work: Callable[[], object], most: int) -> None:
        nonlocal parallel, saved
        seconds, width = _seconds_of(work)[0], min(threads.size, most)
        if width > 1:
            parallel, saved = parallel + seconds, saved + seconds * (1 - 1 / width)

    def map_tasks(threads: Any, task: Callable[..., Any], items: Any, at_once: int) -> list[Any]:
        nonlocal parallel, saved
        if (lanes := min(at_once, threads.size, len(items))) <= 1:
            return [task(item, threads) for item in items]
        calls_before = len(compiled)
        seconds, results = zip(*(_seconds_of(partial(task, item, ONE_THREAD)) for item in items), strict=True)
        in_python = sum(seconds) - sum(compiled[calls_before:])
        parallel += sum(seconds) - in_python
        saved += sum(seconds) - max(sum(seconds) / lanes, max(seconds), in_python)
        return list(results)

    with seconds_in_compiled_code() as compiled, patch.multiple(ThreadGroup, share=share, map=map_tasks):
        whole = _seconds_of(fit)[0]
    return 1 - parallel / whole, whole / (whole - saved)


def _seconds_of(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result

"""What the rest of the package knows of compiling, without importing Numba: that it starts, and how long it takes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# The seconds of finished compilations, and the start of the one under way. One tuple, so that it is read whole.
_spent: tuple[float, float | None] = (0.0, None)
_spent_on_workers = 0.0
_announcement: Callable[[], object] | None = None


def seconds_compiling() -> float:
    """How long this process has waited for code to be compiled or loaded, up to this moment."""
    total, started = _spent
    return _spent_on_workers + (total if started is None else total + time.perf_counter() - started)


def add_workers_compiling(seconds: float) -> None:
    global _spent_on_workers
    _spent_on_workers += seconds


@contextmanager
def timed_as_compiling() -> Iterator[None]:
    """The caller holds Numba's compiler lock, so these blocks may nest but never overlap."""
    global _spent
    total, started = _spent
    if started is not None:
        yield
        return
    started = time.perf_counter()
    try:
        _spent = total, started
        yield
    finally:
        _spent = total + time.perf_counter() - started, None


def before_next_compilation(announcement: Callable[[], object] | None) -> None:
    """Have `announcement` called once, when code is next missing from the disk. None withdraws it."""
    global _announcement
    _announcement = announcement


def announce_compilation() -> None:
    global _announcement
    announcement, _announcement = _announcement, None
    if announcement is not None:
        announcement()

"""Where a running solver reports its progress and learns that it must stop.

Time spent compiling does not count against `max_time`, so it is measured here too, without importing Numba.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from .certificate import Status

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


@dataclass(frozen=True)
class Progress:
    """What ``callback`` receives after each round. The figures are the solver's running estimates."""

    iteration: int
    elapsed: float
    kkt_violation: float
    primal: float
    dual: float
    classes: tuple[Any, Any] | None


Listener = Callable[[Progress], object]


def _solving_clock() -> float:
    """Seconds, less those spent compiling, so that a first fit gets as far in `max_time` as any later one."""
    return time.perf_counter() - seconds_compiling()


class Monitor:
    """Shared by all the problems of one fit, so that a stop ends every one of them."""

    def __init__(self, max_time: float | None, callback: Listener | None, draw: Listener | None) -> None:
        self._started, self._max_time = _solving_clock(), max_time
        self._listeners = [listener for listener in (draw, callback) if listener is not None]
        self._lock = threading.Lock()
        self._was_asked_to_stop = False

    def elapsed(self) -> float:
        """Seconds since the fit began, less those spent compiling."""
        return max(0.0, _solving_clock() - self._started)

    def reason_to_stop(self) -> Status | None:
        if self._was_asked_to_stop:
            return Status.CALLBACK
        return Status.MAX_TIME if self._max_time is not None and self.elapsed() >= self._max_time else None

    @property
    def has_listeners(self) -> bool:
        return bool(self._listeners)

    def report(self, describe: Callable[[], Progress]) -> None:
        """`describe` is called only if somebody listens."""
        if not self._listeners:
            return
        progress = describe()
        with self._lock:
            for listener in self._listeners:
                if not self._was_asked_to_stop and listener(progress):
                    self._was_asked_to_stop = True


@dataclass(frozen=True)
class Reporter:
    """Reports one problem's progress to the monitor."""

    monitor: Monitor
    classes: tuple[Any, Any] | None = None
    # Calibration folds obey the limits but are not the model, so listeners do not hear of them.
    is_silent: bool = False
    steps_before: int = 0

    @property
    def is_heard(self) -> bool:
        """Whether a callback or a progress bar receives these reports."""
        return self.monitor.has_listeners and not self.is_silent

    def after(self, steps: int) -> "Reporter":
        """The reporter for a solver that takes over from one that has taken this many steps."""
        return replace(self, steps_before=self.steps_before + steps)

    def report(self, steps: int, violation: float, objectives: Callable[[], tuple[float, float]]) -> None:
        steps += self.steps_before
        if not self.is_silent:
            self.monitor.report(lambda: Progress(steps, self.monitor.elapsed(), violation, *objectives(), self.classes))

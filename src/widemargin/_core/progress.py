"""What `verbose` draws, on standard error: a bar on a terminal, and occasional lines elsewhere."""

import math
import shutil
import sys
import threading
import time
from collections.abc import Hashable
from contextlib import suppress

_WIDTH = 24


def stderr_is_terminal() -> bool:
    """A windowed program has no standard error, and a service may have closed it or put a logger in its place."""
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        return False


class ProgressBar:
    def __init__(self, title: str) -> None:
        self._title, self._stream, self._is_terminal = title, sys.stderr, stderr_is_terminal()
        self._started, self._drawn = time.perf_counter(), -math.inf
        self._lock = threading.Lock()

    def update(self, share: float, note: str) -> None:
        with self._lock:
            now = time.perf_counter()
            if now - self._drawn >= (0.1 if self._is_terminal else 5.0):
                self._drawn = now
                self._draw(share, note)

    def close(self, note: str, share: float = 1.0) -> None:
        self._draw(share, note)
        if self._is_terminal:
            self._write("\n")

    def _draw(self, share: float, note: str) -> None:
        filled, seconds = int(_WIDTH * share), time.perf_counter() - self._started
        line = f"{self._title} [{'#' * filled}{'-' * (_WIDTH - filled)}] {share:4.0%} {seconds:5.1f} s  {note}"
        if self._is_terminal:
            columns = shutil.get_terminal_size().columns - 1
            self._write(f"\r{line[:columns]:{columns}}")
        else:
            self._write(f"{line}\n")

    def _write(self, text: str) -> None:
        # A stream that is missing, closed or broken must not cost the fit.
        with suppress(AttributeError, ValueError, OSError):
            self._stream.write(text)
            self._stream.flush()


class ConvergenceBar:
    """Measures each of several problems by how many digits of its error it has removed."""

    def __init__(self, title: str, problems: int, tol: float) -> None:
        self._bar, self._problems, self._tol = ProgressBar(title), problems, tol
        self._worst: dict[Hashable, float] = {}
        self._shares: dict[Hashable, float] = {}
        self._total = 0.0

    def update(self, problem: Hashable, error: float, note: str) -> None:
        digits = math.log(max(error / self._tol, 1.0))
        worst = self._worst[problem] = max(self._worst.get(problem, 0.0), digits)
        before = self._shares.get(problem, 0.0)
        self._shares[problem] = max(before, 1 - digits / worst if worst else 1.0)
        self._total += self._shares[problem] - before
        self._bar.update(min(0.99, self._total / self._problems), note)

    def close(self, note: str, is_complete: bool) -> None:
        self._bar.close(note, 1.0 if is_complete else min(0.99, self._total / self._problems))

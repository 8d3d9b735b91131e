"""Timing, memory and tables, for every suite."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

# A run shorter than this is repeated, and the median taken.
SHORT_SECONDS = 8.0


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Seconds, and the last result: one run if long, otherwise the median of three (seven if brief)."""
    seconds: list[float] = []
    while len(seconds) < (1 if not seconds or seconds[0] > SHORT_SECONDS else 3 if seconds[0] > 0.3 else 7):
        result = None  # the last result's memory must not count toward the next run's peak
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that one entrant's threads and memory cannot touch another's figures."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def reset_peak_memory() -> None:
    if (control := Path("/proc/self/clear_refs")).exists():
        control.write_text("5")


def peak_megabytes() -> float:
    """The whole process's peak since the last reset. Linux only; NaN elsewhere."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), float("nan"))


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: Any) -> None:
    texts = (
        f"{cell:.3g}"
        if isinstance(cell, float) and abs(cell) < 1e3
        else f"{cell:,.0f}"
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )
    print("| " + " | ".join(texts) + " |", flush=True)


def times(ratio: float) -> str:
    return f"{ratio:.1f}x" if ratio >= 2 else f"{ratio:.2f}x"


def mean_ratio(ratios: Iterable[float]) -> str:
    ratios = list(ratios)
    return times(statistics.geometric_mean(ratios)) if ratios and min(ratios) > 0 else "-"

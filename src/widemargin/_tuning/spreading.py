"""Share a sweep between the workers of a cluster, when joblib's Dask back end is active."""

import time
from functools import lru_cache

import joblib
import numpy as np

from .._core.arrays import Samples
from .._core.monitor import Monitor, seconds_compiling
from ..kernels._choice import FittedKernel
from .sweep import Sweep


def is_on_a_cluster() -> bool:
    return type(joblib.parallel.get_active_backend()[0]).__name__ == "DaskDistributedBackend"


def run_spread(sweep: Sweep, kernel: FittedKernel, arranged: Samples, max_time: float | None) -> None:
    """Each task has one gamma, and as many folds as still leaves every worker busy, so that they share its values."""
    _, columns, folds = sweep.scores.shape
    pieces = min(folds, -(-2 * joblib.effective_n_jobs(-1) // columns))
    cells = [(column, splits) for column in sweep.order for splits in np.array_split(np.arange(folds), pieces)]
    deadline = None if max_time is None else time.time() + max_time
    work = joblib.delayed(_run)
    tasks = (work(sweep.part(*cell), kernel, arranged, deadline) for cell in cells)
    with sweep.closing_progress_bar():
        for cell, part in zip(cells, joblib.Parallel(n_jobs=-1, batch_size=1)(tasks), strict=True):
            sweep.adopt(*cell, part)


@lru_cache(maxsize=64)
def _compiled_before(deadline: float) -> float:
    """This worker's seconds of compiling when it first heard of the search that has this deadline."""
    return seconds_compiling()


def _time_left(deadline: float) -> float:
    return deadline - time.time() - _compiled_before(deadline) + seconds_compiling()


def _run(part: Sweep, kernel: FittedKernel, arranged: Samples, deadline: float | None) -> Sweep:
    monitor = Monitor(None if deadline is None else _time_left(deadline), None, None)
    part.run(kernel, arranged, monitor, is_whole=False)
    return part.without_rows()

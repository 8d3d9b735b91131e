"""What a Newton step costs on a Dask cluster, in time and in bytes that cross the loopback interface."""

import logging
import time
from argparse import Namespace
from typing import Any

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster, wait

from widemargin import LinearSVC, LowRankSVC

from .low_rank import noisy_rule
from .measure import heading, row

_PARTITIONS = 2


def _measure(model: Any, count: int) -> dict[str, float]:
    X = da.random.default_rng(0).normal(size=(count, 20), chunks=(count // _PARTITIONS, 20)).persist()
    wait(X)
    marks = []

    def mark(progress: Any) -> None:
        marks.append((time.perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent))

    started = time.perf_counter()
    model.set_params(callback=mark).fit(X, noisy_rule(X))
    seconds, (step_seconds, step_bytes) = time.perf_counter() - started, np.median(np.diff(marks, axis=0), axis=0)
    return {"seconds": seconds, "steps": model.n_iter_, "step": float(step_seconds), "kB": float(step_bytes / 1e3)}


def run(options: Namespace) -> dict[str, Any]:
    heading("Two workers of one thread", "Model", "Rows", "Seconds", "Steps", "Seconds per step", "kB per step")
    settings, results = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}, {}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster):
        for model in (LinearSVC(loss="hinge"), LowRankSVC(rank=512)):
            name = repr(model)
            _measure(model, 4000)
            for count in (20_000, 200_000, 2_000_000):
                results[f"{name}, {count}"] = _measure(model, count)
                row(f"`{name}`", f"{count:,}", *results[f"{name}, {count}"].values())
    return results

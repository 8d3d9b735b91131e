"""Start-up, and memory on a large fit."""

import os
import statistics
import subprocess
import sys
import tempfile
from argparse import Namespace

import numpy as np

import widemargin

from .measure import heading, in_fresh_process, peak_megabytes, row

_FIRST_FIT = """
import time, sklearn.svm, sklearn.datasets
X, y = sklearn.datasets.{data}
started = time.perf_counter()
from widemargin import SVC
SVC().fit(X, y)
print(time.perf_counter() - started)
"""
_FIRST_DATA = {
    "iris": "load_iris(return_X_y=True)",
    "5,000 x 20": "make_classification(5000, 20, random_state=0)",
    "5,000 x 200": "make_classification(5000, 200, random_state=0)",
}


def first_fit_seconds(data: str, cache: str) -> float:
    command = [sys.executable, "-c", _FIRST_FIT.format(data=data)]
    environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
    return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def large_fit_megabytes() -> float:
    random = np.random.default_rng(0)
    X = random.normal(size=(100_000, 100))
    model = widemargin.SVC().fit(X, X[:, :10].sum(axis=1) + random.normal(size=len(X)) > 0)
    assert model.certificate_.optimal
    return peak_megabytes()


def run(options: Namespace) -> dict[str, float]:
    results = {}
    heading("First fit, in seconds beyond importing scikit-learn", "Data", "After install", "In a later process")
    for name, data in _FIRST_DATA.items():
        with tempfile.TemporaryDirectory() as cache:
            results[f"first fit, {name}"] = cold = first_fit_seconds(data, cache)
            row(name, cold, statistics.median(first_fit_seconds(data, cache) for _ in range(3)))

    heading("Memory", "Work", "Peak of the whole process, MB")
    results["large fit"] = in_fresh_process(large_fit_megabytes)
    row("`SVC()` on 100,000 x 100", results["large fit"])
    return results

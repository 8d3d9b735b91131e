"""Small work beside scikit-learn, at both sides' defaults."""

import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import datasets, svm
from sklearn.metrics.pairwise import rbf_kernel

import widemargin

from .cases import load
from .measure import heading, mean_ratio, row, times

_MOST_RUNS, _FEWEST_RUNS, _SECONDS_PER_CASE = 30, 3, 2.0
# From a library, the call to time.
Work = Callable[[Any], Callable[[], object]]


def blobs(classes: int, rows: int, columns: int = 20) -> tuple[np.ndarray, np.ndarray]:
    X, y = datasets.make_blobs(classes * rows, columns, centers=classes, cluster_std=4, random_state=0)
    return X / 6, y


def fit(name: str, X: Any, y: Any, **parameters: Any) -> Work:
    return lambda library: lambda: getattr(library, name)(**parameters).fit(X, y)


def predict(X: Any, y: Any, new: Any, **parameters: Any) -> Work:
    return lambda library: partial(library.SVC(**parameters).fit(X, y).predict, new)


def cases(folder: Path) -> Iterator[tuple[str, Work]]:
    magic, cadata = load(folder, "magic", "z"), load(folder, "cadata", "z")
    guide, sms = load(folder, "svmguide1", "z"), load(folder, "sms-spam", sparse=True)
    iris, digits = datasets.load_iris(return_X_y=True), datasets.load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(magic.y))
    X, y = magic.X[order], magic.y[order]
    for rows in (50, 1000):
        yield f"`SVC`, {rows:,} rows of magic", fit("SVC", X[:rows], y[:rows])
    yield "`SVR`, 300 rows of cadata", fit("SVR", cadata.X[::50][:300], cadata.y[::50][:300] / 1e5)
    yield "`NuSVC`, 300 rows of magic", fit("NuSVC", X[:300], y[:300])
    yield "`OneClassSVM`, 300 rows of magic", fit("OneClassSVM", X[:300], None)
    many = blobs(100, 10)
    yield "100 classes of 10 rows x 20", fit("SVC", *many)
    yield "80 classes of 25 rows x 384", fit("SVC", *blobs(80, 25, 384))
    yield "`predict` of one row among 100 classes", predict(*many, many[0][:1])
    for name, data in (("iris", iris), ("digits", digits), ("40 classes of 10", blobs(40, 10))):
        yield f"`probability=True`, {name}", fit("SVC", *data, probability=True)
    K = rbf_kernel(X[:3000])
    yield "`precomputed`, 3,000 rows of magic", fit("SVC", K, y[:3000], kernel="precomputed")
    yield "`precomputed`, `predict` of those", predict(K, y[:3000], K, kernel="precomputed")
    yield "`kernel=rbf_kernel`, those rows", fit("SVC", X[:3000], y[:3000], kernel=rbf_kernel)
    random = np.random.default_rng(0)
    columns = np.sort(random.integers(2**24, size=(500, 10), dtype=np.int32)).ravel()
    wide = sp.csr_matrix((random.normal(size=5000), columns, np.arange(501, dtype=np.int32) * 10), (500, 2**24))
    yield "Linear `SVC`, 500 sparse rows x 2^24", fit("SVC", wide, np.arange(500) % 2, kernel="linear")
    linear = {"iris": iris, "svmguide1": (guide.X, guide.y), "100 classes of 10": many, "sms-spam": (sms.X, sms.y)}
    for name, data in linear.items():
        yield f"`LinearSVC`, {name}", fit("LinearSVC", *data)


def best_seconds(calls: list[Callable[[], object]]) -> list[float]:
    """After one run to warm up. The calls take turns, which spreads any change in the machine's speed over all."""
    for call in calls:
        call()
    runs: list[list[float]] = []
    while len(runs) < _FEWEST_RUNS or (len(runs) < _MOST_RUNS and np.sum(runs) < _SECONDS_PER_CASE):
        runs.append([])
        for call in calls:
            started = time.perf_counter()
            call()
            runs[-1].append(time.perf_counter() - started)
    return np.min(runs, axis=0).tolist()


def run(options: Namespace) -> dict[str, float]:
    results = {}
    heading("Small work, in milliseconds", "Work", "widemargin", "scikit-learn", "Speed-up")
    with warnings.catch_warnings(action="ignore"):
        for name, work in cases(options.data):
            if options.only is None or options.only in name:
                ours, theirs = best_seconds([work(widemargin), work(svm)])
                results[name] = theirs / ours
                row(name, 1e3 * ours, 1e3 * theirs, times(results[name]))
    row("Geometric mean", "", "", mean_ratio(results.values()))
    return results

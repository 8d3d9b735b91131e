"""Linear machines against scikit-learn, and their growth with the rows."""

import tracemalloc
import warnings
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import widemargin

from .cases import load
from .measure import heading, in_fresh_process, mean_ratio, row, timed, times

_SETS = ("a9a", "w8a", "ijcnn1", "covtype", "sms-spam")


def objective(model: Any, X: Any, y: np.ndarray, power: int, is_intercept_penalised: bool) -> float:
    """From `coef_` and `intercept_` alone, for C=1, summed over the decisions."""
    w, b = np.atleast_2d(model.coef_), model.intercept_
    positives = model.classes_[1:] if len(w) == 1 else model.classes_
    shortfalls = np.maximum(1 - np.where(y[:, None] == positives, 1, -1) * (X @ w.T + b), 0)
    return float((w**2).sum() / 2 + is_intercept_penalised * (b**2).sum() / 2 + (shortfalls**power).sum())


def race(title: str, ours: Any, theirs: Any, data: Any, power: int, is_intercept_penalised: bool) -> float:
    """Our time counts only if our objective is at least as good, but for rounding."""
    ours.fit(data.X, data.y)
    seconds = [timed(lambda model=model: model.fit(data.X, data.y))[0] for model in (ours, theirs)]
    found = [objective(model, data.X, data.y, power, is_intercept_penalised) for model in (ours, theirs)]
    ratio = seconds[1] / seconds[0] if found[0] <= found[1] * (1 + 1e-12) else 0.0
    row(title, *seconds, times(ratio), *(f"{value:.11g}" for value in found))
    return ratio


def growth(rows: int, loss: str) -> tuple[float, float]:
    """Seconds, and the peak of what a fit allocates, in MB."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 20))
    y = X[:, :10].sum(axis=1) + random.normal(size=rows) > 0
    assert widemargin.LinearSVC(loss=loss).fit(X, y).certificate_.optimal
    seconds, _ = timed(lambda: widemargin.LinearSVC(loss=loss).fit(X, y))
    tracemalloc.start()
    widemargin.LinearSVC(loss=loss).fit(X, y)
    return seconds, tracemalloc.get_traced_memory()[1] / 2**20


def run(options: Namespace) -> dict[str, float]:
    warnings.simplefilter("ignore", ConvergenceWarning)  # scikit-learn gives up on unscaled magic
    columns = ("Data", "widemargin, s", "scikit-learn, s", "Speed-up", "Our objective", "Theirs")
    heading("`LinearSVC()`", *columns)
    results = {}
    for name in _SETS:
        data = load(options.data, name, sparse=name in ("a9a", "w8a", "sms-spam"))
        results[name] = race(name, widemargin.LinearSVC(), svm.LinearSVC(random_state=0), data, 2, True)
    row("Geometric mean", "", "", mean_ratio(results.values()), "", "")

    heading('`SVC(kernel="linear")`', *columns)
    for title, name, theirs in (
        ('Unscaled magic, against `LinearSVC(loss="hinge")`', "magic", svm.LinearSVC(loss="hinge", random_state=0)),
        ("a9a, against `SVC`", "a9a", svm.SVC(kernel="linear", cache_size=2000)),
    ):
        results[title] = race(title, widemargin.SVC(kernel="linear"), theirs, load(options.data, name), 1, False)

    heading("`LinearSVC` on 200,000 and 2,000,000 rows of 20", "Loss", "Seconds", "Growth", "MB allocated", "Growth")
    for loss in ("squared_hinge", "hinge"):
        (few_seconds, few_peak), (seconds, peak) = (
            in_fresh_process(growth, rows, loss) for rows in (200_000, 2_000_000)
        )
        results[f"growth, {loss}"] = ratio = seconds / few_seconds
        row(
            loss,
            f"{few_seconds:.3g}, {seconds:.3g}",
            times(ratio),
            f"{few_peak:.0f}, {peak:.0f}",
            times(peak / few_peak),
        )
    return results

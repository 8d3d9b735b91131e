"""The perceptrons: against scikit-learn on mnist, form against form, and memory in dual form."""

import statistics
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from widemargin import KernelPerceptron, Perceptron

from .cases import load
from .measure import heading, in_fresh_process, peak_megabytes, row, timed, times

# The last state's accuracy swings by a few points with the order of the rows, so several orders are averaged.
_SEEDS = range(12)
_FORMS = ("primal", "dual", "auto")


def five_passes(folder: Path) -> dict[str, Any]:
    data = load(folder, "mnist")
    entrants = {
        "scikit-learn": linear_model.Perceptron(max_iter=5, tol=None, n_jobs=2),
        "widemargin": Perceptron(max_iter=5, n_jobs=2),
        'widemargin, `keep="average"`': Perceptron(max_iter=5, n_jobs=2, keep="average"),
    }
    heading(
        f"Five passes over mnist, in {len(_SEEDS)} orders",
        "Entrant",
        "Seconds",
        "Speed-up",
        "Accuracy",
        "Standard error",
    )
    results: dict[str, Any] = {}
    for name, model in entrants.items():
        model.fit(data.X[:2000], data.y[:2000])
        runs, scores = [], []
        for seed in _SEEDS:
            started = time.perf_counter()
            model.set_params(random_state=seed).fit(data.X, data.y)
            runs.append(time.perf_counter() - started)
            scores.append(model.score(data.X_test, data.y_test))
        seconds, accuracy = statistics.median(runs), statistics.mean(scores)
        results[name] = {"seconds": seconds, "accuracy": accuracy}
        speed_up = times(results["scikit-learn"]["seconds"] / seconds)
        row(name, seconds, speed_up, accuracy, f"± {statistics.stdev(scores) / len(scores) ** 0.5:.3f}")
    return results


def shapes(folder: Path) -> Iterator[tuple[str, Any, Any, int]]:
    """Names, rows, labels and the most passes."""
    random = np.random.default_rng(0)
    noise, y = random.normal(size=(500, 20_000)), random.integers(0, 2, 500)
    # A few strong factors that say nothing of the labels leave a thin margin, which takes many passes.
    yield "wide, correlated", noise + random.normal(size=(500, 20)) @ random.normal(size=(20, 20_000)), y, 1000
    yield "wide, independent", noise, y, 1000
    yield "wide, uncentred", random.random((300, 5000)), y[:300], 1000
    yield "sparse, long rows", sp.csr_array(np.maximum(noise - 1.3, 0)), y, 1000
    data = load(folder, "mnist")
    yield "square: mnist parity", data.X[:1000].copy(), data.y[:1000] % 2, 1000
    for kind, name, passes in (("tall", "ijcnn1", 5), ("tall", "svmguide1", 100), ("sparse", "a9a", 2)):
        data = load(folder, name, sparse=kind == "sparse")
        yield f"{kind}: {name}", data.X, data.y, passes
    data = load(folder, "sms-spam", sparse=True)
    yield "sparse: sms-spam", data.X, data.y, 1000
    yield "sparse, wide: sms-spam", data.X[:500], data.y[:500], 1000


def forms(folder: Path) -> dict[str, Any]:
    columns = ("Data", "Rows x columns", "Passes", "Primal", "Dual", "Auto", "Auto chose", "Auto over the better")
    heading("The perceptron's forms, in seconds", *columns)
    results = {}
    for name, X, y, passes in shapes(folder):
        seconds, models = {}, {}
        for form in _FORMS:
            Perceptron(form=form, max_iter=2).fit(X[:300], np.arange(300) % 2)
            seconds[form], models[form] = timed(partial(Perceptron(form=form, max_iter=passes).fit, X, y))
        assert np.array_equal(models["primal"].update_counts_, models["dual"].update_counts_)
        auto, ratio = models["auto"], seconds["auto"] / min(seconds["primal"], seconds["dual"])
        row(name, f"{X.shape[0]:,} x {X.shape[1]:,}", auto.n_iter_, *seconds.values(), auto.form_, times(ratio))
        results[name] = seconds
    return results


def large_fit(model: Any) -> tuple[float, float]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    X = np.random.default_rng(0).normal(size=(100_000, 100))
    y = X[:, :10].sum(axis=1) > 0
    model.fit(X[:3000], y[:3000])
    started = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - started, peak_megabytes()


def memory() -> dict[str, float]:
    heading("Dual training on 100,000 x 100", "Model", "Seconds", "Peak of the whole process, MB")
    results = {}
    for model in (Perceptron(form="dual", max_iter=2), KernelPerceptron(max_iter=2)):
        seconds, results[repr(model)] = in_fresh_process(large_fit, model)
        row(f"`{model!r}`", seconds, results[repr(model)])
    return results


def run(options: Namespace) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return {"mnist": five_passes(options.data), "forms": forms(options.data), "memory": memory()}

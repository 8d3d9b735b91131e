"""Low-rank machines: against scikit-learn's Nystroem, against the exact fit, and on millions of rows."""

import time
import warnings
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

from widemargin import SVC, LowRankSVC

from .cases import CASES
from .measure import heading, in_fresh_process, peak_megabytes, reset_peak_memory, row, timed, times

_RANKS = (100, 300, 1000)
_SIZES = (10_000, 30_000, 100_000, 300_000, 1_000_000)


def against_nystroem(folder: Path) -> dict[str, Any]:
    heading("ijcnn1 at rank 1000", "Model", "Seconds", "Speed-up", "Test accuracy")
    data, results = CASES["ijcnn1"].load(folder), {}
    peer = make_pipeline(Nystroem(gamma=2, n_components=1000, random_state=0), svm.LinearSVC(loss="hinge", C=32))
    for name, model in {"`Nystroem` + `LinearSVC`": peer, "`LowRankSVC`": LowRankSVC(C=32, gamma=2, rank=1000)}.items():
        with warnings.catch_warnings(action="ignore"):  # the peer stops at its iteration limit
            model.fit(data.X[:2000], data.y[:2000])
            seconds = timed(partial(model.fit, data.X, data.y))[0]
        results[name] = {"seconds": seconds, "score": model.score(data.X_test, data.y_test)}
        row(name, seconds, times(next(iter(results.values()))["seconds"] / seconds), f"{results[name]['score']:.4f}")
    return results


def noisy_rule(X: Any) -> Any:
    """A curved boundary. The last term, which no smooth kernel can follow, serves as noise."""
    return X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + 0.5 * np.sin(1000 * X[:, 4]) > 0


def _fit_many(count: int) -> dict[str, float]:
    X = np.random.default_rng(0).normal(size=(count, 20))
    model, y = LowRankSVC(rank=512, cache_size=200), noisy_rule(X)
    model.fit(X[:20_000], y[:20_000])
    reset_peak_memory()
    seconds = timed(partial(model.fit, X, y))[0]
    assert model.certificate_.optimal
    return {"seconds": seconds, "steps": model.n_iter_, "peak": peak_megabytes()}


def growth() -> dict[str, Any]:
    heading("20 columns at rank 512, `cache_size=200`", "Rows", "Seconds", "Newton steps", "Peak MB")
    results = {f"{count:,}": in_fresh_process(_fit_many, count) for count in (200_000, 2_000_000)}
    for count, result in results.items():
        row(count, *result.values())
    few, many = results.values()
    row("ratio", *(times(many[name] / few[name]) for name in few))
    return results


def by_rank(folder: Path) -> dict[str, Any]:
    heading("Accuracy and time against rank", "Data", "Rank", "Seconds", "Test accuracy", "Kernel missed")
    results = {}
    for name in ("covtype", "mnist"):
        data, parameters = CASES[name].load(folder), CASES[name].parameters
        for rank in (*_RANKS, "exact"):
            model = SVC(**parameters) if rank == "exact" else LowRankSVC(rank=rank, **parameters)
            started = time.perf_counter()
            certificate = model.fit(data.X, data.y).certificate_
            seconds, score = time.perf_counter() - started, model.score(data.X_test, data.y_test)
            assert certificate.optimal
            results[f"{name}, {rank}"] = {"seconds": seconds, "score": score}
            row(name, rank, seconds, f"{score:.4f}", f"{certificate.approximation_error or 0:.0%}")
    return results


def against_exact() -> dict[str, Any]:
    columns = ("`SVC`, s", "Support vectors", "Accuracy", "`LowRankSVC`, s", "Accuracy", "Speed-up")
    heading("From what size low rank pays", "Rows", *columns)
    X = np.random.default_rng(0).normal(size=(_SIZES[-1] + 50_000, 8))
    y, test, results = noisy_rule(X), slice(_SIZES[-1], None), {}
    for count in _SIZES:
        own = results[count] = {}
        for name, model in (("exact", SVC()), ("low rank", LowRankSVC())):
            model.fit(X[:5000], y[:5000])
            seconds = timed(partial(model.fit, X[:count], y[:count]))[0]
            assert model.certificate_.optimal
            own[name] = {"seconds": seconds, "vectors": len(model.support_), "score": model.score(X[test], y[test])}
        exact, low = own.values()
        figures = (
            exact["seconds"],
            f"{exact['vectors']:,}",
            f"{exact['score']:.4f}",
            low["seconds"],
            f"{low['score']:.4f}",
        )
        row(f"{count:,}", *figures, times(exact["seconds"] / low["seconds"]))
    return results


def run(options: Namespace) -> dict[str, Any]:
    results = {"ijcnn1": against_nystroem(options.data), "growth": growth(), "ranks": by_rank(options.data)}
    return results | {"sizes": against_exact()}

"""AutoSVC and AutoSVR against boosted trees at their defaults, on raw tables; and what composed kernels cost."""

import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble

import widemargin
from widemargin.kernels import RBF, Laplacian

from .cases import CASES, load
from .measure import heading, in_fresh_process, peak_megabytes, reset_peak_memory, row, timed, times

MOST_TRAINING_ROWS, LARGE_ROWS = 3000, 50_000


def split(path: Path, seed: int) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame, np.ndarray]:
    """Seed 0 keeps the file's order. A numeric target is standardised, and text columns are declared categories."""
    table = pd.read_csv(path)
    table = table.sample(frac=1, random_state=seed) if seed else table
    y, cut = table.pop("target").to_numpy(), min(MOST_TRAINING_ROWS, 2 * len(table) // 3)
    y = (y - y[:cut].mean()) / y[:cut].std() if y.dtype.kind in "if" else y.astype(str)
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))
    return table[:cut], y[:cut], table[cut:], y[cut:]


def auto(X: pd.DataFrame, y: np.ndarray, Z: pd.DataFrame) -> np.ndarray:
    return (widemargin.AutoSVR if y.dtype.kind == "f" else widemargin.AutoSVC)(random_state=0).fit(X, y).predict(Z)


def catboost(X: pd.DataFrame, y: np.ndarray, Z: pd.DataFrame) -> np.ndarray:
    from catboost import CatBoostClassifier, CatBoostRegressor

    categories = list(X.select_dtypes("category"))
    # It refuses a gap among categories.
    X, Z = (part.assign(**{name: part[name].astype(object).fillna("?") for name in categories}) for part in (X, Z))
    kind = CatBoostRegressor if y.dtype.kind == "f" else CatBoostClassifier
    return kind(cat_features=categories, verbose=0, allow_writing_files=False).fit(X, y).predict(Z).ravel()


def histogram_boosting(X: pd.DataFrame, y: np.ndarray, Z: pd.DataFrame) -> np.ndarray:
    kind = ensemble.HistGradientBoostingRegressor if y.dtype.kind == "f" else ensemble.HistGradientBoostingClassifier
    kept = X.columns[X.notna().any()]  # it refuses an empty column
    return kind(random_state=0).fit(X[kept], y).predict(Z[kept])


def measure(entrant: Any, path: Path, seeds: int) -> tuple[float, float]:
    """The geometric means of the error, and of the seconds to fit and predict."""
    found = []
    for X, y, Z, truth in (split(path, seed) for seed in range(seeds)):
        started = time.perf_counter()
        predicted = entrant(X, y, Z)
        seconds = time.perf_counter() - started
        if y.dtype.kind == "f":
            found.append((float(np.sqrt(np.mean((predicted - truth) ** 2))), seconds))
        else:
            found.append(((np.count_nonzero(predicted != truth) + 1) / len(truth), seconds))
    errors, seconds = zip(*found, strict=True)
    return geometric_mean(errors), geometric_mean(seconds)


def large_fit(folder: Path, name: str) -> tuple[float, float, float, str]:
    data = replace(CASES[name], scaling=None).load(folder)
    widemargin.AutoSVC().fit(data.X[:2000], data.y[:2000])
    rows = np.random.default_rng(0).permutation(len(data.y))[:LARGE_ROWS]
    reset_peak_memory()
    seconds, model = timed(lambda: widemargin.AutoSVC(random_state=0).fit(data.X[rows], data.y[rows]))
    return seconds, peak_megabytes(), model.score(data.X_test, data.y_test), str(model.certificate_.status)


def run(options: Namespace) -> dict[str, Any]:
    paths = sorted(path for path in (options.data / "accuracy").iterdir() if (options.only or "") in path.name)
    results: dict[str, Any] = {}
    columns = ("Error", "Over CatBoost's", "Over `HistGradientBoosting`'s", "Seconds", "Over CatBoost's")
    heading("`AutoSVC` and `AutoSVR` against boosted trees", "Table", *columns)
    ratios = []
    for path in paths:
        auto(*split(path, 0)[:3])  # so that no compilation is timed
        ours, cat, histogram = (measure(each, path, options.splits) for each in (auto, catboost, histogram_boosting))
        name = path.name.split(".")[0]
        results[name] = {"widemargin": ours, "catboost": cat, "histogram": histogram}
        ratios.append((ours[0] / cat[0], ours[0] / histogram[0], ours[1] / cat[1]))
        row(name, ours[0], f"{ratios[-1][0]:.2f}", f"{ratios[-1][1]:.2f}", f"{ours[1]:.2f}", f"{ratios[-1][2]:.2f}")
    means = [f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True)]
    row("Geometric mean", "", *means[:2], "", *means[2:])
    if options.only is None:
        heading(f"`AutoSVC` on {LARGE_ROWS:,} rows", "Data", "Seconds", "Peak memory, MB", "Test score", "Status")
        for name in ("cod-rna", "covtype"):
            results[f"{name}, large"] = in_fresh_process(large_fit, options.data, name)
            row(name, *results[f"{name}, large"])
        heading("A sum of two kernels on cod-rna", "Kernel", "Seconds", "Over one RBF's")
        data, gamma = load(options.data, "cod-rna", "z"), 0.125
        for name, kernel in (("RBF", RBF(gamma)), ("RBF + Laplacian", 0.5 * RBF(gamma) + 0.5 * Laplacian(gamma))):
            results[name] = timed(lambda kernel=kernel: widemargin.SVC(C=8, kernel=kernel).fit(data.X, data.y))[0]
            row(name, results[name], times(results[name] / results["RBF"]))
    return results

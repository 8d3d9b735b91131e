"""Grid searches: SVCCV against GridSearchCV, on two threads and on one."""

import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets, svm
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import minmax_scale

import widemargin

from .anatomy import seconds_in_compiled_code
from .cases import load
from .measure import heading, mean_ratio, row, timed, times

CS, GAMMAS = 2.0 ** np.arange(-5, 16, 2), 2.0 ** np.arange(-15, 4, 2)
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def cases(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    yield "wine", *datasets.load_wine(return_X_y=True)
    for name, count in (("svmguide1", None), ("magic", 1500), ("letter", 1500)):
        data = load(folder, name)
        rows = np.random.default_rng(0).permutation(len(data.y))[:count]
        yield name if count is None else f"{name}, {count:,} rows", data.X[rows], data.y[rows]


def share_outside_compiled_code(search: Any, X: np.ndarray, y: np.ndarray) -> float:
    """NumPy's and LAPACK's loops count as outside."""
    with seconds_in_compiled_code() as inside:
        started = time.perf_counter()
        search.fit(X, y)
        return 1 - sum(inside) / (time.perf_counter() - started)


def run(options: Namespace) -> dict[str, dict[str, float]]:
    results = {}
    columns = (
        "`SVCCV`, s",
        "`GridSearchCV`, s",
        "Speed-up",
        "Best scores",
        "Two threads over one",
        "Outside compiled code",
    )
    heading("Five-fold searches on an 11 x 10 grid", "Case", *columns)
    for name, X, y in cases(options.data):
        if options.only is not None and options.only not in name:
            continue
        X = minmax_scale(X, (-1, 1))
        ours, alone = (widemargin.SVCCV(Cs=CS, gammas=GAMMAS, cv=FOLDS, n_jobs=count) for count in (2, 1))
        theirs = GridSearchCV(svm.SVC(), {"C": CS, "gamma": GAMMAS}, cv=FOLDS, n_jobs=2)
        seconds = {}
        for entrant, search in (("ours", ours), ("alone", alone), ("theirs", theirs)):
            search.fit(X[::5], y[::5])
            seconds[entrant] = timed(partial(search.fit, X, y))[0]
        found = results[name] = seconds | {"outside": share_outside_compiled_code(alone, X, y)}
        speed_up, threads = times(found["theirs"] / found["ours"]), times(found["alone"] / found["ours"])
        scores = f"{ours.best_score_:.4f}, {theirs.best_score_:.4f}"
        row(name, found["ours"], found["theirs"], speed_up, scores, threads, f"{found['outside']:.0%}")
    row("Geometric mean", "", "", mean_ratio(found["theirs"] / found["ours"] for found in results.values()), "", "", "")
    return results

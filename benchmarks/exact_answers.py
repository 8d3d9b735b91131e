"""Leave-one-out against scikit-learn's refits."""

import time
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn import svm

import widemargin

from .cases import CASES, Case
from .measure import heading, row, timed, times

ROWS, REFITTED_ROWS = 2000, 40
LEFT_OUT_CASES = {
    "svmguide1": Case("svmguide1", {"C": 2, "gamma": 2}, scaling="range"),
    "magic": replace(CASES["magic-stiff"], parameters={"C": 10, "gamma": 0.1}),
    "magic-stiff": CASES["magic-stiff"],
    "cod-rna": CASES["cod-rna"],
    "cadata": CASES["cadata"],
}


def refitted_score(model: Any, X: np.ndarray, y: np.ndarray, left_out: int) -> float:
    model.fit(np.delete(X, left_out, axis=0), np.delete(y, left_out))
    return getattr(model, "decision_function", model.predict)(X[left_out : left_out + 1])[0]


def leave_one_out(folder: Path) -> dict[str, Any]:
    columns = ("Support vectors", "Fit and `leave_one_out`, s", "scikit-learn's refits, s", "Speed-up", "Largest error")
    heading(f"Leave-one-out on {ROWS:,} rows", "Data", *columns)
    results, rng = {}, np.random.default_rng(0)
    for name, case in LEFT_OUT_CASES.items():
        data = case.load(folder)
        rows = rng.permutation(len(data.y))[:ROWS]
        X, y, model = data.X[rows], data.y[rows], getattr(widemargin, case.estimator)(**case.parameters)

        def ours(model: Any = model, X: np.ndarray = X, y: np.ndarray = y) -> np.ndarray:
            return widemargin.leave_one_out(model.fit(X, y), X, y).scores

        scores, seconds = ours(), timed(ours)[0]
        refit = partial(refitted_score, X=X, y=y)
        theirs = getattr(svm, case.estimator)
        with Parallel(2, "threading") as parallel:
            started = time.perf_counter()
            parallel(delayed(refit)(theirs(**case.parameters), left_out=k) for k in range(REFITTED_ROWS))
            refits = (time.perf_counter() - started) * ROWS / REFITTED_ROWS
        checked, exact = rng.choice(model.support_, 10), type(model)(**case.parameters, tol=1e-8)
        error = max(abs(refit(exact, left_out=k) - scores[k]) for k in checked)
        results[name] = {"ours": seconds, "theirs": refits, "error": error}
        row(name, len(model.support_), seconds, refits, times(refits / seconds), f"{error:.0e}")
    return results


def run(options: Namespace) -> dict[str, Any]:
    parts = {"leave-one-out": leave_one_out}
    return {name: part(options.data) for name, part in parts.items() if (options.only or "") in name}

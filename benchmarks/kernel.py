"""Kernel machines against scikit-learn and scikit-learn-intelex: time, memory, and true optimality."""

import logging
import sys
import time
import warnings
from argparse import Namespace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import accuracy_score, r2_score

from .anatomy import PHASES, floor_seconds, least_values, serial_share_and_speedup, watched
from .cases import CASES, GROUPS, Case
from .measure import heading, in_fresh_process, mean_ratio, peak_megabytes, reset_peak_memory, row, timed, times
from .truth import true_gap_and_dual

ENTRANTS = ("widemargin", "scikit-learn", "intelex-64", "intelex-32")
_MODULES = {"widemargin": "widemargin", "scikit-learn": "sklearn.svm"}
TOL = 1e-3
PREDICTED_ROWS = 16_000
MANY_CORES = 16


def measure(folder: Path, name: str, entrant: str) -> dict[str, float]:
    warnings.simplefilter("ignore", FutureWarning)
    logging.disable(logging.WARNING)
    case = CASES[name]
    data = case.load(folder)
    dtype = np.float32 if entrant == "intelex-32" else np.float64
    X, y = data.X.astype(dtype, copy=False), data.y
    X_test, y_test = data.X_test[:PREDICTED_ROWS].astype(dtype), data.y_test[:PREDICTED_ROWS]
    del data
    estimator = getattr(import_module(_MODULES.get(entrant, "sklearnex.svm")), case.estimator)
    parameters = {"tol": TOL, "cache_size": 2000, **case.parameters}
    sample = np.random.default_rng(0).permutation(len(y))[:2500]
    estimator(**parameters).fit(X[sample], y[sample]).predict(X_test[:100])

    reset_peak_memory()
    fit_seconds, model = timed(lambda: estimator(**parameters).fit(X, y))
    peak = peak_megabytes()
    predict_seconds, predicted = timed(lambda: model.predict(X_test))
    gap, dual = true_gap_and_dual(model, X if dtype == np.float64 else case.load(folder).X, y)
    if case.estimator == "OneClassSVM":
        y_test = np.ones(len(y_test))  # so its score is the share of inliers
    score = (r2_score if case.estimator.endswith("SVR") else accuracy_score)(y_test, predicted)
    found = {"fit": fit_seconds, "predict": predict_seconds, "peak": peak, "gap": gap, "dual": dual, "score": score}
    return found | (dissect(model, X, y) if entrant == "widemargin" else {})


def dissect(model: Any, X: Any, y: np.ndarray) -> dict[str, float]:
    least = least_values(model, y)
    with watched() as totals:

        def fit_alone() -> None:
            totals.clear()
            started = time.perf_counter()
            model.set_params(n_jobs=1).fit(X, y)
            totals["whole"] = time.perf_counter() - started

        alone = timed(fit_alone)[0]
    data = (X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes) / 2**20
    shares = {phase: totals[phase] / totals["whole"] for phase in PHASES}
    sizes = {"least": least, "values": totals["values"], "allowed": data + model.cache_size + 400}
    serial, predicted = serial_share_and_speedup(lambda: model.set_params(n_jobs=MANY_CORES).fit(X, y))
    threads = {"alone": alone, "serial": serial, "predicted": predicted}
    return {"floor": floor_seconds(least, X), **threads, **sizes, **shares}


def speedup(entrants: dict[str, dict[str, float]], what: str) -> float:
    """Against the fastest peer, even one that missed its tolerance. Our time counts only if we did not."""
    peers = [result[what] for name, result in entrants.items() if name != "widemargin"]
    ours = entrants.get("widemargin")
    return min(peers) / ours[what] if peers and ours and ours["gap"] <= TOL else 0.0


def takes_part(entrant: str, case: Case) -> bool:
    if case.is_long:
        return entrant in ("widemargin", "intelex-32")
    return not (entrant.startswith("intelex") and case.estimator == "OneClassSVM")  # which it does not have


def run(options: Namespace) -> dict[str, Any]:
    names = options.cases or [name for name, case in CASES.items() if not case.is_long]
    entrants = [name for name in options.entrants if name in _MODULES or find_spec("sklearnex")]
    results: dict[str, Any] = {}
    for name in names:
        results[name] = {}
        for entrant in entrants:
            if takes_part(entrant, CASES[name]):
                results[name][entrant] = in_fresh_process(measure, options.data, name, entrant)
                print(name, entrant, results[name][entrant], file=sys.stderr)
    for title, group in GROUPS.items():
        if own := {name: results[name] for name in group if name in results}:
            print(f"\n## {title}")
            report(own, entrants)
    return results


def report(results: dict[str, Any], entrants: list[str]) -> None:
    def cells(result: dict[str, Any], form: str) -> list[str]:
        return [form.format(**result[entrant]) if entrant in result else "not run" for entrant in entrants]

    for what, title in (("fit", "Fit, in seconds"), ("predict", "Predict, in seconds")):
        heading(title, "Case", *entrants, "Against the fastest peer")
        for name, result in results.items():
            row(name, *cells(result, f"{{{what}:.3g}}"), times(speedup(result, what)))
        row("Geometric mean", *[""] * len(entrants), mean_ratio(speedup(r, what) for r in results.values()))
    for title, form in (
        ("True KKT gap, and dual objective", "{gap:.2g}, {dual:.8g}"),
        ("Test score, and peak memory in MB", "{score:.4f}, {peak:.0f}"),
    ):
        heading(title, "Case", *entrants)
        for name, result in results.items():
            row(name, *cells(result, form))
    if "widemargin" in entrants:
        report_anatomy({name: result["widemargin"] for name, result in results.items()})


def report_anatomy(results: dict[str, dict[str, float]]) -> None:
    columns = ("Floor, s", "Fit over floor", "Values, millions", "Over the least", "MB allowed")
    heading("The floor", "Case", *columns)
    for name, ours in results.items():
        floor, values = (ours["floor"], times(ours["fit"] / ours["floor"])), ours["values"]
        row(name, *floor, values / 1e6, times(values / ours["least"]), f"{ours['allowed']:,.0f}")
    columns = ("One thread, s", "Speed-up from threads", "Serial share", f"Predicted on {MANY_CORES} cores")
    heading("Threads, and the time on one", "Case", *columns, *map(str.capitalize, PHASES))
    for name, ours in results.items():
        threads = (times(ours["alone"] / ours["fit"]), f"{ours['serial']:.0%}", times(ours["predicted"]))
        row(name, ours["alone"], *threads, *(f"{ours[phase]:.0%}" for phase in PHASES))

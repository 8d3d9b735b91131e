"""A sweep's scores as GridSearchCV's `cv_results_`, and the warnings about them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from .._core.arrays import Floats, Mask
from .sweep import Sweep


def _first_cause(sweep: Sweep) -> str:
    return sweep.failures[min(sweep.failures)] if sweep.failures else "The scorer returned NaN."


def _usable_folds(sweep: Sweep) -> Mask:
    """A fold on which nothing can be scored says nothing about any candidate, so it must not void them all."""
    is_void = np.isnan(sweep.scores).all(axis=(0, 1)) & sweep.is_done.any(axis=(0, 1))
    if is_void.all():
        raise ValueError(f"No candidate could be scored on any fold. {_first_cause(sweep)}")
    return ~is_void


def tabulate(sweep: Sweep, Cs: Floats, gammas: Floats) -> dict[str, Any]:
    """Candidates are in GridSearchCV's order: gamma varies fastest."""
    kernels: list[dict[str, float]] = [{"gamma": gamma} for gamma in gammas.tolist()] or [{}]
    candidates = [{"C": C, **kernel} for C in Cs.tolist() for kernel in kernels]
    results: dict[str, Any] = {}
    for name, seconds in (("fit_time", sweep.fit_times), ("score_time", sweep.score_times)):
        results[f"mean_{name}"], results[f"std_{name}"] = seconds.mean(axis=2).ravel(), seconds.std(axis=2).ravel()
    for name in candidates[0]:
        results[f"param_{name}"] = np.ma.MaskedArray([candidate[name] for candidate in candidates], mask=False)
    results["params"] = candidates
    scores = sweep.scores.reshape(len(candidates), -1)
    for split, column in enumerate(scores.T):
        results[f"split{split}_test_score"] = column.copy()
    usable = np.ascontiguousarray(scores[:, _usable_folds(sweep)])
    with np.errstate(invalid="ignore"):
        means = results["mean_test_score"] = usable.mean(axis=1)
        results["std_test_score"] = usable.std(axis=1)
    # Equal scores share the best of their ranks, and NaN sorts last.
    results["rank_test_score"] = (np.sort(-means).searchsorted(-means) + 1).astype(np.int32)
    return results


def best_candidate(results: dict[str, Any], sweep: Sweep) -> int:
    if not np.isnan(results["mean_test_score"]).all():
        return int(results["rank_test_score"].argmin())
    if sweep.is_done.all():
        raise ValueError(f"No candidate could be scored on every fold. {_first_cause(sweep)}")
    lines, columns, _ = sweep.scores.shape
    return lines // 2 * columns + columns // 2


def search_warnings(
    results: dict[str, Any], sweep: Sweep, max_time: float | None
) -> Iterator[tuple[str, type[Warning]]]:
    fits, scored = sweep.scores.size, np.count_nonzero(~np.isnan(results["mean_test_score"]))
    if sweep.scorer.ignored_weights:
        yield "The scoring does not support sample_weight, so the scores are unweighted.", UserWarning
    if not sweep.is_done.all():
        choice = "the best of those was refitted" if scored else "the middle of the grid was fitted, untested"
        yield (
            f"The search ended early (max_time={max_time}), with {scored} of {len(results['params'])} candidates "
            f"scored; {choice}. Raise max_time, or try fewer values.",
            ConvergenceWarning,
        )
    if missing := np.count_nonzero(np.isnan(sweep.scores) & sweep.is_done):
        void = np.flatnonzero(~_usable_folds(sweep)).tolist()
        effect = f" The means leave out the folds {void}, where nothing could be scored." if void else ""
        yield f"{missing} of {fits} fits have the score NaN.{effect} {_first_cause(sweep)}", FitFailedWarning
    if unsolved := np.count_nonzero(sweep.is_unsolved):
        yield (
            f"{unsolved} of the search's {fits} fits were scored short of their optimum. "
            "Scale the data, try smaller Cs, or raise max_iter or tol.",
            ConvergenceWarning,
        )

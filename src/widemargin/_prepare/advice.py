"""Advice about the decision, not the solver: a rare class that is missed, the grid's edge, a column that tells all."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Array, Floats
from .._core.text import printable
from .encoders import as_days, as_floats
from .model import PreparedModel, Tuning
from .scoring import percent
from .spelling import keys_of

# A class is rare below this part of an even share.
_RARE, _POOR_RECALL, _FEWEST_OF_A_CLASS = 0.4, 0.5, 10
_STEP_PAST_THE_GRID = 4.0
_ALMOST_PERFECT, _FEWEST_ROWS, _MOST_ROWS, _MOST_NAMED = 0.98, 60, 2000, 3


def advise_on_decision(model: PreparedModel, frame: Any, y: Array | None, seed: int) -> list[str]:
    """`frame` and `y` are training rows in memory."""
    if y is None:
        return []
    edges = _grid_edges(model.tuning) if model.tuning else ()
    return [printable(text) for text in (*_telling_columns(model, frame, y, seed), *_missed_class(model), *edges)]


def _missed_class(model: PreparedModel) -> Iterator[str]:
    if model.task != "classification" or model.assessment is None or model._goal.has_demand:
        return
    classes, rows = model.assessment["classes"], model.assessment["rows"]
    rare = [line for line in classes if _FEWEST_OF_A_CLASS <= line["rows"] < _RARE * rows / len(classes)]
    if not (missed := [line for line in rare if line["recall"] is not None and line["recall"] < _POOR_RECALL]):
        return
    worst = min(missed, key=lambda line: line["recall"])
    if len(model.target.labels) == 2:
        flags = f"--positive {shlex.quote(worst['label'])} --min-recall 0.8"
    elif model.estimator.get_params().get("class_weight") is None:
        flags = "--balanced"
    else:
        return
    yield (
        f"The class '{worst['label']}' is rare ({percent(worst['rows'] / rows)} of the rows) and the model finds only "
        f"{percent(worst['recall'])} of it: to find more, at the price of more false alarms, try {flags}."
    )


def _grid_edges(tuning: Tuning) -> Iterator[str]:
    """Only where the score still rises toward the edge, by more than its standard error."""
    scores = np.nan_to_num(tuning.cv_results_["mean_test_score"], nan=-np.inf)
    noise = tuning.cv_results_["std_test_score"][scores.argmax()] / np.sqrt(tuning.folds)
    searched = sum(len(set(tuning.cv_results_[f"param_{name}"])) > 1 for name in tuning.best_params_)
    # With its only parameter set, --tune would have nothing to search.
    ending = " in place of --tune" if searched == 1 else ""
    for name, best in tuning.best_params_.items():
        values = tuning.cv_results_[f"param_{name}"]
        is_largest, others = best == values.max(), scores[values != best]
        # The largest nu tried is near the largest that is feasible.
        is_open = best == values.min() or (is_largest and name != "nu")
        if is_open and len(others) and noise < scores.max() - others.max() < np.inf:
            flag = {"C": "-C ", "gamma": "--gamma ", "nu": "--set nu="}[name]
            further = best * _STEP_PAST_THE_GRID if is_largest else best / _STEP_PAST_THE_GRID
            yield (
                f"The best {name}, {best:.4g}, is the {'largest' if is_largest else 'smallest'} that --tune tried, and "
                f"the score was still rising: try {flag}{further:.4g}{ending}."
            )


def _telling_columns(model: PreparedModel, frame: Any, y: Array, seed: int) -> Iterator[str]:
    """Half of a sample is predicted from the other half, by the nearest value in one column."""
    if len(model.schema) < 2 or len(y) < _FEWEST_ROWS:
        return
    rows = np.random.default_rng(seed).permutation(len(y))[:_MOST_ROWS]
    frame, is_regression, half = frame.iloc[rows], model.task == "regression", len(rows) // 2
    y = np.asarray(model.target.encode(y[rows])) if is_regression else pd.factorize(y[rows])[0]
    known, actual = y[:half], y[half:]
    if not np.ptp(actual):
        return
    telling = []
    for name, kind in model.schema.items():
        values = _as_numbers(frame[name], kind)
        predicted = known[_nearest(values[:half], values[half:])]
        if is_regression:
            score = 1 - np.square(actual - predicted).mean() / actual.var()
        else:
            sizes = np.bincount(actual)
            score = (np.bincount(actual, actual == predicted)[sizes > 0] / sizes[sizes > 0]).mean()
        if score >= _ALMOST_PERFECT:
            telling.append(name)
    for name in telling[:_MOST_NAMED]:
        yield (
            f"The column '{name}' alone predicts '{model.target.name}' almost perfectly: if it will not be known when "
            f"you predict, try --ignore {shlex.quote(name)}"
            + (
                f", or --group {shlex.quote(name)} if new rows bring new values."
                if model.roles[name] == "category"
                else "."
            )
        )


def _as_numbers(column: Any, kind: str) -> Floats:
    """A gap is a value of its own, below the others."""
    if kind == "text":
        return pd.factorize(keys_of(column))[0].astype(float)
    return np.nan_to_num(as_days(column) if kind == "date" else as_floats(column), nan=-1e300)


def _nearest(known: Floats, values: Floats) -> Any:
    distinct, firsts = np.unique(known, return_index=True)
    return firsts[(distinct[:-1] / 2 + distinct[1:] / 2).searchsorted(values)]

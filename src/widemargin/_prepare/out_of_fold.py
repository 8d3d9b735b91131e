"""What is chosen on out-of-fold scores once the parameters are known: the threshold, and Platt's sigmoids."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from .._core.arrays import Array, Floats, Indices, Samples, bounds_of
from .._inspection.families import unwrap
from .._kernel_svm.calibration import fit_sigmoids
from .._models.pairs import first_class_sign
from .curves import Ranking
from .goal import Goal
from .scoring import percent
from .structure import Split

# The precision of fewer rows than this is luck.
_FEWEST_FLAGGED = 10


def fold_models(
    estimator: Any, X: Samples, y: Array, weights: Floats | None, splits: list[Split]
) -> Iterator[tuple[Any, Indices]]:
    """Each fold's fitted copy, which gives a score for each pair and no probabilities, and its held-out rows."""
    settings = {"probability": False, "decision_function_shape": "ovo", "break_ties": False, "verbose": False}
    trial = clone(estimator).set_params(**{name: settings[name] for name in settings.keys() & estimator.get_params()})
    for train, test in splits:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the last fit warns for them all
            model = clone(trial).fit(X[train], y[train], None if weights is None else weights[train])
        yield model, test


def with_threshold(goal: Goal, fitted: Any, X: Samples, y: Array, weights: Floats | None, splits: list[Split]) -> Goal:
    """The goal, with the threshold that meets its demand. There are two classes."""
    estimator, X = unwrap(fitted, X)
    scores = np.concatenate(
        [model.decision_function(X[test]) for model, test in fold_models(estimator, X, y, weights, splits)]
    )
    rows = np.concatenate([test for _, test in splits])
    scores = scores if estimator.classes_[1] == goal.positive else -scores
    ranking = Ranking.of(y[rows] == goal.positive, scores, np.ones(len(rows)) if weights is None else weights[rows])
    if ranking is None:
        raise ValueError(
            f"No threshold can be chosen: the rows that the folds score are all {goal.positive!r}, or none is. "
            "Add rows of the rarer class."
        )
    return meet_demand(goal, ranking)


def meet_demand(goal: Goal, ranking: Ranking) -> Goal:
    """The best precision at the least recall or, if only a precision is asked for, the best recall at that."""
    recall, precision = ranking.recall, ranking.precision
    is_open = recall >= (goal.min_recall or 0.0)
    if goal.min_precision is not None:
        is_open &= (ranking.rows >= min(_FEWEST_FLAGGED, ranking.rows[-1] // 10)) & (recall > 0)
    is_met = is_open & (precision >= (goal.min_precision or 0.0))
    # Of equal precisions, the last has the most recall.
    best = int(np.argsort(np.where(is_open, precision, -1), kind="stable")[-1])
    if not is_met.any():
        raise ValueError(
            f"{goal.demand} cannot be met for {goal.positive!r}. The best precision in cross-validation is "
            f"{percent(precision[best])}, at a recall of {percent(recall[best])}. Try --min-precision "
            f"{math.floor(100 * precision[best]) / 100:g} or less, or a better model, with --tune or --model auto."
        )
    if goal.min_recall is None:
        best = int(np.argmax(np.where(is_met, recall, -1)))
    # Halfway to the next score down, so that rounding moves no row across.
    threshold = float(ranking.thresholds[best : best + 2].mean())
    return replace(goal, threshold=threshold, cv_recall=float(recall[best]), cv_precision=float(precision[best]))


def calibrate_on(fitted: Any, X: Samples, y: Array, weights: Floats | None, splits: list[Split]) -> None:
    """Give probabilities to an SVM that was fitted without them, from these folds in place of its own random ones."""
    estimator, X = unwrap(fitted, X)
    pairs: dict[Any, list[tuple[Any, Any]]] = {pair: [] for pair in combinations(estimator.classes_.tolist(), 2)}
    weights_of = np.ones(len(y)) if weights is None else weights
    for model, test in fold_models(estimator, X, y, weights, splits):
        test = test[weights_of[test] > 0]
        by_pair = first_class_sign(len(model.classes_)) * model.decision_function(X[test]).reshape(len(test), -1)
        for pair, column in zip(combinations(model.classes_.tolist(), 2), by_pair.T, strict=True):
            if (is_own := np.isin(y[test], pair)).any():
                pairs[pair].append((test[is_own], column[is_own]))
    if unscored := [pair for pair, parts in pairs.items() if not parts]:
        raise ValueError(
            f"--probability cannot be calibrated: no fold both learns and scores {unscored[0][0]!r} against "
            f"{unscored[0][1]!r}. Add rows of them in other groups or times, or leave --probability out."
        )
    rows, scores = (np.concatenate([part[k] for parts in pairs.values() for part in parts]) for k in (0, 1))
    sizes = np.array([sum(len(own) for own, _ in parts) for parts in pairs.values()])
    signs = np.where(y[rows] == np.repeat([first for first, _ in pairs], sizes), 1.0, -1.0)
    estimator.probA_, estimator.probB_ = np.empty(len(pairs)), np.empty(len(pairs))
    fit_sigmoids(scores, signs, weights_of[rows], bounds_of(sizes), estimator.probA_, estimator.probB_)
    estimator.probability = fitted.probability = True

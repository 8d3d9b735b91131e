"""What `--tune` does for each estimator."""

from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV

from .._core.arrays import Array, Floats, Samples, squared_lengths
from .._estimators.svc import SVC
from .._estimators.svr import SVR
from .._models.intervals import Residuals
from .._tuning.svc_cv import SVCCV
from .._tuning.svr_cv import SVRCV
from ..kernels._choice import has_free_gamma
from .goal import Goal
from .model import Tuning
from .out_of_fold import fold_models
from .scorers import scorable, scorer_for, scoring_name, searched_metric
from .splitting import sample
from .structure import RowStructure

# These share their work across the grid. Any other estimator is searched fit by fit.
_SEARCHES: dict[type, type] = {SVC: SVCCV, SVR: SVRCV}
_CS = 4.0 ** np.arange(-4, 4)
_NUS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7])
_GAMMA_FACTORS = 4.0 ** np.arange(-2, 3)


def searchable(estimator: Any, fixed: Collection[str]) -> list[str]:
    """The parameters to search: those that the estimator has and the user did not fix."""
    parameters = estimator.get_params()
    if "cv" in parameters:
        raise ValueError(f"{type(estimator).__name__} tunes itself, so leave --tune out.")
    names = [name for name in ("C", "nu") if name in parameters][:1]
    names += ["gamma"] * has_free_gamma(parameters.get("kernel"))
    if not (free := [name for name in names if name not in fixed]):
        cause = f"{' and '.join(names)} already set" if names else f"{type(estimator).__name__} has no C, nu or gamma"
        raise ValueError(f"--tune has nothing to search: {cause}.")
    return free


def tune(
    estimator: Any,
    X: Samples,
    y: Array,
    structure: RowStructure,
    goal: Goal,
    fixed: Collection[str],
    most_rows: int,
    seed: int,
    unit: float,
) -> tuple[Tuning, Residuals | None]:
    """What the search found and, for a regression, the out-of-fold residuals at its choice.

    Errors and residuals are in the target's units, of which `unit` make 1 in `y`.
    """
    names, has_classes = searchable(estimator, fixed), is_classifier(estimator)
    rows = sample(len(y), y if has_classes else None, most_rows, seed)
    X, y, structure = X[rows], y[rows], structure.take(rows)
    parameters, weights = estimator.get_params(), structure.fitting_weights
    is_balanced = parameters.get("class_weight") == "balanced"
    metric = searched_metric(goal) or ("r2" if not has_classes else "balanced-accuracy" if is_balanced else "accuracy")
    scoring = scorer_for(metric, goal.positive)
    splits = scorable(structure.folds(len(y), y if has_classes else None, seed, "--tune"), y, scoring)
    settings = {"probability": False, "decision_function_shape": "ovr"}
    trial = clone(estimator).set_params(**{name: settings[name] for name in settings.keys() & parameters})
    if type(estimator) in _SEARCHES and not any(isinstance(parameters[name], str) for name in {*fixed} & {"gamma"}):
        search = _SEARCHES[type(estimator)](cv=splits, scoring=scoring)
        search.set_params(**{name: value for name, value in trial.get_params().items() if name in search.get_params()})
        search.set_params(**{f"{name}s": [parameters[name]] for name in ("C", "gamma") if name in fixed})
    else:
        grids = {"C": _CS, "nu": feasible_nus(y, _NUS), "gamma": _GAMMA_FACTORS / (_spread(X) or 1.0)}
        search = GridSearchCV(trial, {name: grids[name] for name in names}, cv=splits, scoring=scoring, refit=False)
    found = _fitted(search, X, y, weights).cv_results_
    tried = [name for name in ("C", "nu", "gamma") if name in names or (name in fixed and f"param_{name}" in found)]
    kept = ["mean_test_score", "std_test_score", *(f"param_{name}" for name in tried)]
    best = {name: float(search.best_params_[name]) for name in tried}
    factor = unit if metric in ("mae", "rmse") else 1.0
    results = {key: np.array(found[key], float) * (factor if key.endswith("_score") else 1.0) for key in kept}
    tuning = Tuning(best, factor * float(search.best_score_), results, scoring_name(metric), len(splits), len(y))
    if has_classes:
        return tuning, None
    if isinstance(search, SVRCV):
        return tuning, search._residuals and search._residuals.times(unit)
    predictions = np.full(len(y), np.nan)
    for model, test in fold_models(trial.set_params(**best), X, y, weights, splits):
        predictions[test] = model.predict(X[test])
    return tuning, Residuals.of(y - predictions, np.ones(len(y)) if weights is None else weights).times(unit)


def _fitted(search: Any, X: Samples, y: Array, weights: Floats | None) -> Any:
    if weights is None:
        return search.fit(X, y)
    if not isinstance(search, GridSearchCV):
        return search.fit(X, y, weights)
    # Without routing, older releases of scikit-learn weight the fits and not the scores.
    with config_context(enable_metadata_routing=True):
        search.estimator.set_fit_request(sample_weight=True)
        if isinstance(search.scoring, str):
            search.scoring = get_scorer(search.scoring).set_score_request(sample_weight=True)
        return search.fit(X, y, sample_weight=weights)


def feasible_nus(y: Array, wanted: Any) -> Array:
    counts = np.unique(y, return_counts=True)[1]
    # A fold may be left with half of a small class.
    limit = counts.min() / (counts.min() + counts.max())
    return np.array([nu for nu in wanted if nu < limit] or [float(f"{0.9 * limit:.2g}")])


def _spread(X: Any) -> float:
    """The mean squared distance of a row from the mean row."""
    return max(0.0, float(squared_lengths(X).mean() - np.square(np.asarray(X.mean(axis=0))).sum()))

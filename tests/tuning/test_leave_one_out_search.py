"""Searches with `cv=LeaveOneOut()`, against the same folds given as a list."""

import warnings

import numpy as np
import pytest
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.model_selection import LeaveOneOut

import widemargin as wm
from widemargin._tuning.sweep import Sweep

RNG = np.random.default_rng(0)
THREE = np.arange(30) % 3
X, TWO = RNG.normal(size=(30, 2)) + THREE[:, None], np.minimum(THREE, 1)
VALUES, WEIGHTS = X[:, 0] + RNG.normal(size=30), np.r_[0, RNG.uniform(0.5, 2, 29)]
GRID = {"Cs": [8, 0.01, 1], "gammas": [0.1, 1], "tol": 1e-7}
# The first count is 0, and the closer fits predict below 0, where the Poisson deviance raises an error.
COUNTS = np.r_[0, np.maximum(0, np.rint(2 * X[1:, 0]))]


def of_scores(metric, **options):
    return metrics.make_scorer(metric, response_method="decision_function", **options)


def largest_shortfall(y, predicted):
    return -np.maximum(y - predicted, 0).max()


@pytest.mark.parametrize(
    ("search", "y", "weights", "needs_folds"),
    [
        (wm.SVCCV(), THREE, None, False),
        (wm.SVCCV(class_weight={0: 3}), THREE, WEIGHTS, False),
        (wm.SVCCV(scoring="f1_macro"), THREE, None, False),
        (wm.SVCCV(scoring="recall"), TWO, WEIGHTS, False),
        (wm.SVCCV(scoring=of_scores(lambda y, scores: np.abs(scores).min())), TWO, None, False),
        (wm.SVCCV(scoring=of_scores(metrics.top_k_accuracy_score, k=1, labels=[0, 1, 2])), THREE, None, False),
        (wm.SVRCV(scoring="neg_mean_squared_error"), VALUES, WEIGHTS, False),
        (wm.SVRCV(scoring="neg_root_mean_squared_error"), VALUES, None, False),
        (wm.SVRCV(scoring="neg_mean_absolute_error"), VALUES, None, False),
        (wm.SVRCV(scoring=metrics.make_scorer(metrics.max_error, greater_is_better=False)), VALUES, None, False),
        (wm.SVRCV(scoring=metrics.make_scorer(largest_shortfall)), VALUES, None, False),
        (wm.SVRCV(scoring="neg_mean_poisson_deviance"), COUNTS, None, False),
        (wm.SVRCV(scoring="neg_mean_poisson_deviance"), COUNTS + 0.01, None, False),
        (wm.SVCCV(class_weight="balanced"), TWO, None, True),
        (wm.SVCCV(), np.r_[7, THREE[1:]], None, True),
        (wm.SVCCV(scoring=lambda model, X, y: -len(model.support_)), TWO, None, True),
    ],
)
def test_results_and_keys_are_those_of_the_folds(search, y, weights, needs_folds, monkeypatch):
    with warnings.catch_warnings(action="ignore"):  # of metrics on one row, and of a fold without weight
        folds = type(search)(**search.get_params() | GRID | {"cv": list(LeaveOneOut().split(X))}).fit(X, y, weights)
        if not needs_folds:
            monkeypatch.delattr(Sweep, "_solve")
        search.set_params(cv=LeaveOneOut(), **GRID).fit(X, y, weights)
    assert list(search.cv_results_) == list(folds.cv_results_) and search.n_splits_ == 30
    for key in folds.cv_results_:
        if key.endswith("_test_score") and not key.startswith("rank"):
            np.testing.assert_allclose(search.cv_results_[key], folds.cv_results_[key], atol=1e-4, err_msg=key)
    assert search.best_params_ == folds.best_params_
    np.testing.assert_allclose(search.cv_scores_[1:], folds.cv_scores_[1:], atol=1e-4)


def test_a_scorer_that_one_row_leaves_undefined_scores_the_pooled_answers():
    for scoring, metric in (("roc_auc", metrics.roc_auc_score), ("average_precision", metrics.average_precision_score)):
        search = wm.SVCCV(cv=LeaveOneOut(), scoring=scoring, class_weight="balanced", **GRID).fit(X, TWO)
        assert search.best_score_ == pytest.approx(metric(TWO, wm.leave_one_out(search, X, TWO).scores))
    search = wm.SVRCV(cv=LeaveOneOut(), **GRID).fit(X, VALUES, WEIGHTS)
    left_out = wm.leave_one_out(search, X, VALUES, WEIGHTS).predictions
    np.testing.assert_allclose(search.cv_predictions_, left_out, atol=1e-5)
    assert search.best_score_ == pytest.approx(metrics.r2_score(VALUES, left_out, sample_weight=WEIGHTS), abs=1e-5)


def test_rounding_in_a_weighted_mean_does_not_make_one_row_seem_scorable():
    weights = np.full(30, 0.7)
    for shift in np.arange(12) / 7:
        search = wm.SVRCV(Cs=[1], gammas=[1], cv=LeaveOneOut(), scoring="explained_variance")
        search.fit(X, y := VALUES + shift, weights)
        assert search.best_score_ == pytest.approx(metrics.explained_variance_score(y, search.cv_predictions_))


def test_a_candidate_that_the_pooled_scorer_refuses_loses():
    def bounded_r2(y, predicted):
        if len(y) < 2 or predicted.std() > 0.5:
            raise ValueError("too wide")
        return metrics.r2_score(y, predicted)

    with pytest.warns(FitFailedWarning, match="too wide"):
        search = wm.SVRCV(cv=LeaveOneOut(), scoring=metrics.make_scorer(bounded_r2), **GRID).fit(X, VALUES)
    assert search.C_ == 0.01


def test_the_self_tuning_model_takes_it_too():
    model = wm.AutoSVR(cv=LeaveOneOut(), random_state=0).fit(X, VALUES)
    np.testing.assert_allclose(model.cv_predictions_, wm.leave_one_out(model, X, VALUES).predictions, atol=1e-4)


def test_out_of_time_it_warns():
    with pytest.warns(ConvergenceWarning):
        assert np.isnan(wm.SVCCV(cv=LeaveOneOut(), max_time=0).fit(X, TWO).cv_scores_).all()

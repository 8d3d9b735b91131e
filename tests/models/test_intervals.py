"""Prediction intervals: the half-width by hand, its coverage, and what keeps it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from stored_models import FIXTURES, INPUTS, TABLE, prepared

import widemargin as wm
from widemargin._models.intervals import Residuals


def noisy(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (count, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.standard_t(4, count)


def one_to(count, weights=1.0):
    errors = np.arange(count, 0, -1) * (-1.0) ** np.arange(count)
    return Residuals.of(errors, np.broadcast_to(weights, count)[::-1])


@pytest.mark.parametrize("weight", [1.0, 0.1, 1e-300, 1e308])
@pytest.mark.parametrize(
    ("count", "coverage", "rank"), [(9, 0.9, 9), (19, 0.9, 18), (20, 0.9, 19), (99, 0.07, 7), (1, 0.5, 1), (5, 0.01, 1)]
)
def test_the_half_width_is_the_residual_of_the_conformal_rank(count, coverage, rank, weight):
    assert one_to(count, weight).half_width(coverage) == rank


def test_weights_move_the_half_width():
    assert one_to(4, [2.6, 0.6, 0.4, 0.4]).half_width(0.5) == 1
    assert one_to(4, [0.4, 0.4, 0.6, 2.6]).half_width(0.5) == 4


@pytest.mark.parametrize(("coverage", "needed"), [(0.75, 3), (0.8, 4), (0.9, 9), (0.95, 19), (0.97, 33), (0.999, 999)])
def test_too_few_rows_is_an_error_that_says_how_many_are_enough(coverage, needed):
    assert one_to(needed).half_width(coverage) == needed
    with pytest.raises(ValueError, match=f"coverage={coverage} needs at least {needed} .* scored {needed - 1}"):
        one_to(needed - 1).half_width(coverage)


@pytest.mark.parametrize("coverage", [0, 1, 90, -0.1, np.nan, True, "0.9", None, [0.9]])
def test_a_bad_coverage_is_named(coverage):
    with pytest.raises(ValueError, match="coverage must be a number above 0 and below 1"):
        one_to(20).half_width(coverage)


@pytest.mark.parametrize("cv", [KFold(3), LeaveOneOut()], ids=["folds", "leave-one-out"])
def test_a_search_uses_the_residuals_of_real_refits(cv):
    X, y = noisy(39)
    search = wm.SVRCV(Cs=[0.1, 3], gammas=[0.5], cv=cv, scoring="neg_mean_squared_error", tol=1e-7).fit(X, y)
    half = np.sort(abs(y - cross_val_predict(search.best_estimator_, X, y, cv=cv)))[35]
    assert_allclose(search.predict_interval(X[:5]), search.predict(X[:5])[:, None] + [-half, half], atol=1e-4)


@pytest.mark.parametrize("model", [wm.SVRCV(Cs=[1], gammas=[1]), wm.AutoSVR(random_state=0)], ids=["search", "auto"])
def test_only_held_out_rows_with_a_weight_count(model):
    (X, y), rows = noisy(40), np.arange(40)
    weights = np.where(rows < 36, 1.0 + rows % 3, 0)
    model.set_params(cv=[(rows[:28], rows[28:])]).fit(X, y, weights)
    with pytest.raises(ValueError, match=r"at least 9 .* scored 8"):
        model.predict_interval(X)
    errors = abs(y - model.cv_scores_)[28:36]
    reached = [error for error in errors if weights[28:36][errors <= error].sum() >= 0.6 * 9 * weights[28:36].mean()]
    assert_allclose(np.diff(model.predict_interval(X, 0.6)), 2 * min(reached))


@pytest.mark.parametrize(
    "model", [wm.SVRCV(Cs=2, gammas=3, epsilon=100), wm.AutoSVR(random_state=0)], ids=["search", "auto"]
)
def test_new_rows_are_covered_as_asked_in_the_targets_units(model):
    (X, y), (Z, truth) = noisy(1000), noisy(4000, seed=1)
    model.fit(X, 1000 * y + 5e4)
    for coverage in (0.5, 0.9):
        low, high = (model.predict_interval(Z, coverage).T - 5e4) / 1000
        assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(coverage, abs=0.04)


def test_a_search_that_scored_nothing_says_so():
    with pytest.warns(Warning, match="max_time"):
        search = wm.SVRCV(max_time=0).fit(*noisy(40))
    with pytest.raises(ValueError, match=r"scored 0\. Fit again"):
        search.predict_interval(noisy(2)[0])


def test_only_the_two_regressions_offer_intervals_and_only_when_fitted():
    assert {name for name in wm.__all__ if hasattr(getattr(wm, name), "predict_interval")} == {"SVRCV", "AutoSVR"}
    with pytest.raises(NotFittedError):
        wm.SVRCV().predict_interval([[0.0]])


def test_intervals_survive_a_file_and_a_pickle(tmp_path):
    X, y = noisy(40)
    search = wm.SVRCV(Cs=2, gammas=2).fit(X, y, 1 + np.arange(40) % 5)
    wm.save(search, tmp_path / "model.wm")
    for again in (wm.load(tmp_path / "model.wm"), pickle.loads(pickle.dumps(search))):
        assert_array_equal(again.predict_interval(X, 0.7), search.predict_interval(X, 0.7))


def test_an_older_model_asks_for_a_refit():
    from_file, X = wm.load(FIXTURES / "v1/svr-cv.wm"), INPUTS["dense"]
    from_pickle = wm.SVRCV(Cs=1, gammas=1).fit(X, X[:, 0])
    del from_pickle._residuals
    for model in (from_file, from_pickle):
        with pytest.raises(ValueError, match=r"earlier release.*Fit it again"):
            model.predict_interval(X)
        assert model.fit(X, X[:, 0]).predict_interval(X).shape == (36, 2)


def test_dask_rows_give_a_lazy_array():
    da, (X, y) = pytest.importorskip("dask.array"), noisy(40)
    search = wm.SVRCV(Cs=1, gammas=1).fit(X, y)
    assert_array_equal(search.predict_interval(da.from_array(X, (15, 2))).compute(), search.predict_interval(X))


@pytest.mark.parametrize(
    ("estimator", "is_regression", "words"),
    [(wm.SVR(), True, "--tune or --model auto"), (wm.SVC(), False, "regression")],
)
def test_a_commands_model_without_intervals_says_why(estimator, is_regression, words):
    with pytest.raises(ValueError, match=words):
        prepared(estimator, is_regression=is_regression).predict_interval(TABLE)

"""Among many classes, the pairs' rows and scores far outnumber the data, and must not be held all at once."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs
from sklearn.base import clone
from sklearn.model_selection import KFold

from widemargin import SVC, SVCCV, SVRCV
from widemargin._kernel_svm import calibration
from widemargin._tuning import sweep


def peak_megabytes(model, X, y):
    for compiled_first in (SVCCV(Cs=2, gammas=2, cache_size=0.01), SVC(probability=True)):
        compiled_first.fit(*blobs(70, classes=7))
    tracemalloc.start()
    try:
        model.fit(X, y)
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def test_a_search_does_not_hold_every_pairs_scores():
    """They would take 270 MB."""
    X, y = blobs(1600, classes=80)
    rows = np.argsort(y, kind="stable").reshape(80, -1)
    cv = [(rows[:, :2].ravel(), rows[:, 2:].ravel())]
    assert peak_megabytes(SVCCV(Cs=8, gammas=[0.1], cv=cv, cache_size=1), X, y) < 130


@pytest.mark.parametrize(
    "search",
    [
        SVCCV(gammas=2),
        SVCCV(gammas=2, scoring="f1_macro", decision_function_shape="ovo"),
        SVCCV(kernel="linear"),
        SVRCV(gammas=2, scoring="neg_mean_absolute_error"),
    ],
    ids=str,
)
@pytest.mark.parametrize("cache_size", [200, 0.01])
def test_scoring_a_few_rows_at_a_time_changes_nothing(search, cache_size, monkeypatch):
    X, y = blobs(84, classes=7)
    X, y = X[np.argsort(y)], np.sort(y)  # so that folds lack classes
    search = clone(search).set_params(Cs=[3, 0.3], tol=1e-8, cv=KFold(4) if search.scoring is None else 3)
    whole = clone(search).fit(X, y)
    monkeypatch.setattr(sweep, "MOST_VALUES_AT_ONCE", 100)
    search.set_params(cache_size=cache_size).fit(X, y)
    assert_allclose(search.cv_results_["mean_test_score"], whole.cv_results_["mean_test_score"], atol=1e-6)
    assert_allclose(search.cv_scores_, whole.cv_scores_, atol=1e-5)
    assert_allclose(search.cv_predictions_, whole.cv_predictions_, atol=1e-5)


def test_calibration_folds_go_together_only_within_the_cache(monkeypatch):
    X, y = blobs(1200, classes=40)
    together, apart = (SVC(probability=True, random_state=0, cache_size=1, tol=1e-7, n_jobs=1) for _ in range(2))
    most = peak_megabytes(together, X, y)
    monkeypatch.setattr(calibration, "_NEGLIGIBLE_BYTES", 0)
    assert peak_megabytes(apart, X, y) < 0.7 * most
    assert_array_equal(apart.dual_coef_, together.dual_coef_)
    assert_allclose(apart.probA_, together.probA_, atol=1e-4)

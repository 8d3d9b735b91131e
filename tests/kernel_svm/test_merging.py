"""Equal rows are solved as one, and the answer is still the optimum of the problem as it was given."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, mostly_zeros
from sklearn import svm
from sklearn.base import clone, is_regressor

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify
from widemargin._gram.duplicates import first_equal_rows
from widemargin._kernel_svm import solver

MODELS = [SVC(C=3), NuSVC(nu=0.6), SVR(C=3), NuSVR(nu=0.4), OneClassSVM(nu=0.3), SVC(kernel="poly", coef0=1)]


def with_repeats(X, y, rows=2400):
    """Rows drawn with replacement. Some of the equal ones disagree on their label."""
    random = np.random.default_rng(1)
    chosen = random.integers(len(X), size=rows)
    return X[chosen], np.where(random.random(rows) < 0.1, 1 - y[chosen], y[chosen])


@pytest.fixture
def solved_rows(monkeypatch):
    counts, run = [], solver._Solve.run
    monkeypatch.setattr(solver._Solve, "run", lambda self: counts.append(len(self.problem.rows)) or run(self))
    return counts


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("columns", [1, 3, 40])
def test_equal_rows_are_those_that_brute_force_finds(layout, columns):
    random = np.random.default_rng(columns)
    X = random.choice([0, 1, -1, np.nextafter(1, 2)], (700, columns)) * (random.random((700, columns)) < 2 / columns)
    X += 0.0  # no negative zeros
    expected = (X[:, None] == X).all(axis=2).argmax(axis=1)
    assert 1 < len(set(expected)) < 700
    assert_array_equal(first_equal_rows(layout(X)), expected)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_merged_fit_is_optimal_for_every_row(model, is_weighted, solved_rows):
    X, y = with_repeats(*blobs(900))
    weights = np.random.default_rng(2).choice([0, 1e-9, 0.3, 1, 7], len(y), p=[0.1, 0.1, 0.2, 0.4, 0.2])
    weights = weights if is_weighted else None
    model = clone(model).set_params(gamma=0.3).fit(X, y, sample_weight=weights)
    found = certify(model, X, y, sample_weight=weights)
    assert max(solved_rows) < 1200 and model.certificate_.optimal and found.optimal
    assert found.dual == pytest.approx(model.certificate_.dual, rel=1e-6)


@pytest.mark.parametrize("model", [SVC(C=3), SVR(C=3)], ids=str)
@pytest.mark.parametrize("data", [blobs(900), mostly_zeros()], ids=["dense", "sparse"])
def test_scores_are_scikit_learns_and_one_of_equal_rows_at_most_is_free(model, data):
    X, y = with_repeats(*data)
    model = clone(model).set_params(gamma=0.1, tol=1e-6).fit(X, y)
    peer = getattr(svm, type(model).__name__)(C=3, gamma=0.1, tol=1e-6).fit(X, y)
    method = "predict" if is_regressor(model) else "decision_function"
    assert_allclose(getattr(model, method)(X), getattr(peer, method)(X), atol=1e-4)
    free = model.support_[np.abs(model.dual_coef_[0]) < 3]
    assert len(np.unique(np.column_stack([X, y])[free], axis=0)) == len(free) > 0


def test_a_hard_margin_has_no_bound_to_share(solved_rows):
    X, y = blobs(900, spread=0.1)
    X, y = np.tile(X, (3, 1)), np.tile(y, 3)
    model = SVC(C=np.inf).fit(X, y)
    assert solved_rows == [900] and certify(model, X, y).optimal and model.support_.max() < 900


def test_a_warm_start_on_equal_rows_begins_at_the_optimum():
    X, y = with_repeats(*blobs(900))
    model = SVC(warm_start=True, tol=1e-6).fit(X, y)
    cold_steps = model.n_iter_[0]
    assert model.set_params(tol=1e-3).fit(X, y).n_iter_[0] == 0 < cold_steps
    assert certify(model, X, y).optimal


def test_a_stopped_fit_on_equal_rows_is_feasible():
    X, y = with_repeats(*blobs(900))
    with pytest.warns(Warning, match="max_iter"):
        model = NuSVC(nu=0.6, max_iter=40).fit(X, y)
    assert certify(model, X, y).status == "not_optimal"

"""What is particular to OneClassSVM: where its boundary lies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm

from widemargin import OneClassSVM


def cloud(rows, columns=2):
    return np.random.default_rng(0).normal(size=(rows, columns))


def test_a_hand_solved_case():
    # A total of 1.5 goes to the rows nearest the origin, so w = 1 + 2 / 2, and the free row is the boundary.
    model = OneClassSVM(kernel="linear").fit([[3], [1], [2]])
    assert_allclose(model.dual_coef_, [[1, 0.5]])
    assert_allclose([model.coef_[0, 0], model.offset_[0], model.certificate_.primal], [2, 4, -2])
    assert_array_equal(model.predict([[1], [2], [3]]), [-1, 1, 1])


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
@pytest.mark.parametrize("nu", [0.001, 0.02, 0.3, 1])
@pytest.mark.parametrize("rows", [200, 1500])
def test_only_bound_rows_are_flagged(kernel, nu, rows):
    X = cloud(rows) + 1
    model = OneClassSVM(kernel=kernel, nu=nu).fit(X)
    flagged = np.flatnonzero(model.predict(X) == -1)
    assert model.certificate_.optimal and len(flagged) <= nu * rows
    assert set(flagged) <= set(model.support_[model.dual_coef_[0] == 1])


def test_boundary_rows_are_inliers_also_when_prediction_is_in_float32():
    X = cloud(3000, 6)
    model = OneClassSVM(gamma=1, nu=0.1).fit(X)
    free = model.support_[model.dual_coef_[0] < 1]
    assert len(free) > 1000 and model.certificate_.optimal
    assert 0 <= model.decision_function(X[free]).min() < 1e-9


def test_nu_of_one_puts_the_boundary_at_the_highest_score():
    X = cloud(200)
    model = OneClassSVM(nu=1).fit(X, sample_weight=np.linspace(0.1, 0.7, 200))
    assert_allclose(model.offset_, model.score_samples(X).max())
    assert (model.predict(X) == 1).sum() == 1


def test_score_samples_are_scikit_learns():
    X = cloud(150)
    ours, theirs = (make(nu=0.21, tol=1e-8).fit(X) for make in (OneClassSVM, svm.OneClassSVM))
    assert_allclose(ours.score_samples(2 * X), theirs.score_samples(2 * X), atol=1e-5)
    assert_array_equal(ours.predict(2 * X), theirs.predict(2 * X), strict=True)


@pytest.mark.parametrize("X", [[[1.0, 2.0]], np.ones((9, 2)), np.zeros((9, 2))])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_identical_rows_are_all_inliers(X, kernel):
    assert (OneClassSVM(kernel=kernel).fit_predict(X) == 1).all()

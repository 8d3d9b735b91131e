import copy

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from samples import blobs, dense, mostly_zeros
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, certify

X, y = blobs(200)


@pytest.fixture
def model():
    return SVC(C=2, gamma=0.5).fit(X, y)


def by_hand(model, X, y):
    """The primal, the dual and the KKT gap of a binary RBF model, from their definitions."""
    signs, beta = np.where(y == 1, 1.0, -1.0), np.zeros(len(y))
    beta[model.support_] = dense(model.dual_coef_)[0]
    scores, alpha = np.exp(-model.gamma * cdist(X, X, "sqeuclidean")) @ beta, np.abs(beta)
    primal = beta @ scores / 2 + model.C * np.maximum(0, 1 - signs * (scores + model.intercept_)).sum()
    may_rise = np.where(signs > 0, alpha < model.C, alpha > 0)
    may_fall = np.where(signs > 0, alpha > 0, alpha < model.C)
    return (
        primal,
        alpha.sum() - beta @ scores / 2,
        (signs - scores)[may_rise].max() - (signs - scores)[may_fall].min(),
    )


@pytest.mark.parametrize("rows", [200, 2500])
@pytest.mark.parametrize(
    ("settings", "change"),
    [
        ({}, lambda X: X),
        ({"tol": 1e-8}, lambda X: X),
        ({"C": 1000}, lambda X: X),
        ({"C": 1000, "tol": 1e-8}, lambda X: X),
        ({}, lambda X: X + 1e8),
        ({"tol": 1e-8}, lambda X: X + 1e7 * (np.arange(len(X)) % 2)[:, None]),
    ],
    ids=["plain", "tight", "stiff", "both", "far", "two-far-clusters"],
)
def test_optimal_means_optimal_in_float64(rows, settings, change):
    X, y = blobs(rows)
    X = change(X)
    model = SVC(gamma=0.3, **settings).fit(X, y)
    primal, dual, gap = by_hand(model, X, y)
    assert gap <= model.tol
    for certificate in (model.certificate_, certify(model, X, y)):
        assert certificate.optimal and certificate.gap >= 0
        assert_allclose([certificate.primal, certificate.dual], [primal, dual], rtol=1e-8)
        assert certificate.kkt_violation == pytest.approx(max(gap, 0), abs=1e-9)


def test_sparse_rows_far_from_the_origin():
    X, y = mostly_zeros()
    X[:, 0] += 1e7
    model = SVC(gamma=0.1, tol=1e-7).fit(sp.csr_array(X), y)
    assert by_hand(model, X, y)[2] <= 1e-7
    assert certify(model, sp.csr_array(X), y).optimal


def test_pairs_sum_to_the_whole():
    X, y = blobs(classes=3)
    names = np.array(list("abc"))[y]
    whole = SVC(gamma=1).fit(X, names).certificate_
    assert [pair.classes for pair in whole.pairs] == [("a", "b"), ("a", "c"), ("b", "c")]
    assert whole.dual == pytest.approx(sum(pair.dual for pair in whole.pairs))
    assert whole.kkt_violation == max(pair.kkt_violation for pair in whole.pairs)
    assert whole.pairs[1].dual == pytest.approx(SVC(gamma=1).fit(X[y != 1], y[y != 1]).certificate_.dual)
    assert "optimal" in str(whole)


def free_vectors(model):
    return np.flatnonzero((np.abs(model.dual_coef_[0]) > 0.2) & (np.abs(model.dual_coef_[0]) < model.C - 0.2))


def test_moved_multipliers_fail(model):
    model.dual_coef_[0, free_vectors(model)[:2]] += [0.1, -0.1]
    certificate = certify(model, X, y)
    assert certificate.status == "not_optimal" and certificate.gap > model.certificate_.gap


def test_a_moved_intercept_fails(model):
    model.intercept_ = model.intercept_ + 0.01
    certificate = certify(model, X, y)
    assert not certificate.optimal and certificate.kkt_violation == pytest.approx(0.01, abs=1e-3)


def test_a_broken_equality_fails_even_if_it_is_slight(model):
    model.dual_coef_[0, free_vectors(model)[0]] += 1e-6
    assert certify(model, X, y).status == "infeasible"


def test_a_multiplier_outside_its_box_or_not_a_number_fails(model):
    assert certify(copy.copy(model).set_params(C=1.9), X, y).status == "infeasible"
    assert certify(model, X, y, np.arange(len(y)) != model.support_[0]).status == "infeasible"
    model.dual_coef_[0, 0] = np.nan
    assert not certify(model, X, y).optimal


def test_other_data_is_refused(model):
    for other in (X[:-1], X + 1):
        with pytest.raises(ValueError, match="fitted on"):
            certify(model, other, y[: len(other)])
    assert not certify(model, X, np.roll(y, 1)).optimal


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_it_audits_scikit_learn(kernel, container):
    X, y = blobs(classes=3)
    weights = np.random.default_rng(0).integers(container is not np.asarray, 3, len(y))
    peer = svm.SVC(kernel=kernel, class_weight={0: 2}, tol=1e-4).fit(container(X), y, weights)
    assert certify(peer.set_params(tol=2e-4), container(X), y, weights).optimal
    assert not certify(peer.set_params(tol=1e-9), container(X), y, weights).optimal


def test_indefinite_kernels_are_stationary_without_a_warning():
    assert SVC(kernel="sigmoid").fit(X, y).certificate_.status == "stationary"
    assert SVC(kernel="poly", coef0=-1).fit(X, y).certificate_.status == "stationary"
    model = SVC(kernel=lambda A, B: np.tanh(A @ B.T)).fit(X, y)
    assert model.certificate_.status == certify(model, X, y).status == "stationary"


def test_a_tolerance_below_rounding_is_never_certified():
    with pytest.warns(ConvergenceWarning, match="float64 cannot reach tol"):
        model = SVC(tol=1e-18).fit(X, y)
    assert model.certificate_.status == "stalled" and model.certificate_.kkt_violation < 1e-10


def test_a_hard_margins_primal_is_that_of_a_feasible_model():
    X, y = blobs(spread=0.3)
    model = SVC(kernel="linear", C=np.inf, tol=0.5).fit(X, y)
    worst = ((2 * y - 1) * model.decision_function(X)).min()
    assert model.certificate_.primal == pytest.approx((model.coef_**2).sum() / 2 / worst**2)

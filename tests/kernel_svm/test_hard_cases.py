"""Inputs on which a fit could hang, or claim more than it has."""

import numpy as np
import pytest
import scipy.sparse as sp
from samples import blobs, mostly_zeros
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, SVR, certify


def test_a_hard_margin_on_overlapping_classes_ends_in_an_error():
    X, y = blobs(600, 2)
    with pytest.raises(ValueError, match="Use a finite C"):
        SVC(C=np.inf).fit(X, y)


def test_calibration_that_is_cut_short_warns(monkeypatch):
    X, y = blobs(300)
    heard = []
    monkeypatch.setattr("widemargin._core.monitor.Monitor.elapsed", lambda _: 9.0 if is_solved() else 0.0)

    def is_solved():
        return bool(heard) and heard[-1].kkt_violation <= 1e-3

    with pytest.warns(ConvergenceWarning, match=r"calibrate its probabilities ended early \(max_time\)"):
        model = SVC(probability=True, max_time=1, callback=heard.append).fit(X, y)
    assert model.certificate_.optimal


def test_a_timestamp_among_sparse_columns():
    random = np.random.default_rng(0)
    x = random.normal(size=1500)
    X, y = np.c_[x, np.eye(30)[random.integers(0, 30, 1500)]], x + 0.5 * random.normal(size=1500) > 0
    far = X + np.eye(31)[0] * 1.7e9
    model = SVC(kernel="linear").fit(far, y)
    assert model.certificate_.optimal and certify(model, far, y).optimal
    assert model.decision_function(far) == pytest.approx(SVC(kernel="linear").fit(X, y).decision_function(X), abs=0.01)


def test_an_intercept_too_large_to_hold_tol_is_not_certified():
    X, y = blobs(300)
    with pytest.warns(ConvergenceWarning, match="stalled"):
        assert not SVC(kernel="linear", tol=1e-8).fit(X + 1.7e9, y).certificate_.optimal


def test_the_laplacian_kernel_on_wide_rows_with_64_bit_indices():
    X, y = sp.random_array((200, 5000), density=0.002, format="csr", rng=0), np.arange(200) % 2
    expected = SVC(kernel="laplacian").fit(X, y).decision_function(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert SVC(kernel="laplacian").fit(X, y).decision_function(X) == pytest.approx(expected)


def test_certify_refuses_labels_that_the_model_never_saw():
    X, y = blobs()
    model = SVC().fit(X, y)
    with pytest.raises(ValueError, match="not among the model's classes"):
        certify(model, X, np.where(np.arange(len(y)) < 5, 7, y))
    with pytest.raises(ValueError, match="y is required"):
        certify(model, X)


@pytest.mark.parametrize("scale", [1e5, 1e8, 1e12])
def test_a_huge_column_gives_the_optimum_even_where_it_cannot_be_certified(scale, recwarn):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 2))
    y, X = X[:, 0] + random.normal(size=60) > 0, X * [1, scale]
    model = SVC(kernel="linear").fit(X, y)
    loss = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0).sum()
    assert (model.coef_**2).sum() / 2 + loss == pytest.approx(32.622591, abs=2e-5)
    assert model.certificate_.optimal == (scale == 1e5) == (len(recwarn) == 0)
    assert model.certificate_.dual == pytest.approx(32.622591, abs=2e-5)


def test_a_linear_hard_margin_on_alternating_labels():
    with pytest.raises(ValueError, match=r"cannot be separated.*Use a finite C"):
        SVC(kernel="linear", C=np.inf).fit([[0], [1], [2], [3]], [0, 1, 0, 1])


def test_huge_polynomial_values_end_in_the_answer_or_a_warning(recwarn):
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X[:, 0] > 0
    X[:, 0] += np.where(y, 1, -1)
    X[:, 1] *= 1e4
    model = SVC(kernel="poly", degree=2, gamma=1, coef0=1).fit(X, y)
    if model.certificate_.optimal:
        assert model.score(X, y) == 1.0
    else:
        assert "StandardScaler" in str(recwarn.pop(ConvergenceWarning).message)


@pytest.mark.parametrize(
    ("rows", "columns", "density"), [(2500, 8, 1), (2200, 60, 0.1), (900, 3000, 0.01), (800, 900, 1)]
)
def test_the_linear_kernel_in_terms_of_w_is_the_kernel_machine(rows, columns, density):
    X, y = mostly_zeros(rows, columns, density)
    weights = np.random.default_rng(1).integers(0, 3, rows)
    model = SVC(kernel="linear", C=0.1, tol=1e-6).fit(X, y, weights)
    as_kernel = SVC(kernel="poly", degree=1, gamma=1, C=0.1, tol=1e-6).fit(X, y, weights)
    assert certify(model, X, y, weights).optimal
    assert model.certificate_.dual == pytest.approx(as_kernel.certificate_.dual, rel=1e-8)
    assert model.decision_function(X) == pytest.approx(as_kernel.decision_function(X), abs=1e-3)
    assert model.set_params(C=0.11, warm_start=True).fit(X, y, weights).certificate_.optimal


def test_a_stopped_linear_kernel_fit_is_feasible_and_says_why():
    X, y = blobs(2500)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = SVC(kernel="linear", max_iter=3).fit(X, y)
    assert model.n_iter_ == 3 and model.certificate_.status == "max_iter"
    audit = certify(model, X, y)
    assert (model.certificate_.primal, model.certificate_.dual) == pytest.approx((audit.primal, audit.dual))
    assert model.certificate_.dual < SVC(kernel="linear").fit(X, y).certificate_.dual < model.certificate_.primal


def test_a_regression_lost_in_rounding_keeps_a_true_bound_and_a_sane_model():
    X = np.random.default_rng(0).normal(size=(100, 2)) * [1, 1e4]
    y = (X[:, 0] > 0) * 1.0
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = SVR(kernel="poly", degree=2, gamma=1, coef0=1).fit(X, y)
    constant_cost = 100 * 0.4
    assert model.certificate_.dual <= constant_cost and model.certificate_.primal <= 2 * constant_cost


@pytest.mark.parametrize("rows", [600, 900])
@pytest.mark.parametrize(("C", "tol"), [(100, 1e-9), (1, 1e-12), (1e6, 1e-5), (1e9, 1e-3)])
def test_rows_far_from_their_centre_do_not_blur_the_certificate(C, tol, rows):
    random = np.random.default_rng(0)
    X, y = random.uniform(0, 400, (rows, 1)), random.integers(2, size=rows)
    model = SVC(gamma=0.5, C=C, tol=tol).fit(X, y)
    assert model.certificate_.optimal and certify(model, X, y).optimal
    plain = model.dual_coef_[0] @ np.exp(-0.5 * (model.support_vectors_ - X.T) ** 2) + model.intercept_
    assert model.decision_function(X) == pytest.approx(plain, abs=0.1 * tol)

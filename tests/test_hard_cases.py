"""Inputs on which a fit could hang, or claim more than it has."""

import numpy as np
import pytest
import scipy.sparse as sp
from samples import blobs
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, certify


def test_a_hard_margin_on_overlapping_classes_ends_in_an_error():
    X, y = blobs(600, 2)
    with pytest.raises(ValueError, match="Use a finite C"):
        SVC(C=np.inf).fit(X, y)


def test_calibration_that_is_cut_short_warns(monkeypatch):
    X, y = blobs(300)
    heard = []
    monkeypatch.setattr("widemargin._solvers.watch.Watch.elapsed", lambda _: 9.0 if is_solved() else 0.0)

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

"""Inputs on which scikit-learn 1.9 hangs or answers wrongly."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs

from widemargin import SVC, KernelPerceptron, NuSVC, Perceptron, certify


@pytest.fixture
def r():
    return np.random.default_rng(0)


def dot(A, B):
    return A @ B.T


@pytest.mark.parametrize("shift", [0, 1e4, 1e9])
def test_a_shift_does_not_change_a_linear_model(r, shift):
    X = r.normal(size=(40, 2))
    model = SVC(kernel="linear").fit(X + shift, X[:, 0] > 0)
    assert_allclose(model.coef_[0], [2.399, 0.091], atol=2e-3)
    assert certify(model, X + shift, X[:, 0] > 0).optimal


@pytest.mark.parametrize(
    ("kernel", "container"),
    [("linear", np.asarray), ("linear", sp.csr_array), (dot, np.asarray), (dot, sp.csr_array), ("precomputed", None)],
)
def test_zero_weights_keep_the_row_numbers(kernel, container):
    x = np.array([[9.0], [8], [-2], [-1], [1], [2]])
    X = container(x) if container else x @ x.T
    model = SVC(kernel=kernel, C=10).fit(X, [0, 1, 0, 0, 1, 1], [0, 0, 1, 1, 1, 1])
    assert_array_equal(model.support_, [3, 4])
    assert_allclose(model.decision_function(X), x[:, 0], atol=1e-9)


def test_scale_and_balanced_count_weights_as_rows(r):
    X, y = blobs(80)
    counts, settings = r.integers(1, 6, 80) + 5 * (X[:, 0] > 1), {"class_weight": "balanced", "tol": 1e-8}
    weighted = SVC(**settings).fit(X, y, counts)
    repeated = SVC(**settings).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.class_weight_, repeated.class_weight_)
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-6)
    with pytest.raises(ValueError, match="sample_weight contains NaN"):
        SVC().fit(X, y, np.where(y, np.nan, 1))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("estimator", [SVC, NuSVC])
def test_class_weights_move_the_boundary_and_leave_probabilities_true(r, estimator, seed):
    X = r.normal(size=(3300, 2))
    y = X[:, 0] + r.normal(size=3300) > 1.7
    model = estimator(class_weight="balanced", probability=True, random_state=seed).fit(X[:300], y[:300])
    chances = model.predict_proba(X[300:])[:, 1]
    assert chances.mean() == pytest.approx(y[:300].mean(), abs=0.02)
    assert np.square(chances - y[300:]).mean() < np.var(y[300:])
    assert model.predict(X[300:]).mean() > 2 * y.mean()


def test_sample_weights_enter_the_probabilities(r):
    X = r.normal(size=(300, 2))
    y = X[:, 0] + r.normal(size=300) > 1.5
    weights = np.where(y, 5.0, 1.0)
    chances = SVC(class_weight={True: 2}, probability=True, random_state=0).fit(X, y, weights).predict_proba(X)[:, 1]
    assert np.average(chances, weights=weights) == pytest.approx(np.average(y, weights=weights), abs=0.03)


def test_int64_indices_and_sparse_rows_after_a_dense_fit():
    X, y = blobs()
    rows = sp.csr_array(X)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    model = SVC().fit(X, y)
    assert_array_equal(model.decision_function(rows), model.decision_function(X))
    assert_array_equal(SVC().fit(rows, y).decision_function(X), model.decision_function(X))


def test_a_callable_sees_blocks_and_then_only_support_vectors():
    X, y = blobs(2000, spread=0.4)
    shapes = []

    def kernel(A, B):
        shapes.append((len(A), len(B)))
        return A @ B.T

    model = SVC(kernel=kernel, cache_size=1).fit(X, y)
    assert max(a * b for a, b in shapes) * 8 <= 2**20
    shapes.clear()
    model.predict(X[:5])
    assert sum(b for _, b in shapes) == len(model.support_) < 500


def test_set_params_waits_for_the_next_fit():
    X, y = blobs()
    model = SVC().fit(X, y)
    expected = SVC().fit(X, y).decision_function(X)
    for change in ({"kernel": "linear"}, {"kernel": "precomputed"}, {"gamma": 9.0, "degree": 1}, {"kernel": dot}):
        assert_array_equal(model.set_params(**change).decision_function(X), expected)
        assert not hasattr(model, "coef_")


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    "model", [Perceptron(), Perceptron(form="dual"), KernelPerceptron(kernel="linear"), KernelPerceptron()], ids=repr
)
def test_a_perceptron_runs_to_a_clean_pass_and_to_one_model_dense_or_sparse(model, shuffle):
    X = np.arange(1.0, 21)[:, None]
    y = X[:, 0] > 10
    scores = model.set_params(shuffle=shuffle).fit(X, y).decision_function(X)
    assert model.converged_ and model.score(X, y) == 1.0
    assert_array_equal(model.fit(sp.csr_array(X), y).decision_function(X), scores)

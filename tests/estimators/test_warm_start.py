"""A warm start follows its rows. It shows in the solver's steps, and never in the result."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, mostly_zeros
from sklearn.base import clone, is_regressor

import widemargin as wm
from widemargin._core.matching import match_rows

KERNEL_SVMS = [wm.SVC(), wm.NuSVC(nu=0.713), wm.SVR(), wm.NuSVR(nu=0.713), wm.OneClassSVM(nu=0.713)]


@pytest.fixture(params=KERNEL_SVMS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param).set_params(warm_start=True, gamma=0.3, tol=1e-6)


def sample(model, rows=400, classes=3):
    X, labels = blobs(rows, classes=classes)
    return X, labels + np.sin(X[:, 0]) if is_regressor(model) else labels


def shuffled(count):
    return np.random.default_rng(1).permutation(count)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def share_of_cold_steps(model, X, y, weights=None, atol=1e-4):
    cold = clone(model).fit(X, y, weights)
    assert model.fit(X, y, weights).certificate_.optimal
    assert_allclose(scores(model, X), scores(cold, X), atol=atol)
    return np.sum(model.n_iter_) / np.sum(cold.n_iter_)


@pytest.mark.parametrize("first", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("second", [np.asfortranarray, sp.csr_matrix])
def test_reordered_rows_start_at_the_optimum(model, first, second):
    (X, y), order = sample(model), shuffled(400)
    X[np.abs(X) < 0.3] *= 0  # with both signs of zero
    assert share_of_cold_steps(model.fit(first(X), y), second(X[order]), y[order]) < 0.05


@pytest.mark.parametrize("rows", [400, 2500])
def test_added_and_dropped_rows_are_followed(model, rows):
    (X, y), order = sample(model, rows, classes=2), shuffled(rows)
    before, after = np.sort(order[3:]), order[:-2]
    model.set_params(tol=1e-3).fit(X[before], y[before])
    assert share_of_cold_steps(model, X[after], y[after], atol=0.02) < 0.7


def test_a_stored_model_follows_its_rows(model, tmp_path):
    (X, y), order = sample(model), shuffled(400)
    wm.save(model.fit(X, y), tmp_path / "model.wm")
    for stored in (wm.load(tmp_path / "model.wm"), pickle.loads(pickle.dumps(model))):
        assert share_of_cold_steps(stored, X[order], y[order]) < 0.05


def test_duplicates_with_other_labels_and_targets_get_their_own_multipliers(model):
    X, y = sample(model, 300, classes=2)
    X, y, order = X[np.arange(600) % 150], np.tile(y, 2), shuffled(600)
    assert share_of_cold_steps(model.fit(X, y), X[order], y[order]) < 0.05


def test_duplicates_pass_their_multipliers_to_one_row_of_their_weight(model):
    X, y = sample(model, 200)
    model.fit(X.repeat(3, axis=0), y.repeat(3))
    assert share_of_cold_steps(model, X, y, np.full(200, 3.0)) < 0.05


def test_a_duplicate_without_weight_takes_no_multiplier(model):
    X, y = sample(model, 200)
    weights = np.repeat([0.0, 1.0], 200)
    assert share_of_cold_steps(model.fit(X, y), np.tile(X, (2, 1)), np.tile(y, 2), weights) < 0.05


@pytest.mark.parametrize("kind", [wm.SVC, wm.NuSVC])
@pytest.mark.parametrize(("before", "after"), [("abcd", "acd"), ("bd", "abcd"), ("abc", "ac"), ("abc", "bcd")])
def test_pairs_keep_their_start_when_other_classes_come_and_go(kind, before, after):
    X, labels = blobs(600, classes=4)
    y = np.array(list("abcd"))[labels]
    first, second = np.isin(y, list(before)), np.isin(y, list(after))
    model = kind(gamma=0.3, tol=1e-6, warm_start=True, decision_function_shape="ovo").fit(X[first], y[first])
    share_of_cold_steps(model, X[second], y[second])
    is_old = [one in before and other in before for k, one in enumerate(after) for other in after[k + 1 :]]
    assert_array_equal(model.n_iter_ < 10, is_old)


@pytest.mark.parametrize("appended", [0, 1])
def test_rescaled_rows_are_matched_by_number(model, appended):
    X, y = sample(model, 400 + appended)
    model.set_params(tol=1e-3).fit(X[:400], y[:400])
    assert share_of_cold_steps(model, X * (1 + 1e-9), y, atol=0.02) < (0.5 if appended else 0.05)


def test_rows_that_cannot_be_compared_are_matched_by_number(model):
    X, y = sample(model, 200)
    K = np.exp(-0.3 * np.square(X[:, None] - X).sum(axis=2))

    def by_name(A, B):
        return K[np.ix_([int(name) for name in A], [int(name) for name in B])]

    for kernel, rows in (("precomputed", K), (by_name, [str(row) for row in range(200)])):
        assert share_of_cold_steps(clone(model).set_params(kernel=kernel).fit(rows, y), rows, y) < 0.05


@pytest.mark.parametrize("table", [np.float32, pd.DataFrame])
def test_a_users_function_of_numbers_follows_its_rows(model, table):
    def kernel(A, B):
        return np.exp(-0.3 * np.square(np.asarray(A, float)[:, None] - np.asarray(B, float)).sum(axis=2))

    (X, y), order = sample(model, 200), shuffled(200)
    assert share_of_cold_steps(model.set_params(kernel=kernel).fit(table(X), y), table(X[order]), y[order]) < 0.05


@pytest.mark.parametrize(
    "linear",
    [wm.LinearSVC(loss="hinge"), wm.LinearSVC(multi_class="crammer_singer"), wm.LinearSVR(epsilon=0.1)],
    ids=str,
)
def test_a_linear_svm_follows_its_rows(linear):
    X, y = sample(linear, 600)
    order = shuffled(600)
    in_place, moved = (clone(linear).set_params(warm_start=True, tol=1e-6).fit(X, y) for _ in range(2))
    cold_steps = moved.n_iter_
    assert moved.fit(X[order], y[order]).n_iter_ <= in_place.fit(X, y).n_iter_ + 1 < cold_steps


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rows_of_zeros_and_ones_are_told_apart(form):
    X = np.unique(mostly_zeros(3000)[0] != 0, axis=0) * 1.0
    X, support, order = np.vstack([X, -X[1:]]), np.arange(0, len(X), 2), shuffled(2 * len(X) - 1)
    match = match_rows(X[support], support, len(X), form(X[order]), np.ones(len(X)))
    assert_array_equal(order[match.rows], support)
    assert not len(match.duplicates)

"""Seeded properties, on sizes that reach a single subproblem, the float32 stage and the cache."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, mostly_zeros

from widemargin import SVC, certify, kernels

SHAPES = [(50, 3), (300, 9), (1500, 5), (1000, 60)]


@pytest.fixture(params=range(len(SHAPES)))
def data(request):
    return blobs(*SHAPES[request.param], seed=request.param)


def scores(X, y, at, weights=None, **settings):
    return SVC(tol=1e-8, **settings).fit(X, y, weights).decision_function(at)


def test_row_order_does_not_matter(data):
    X, y = data
    order = np.random.default_rng(0).permutation(len(y))
    assert_allclose(scores(X[order], y[order], X), scores(X, y, X), atol=1e-6)


def test_swapping_labels_negates_the_scores(data):
    X, y = data
    assert_allclose(scores(X, 1 - y, X), -scores(X, y, X), atol=1e-6)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_weight_equals_a_repeated_row(data, class_weight):
    X, y = data
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = scores(X.repeat(counts, axis=0), y.repeat(counts), X, class_weight=class_weight)
    assert_allclose(scores(X, y, X, counts, class_weight=class_weight), repeated, atol=1e-6)


def test_a_negative_weight_counts_as_zero():
    X, y = blobs()
    weights = np.random.default_rng(0).normal(size=len(y))
    assert_array_equal(scores(X, y, X, weights), scores(X, y, X, np.maximum(weights, 0)))


def test_a_class_without_weight_is_left_out():
    X, y = blobs(classes=3)
    model = SVC(tol=1e-8).fit(X, y, y != 1)
    assert_array_equal(model.classes_, [0, 2])
    assert_allclose(model.decision_function(X), scores(X[y != 1], y[y != 1], X), atol=1e-6)
    assert certify(model, X, y, y != 1).optimal


@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_matrix])
@pytest.mark.parametrize("make", [blobs, mostly_zeros])
def test_dense_equals_sparse_bit_for_bit(container, make):
    X, y = make()
    expected = SVC().fit(X, y).decision_function(X)
    model = SVC().fit(container(X), y)
    assert_array_equal(model.decision_function(container(X)), expected)
    assert_array_equal(model.decision_function(X), expected)


def test_unsorted_and_repeated_sparse_entries_are_summed_without_changing_the_input():
    X, y = mostly_zeros()
    tidy = sp.csr_array(X)
    rows = np.repeat(np.arange(len(X)), np.diff(tidy.indptr))
    order = np.lexsort((np.random.default_rng(0).random(2 * tidy.nnz), np.tile(rows, 2)))
    messy = sp.csr_array((np.tile(tidy.data / 2, 2)[order], np.tile(tidy.indices, 2)[order], 2 * tidy.indptr), X.shape)
    before = messy.indices.copy()
    model = SVC().fit(messy, y)
    assert_array_equal(model.decision_function(messy), SVC().fit(X, y).decision_function(X))
    assert certify(model, messy, y).optimal
    assert_array_equal(messy.indices, before)


def test_two_billion_columns_cost_nothing():
    X, y = mostly_zeros()
    tidy = sp.csr_array(X)
    wide = sp.csr_array((tidy.data, tidy.indices.astype(np.int64) * 20_000_000, tidy.indptr), (len(X), 2_400_000_000))
    assert_allclose(scores(wide, y, wide, gamma=0.1), scores(X, y, X, gamma=0.1), atol=1e-7)


@pytest.mark.parametrize("settings", [{"shrinking": False}, {"cache_size": 0.5}, {"cache_size": 0.001}])
def test_shrinking_and_the_cache_do_not_change_the_optimum(settings):
    X, y = blobs(2000, 50, spread=0.5)
    assert_allclose(scores(X, y, X, **settings), scores(X, y, X), atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_weak_duality_at_every_stage(data):
    X, y = data
    stages = [SVC(C=5, max_iter=steps).fit(X, y).certificate_ for steps in (0, 1, 10, 100, -1)]
    assert max(stage.dual for stage in stages) <= min(stage.primal for stage in stages)
    assert [stage.dual for stage in stages] == sorted(stage.dual for stage in stages)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "cosine", "laplacian"])
@pytest.mark.parametrize(
    "data", [blobs(200, 5, 12), blobs(2500, 6, spread=2), mostly_zeros(2000)], ids=["classes", "large", "sparse"]
)
def test_a_rows_score_does_not_depend_on_its_batch(kernel, data):
    X, y = data
    model = SVC(kernel=kernel, C=0.3).fit(X, y)
    together = model.decision_function(X[:150])
    assert_array_equal(np.concatenate([model.decision_function(X[k : k + 1]) for k in range(20)]), together[:20])
    assert_array_equal(model.decision_function(X[149:70:-1]), together[149:70:-1])


@pytest.mark.parametrize(("tol", "error"), [(1e-3, 1e-4), (1e-8, 1e-9)])
def test_large_models_predict_within_a_tenth_of_tol(tol, error):
    X, y = blobs(3000, 10, spread=2)
    model, new = SVC(gamma=0.03, tol=tol).fit(X, y), blobs(500, 10, seed=1, spread=3)[0]
    exact = kernels.RBF(0.03)(new, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(new), exact, atol=error, rtol=0)
    assert_allclose(model.decision_function(np.full((1, 10), 1e200)), model.intercept_)

"""A sweep skips only kernel values that are too small to matter, and a fit that skips them is still optimal."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, islands
from sklearn.base import clone, is_regressor

from widemargin import SVC, SVR, NuSVC, OneClassSVM, certify
from widemargin._core.threads import ONE_THREAD
from widemargin._gram.build import build_gram
from widemargin._gram.layout import arrange
from widemargin._gram.program import Program
from widemargin._gram.regions import LARGEST_SKIPPED, find_regions
from widemargin.kernels import RBF, Laplacian

PLANE = np.random.default_rng(0).random((5000, 2))
CASES = {
    "dense categories": (RBF(30.0), islands()[0]),
    "sparse categories": (RBF(30.0), islands(count=30)[0]),
    "a plane": (RBF(2000.0), PLANE),
    "a gamma for each column": (RBF([1.0, 5000.0]), PLANE),
    "some columns": (RBF(5000.0).on([1]), PLANE),
    "three distinct rows": (RBF(50.0), np.arange(5000.0)[:, None] % 3),
}


@pytest.mark.parametrize(("kernel", "X"), CASES.values(), ids=CASES)
def test_rows_out_of_reach_have_tiny_kernel_values(kernel, X):
    regions, placement, share = find_regions(Program(kernel, X.shape[1], may_expand=True), arrange(X))
    new = X[:400] + np.random.default_rng(0).normal(size=(400, X.shape[1])) * 0.02
    own = regions.place(new)
    is_near = regions.are_within_reach(own, placement)[np.ix_(own.regions, placement.regions)] > 0
    assert share < 0.4 and is_near.mean() < 0.6
    assert kernel(new, X)[~is_near].max() < LARGEST_SKIPPED


@pytest.mark.parametrize(("kernel", "X"), CASES.values(), ids=CASES)
def test_skipping_changes_no_bit_in_float32_and_stays_within_its_bound_in_float64(kernel, X):
    plain = build_gram(kernel, arrange(X), 1e8, False)
    skipping = plain.skipping_far_rows()
    rows = np.argsort(skipping.regions, kind="stable")
    columns, coef = rows[::7].copy(), np.random.default_rng(0).normal(size=(1, len(rows[::7])))

    def sums(gram, coef):
        out = np.zeros((1, len(rows)))
        gram.add(rows, columns, coef, out, ONE_THREAD)
        return out

    assert_allclose(sums(skipping, coef), sums(plain, coef), 0, 1e-12)
    one_column = np.eye(1, len(columns))
    assert 0 < np.abs(sums(skipping, one_column) - sums(plain, one_column)).max() < skipping.largest_skipped
    if plain.in_float32():
        assert_array_equal(sums(skipping.in_float32(), coef), sums(plain.in_float32(), coef))


@pytest.mark.parametrize(
    ("kernel", "X"),
    [(RBF(1.0), islands()[0]), (Laplacian(30.0), islands()[0]), (RBF(3.0), blobs(5000, 30)[0])],
    ids=["wide", "not Gaussian", "far apart in no box"],
)
def test_there_are_no_regions_where_they_save_little(kernel, X):
    gram = build_gram(kernel, arrange(X), 1e8, False)
    assert gram.skipping_far_rows() is gram


@pytest.mark.parametrize("count", [12, 30], ids=["dense", "sparse"])
@pytest.mark.parametrize("model", [SVC(C=10), NuSVC(nu=0.7), SVR(), OneClassSVM(nu=0.7)], ids=str)
def test_a_fit_in_regions_is_optimal_and_scores_rows_alike_in_any_batch(model, count):
    X, y = islands(count=count)
    y = y if is_regressor(model) else y > 0
    model = clone(model).set_params(gamma=30, n_jobs=1).fit(X, y)
    assert model.certificate_.optimal and certify(model, X, y).optimal
    assert_array_equal(clone(model).set_params(n_jobs=3).fit(X, y).dual_coef_, model.dual_coef_)
    new, score = islands(600, count, seed=1)[0], getattr(model, "decision_function", model.predict)
    scores = score(new)
    assert_allclose(scores, RBF(30)(new, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_, atol=1e-4)
    assert_array_equal(np.concatenate([score(part) for part in np.array_split(new, 20)]), scores)
    assert_array_equal(score(sp.csr_array(new)), scores)

"""A precomputed matrix is read in place, and a user's function is called on blocks, only where that is right."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from widemargin import SVC, kernels
from widemargin._core.threads import ThreadGroup
from widemargin._gram.build import build_gram
from widemargin._gram.stored import as_store

X = np.random.default_rng(0).normal(size=(1700, 4))
Y = (X[:, 0] > X[:, 1] ** 2) + 2 * (X[:, 2] > 1)


@pytest.mark.parametrize("size", [2, 5, 33, 70])
def test_any_one_asymmetric_value_is_found(size):
    K = X[:size, :1] + X[:size, :1].T
    assert as_store(K, ThreadGroup(2)) is K
    for i, j in zip(*np.nonzero(~np.eye(size, dtype=bool)), strict=True):
        changed = K.copy()
        changed[i, j] += 1e-9
        assert as_store(changed, ThreadGroup(2)) is None


@pytest.mark.parametrize("order", "CF")
def test_a_large_matrix_is_checked_to_its_last_value(order):
    K = np.array(kernels.RBF()(X[:1100]), order=order)
    scores = [SVC(kernel="precomputed", n_jobs=n).fit(K, Y[:1100]).decision_function(K) for n in (1, 3)]
    assert_array_equal(*scores)
    K[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        SVC(kernel="precomputed", n_jobs=2).fit(K, Y[:1100])


@pytest.mark.parametrize("skew", [0, 1e-9, 1])
def test_only_a_symmetric_function_is_mirrored(skew):
    sizes = []

    def function(A, B):
        sizes.append(len(A) * len(B))
        return A @ B.T + skew * A[:, :1]

    rows = np.arange(600)[::-1]
    store = build_gram(function, X, 2**18, False).block(rows, ThreadGroup(1))
    assert max(sizes) <= 2**12 and (sum(sizes) < 0.7 * 600**2) == (skew == 0)
    assert_allclose(store[:, :600], function(X[rows], X[rows]).T, rtol=0, atol=1e-13)


@pytest.mark.parametrize("cache_size", [1, 200])
def test_a_function_sees_one_thread_bounded_blocks_and_then_only_support_vectors(cache_size):
    calls = []

    def function(A, B):
        calls.append((threading.get_ident(), len(A) * len(B), B))
        return kernels.RBF(0.5)(A, B)

    model = SVC(kernel=function, cache_size=cache_size, n_jobs=2, tol=1e-6).fit(X, Y % 2)
    assert {call[0] for call in calls} == {threading.get_ident()}
    assert 8 * max(call[1] for call in calls) <= cache_size * 2**20
    calls.clear()
    scores = model.decision_function(X[:5])
    assert_array_equal(np.vstack([call[2] for call in calls]), model.support_vectors_)
    assert_allclose(scores, SVC(gamma=0.5, tol=1e-6).fit(X, Y % 2).decision_function(X[:5]), atol=1e-4)


def test_classes_that_straddle_blocks_of_support_vectors():
    def function(A, B):
        return kernels.RBF(0.5)(A, B)

    model = SVC(kernel=function, cache_size=0.1, tol=1e-6, decision_function_shape="ovo").fit(X[:400], Y[:400])
    builtin = SVC(gamma=0.5, tol=1e-6, decision_function_shape="ovo").fit(X[:400], Y[:400])
    assert_allclose(model.decision_function(X[400:600]), builtin.decision_function(X[400:600]), atol=1e-4)

"""A large model's vectors are merged, reordered and summed at a lower precision, within the documented error."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, islands

from widemargin import SVC, SVR
from widemargin._core.threads import ONE_THREAD
from widemargin._gram.layout import arrange
from widemargin._gram.tiling import tile
from widemargin._models.estimates import Estimates
from widemargin._models.tiled_sums import TiledSums
from widemargin.kernels import RBF


@pytest.mark.parametrize("bounds", [[0, 5000], [0, 1800, 5000], [0, 1800, 1800, 3000, 5000]], ids=str)
@pytest.mark.parametrize("count", [12, 30], ids=["dense", "sparse"])
def test_rearranged_vectors_in_regions_give_the_same_sums(bounds, count):
    random, kernel, bounds = np.random.default_rng(0), RBF(30.0), np.array(bounds)
    vectors, new = islands(4000, count)[0][random.integers(4000, size=5000)], islands(300, count, seed=1)[0]
    coef, K, (tiling, operand) = random.normal(size=(2, 5000)), kernel(vectors, new), tile(kernel, arrange(vectors))
    expected = np.array([coef[:, a:b] @ K[a:b] for a, b in pairwise(bounds)])
    if len(bounds) == 3:
        expected = np.array([expected.sum(axis=0), np.zeros_like(expected[0])])
    exact = TiledSums.rearranged(tiling, operand, bounds, arrange(vectors))
    assert exact.division and (exact.columns.count < 4000) == (len(bounds) <= 3)
    for dtype, error in ((None, 1e-11), (np.float64, 1e-8), (np.float32, 3e-4)):
        sums = exact.shortened(operand, dtype) if dtype else exact
        found = sums(new, coef, ONE_THREAD)
        assert_allclose(found.reshape(expected.shape), expected, atol=error, rtol=0)
        assert_array_equal(sums(new[:9], coef, ONE_THREAD), found[:, :9])
    found, errors = Estimates(exact, operand, coef)(new, ONE_THREAD)
    assert (np.abs(found.reshape(expected.shape) - expected) <= errors[:, None]).all() and errors.max() < 0.1


def test_the_short_series_has_33_bits():
    kernel, new = RBF(1.0), np.linspace(0, 6.4, 20_001)[:, None]
    tiling, operand = tile(kernel, np.zeros((1, 1)))
    sums = TiledSums.in_order(tiling, operand, np.array([0, 1])).shortened(operand, np.float64)
    errors = np.abs(sums(new, np.ones((1, 1)), ONE_THREAD)[0] / np.exp(-np.square(new[:, 0])) - 1)
    assert 1e-12 < errors.max() < 2.0**-33


@pytest.mark.parametrize(("tol", "is_short", "error"), [(1e-3, True, 1e-4), (1e-7, False, 1e-9)])
@pytest.mark.parametrize("model", [SVC(C=300), SVR(C=300)], ids=str)
def test_large_multipliers_get_the_short_series_unless_tol_is_small(model, tol, is_short, error):
    X, y = blobs(3000, 3, spread=3)
    model.set_params(gamma=0.05, tol=tol).fit(X[:2000], y[:2000])
    scores, columns = getattr(model, "decision_function", model.predict)(X), model._decision.expansion._tiled.columns
    assert columns.dtype == np.float64 and columns.has_short_series == is_short
    assert_allclose(scores, RBF(0.05)(X, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_, 0, error)

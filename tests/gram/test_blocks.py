"""Mirroring a square block, ordering sparse columns and compressing on threads save time, and change no value."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from samples import blobs, mostly_zeros

from widemargin import SVC, certify
from widemargin._compiled.tiles import GROUP
from widemargin._core.threads import ONE_THREAD, ThreadGroup
from widemargin._gram import layout, tiled
from widemargin._gram.build import build_gram
from widemargin._gram.layout import arrange, as_sparse
from widemargin._gram.tiling import tile
from widemargin.kernels import RBF, Laplacian, Polynomial


def families(rows=700):
    """Sparse rows that take most of their features from one of three overlapping sets."""
    random = np.random.default_rng(0)
    own = (np.arange(400) - 25 * random.integers(3, size=(rows, 1))) % 400 < 90
    return random.random((rows, 400)) * own * (random.random((rows, 400)) < 0.9)


@pytest.mark.parametrize("batch", [256, 259, 325, 10**6])
@pytest.mark.parametrize("kernel", [RBF(0.05), Laplacian(0.05) + RBF(0.1), Polynomial(2, 0.1)], ids=str)
@pytest.mark.parametrize("X", [blobs(700, 5)[0], mostly_zeros(700)[0], families()], ids=["dense", "sparse", "merged"])
def test_a_mirrored_block_has_the_bits_of_a_whole_one(kernel, X, batch, monkeypatch):
    exact = build_gram(kernel, arrange(X), 1e8, False)
    monkeypatch.setattr(tiled, "_WORK_PER_BATCH", batch * exact.cost)
    for gram in filter(None, (exact, exact.in_float32())):
        for count in (1, 63, 64, 65, 97, 257, 700):
            rows, whole = np.random.default_rng(count).permutation(700)[:count], gram.new_store(count, count)
            gram.fill(rows, rows.copy(), whole, np.arange(count), ONE_THREAD)
            block = gram.block(rows, ThreadGroup(3))
            assert_array_equal(block[:, :count], whole[:, :count])
            assert not block[:, count:].any()


@pytest.mark.parametrize("shape", [(1000, 784), (1400, 491), (600, 1000)], ids=str)
def test_a_wide_matrix_that_is_stored_in_batches_gives_the_optimum(shape):
    X = np.random.default_rng(0).normal(size=shape)
    assert certify(SVC().fit(X, X[:, 0] > 0), X, X[:, 0] > 0).optimal


@pytest.mark.parametrize("count", [0, 1, 5, 700])
def test_ordering_permutes_the_columns_into_groups_with_fewer_features(count):
    (tiling, operand), chosen = tile(RBF(0.05), arrange(families())), np.arange(count)
    order = tiling.quickest_order(operand, chosen, 10**6)
    assert tiling.group == GROUP and sorted(order) == list(chosen)
    before, after = (tiling.columns(operand, own, np.float32).data[0][-1] for own in (chosen, order))
    assert after < 0.85 * before or count < 10


@pytest.mark.parametrize("density", [0, 0.02, 0.3])
def test_bands_compressed_side_by_side_make_one_matrix(density, monkeypatch):
    monkeypatch.setattr(layout, "_CELLS_PER_BAND", 500)
    X = mostly_zeros(density=density)[0]
    found, expected = as_sparse(X, ThreadGroup(3)), sp.csr_array(X)
    for name in ("indptr", "indices", "data"):
        assert_array_equal(getattr(found, name), getattr(expected, name))

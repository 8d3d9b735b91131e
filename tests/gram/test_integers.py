"""Whole multiples of one unit are multiplied as integers, and nothing else is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from widemargin import SVC, certify
from widemargin._core.threads import ONE_THREAD, ThreadGroup
from widemargin._gram.build import build_gram
from widemargin._gram.integers import tile_integers
from widemargin._gram.layout import arrange
from widemargin._gram.tiled import TiledGram
from widemargin.kernels import RBF, Laplacian


def pixels(rows=300, columns=201, share=1.0, low=0, high=255):
    """Runs of four neighbouring values are zero together, as in pictures. A third of the runs are never used."""
    random = np.random.default_rng(0)
    is_lit = random.random((rows, columns)) < share * (1.5 * (np.arange(columns) % 3 > 0) if share < 1 else 1)
    return random.integers(low, high + 1, (rows, columns)) * is_lit.repeat(4, axis=1)[:, :columns]


MULTIPLES = {
    "dense": (pixels() / 255, 0.02),
    "sparse": (pixels(columns=601, share=0.25) / 255, 0.02),
    "both signs": (pixels(low=-2000, high=2000) * 0.37, 1e-8),
    "the largest multiples": (np.column_stack([pixels(high=1), np.resize([32767, -32767, 0], 300)]) * 1.0, 1e-9),
    "huge unit": (pixels() * 1e100, 1e-207),
}


@pytest.mark.parametrize(("X", "gamma"), MULTIPLES.values(), ids=MULTIPLES)
def test_values_are_the_kernels_in_float64_and_within_their_bound_in_float32(X, gamma):
    gram, rows, K = TiledGram(*tile_integers(RBF(gamma), arrange(X))), np.arange(len(X)), RBF(gamma)(X)
    assert_allclose(gram.block(rows, ThreadGroup(2))[:, : len(X)], K, rtol=1e-13)
    coef, sums = np.random.default_rng(0).normal(size=len(X)), np.zeros((2, len(X)))
    single = gram.in_float32()
    single.add(rows, rows, np.array([coef, np.abs(coef) * (1 + single.movement_weight)]), sums, ONE_THREAD)
    errors = np.abs(sums[0] - K @ coef)
    assert errors.max() > 0 and (errors <= single.error_bounds(rows, sums[1], np.abs(coef).sum())).all()
    order = np.argsort(-gram.closeness(rows, rows[:1], ONE_THREAD))
    assert np.diff(K[0, order]).max() < 1e-13


def spoilt(value):
    X = pixels() / 255
    X[-1, -2] = value
    return X


NOT_MULTIPLES = {
    "one value off by 1e-14": (RBF(0.02), spoilt(100 / 255 + 1e-14)),
    "one value below the unit": (RBF(0.02), spoilt(1e-200)),
    "one multiple past 16 bits": (RBF(1e-5), spoilt(32768 / 255)),
    "one value past any integer": (RBF(0.02), spoilt(1e100)),
    "a product past 32 bits": (RBF(1e-10), pixels(high=8000) * 1.0),
    "rounded to float32": (RBF(0.02), (pixels() / 255).astype(np.float32).astype(np.float64)),
    "far from the origin": (RBF(1.0), (pixels() + 1000) / 255),
    "another kernel": (Laplacian(0.02), pixels() / 255),
    "a gamma for each column": (RBF(np.linspace(0.01, 0.02, 201)), pixels() / 255),
}


@pytest.mark.parametrize(("kernel", "X"), NOT_MULTIPLES.values(), ids=NOT_MULTIPLES)
def test_other_data_is_multiplied_as_floats(kernel, X):
    assert tile_integers(kernel, arrange(X)) is None
    block = build_gram(kernel, arrange(X), 1e8, False).block(np.arange(50), ONE_THREAD)
    assert_allclose(block[:, :50], kernel(X[:50]), rtol=1e-11)


def test_a_fit_on_integers_is_optimal_on_any_threads_and_scores_other_rows():
    X = pixels(2600, 601, share=0.25) / 255
    y = X[:, :300].sum(axis=1) > X[:, 300:].sum(axis=1)
    first, second = (SVC(C=10, gamma=0.02, n_jobs=count).fit(X, y) for count in (1, 3))
    assert tile_integers(RBF(0.02), arrange(X)) and certify(first, X, y).optimal
    assert_array_equal(first.dual_coef_, second.dual_coef_)
    new = X[:50] * np.pi / 3
    expected = RBF(0.02)(new, first.support_vectors_) @ first.dual_coef_[0] + first.intercept_
    assert_allclose(first.decision_function(new), expected, atol=1e-4)


def test_multiples_near_the_largest_float_are_left_alone_in_silence():
    assert tile_integers(RBF(1.0), pixels() * 1e305) is None

"""`predict` takes a short cut through float32, and must still give the class that `decision_function` gives."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from samples import blobs, mostly_zeros

from widemargin import SVC, NuSVC, kernels
from widemargin._core.threads import ThreadGroup
from widemargin._gram.layout import arrange
from widemargin._gram.tiling import tile
from widemargin._models.estimates import Estimates
from widemargin._models.pairs import has_clear_winner
from widemargin._models.tiled_sums import TiledSums


@pytest.mark.parametrize("gamma", [1e-4, 0.05, 1, 10])
@pytest.mark.parametrize("stretch", [1, 3, 1e3, 1e25])
@pytest.mark.parametrize("X", [blobs(500, 2)[0], blobs(500, 40)[0], mostly_zeros(500)[0]])
def test_errors_stay_within_their_bound(gamma, stretch, X):
    kernel, vectors, new = kernels.RBF(gamma), X[:400], X[300:] * stretch
    coef, bounds = np.random.default_rng(0).lognormal(0, 3, (2, 400)) * [[1], [-1]], np.array([0, 150, 400])
    tiling, operand = tile(kernel, arrange(vectors))
    sums, bound = Estimates(TiledSums.in_order(tiling, operand, bounds), operand, coef)(new, ThreadGroup(2))
    K = kernel(vectors, new)
    errors = np.abs(sums.reshape(2, 2, -1) - [coef[:, :150] @ K[:150], coef[:, 150:] @ K[150:]])
    assert (errors <= bound[:, None]).all()
    if stretch == 1:
        assert errors.max() > 0 and bound.max() < 0.01 * np.abs(coef).sum()


def test_a_clear_winner_beats_each_rival_by_more_than_the_errors():
    # Pairs (0, 1), (0, 2), (1, 2). The rows: 0 wins; 2 wins; 0 wins narrowly; a cycle; 1 wins; not a number.
    scores = np.array([[1, 0, 1, 1, -1, np.nan], [1, -1, 0.3, -1, 0, 1], [0, -1, 1, 1, 1, 1]])
    errors = np.repeat([[0.1], [0.1], [0.25]], 6, axis=1)
    assert has_clear_winner(scores, errors).tolist() == [True, True, False, False, True, False]


def rows_astride_boundaries(model, X):
    """Pairs of rows that bisection has left on either side of a boundary, too close for float32 to part."""

    def label(rows):
        # A few rows at a time are scored without estimates.
        return np.concatenate([model.predict(part) for part in np.array_split(rows, 4)])

    left, right = X[:400], X[400:800]
    own = label(left)
    for _ in range(36):
        middle = (left + right) / 2
        is_left = (label(middle) == own)[:, None]
        left, right = np.where(is_left, middle, left), np.where(is_left, right, middle)
    return np.vstack([left, right]), np.concatenate([own, label(right)])


@pytest.mark.parametrize(
    ("model", "classes"), [(SVC(), 2), (NuSVC(nu=0.7, gamma=1), 2), (SVC(), 4), (SVC(break_ties=True), 4)]
)
def test_labels_are_those_of_float64_even_on_the_boundary(model, classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(2500, 5))
    y = (X[:, :classes] + random.normal(size=(2500, classes))).argmax(axis=1)
    model.set_params(tol=1e-6).fit(X, y)
    rows, labels = rows_astride_boundaries(model, X)
    assert model._decision.expansion.estimates is not None and (labels[:400] != labels[400:]).sum() > 100
    assert_array_equal(model.predict(rows), labels)
    assert_array_equal(model.predict(sp.csr_array(rows)), labels)
    if classes == 2 or model.break_ties:
        scores = model.decision_function(X)
        assert_array_equal(model.predict(X), scores >= 0 if classes == 2 else scores.argmax(axis=1))


def test_estimates_follow_the_coefficients_and_stay_out_of_a_pickle():
    X = np.random.default_rng(0).normal(size=(1500, 5))
    model = SVC(tol=1e-6).fit(X, np.arange(1500) % 2)
    size = len(pickle.dumps(model))
    model.predict(X)
    assert model._decision.expansion.estimates is not None and len(pickle.dumps(model)) == size
    model.dual_coef_ *= -1
    assert_array_equal(model.predict(X), model.decision_function(X) >= 0)

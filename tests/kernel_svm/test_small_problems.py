"""Small problems are solved whole, alone or stacked, and get the model and certificate that decomposition gives."""

import itertools

import numpy as np
import pytest
from samples import blobs
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify
from widemargin._core.monitor import Monitor
from widemargin._kernel_svm.decomposition import Decomposition


@pytest.fixture
def decompositions(monkeypatch):
    seen, run = [], Decomposition.run
    monkeypatch.setattr(
        Decomposition, "run", lambda decomposition, goal: seen.append(decomposition) or run(decomposition, goal)
    )
    return seen


def figures(certificate):
    return np.array([(pair.primal, pair.dual, pair.kkt_violation) for pair in certificate.pairs])


@pytest.mark.parametrize("C", [1e-3, 2.0], ids=["no free multiplier", "some"])
def test_stacked_pairs_are_their_own_binary_models(C, decompositions):
    X, y = blobs(24 * 9, classes=24)  # more pairs than one stack holds
    model = SVC(C=C, gamma=0.3, decision_function_shape="ovo").fit(X, y)
    assert not decompositions and model.certificate_.optimal
    assert figures(model.certificate_) == pytest.approx(figures(certify(model, X, y)), abs=1e-9)
    for index in (0, 100, 255, 256, 275):
        rows = np.isin(y, model.certificate_.pairs[index].classes)
        alone = SVC(C=C, gamma=0.3, tol=1e-9, callback=lambda _: None).fit(X[rows], y[rows])
        assert model.decision_function(X)[:, index] == pytest.approx(-alone.decision_function(X), abs=3e-3)


def test_large_and_ill_conditioned_pairs_are_decomposed(decompositions):
    X, y = blobs(1000, 2, classes=10, spread=0.3)
    X[y == 9], y[y < 7] = X[y == 9] + 50, 0
    model = SVC(C=1e6, gamma=0.5).fit(X, y)
    assert 3 <= len({id(decomposition._stats) for decomposition in decompositions}) < 6
    assert certify(model, X, y).optimal


def test_a_limit_holds_for_each_stacked_pair():
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_iter=5).fit(*blobs(200, classes=4))
    assert model.n_iter_.tolist() == [5] * 6 and model.certificate_.status == "max_iter"


@pytest.mark.parametrize("kind", [NuSVC, SVR, NuSVR, OneClassSVM])
def test_every_formulation_solves_a_small_problem_whole(kind, decompositions):
    X, y = blobs(150)
    model = kind().fit(X, y)
    assert not decompositions and certify(model, X, y).optimal


def test_a_stack_that_runs_out_of_time_keeps_its_work(decompositions, monkeypatch):
    checks = itertools.count()
    monkeypatch.setattr(Monitor, "elapsed", lambda _: next(checks))
    X, y = blobs(500, 2, classes=5)
    with pytest.warns(ConvergenceWarning):
        model = SVC(C=1e6, max_time=4, n_jobs=1).fit(X, y)
    assert (model.n_iter_ > 0).tolist() == [True] * 4 + [False] * 6 and not decompositions
    assert {pair.status for pair in model.certificate_.pairs} == {"max_time"}
    assert figures(model.certificate_) == pytest.approx(figures(certify(model, X, y)), rel=1e-6)


def test_a_pair_goes_on_from_the_stack_within_its_limit():
    with pytest.warns(ConvergenceWarning):
        model = SVC(C=1e6, max_iter=6000).fit(*blobs(300, 2, classes=3))
    assert model.n_iter_.max() == 6000


@pytest.mark.parametrize("max_iter", [100, 10_000, 25_000])
def test_a_stack_leaves_a_linear_kernel_the_steps_for_newtons_method(max_iter):
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", max_iter=max_iter).fit(X, y)
    assert model.certificate_.optimal and certify(model, X, y).optimal

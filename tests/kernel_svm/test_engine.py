"""The batch engine gives the models and certificates that the decomposition solver gives, however it is paused."""

import itertools
import pickle
import sys
from dataclasses import asdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify
from widemargin._core.monitor import Monitor
from widemargin._kernel_svm import engine_driver, fit
from widemargin._kernel_svm.calibration import fit_sigmoids
from widemargin._kernel_svm.decomposition import Decomposition
from widemargin._kernel_svm.problems import c_classification, nu_classification

FORMULATIONS = [SVC(C=30), NuSVC(nu=0.6), SVR(C=30), NuSVR(C=3), OneClassSVM(nu=0.2)]


@pytest.fixture
def decompositions(monkeypatch):
    seen, run = [], Decomposition.run
    monkeypatch.setattr(Decomposition, "run", lambda self, *given: seen.append(self) or run(self, *given))
    return seen


def figures(certificate):
    return np.array([(pair.primal, pair.dual, pair.kkt_violation) for pair in certificate.pairs])


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("C", [1e-3, 2.0], ids=["no free multiplier", "some"])
def test_batched_pairs_are_their_own_binary_models(C, decompositions):
    X, y = blobs(24 * 9, classes=24)
    model = SVC(C=C, gamma=0.3, decision_function_shape="ovo").fit(X, y)
    assert not decompositions and model.certificate_.optimal
    assert figures(model.certificate_) == pytest.approx(figures(certify(model, X, y)), abs=1e-9)
    for index in (0, 100, 255, 275):
        rows = np.isin(y, model.certificate_.pairs[index].classes)
        alone = SVC(C=C, gamma=0.3, tol=1e-9).fit(X[rows], y[rows])
        assert model.decision_function(X)[:, index] == pytest.approx(-alone.decision_function(X), abs=3e-3)


@pytest.mark.parametrize("rows", [60, 700], ids=["one working set", "many"])
@pytest.mark.parametrize("model", FORMULATIONS, ids=str)
def test_every_formulation_agrees_with_the_decomposition_solver(model, rows, decompositions, monkeypatch):
    X, y = blobs(rows, classes=3)
    by_engine = clone(model).set_params(tol=1e-7).fit(X, y)
    assert not decompositions and certify(by_engine, X, y).optimal
    monkeypatch.setattr(fit, "LARGEST_SMALL_PROBLEM", 0)
    decomposed = clone(by_engine).fit(X, y)
    assert decompositions
    assert_allclose(scores(by_engine, X), scores(decomposed, X), atol=1e-5)


@pytest.mark.parametrize("rows", [90, 900, 2000])
@pytest.mark.parametrize("model", [*FORMULATIONS, SVC(C=1e6), SVC(kernel="linear")], ids=str)
def test_no_listener_or_thread_changes_a_bit(model, rows):
    X, y = blobs(rows, 3, classes=2 if rows > 1000 else 4)
    first, heard = clone(model).set_params(n_jobs=1).fit(X, y), []
    for change in ({"callback": heard.append}, {"verbose": True, "n_jobs": 3}):
        other = clone(model).set_params(**change).fit(X, y)
        assert other.certificate_ == first.certificate_
        assert_array_equal(other.dual_coef_, first.dual_coef_)
        assert_array_equal(other.n_iter_, first.n_iter_)
    assert heard


@pytest.mark.parametrize("model", [SVC(), NuSVC(), SVC(probability=True), SVC(kernel="linear")], ids=str)
def test_no_python_runs_once_for_each_pair(model, monkeypatch):
    monkeypatch.setattr(engine_driver, "_BUDGET", np.inf)

    def calls(classes):
        X, y = blobs(8 * classes, 30, classes=classes)
        model.set_params(n_jobs=1).fit(X, y)
        events = []
        sys.setprofile(lambda frame, event, _: events.append(event))
        model.fit(X, y)
        sys.setprofile(None)
        return len(events)

    assert calls(40) - calls(10) < 40 * 39 / 2 - 10 * 9 / 2


@pytest.mark.parametrize("probability", [False, True])
def test_classes_whose_matrix_does_not_fit_are_solved_in_blocks(probability, decompositions):
    X, y = blobs(1500, classes=30)
    y[y > 19] = 0
    whole, in_blocks = (
        SVC(cache_size=size, tol=1e-7, probability=probability, random_state=0, decision_function_shape="ovo").fit(X, y)
        for size in (200, 1)
    )
    assert not decompositions and in_blocks.certificate_.optimal
    assert_allclose(in_blocks.decision_function(X), whole.decision_function(X), atol=1e-5)
    assert_allclose(in_blocks.probA_, whole.probA_, atol=1e-4)


def test_only_large_pairs_are_decomposed(decompositions):
    X, y = blobs(2000, 2, classes=10, spread=0.3)
    y[y < 7] = 0
    model = SVC(gamma=0.5).fit(X, y)
    assert len({id(decomposition._stats) for decomposition in decompositions}) == 3
    assert certify(model, X, y).optimal


def test_a_problem_that_rounds_too_much_is_handed_to_the_decomposition_solver(decompositions):
    X, y = blobs(200)
    model = SVC(C=100, tol=1e-11).fit(X, y)
    assert decompositions and model.certificate_.optimal and certify(model, X, y).optimal


@pytest.mark.parametrize(("settings", "classes"), [({"max_iter": 5}, 4), ({"max_iter": 1300, "C": 1e6}, 3)], ids=str)
def test_a_limit_holds_for_each_pair(settings, classes):
    with pytest.warns(ConvergenceWarning):
        model = SVC(**settings).fit(*blobs(300, 2, classes=classes))
    assert model.n_iter_.max() == settings["max_iter"] and model.certificate_.status == "max_iter"


def test_a_batch_that_runs_out_of_time_keeps_its_work(monkeypatch):
    checks = itertools.count()
    monkeypatch.setattr(Monitor, "elapsed", lambda _: next(checks))
    monkeypatch.setattr(engine_driver, "_BUDGET", 0.0)
    X, y = blobs(500, 2, classes=5)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVC(max_time=20, n_jobs=1).fit(X, y)
    statuses = [pair.status for pair in model.certificate_.pairs]
    assert (statuses[0], statuses[-1], model.n_iter_[-1]) == ("optimal", "max_time", 0)
    assert figures(model.certificate_) == pytest.approx(figures(certify(model, X, y)), rel=1e-6)


@pytest.mark.parametrize("max_iter", [100, 400, 10_000, 25_000])
def test_a_linear_kernel_keeps_steps_for_newtons_method(max_iter):
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", max_iter=max_iter).fit(X, y)
    assert model.certificate_.optimal and certify(model, X, y).optimal


@pytest.mark.parametrize("layout", ["C", "F", "strided", "asymmetric"])
def test_a_precomputed_matrix_is_read_by_rows_in_any_layout(layout):
    X, y = blobs(300)
    K = rbf_kernel(X)
    K[7, 200:] += 0.05 * (layout != "C")
    K = np.asfortranarray(K) if layout == "F" else K.repeat(2, axis=1)[:, ::2] if layout == "strided" else K
    model = SVC(kernel="precomputed").fit(K, y)
    assert figures(model.certificate_) == pytest.approx(figures(certify(model, K, y)), abs=1e-9)


def test_the_pairs_certificates_are_plain_tuples_to_every_reader():
    def fresh():
        return SVC().fit(*blobs(classes=3)).certificate_

    assert [part["classes"] for part in asdict(fresh())["_parts"]] == [(0, 1), (0, 2), (1, 2)]
    assert pickle.loads(pickle.dumps(fresh())) == fresh() and hash(fresh()) == hash(fresh())
    assert b"_kernel_svm" not in pickle.dumps(fresh())


@pytest.mark.parametrize("seed", range(10))
def test_a_guess_becomes_feasible_in_every_problem_of_a_batch(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 9, 12)
    signs, bounds = np.tile([1.0, -1.0], 6).repeat(sizes), np.append(0, sizes.cumsum()[1::2])
    rows, weights = (
        np.arange(len(signs)),
        random.uniform(0.1, 3, len(signs)) * np.repeat(10.0 ** np.arange(12, 0, -2), np.diff(bounds)),
    )
    for batch in (c_classification(rows, signs, weights, bounds), nu_classification(rows, signs, 0.4, weights, bounds)):
        beta = batch.nearest_feasible(signs * weights * random.choice([0, 0, 0.3, 1, 2], len(signs)))
        assert (batch.lower <= beta).all() and (beta <= batch.upper).all()
        for group in batch.groups:
            assert beta[group].sum() == pytest.approx(batch.start[group].sum(), abs=1e-12 * weights[group].sum())


def test_each_sigmoid_minimises_its_own_cross_entropy():
    random, bounds = np.random.default_rng(0), np.array([0, 2, 40, 300])
    signs, weights = np.tile([1.0, -1.0], 150), random.uniform(0.2, 2, 300)
    values, (A, B) = 50 * (signs + random.normal(size=300)), np.empty((2, 3))
    fit_sigmoids(values.copy(), signs.copy(), weights.copy(), bounds, A, B)
    for pair, rows in enumerate(map(slice, bounds[:-1], bounds[1:])):
        half = len(signs[rows]) / 2
        targets = np.where(signs[rows] > 0, half + 1, 1) / (half + 2)

        def loss(point, rows=rows, targets=targets):
            exponents = point[0] * values[rows] / 50 + point[1]
            return weights[rows] @ (np.logaddexp(0, exponents) - (1 - targets) * exponents)

        assert_allclose([50 * A[pair], B[pair]], minimize(loss, [0, 0], tol=1e-10).x, atol=1e-4)


@pytest.mark.parametrize("probability", [False, True])
def test_a_stopped_fit_computes_no_more_kernel_matrices(probability, monkeypatch):
    matrices, of = [], fit.StoredGram.of
    monkeypatch.setattr(fit.StoredGram, "of", lambda *given: matrices.append(1) or of(*given))
    X, y = blobs(1500, classes=30)
    with pytest.warns(ConvergenceWarning):
        model = SVC(cache_size=1, n_jobs=1, probability=probability, callback=lambda _: True).fit(X, y)
    assert len(matrices) == 1 and model.certificate_.status == "callback"
    assert figures(model.certificate_) == pytest.approx(figures(certify(model, X, y)), rel=1e-6)


@pytest.mark.parametrize("model", [SVC(), NuSVC(nu=0.7), SVC(kernel="linear")], ids=str)
def test_with_no_time_to_calibrate_the_probabilities_follow_the_models_own_scores(model, monkeypatch):
    X, y = blobs(150, classes=3)
    X += 5
    model = clone(model).set_params(probability=True, decision_function_shape="ovo", max_time=1)
    monkeypatch.setattr(Monitor, "elapsed", lambda _: 2 * hasattr(model, "certificate_"))
    with pytest.warns(ConvergenceWarning, match="calibrate"):
        model.fit(X, y)
    rows, (A, B) = y < 2, np.empty((2, 1))
    own, signs = model.decision_function(X[rows])[:, 0].copy(), 1.0 - 2 * y[rows]
    fit_sigmoids(own, signs, np.ones(len(own)), np.array([0, len(own)]), A, B)
    assert_allclose([model.probA_[0], model.probB_[0]], [A[0], B[0]], atol=1e-6)

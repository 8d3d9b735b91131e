"""LowRankSVC and LowRankSVR."""

import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from samples import blobs, mostly_zeros, svc_optimum
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from widemargin import SVC, SVR, LowRankSVC, LowRankSVR, certify, diagnose, explain, kernels, plot
from widemargin._core.threads import ThreadGroup
from widemargin._linear_svm.low_rank import fit
from widemargin._linear_svm.low_rank.landmarks import choose_landmarks
from widemargin._linear_svm.newton_system import Basis, SummedHessian


def waves(rows=300):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * np.random.default_rng(1).normal(size=rows)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "cosine", "linear", lambda X, Z: rbf_kernel(X, Z)])
def test_at_full_rank_it_is_the_exact_svm(kernel):
    for low, exact, (X, y) in ((LowRankSVC, SVC, blobs(150)), (LowRankSVR, SVR, waves(150))):
        weights = np.random.default_rng(2).integers(0, 3, len(y))
        model = low(kernel=kernel, coef0=1, rank=150, tol=1e-9).fit(X, y, weights)
        reference = exact(kernel=kernel, coef0=1, tol=1e-8).fit(X, y, weights)
        assert model.certificate_.primal == pytest.approx(reference.certificate_.dual, rel=1e-6)
        assert model.certificate_.approximation_error < 1e-7
        method = "decision_function" if low is LowRankSVC else "predict"
        assert getattr(model, method)(X) == pytest.approx(getattr(reference, method)(X), abs=2e-3)


def test_it_is_the_optimum_for_the_nystroem_kernel_and_says_how_far_that_is():
    X, y = blobs(200)
    model = LowRankSVC(gamma=0.3, C=2, rank=15, tol=1e-9).fit(X, y)
    across = rbf_kernel(X, X[model.landmarks_], 0.3)
    approximation = across @ np.linalg.solve(across[model.landmarks_], across.T)
    assert model.certificate_.dual == pytest.approx(svc_optimum(approximation, y, 2), rel=1e-7)
    assert model.certificate_.approximation_error == pytest.approx(1 - approximation.diagonal().mean())
    assert "rank-15 approximation" in model.certificate_.problem and "approximate problem" in str(model.certificate_)
    assert LowRankSVC(gamma=0.3, rank=60).fit(X, y).certificate_.approximation_error < 0.5 * (
        model.certificate_.approximation_error
    )


@pytest.mark.parametrize("seed", range(8))
def test_certify_agrees_however_smooth_the_kernel(seed):
    X, y = blobs(400, 1 + seed % 4, classes=2 + seed % 2, seed=seed)
    model = LowRankSVC(gamma=10.0 ** (seed % 4 - 3), C=10.0 ** (seed % 5 - 1), rank=200, class_weight={0: 2}).fit(X, y)
    audit = certify(model, X, y)
    assert model.certificate_.optimal and audit.optimal
    assert (audit.primal, audit.dual) == pytest.approx((model.certificate_.primal, model.certificate_.dual), rel=1e-5)
    model.intercept_ = model.intercept_ + 0.5
    assert not certify(model, X, y).optimal


def test_landmarks_are_never_copies_of_each_other():
    X, y = blobs(10)
    model = LowRankSVC(rank=50).fit(np.tile(X, (30, 1)), np.tile(y, 30))
    assert model.rank_ == 10 and sorted(model.landmarks_ % 10) == [*range(10)]


@pytest.mark.parametrize(
    "data", [blobs(3000, 5), blobs(1500, 120), mostly_zeros(1500)], ids=["narrow", "wide", "sparse"]
)
def test_holding_recomputing_and_spilling_give_one_model(data):
    settings = {"rank": 70, "tol": 1e-8, "random_state": 3}
    held, bounded = (LowRankSVC(cache_size=size, **settings).fit(*data) for size in (200, 0.3))
    assert bounded.decision_function(data[0]) == pytest.approx(held.decision_function(data[0]), abs=1e-6)
    for other in (LowRankSVC(n_jobs=1, **settings).fit(*data), LowRankSVC(n_jobs=5, **settings).fit(*data)):
        assert np.array_equal(other.landmark_coef_, held.landmark_coef_)


def test_a_start_from_a_sample_reaches_the_same_optimum():
    X, y = blobs(9000)
    model = LowRankSVC(rank=20).fit(X, y)
    assert model.certificate_.optimal and certify(model, X, y).optimal


@pytest.fixture
def dtypes(monkeypatch):
    """Lets small fits use float32, and lists the dtype of each design that is made."""
    made, design = [], fit.LowRankDesign
    monkeypatch.setattr(fit, "_FEWEST_FLOAT32_VALUES", 0)
    monkeypatch.setattr(fit, "LowRankDesign", lambda *arguments: made.append(arguments[3]) or design(*arguments))
    return made


@pytest.mark.parametrize("columns", [5, 200])
def test_a_solution_in_float32_is_certified_in_float64(dtypes, columns):
    X, y = blobs(600, columns, classes=3)
    model = LowRankSVC(C=5, rank=40, n_jobs=1).fit(X, y)
    assert dtypes == [np.float32] and model.certificate_.optimal
    audit = certify(model, X, y)
    assert (audit.primal, audit.dual) == pytest.approx((model.certificate_.primal, model.certificate_.dual), rel=1e-11)
    uncached = LowRankSVC(C=5, rank=40, cache_size=0.01, n_jobs=3).fit(X, y)
    assert uncached.decision_function(X) == pytest.approx(model.decision_function(X), abs=1e-7)


def test_wide_rows_that_fit_in_the_cache_need_no_temporary_file(dtypes, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", None)
    assert LowRankSVC(rank=40).fit(*blobs(600, 200)).certificate_.optimal and dtypes == [np.float32]


@pytest.mark.parametrize("fewest_in_float32", [0, np.inf])
def test_the_cache_is_filled_and_never_overfilled(monkeypatch, fewest_in_float32):
    designs, held, locate = weakref.WeakSet(), [], fit.LowRankDesign._locate

    def watched(design, *arguments):
        designs.add(design)
        held.append(sum(values.nbytes for each in designs for values in each._held.values()))
        return locate(design, *arguments)

    monkeypatch.setattr(fit, "_FEWEST_FLOAT32_VALUES", fewest_in_float32)
    monkeypatch.setattr(fit.LowRankDesign, "_locate", watched)
    LowRankSVC(rank=20, cache_size=0.25, n_jobs=1).fit(*blobs(9000, classes=3))
    assert 0.85 * 2**18 < max(held) <= 2**18


def test_float32_is_not_used_where_its_rounding_would_show(dtypes):
    X, y = blobs(400, 2)
    for settings in ({"tol": 1e-9, "rank": 10}, {"gamma": 0.01, "rank": 200}, {"kernel": "poly"}):
        assert LowRankSVC(**settings).fit(X, y).certificate_.optimal
    assert dtypes == [np.float64] * 3


def test_float64_finishes_what_float32_cannot(dtypes, monkeypatch):
    sums = fit._trace_sums
    monkeypatch.setattr(fit, "_trace_sums", lambda *arguments: sums(*arguments) * [1, 1, 1, 1, 0])
    X, y = blobs(400, 2, classes=3)
    model = LowRankSVC(gamma=0.05, C=100, rank=100, tol=1e-8).fit(X, y)
    assert dtypes == [np.float32, np.float64] and model.certificate_.optimal


def test_an_outlier_that_overflows_float32(dtypes, monkeypatch):
    monkeypatch.setattr(fit, "_TESTED_ROWS", 30)
    X, y = blobs(600, 5)
    X[7] = 1e40
    model = LowRankSVC(gamma=0.2, rank=10).fit(X, y)
    assert dtypes == [np.float32] and model.certificate_.optimal


@pytest.mark.parametrize("most_magnified", [0, 300, np.inf])
def test_the_newton_step_is_the_same_however_many_features_are_summed_as_kernel_values(most_magnified):
    (X, _), threads, random = blobs(300, 5), ThreadGroup(1), np.random.default_rng(0)
    landmarks = choose_landmarks(kernels.RBF(0.1) * 3.0, X, np.arange(300), 150, random, threads)
    factor = landmarks.leading_factor(most_magnified)
    assert len(factor) == {0: 1, np.inf: 150}.get(most_magnified) or 1 < len(factor) < 150
    basis, weights, total = Basis(factor), random.random(300), np.zeros((151, 151))
    fit.LowRankDesign(X, landmarks, basis.scales, np.float64, 1e5).add_outer(np.arange(300), weights, total, threads)
    solve, mean, _ = basis.solver(SummedHessian(total), 2.0, 0.0)
    features = landmarks.values(X, threads) @ landmarks.inverse.T
    centred, rhs = features - weights @ features / weights.sum(), random.normal(size=150)
    assert mean == pytest.approx((features - centred)[0], abs=1e-9)
    assert solve(rhs) == pytest.approx(np.linalg.solve(np.eye(150) + 2 * centred.T * weights @ centred, rhs), abs=1e-5)


def test_every_form_of_input_gives_one_model(tmp_path):
    X, y = mostly_zeros(400, 30, 0.2)
    X = X.astype(np.float32)
    np.save(tmp_path / "X.npy", X)
    settings = {"rank": 40, "tol": 1e-8}
    expected = LowRankSVC(**settings).fit(X.astype(float), y).decision_function(X)
    for rows in (np.load(tmp_path / "X.npy", mmap_mode="r"), sp.csr_array(X), pd.DataFrame(X).add_prefix("c")):
        model = pickle.loads(pickle.dumps(LowRankSVC(**settings).fit(rows, y)))
        assert model.decision_function(rows) == pytest.approx(expected, abs=1e-6)
    K = rbf_kernel(X.astype(float), gamma=1 / (30 * X.astype(float).var()))
    assert LowRankSVC(kernel="precomputed", **settings).fit(K, y).decision_function(K) == pytest.approx(
        expected, abs=1e-6
    )


def test_samples_that_are_not_numbers():
    kernel = kernels.pairwise(lambda s, t: len(set(s) & set(t)))
    assert LowRankSVC(kernel=kernel, C=10).fit(["aab", "abc", "xyz", "xxy"], [0, 0, 1, 1]).predict(["cab"]) == [0]


def test_a_class_weight_is_a_weight_on_its_rows():
    X, y = blobs(classes=3)
    by_class = LowRankSVC(gamma=0.2, rank=30, tol=1e-9, class_weight={1: 3}).fit(X, y)
    by_row = LowRankSVC(gamma=0.2, rank=30, tol=1e-9).fit(X, y, np.where(y == 1, 3, 1))
    assert by_class.decision_function(X) == pytest.approx(by_row.decision_function(X), abs=1e-6)


def test_a_class_that_weighs_next_to_nothing():
    X, y = blobs()
    model = LowRankSVC(class_weight={0: 1e3, 1: 1e-4}).fit(X, y)
    assert model.n_iter_ < 50 and model.intercept_ == pytest.approx([-1], abs=0.01)


def test_it_can_be_drawn():
    X, y = blobs(columns=2)
    for model in (LowRankSVC(rank=20), LowRankSVR(rank=20)):
        assert plot.decision_boundary(model.fit(X, y), X, y).collections


def test_an_indefinite_kernel_that_is_approximated_badly_warns():
    with pytest.warns(UserWarning, match="indefinite"):
        LowRankSVC(kernel="sigmoid").fit(*blobs())


def test_explanations_name_landmarks_and_a_diagnosis_names_support_vectors():
    for model, (X, y) in ((LowRankSVC(rank=25), blobs(classes=3)), (LowRankSVR(rank=25), waves())):
        (found,) = explain(model.fit(X, y), X[:1], top=None)
        assert sorted(found.rows) == sorted(model.landmarks_) and "label" not in found.to_frame()
        assert found.intercept + found.contributions.sum() == pytest.approx(found.score)
        report = diagnose(model, X, y)
        assert sorted([*report.free, *report.bound]) == model.support_.tolist()


def test_a_stopped_fit_has_true_bounds():
    X, y = blobs(500)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = LowRankSVC(rank=30, max_iter=1).fit(X, y)
    assert model.certificate_.dual < LowRankSVC(rank=30).fit(X, y).certificate_.dual < model.certificate_.primal
    assert certify(model, X, y).status == "not_optimal"


@pytest.mark.parametrize(
    ("settings", "X", "phrase"),
    [
        ({"rank": 0}, np.eye(2), "'rank' parameter"),
        ({"C": np.inf}, np.eye(2), "'C' parameter"),
        ({}, np.array([[np.nan, 0], [0, 1]], np.float32), "NaN"),
        ({"kernel": "linear"}, np.zeros((2, 2)), "not positive on any row"),
        ({"kernel": "poly", "gamma": 1}, np.eye(2) * 1e200, "infinity|overflow"),
    ],
)
def test_bad_input(settings, X, phrase):
    with pytest.raises(ValueError, match=phrase):
        LowRankSVC(**settings).fit(X, [0, 1])

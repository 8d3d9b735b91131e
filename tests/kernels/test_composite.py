"""Sums, products, multiples, kernels on some columns, and one gamma to a column."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.gaussian_process import kernels as gaussian_process
from sklearn.metrics import pairwise as reference
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import widemargin as wm
from widemargin._core.threads import ThreadGroup
from widemargin._gram.build import build_gram
from widemargin._gram.layout import arrange
from widemargin._gram.tiled import TiledGram
from widemargin._gram.tiling import SparseTiling, tile
from widemargin.kernels import RBF, Chi2, Cosine, Laplacian, Linear, Matern, Polynomial, Sigmoid, Tanimoto, pairwise
from widemargin.kernels._normal_form import normal_form

WIDTH = 120
GAMMAS = np.arange(WIDTH) % 4 / 50
FIRST, SOME = list(range(30)), [7, 0, 119, 3]


def rows(density, count=331):
    """They include a row of zeros, a copy, and a near copy."""
    random = np.random.default_rng(0)
    X = random.random((count, WIDTH)) * (random.random((count, WIDTH)) < density)
    X[1], X[3], X[5] = 0, X[2], X[4] * (1 + 1e-7)
    return X


def labels(X):
    return X[:, :15].sum(axis=1) > X[:, 15:30].sum(axis=1)


CASES = {
    "rbf by column": (RBF(GAMMAS), lambda X: reference.rbf_kernel(X * np.sqrt(GAMMAS), gamma=1)),
    "laplacian by column": (Laplacian(GAMMAS), lambda X: reference.laplacian_kernel(X * GAMMAS, gamma=1)),
    "no column": (RBF(0 * GAMMAS), lambda X: np.ones((len(X), len(X)))),
    "multiple": (Linear() * 0.5, lambda X: X @ X.T / 2),
    "sum": (
        0.6 * RBF(0.1) + 0.4 * Laplacian([1, 0, 2, 3]).on(SOME),
        lambda X: (
            0.6 * reference.rbf_kernel(X, gamma=0.1)
            + 0.4 * reference.laplacian_kernel(X[:, SOME] * [1, 0, 2, 3], gamma=1)
        ),
    ),
    "product of sums": (
        3 * (Matern(0.5, 0.125) + Cosine().on(FIRST)) * (Chi2(0.2) + 2 * Polynomial(2, 0.1, 1).on([1]).on([1, 2])),
        lambda X: (
            3
            * (gaussian_process.Matern(2.0, nu=0.5)(X) + reference.cosine_similarity(X[:, FIRST]))
            * (reference.chi2_kernel(X, gamma=0.2) + 2 * reference.polynomial_kernel(X[:, [2]], None, 2, 0.1, 1))
        ),
    ),
    "nested columns": (
        (RBF(1.0).on([1, 2]) + Linear()).on(SOME),
        lambda X: reference.rbf_kernel(X[:, [0, 119]], gamma=1) + reference.linear_kernel(X[:, SOME]),
    ),
    "additive": (
        sum(Laplacian(1.0).on([j, j + 1]) for j in range(40)),
        lambda X: sum(reference.laplacian_kernel(X[:, j : j + 2], gamma=1) for j in range(40)),
    ),
}


@pytest.mark.parametrize("density", [1.0, 0.05])
@pytest.mark.parametrize("name", CASES)
def test_both_forms_agree_with_scikit_learn(name, density):
    (kernel, expected), X = CASES[name], rows(density)
    K, every = expected(X), np.arange(len(X))
    assert_allclose(kernel(X), K, rtol=1e-12, atol=1e-13)
    assert_allclose(kernel(sp.csr_array(X), X[:50]), K[:, :50], rtol=1e-12, atol=1e-13)
    gram = build_gram(kernel, arrange(X), 1e8, False)
    assert isinstance(gram, TiledGram) and isinstance(gram._tiling, SparseTiling) == (density < 1)
    assert_allclose(gram.block(every, ThreadGroup(2))[:, : len(X)], K, rtol=1e-12, atol=1e-13)
    assert (np.abs(K) <= np.outer(gram.lengths, gram.lengths) * (1 + 1e-12)).all()
    coef, out = np.random.default_rng(0).normal(size=(2, 53)), np.zeros((2, len(X)))
    gram.add(every, every[:53], coef, out, ThreadGroup(2))
    assert_allclose(out, coef @ K[:53], rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("density", [1.0, 0.05])
def test_a_mirrored_block_has_the_bits_of_a_computed_one(density):
    X = rows(density, 601)
    gram, every = build_gram(CASES["product of sums"][0] + Tanimoto(), arrange(X), 1e8, False), np.arange(601)
    computed = gram.new_store(601, 601)
    gram.fill(every, every.copy(), computed, every, ThreadGroup(1))
    assert_array_equal(gram.block(every, ThreadGroup(2))[:, :601], computed[:, :601])


@pytest.mark.parametrize("kernel", [RBF([1, 2, 0.5]), Laplacian([1, 2, 0.5]), RBF(1.0) + Matern(0.5, 1.0)], ids=repr)
def test_an_offset_and_an_outlier_cost_no_digits(kernel):
    near = np.random.default_rng(0).integers(-8, 8, (100, 3)) / 8
    X = np.vstack([near + 2.0**30, [[1e15, 0, 0]]])
    assert_allclose(kernel(X)[:100, :100], kernel(near), atol=1e-13)
    block = build_gram(kernel, X, 1e8, False).block(np.arange(100), ThreadGroup(1))
    assert_allclose(block[:, :100], kernel(near), atol=1e-13)


@pytest.mark.parametrize("kernel", [Laplacian(0.3), Matern(0.5, 0.3), Chi2(0.3), Tanimoto() + RBF(0.3)], ids=repr)
def test_very_wide_rows_with_new_features_and_an_offset(kernel):
    X = rows(0.05, 80)
    X[:, 0] += 1e5
    new = X[:20] + 1e-3 * (np.arange(WIDTH) > 100)
    X[:, 101:] = 0
    wide, wide_new = (sp.csr_array(M) for M in (X, new))
    wide, wide_new = (
        sp.csr_array((M.data, M.indices * 10**4, M.indptr), (M.shape[0], 10**7)) for M in (wide, wide_new)
    )
    (tiling, operand), out = tile(kernel, wide), np.zeros((80, 20))
    columns = tiling.columns(operand, np.arange(80), np.float64)
    tiling.add(tiling.operand(wide_new), np.arange(20), columns, np.arange(81), np.ones((1, 80)), out, ThreadGroup(1))
    assert tiling.features is not None
    assert_allclose(out, kernel(X, new), atol=1e-12)
    assert_allclose(kernel(wide, wide_new), kernel(X, new), atol=1e-12)


@pytest.mark.parametrize("spread", [0.01, 1.0, 30.0])
@pytest.mark.parametrize(
    "kernel",
    [
        Laplacian(0.7),
        Matern(0.5, 0.3),
        Matern(2.5, 0.3),
        30 * RBF(0.1) + Laplacian([1, 0, 2, 3]) + 1e-3 * Matern(gamma=2),
    ],
    ids=repr,
)
def test_float32_values_stay_within_their_bound(kernel, spread):
    X, every = spread * np.random.default_rng(0).normal(size=(300, 4)) / 2 + 50, np.arange(300)
    gram = build_gram(kernel, X, 1e8, False).in_float32()
    values = gram.block(every, ThreadGroup(1))[:, :300].astype(np.float64)
    errors, bounds = np.abs(values - kernel(X)), np.array([gram.error_bounds(every, line, 1.0) for line in values])
    assert errors.max() > 0 and (errors <= bounds).all() and bounds.max() < 0.01 * values.max()


@pytest.mark.parametrize("kernel", [RBF(1.0) * RBF(1.0), RBF(1.0) + Linear(), 1e9 * RBF(1.0), Laplacian(1e9)], ids=repr)
def test_float32_is_not_used_without_a_bound(kernel):
    assert build_gram(kernel, rows(1.0), 1e8, False).in_float32() is None


MIXED = 0.5 * RBF(GAMMAS) + Tanimoto().on(FIRST) * Chi2(0.05) + Matern(gamma=0.02)
ESTIMATORS = [wm.SVC, wm.NuSVC, wm.SVR, wm.NuSVR, wm.OneClassSVM]


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("density", [1.0, 0.05])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_fit_is_the_precomputed_one_and_is_certified(estimator, density, tmp_path):
    X, new = np.split(rows(density), [300])
    model, y = estimator(kernel=MIXED, tol=1e-8).fit(X, labels(X)), labels(X)
    expected = estimator(kernel="precomputed", tol=1e-8).fit(MIXED(X), y)
    assert_allclose(scores(model, new), scores(expected, MIXED(new, X)), atol=1e-6)
    assert model.certificate_.status == wm.certify(model, X, y).status == "optimal"
    assert_array_equal(scores(clone(model).fit(sp.csr_array(X), y), sp.csr_array(new)), scores(model, new))
    assert_allclose(wm.explain(model, new[:1])[0].score, scores(model, new[:1])[0])
    assert wm.diagnose(model, X, y).pairs
    wm.save(model, tmp_path / "model.wm")
    assert wm.load(tmp_path / "model.wm").kernel == MIXED
    assert_array_equal(scores(wm.load(tmp_path / "model.wm"), new), scores(model, new))


@pytest.mark.parametrize("density", [1.0, 0.05])
@pytest.mark.parametrize("kernel", [MIXED, RBF(GAMMAS) + 2 * Laplacian(0.3).on(FIRST), RBF(0.1) + RBF(0.3).on(FIRST)])
def test_a_large_fit_is_certified_and_has_the_same_bits_on_any_threads(kernel, density):
    X = rows(density, 1700)
    one, two = (wm.SVC(kernel=kernel, n_jobs=threads).fit(X, labels(X)) for threads in (1, 2))
    assert_array_equal(one.dual_coef_, two.dual_coef_)
    assert_array_equal(one.decision_function(X)[:70], two.decision_function(X[:70]))
    assert one.certificate_.status == wm.certify(one, X, labels(X)).status == "optimal"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("density", [1.0, 0.05])
@pytest.mark.parametrize("estimator", [wm.KernelPerceptron(), wm.LowRankSVC(rank=30), wm.LowRankSVR(rank=30)], ids=repr)
def test_the_other_estimators_fit_as_on_a_function(estimator, density):
    X, estimator = rows(density, 300), clone(estimator).set_params(random_state=0)
    model, expected = (clone(estimator).set_params(kernel=k).fit(X, labels(X)) for k in (MIXED, MIXED.__call__))
    assert_allclose(scores(model, X), scores(expected, X), atol=1e-6)


FRAME = pd.DataFrame(rows(1.0, 90)[:, :3], columns=["age", "dose", "mass"])
SIDES = (FRAME.age > FRAME.mass).to_numpy()


@pytest.mark.parametrize(
    "estimator", [wm.SVC(), wm.SVCCV(Cs=2, gammas=2, cv=2), wm.LowRankSVR(random_state=0)], ids=repr
)
def test_columns_by_name_are_those_by_place(estimator):
    named, placed = (Linear().on(a) + RBF().on(b) for a, b in ((["mass", "age"], "dose"), ([-1, 0], 1)))
    model = clone(estimator).set_params(kernel=named).fit(FRAME, SIDES)
    expected = clone(estimator).set_params(kernel=placed).fit(FRAME.to_numpy(), SIDES)
    assert_array_equal(scores(model, FRAME), scores(expected, FRAME.to_numpy()))
    assert_array_equal(named(FRAME), placed(FRAME.to_numpy()))
    assert model.kernel == named


def test_a_dask_frame_has_its_columns_by_name():
    frame = pytest.importorskip("dask.dataframe").from_pandas(FRAME.assign(y=SIDES), npartitions=2)
    model = wm.LowRankSVC(kernel=Linear().on(["mass", "age"]) + Chi2().on("dose"), C=100)
    assert model.fit(frame[list(FRAME)], frame.y).score(FRAME, SIDES) > 0.95


@pytest.mark.parametrize("kernel", [RBF(2.0) + Laplacian().on([0]), Matern(), Matern(0.5), Chi2()], ids=repr)
def test_a_search_sets_the_gammas_that_are_none(kernel):
    search = wm.SVRCV(kernel=kernel, Cs=[1, 10], gammas=3, cv=3, tol=1e-7).fit(FRAME, FRAME.age**2)
    grid = {"C": search.Cs_, "gamma": search.gammas_}
    expected = GridSearchCV(wm.SVR(kernel=kernel, tol=1e-7), grid, cv=3).fit(FRAME, FRAME.age**2)
    assert len(search.gammas_) == 3 and search.best_params_ == expected.best_params_
    assert_allclose(search.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], atol=1e-5)


def test_set_params_leaves_a_shared_kernel_and_a_fitted_model_alone():
    shared = RBF(1.0).on([0, 2]) + 2 * Matern()
    model = wm.SVC(kernel=shared).fit(FRAME, SIDES)
    before = model.decision_function(FRAME)
    make_pipeline(model).set_params(svc__kernel__k1__gamma=[3, 4], svc__kernel__k2__k1=5, svc__kernel__k2__k2__nu=0.5)
    assert model.kernel == RBF([3, 4]).on([0, 2]) + 5 * Matern(0.5) and shared == RBF(1.0).on([0, 2]) + 2 * Matern()
    assert model.get_params()["kernel__k1__columns"] == (0, 2) and clone(model).kernel == model.kernel
    assert shared.set_params(k1=Linear()) is shared and shared == Linear() + 2 * Matern()
    assert_array_equal(model.decision_function(FRAME), before)
    assert wm.SVC().set_params(kernel=RBF(), kernel__sigma=2).kernel == RBF(0.125)


def test_changing_a_kernel_leaves_a_model_fitted_with_it():
    kernel = RBF(1.0)
    model = wm.SVC(kernel=kernel).fit(FRAME, SIDES)
    kernel.set_params(gamma=9.0)
    assert_array_equal(model.decision_function(FRAME), wm.SVC(gamma=1.0).fit(FRAME, SIDES).decision_function(FRAME))


def test_grid_search_reaches_a_kernels_gamma():
    by_kernel = GridSearchCV(wm.SVC(kernel=RBF()), {"kernel__gamma": [1e-4, 1.0]}, cv=2).fit(FRAME, SIDES)
    plain = GridSearchCV(wm.SVC(), {"gamma": [1e-4, 1.0]}, cv=2).fit(FRAME, SIDES)
    assert_array_equal(by_kernel.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])
    assert by_kernel.best_estimator_.kernel == RBF(1.0)


def test_a_long_sum_needs_no_recursion(tmp_path):
    kernel = sum(np.float64(0.01) * RBF(1.0).on([j % 3]) for j in range(1200))
    assert pickle.loads(pickle.dumps(kernel)) == copy.deepcopy(kernel) and hash(kernel) == hash(copy.deepcopy(kernel))
    wm.save(clone(wm.SVC(kernel=kernel)).fit(FRAME, SIDES), tmp_path / "long.wm")
    assert wm.load(tmp_path / "long.wm").score(FRAME, SIDES) > 0.9


def test_kernels_print_as_they_are_written_and_compare_by_value():
    kernel = 0.6 * RBF(np.arange(10)) + (Laplacian(0.5) + Linear()).on([0, "a"]) * (Tanimoto() + Chi2())
    assert repr(kernel) == (
        "0.6 * RBF(gamma=[0, 1, 2, ..., 7, 8, 9]) + "
        "(Laplacian(gamma=0.5) + Linear()).on([0, 'a']) * (Tanimoto() + Chi2(gamma=None))"
    )
    assert {RBF(np.array([1.0, 2.0])), RBF([1, 2]), replace(RBF(3), gamma=(1, 2))} == {RBF([1, 2])}
    assert RBF(1) + Linear() != RBF(1) * Linear()


def test_the_normal_form_adds_up_to_the_kernel():
    kernel, X = CASES["product of sums"][0], rows(1.0, 20)
    terms = normal_form(kernel)
    products = [np.prod([k(X if own is None else X[:, own]) for k, own in term.factors], axis=0) for term in terms]
    assert [term.weight for term in terms] == [3, 6, 3, 6]
    assert_allclose(sum(term.weight * values for term, values in zip(terms, products, strict=True)), kernel(X))


def test_an_indefinite_part_makes_a_fit_stationary():
    model = wm.SVC(kernel=RBF() + Sigmoid(0.1)).fit(FRAME, SIDES)
    assert model.certificate_.status == wm.certify(model, FRAME, SIDES).status == "stationary"


def test_scikit_learns_model_on_one_of_our_kernels_can_be_certified():
    X = FRAME.to_numpy()
    model = svm.SVC(kernel=RBF() + Linear().on([-1]), tol=1e-5).fit(X, SIDES)
    assert wm.certify(model, X, SIDES).kkt_violation < 1e-4


def test_many_rows_are_scored_in_pieces_with_the_same_bits():
    model = wm.SVC(kernel=sum(RBF(1.0).on([j % 3]) for j in range(600))).fit(FRAME.to_numpy(), SIDES)
    assert_array_equal(
        model.decision_function(np.tile(FRAME, (12, 1)))[-90:], model.decision_function(FRAME.to_numpy())
    )


def test_advice_follows_the_columns_that_each_part_reads():
    def advice(kernel):
        X = FRAME * [1, 1e5, 1]
        return " ".join(wm.diagnose(wm.SVC(kernel=kernel).fit(X, SIDES), X, SIDES).advice)

    assert "'dose' spans" in advice(RBF() + Linear().on("age"))
    assert "spans" not in advice(RBF([1, 1e-10, 1]) + RBF(1e-10).on("dose"))
    assert "gammas are so large" in advice(3 * RBF([1e4, 1, 1e4]) + Laplacian(1.0))


class OwnRBF(RBF):
    pass


def fit(kernel, X=FRAME):
    return wm.SVC(kernel=kernel).fit(X, SIDES)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: -2 * RBF(), ValueError, "multiple must be a positive.*-2"),
        (lambda: RBF() * np.nan, ValueError, "multiple must be a positive"),
        (lambda: RBF() + reference.rbf_kernel, TypeError, "the Python function rbf_kernel"),
        (lambda: pairwise(np.dot) * RBF(), TypeError, "Python function"),
        (lambda: OwnRBF().on([0]), TypeError, "Python function OwnRBF"),
        (lambda: RBF() + 1, TypeError, "can be added; got 1"),
        (lambda: RBF([1, -1]), ValueError, "got -1 for column 1"),
        (lambda: Laplacian([[1]]), ValueError, "flat list"),
        (lambda: Chi2([1, 2]), ValueError, "gamma must be a finite number"),
        (lambda: Matern(nu=1), ValueError, "nu must be 0.5, 1.5 or 2.5"),
        (lambda: RBF().on([]), ValueError, "one or more places or names"),
        (lambda: RBF().on([True, False]), ValueError, "one or more places or names"),
        (lambda: fit(RBF([1, 2])), ValueError, "gamma has 2 values, but RBF is given 3 columns"),
        (lambda: fit(Laplacian([1, 2, 3]).on([0, 1])), ValueError, "gamma has 3 values.*2 columns"),
        (lambda: fit(RBF().on([3])), ValueError, "column 3, but it is given 3 columns"),
        (lambda: fit(RBF().on(["agee"])), ValueError, "unknown column 'agee'. X has .'age'"),
        (lambda: fit(RBF().on(["age"]), FRAME.to_numpy()), ValueError, "no column names"),
        (lambda: fit("chi2", FRAME - 1), ValueError, "Negative values.*Chi2"),
        (lambda: fit(RBF() + Chi2().on([2])).predict(FRAME * [1, 1, -1]), ValueError, "column 2 holds -"),
        (lambda: Chi2().on([1])(sp.csr_array([[-1, -2]])), ValueError, "column 1 holds -2"),
        (lambda: wm.SVCCV(kernel="chi2").fit(-FRAME, SIDES), ValueError, "Negative values.*Chi2"),
        (lambda: RBF().on("age")(FRAME, FRAME.iloc[:, ::-1]), ValueError, "different places"),
        (lambda: wm.SVC(kernel=RBF()).set_params(kernel__nu=1), ValueError, "Invalid parameter 'nu'"),
        (lambda: wm.SVC(kernel=RBF()).set_params(kernel__gamma=-1), ValueError, "gamma must be"),
        (lambda: wm.SVC().set_params(kernel__gamma=1), ValueError, "is a name"),
    ],
)
def test_bad_input_is_named(action, error, message):
    with pytest.raises(error, match=message):
        action()

"""What NuSVC, SVR, NuSVR and OneClassSVM have in common, against scikit-learn, Clarabel and themselves."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, clarabel_solution, dense, mostly_zeros
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

import widemargin

NAMES = ["NuSVC", "SVR", "NuSVR", "OneClassSVM"]
pytestmark = pytest.mark.parametrize("name", NAMES)


def make(name, library=widemargin, **settings):
    # At this nu some multiplier is free, so the optimum fixes the intercept.
    return getattr(library, name)(**({} if name == "SVR" else {"nu": 0.713}) | settings)


def sample(name, rows=120, columns=4, seed=0):
    X, labels = blobs(rows, columns, seed=seed)
    return X + 0.5, labels + np.sin(X[:, 0]) if name.endswith("SVR") else labels


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def dot(A, B):
    return A @ B.T


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "cosine", "laplacian", "precomputed", dot])
def test_scores_and_attributes_are_scikit_learns(name, kernel):
    X, y = sample(name)
    X = dot(X, X) if kernel == "precomputed" else X
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    # The sigmoid kernel has one stationary point only while it is nearly linear.
    settings = {"gamma": 0.005 if kernel == "sigmoid" else 0.3, "coef0": 0.1, "tol": 1e-8}
    ours, their_X = make(name, kernel=kernel, **settings).fit(X, y, weights), X
    if kernel in ("cosine", "laplacian"):
        kernel, their_X = "precomputed", pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.3)
    theirs = make(name, svm, kernel=kernel, **settings).fit(their_X, y, weights)
    assert ours.certificate_.status == ("stationary" if kernel == "sigmoid" else "optimal")
    # LIBSVM keeps kernel values in float32.
    assert_allclose(scores(ours, X), scores(theirs, their_X), atol=5e-4)
    for attribute in ("support_", "n_support_", "fit_status_"):
        assert_array_equal(getattr(ours, attribute), getattr(theirs, attribute), strict=True)
    for attribute in ("dual_coef_", "intercept_", "offset_", "coef_"):
        assert hasattr(ours, attribute) == hasattr(theirs, attribute)
        if hasattr(theirs, attribute):
            assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=2e-3, strict=True)
    assert type(ours.n_iter_) is type(theirs.n_iter_)
    assert ours.shape_fit_ == X.shape


def test_parameters_are_scikit_learns_and_four_more(name):
    ours, theirs = getattr(widemargin, name)().get_params(), getattr(svm, name)().get_params()
    assert ours.keys() - theirs.keys() == {"n_jobs", "warm_start", "max_time", "callback"}
    assert all(ours[key] == value for key, value in theirs.items() if key != "probability")


def textbook_optimum(name, K, y, weights, settings):
    """The maximised dual, written in the unsigned multipliers of the papers, and how far off Clarabel may be."""
    ones, nu = np.ones(len(y)), settings.get("nu")
    if name == "OneClassSVM":
        P, q, upper, A, b = K, 0 * ones, weights, [ones], [nu * weights.sum()]
    elif name == "NuSVC":
        signs = 2.0 * y - 1
        P, q, upper, A, b = K * np.outer(signs, signs), 0 * ones, weights, [signs, ones], [0, nu * weights.sum()]
    else:
        signs, upper = np.concatenate([ones, -ones]), settings["C"] * np.tile(weights, 2)
        P, q = np.block([[K, -K], [-K, K]]), settings.get("epsilon", 0) - signs * np.tile(y, 2)
        A, b = ([signs], [0]) if name == "SVR" else ([signs > 0, signs < 0], [nu * upper.sum() / 4] * 2)
    # Clarabel needs both the box and the objective to be of moderate size.
    width = upper.max()
    P, q, upper, b = P * width**2, q * width, upper / width, np.divide(b, width)
    unit = max(np.abs(P).max(), np.abs(q).max())
    found = clarabel_solution(P / unit, q / unit, 0 * upper, upper, np.array(A, float), b)
    return -unit * found.obj_val, unit * (abs(found.obj_val - found.obj_val_dual) + 1e-9)


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1, 1e3, 1e6])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian", "cosine"])
def test_a_fit_is_clarabels_optimum_or_warns(name, kernel, scale):
    for seed in range(3):
        random = np.random.default_rng([seed, NAMES.index(name), len(kernel), round(np.log10(scale)) + 6])
        X, y = sample(name, 40, random.integers(2, 6), random.integers(1000))
        X[:8] = X[8:16]  # duplicates, some with other targets
        X, weights = scale * X, random.choice([0.0, 0.3, 1, 1, 2.5], len(y))
        settings = {"gamma": 0.3 / scale**2 if kernel != "laplacian" else 0.3 / scale, "coef0": 1, "degree": 2}
        K = pairwise_kernels(X, metric=kernel, filter_params=True, **settings)
        if name.endswith("SVR"):
            settings["C"] = 10 ** random.uniform(-1, 2)
        if name == "SVR":
            settings["epsilon"] = random.choice([0, 0.2])
        else:
            largest = 2 * np.bincount(y, weights).min() / weights.sum() if name == "NuSVC" else 1
            settings["nu"] = largest * random.choice([0.4, 0.8, 0.95, 1])
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = make(name, kernel=kernel, tol=1e-6, **settings).fit(X, y, weights)
        certificate = model.certificate_
        assert [warning.category for warning in caught] == [ConvergenceWarning] * (not certificate.optimal)
        kept = weights > 0
        optimum, slack = textbook_optimum(name, K[np.ix_(kept, kept)], y[kept], weights[kept], settings)
        assert certificate.dual - slack <= optimum <= certificate.primal + slack
        if certificate.optimal:
            assert certificate.dual == pytest.approx(optimum, rel=1e-5, abs=slack + 1e-6 * weights.sum())
            assert widemargin.certify(model, X, y, weights).optimal
        else:
            has_no_margin = name == "NuSVC" and abs(optimum) <= slack
            assert has_no_margin or (kernel == "linear" and scale >= 1e3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("shape", [(60, 3), (1200, 5)])
def test_a_weight_equals_a_repeated_row(name, kernel, shape):
    X, y = sample(name, *shape)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = make(name, kernel=kernel, tol=1e-8).fit(X, y, counts)
    repeated = make(name, kernel=kernel, tol=1e-8).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(scores(weighted, X), scores(repeated, X), atol=1e-6)
    assert weighted.certificate_.dual == pytest.approx(repeated.certificate_.dual)
    with pytest.raises(ValueError, match="sample_weight contains NaN"):
        make(name).fit(X, y, np.where(counts, 1, np.nan))


@pytest.mark.parametrize("kernel", ["linear", dot, "precomputed"])
def test_zero_weights_keep_the_row_numbers(name, kernel):
    X, y = sample(name)
    rows = dot(X, X) if kernel == "precomputed" else X
    model = make(name, kernel=kernel, tol=1e-8).fit(rows, y, np.arange(len(y)) >= 10)
    expected = make(name, kernel="linear", tol=1e-8).fit(X[10:], y[10:])
    assert_array_equal(model.support_, expected.support_ + 10)
    assert_allclose(scores(model, rows), scores(expected, X), atol=1e-5)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_rows_threads_and_pickling_change_nothing(name, kernel):
    X, y = mostly_zeros()
    rows = sp.csr_array(X + (np.arange(X.shape[1]) == 0))
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    expected = make(name, kernel=kernel, n_jobs=1).fit(dense(rows), y)
    model = pickle.loads(pickle.dumps(make(name, kernel=kernel, n_jobs=2).fit(rows, y)))
    assert sp.issparse(model.dual_coef_) and sp.issparse(model.support_vectors_)
    assert_array_equal(dense(model.dual_coef_), expected.dual_coef_)
    assert_allclose(scores(expected, rows), scores(model, dense(rows)), atol=1e-10)


def test_a_callable_sees_blocks_and_then_only_support_vectors(name):
    X, y = sample(name, 1500)
    shapes = []

    def kernel(A, B):
        shapes.append((len(A), len(B)))
        return dot(A, B)

    model = make(name, kernel=kernel, cache_size=1).fit(X, y)
    assert max(a * b for a, b in shapes) * 8 <= 2**20
    shapes.clear()
    model.predict(X[:5])
    assert sum(b for _, b in shapes) == len(model.support_) < len(X)


def test_set_params_waits_for_the_next_fit(name):
    X, y = sample(name)
    model = make(name).fit(X, y)
    expected = scores(model, X)
    for change in ({"kernel": "linear"}, {"kernel": "precomputed"}, {"gamma": 9.0}, {"kernel": dot}):
        assert_array_equal(scores(model.set_params(**change), X), expected)


def test_a_warm_start_saves_steps_and_keeps_the_optimum(name):
    X, y = sample(name, 1000)
    model = make(name, warm_start=True, tol=1e-7).fit(X, y)
    cold_steps = np.sum(model.n_iter_)
    assert np.sum(model.fit(X, y).n_iter_) <= cold_steps / 10
    change = {"C": 0.5} if name == "SVR" else {"nu": 0.803}
    expected = make(name, tol=1e-7, **change).fit(X[:701], y[:701])
    assert_allclose(scores(model.set_params(**change).fit(X[:701], y[:701]), X), scores(expected, X), atol=1e-5)


@pytest.mark.parametrize("limit", [{"max_iter": 3}, {"max_time": 0}, {"callback": bool}])
def test_a_stopped_fit_warns_and_brackets_the_optimum(name, limit):
    X, y = sample(name, 1000)
    with pytest.warns(ConvergenceWarning, match="terminated early"):
        model = make(name, **limit).fit(X, y)
    assert model.certificate_.status in limit and model.fit_status_ == 1
    assert model.certificate_.dual < make(name).fit(X, y).certificate_.dual < model.certificate_.primal
    assert np.isfinite(scores(model, X)).all()


def test_bad_parameters_are_named(name):
    parameter, values = ("epsilon", [-1, np.inf]) if name == "SVR" else ("nu", [0, 1.5])
    for value in values:
        with pytest.raises(ValueError, match=f"'{parameter}' parameter of {name}"):
            make(name, **{parameter: value}).fit(*sample(name))

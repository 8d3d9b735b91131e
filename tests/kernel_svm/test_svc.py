"""SVC against hand-solved cases, scikit-learn and Clarabel."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, dense, mostly_zeros, svc_optimum
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.metrics import pairwise as reference

from widemargin import SVC, certify, kernels


def test_the_three_point_hard_margin():
    model = SVC(kernel="linear", C=np.inf).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert_allclose(model.coef_, [[0.5, 0.5]])
    assert_allclose(model.intercept_, [-2])
    assert_array_equal(model.support_, [2, 0])
    assert_allclose(model.dual_coef_, [[-0.25, 0.25]])
    assert_allclose([model.certificate_.primal, model.certificate_.dual], 0.25)
    assert model.certificate_.optimal


def test_xor_and_circles_need_a_kernel():
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    for X, y in (([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]), (np.r_[ring, 2 * ring], [0] * 40 + [1] * 40)):
        assert SVC(C=np.inf).fit(X, y).score(X, y) == 1
        with pytest.raises(ValueError, match=r"cannot be separated.*finite C"):
            SVC(C=np.inf, kernel="linear").fit(X, y)


def test_the_intercept_is_the_mean_over_free_vectors():
    X, y = blobs()
    model = SVC(tol=0.05).fit(X, y)
    coef = model.dual_coef_[0]
    asked = np.sign(coef) - (model.decision_function(model.support_vectors_) - model.intercept_)
    assert model.intercept_[0] == pytest.approx(asked[np.abs(coef) < 1].mean(), abs=1e-12)
    assert abs(model.intercept_[0] - asked.mean()) > 1e-3


def test_with_no_free_vector_the_intercept_is_the_midpoint():
    # Both multipliers are at C, so w = 0.03 and b may be anything from -1 - 0.03 to 1 - 0.12.
    model = SVC(kernel="linear", C=0.01).fit([[1], [4]], [0, 1])
    assert_allclose(model.intercept_, [(-1.03 + 0.88) / 2])


# Our kernel and parameters, and the same for scikit-learn.
KERNELS = {
    "linear": ({"kernel": "linear"},) * 2,
    "poly": ({"kernel": "poly", "degree": 4, "coef0": 1.0},) * 2,
    "rbf": ({},) * 2,
    "rbf-auto": ({"gamma": "auto"},) * 2,
    "sigmoid": ({"kernel": "sigmoid", "gamma": 0.01, "coef0": -0.5},) * 2,
    "cosine": ({"kernel": "cosine"}, {"kernel": reference.cosine_similarity}),
    "laplacian": ({"kernel": "laplacian", "gamma": "auto"}, {"kernel": reference.laplacian_kernel}),
    "callable": ({"kernel": reference.polynomial_kernel},) * 2,
    "sigma": ({"kernel": kernels.RBF(sigma=2)}, {"gamma": 0.125}),
    "object": ({"kernel": kernels.Polynomial(2, coef0=1)}, {"kernel": "poly", "degree": 2, "coef0": 1}),
}
DATA = {"small": blobs(150, 4, 3), "large": blobs(1100, 7), "wide": blobs(900, 70), "sparse": mostly_zeros()}


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("kernel", KERNELS)
def test_decision_values_are_scikit_learns(kernel, data):
    (X, y), (ours, theirs) = DATA[data], KERNELS[kernel]
    model = SVC(tol=1e-8, **ours).fit(X[40:], y[40:])
    peer = svm.SVC(tol=1e-6, **theirs).fit(X[40:], y[40:])
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=2e-4)
    expected = "stationary" if kernel == "sigmoid" else "optimal"
    assert model.certificate_.status == certify(model, X[40:], y[40:]).status == expected


def test_precomputed_and_pairwise_kernels_give_the_builtin_model():
    X, y = blobs(60, classes=3)
    expected = SVC(gamma=0.3, tol=1e-9).fit(X, y).decision_function(X[:9])
    K = reference.rbf_kernel(X, gamma=0.3)
    assert_allclose(SVC(kernel="precomputed", tol=1e-9).fit(K, y).decision_function(K[:9]), expected, atol=1e-7)
    lifted = kernels.pairwise(lambda x, z: np.exp(-0.3 * (x - z) @ (x - z)))
    assert_allclose(SVC(kernel=lifted, tol=1e-9).fit(X, y).decision_function(X[:9]), expected, atol=1e-7)


def test_a_kernel_on_strings():
    words, y = ["aab", "aaa", "ab", "bbb", "cbb", "bc"], [0, 0, 0, 1, 1, 1]
    shared_letters = kernels.pairwise(lambda s, t: sum(s.count(c) * t.count(c) for c in "abc"))
    model = SVC(kernel=shared_letters, C=10).fit(words, y)
    assert_array_equal(model.predict(["aaaa", "bcb"]), [0, 1])
    assert certify(model, words, y).optimal


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_fitted_attributes_are_scikit_learns(classes, container):
    X, y = blobs(100, 5, classes)
    settings = {"kernel": "linear", "tol": 1e-8, "class_weight": {1: 2}, "decision_function_shape": "ovo"}
    model, peer = (kind(**settings).fit(container(X), y) for kind in (SVC, svm.SVC))
    for name in (
        "classes_",
        "class_weight_",
        "support_",
        "n_support_",
        "support_vectors_",
        "dual_coef_",
        "intercept_",
        "coef_",
        "fit_status_",
        "shape_fit_",
    ):
        ours, theirs = getattr(model, name), getattr(peer, name)
        assert type(ours) is type(theirs), name
        assert_allclose(dense(ours), dense(theirs), atol=2e-3, err_msg=name)
    assert model.n_iter_.shape == peer.n_iter_.shape
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-3)


def test_ties_are_broken_as_in_scikit_learn():
    X, y = blobs(60, 2, 5, seed=3)
    grid = np.random.default_rng(0).normal(size=(2000, 2)) * 2
    answers = [SVC(break_ties=ties, tol=1e-8).fit(X, y).predict(grid) for ties in (False, True)]
    assert (answers[0] != answers[1]).any()
    for ties, answer in zip((False, True), answers, strict=True):
        assert_array_equal(answer, svm.SVC(break_ties=ties, tol=1e-8).fit(X, y).predict(grid))


@pytest.mark.parametrize(
    "names", [["b", "a", "c"], [-3.0, 8.0, 1.0], np.array(["x", "yy", "z"], object), [True, False]]
)
def test_any_label_type(names):
    X, y = blobs(classes=len(names), spread=0.05)
    labels = np.asarray(names)[y]
    assert_array_equal(SVC().fit(X, labels).predict(X), labels)


def test_data_frames_keep_their_column_names():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = SVC().fit(X, pd.Categorical(y.map({0: "a", 1: "b", 2: "c"})))
    assert_array_equal(model.feature_names_in_, X.columns)
    assert model.predict(X[:1])[0] == "a"
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X[X.columns[::-1]])
    assert not hasattr(model.fit(X.to_numpy(), y), "feature_names_in_")


@pytest.mark.parametrize("seed", range(8))
def test_the_certificate_brackets_clarabels_optimum(seed):
    random = np.random.default_rng(seed)
    X, y = blobs(70, seed=seed)
    C, gamma, weights = 10 ** random.uniform(-2, 3), 10 ** random.uniform(-2, 1), random.uniform(0.1, 3, 70)
    optimum = svc_optimum(reference.rbf_kernel(X, gamma=gamma), y, C * weights)
    loose, fine = (SVC(C=C, gamma=gamma, tol=tol).fit(X, y, weights).certificate_ for tol in (0.1, 1e-8))
    assert loose.dual <= optimum * (1 + 1e-8) and optimum <= loose.primal * (1 + 1e-8)
    assert fine.dual == pytest.approx(optimum, rel=1e-7)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_close_to_scikit_learns(classes):
    X, y = blobs(450, classes=classes)
    model = SVC(probability=True, random_state=0).fit(X, y)
    ours = model.predict_proba(X)
    assert_allclose(ours.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X)), ours)
    assert_array_equal(ours, SVC(probability=True, random_state=0).fit(X, y).predict_proba(X))
    assert not hasattr(SVC(), "predict_proba")
    if "probability" in svm.SVC().get_params():
        assert np.abs(ours - svm.SVC(probability=True, random_state=0).fit(X, y).predict_proba(X)).mean() < 0.02


def test_probabilities_with_a_class_of_one_row():
    X, y = blobs(20)
    y[0] = 2
    assert np.isfinite(SVC(probability=True).fit(X, y).predict_proba(X)).all()

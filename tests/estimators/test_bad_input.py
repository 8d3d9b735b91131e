import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from samples import blobs
from sklearn.exceptions import NotFittedError

from widemargin import SVC, certify

X, y = blobs(30)


def spoiled(value):
    copy = X.copy()
    copy[2, 1] = value
    return copy


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoiled(np.nan), y), "Input X contains NaN"),
        ((sp.dok_array(spoiled(np.nan)), y), "Input X contains NaN"),
        ((spoiled(np.inf), y), "Input X contains infinity"),
        ((X * 1e200, y), "large values"),
        ((X, np.where(y, np.nan, 1)), "Input y contains NaN"),
        ((X, np.zeros(30)), "The number of classes has to be greater than one; got 1 class"),
        ((X, X[:, 0]), "Unknown label type"),
        ((X, None), "requires y to be passed"),
        ((X[:0], y[:0]), "0 sample"),
        ((X[:, :0], y), "0 feature"),
        ((X[:, 0], y), "Expected 2D array"),
        ((X, y[1:]), "inconsistent numbers of samples"),
        ((X, y, np.ones(3)), "sample_weight.shape"),
        ((X, y, -np.ones(30)), "all samples have zero or negative weights"),
        ((X, y, y), "all samples with positive weights belong to the same class"),
    ],
)
def test_bad_data_is_named_and_leaves_the_model_as_it_was(arguments, message):
    model = SVC().fit(X[:, :2], y)
    before = model.decision_function(X[:, :2])
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    assert_array_equal(model.decision_function(X[:, :2]), before)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("C", 0),
        ("C", np.nan),
        ("C", "1"),
        ("kernel", "rfb"),
        ("gamma", -1),
        ("gamma", np.inf),
        ("degree", 1.5),
        ("tol", 0),
        ("cache_size", -1),
        ("max_iter", -2),
        ("n_jobs", 0),
        ("max_time", -1),
        ("callback", 3),
        ("class_weight", "auto"),
        ("decision_function_shape", "x"),
        ("probability", "yes"),
        ("random_state", -1),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"The '{name}' parameter of SVC must be .* Got {value!r} instead"):
        SVC(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": lambda A, B: A}, "kernel returned shape"),
        ({"kernel": lambda A, B: 1.0}, "pairwise"),
        ({"kernel": lambda A, B: np.full((len(A), len(B)), np.nan)}, "kernel's result contains NaN"),
        ({"kernel": "precomputed"}, "Precomputed matrix must be a square matrix"),
        ({"kernel": "poly", "degree": 400, "gamma": 100}, "overflow"),
        ({"class_weight": {7: 2}}, "not in class_weight"),
        ({"class_weight": {0: -1}}, "class_weight must hold"),
    ],
)
def test_bad_kernels_and_class_weights(settings, message):
    with pytest.raises(ValueError, match=message):
        SVC(**settings).fit(X, y)


def test_bad_predictions():
    with pytest.raises(NotFittedError):
        SVC().predict(X)
    with pytest.raises(NotFittedError):
        certify(SVC(), X, y)
    model = SVC().fit(X, y)
    with pytest.raises(ValueError, match="X has 2 features, but SVC is expecting 4"):
        model.predict(X[:, :2])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(spoiled(np.nan))
    with pytest.raises(NotFittedError, match="fitted with probability=False"):
        model.set_params(probability=True).predict_proba(X)
    with pytest.raises(ValueError, match="break_ties must be False"):
        model.set_params(break_ties=True, decision_function_shape="ovo").predict(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_asymmetric_matrix_ends_and_is_not_optimal():
    K = np.random.default_rng(0).normal(size=(30, 30))
    assert not SVC(kernel="precomputed").fit(K, y).certificate_.optimal


@pytest.mark.parametrize("kernel", ["rbf", "linear", "cosine"])
def test_identical_rows_with_both_labels(kernel):
    certificate = SVC(kernel=kernel).fit(np.zeros((6, 2)), [0, 1] * 3).certificate_
    assert certificate.optimal and certificate.dual == pytest.approx(6)

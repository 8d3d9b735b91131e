"""The perceptrons on worked examples, and on each kind of input."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, mostly_zeros
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_digits, make_circles
from sklearn.exceptions import ConvergenceWarning

from widemargin import KernelPerceptron, Perceptron, kernels

ROWS, LABELS = np.array([[3.0, 3], [4, 3], [1, 1]]), [1, 1, -1]
XOR = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])
CIRCLES = make_circles(200, noise=0.05, factor=0.5, random_state=0)
LINEAR = [Perceptron(form="primal"), Perceptron(form="dual"), KernelPerceptron(kernel="linear")]
ALL = [*LINEAR[:2], KernelPerceptron()]

unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def like(model, **settings):
    return clone(model).set_params(**settings)


@pytest.mark.parametrize("eta0", [1, 0.125, 8, 0.1])
@pytest.mark.parametrize("model", LINEAR, ids=repr)
def test_the_textbook_example_at_any_rate(model, eta0):
    model = like(model, eta0=eta0, shuffle=False).fit(ROWS, LABELS)
    assert_allclose(model.coef_, [[eta0, eta0]], rtol=1e-14)
    assert_allclose(model.intercept_, [-3 * eta0], rtol=1e-14)
    assert_allclose(model.dual_coef_, [[2 * eta0, -5 * eta0]], rtol=1e-14)
    assert_array_equal(model.update_counts_, [2, 0, 5])
    assert_array_equal(model.mistakes_, [2, 1, 1, 2, 1, 0])
    assert_array_equal(model.support_, [0, 2])
    assert_array_equal(model.support_vectors_, ROWS[[0, 2]])
    assert (model.n_updates_, model.n_iter_, model.converged_, model.trace_) == (7, 6, True, None)


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_the_textbook_example_step_by_step(form):
    trace = Perceptron(form=form, shuffle=False, trace=True).fit(ROWS, LABELS).trace_
    assert_array_equal(trace.rows, [0, 2, 2, 2, 0, 2, 2])
    assert_array_equal(trace.passes, [0, 0, 1, 2, 3, 3, 4])
    states = [trace.replay(step) for step in range(8)]
    assert [state.w[0] for state in states] == [0, 3, 2, 1, 0, 3, 2, 1]
    assert [state.b for state in states] == [0, 1, 0, -1, -2, -1, -2, -3]
    assert_array_equal(trace.replay().alpha, [2, 0, 5])
    with pytest.raises(IndexError, match="step must be from 0 to 7"):
        trace.replay(8)


@pytest.mark.parametrize("data", [XOR, CIRCLES], ids=["xor", "circles"])
def test_a_kernel_separates_what_no_line_can(data):
    with pytest.warns(ConvergenceWarning, match="max_iter=30.*does not show the data inseparable"):
        line = Perceptron(max_iter=30).fit(*data)
    assert not line.converged_ and line.n_iter_ == 30 and line.mistakes_.all()
    curve = KernelPerceptron().fit(*data)
    assert curve.converged_ and curve.score(*data) == 1.0


@unconverged
def test_the_same_weights_as_scikit_learn_for_the_same_order():
    X, y = load_digits(return_X_y=True)
    settings = {"shuffle": False, "max_iter": 6, "eta0": 0.5}
    ours, theirs = Perceptron(**settings).fit(X, y), linear_model.Perceptron(tol=None, **settings).fit(X, y)
    assert_array_equal(ours.coef_, theirs.coef_)
    assert_array_equal(ours.intercept_, theirs.intercept_)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_auto_chooses_by_shape_density_and_memory():
    random = np.random.default_rng(0)
    wide, y = random.normal(size=(60, 3000)), np.arange(60) % 2
    assert Perceptron().fit(wide, y).form_ == "dual"
    assert Perceptron(cache_size=0.01).fit(wide, y).form_ == "primal"
    assert Perceptron().fit(sp.csr_array(wide * (random.random(wide.shape) < 0.005)), y).form_ == "primal"
    assert Perceptron().fit(*blobs(3000, spread=0.01)).form_ == "primal"
    assert Perceptron(form="dual").partial_fit(wide, y, classes=[0, 1]).form_ == "primal"


@unconverged
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("linear", kernels.Linear()),
        ("poly", kernels.Polynomial(degree=2, gamma=0.3, coef0=0.5)),
        ("rbf", kernels.RBF(gamma=0.3)),
        ("sigmoid", kernels.Sigmoid(gamma=0.3, coef0=0.5)),
        ("cosine", kernels.Cosine()),
        ("laplacian", kernels.Laplacian(gamma=0.3)),
    ],
)
def test_a_kernel_by_name_object_function_or_matrix(name, kernel, container):
    (X, y), new = blobs(90, classes=3), blobs(20, seed=1)[0]
    settings = {"degree": 2, "gamma": 0.3, "coef0": 0.5, "max_iter": 4}
    matrix = KernelPerceptron(kernel="precomputed", **settings).fit(kernel(X, X), y)
    expected = kernel(new, X[matrix.support_]) @ matrix.dual_coef_.T + matrix.intercept_
    assert_allclose(matrix.decision_function(kernel(new, X)), expected, atol=1e-10)
    for spelling in (name, kernel, lambda A, B: kernel(A, B)):
        model = KernelPerceptron(kernel=spelling, **settings).fit(container(X), y)
        assert_array_equal(model.update_counts_, matrix.update_counts_)
        assert_allclose(model.decision_function(container(new)), expected, atol=1e-10)


def test_a_kernel_on_strings_in_a_fit_and_in_a_stream():
    model = KernelPerceptron(kernel=kernels.pairwise(lambda s, t: len(set(s) & set(t))))
    assert model.fit(["aab", "abc", "xyz", "xxy"], ["a", "a", "x", "x"]).predict(["cab", "zy"]).tolist() == ["a", "x"]
    for _ in range(3):
        model.partial_fit(["pq", "mn"], ["a", "x"])
    assert model.predict(["qp", "nm", "cab"]).tolist() == ["a", "x", "a"]


@unconverged
@pytest.mark.parametrize("model", ALL, ids=repr)
def test_frames_and_named_classes(model):
    X, y = blobs(classes=3)
    frame, names = pd.DataFrame(X, columns=list("abcd"), index=np.arange(120)[::-1]), np.array(["ant", "bee", "cat"])
    named = like(model, max_iter=5).fit(frame, pd.Series(names[y], dtype="category"))
    assert_array_equal(named.predict(frame), names[like(model, max_iter=5).fit(X, y).predict(X)])
    assert named.feature_names_in_.tolist() == list("abcd")
    assert named.partial_fit(frame[:7], names[y[:7]]).feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="feature names should match"):
        named.partial_fit(frame[list("dcba")], names[y])


@unconverged
@pytest.mark.parametrize("model", ALL, ids=repr)
def test_alpha_is_rate_times_weight_times_count(model):
    X, y = blobs()
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    model = like(model, eta0=0.3, max_iter=5, class_weight={1: 2.5}).fit(X, y, weights)
    votes = 0.3 * weights * np.where(y, 2.5, -1) * model.update_counts_
    assert not model.update_counts_[weights == 0].any()
    assert_array_equal(model.support_, np.flatnonzero(votes))
    assert_allclose(model.dual_coef_[0], votes[model.support_])
    without = clone(model).fit(X[weights > 0], y[weights > 0], weights[weights > 0])
    assert_allclose(without.decision_function(X), model.decision_function(X), atol=1e-10)


@unconverged
@pytest.mark.parametrize("model", ALL, ids=repr)
def test_a_pickled_model_predicts_replays_and_streams_alike(model):
    X, y = mostly_zeros()
    model = like(model, max_iter=2, keep="average", trace=True).fit(sp.csr_array(X[:600]), y[:600])
    scores, copy = model.decision_function(X), pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.decision_function(X), scores)
    assert_array_equal(copy.trace_.replay(9).alpha, model.trace_.replay(9).alpha)
    assert_array_equal(*(each.partial_fit(X[600:], y[600:]).decision_function(X) for each in (model, copy)))


def test_verbose_reports_on_standard_error(capsys):
    Perceptron(verbose=True, shuffle=False).fit(ROWS, LABELS)
    printed = capsys.readouterr()
    assert "a clean pass after 7 updates" in printed.err and not printed.out


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Perceptron(eta0=0), "'eta0' parameter"),
        (Perceptron(max_iter=0), "'max_iter' parameter"),
        (Perceptron(keep="pocket"), "'keep' parameter.*'best'"),
        (Perceptron(form="kernel"), "'form' parameter"),
        (Perceptron(eta0=1e307), "overflow.*eta0"),
        (Perceptron(eta0=1e307, form="dual"), "overflow.*eta0"),
        (KernelPerceptron(budget=0), "'budget' parameter"),
        (KernelPerceptron(budget=5, keep="average"), "keep='average'.*cannot have a budget"),
        (KernelPerceptron(kernel="precomputed"), "square"),
        (KernelPerceptron(kernel=lambda A, B: np.full((len(A), len(B)), np.nan)), "kernel's result contains NaN"),
    ],
)
def test_a_bad_parameter_is_named_and_nothing_is_fitted(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(ROWS, LABELS)
    assert not [name for name in vars(model) if name.endswith("_")]

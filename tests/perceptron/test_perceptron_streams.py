"""`partial_fit`: pieces add up to a pass, memory stays bounded, and a refused batch changes nothing."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs
from sklearn.base import clone

from widemargin import KernelPerceptron, Perceptron

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
MODELS = [Perceptron(), KernelPerceptron(gamma=0.3), KernelPerceptron(gamma=0.3, budget=30)]
AVERAGED = [Perceptron(keep="average"), KernelPerceptron(gamma=0.3, keep="average")]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", MODELS + AVERAGED, ids=repr)
def test_pieces_equal_one_pass_of_fit(model, classes):
    X, y = blobs(700, classes=classes)
    weights, stream = np.random.default_rng(0).uniform(0.5, 2, len(y)), clone(model)
    whole = clone(stream).set_params(shuffle=False, max_iter=1).fit(X, y, weights)
    for number, rows in enumerate(np.split(np.arange(len(y)), [1, 2, 40, 500])):
        stream.partial_fit(sp.csr_array(X[rows]) if number == 3 else X[rows], y[rows], range(classes), weights[rows])
    assert stream.n_updates_ == whole.n_updates_
    assert_allclose(stream.decision_function(X), whole.decision_function(X), atol=1e-10)
    covers_all = isinstance(model, KernelPerceptron) and model.budget is None
    assert_array_equal(stream.update_counts_, whole.update_counts_[..., 0 if covers_all else 500 :])
    if isinstance(model, KernelPerceptron):
        assert_array_equal(stream.support_, whole.support_)


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_a_stream_goes_on_from_a_fit(form):
    X, y = blobs()
    settings = {"shuffle": False, "keep": "average", "form": form}
    resumed = Perceptron(max_iter=2, **settings).fit(X, y).partial_fit(X, y)
    assert_allclose(resumed.coef_, Perceptron(max_iter=3, **settings).fit(X, y).coef_)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_streams_trace_runs_from_the_state_before_to_the_state_after(model):
    X, y = blobs(300, classes=3)
    model = clone(model).set_params(trace=True).partial_fit(X[:200], y[:200], [0, 1, 2])
    before = model.intercept_
    model.partial_fit(X[200:], y[200:])
    assert_allclose(model.trace_.replay(0).b, before)
    assert_allclose(model.trace_.replay().b, model.intercept_)
    assert_allclose(model.trace_.replay().alpha[:, model.support_], np.abs(model.dual_coef_))
    if isinstance(model, Perceptron):
        assert_allclose(model.trace_.replay().w, model.coef_)


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
def test_a_streams_pocket_is_evaluated_on_the_latest_batch(model):
    X, y = blobs(600)
    pocket, last, outcomes = clone(model).set_params(keep="best"), clone(model), set()
    kept = np.zeros(len(y))
    for rows in np.split(np.arange(len(y)), 20):
        scores = last.partial_fit(X[rows], y[rows], [0, 1]).decision_function(X)
        new, old = (np.sum((2 * y[rows] - 1) * each[rows] <= 0) for each in (scores, kept))
        kept = scores if new <= old else kept
        outcomes.add(new <= old)
        assert_allclose(pocket.partial_fit(X[rows], y[rows], [0, 1]).decision_function(X), kept, atol=1e-10)
    assert outcomes == {True, False}


@pytest.mark.parametrize("model", MODELS[::2], ids=repr)
def test_memory_does_not_grow_with_the_stream(model):
    X, y = blobs(200)
    model = clone(model)
    sizes = [len(pickle.dumps(model.partial_fit(X, y, [0, 1]))) for _ in range(30)]
    assert max(sizes) < 1.3 * min(sizes)


def test_a_budget_can_be_lowered():
    X, y = blobs(300)
    model = KernelPerceptron(budget=40).partial_fit(X[:299], y[:299], [0, 1])
    newest = model.support_[-9:]
    model.set_params(budget=10).partial_fit(X[299:], y[299:])
    assert len(model.support_) == 10 and np.isin(newest, model.support_).all()


@pytest.mark.parametrize("model", [*AVERAGED, MODELS[2]], ids=repr)
@pytest.mark.parametrize(
    ("batch", "settings", "cause"),
    [
        ({"X": [[np.nan] * 4] * 2}, {}, "X contains NaN"),
        ({"X": np.ones((2, 3))}, {}, "X has 3 features.*expecting 4"),
        ({"X": np.ones((0, 4)), "y": []}, {}, "0 sample"),
        ({"X": np.full((2, 4), 1e200)}, {}, "overflow"),
        ({"y": [0, 7]}, {}, r"labels \[7\], which are not among classes=\[0, 1\]"),
        ({"y": ["0", "1"]}, {}, "not among classes"),
        ({"y": [0]}, {}, "inconsistent numbers of samples"),
        ({"classes": [0, 1, 2]}, {}, "not the same as on last call"),
        ({"sample_weight": [1, np.inf]}, {}, "sample_weight contains infinity"),
        ({"sample_weight": [1e308, 1e308]}, {}, "overflow.*weights"),
        ({}, {"class_weight": "balanced"}, "'balanced' is not supported for partial_fit"),
        ({}, {"fit_intercept": False}, "fit_intercept cannot change"),
    ],
)
def test_a_refused_batch_names_its_cause_and_changes_nothing(model, batch, settings, cause):
    X, y = blobs()
    model, untouched = (clone(model).partial_fit(X, y, [0, 1]) for _ in range(2))
    with pytest.raises(ValueError, match=cause):
        model.set_params(**settings).partial_fit(**{"X": np.ones((2, 4)), "y": [0, 1], **batch})
    model.set_params(**untouched.get_params())
    assert_array_equal(model.decision_function(X), untouched.decision_function(X))
    assert_array_equal(*(each.partial_fit(X, y).decision_function(X) for each in (model, untouched)))
    assert model.n_updates_ == untouched.n_updates_


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
def test_the_first_batch_needs_the_classes(model):
    model = clone(model)
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(*blobs())
    assert not hasattr(model, "n_features_in_")


def test_a_precomputed_kernel_cannot_stream():
    with pytest.raises(AttributeError, match="partial_fit") as refusal:
        KernelPerceptron(kernel="precomputed").partial_fit(np.eye(2), [0, 1], [0, 1])
    assert "precomputed" in str(refusal.value.__cause__)

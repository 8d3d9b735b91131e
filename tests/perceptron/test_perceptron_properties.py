"""The perceptrons against a plain loop, and against each other."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, mostly_zeros

from widemargin import KernelPerceptron, Perceptron, kernels

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
KEEPS = ["last", "best", "average"]


def plain_loop(K, signs, rates, passes, budget=None):
    """One decision, rows in order: the coefficients under each `keep`, and the coefficients after each update."""
    votes, total, steps, history, stored, least = np.zeros(len(K)), np.zeros(len(K)), 0, [], [], np.inf
    for _ in range(passes):
        updates = len(history)
        for row in np.flatnonzero(rates):
            if signs[row] * (K[row] @ votes) <= 0:
                stored += [] if votes[row] else [row]
                votes[row] += signs[row] * rates[row]
                if budget and len(stored) > budget:
                    votes[stored.pop(0)] = 0
                history.append(votes.copy())
            total, steps = total + votes, steps + 1
        if (errors := rates[signs * (K @ votes) <= 0].sum()) <= least:
            least, best = errors, votes.copy()
        if len(history) == updates:
            break
    return {"last": votes, "best": best, "average": total / steps}, history


def all_votes(model, rows):
    votes = np.zeros((len(model.dual_coef_), rows))
    votes[:, model.support_] = model.dual_coef_
    return votes


@pytest.mark.parametrize("keep", KEEPS)
@pytest.mark.parametrize("form", ["primal", "dual", "kernel"])
@pytest.mark.parametrize(("classes", "spread", "intercept"), [(2, 1.0, True), (2, 0.3, False), (4, 0.3, True)])
def test_what_is_kept_matches_a_plain_loop(keep, form, classes, spread, intercept):
    X, y = blobs(100, classes=classes, spread=spread)
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    model = KernelPerceptron(gamma=0.2) if form == "kernel" else Perceptron(form=form)
    model.set_params(keep=keep, shuffle=False, max_iter=9, eta0=0.5, fit_intercept=intercept).fit(X, y, weights)
    K = (kernels.RBF(gamma=0.2)(X, X) if form == "kernel" else X @ X.T) + intercept
    positives = [1] if classes == 2 else range(classes)
    votes = np.array([plain_loop(K, np.where(y == k, 1, -1), 0.5 * weights, 9)[0][keep] for k in positives])
    assert_allclose(all_votes(model, len(y)), votes, atol=1e-12)
    assert_allclose(model.decision_function(X), np.squeeze(K @ votes.T), atol=1e-10)


@pytest.mark.parametrize("cache_size", [200, 0.2], ids=["one block", "many blocks"])
@pytest.mark.parametrize(("budget", "keep"), [*product([1, 25, 150, None], ["last", "best"]), (None, "average")])
def test_a_budget_drops_the_oldest_row(budget, cache_size, keep):
    X, y = blobs(900, columns=50, spread=1.5)
    settings = {"gamma": 0.02, "shuffle": False, "max_iter": 3, "keep": keep, "trace": True}
    model = KernelPerceptron(budget=budget, cache_size=cache_size, **settings).fit(X, y)
    kept, history = plain_loop(kernels.RBF(gamma=0.02)(X, X) + 1, 2 * y - 1, np.ones(len(y)), 3, budget)
    assert_allclose(all_votes(model, len(y))[0], kept[keep], atol=1e-12)
    assert budget is None or len(model.support_) == budget
    assert len(model.trace_) == len(history) == model.n_updates_
    assert_array_equal([model.trace_.replay(step + 1).alpha for step in range(len(history))], np.abs(history))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("form", ["primal", "dual"])
def test_a_trace_replays_every_step_of_every_class(form, container):
    X, y = blobs(40, classes=3)
    trace = Perceptron(form=form, shuffle=False, max_iter=4, trace=True).fit(container(X), y).trace_
    histories = [iter(plain_loop(X @ X.T + 1, np.where(y == k, 1, -1), np.ones(40), 4)[1]) for k in range(3)]
    votes = np.zeros((3, 40))
    for step, decision in enumerate(trace.decisions, 1):
        votes[decision] = next(histories[decision])
        state = trace.replay(step)
        assert_array_equal(state.alpha, np.abs(votes))
        assert_allclose(state.w, votes @ X, atol=1e-12)
        assert_array_equal(state.b, votes.sum(axis=1))
    assert all(next(history, None) is None for history in histories)


def tenths(seed):
    """Few distinct values that floats cannot hold, so that many scores are zero but for rounding."""
    random = np.random.default_rng(seed)
    return random.integers(-2, 3, size=(150, 21)) * (random.random((150, 21)) < 0.3) / 10, random.integers(0, 3, 150)


@pytest.mark.parametrize("keep", KEEPS)
@pytest.mark.parametrize(
    "data", [tenths(0), tenths(1), blobs(30, 400, 3), blobs(2200, 3), mostly_zeros()], ids=lambda data: data[0].shape[0]
)
def test_forms_and_layouts_make_the_same_updates(data, keep):
    X, y = data
    settings = {
        "max_iter": 8,
        "eta0": 0.7,
        "keep": keep,
        "trace": True,
        "random_state": 3,
        "fit_intercept": X.any(1).all(),
    }
    first = Perceptron(form="primal", **settings).fit(X, y)
    for model, rows in [
        (Perceptron(form="primal"), sp.csr_array(X)),
        (Perceptron(form="dual"), X),
        (Perceptron(form="dual"), sp.csc_matrix(X)),
        (Perceptron(form="dual", cache_size=0.3), np.asfortranarray(X)),
        (KernelPerceptron(kernel="linear"), X),
    ]:
        model.set_params(**settings).fit(rows, y)
        assert_array_equal(model.trace_.rows, first.trace_.rows)
        assert_array_equal(model.mistakes_, first.mistakes_)
        assert_allclose(model.dual_coef_, first.dual_coef_, atol=1e-12)
        assert_allclose(model.decision_function(X), first.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("model", [Perceptron(form="primal"), Perceptron(form="dual"), KernelPerceptron()], ids=repr)
def test_threads_change_no_bit(model):
    X, y = blobs(2500, columns=300, classes=5)
    one, three = (
        model.set_params(max_iter=2, keep="best", n_jobs=n_jobs).fit(X, y).decision_function(X) for n_jobs in (1, 3)
    )
    assert_array_equal(one, three)


def test_the_seed_sets_the_order():
    X, y = blobs()
    first, again, other = (Perceptron(max_iter=3, random_state=seed).fit(X, y).update_counts_ for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize("seed", range(5))
def test_updates_stay_within_novikoffs_bound(seed):
    random = np.random.default_rng(seed)
    X, plane = random.normal(size=(300, 5)), random.normal(size=6)
    distances = (X @ plane[:5] + plane[5]) / np.linalg.norm(plane)
    X, distances = X[np.abs(distances) > 0.3], distances[np.abs(distances) > 0.3]
    model = Perceptron(random_state=seed).fit(X, distances > 0)
    assert model.converged_ and 0 < model.n_updates_ <= ((X**2).sum(axis=1).max() + 1) / np.abs(distances).min() ** 2


@pytest.mark.parametrize("keep", KEEPS)
@pytest.mark.parametrize("classes", [2, 3])
def test_auto_changes_form_midway_only_if_mistakes_fall_slowly_and_keeps_the_model(keep, classes):
    random = np.random.default_rng(0)
    noise, y = random.normal(size=(300, 2000)), np.arange(300) % classes
    assert Perceptron().fit(noise + y[:, None] % 2, y % 2).form_ == "primal"
    X = noise + random.normal(size=(300, 10)) @ random.normal(size=(10, 2000))
    auto, primal = (Perceptron(form=form, keep=keep, max_iter=25, trace=True).fit(X, y) for form in ("auto", "primal"))
    assert auto.form_ == "dual"
    assert_array_equal(auto.trace_.rows, primal.trace_.rows)
    assert_allclose(auto.dual_coef_, primal.dual_coef_, atol=1e-12)
    assert_allclose(auto.coef_, primal.coef_, atol=1e-9)

"""Leave-one-out answers against real refits."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm
from widemargin._kernel_svm import leave_one_out as paths
from widemargin._kernel_svm import removal_path


def by_refits(model, X, y, weights=None):
    """A row is left out by a weight of zero, which suits every kind of X."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    refit, scores, predictions = clone(model).set_params(tol=1e-8), [], []
    if hasattr(model, "classes_"):
        refit.set_params(class_weight=dict(zip(model.classes_.tolist(), model.class_weight_, strict=True)))
    for row in range(X.shape[0]):
        refit.fit(X, y, np.where(np.arange(len(weights)) == row, 0, weights))
        scores.append(getattr(refit, "decision_function", refit.predict)(X[[row]])[0])
        predictions.append(refit.predict(X[[row]])[0])
    return np.array(scores), np.array(predictions)


def random_case(seed):
    rng = np.random.default_rng(seed)
    count, width = int(rng.integers(12, 45)), int(rng.integers(1, 6))
    X = rng.normal(size=(count, width))
    if rng.random() < 0.4:  # duplicates
        X = X.round() if rng.random() < 0.5 else X[rng.integers(count // 2, size=count)]
    signal = X[:, 0] + rng.normal(size=count) * rng.choice([0.1, 1])
    weights = rng.choice([0, 0.5, 1, 3], count, p=[0.1, 0.3, 0.3, 0.3]) if rng.random() < 0.4 else None
    kernel = rng.choice(["rbf", "rbf", "linear", "poly", "laplacian"])
    settings = {"kernel": str(kernel), "gamma": 10 ** rng.uniform(-2, 0), "coef0": 1, "C": 10 ** rng.uniform(-3, 2.5)}
    if seed % 3 == 0:
        return wm.SVR(epsilon=rng.choice([0, 0.1, 0.5]), **settings), X, signal, weights
    y = np.argsort(np.argsort(signal)) * (1 + seed % 3) // count
    if weights is not None:
        weights[np.concatenate([np.flatnonzero(y == label)[:2] for label in set(y)])] = 1
    class_weight = "balanced" if rng.random() < 0.3 else None
    return wm.SVC(class_weight=class_weight, decision_function_shape="ovo", **settings), X, y, weights


@pytest.fixture
def refits(monkeypatch):
    """The rows that were refitted, since their paths could not be followed."""
    places, refitted = [], paths.LeftOutScorer._refitted
    monkeypatch.setattr(paths.LeftOutScorer, "_refitted", lambda *given: places.append(given[-1]) or refitted(*given))
    return places


@pytest.mark.parametrize("seed", range(45))
def test_scores_are_those_of_refits(seed, refits):
    model, X, y, weights = random_case(seed)
    found = wm.leave_one_out(model.fit(X, y, weights), X, y, weights)
    np.testing.assert_allclose(found.scores, by_refits(model, X, y, weights)[0], rtol=0, atol=1e-4)
    if model.kernel in ("rbf", "laplacian") and len(np.unique(X, axis=0)) == len(X):
        assert len(refits) <= len(y) // 4


def noisy(count=60, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(count) % classes
    return rng.normal(size=(count, 3)) + y[:, None], y


def test_scikit_learns_refits_agree():
    X, y = noisy(classes=3)
    names, settings = np.array(["ash", "elm", "oak"])[y], {"C": 3, "gamma": 0.3, "tol": 1e-7}
    found = wm.leave_one_out(wm.SVC(**settings).fit(X, names), X, names)
    for row in range(len(y)):
        theirs = svm.SVC(**settings).fit(np.delete(X, row, 0), np.delete(names, row))
        np.testing.assert_allclose(found.scores[row], theirs.decision_function(X[[row]])[0], atol=1e-4)
        assert found.predictions[row] == theirs.predict(X[[row]])[0]
    assert sorted(found.suspects) == np.flatnonzero(found.predictions != names).tolist()


def test_a_hand_solved_case():
    """Each row's removal leaves a hard margin between the nearest rows that remain."""
    X, y = [[0], [1], [3], [6]], [0, 0, 1, 1]
    found = wm.leave_one_out(wm.SVC(kernel="linear", C=np.inf).fit(X, y), X, y)
    np.testing.assert_allclose(found.scores, [-2, -1 / 3, -0.2, 4], atol=1e-5)
    assert found.suspects.tolist() == [2] and "1 of 4 rows" in repr(found)


@pytest.mark.parametrize(
    "model",
    [
        wm.NuSVC(nu=0.4, gamma=0.5),
        wm.NuSVR(gamma=0.5),
        wm.OneClassSVM(nu=0.3, gamma=0.5),
        wm.SVC(kernel=rbf_kernel),
        wm.SVC(kernel=wm.kernels.RBF(0.5) + 2 * wm.kernels.Laplacian(0.1).on([0])),
        wm.SVC(gamma=0.5, solver="qp"),
        wm.SVC(gamma=0.5, tol=0.5),
        wm.SVR(kernel="linear", C=1000),
    ],
)
def test_other_formulations_and_kernels(model):
    X, y = noisy(30)
    found = wm.leave_one_out(model.fit(X, y), X, y)
    scores, predictions = by_refits(
        clone(model).set_params(**({"solver": "auto"} if type(model) is wm.SVC else {})).fit(X, y), X, y
    )
    np.testing.assert_allclose(found.scores, scores, atol=1e-4)
    np.testing.assert_allclose(found.predictions, predictions, atol=1e-4)


def test_every_form_of_the_rows_gives_the_same_scores():
    X, y = noisy()
    expected = wm.leave_one_out(wm.SVC(gamma=0.5).fit(X, y), X, y).scores
    for model, rows in (
        (wm.SVC(gamma=0.5), sp.csr_array(X)),
        (wm.SVC(gamma=0.5, cache_size=0.001), X + 1e6),
        (wm.SVC(kernel="precomputed"), rbf_kernel(X, gamma=0.5)),
        (make_pipeline(StandardScaler(with_std=False), wm.SVCCV(Cs=[1], gammas=[0.5])), X),
    ):
        np.testing.assert_allclose(wm.leave_one_out(model.fit(rows, y), rows, y).scores, expected, atol=1e-5)


def test_a_regression_in_large_units():
    X, y = noisy()
    plain = wm.leave_one_out(wm.SVR().fit(X, y), X, y)
    found = wm.leave_one_out(wm.SVR(C=1e6, epsilon=1e5, tol=1e3).fit(X, 1e6 * y + 1e9), X, 1e6 * y + 1e9)
    np.testing.assert_allclose((found.scores - 1e9) / 1e6, plain.scores, atol=1e-5)
    errors = np.abs(plain.predictions - y)[plain.suspects]
    assert (np.diff(errors) <= 0).all() and len(errors) == np.count_nonzero(np.abs(plain.predictions - y) > 0.1)


@pytest.mark.parametrize("spare_columns", [-1, 15])
def test_a_tableau_that_does_not_fit_is_made_up_for_by_refits(spare_columns, monkeypatch, refits):
    X, y = noisy(80)
    model = wm.SVC(gamma=0.1).fit(X, y)
    expected, free = (
        wm.leave_one_out(model, X, y).scores,
        len(wm.diagnose(model.set_params(tol=1e-7).fit(X, y), X, y).free),
    )
    assert not refits
    monkeypatch.setattr(paths, "_COLUMNS_AT_ONCE", 4)
    monkeypatch.setattr(paths, "_MOST_VALUES", 80 * (4 * free + 12 + spare_columns))
    np.testing.assert_allclose(wm.leave_one_out(model, X, y).scores, expected, atol=1e-5)
    assert (len(refits) == len(model.support_)) if spare_columns < 0 else len(refits) < len(model.support_)


def test_a_path_with_too_many_events_is_refitted(monkeypatch, refits):
    X, y = noisy(80)
    model = wm.SVC(C=100, gamma=0.3).fit(X, y)
    expected = wm.leave_one_out(model, X, y).scores
    allocate = removal_path.Scratch.allocate
    monkeypatch.setattr(paths.Scratch, "allocate", lambda rows: allocate(rows)._replace(pivoted=np.empty(3, np.intp)))
    np.testing.assert_allclose(wm.leave_one_out(model, X, y).scores, expected, atol=1e-4)
    assert refits


@pytest.mark.parametrize("classes", [2, 4])
def test_threads_change_no_bit(classes):
    X, y = noisy(700, classes)
    model = wm.SVC().fit(X, y)
    first, second = (wm.leave_one_out(model, X, y, n_jobs=count).scores for count in (1, 3))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("classes", [2, 3])
def test_mislabelled_rows_lead_the_suspects(classes, capsys):
    X, y = noisy(150, classes)
    X, flipped = X + 2 * y[:, None], [7, 50, 99]
    y[flipped] = (y[flipped] + 1) % classes
    assert sorted(wm.leave_one_out(wm.SVC().fit(X, y), X, y, verbose=True).suspects[:3]) == flipped
    assert "100%" in capsys.readouterr().err


def test_a_nu_that_a_refit_would_refuse_is_refused():
    X, y, weights = noisy()[0][:10], np.arange(10) < 3, np.r_[1, 2, np.ones(8)]
    wm.leave_one_out(wm.NuSVC(nu=0.44).fit(X, y, weights), X, y, weights)
    with pytest.raises(ValueError, match=r"Without row 1, .* at most nu=0\.4444"):
        wm.leave_one_out(wm.NuSVC(nu=0.45).fit(X, y, weights), X, y, weights)


def test_bad_input_is_named():
    X, y = noisy()
    model = wm.SVC().fit(X, y)
    relabelled = np.where(np.arange(60) == np.setdiff1d(np.arange(60), model.support_)[0], 1 - y, y)
    for given, message in (
        ((X[:-1], y[:-1]), "shape"),
        ((X[::-1], y[::-1]), "not rows of X"),
        ((X, relabelled), "not the optimum for this data"),
        ((X, y, np.full(60, 0.5)), "not the optimum for this data"),
    ):
        with pytest.raises(ValueError, match=message):
            wm.leave_one_out(model, *given)
    with pytest.raises(ValueError, match="n_jobs"):
        wm.leave_one_out(model, X, y, n_jobs=0)
    with pytest.raises(TypeError, match="got LinearSVC"):
        wm.leave_one_out(wm.LinearSVC().fit(X, y), X, y)
    y[0] = 5
    with pytest.raises(ValueError, match="class 5 has only one row"):
        wm.leave_one_out(model.fit(X, y), X, y)

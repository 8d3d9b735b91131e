"""The linear estimators' objectives, computed here from their definitions, against Clarabel and scikit-learn."""

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from samples import blobs, dense, mostly_zeros
from sklearn import svm

from widemargin import LinearSVC, LinearSVR

pytestmark = pytest.mark.filterwarnings("ignore:.*penalises the intercept")

INTERCEPTS = [{}, {"intercept_scaling": 7.0}, {"fit_intercept": False}, {"penalize_intercept": False}]
MODELS = [
    (LinearSVC, {"loss": "hinge"}),
    (LinearSVC, {"loss": "squared_hinge"}),
    (LinearSVC, {"penalty": "l1"}),
    (LinearSVR, {"loss": "epsilon_insensitive"}),
    (LinearSVR, {"loss": "epsilon_insensitive", "epsilon": 0.3}),
    (LinearSVR, {"loss": "squared_epsilon_insensitive", "epsilon": 0.3}),
]


def constraints(model, X, y, weights):
    """Each loss term is max(0, bound - line . (w, b / intercept_scaling)), at a price."""
    X = np.column_stack([dense(X), np.full(len(y), model.intercept_scaling * model.fit_intercept)])
    if isinstance(model, LinearSVC):
        return X * np.where(y == y.max(), 1.0, -1.0)[:, None], np.ones(len(y)), model.C * weights
    return np.vstack([X, -X]), np.concatenate([y, -y]) - model.epsilon, np.tile(model.C * weights, 2)


def penalised(model, columns):
    return np.append(np.ones(columns), model.penalize_intercept or not model.fit_intercept)


def objective(model, X, y, weights):
    lines, bounds, prices = constraints(model, X, y, weights)
    v = np.append(model.coef_, model.intercept_ / model.intercept_scaling)
    sizes = np.abs(v) if getattr(model, "penalty", "l2") == "l1" else v * v / 2
    losses = np.maximum(bounds - lines @ v, 0) ** (2 if "squared" in model.loss else 1)
    return penalised(model, X.shape[1]) @ sizes + prices @ losses


def clarabel_objective(model, X, y, weights):
    """The objective at Clarabel's point, over the weights, their sizes and the slacks: never below the optimum."""
    lines, bounds, prices = constraints(model, X, y, weights)
    (n, d), is_l1, is_squared = lines.shape, getattr(model, "penalty", "l2") == "l1", "squared" in model.loss
    counted, eye = penalised(model, X.shape[1]), sp.eye(d)
    P = sp.diags(np.concatenate([counted * (not is_l1), np.zeros(d), 2 * prices * is_squared]), format="csc")
    q = np.concatenate([np.zeros(d), counted * is_l1, prices * (not is_squared)])
    blocks = [[sp.csr_array(-lines), None, -sp.eye(n)], [None, None, -sp.eye(n)], [eye, -eye, None], [-eye, -eye, None]]
    A, limits = sp.csc_matrix(sp.bmat(blocks)), np.concatenate([-bounds, np.zeros(n + 2 * d)])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(P, q, A, limits, [clarabel.NonnegativeConeT(len(limits))], settings).solve()
    v, rival = np.array(solution.x[:d]), type(model)(**model.get_params())
    rival.coef_, rival.intercept_ = v[:-1], v[-1] * model.intercept_scaling * model.fit_intercept
    return objective(rival, X, y, weights)


def assert_is_optimum(model, X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    certificate = model.fit(X, y, weights).certificate_
    ours, theirs = objective(model, X, y, weights), clarabel_objective(model, X, y, weights)
    assert certificate.optimal and 0 <= certificate.gap <= model.tol * certificate.primal
    assert certificate.primal == pytest.approx(ours, rel=1e-7)
    assert certificate.dual <= theirs * (1 + 1e-9)
    assert ours * (1 - model.tol) <= theirs


def targets_for(kind, X, labels, random):
    return labels if kind is LinearSVC else 2 * labels + random.normal(size=len(labels)) / 2


@pytest.mark.parametrize("intercept", INTERCEPTS, ids=str)
@pytest.mark.parametrize(("kind", "settings"), MODELS, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_weighted_and_duplicate_rows(kind, settings, intercept, seed):
    random = np.random.default_rng(seed)
    X, labels = blobs(60, 1 + 3 * seed, seed=seed)
    X[:12] = X[12:24]  # some of them under both labels
    weights = random.choice([0, 0.1, 1, 5], 60)
    model = kind(C=10.0 ** random.integers(-2, 3), tol=1e-6, **settings, **intercept)
    assert_is_optimum(model, X + seed, targets_for(kind, X, labels, random), weights)


@pytest.mark.parametrize("intercept", [{}, {"penalize_intercept": False}], ids=str)
@pytest.mark.parametrize(("kind", "settings"), MODELS, ids=str)
@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1e3, 1e6, np.array([1e-6, 1, 1e3, 1e6])], ids=str)
def test_scales(kind, settings, intercept, scale):
    X, labels = blobs(70, spread=1.5)
    assert_is_optimum(kind(**settings, **intercept), X * scale, targets_for(kind, X, labels, np.random.default_rng(0)))


@pytest.mark.parametrize("intercept", [{}, {"penalize_intercept": False}], ids=str)
@pytest.mark.parametrize(("kind", "settings"), MODELS, ids=str)
@pytest.mark.parametrize("shape", [(400, 100, 0.08), (80, 3000, 0.01), (25, 300, 1.0)], ids=str)
def test_sparse_and_wide_rows(kind, settings, intercept, shape):
    X, labels = mostly_zeros(*shape)
    y = targets_for(kind, X, labels, np.random.default_rng(0))
    assert_is_optimum(kind(**settings, **intercept), sp.csr_array(X), y)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 4.0, 1: 0.3}], ids=str)
@pytest.mark.parametrize(
    "settings",
    [{"loss": "hinge"}, {}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}, {"intercept_scaling": 3.0}],
    ids=str,
)
def test_a_classifier_is_scikit_learns(settings, class_weight, classes):
    X, y = blobs(90, classes=classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, 90) * (1 + (y == 1))
    settings = {"C": 0.3, "tol": 1e-8, "class_weight": class_weight, "max_iter": 10**5, "random_state": 0, **settings}
    ours, theirs = LinearSVC(**settings).fit(X, y, weights), svm.LinearSVC(**settings).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert ours.certificate_.optimal


def test_a_class_without_a_factor_still_counts_among_the_rest():
    X, y = blobs(90, classes=3)
    ours, theirs = (kind(class_weight={0: 0.0}, tol=1e-8).fit(X, y) for kind in (LinearSVC, svm.LinearSVC))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("settings", [settings for kind, settings in MODELS if kind is LinearSVR], ids=str)
def test_a_regression_is_scikit_learns(settings):
    X, labels = blobs(90)
    y, weights = X[:, 0] + labels, np.random.default_rng(0).uniform(0.5, 2, 90)
    settings = {"C": 0.3, "tol": 1e-8, "max_iter": 10**6, "random_state": 0, **settings}
    ours, theirs = LinearSVR(**settings).fit(X, y, weights), svm.LinearSVR(**settings).fit(X, y, weights)
    assert (ours.coef_.shape, ours.intercept_.shape) == (theirs.coef_.shape, theirs.intercept_.shape)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("intercept", INTERCEPTS, ids=str)
def test_crammer_singer_certifies_its_own_objective(intercept, classes):
    X, y = blobs(80, classes=classes)
    model = LinearSVC(multi_class="crammer_singer", C=2.0, **intercept).fit(X + 1, y)
    w, b = model.coef_, model.intercept_
    if classes == 2:
        w, b = np.vstack([-w, w]) / 2, np.append(-b, b) / 2
    scores = (X + 1) @ w.T + b
    losses = (scores + (np.arange(classes) != y[:, None])).max(axis=1) - scores[np.arange(80), y]
    norm = np.square(w).sum() + model.penalize_intercept * np.square(b / model.intercept_scaling).sum()
    assert model.certificate_.optimal
    assert model.certificate_.primal == pytest.approx(norm / 2 + 2 * losses.sum(), rel=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_the_weights_are_the_sum_over_the_support_vectors(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(120 * (1 + seed**2), 5))
    model = LinearSVR().fit(X, X[:, 0] + 0.2 * random.normal(size=len(X)))
    np.testing.assert_allclose((model.dual_coef_ @ model.support_vectors_)[0], model.coef_, atol=1e-6)

"""certify, diagnose and explain on every kind of SVM, sound and spoilt."""

import copy
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, dense
from sklearn import svm
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from widemargin import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, certify, diagnose, explain

X, LABELS = blobs(150, classes=3)
TARGETS = X[:, 0] + np.sin(2 * X[:, 1]) + np.random.default_rng(1).normal(0.5, 0.2, len(X))
WEIGHTS = np.random.default_rng(2).integers(0, 4, len(X)) / 2
SQUARED = "squared_epsilon_insensitive"
KERNEL_MODELS = [
    NuSVC(nu=0.6, class_weight={0: 1.3}),
    NuSVC(nu=0.65, kernel="linear"),
    SVR(),
    SVR(kernel="linear", epsilon=0.0),
    SVR(kernel=lambda A, B: (1 + dense(A @ B.T)) ** 2, C=0.1),
    NuSVR(),
    NuSVR(kernel="linear"),
    OneClassSVM(nu=0.2),
    OneClassSVM(kernel="poly", coef0=1),
]
LINEAR_MODELS = [
    LinearSVC(class_weight={0: 2}),
    LinearSVC(loss="hinge", intercept_scaling=3),
    LinearSVC(loss="hinge", penalize_intercept=False),
    LinearSVC(fit_intercept=False),
    LinearSVC(penalty="l1"),
    LinearSVC(penalty="l1", penalize_intercept=False),
    LinearSVC(multi_class="crammer_singer", class_weight={0: 2}),
    LinearSVC(multi_class="crammer_singer", penalize_intercept=False),
    LinearSVR(epsilon=0.2),
    LinearSVR(loss=SQUARED, epsilon=0.2, penalize_intercept=False),
]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: "".join(repr(model).split()).split("<")[0])


def targets_for(model, classes=3):
    return np.minimum(LABELS, classes - 1) if is_classifier(model) else TARGETS if is_regressor(model) else None


def fails(model, y):
    report = diagnose(model, X, y)
    assert not certify(model, X, y).optimal and "not the optimum" in report.advice[0]
    return report.kkt.failed


@each(KERNEL_MODELS + LINEAR_MODELS)
@pytest.mark.parametrize(("container", "weights", "classes"), [(np.asarray, None, 2), (sp.csr_array, WEIGHTS, 3)])
def test_certify_and_diagnose_agree_with_the_fit(model, container, weights, classes):
    y = targets_for(model, classes)
    model = clone(model).fit(container(X), y, weights)
    fresh, report = certify(model, container(X), y, weights), diagnose(model, container(X), y, weights)
    assert fresh.optimal and report.kkt.satisfied
    for found, own in zip(fresh.pairs, model.certificate_.pairs, strict=True):
        assert (found.status, found.problem, found.classes) == (own.status, own.problem, own.classes)
        assert_allclose([found.primal, found.dual], [own.primal, own.dual], rtol=1e-8)
        assert found.kkt_violation == pytest.approx(own.kkt_violation, abs=1e-8)
    assert_array_equal(np.flatnonzero(report.kind != "non-support"), np.sort(model.support_))
    assert len(report.to_frame()) == len(X) and "KKT condition" in repr(report)


@each(KERNEL_MODELS + LINEAR_MODELS)
def test_a_spoilt_model_fails(model):
    y = targets_for(model)
    sound = clone(model).fit(X, y)
    moved, pushed, flipped, broken = (copy.deepcopy(sound) for _ in range(4))
    moved.intercept_[0] += 0.2
    pushed.dual_coef_[0, np.abs(pushed.dual_coef_[0]).argmax()] *= 1.5
    broken.dual_coef_[0, 0] = np.nan
    flipped.dual_coef_ *= -1
    for spoilt in (moved, pushed, flipped, broken):
        fails(spoilt, y)
    changed = copy.copy(sound).set_params(**{"nu": 0.9 * sound.nu} if hasattr(sound, "nu") else {"C": 3 * sound.C})
    fails(changed, y)
    if y is not None:
        fails(sound, np.roll(y, 1))
    for other in [X[:-1]] if callable(getattr(model, "kernel", None)) else [X[:-1], X + 1]:
        with pytest.raises(ValueError, match="fitted on"):
            certify(sound, other, None if y is None else y[: len(other)])
    assert certify(sound, X, y, np.arange(len(X)) != sound.support_[0]).status == "infeasible"


@each(LINEAR_MODELS)
def test_a_linear_model_is_judged_by_the_weights_that_it_predicts_from(model):
    y = targets_for(model)
    model = clone(model).fit(X, y)
    assert certify(copy.copy(model).sparsify(), X, y).optimal
    model.coef_ = model.coef_ * 1.3
    assert fails(model, y) and certify(model, X, y).dual == pytest.approx(model.certificate_.dual)


def test_the_condition_that_fails_is_named():
    model = LinearSVC(loss="hinge", tol=1e-8).fit(X, LABELS == 0)
    assert "dual_feasibility" in fails(copy.copy(model).set_params(C=0.5), LABELS == 0)
    assert fails(copy.copy(model).set_params(C=2), LABELS == 0) == ("primal_feasibility",)
    tube = SVR().fit(X, TARGETS)
    assert fails(copy.copy(tube).set_params(epsilon=0.05), TARGETS) == ("primal_feasibility",)
    assert fails(copy.copy(tube).set_params(epsilon=0.15), TARGETS) == ("complementary_slackness",)
    assert fails(OneClassSVM().fit(X).set_params(nu=0.4), None) == ("stationarity",)


@each([svm.NuSVC(nu=0.6, class_weight={0: 3}), svm.SVR(), svm.NuSVR(), svm.NuSVR(nu=1, C=10), svm.OneClassSVM()])
@pytest.mark.parametrize(("container", "weights"), [(np.asarray, WEIGHTS), (sp.csr_matrix, WEIGHTS + 0.5)])
def test_it_audits_scikit_learns_kernel_models(model, container, weights):
    y, ours = targets_for(model), {kind.__name__: kind for kind in (NuSVC, SVR, NuSVR, OneClassSVM)}
    peer = clone(model).set_params(gamma=0.3, tol=1e-6).fit(container(X), y, weights).set_params(tol=1e-4)
    settings = {name: value for name, value in peer.get_params().items() if name in ("gamma", "tol", "nu", "C")}
    own, found = ours[type(model).__name__](**settings).fit(X, y, weights), certify(peer, container(X), y, weights)
    assert found.optimal and diagnose(peer, container(X), y, weights).kkt.satisfied
    assert found.dual == pytest.approx(own.certificate_.dual, rel=1e-6)
    assert not certify(peer.set_params(tol=1e-12), container(X), y, weights).optimal


@each([svm.LinearSVC(class_weight="balanced"), svm.LinearSVC(penalty="l1"), svm.LinearSVR(loss=SQUARED, epsilon=0.2)])
def test_a_squared_loss_gives_scikit_learns_linear_models_a_dual_point(model):
    y, weights = targets_for(model), WEIGHTS + 0.5
    peer = clone(model).set_params(tol=1e-8, max_iter=10**4, random_state=0).fit(X, y, weights).set_params(tol=1e-4)
    own = (LinearSVC if is_classifier(peer) else LinearSVR)(**peer.get_params()).fit(X, y, weights).certificate_
    found = certify(peer, X, y, weights)
    assert found.optimal and found.primal == pytest.approx(own.primal, rel=1e-4)
    peer.coef_ *= 1.2
    found = certify(peer, X, y, weights)
    assert not found.optimal and found.dual <= own.primal < found.primal


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_what_cannot_be_audited_is_refused():
    for peer in (svm.LinearSVC(loss="hinge"), svm.LinearSVC(multi_class="crammer_singer"), svm.LinearSVR()):
        with pytest.raises(TypeError, match="keeps no multipliers"):
            certify(peer.fit(X, LABELS), X, LABELS)
    with pytest.raises(TypeError, match="got Ridge"):
        diagnose(Ridge().fit(X, TARGETS), X, TARGETS)
    model = SVR().fit(X, TARGETS)
    with pytest.raises(ValueError, match="y is required"):
        certify(model, X)
    with pytest.raises(ValueError, match="y contains NaN"):
        certify(model, X, TARGETS * np.nan)


def test_a_tube_worked_by_hand():
    # The flattest line within 0.5 of (0, 0) and (2, 4) is 0.5 + 1.5 x, which takes multipliers of 0.75.
    rows, y = [[0.0], [1.0], [2.0]], [0.0, 2.2, 4.0]
    for model in (SVR(kernel="linear", epsilon=0.5), LinearSVR(epsilon=0.5, penalize_intercept=False)):
        report = diagnose(model.set_params(tol=1e-9).fit(rows, y), rows, y)
        assert report.kind.tolist() == ["free", "non-support", "free"] and report.epsilon == 0.5
        assert_allclose([report.residual, report.alpha], [[-0.5, 0.2, 0.5], [0.75, 0, 0.75]], atol=1e-6)
        assert report.margin_width is report.functional_margin is report.decision_value is None
        assert list(report.to_frame()) == ["kind", "alpha", "slack", "residual"] and "tube" in repr(report)


def test_a_nu_regression_reveals_its_tube():
    model = NuSVR(nu=0.3, tol=1e-8).fit(X, TARGETS)
    report = diagnose(model, X, TARGETS)
    assert_allclose(report.residual, TARGETS - model.predict(X), atol=1e-9)
    assert_allclose(report.slack, np.maximum(np.abs(report.residual) - report.epsilon, 0))
    assert len(report.bound) <= 0.3 * len(X) <= len(report.bound) + len(report.free)
    assert_allclose(SVR(epsilon=report.epsilon, tol=1e-8).fit(X, TARGETS).predict(X), model.predict(X), atol=1e-6)


def test_a_tube_of_no_width_leaves_part_of_nu_unspent():
    model = NuSVR(nu=1.0, C=10, tol=1e-8).fit(X, TARGETS)
    assert np.abs(model.dual_coef_).sum() < 0.99 * model.C * len(X)
    found, report = certify(model, X, TARGETS), diagnose(model, X, TARGETS)
    assert found.optimal and report.kkt.satisfied and report.epsilon < 1e-7
    assert_allclose([found.primal, found.dual], [model.certificate_.primal, model.certificate_.dual], rtol=1e-8)
    fails(model.set_params(nu=0.5), TARGETS)


def test_a_nu_classifier_is_diagnosed_as_the_c_classifier_that_it_equals():
    y = LABELS == 0
    found = diagnose(NuSVC(tol=1e-9).fit(X, y), X, y)
    twin = diagnose(SVC(C=found.alpha.max(), tol=1e-9).fit(X, y), X, y)
    assert_array_equal(found.kind, twin.kind)
    assert_allclose(found.functional_margin, twin.functional_margin, atol=1e-6)
    assert found.margin_width == pytest.approx(twin.margin_width)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_one_class_decision_values(kernel):
    model = OneClassSVM(nu=0.2, kernel=kernel).fit(X + 4)
    report = diagnose(model, X + 4)
    assert_allclose(report.decision_value, model.decision_function(X + 4), atol=1e-9)
    assert_allclose(report.slack, np.maximum(-report.decision_value, 0))
    assert f"{np.count_nonzero(model.predict(X + 4) < 0)} are outliers" in repr(report)
    assert certify(model, X + 4).dual == pytest.approx(model.certificate_.dual)


def test_a_joint_models_margin_is_the_lead_over_the_next_class():
    model = LinearSVC(multi_class="crammer_singer", tol=1e-8).fit(X, LABELS)
    report, scores, own = diagnose(model, X, LABELS), model.decision_function(X), np.eye(3, dtype=bool)[LABELS]
    assert_allclose(report.functional_margin, scores[own] - np.where(own, -np.inf, scores).max(axis=1), atol=1e-9)
    assert_allclose(report.functional_margin[report.free], 1, atol=1e-4)
    assert_allclose(report.alpha[report.bound], model.C)


def test_a_stopped_linear_kernel_is_judged_by_the_weights_that_it_predicts_from():
    rows, y = blobs(2000)
    rows = rows * [1, 1, 1, 300]
    with pytest.warns(ConvergenceWarning):
        model = SVC(kernel="linear", max_iter=4).fit(rows, y)
    margins, found = (2 * y - 1) * model.decision_function(rows), certify(model, rows, y)
    assert_allclose(diagnose(model, rows, y).functional_margin, margins, atol=1e-8)
    assert found.primal == pytest.approx((model.coef_**2).sum() / 2 + np.maximum(1 - margins, 0).sum())
    assert not found.optimal and found.dual <= SVC(kernel="linear").fit(rows, y).certificate_.primal


@pytest.mark.parametrize(
    ("model", "load"),
    [
        (SVC(kernel="linear", max_iter=40), load_breast_cancer),
        (SVC(kernel="linear", C=1e-3, max_iter=0), load_iris),
        (SVR(kernel="linear", epsilon=0, C=1e-3, max_iter=0), load_iris),
    ],
)
def test_a_stopped_linear_kernel_is_not_optimal_while_its_weights_and_multipliers_differ(model, load):
    rows, y = load(return_X_y=True)
    with pytest.warns(ConvergenceWarning):
        own = model.fit(rows, y).certificate_
    found = certify(model, rows, y)
    assert own.status == "max_iter" and not found.optimal and own.kkt_violation >= 0.999 * found.kkt_violation


@pytest.mark.parametrize("seed", range(12))
def test_a_tube_with_no_free_row_on_one_side_is_read_at_the_models_intercept(seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(200, 1))
    y = rows[:, 0] + random.normal(size=200)
    model = NuSVR(kernel="linear").fit(rows, y)
    assert model.certificate_.optimal and certify(model, rows, y).optimal
    model.intercept_ = model.intercept_ + 0.2
    assert not certify(model, rows, y).optimal


def test_a_linear_audit_copies_no_more_than_a_block_of_rows():
    rows, y = blobs(20_000, columns=100)
    model = LinearSVC().fit(rows, y)
    tracemalloc.start()
    assert certify(model, rows, y).optimal
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2


DIABETES, MANY = load_diabetes(return_X_y=True), blobs(1200, columns=2)[0]
NOISY = MANY[:, 0] + np.random.default_rng(3).normal(size=len(MANY))


@pytest.mark.parametrize(
    ("phrase", "model", "remedy", "data"),
    [
        ("C holds the model back", SVR(), {"C": 100, "epsilon": 10}, DIABETES),
        ("C holds the model back", LinearSVR(penalize_intercept=False), {"C": 1000}, DIABETES),
        ("tube is wider", SVR(), {"epsilon": 1e-3, "C": 0.01}, (X, TARGETS / 100)),
        ("Raise epsilon", SVR(epsilon=0.01), {"epsilon": 0.5}, (MANY, NOISY)),
        ("memorises", NuSVR(gamma=1000), {"gamma": "scale"}, (X, TARGETS)),
        ("Lower nu", NuSVC(nu=0.95), {"nu": 0.5}, blobs()),
        ("Raise C", LinearSVC(loss="hinge", C=1e-3), {"C": 1}, blobs()),
        ("l1_min_c", LinearSVC(penalty="l1", C=1e-4), {"C": 1}, blobs()),
        ("lie on the boundary", OneClassSVM(nu=0.05, gamma=0.4), {"gamma": 0.05}, (X, None)),
        ("close to zero", OneClassSVM(kernel="linear"), {"kernel": "rbf"}, (X - X.mean(axis=0), None)),
    ],
)
def test_advice_fits_the_model_and_ends_with_its_cause(phrase, model, remedy, data):
    (advice,) = diagnose(model.fit(*data), *data).advice
    assert phrase in advice
    assert diagnose(model.set_params(**remedy).fit(*data), *data).advice == ()


@each([model for model in KERNEL_MODELS + LINEAR_MODELS if getattr(model, "penalty", "") != "l1"])
def test_the_rows_votes_add_up_to_the_score(model):
    model = clone(model).set_params(tol=1e-9).fit(X, targets_for(model, classes=2))
    scores = getattr(model, "decision_function", model.predict)(X[:5])
    for why, score in zip(explain(model, X[:5], top=None), scores, strict=True):
        assert why.score == pytest.approx(score) and why.intercept + why.contributions.sum() == pytest.approx(
            score, abs=1e-3
        )
        assert set(why.rows) == set(model.support_) and (why.labels is None) != is_classifier(model)
        assert why.to_frame().contribution.sum() == pytest.approx(score) and "training row" in repr(why)


def test_the_l1_penalty_is_explained_by_features_alone():
    model = LinearSVC(penalty="l1", C=0.05).fit(X, LABELS)
    why = explain(model, X[:1])[0]
    assert len(why.rows) == 0 and "by feature only" in repr(why) and "all other rows" not in repr(why)
    assert_allclose(why.feature_contributions, model.coef_[why.decision] * X[0])
    frame = why.to_frame()
    assert len(frame) == 1 + np.count_nonzero(model.coef_[why.decision])
    assert frame.contribution.sum() == pytest.approx(model.decision_function(X[:1]).max())


def test_a_one_class_explanation_names_its_verdict():
    inside, outside = explain(OneClassSVM(nu=0.5).fit(X), [X.mean(axis=0), X[0] + 50])
    assert "inlier" in repr(inside) and "outlier" in repr(outside)

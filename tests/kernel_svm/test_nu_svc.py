"""What is particular to NuSVC: the margin that scales its model, and the limits on nu."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs
from sklearn import datasets, svm
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, NuSVC


def test_a_hand_solved_case():
    # Each class has a total of 1 to spend, on its nearest row: w = 2 and r = 2 before scaling.
    model = NuSVC(kernel="linear").fit([[-1], [0], [2], [3]], [0, 0, 1, 1])
    assert model.certificate_.dual == pytest.approx(-2) == model.certificate_.primal
    assert_array_equal(model.support_, [1, 2])
    # No multiplier is free, so each margin lies midway between its class's two rows.
    assert_allclose(model.decision_function([[-0.5], [2.5]]), [-1, 1])


@pytest.mark.parametrize("shape", ["ovo", "ovr"])
def test_many_classes_are_scikit_learns(shape):
    X, y = blobs(200, classes=4)
    ours, theirs = (make(nu=0.63, tol=1e-8, decision_function_shape=shape).fit(X, y) for make in (NuSVC, svm.NuSVC))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-4)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.n_iter_.shape == theirs.n_iter_.shape


@pytest.mark.parametrize(("rows", "nu"), [(150, 0.1), (1200, 0.25)])
def test_tol_holds_in_the_decision_function_however_narrow_the_margin(rows, nu):
    X, y = blobs(rows, spread=1.5)
    history = []
    model = NuSVC(nu=nu, callback=history.append).fit(X, y)
    sizes = np.bincount(model.support_, np.abs(model.dual_coef_[0]), rows)
    C, margins = sizes.sum() / (nu * rows), (2 * y - 1) * model.decision_function(X)
    assert C > 30 and model.certificate_.optimal
    assert margins[sizes < C * (1 - 1e-9)].min() >= 1 - 1e-3 and margins[sizes > 0].max() <= 1 + 1e-3
    assert_allclose(SVC(C=C).fit(X, y).decision_function(X), model.decision_function(X), atol=0.05)
    assert history[-1].dual == pytest.approx(model.certificate_.dual, rel=1e-3)
    assert history[-1].iteration == model.n_iter_[0]


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_a_linear_model_ignores_scale_and_shift(scale, shift):
    X, y = blobs()
    model = NuSVC(kernel="linear", nu=0.71, tol=1e-6)
    expected = model.fit(X, y).decision_function(X)
    assert_allclose(model.fit(scale * X + shift, y).decision_function(scale * X + shift), expected, atol=1e-4)


@pytest.mark.parametrize(("kernel", "rows", "scale"), [("linear", 100, 1), ("rbf", 1000, 1), ("rbf", 20, 0)])
def test_a_vanishing_margin_warns_and_stays_finite(kernel, rows, scale):
    X, y = blobs(rows, 2, spread=3)
    with pytest.warns(ConvergenceWarning, match="raise nu"):
        model = NuSVC(kernel=kernel, nu=0.1).fit(scale * X, y)
    assert model.certificate_.status == "stalled"
    assert np.isfinite(model.decision_function(X)).all()


def test_a_nu_too_low_for_the_overlap_ends_soon_and_says_so():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 2))
    with pytest.warns(ConvergenceWarning, match="nu=0.05 is too low for classes that overlap"):
        model = NuSVC(nu=0.05).fit(X, X[:, 0] + random.normal(size=1500) > 0)
    assert model.certificate_.status == "stalled" and model.n_iter_[0] < 250_000


@pytest.mark.parametrize(
    "settings", [{"kernel": "poly", "nu": 0.01}, {"gamma": 1e-9, "nu": 0.05}, {"kernel": "linear", "nu": 0.03}], ids=str
)
def test_a_thin_margin_on_unscaled_columns_is_not_taken_to_vanish(settings):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    assert NuSVC(**settings).fit(X, y).certificate_.optimal


def test_class_weight_equals_sample_weight():
    X, y = blobs()
    settings = {"nu": 0.41, "gamma": 0.3, "tol": 1e-8}
    weighted = NuSVC(class_weight={1: 3}, **settings).fit(X, y).decision_function(X)
    assert_allclose(weighted, NuSVC(**settings).fit(X, y, 1 + 2 * y).decision_function(X), atol=1e-6)
    assert np.abs(weighted - NuSVC(**settings).fit(X, y).decision_function(X)).max() > 0.1


@pytest.mark.parametrize(("class_weight", "largest"), [(None, 0.2857), ({0: 2}, 0.5)])
def test_an_infeasible_nu_is_told_the_largest_feasible_one(class_weight, largest):
    X, y = blobs(100)[0], np.repeat([0, 1, 2], [10, 30, 60])
    model = NuSVC(nu=0.6, class_weight=class_weight, probability=True)
    with pytest.raises(ValueError, match=re.escape(f"allow at most nu={largest}.")):
        model.fit(X, y)
    # Some calibration folds have less room than the whole.
    assert model.set_params(nu=largest, gamma=2).fit(X, y).certificate_.optimal
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_probabilities_are_near_scikit_learns():
    X, y = blobs(600, classes=3, spread=0.8)
    ours, theirs = (make(nu=0.6, probability=True, random_state=0).fit(X, y) for make in (NuSVC, svm.NuSVC))
    assert np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).mean() < 0.02

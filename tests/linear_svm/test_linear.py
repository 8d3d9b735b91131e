"""What `LinearSVC`, `LinearSVR` and `l1_min_c` offer around the optimum, and scikit-learn's faults in them."""

import inspect
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, mostly_zeros
from sklearn import datasets, svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.preprocessing import scale

from widemargin import LinearSVC, LinearSVR, l1_min_c

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FREE_HINGE = {"loss": "hinge", "penalize_intercept": False, "tol": 1e-8}
L2_MODELS = [LinearSVC(), LinearSVC(loss="hinge"), LinearSVC(multi_class="crammer_singer"), LinearSVR(epsilon=0.1)]


@pytest.fixture(params=[*L2_MODELS, LinearSVC(penalty="l1")], ids=repr)
def model(request):
    return clone(request.param)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("ours", [LinearSVC, LinearSVR, l1_min_c])
def test_every_parameter_of_scikit_learns_has_its_place_and_default(ours):
    theirs = list(inspect.signature(getattr(svm, ours.__name__)).parameters.values())
    own = list(inspect.signature(ours).parameters.values())[: len(theirs)]
    assert [(p.name, p.kind, p.default) for p in own] == [(p.name, p.kind, p.default) for p in theirs]


def test_the_textbook_example():
    model = LinearSVC(C=10, **FREE_HINGE).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert_allclose(np.append(model.coef_, model.intercept_), [0.5, 0.5, -2], atol=1e-7)
    assert_array_equal(model.support_, [0, 2])
    assert_allclose(model.dual_coef_, [[0.25, -0.25]], atol=1e-7)
    assert_allclose([model.certificate_.primal, model.certificate_.dual], 0.25, atol=1e-7)


@pytest.mark.parametrize("model", L2_MODELS, ids=repr)
def test_the_dual_point_adds_up_to_the_model(model):
    X, y = blobs(classes=3)
    model = clone(model).set_params(tol=1e-10, intercept_scaling=2.0).fit(X, y)
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert_allclose(model.dual_coef_ @ model.support_vectors_, np.atleast_2d(model.coef_), atol=1e-4)
    assert_allclose(4 * model.dual_coef_.sum(axis=1), model.intercept_, atol=1e-4)
    assert model.shape_fit_ == X.shape and type(model.n_iter_) is int


def test_each_class_has_its_own_certificate():
    X, y = blobs(classes=3)
    names = np.array(["a", "b", "c"])[y]
    parts = LinearSVC().fit(X, names).certificate_.pairs
    assert [part.classes for part in parts] == [("a", None), ("b", None), ("c", None)]
    # Classes that are solved together share matrix products, whose last bit may differ from a vector product's.
    alone = [LinearSVC().fit(X, y == k).certificate_.primal for k in range(3)]
    assert_allclose([part.primal for part in parts], alone, rtol=1e-14)


def test_prediction_needs_only_the_plane_and_honours_a_new_one(model):
    X, y = blobs(classes=3)
    before = scores(model.fit(X, y), X)
    del model.support_, model.support_vectors_, model.dual_coef_
    assert_array_equal(scores(pickle.loads(pickle.dumps(model)), X), before)
    model.coef_ = np.ones(model.coef_.shape, int).tolist()
    assert_allclose(scores(model, X), (X.sum(axis=1)[:, None] + model.intercept_).squeeze())


def test_sparsify_and_densify(model):
    X, y = blobs(classes=3)
    with pytest.raises(NotFittedError):
        model.sparsify()
    coef, before = model.fit(X, y).coef_, scores(model, X)
    assert sp.issparse(model.sparsify().coef_)
    assert_array_equal(scores(model, X), before)
    assert_array_equal(model.densify().coef_, coef, strict=True)


def test_storage_and_threads_change_no_bit(model):
    X, labels = mostly_zeros(2600, 80, 0.3)
    y, rows = labels + (X[:, 0] > 0), sp.csr_array(X)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    model.set_params(C=0.01)
    first, second = clone(model).set_params(n_jobs=1).fit(X, y), model.set_params(n_jobs=3).fit(rows, y)
    assert_array_equal(first.coef_, second.coef_)
    assert_allclose(scores(first, rows), scores(second, X), atol=1e-12)


def test_dual_and_random_state_change_nothing():
    X, y = blobs()
    assert_array_equal(*(LinearSVC(dual=dual, random_state=int(dual)).fit(X, y).coef_ for dual in (True, False)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearSVC(penalty="l1", loss="hinge"), "penalty='l1' and loss='hinge' is not supported"),
        (LinearSVC(penalty="l1", dual=True), "not supported when dual=True.*Use dual='auto'"),
        (LinearSVC(loss="hinge", dual=False), "not supported when dual=False"),
        (LinearSVR(dual=False), "not supported when dual=False"),
        (LinearSVC(loss="log"), "'loss' parameter of LinearSVC"),
        (LinearSVC(C=np.inf), "'C' parameter"),
        (LinearSVC(random_state="one"), "'random_state' parameter"),
        (LinearSVC(intercept_scaling=1e200), "penalize_intercept=False"),
        (LinearSVR(epsilon=-1), "'epsilon' parameter"),
    ],
    ids=repr,
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs())
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("limit", "status"),
    [({"max_iter": 1}, "max_iter"), ({"max_time": 0}, "max_time"), ({"callback": lambda step: True}, "callback")],
)
def test_a_stopped_fit_says_why_and_brackets_the_optimum(model, limit, status):
    X, y = blobs(classes=3, spread=0.6)
    best = clone(model).fit(X, y).certificate_
    with pytest.warns(ConvergenceWarning, match="terminated early"):
        stopped = model.set_params(tol=1e-9, **limit).fit(X, y).certificate_
    assert stopped.status == status
    assert stopped.dual <= best.primal and best.dual <= stopped.primal


def test_a_warm_start_saves_steps_and_survives_other_data(model):
    X, y = blobs(300, classes=3, spread=0.6)
    cold = model.set_params(warm_start=True).fit(X, y).n_iter_
    assert model.fit(X, y).n_iter_ < cold
    for rows, labels in [(X[:100], y[:100]), (X[::-1], y[::-1]), (X[:, :2], y), (X[:, :2], y % 2)]:
        fresh = clone(model).set_params(C=3).fit(rows, labels).certificate_.primal
        assert model.set_params(C=3).fit(rows, labels).certificate_.primal == pytest.approx(fresh, rel=2e-4)


def test_verbose_and_callback_report(model, capsys):
    history = []
    model.set_params(verbose=1, callback=history.append).fit(*blobs())
    assert "optimal" in capsys.readouterr().err
    assert history[-1].primal == pytest.approx(model.certificate_.primal, rel=1e-3)


@pytest.mark.parametrize("X", [np.zeros((6, 2)), np.ones((6, 1)), sp.csr_array((6, 40_000))], ids=["0", "1", "empty"])
@pytest.mark.parametrize("intercept", [{}, {"fit_intercept": False}, {"penalize_intercept": False}], ids=str)
def test_rows_that_say_nothing(model, intercept, X):
    assert model.set_params(C=100, **intercept).fit(X, [0, 0, 0, 1, 1, 2]).certificate_.optimal


def test_one_huge_column():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 2))
    model = LinearSVC(**FREE_HINGE).fit(X * [1, 1e5], X[:, 0] + random.normal(size=60) > 0)
    assert model.certificate_.primal == pytest.approx(32.622591, abs=1e-6)


@pytest.mark.parametrize("shift", [0, 1e4, 1e7])
def test_a_shift_does_not_change_a_free_model(shift):
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = LinearSVC(**FREE_HINGE).set_params(tol=1e-6).fit(X + shift, X[:, 0] > 0)
    assert_allclose(model.coef_[0], [2.399, 0.091], atol=2e-3)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_zero_weights_keep_the_row_numbers(container):
    x = np.array([[9.0], [8], [-2], [-1], [1], [2]])
    model = LinearSVC(C=10, **FREE_HINGE).fit(container(x), [0, 1, 0, 0, 1, 1], [0, 0, 1, 1, 1, 1])
    assert_array_equal(model.support_, [3, 4])
    assert_allclose(model.decision_function(x), x[:, 0], atol=1e-6)


def test_weights_count_as_rows(model):
    X, y = blobs(80, classes=3)
    counts = np.random.default_rng(0).integers(0, 6, 80)
    model.set_params(tol=1e-10, **({"class_weight": "balanced"} if isinstance(model, LinearSVC) else {}))
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(scores(model.fit(X, y, counts), X), scores(repeated, X), atol=1e-6)
    with pytest.raises(ValueError, match="sample_weight contains NaN"):
        model.fit(X, y, np.where(y, np.nan, 1))


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
def test_targets_far_from_zero_bring_a_warning_with_the_remedy(loss):
    X = np.arange(20)[:, None] / 10
    y = 5000 + 3 * X[:, 0]
    with pytest.warns(UserWarning, match="penalize_intercept=False"):
        model = LinearSVR(loss=loss).fit(X, y)
    assert model.certificate_.optimal
    assert_allclose(model.predict(X), svm.LinearSVR(loss=loss, tol=1e-9).fit(X, y).predict(X), rtol=1e-4)
    free = LinearSVR(penalize_intercept=False).fit(X, y)
    assert_allclose(np.append(free.coef_, free.intercept_), [3, 5000], atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}])
def test_rows_far_from_the_origin_bring_the_warning(settings, classes):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = np.digitize(X[:, 0], [0] if classes == 2 else [-0.5, 0.5])
    with pytest.warns(UserWarning, match="penalize_intercept=False"):
        spoilt = LinearSVC(**settings).fit(X + 1e4, y).score(X + 1e4, y)
    assert LinearSVC(penalize_intercept=False, **settings).fit(X + 1e4, y).score(X + 1e4, y) > spoilt + 0.1


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer])
def test_ordinary_data_brings_no_warning(model, load):
    X, y = load(return_X_y=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y).fit(scale(X), y)
    assert not caught


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"intercept_scaling": 100.0}], ids=str)
def test_l1_min_c_is_where_the_model_leaves_zero(settings, classes):
    X, y = blobs(101, classes=classes)
    least = l1_min_c(sp.csr_array(X), y, **settings)
    assert least == pytest.approx(svm.l1_min_c(X, y, **settings))
    assert l1_min_c(X, y, loss="log", **settings) == pytest.approx(svm.l1_min_c(X, y, loss="log", **settings))
    for factor in (0.999, 1.01):
        model = LinearSVC(penalty="l1", C=factor * least, **settings).fit(X, y)
        assert np.append(model.coef_, model.intercept_).any() == (factor > 1)


def test_l1_min_c_names_bad_input():
    with pytest.raises(ValueError, match="'loss' parameter of l1_min_c"):
        l1_min_c(*blobs(), loss="hinge")
    with pytest.raises(ValueError, match="Ill-posed"):
        l1_min_c(np.zeros((2, 2)), [0, 1])


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVR()], ids=repr)
def test_tall_data_brings_the_warning_only_when_far(model):
    X = np.random.default_rng(0).normal(size=(10_000, 3))
    y = X[:, 0] > 2 if isinstance(model, LinearSVC) else X[:, 0]
    model.fit(100 * (X + 1), y)
    with pytest.warns(UserWarning, match="penalize_intercept=False"):
        model.fit(X + 1e4, y)

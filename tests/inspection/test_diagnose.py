"""Kinds of row, the four conditions, advice, separability and Novikoff's bound."""

import numpy as np
import pytest
import scipy.sparse as sp
from samples import blobs
from sklearn import datasets, svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, KernelPerceptron, Perceptron, certify, diagnose

pytestmark = pytest.mark.filterwarnings("ignore:Maximum number of iterations")
THREE_ROWS = np.array([[3.0, 3], [4, 3], [1, 1]]), np.array([1, 1, -1])
XOR = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])
CIRCLES = datasets.make_circles(200, factor=0.5, noise=0.05, random_state=0)


def diagnosed(model, X, y, weights=None):
    return diagnose(model.fit(X, y) if weights is None else model.fit(X, y, weights), X, y, weights)


def test_the_worked_example():
    found = diagnosed(SVC(kernel="linear", C=np.inf, tol=1e-9), *THREE_ROWS)
    assert found.kind.tolist() == ["free", "non-support", "free"]
    assert found.alpha == pytest.approx([0.25, 0, 0.25])
    assert found.functional_margin == pytest.approx([1, 1.5, 1])
    assert found.margin_width == pytest.approx(np.sqrt(8))
    assert found.kkt.satisfied and found.advice == ()


@pytest.mark.parametrize("maker", [SVC, svm.SVC])
def test_each_kind_of_row_is_where_theory_puts_it(maker):
    X, y = blobs(200)
    model = maker(C=2, tol=1e-5)
    found = diagnosed(model, X, y)
    assert found.functional_margin == pytest.approx((2 * y - 1) * model.decision_function(X), abs=1e-9)
    assert sorted([*found.free, *found.bound]) == sorted(model.support_)
    assert min(map(len, (found.non_support, found.free, found.bound))) > 0
    assert found.functional_margin[found.free] == pytest.approx(1, abs=1e-5)
    assert (found.slack[found.non_support] <= 1e-5).all() and (found.alpha[found.bound] == 2).all()
    assert 2 / found.margin_width**2 + 2 * found.slack.sum() == pytest.approx(certify(model, X, y).primal)
    assert found.to_frame().loc[found.bound, "kind"].eq("bound").all()


def test_many_classes_and_rows_without_weight():
    X, y = blobs(150, classes=3)
    found = diagnosed(SVC(), X, y, np.arange(150) > 9)
    assert [part.classes for part in found.pairs] == [(0, 1), (0, 2), (1, 2)]
    assert set(found.bound) == {row for part in found.pairs for row in part.bound}
    assert np.isnan(found.slack[:10]).all() and not np.isnan(found.slack[10:]).any()
    assert "3 binary problems" in str(found)


def test_each_condition_can_fail():
    X, y = blobs()

    def failed(spoil):
        model = SVC(tol=1e-6).fit(X, y)
        spoil(model)
        found = diagnose(model, X, y)
        assert any("not the optimum" in text for text in found.advice)
        return found.kkt.failed

    def unbalance(model):
        model.dual_coef_[0, np.abs(model.dual_coef_[0]).argmin()] *= 1 + 1e-6

    assert failed(unbalance) == ("stationarity",)
    shifted = failed(lambda model: setattr(model, "intercept_", model.intercept_ + 0.1))
    assert shifted == ("primal_feasibility", "complementary_slackness")
    assert failed(lambda model: setattr(model, "C", 0.9)) == ("dual_feasibility",)


@pytest.mark.parametrize(
    ("settings", "scaled", "phrases"),
    [
        ({"C": 3}, True, []),
        ({"C": 0.001}, True, ["at C"]),
        ({"gamma": 50}, True, ["memorises"]),
        ({"gamma": 0.5}, True, ["memorises"]),
        ({}, False, ["scales"]),
    ],
)
def test_advice_names_the_fault_and_no_other(settings, scaled, phrases):
    X, y = datasets.load_breast_cancer(return_X_y=True, as_frame=True)
    found = diagnosed(make_pipeline(StandardScaler() if scaled else "passthrough", SVC(**settings)), X, y)
    assert len(found.advice) == len(phrases)
    assert all(phrase in text for phrase, text in zip(phrases, found.advice, strict=True))
    assert scaled or "'worst area'" in found.advice[0]


def test_the_perceptrons_worked_example():
    found = diagnosed(Perceptron(shuffle=False), *THREE_ROWS)
    # The shortest (w, b) with margins of 1 is (0.5, 0.5, -2), and the longest row is (4, 3, 1).
    assert (found.separable, found.n_updates) == (True, 7)
    assert found.novikoff_bound == pytest.approx(26 * 4.5, rel=1e-5)
    assert found.alpha.tolist() == [2, 0, 5]
    as_kernel = diagnosed(KernelPerceptron(kernel=lambda X, Z: X @ Z.T, shuffle=False), *THREE_ROWS)
    assert as_kernel.novikoff_bound == pytest.approx(26 * 4.5, rel=1e-5)


@pytest.mark.parametrize("data", [XOR, CIRCLES], ids=["xor", "circles"])
def test_no_line_separates_but_a_kernel_does(data):
    for model in (Perceptron(max_iter=3), KernelPerceptron(kernel=lambda X, Z: X @ Z.T, max_iter=3)):
        found = diagnosed(model, *data)
        assert found.separable is False and found.novikoff_bound == np.inf and "No separator" in found.advice[0]
    for model in (KernelPerceptron(max_iter=1), KernelPerceptron(kernel="poly", degree=2, coef0=1, max_iter=1)):
        found = diagnosed(model, *data)
        assert found.separable is True and 0 < found.margin < found.radius


def test_running_out_of_passes_is_not_inseparability():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    found = diagnosed(Perceptron(max_iter=5), X, y)
    assert found.separable is True and "more passes" in found.advice[0]
    assert found.novikoff_bound > 1e12


def test_equal_rows_of_opposite_labels_defeat_any_kernel():
    X, y = np.vstack([XOR[0], [[-0.0, 0]]]), [*XOR[1], 1]
    for rows in (X, sp.csr_array(X)):
        assert diagnosed(KernelPerceptron(max_iter=2), rows, y).separable is False
    assert diagnosed(KernelPerceptron(kernel="precomputed", max_iter=2), rbf_kernel(X), y).separable is False
    assert diagnosed(KernelPerceptron(max_iter=2), X, y, [1, 1, 1, 1, 0]).separable is True


def test_without_an_intercept_the_separator_must_pass_through_the_origin():
    X, y = [[1.0], [2.0]], [0, 1]
    assert diagnosed(Perceptron(max_iter=2), X, y).separable is True
    assert diagnosed(Perceptron(max_iter=2, fit_intercept=False), X, y).separable is False


def test_each_class_against_the_rest():
    found = diagnosed(Perceptron(max_iter=20), *datasets.load_iris(return_X_y=True))
    assert [part.separable for part in found.pairs] == [True, False, False]
    assert found.separable is False and found.n_updates == sum(part.n_updates for part in found.pairs)


@pytest.mark.parametrize("seed", range(12))
def test_updates_never_exceed_novikoffs_bound(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(random.integers(20, 500), [3, 8, 400][seed % 3]))
    side = X[:, :3] @ random.normal(size=3) + 0.3 * random.normal()
    X, y = X[np.abs(side) > 0.1], side[np.abs(side) > 0.1] > 0
    weights = random.uniform(0.5, 2, len(y)) if seed % 4 == 0 else None
    for model in (Perceptron(max_iter=10**5, eta0=0.5), KernelPerceptron(max_iter=10**5)):
        found = diagnosed(model, X, y, weights)
        assert model.converged_ and found.separable
        assert 0 < model.n_updates_ <= found.novikoff_bound < np.inf


def test_bad_requests():
    model = Perceptron().fit(*THREE_ROWS)
    with pytest.raises(ValueError, match="not among the model's"):
        diagnose(model, THREE_ROWS[0], [1, 1, 7])
    with pytest.raises(ValueError, match="requires y"):
        diagnose(model, THREE_ROWS[0])
    with pytest.raises(TypeError, match="Use diagnose"):
        certify(model, *THREE_ROWS)
    with pytest.raises(ValueError, match="fitted on"):
        diagnose(SVC().fit(*THREE_ROWS), *XOR)


def test_a_far_origin_changes_neither_the_verdict_nor_the_accuracy_of_the_margin():
    x, y = np.arange(1.0, 21)[:, None], np.arange(1, 21) > 10
    for shift in (1e6, 1.7e9):
        found = diagnosed(Perceptron(max_iter=2), x + shift, y)
        assert found.separable and found.margin == pytest.approx(0.5 / (shift + 10.5), rel=1e-4)


def test_wide_rows_that_no_plane_separates():
    X = np.random.default_rng(0).normal(size=(1200, 400))
    assert diagnosed(Perceptron(max_iter=1), X, np.arange(1200) % 2).separable is False
    assert diagnosed(Perceptron(max_iter=1), X[:600], np.arange(600) % 2).separable is True


def test_advice_fits_the_way_the_perceptron_was_kept():
    found = diagnosed(KernelPerceptron(budget=2, max_iter=3), *CIRCLES)
    assert found.novikoff_bound == np.inf and "Raise budget" in found.advice[0]
    found = diagnosed(Perceptron(keep="average"), np.arange(1.0, 21)[:, None], np.arange(1, 21) > 10)
    assert "keep='last'" in found.advice[0]


def test_votes_are_not_pinned_on_other_rows():
    X, y = blobs()
    model = Perceptron().partial_fit(X[:60], y[:60], classes=[0, 1]).partial_fit(X[60:], y[60:])
    assert np.isnan(diagnose(model, X, y).alpha).all()
    assert diagnose(model, X[60:], y[60:]).alpha.tolist() == model.update_counts_.tolist()

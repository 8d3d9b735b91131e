"""Exported estimators and kernels, run in ONNX Runtime."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError

import widemargin as wm
from widemargin import kernels as k
from widemargin.kernels._base import BUILTIN, Elementary

onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def data(classes=3, rows=90):
    X = np.random.default_rng(0).random((rows, 4))
    y = np.arange(rows) % classes
    X[:, 0] += y / classes
    return X, y


def run(model, X):
    exported = wm.to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    session = runtime.InferenceSession(exported.SerializeToString())
    outputs = session.run(None, {"X": X})
    assert [one.shape for one in session.run(None, {"X": X[:0]})] == [one[:0].shape for one in outputs]
    return outputs


def assert_same(model, X):
    methods = [name for name in ("predict", "decision_function", "predict_proba") if hasattr(model, name)]
    for name, found in zip(methods, run(model, X), strict=True):
        expected = getattr(model, name)(X)
        assert found.shape == expected.shape
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)
        else:
            assert repr(found.tolist()) == repr(expected.tolist())


def assert_plain_scores(kernel, X, y, new):
    model = wm.SVC(kernel=kernel).fit(X, y)
    expansion = model._decision.expansion
    plain = expansion.kernel(new, expansion.vectors) @ expansion.coef[0] + model.intercept_
    np.testing.assert_allclose(run(model, new)[1], plain, rtol=0, atol=1e-8)


GAMMAS = [0.5, 0.0, 2.0, 1.0]
COMBINED = 2.0 * k.RBF().on([0, 2]) * k.Polynomial(2, coef0=1.0) + (k.Laplacian() + k.Linear()).on([3, 1]) * 0.5
KERNELS = [*BUILTIN, k.Matern(0.5), k.Matern(2.5), k.Polynomial(0), k.RBF(GAMMAS), k.Laplacian(GAMMAS), COMBINED]


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_every_kernel(kernel):
    X, y = data(2)
    X[0] = 0.0
    assert_plain_scores(kernel, X, y, np.vstack([X, X + 0.1]))


@pytest.mark.parametrize("kernel", [*BUILTIN, k.Matern(0.5, 1.0)], ids=str)
def test_wide_sparse_rows_stay_sparse(kernel):
    X = sp.random_array((80, 3000), density=0.004, rng=np.random.default_rng(0)).toarray()
    X[:, 0] = np.linspace(0, 1, 80)
    y = np.arange(80) % 2
    assert_plain_scores(kernel, sp.csr_array(X), y, np.vstack([X, X[:9] + X[9:18]]))
    assert wm.to_onnx(wm.SVC(kernel=kernel).fit(sp.csr_array(X), y)).ByteSize() < X.nbytes / 8


@pytest.mark.parametrize("spread", [0.0, 1e6])
@pytest.mark.parametrize("kernel", [k.RBF(30.0), k.Laplacian(5.0), k.Matern(0.5, 9.0), k.Matern(1.5, 9.0)], ids=str)
def test_far_from_the_origin_and_nearly_equal_rows(kernel, spread):
    X, y = data(2)
    X += 1e7
    X[:40] += spread
    assert_plain_scores(kernel, X, y, np.vstack([X, X + 1e-8, X + 0.05]))


CLASSIFIERS = [
    wm.SVC(probability=True, random_state=0),
    wm.SVC(break_ties=True, kernel="linear"),
    wm.NuSVC(decision_function_shape="ovo"),
    wm.LinearSVC(),
    wm.LinearSVC(multi_class="crammer_singer"),
    wm.LowRankSVC(rank=20, random_state=0),
    wm.Perceptron(max_iter=5),
    wm.KernelPerceptron(max_iter=5),
    wm.SVCCV(Cs=[1.0], gammas=[1.0], cv=2),
]


@pytest.mark.parametrize("labels", [[False, True], [7, -2, 30], ["b", "é", "a", "d"]], ids=str)
@pytest.mark.parametrize("model", CLASSIFIERS, ids=str)
def test_every_classifier(model, labels):
    X, y = data(len(labels))
    assert_same(model.fit(X, np.array(labels)[y]), X + 0.01)


OTHERS = [wm.SVR(), wm.SVR(epsilon=9.0), wm.NuSVR(), wm.LinearSVR(), wm.LowRankSVR(rank=20, random_state=0)]


@pytest.mark.parametrize("model", [*OTHERS, wm.OneClassSVM(), wm.SVRCV(Cs=[1.0], gammas=[1.0], cv=2)], ids=str)
def test_every_other_estimator(model):
    X, y = data()
    assert_same(model.fit(X, y), X + 0.01)


def test_many_classes_and_tied_votes():
    X, y = data(20, 200)
    first, best = (wm.SVC(C=30.0, probability=True, break_ties=one).fit(X, y) for one in (False, True))
    new = 1.5 * np.random.default_rng(1).random((200, 4))
    assert (first.predict(new) != best.predict(new)).any()
    assert_same(first, new)
    assert_same(best, new)


def test_a_score_of_zero_gets_the_label_that_predict_gives():
    for model in (wm.SVC(kernel="linear"), wm.Perceptron(fit_intercept=False)):
        assert model.fit([[-1.0], [1.0]], [0, 1]).decision_function([[0.0]]) == 0
        assert_same(model, np.zeros((1, 1)))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_row_that_is_not_finite_gets_no_answer(bad):
    X, y = data()
    new = np.array([[0.5, 0.5, 0.5, bad], [0.5, 0.5, 0.5, 0.5]])
    assert np.isnan(run(wm.SVR(kernel=k.RBF().on([0])).fit(X, y), new)[0]).tolist() == [True, False]
    with pytest.raises(Exception, match="without_NaN_or_infinity"):
        run(wm.SVC().fit(X, y), new)


def test_refusals(monkeypatch):
    X, y = data()

    def my_kernel(A, B):
        return A @ B.T

    with pytest.raises(ValueError, match="Python kernel my_kernel"):
        wm.to_onnx(wm.SVC(kernel=my_kernel).fit(X, y))
    with pytest.raises(ValueError, match="precomputed"):
        wm.to_onnx(wm.SVC(kernel="precomputed").fit(X @ X.T, y))
    with pytest.raises(NotFittedError):
        wm.to_onnx(wm.SVC())
    with pytest.raises(TypeError, match="got str"):
        wm.to_onnx("model.wm")
    model = wm.SVC().fit(X, y)
    monkeypatch.setattr("widemargin._formats.onnx.graph.MOST_BYTES", 500)
    with pytest.raises(ValueError, match="GB in ONNX"):
        wm.to_onnx(model)
    monkeypatch.setattr(k.RBF, "_graph_form", Elementary._graph_form)
    with pytest.raises(ValueError, match="RBF has no graph form"):
        wm.to_onnx(model)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"widemargin\[onnx\]"):
        wm.to_onnx(model)

"""`to_sklearn` answers as the model does, with nothing of ours, or says why it cannot."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from stored_models import CASES, FRAME, INPUTS, NAMES, SPARSE, THREE, TWO, VALUES, X, fitted

import widemargin as wm
from widemargin._models.decision_function import DecisionFunction
from widemargin.kernels import RBF, Chi2, Cosine, Laplacian, Linear, Matern, Polynomial, Sigmoid

REFUSED = {"svc-composite": "in a sum or a product", "svr-composite": "Tanimoto"}
PLAIN = [name for name in CASES if not name.startswith(("prepared", "auto")) and name not in REFUSED]
EITHER_LAYOUT = [RBF(0.3), RBF([0.5, 0, 2]), Laplacian([1, 0, 0.2]), 2.5 * Cosine(), 2 * Polynomial(2).on([2, 0])]
DENSE_ONLY = [Chi2(), Matern(2.5), 0.5 * RBF().on([1]) + Laplacian() * Linear() + Cosine() + 0.1 * Sigmoid(0.01)]


def assert_same(model, rows):
    result = pickle.loads(data := pickle.dumps(wm.to_sklearn(model)))
    assert b"widemargin" not in data
    expected = model.predict(rows)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(result.predict(rows), expected, rtol=0, atol=1e-6)
    else:
        np.testing.assert_array_equal(result.predict(rows), expected)
    if hasattr(model, "decision_function"):
        np.testing.assert_allclose(result.decision_function(rows), model.decision_function(rows), rtol=0, atol=1e-6)
    if hasattr(model, "predict_proba"):  # LIBSVM's coupling is iterative
        np.testing.assert_allclose(result.predict_proba(rows), model.predict_proba(rows), rtol=0, atol=0.005)
    return result


@pytest.mark.parametrize("name", PLAIN)
def test_every_estimator(name):
    assert_same(fitted(name), INPUTS[CASES[name][0]] * 1.013)


@pytest.mark.parametrize("kernel", EITHER_LAYOUT + DENSE_ONLY, ids=repr)
@pytest.mark.parametrize("kind", [wm.SVC, wm.NuSVR, wm.LowRankSVC])
def test_every_kernel(kind, kernel):
    for rows in [FRAME.abs() + 0.1, SPARSE][: 1 + (kernel in EITHER_LAYOUT)]:
        result = assert_same(kind(kernel=kernel).fit(rows, THREE), rows * 1.013)
        if rows is not SPARSE:
            with pytest.raises(ValueError, match=r"feature names|columns are missing"):
                result.predict(rows.rename(columns={"length": "width"}))


@pytest.mark.parametrize("rows", [X, SPARSE], ids=["dense", "sparse"])
def test_corner_cases(rows):
    assert_same(wm.SVC(probability=True, random_state=0).fit(rows, TWO), rows)
    assert_same(wm.SVR(epsilon=100).fit(rows, VALUES), rows)
    assert_same(wm.SVC(kernel=rbf_kernel).fit(rows, THREE), rows)
    for model in (wm.SVC(kernel="linear").fit(rows, THREE), wm.SVR(kernel="linear").fit(rows, VALUES)):
        # As when w is solved for directly, and the support vectors do not add up to it.
        model._decision = DecisionFunction(model._decision.expansion, model._decision.weights + 0.01)
        assert_same(model, rows)


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_pipeline(StandardScaler(), wm.SVC(kernel=RBF([1, 2, 3]))),
        lambda: CalibratedClassifierCV(wm.SVC(kernel=RBF(0.5)), cv=2),
        lambda: FixedThresholdClassifier(FrozenEstimator(wm.LinearSVC().fit(X, TWO)), threshold=0.3),
        lambda: GridSearchCV(wm.SVC(), {"kernel": [RBF(), Laplacian()]}, cv=2),
        lambda: OneVsRestClassifier(wm.SVC(C=3)),
    ],
)
def test_wrappers(make):
    model = make().fit(X, TWO)
    clone(assert_same(model, X)).fit(X, TWO)
    assert b"widemargin" in pickle.dumps(model)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        *[(lambda name=name: fitted(name), words) for name, words in REFUSED.items()],
        (lambda: fitted("prepared"), "PreparedModel"),
        (wm.AutoSVC, "AutoSVC"),
        (wm.SVC, "not fitted"),
        (lambda: wm.SVC(kernel="matern").fit(SPARSE, TWO), "dense rows only"),
        (lambda: wm.SVC(kernel=wm.kernels.pairwise(np.dot)).fit(X, TWO), "Pairwise"),
        (lambda: wm.LowRankSVC().fit(X + 1e7 / 3, TWO), "differ by .* far from the origin"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(ValueError, match=words):
        wm.to_sklearn(make())


def test_it_predicts_where_widemargin_cannot_be_imported():
    models = [wm.SVC(kernel=kernel).fit(X, NAMES) for kernel in ("rbf", "laplacian", "matern")]
    script = "import sys, pickle; sys.modules['widemargin'] = None; models, X = pickle.load(sys.stdin.buffer)\n"
    script += "for model in models: print(*model.predict(X))"
    data = pickle.dumps(([wm.to_sklearn(model) for model in models], X))
    done = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True, check=True)
    assert done.stdout.decode().splitlines() == [" ".join(model.predict(X)) for model in models]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("model", [wm.SVC(probability=True), wm.SVC(kernel=RBF([1, 0, 2])), wm.LinearSVC(), wm.SVR()])
def test_other_tools_take_it(model):
    skops, skl2onnx, runtime = map(pytest.importorskip, ("skops.io", "skl2onnx", "onnxruntime"))
    result, rows = wm.to_sklearn(model.fit(X, THREE)), X.astype(np.float32)
    np.testing.assert_allclose(skops.loads(skops.dumps(result)).predict(X), model.predict(X), atol=1e-6)
    session = runtime.InferenceSession(skl2onnx.to_onnx(result, rows).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": rows})[0].ravel(), model.predict(X), atol=1e-5)

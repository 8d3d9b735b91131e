"""Explanations add up, and name the right rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from samples import blobs, mostly_zeros
from sklearn import svm
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, KernelPerceptron, Perceptron, explain, kernels

pytestmark = pytest.mark.filterwarnings("ignore:Maximum number of iterations")
THREE_ROWS = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
MODELS = [
    SVC(decision_function_shape="ovo"),
    SVC(kernel="linear", decision_function_shape="ovo"),
    SVC(kernel="poly", coef0=1, decision_function_shape="ovo"),
    SVC(kernel=lambda X, Z: rbf_kernel(X, Z), decision_function_shape="ovo"),
    Perceptron(max_iter=5),
    Perceptron(max_iter=5, keep="average", form="dual"),
    KernelPerceptron(max_iter=5, keep="best"),
]


def test_the_worked_example():
    (found,) = explain(SVC(kernel="linear", C=np.inf, tol=1e-9).fit(*THREE_ROWS), [[4, 2]])
    assert (found.score, found.intercept, found.remainder) == pytest.approx((1, -2, 0))
    assert found.rows.tolist() == [0, 2] and found.labels.tolist() == [1, -1]
    assert found.contributions == pytest.approx([0.25 * 18, -0.25 * 6])
    assert found.feature_contributions == pytest.approx([2, 1])
    assert (found.prediction, found.classes, found.decision) == (1, (1, -1), 0)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_the_parts_add_up_to_the_decision_function(model, classes, layout):
    X, y = blobs(classes=classes)
    new = layout(blobs(15, seed=1)[0])
    scores = model.fit(layout(X), y).decision_function(new).reshape(15, -1)
    for line, whole, short in zip(scores, explain(model, new, top=None), explain(model, new, top=3), strict=True):
        assert whole.score == line[whole.decision]
        assert whole.intercept + whole.contributions.sum() == pytest.approx(whole.score, abs=1e-9)
        assert short.rows.tolist() == whole.rows[:3].tolist()
        assert short.remainder == pytest.approx(whole.contributions[3:].sum(), abs=1e-9)
        assert (np.diff(np.abs(whole.contributions)) <= 0).all()
        assert whole.prediction in whole.classes
        for label, row in zip(whole.labels, whole.rows, strict=True):
            assert label == y[row] or (label == "rest" and y[row] != whole.classes[0])
        if whole.feature_contributions is not None:
            assert whole.feature_contributions.sum() + whole.intercept == pytest.approx(whole.score, abs=1e-9)


def test_a_model_of_pairs_is_explained_against_the_closest_rival():
    X, y = np.array([[0.0], [1], [4], [5], [20], [21]]), np.array(list("aabbcc"))
    model = SVC(kernel="linear", C=100).fit(X, y)
    assert [set(one.classes) for one in explain(model, [[3], [12]])] == [{"a", "b"}, {"b", "c"}]
    assert explain(model, [[3]], decision=1)[0].classes == ("a", "c")


def test_precomputed_and_object_kernels():
    X, y = blobs()
    direct = explain(SVC(gamma=0.3, tol=1e-9).fit(X, y), X[:4])
    given = explain(SVC(kernel="precomputed", tol=1e-9).fit(rbf_kernel(X, gamma=0.3), y), rbf_kernel(X[:4], X, 0.3))
    for one, other in zip(direct, given, strict=True):
        assert one.rows.tolist() == other.rows.tolist()
        assert one.contributions == pytest.approx(other.contributions, abs=1e-6)
    words = SVC(kernel=kernels.pairwise(lambda s, t: len(set(s) & set(t)))).fit(["ab", "xy"], [0, 1])
    assert explain(words, ["abc"], top=1)[0].rows.tolist() == [0]


def test_a_float32_models_remainder_is_within_its_stated_error():
    X, y = mostly_zeros(2500, 40)
    model = SVC().fit(X, y)
    assert len(model.support_) > 1000
    assert max(abs(one.remainder) for one in explain(model, X[:20], top=None)) < model.tol / 10


def test_pipelines_and_searches_are_opened_and_keep_column_names():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("pqrs"))
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC(kernel="linear")), {"svc__C": [1, 2]}, cv=2).fit(frame, y)
    found = explain(search, frame[:3])
    assert [one.score for one in found] == search.decision_function(frame[:3]).tolist()
    assert found[0].feature_names.tolist() == list("pqrs")


def test_frames_and_tables():
    X, y = blobs()
    found = explain(SVC().fit(X, np.array(["no\x1b[2J", "yes"])[y]), X[:7], top=4)
    assert found[0].to_frame()["contribution"].sum() == pytest.approx(found[0].score)
    frame = found.to_frame()
    assert frame.groupby("sample")["contribution"].sum().tolist() == pytest.approx([one.score for one in found])
    assert len(found[2:4].to_frame()) == 12
    text = str(found)
    assert "\x1b" not in text and "for yes (+) against no" in text and "2 more samples" in text


def test_bad_requests():
    model = SVC().fit(*THREE_ROWS)
    with pytest.raises(NotFittedError):
        explain(SVC(), [[1, 1]])
    with pytest.raises(TypeError, match="widemargin model"):
        explain(svm.SVC().fit(*THREE_ROWS), [[1, 1]])
    for arguments, phrase in [({"top": -1}, "top must"), ({"top": 1.5}, "top must"), ({"decision": 1}, "from 0 to 0")]:
        with pytest.raises(ValueError, match=phrase):
            explain(model, [[1, 1]], **arguments)
    with pytest.raises(ValueError, match="3 features"):
        explain(model, [[1, 1, 1]])

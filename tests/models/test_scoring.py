"""Votes, probabilities, weights and scores, against their plain definitions and in any batch."""

import pickle
import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import widemargin as wm
from widemargin import SVC, SVR, kernels
from widemargin._models.probabilities import probabilities
from widemargin._models.votes import count_votes, one_against_rest


def classes_of_ten(count):
    random, y = np.random.default_rng(0), np.arange(10 * count) % count
    return random.normal(size=(count, 7))[y] + random.normal(size=(len(y), 7)), y


@pytest.mark.parametrize(("classes", "rows"), [(3, 1), (7, 5), (12, 1100)])
def test_votes_and_their_ties(classes, rows):
    pairs = list(combinations(range(classes), 2))
    scores = np.random.default_rng(0).integers(-2, 3, (len(pairs), rows)) / 4
    strict, lenient, totals = np.zeros((3, classes, rows))
    for (i, j), line in zip(pairs, scores, strict=True):
        strict[[i, j]] += [line > 0, line <= 0]
        lenient[[i, j]] += [line >= 0, line < 0]
        totals[[i, j]] += [line, -line]
    assert_array_equal(count_votes(scores, classes), strict)
    assert_array_equal(one_against_rest(scores, classes), lenient + totals / (3 * (np.abs(totals) + 1)))


@pytest.mark.parametrize("classes", [3, 8, 40])
def test_consistent_pairs_give_back_their_probabilities(classes):
    p = np.random.default_rng(0).dirichlet(np.ones(classes), 6)
    scores = np.array([np.log(p[:, i] / p[:, j]) for i, j in combinations(range(classes), 2)])
    assert_allclose(probabilities(scores, -np.ones(len(scores)), np.zeros(len(scores)), classes), p, atol=1e-13)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid", "cosine", "laplacian", "precomputed"])
def test_a_rows_answer_does_not_depend_on_its_batch(kernel):
    X, y = classes_of_ten(15)
    X = kernels.RBF()(X) if kernel == "precomputed" else X
    model = SVC(kernel=kernel, probability=True, random_state=0, decision_function_shape="ovo").fit(X, y)
    for method in (model.decision_function, model.predict_proba, model.predict):
        whole = method(X)
        for size in (1, 2, 3, 5, 13, 17, 33, 63, 65):
            assert_array_equal(method(X[7 : 7 + size]), whole[7 : 7 + size])


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_every_pairs_weights_keep_their_digits_far_from_the_origin(layout):
    X, y = classes_of_ten(6)
    X = np.round(X * 1024) / 1024
    X[::2, 3] = 0
    model = SVC(kernel="linear").fit(layout(X + np.eye(7)[0] * 2**24), y)
    for pair, w in enumerate(sp.csr_array(model.coef_).toarray()):
        places, coef = model._decision.terms(pair)
        assert_allclose(w, coef @ X[model.support_[places]], atol=1e-12)


def narrow_and_wide(rows, offset):
    narrow = sp.random(rows, 400, density=0.03, format="lil", random_state=np.random.RandomState(0))
    narrow[:, 5] = offset + np.random.default_rng(0).normal(size=(rows, 1))
    narrow = narrow.tocsr()
    return narrow, sp.csr_matrix((narrow.data, narrow.indices * 40_000, narrow.indptr), (rows, 2**24))


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize(
    ("model", "classes"),
    [(SVC(kernel="linear"), 2), (SVC(kernel="linear"), 5), (SVR(kernel="linear"), 5), (SVC(kernel="cosine"), 5)],
)
def test_empty_columns_change_nothing_and_take_no_memory(model, classes, offset):
    (narrow, wide), y = narrow_and_wide(200, offset), np.arange(150) % classes
    answer = getattr(model.set_params(tol=1e-7), "decision_function", model.predict)
    model.fit(narrow[:150], y)
    expected, weights = answer(narrow), getattr(model, "coef_", None)
    model.fit(wide[:150], y)
    assert_allclose(answer(wide), expected, atol=1e-5)
    tracemalloc.start()
    model.fit(wide[:150], y).predict(wide)
    copy, coef = pickle.loads(pickle.dumps(model)), getattr(model, "coef_", None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23 and model.certificate_.optimal
    assert_array_equal(copy.predict(wide[170]), model.predict(wide)[170:171])
    if weights is not None:
        assert coef.shape[1] == 2**24
        assert_allclose(
            sp.csr_array((coef.data, coef.indices // 40_000, coef.indptr), weights.shape).toarray(),
            weights.toarray(),
            atol=1e-5,
        )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("max_iter", [-1, 2])
def test_a_very_wide_model_is_certified_explained_and_saved(max_iter, tmp_path):
    narrow, y = narrow_and_wide(60, 0)[0], np.arange(60) % 3
    X = sp.csr_matrix((narrow.data, narrow.indices * 300, narrow.indptr), (60, 2**17))
    model = SVC(kernel="linear", max_iter=max_iter).fit(X, y)
    assert wm.certify(model, X, y).optimal == model.certificate_.optimal == (max_iter < 0)
    wm.explain(model, X[:1])
    wm.save(model, tmp_path / "model.wm")
    assert_array_equal(wm.load(tmp_path / "model.wm").decision_function(X), model.decision_function(X))
    assert_allclose(model.decision_function(X[:3].toarray()), model.decision_function(X[:3]), atol=1e-12)


def test_other_types_of_rows_are_scored_and_checked_like_an_array():
    X, y = classes_of_ten(3)
    X = np.round(X * 4)
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    plain, named = SVC().fit(X, y), SVC().fit(frame, y)
    expected = plain.decision_function(X)
    for rows in (X.tolist(), X.astype(np.float32), X.astype(int), sp.csr_matrix(X.astype(np.float32))):
        assert_array_equal(plain.decision_function(rows), expected)
    assert_array_equal(named.decision_function(frame.astype({"a": int, "b": "Float64"})), expected)
    assert_array_equal(named.decision_function(frame), expected)
    with pytest.raises(ValueError, match="same order"):
        named.predict(frame.iloc[:, ::-1])
    with pytest.warns(UserWarning, match="feature names"):
        named.predict(X)
    for model, rows in (
        (named, frame.assign(c=np.nan)),
        (plain, [[np.nan] * 7]),
        (plain, np.full((1, 7), np.nan, "f")),
    ):
        with pytest.raises(ValueError, match="NaN"):
            model.predict(rows)

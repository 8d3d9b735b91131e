"""Shapley values against their definition: a weighted sum over all subsets of the columns."""

import math
import pickle
import tracemalloc
from concurrent.futures import CancelledError
from threading import Event

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm
from widemargin import SVC, SVR, explain
from widemargin._cli.app import main
from widemargin._core.threads import ThreadGroup
from widemargin._inspection.families import unwrap
from widemargin._inspection.shapley import block
from widemargin._inspection.shapley.values import shapley_values
from widemargin._prepare.explanations import explain_rows
from widemargin.kernels import RBF, Chi2, Laplacian, Linear, Matern


def data(rows=60, columns=5, classes=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.random((rows, columns)) * (random.random((rows, columns)) < 0.7)
    y = X[:, 0] * X[:, -1] + np.sin(3 * X.sum(axis=1))
    return X, y if not classes else np.argsort(np.argsort(y)) * classes // rows


def plain_score(model, decision=0):
    def score(table):
        inner, X = unwrap(model, table)
        function, X = inner._decision, X.toarray() if sp.issparse(X) else np.asarray(X)
        places, coef = function.terms(decision)
        if function.is_linear:
            return X @ function.weights_of(decision) + np.ravel(inner.intercept_)[decision]
        values = function.expansion.kernel(X, function.expansion.vectors[places])
        return values @ coef + np.ravel(inner.intercept_)[decision]

    return score


def by_subsets(score, row, background):
    """The values, the base score and the score of one row, which is a table like the background."""
    count, height = background.shape[1], len(background)
    members = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    taken, others = np.repeat(members, height, axis=0), np.tile(np.arange(height), 2**count)
    if isinstance(background, pd.DataFrame):
        both, picks = pd.concat([background, row]), np.where(taken, height, others[:, None])
        mixed = pd.DataFrame({name: both[name].array[picks[:, k]] for k, name in enumerate(both)})
    else:
        mixed = np.where(taken, row, background[others])
    worth, values = score(mixed).reshape(-1, height).mean(axis=1), np.zeros(count)
    for subset, column in zip(*np.nonzero(~members), strict=True):
        weight = 1 / (count * math.comb(count - 1, members[subset].sum()))
        values[column] += weight * (worth[subset + 2**column] - worth[subset])
    return values, worth[0], worth[-1]


def check(model, X, background, score=None, stored=lambda rows: rows):
    explanations = explain(model, stored(X), background=stored(background))
    for place, one in enumerate(explanations):
        values, base, total = by_subsets(score or plain_score(model, one.decision), X[place : place + 1], background)
        assert np.abs(values).max() > 1e-4
        np.testing.assert_allclose(one.feature_contributions, values, rtol=0, atol=1e-9)
        np.testing.assert_allclose([one.base_score, one.score], [base, total], rtol=0, atol=1e-9)
        assert one.intercept + one.contributions.sum() + one.remainder == pytest.approx(one.score, abs=1e-9)
    return explanations


KERNELS = [
    Linear(),
    RBF(),
    Laplacian(0.7),
    Chi2(0.5),
    RBF([1, 0, 2, 0.5, 3]),
    2 * Laplacian([1, 2, 0.1]).on([4, 0, 0]) + RBF(2).on([1, 2]),
    (RBF(1) + Chi2(1).on([0, 1])) * (Laplacian(0.3) + 0.5 * RBF(2).on([1])),
    RBF(1) + 3 * Linear().on([1, 1, 3]),
    Linear() * RBF(0.5).on([0, 1]),
    Linear() * Linear().on([0, 2, 4]) * Laplacian(0.2) + Linear() * Linear(),
]


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("stored", [np.asarray, sp.csr_matrix])
def test_each_kernel(kernel, stored):
    X, y = data()
    check(SVC(kernel=kernel, C=10).fit(stored(X), y), X[:3], X[2:9], stored=stored)


@pytest.mark.parametrize("columns", [1, 2, 7, 8, 12, 13])
def test_each_width(columns):
    X, y = data(columns=columns, classes=0)
    X += np.random.default_rng(1).random(X.shape)
    check(SVR(gamma=3 / columns).fit(X, y), X[:1], X[2:4])


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (SVC(), 4),
        (SVC(kernel="linear"), 3),
        (wm.NuSVC(nu=0.3), 3),
        (wm.NuSVR(), 0),
        (wm.OneClassSVM(), 0),
        (wm.LinearSVC(), 3),
        (wm.LinearSVC(penalty="l1"), 2),
        (wm.LinearSVR(), 0),
        (wm.Perceptron(max_iter=5), 3),
        (wm.KernelPerceptron(), 3),
        (wm.LowRankSVC(rank=20), 3),
        (wm.LowRankSVR(rank=20), 0),
        (wm.SVCCV(Cs=[1, 10], gammas=[1], cv=2), 2),
        (make_pipeline(StandardScaler(), SVR()), 0),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_each_model(model, classes):
    X, y = data(classes=classes)
    found = check(model.fit(X, y), X[:6], X[10:15])
    for one, plain in zip(found, explain(model, X[:6]), strict=True):
        assert (one.decision, one.prediction, plain.base_score) == (plain.decision, plain.prediction, None)
        assert one.score == pytest.approx(plain.score, abs=1e-9)
        assert list(one.feature_names) == ["x0", "x1", "x2", "x3", "x4"]


def test_many_blocks_and_any_threads_on_a_model_that_predicts_in_float32():
    X, y = data(rows=1500, columns=3, classes=0)
    model = SVR(epsilon=0, C=0.01).fit(X, y)
    assert model._decision.expansion._tiled.columns.dtype == np.float32
    last = check(model, X[129:130], X[200:330])[0]
    one, three = (explain(model.set_params(n_jobs=n), X[:130], background=X[200:330])[-1] for n in (1, 3))
    np.testing.assert_array_equal(one.feature_contributions, three.feature_contributions)
    np.testing.assert_allclose(one.feature_contributions, last.feature_contributions, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "kernel", [RBF(0.002), RBF(0.05), RBF(1), Laplacian(0.2), Linear().on([0, 1]) * Chi2(0.1)], ids=str
)
def test_on_many_columns_fewer_nodes_agree_with_the_exact_rule(kernel, monkeypatch):
    X, y = data(rows=30, columns=400)
    model, X = SVC(kernel=kernel).fit(X, y), X[np.argsort(-X[:, 0])]
    found = explain(model, X[:2], background=X[2:5])
    monkeypatch.setattr(block, "passes_for", lambda columns, _: math.ceil(columns / 12))
    for one, exact in zip(found, explain(model, X[:2], background=X[2:5]), strict=True):
        assert one.base_score + one.feature_contributions.sum() == pytest.approx(one.score, abs=1e-11)
        np.testing.assert_allclose(one.feature_contributions, exact.feature_contributions, rtol=0, atol=1e-13)


def test_what_would_take_too_long_or_too_much_memory_is_refused():
    X, y = data(columns=40)
    with pytest.raises(ValueError, match="1,600 terms; the limit is 1,000"):
        explain(SVC(kernel=Linear() * Linear()).fit(X, y), X, background=X)
    wide = sp.eye_array(60, 3_000_000, format="csr")
    with pytest.raises(ValueError, match="X has 3,000,000"):
        explain(SVC().fit(wide, y), wide, background=wide)
    dense = np.random.default_rng(0).random((2, 140_000))
    with pytest.raises(ValueError, match="these have 140,000"):
        explain(SVC().fit(dense, [0, 1]), dense, background=dense)


def test_a_large_models_vectors_are_taken_in_parts(monkeypatch):
    monkeypatch.setattr("widemargin._models.decision_function._PLAIN_BYTES", 500)
    X, y = data(classes=3)
    check(SVC().fit(X, y), X[:2], X[2:5])


@pytest.mark.parametrize("kernel", [RBF(0.3), Chi2(0.2) + Linear(), Linear() * Laplacian(0.1), Linear()], ids=str)
def test_wide_sparse_rows(kernel):
    random, width = np.random.default_rng(0), 1000
    used, X = random.choice(width, 30, replace=False), np.zeros((60, width))
    X[:, used] = random.random((60, 30)) * (random.random((60, 30)) < 0.5)
    X[:42, used[6:]] = 0
    model = SVC(kernel=kernel).fit(sp.csr_array(X), np.arange(60) % 2)
    assert sp.issparse(model._decision.expansion.vectors)

    def score(narrow):
        return plain_score(model)(narrow @ sp.eye_array(width, format="csr")[used[:6]])

    expected = np.zeros(width)
    expected[used[:6]] = by_subsets(score, X[:1, used[:6]], X[1:42, used[:6]])[0]
    for stored in (np.asarray, sp.csr_array):
        found = explain(model, stored(X[:1]), background=stored(X[1:42]))[0]
        np.testing.assert_allclose(found.feature_contributions, expected, rtol=0, atol=1e-9)


def test_wide_sparse_rows_stay_sparse():
    X = sp.random_array((200, 200_000), density=2e-5, format="csr", random_state=np.random.default_rng(0))
    model = SVC().fit(X, np.arange(200) % 2)
    explain(model, X[:1], background=X[:1])
    tracemalloc.start()
    found = explain(model, X, background=X[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 200_000 * 8 / 4
    assert found[9].base_score + found[9].feature_contributions.sum() == pytest.approx(found[9].score, abs=1e-11)


def test_a_far_cell_and_a_model_without_vectors():
    X, y = data(classes=0)
    far = X[:1].copy()
    far[0, 2] = 1e9
    check(SVR().fit(X, y), far, X[3:6])
    flat = explain(SVR(epsilon=100).fit(X, y), X[:1], background=X)[0]
    assert not flat.feature_contributions.any() and flat.base_score == flat.score


def test_a_cancelled_task_stops():
    X, y = data()
    model, cancelled = SVC().fit(X, y), Event()
    cancelled.set()
    model._threads = lambda: ThreadGroup(1, cancelled)
    _, values = shapley_values(model, 0, X, np.arange(3), X, np.arange(5))
    with pytest.raises(CancelledError):
        next(values)


def table(rows=120):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": random.normal(50, 10, rows),
            "constant": 1.0,
            "colour": random.choice(["red", "green", "blue"], rows),
            "age": np.where(random.random(rows) < 0.2, np.nan, random.random(rows)),
            "note": [
                " ".join(random.choice(["good", "bad", "old", "new", "big", "dry", "wet"], 6)) for _ in range(rows)
            ],
        }
    )
    return frame, 1000 + 3 * frame["size"] + 40 * (frame.colour == "red") + 9 * frame.note.str.count("good")


@pytest.mark.parametrize("is_regression", [True, False])
def test_a_self_tuning_model_is_explained_by_input_column(is_regression):
    frame, y = table()
    model = (
        wm.AutoSVR(random_state=0).fit(frame, y) if is_regression else wm.AutoSVC(random_state=0).fit(frame, y > 1170)
    )
    assert model.best_estimator_.n_features_in_ > frame.shape[1]
    one = check(model, frame[:2], frame[5:11])[0]
    assert list(one.feature_names) == list(frame) and one.feature_contributions[1] == 0


def trained(*arguments):
    with pytest.raises(SystemExit) as end:
        main(["train", *arguments, "-o", "model.wm"])
    assert not end.value.code
    return wm.load("model.wm")


@pytest.mark.parametrize("flags", [(), ("--kernel", "linear"), ("--model", "auto")], ids=str)
def test_the_commands_model_is_explained_by_input_column_in_the_targets_units(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, y = table()
    frame.assign(price=y).to_csv("table.csv", index=False)
    model = trained("table.csv", "--target", "price", *flags)
    one = check(model, frame[:2], frame[5:11], score=model.predict)[0]
    assert list(one.feature_names) == list(frame) and one.feature_contributions[1] == 0
    assert one.prediction == pytest.approx(one.score) and set(one.rows) <= set(model.rows)
    labelled = explain(model, pd.read_csv("table.csv")[:1], background=frame[5:11])[0]
    np.testing.assert_allclose(labelled.feature_contributions, one.feature_contributions, atol=1e-9)
    assert explain(model, frame[:1])[0].to_frame().contribution.sum() == pytest.approx(one.score)
    (printed,) = explain_rows(model, frame[:1], 3, frame[5:11])
    parts = {column["name"]: column["contribution"] for column in printed["columns"]}
    assert [parts.get(name, 0) for name in frame] == pytest.approx(one.feature_contributions)
    assert printed["base_score"] == pytest.approx(one.base_score)
    with pytest.raises(ValueError, match=r"background must be.*takes a data frame"):
        explain(model, frame, background=frame.to_numpy())


def test_the_commands_columns_count_toward_the_predicted_class(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, y = table()
    frame.assign(band=pd.qcut(y, 3, ["low", "mid", "top"])).to_csv("table.csv", index=False)
    model = trained("table.csv", "--target", "band")
    for printed in explain_rows(model, frame[:9], 3, frame[9:30]):
        total = printed["base_score"] + sum(column["contribution"] for column in printed["columns"])
        assert printed["for"] == printed["prediction"] and 0 < total == pytest.approx(printed["score"])


def test_the_commands_model_of_a_libsvm_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = data()
    dump_svmlight_file(X, y, "rows.libsvm", zero_based=False)
    model, X = trained("rows.libsvm"), np.pad(X, ((0, 0), (1, 0)))
    score = plain_score(model.estimator)
    one = explain(model, sp.csr_array(X[:1]), background=sp.csr_array(X[5:9]))[0]
    expected = by_subsets(lambda rows: score(model.transform(sp.csr_array(rows))), X[:1], X[5:9])[0]
    np.testing.assert_allclose(one.feature_contributions, expected[1:], rtol=0, atol=1e-9)
    assert list(one.feature_names) == [f"feature {number}" for number in range(1, 6)]


def test_a_pipeline_is_explained_by_its_last_steps_features():
    X, y = data()
    model = make_pipeline(PCA(2), SVC()).fit(X, y)
    one, reduced = explain(model, X[:1], background=X[1:9])[0], model[0].transform(X)
    assert list(one.feature_names) == ["pca0", "pca1"]
    expected = check(model[1], reduced[:1], reduced[1:9])[0].feature_contributions
    np.testing.assert_allclose(one.feature_contributions, expected, atol=1e-12)


def test_the_table_the_frame_and_a_pickle():
    X, y = data()
    one = pickle.loads(pickle.dumps(explain(SVC().fit(X, y), X[:1], background=X)))[0]
    assert "base score" in repr(one) and list(one.to_frame().part) == ["feature"] * 5 + ["base score"]
    assert one.to_frame().contribution.sum() == pytest.approx(one.score)


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        ("poly", "Polynomial"),
        ("sigmoid", "Sigmoid"),
        ("tanimoto", "Tanimoto"),
        (RBF() + Matern(), "Matern"),
        ("precomputed", "precomputed"),
        (lambda X, Z: X @ Z.T, "kernel function"),
    ],
)
def test_another_kernel_is_refused_by_name(kernel, name):
    X, y = data()
    X = X @ X.T if kernel == "precomputed" else X
    with pytest.raises(ValueError, match=f"no exact Shapley values for .*{name}"):
        explain(SVC(kernel=kernel).fit(X, y), X[:1], background=X)


@pytest.mark.parametrize("background", [100, "mean", np.empty((0, 5)), np.ones((3, 4)), np.full((2, 5), np.nan)])
def test_a_bad_background_is_named(background):
    X, y = data()
    with pytest.raises(ValueError, match="background must be"):
        explain(SVC().fit(X, y), X[:1], background=background)


def test_a_negative_background_is_refused_for_chi2():
    X, y = data()
    with pytest.raises(ValueError, match="Negative values"):
        explain(SVC(kernel="chi2").fit(X, y), X[:1], background=-X)

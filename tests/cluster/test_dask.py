"""Fits on a real cluster of worker processes, on loopback."""

import itertools
import os
import pickle
import signal
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from clusters import local_cluster
from samples import blobs, mostly_zeros
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from widemargin import (
    SVC,
    SVCCV,
    SVR,
    LinearSVC,
    LinearSVR,
    LowRankSVC,
    LowRankSVR,
    NuSVC,
    Perceptron,
    certify,
    diagnose,
    explain,
)
from widemargin._cluster.shards import ClusterShards
from widemargin._core import monitor as _compiling

distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
# Uneven, with an empty partition. Rows are sorted by their target, so most partitions hold one class.
CHUNKS = (150, 0, 7, 243, 200)
# On a cluster, every partition adds tasks to each of a hundred steps.
FEW_CHUNKS = (150, 0, 450)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def sorted_rows(model, classes=2):
    X, y = blobs(600, classes=classes)
    y = 50 + X[:, 0] + y if "SVR" in type(model).__name__ else np.array(list("abc"))[y]
    order = np.argsort(y)
    return X[order] * [1, 1, 3, 0.5] + [0, 0, 0, 100], y[order]


def scores(model, X):
    return model.predict(X) if "SVR" in type(model).__name__ else model.decision_function(X)


def assert_same_optimum(model, reference, X):
    assert model.certificate_.optimal
    assert model.certificate_.primal == pytest.approx(reference.certificate_.primal, rel=1e-7)
    assert scores(model, X) == pytest.approx(scores(reference, X), abs=1e-4)


MODELS = [
    (LinearSVC(tol=1e-8, class_weight="balanced", penalize_intercept=False), 3),
    (LinearSVC(tol=1e-8, loss="hinge"), 2),
    (LinearSVR(tol=1e-8, epsilon=0.1, penalize_intercept=False), 2),
    (LowRankSVC(tol=1e-8, rank=20, gamma=0.1), 2),
    (LowRankSVR(tol=1e-8, rank=20), 2),
]


@pytest.mark.parametrize("where", ["cluster", "this process"])
@pytest.mark.parametrize(("model", "classes"), MODELS, ids=str)
def test_the_optimum_is_that_of_one_machine(model, classes, where, request):
    if where == "cluster":
        request.getfixturevalue("client")
    chunks = FEW_CHUNKS if where == "cluster" else CHUNKS
    (X, y), weights = sorted_rows(model, classes), np.arange(600) % 4
    spread = clone(model).fit(da.from_array(X, (chunks, 2)), da.from_array(y, 170), weights)
    assert_same_optimum(spread, clone(model).fit(X, y, weights), X)


def test_kernel_values_in_float32_on_a_cluster(client, monkeypatch):
    monkeypatch.setattr("widemargin._linear_svm.low_rank.fit._FEWEST_FLOAT32_VALUES", 0)
    model = LowRankSVC(rank=20, gamma=0.1)
    X, y = sorted_rows(model)
    assert_same_optimum(clone(model).fit(da.from_array(X, (FEW_CHUNKS, -1)), y), model.fit(X, y), X)


def test_frames_and_lazy_predictions(client):
    X, y = sorted_rows(LinearSVC())
    frame = pd.DataFrame(X, columns=list("pqrs")).assign(label=y)
    table = dd.from_pandas(frame.assign(row=range(600)), npartitions=4)
    table, frame = table[table["row"] >= 150], frame[150:]
    model = LinearSVC().fit(table[list("pqrs")], table["label"])
    assert_same_optimum(model, LinearSVC().fit(frame[list("pqrs")], frame["label"]), frame[list("pqrs")])
    predicted, expected = model.predict(table[list("pqrs")]), model.predict(frame[list("pqrs")])
    assert isinstance(predicted, da.Array) and predicted.compute().tolist() == expected.tolist()
    assert model.score(table[list("pqrs")], table["label"]) == np.mean(expected == frame["label"])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table[list("qprs")])
    (found,) = explain(model, frame[list("pqrs")][:1])
    assert found.feature_contributions.sum() + found.intercept == pytest.approx(found.score)
    with pytest.raises(ValueError, match="stayed with the rows"):
        certify(model, frame[list("pqrs")], frame["label"])


def test_a_lazy_prediction_reads_nothing_and_keeps_its_model():
    X, y = blobs()
    read = []
    rows = da.from_array(X, (50, 4)).map_blocks(lambda block: read.append(1) or block, meta=X[:0])
    model = LowRankSVC(rank=10).fit(X, y)
    expected, lazy = model.decision_function(X), model.decision_function(rows)
    model.fit(X, 1 - y)
    assert not read and lazy.shape == (120,)
    assert np.array_equal(lazy.compute(), expected)


def test_sparse_partitions():
    X, y = mostly_zeros(600)
    rows = da.from_array(X, (200, -1)).map_blocks(sp.csr_matrix)
    for model in (LinearSVC(tol=1e-8), LowRankSVC(rank=20, tol=1e-8)):
        assert_same_optimum(clone(model).fit(rows, y), clone(model).fit(X, y), X)


@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), LowRankSVC(rank=20, gamma=0.1)], ids=str)
def test_a_worker_that_dies_changes_nothing(model, client):
    X, y = sorted_rows(model)
    rows, killed = da.from_array(X, ((150, 200, 250), -1)), []

    def kill(progress):
        if progress.iteration == 3 and not killed:
            holders = {home for key, homes in client.who_has().items() if "evaluate" in str(key) for home in homes}
            killed.append(client.run(os.getpid)[min(holders)])
            os.kill(killed[0], signal.SIGKILL)

    undisturbed, disturbed = clone(model).fit(rows, y), clone(model).set_params(callback=kill).fit(rows, y)
    assert killed and killed[0] not in client.run(os.getpid).values()
    assert disturbed.certificate_.optimal
    assert disturbed.decision_function(X) == pytest.approx(undisturbed.decision_function(X), abs=1e-9)


def test_searches_spread_through_joblib(client):
    X, y = blobs(classes=3)
    searches = [
        SVCCV(Cs=3, gammas=3, cv=3, scoring="f1_macro"),
        SVCCV(Cs=2, kernel="linear", cv=3),
        GridSearchCV(LowRankSVC(rank=10), {"C": [0.1, 1]}, cv=2),
    ]
    for search in searches:
        with joblib.parallel_config(backend="dask"), distributed.get_task_stream(client) as stream:
            spread = clone(search).fit(X, y)
        assert len(stream.data) > 1
        assert spread.cv_results_["mean_test_score"] == pytest.approx(search.fit(X, y).cv_results_["mean_test_score"])


def test_only_small_sums_come_back(client, monkeypatch):
    gather, sizes = client.gather, []

    def measured(*arguments, **options):
        found = gather(*arguments, **options)
        sizes.append(max(len(pickle.dumps(one)) for one in found))
        return found

    monkeypatch.setattr(client, "gather", measured)
    X, y = blobs(20_000)
    LinearSVC().fit(da.from_array(X, (5000, -1)), y)
    assert len(sizes) > 10 and max(sizes) < 1000


@pytest.mark.parametrize(
    ("column", "value", "phrase"),
    [
        (0, np.nan, "partition 3.*X contains NaN or infinity, first in its row 43"),
        (4, np.inf, "partition 3.*y contains"),
    ],
)
def test_a_bad_row_on_a_worker_gives_one_clear_error(column, value, phrase, client):
    table = np.column_stack(sorted_rows(LinearSVR()))
    table[200, column] = value
    table, model = da.from_array(table, (CHUNKS, -1)), LowRankSVR()
    with pytest.raises(ValueError, match=phrase):
        model.fit(table[:, :4], table[:, 4])
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("model", "y", "phrase"),
    [
        (LinearSVC(penalty="l1"), [0, 1] * 3, "penalty='l1' cannot be distributed"),
        (LinearSVC(multi_class="crammer_singer"), [0, 1] * 3, "crammer_singer' cannot be distributed"),
        (LowRankSVC(kernel="precomputed"), [0, 1] * 3, "precomputed' cannot be distributed"),
        (SVC(), [0, 1] * 3, "LowRankSVC"),
        (SVCCV(), [0, 1] * 3, "^SVCCV.*LowRankSVC"),
        (SVR(), [0, 1] * 3, "LowRankSVR"),
        (Perceptron(), [0, 1] * 3, "cannot be fitted on a Dask collection"),
        (LinearSVC(), [1] * 6, "number of classes"),
        (LinearSVC(), [0, 1], "inconsistent numbers of samples"),
        (LinearSVC(), [0.5, 1.5] * 3, "Unknown label type"),
        (LinearSVR(), list("abcdef"), "numbers only"),
    ],
)
def test_what_is_refused_is_named(model, y, phrase):
    with pytest.raises(ValueError, match=phrase):
        model.fit(da.from_array(np.eye(6), (2, -1)), y)


def reordered(how):
    """A frame whose rows come in another order each time that it is computed. Where the weight is not 0, y = 3a."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=600), "key": rng.integers(0, 30, 600), "weight": np.arange(600) % 2})
    frame = dd.from_pandas(table.assign(y=3 * table.a, spoilt=np.where(table.weight, 3 * table.a, 50)), 6)
    if how == "merge":
        return frame.merge(dd.from_pandas(pd.DataFrame({"key": range(30), "other": 1}), 3), on="key", broadcast=False)
    if how == "sample":
        seeds = itertools.count()
        return frame.map_partitions(lambda part: part.sample(frac=1, random_state=next(seeds)), meta=frame._meta)
    return frame.shuffle("key") if how == "shuffle" else frame.set_index("key")


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("how", ["shuffle", "merge", "set_index", "sample"])
def test_rows_stay_in_step_when_their_order_is_not_fixed(how):
    frame = reordered(how)
    model = LinearSVR(C=100, tol=1e-8).fit(frame[["a"]], frame.spoilt, frame.weight)
    assert model.coef_ == pytest.approx([3], abs=1e-4)
    assert model.score(frame[["a"]], frame.spoilt, frame.weight) == pytest.approx(1)
    assert LowRankSVC(C=100, rank=5).fit(frame[["a"]], frame.y > 0).score(frame[["a"]], frame.y > 0) > 0.98


def test_rows_stay_in_step_on_a_cluster(client):
    frame = reordered("merge")
    model = LinearSVR(C=100, loss="squared_epsilon_insensitive").fit(frame[["a"]], frame.y)
    assert model.coef_ == pytest.approx([3], abs=1e-2)
    assert model.score(frame[["a"]], frame.y) == pytest.approx(1, abs=1e-4)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "model", [SVC(), NuSVC(), SVR(), Perceptron(), SVCCV(Cs=1, gammas=1), SVCCV(Cs=1, gammas=1, scoring="f1")], ids=str
)
def test_every_model_scores_rows_in_step(model):
    frame = reordered("sample").query("abs(a) > 0.3")
    frame = frame.assign(y=frame.y if isinstance(model, SVR) else frame.y > 0)
    table = frame.compute()
    expected = model.fit(table[["a"]], table.y).score(table[["a"]], table.y)
    assert model.score(frame[["a"]], frame.y) == pytest.approx(expected) and expected > 0.9


def test_diagnose_reads_rows_in_step():
    frame = reordered("sample").query("abs(a) > 0.3")
    table = frame.compute()
    model = Perceptron().fit(table[["a"]], table.y > 0)
    assert diagnose(model, frame[["a"]], frame.y > 0).separable


def test_arrays_of_a_shuffled_frame_are_warned_of_unless_it_is_persisted():
    frame, model = reordered("shuffle"), LinearSVR(C=100, loss="squared_epsilon_insensitive")
    for y in (frame.y.values, frame.y.compute()):
        with pytest.warns(UserWarning, match="persist"):
            model.fit(frame[["a"]].values, y)
    frame = frame.persist()
    with warnings.catch_warnings(action="error"):
        for y in (frame.y.values, frame.y.compute()):
            assert model.fit(frame[["a"]].values, y).coef_ == pytest.approx([3], abs=1e-2)


def test_the_workers_compiling_is_left_out_of_max_time(client):
    def compile_for_a_minute(part, threads):
        _compiling.add_workers_compiling(60)
        return part

    shards = ClusterShards(client, list(client.nthreads()), client.scatter([1, 2]))
    before = _compiling.seconds_compiling()
    assert shards.ask(compile_for_a_minute) == 3
    assert _compiling.seconds_compiling() - before == pytest.approx(60)

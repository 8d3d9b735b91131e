"""A model that is saved and loaded is the same model."""

import datetime as dt
import json
import os
import subprocess
import sys
import threading
import zipfile
from enum import Enum

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from samples import blobs, mostly_zeros
from sklearn import svm
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from stored_models import CASES, INPUTS, TABLE, THREE, TWO, VALUES, X, fitted, outputs, prepared

import widemargin as wm
from widemargin._formats.wm.schema import AUTO_NAMES, KINDS

ESTIMATORS = [name for name in CASES if not name.startswith("prepared")]


@pytest.fixture
def again(tmp_path):
    def save_and_load(model):
        wm.save(model, tmp_path / "model.wm")
        return wm.load(tmp_path / "model.wm")

    return save_and_load


def assert_same(first, second, where="model"):
    """Private state too, so that a new attribute fails here until the schema knows it."""
    if isinstance(first, np.random.RandomState):
        assert_same(first.get_state(), second.get_state(), where)
    elif sp.issparse(first):
        assert sp.issparse(second) and first.shape == second.shape and (first != second).nnz == 0, where
    elif isinstance(first, np.ndarray):
        assert type(first) is type(second), where
        np.testing.assert_array_equal(first, second, where, strict=True)
    elif isinstance(first, dict):
        assert first.keys() == second.keys(), where
        for key in first:
            assert_same(first[key], second[key], f"{where}.{key}")
    elif isinstance(first, list | tuple):
        assert type(first) is type(second), where
        assert_same(dict(enumerate(first)), dict(enumerate(second)), where)
    elif isinstance(first, Enum):
        assert first is second, where
    elif hasattr(first, "__dict__"):
        assert type(first) is type(second), where
        names = getattr(first, "__dataclass_fields__", None) or vars(first).keys() | vars(second).keys()
        assert_same(*({name: getattr(each, name) for name in names} for each in (first, second)), where)
    else:
        assert first == second, where


def test_every_public_estimator_has_a_schema_and_a_case():
    public = {name for name in wm.__all__ if isinstance(getattr(wm, name), type)}
    public = {name for name in public if issubclass(getattr(wm, name), BaseEstimator)}
    assert public == {*KINDS, *AUTO_NAMES} == {type(fitted(name)).__name__ for name in ESTIMATORS}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_loaded_estimator_has_the_same_state_and_does_the_same(name, again):
    model, rows = fitted(name), INPUTS[CASES[name][0]]
    loaded = again(model)
    assert_same(model, loaded)
    assert outputs(loaded, rows) == outputs(model, rows)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ESTIMATORS])
def test_a_loaded_prepared_model_is_the_same(name, again):
    model, rows = fitted(name), INPUTS[CASES[name][0]]
    loaded = again(model)
    assert_same(model.to_state() | {"estimator": None}, loaded.to_state() | {"estimator": None})
    assert outputs(loaded, rows) | {"partial_fit": None} == outputs(model, rows) | {"partial_fit": None}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_prepared_perceptron_keeps_only_the_rows_with_a_coefficient(tmp_path):
    model = prepared(wm.KernelPerceptron(keep="best", budget=4, max_iter=6, trace=True))
    kept = model.estimator.support_vectors_
    assert set(model.estimator._stream.numbers) > set(model.estimator.support_)
    wm.save(model, tmp_path / "model.wm")
    with np.load(tmp_path / "model.wm") as members:
        arrays = [members[name] for name in members if name.startswith("arrays/")]
    assert_same([array for array in arrays if array.shape[1:] == kept.shape[1:]], [kept])
    assert model.estimator.trace_ is not None
    assert_same(wm.load(tmp_path / "model.wm").predict(TABLE), model.predict(TABLE))


@pytest.mark.parametrize("data", [blobs(2500, 5, spread=3), mostly_zeros(1500)], ids=["dense", "sparse"])
def test_large_models_score_bit_for_bit(data, again):
    model = wm.SVC(C=0.1).fit(*data)
    assert len(model.support_) > 1000
    assert_same(again(model).decision_function(data[0]), model.decision_function(data[0]))


@pytest.mark.parametrize("kind", [wm.SVC, wm.LinearSVC])
@pytest.mark.parametrize(
    "names",
    [
        np.array(["", "naïve\n", "猫"]),
        np.array(["$", "a", "\udcff"], object),
        np.array([-1.0, 0.0, 2.0], np.float32),
        np.array([0, 2**63, 2**64 - 1], np.uint64),
        np.array([False, True, True]),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "datetime64[s]"),
        np.array([1, 2, 3], "datetime64[ns]"),
        np.array([1, 2, 3], "timedelta64[h]"),
    ],
    ids=lambda names: str(names.dtype),
)
def test_labels_keep_their_type(kind, names, again):
    model = kind().fit(X, names[THREE])
    assert_same(model, again(model))


@pytest.mark.parametrize("key", [1, True, 2.5, "$", None, dt.date(2020, 1, 2), np.datetime64("2020"), pd.Timestamp(0)])
def test_class_weight_keeps_its_keys(key, again):
    model = wm.SVC().fit(X, TWO).set_params(class_weight={key: np.float32(0.1)})
    assert again(model).class_weight == {key: float(np.float32(0.1))}


def test_a_random_state_goes_on_where_it_was(again):
    random = np.random.RandomState(3)
    random.normal()
    assert_same(again(wm.SVC(random_state=random).fit(X, TWO)).random_state.normal(size=3), random.normal(size=3))


@pytest.mark.parametrize("kind", [wm.SVC, wm.NuSVC, wm.SVR, wm.NuSVR, wm.OneClassSVM, wm.LinearSVC, wm.LinearSVR])
def test_a_loaded_model_is_certified_and_warm_starts(kind, again):
    model = kind(warm_start=True).fit(X, THREE)
    loaded = again(model)
    assert wm.certify(loaded, X, THREE) == wm.certify(model, X, THREE)
    assert_same(loaded.fit(X + 0.01 * X**2, THREE), model.fit(X + 0.01 * X**2, THREE))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("rows", [X, sp.csr_array(X)], ids=["dense", "sparse"])
def test_a_model_without_support_vectors(kernel, rows, again):
    model = wm.SVR(kernel=kernel, epsilon=100).fit(rows, VALUES)
    assert not len(model.support_)
    assert_same(again(model).predict(X), model.predict(X))


def test_parameters_changed_after_the_fit_do_not_change_predictions(again):
    model = wm.SVC().fit(X, THREE).set_params(kernel="poly", gamma=9.0, tol=1.0)
    assert_same(again(model).decision_function(X), model.decision_function(X))


def test_a_callback_is_left_out_with_a_warning(again):
    model = wm.SVC(callback=lambda progress: False).fit(X, TWO)
    with pytest.warns(UserWarning, match="without its callback"):
        assert again(model).callback is None
    assert model.callback is not None


def test_a_splitter_and_a_scorer_are_left_out_with_a_warning(again):
    search = wm.SVCCV(Cs=2, gammas=2, cv=KFold(2), scoring=get_scorer("f1")).fit(X, TWO)
    with pytest.warns(UserWarning, match="without its cv and scoring"):
        loaded = again(search)
    assert_same(loaded, search.set_params(cv=None, scoring=None))


class Derived(wm.SVC):
    pass


def without_a_vector():
    model = wm.SVC().fit(X, TWO)
    model.support_vectors_ = model.support_vectors_[1:]
    return model


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: wm.SVC(kernel=lambda A, B: A @ B.T).fit(X, TWO), ValueError, "kernel is a callable"),
        (
            lambda: wm.SVR(kernel=wm.kernels.pairwise(np.dot)).fit(X, TWO).set_params(kernel="rbf"),
            ValueError,
            "callable",
        ),
        (wm.SVC, NotFittedError, "not fitted"),
        (lambda: svm.SVC().fit(X, TWO), TypeError, "Cannot save a sklearn.svm"),
        (lambda: Derived().fit(X, TWO), TypeError, "no subclass"),
        (lambda: make_pipeline(svm.SVC()).fit(X, TWO), TypeError, "Pipeline that holds no widemargin model"),
        (dict, TypeError, "Cannot save a builtins.dict"),
        (lambda: "model.wm", TypeError, "model first"),
        (without_a_vector, ValueError, "support_vectors_ has the shape"),
    ],
)
def test_a_refused_model_leaves_the_old_file(make, error, words, tmp_path):
    (path := tmp_path / "model.wm").write_bytes(b"old")
    with pytest.raises(error, match=words):
        wm.save(make(), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(*arguments, **options):
        raise OSError("No space left on device")

    (path := tmp_path / "model.wm").write_bytes(b"old")
    monkeypatch.setattr(np.lib.format, "write_array", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        wm.save(fitted("svr"), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


@pytest.mark.parametrize("name", ["svc", "kernel-perceptron-stream", "prepared"])
def test_the_file_is_strict_json_with_no_private_name_and_is_reproducible(name, tmp_path):
    wm.save(fitted(name), tmp_path / "first")
    wm.save(wm.load(tmp_path / "first"), tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    with zipfile.ZipFile(tmp_path / "first") as archive:
        text = archive.read("model.json").decode()
    assert json.loads(text, parse_constant=pytest.fail)["format"] == "widemargin-model" and '"_' not in text


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    model = fitted("svr")
    threading.Thread(target=wm.save, args=(model, pipe), daemon=True).start()
    assert_same(wm.load(pipe), model)


def test_another_process_loads_an_estimator_without_the_command(tmp_path):
    wm.save(model := fitted("linear-svr"), tmp_path / "model.wm")
    code = (
        "import sys, widemargin; print(widemargin.load(sys.argv[1]).predict([[1, 2, 3]])[0].hex(), "
        "'widemargin._prepare' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.wm"], text=True)
    assert printed.split() == [model.predict([[1, 2, 3]])[0].hex(), "False"]

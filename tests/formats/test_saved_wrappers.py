"""`save` and `load` of scikit-learn's pipelines and wrappers around our estimators."""

import json
import sys
import zipfile

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from stored_models import FRAME, TABLE, TWO, X, table_pipeline

import widemargin as wm
from widemargin._cli.app import main
from widemargin.kernels import RBF, Laplacian

pytest.importorskip("skops")

GRID = {"svc": [wm.SVC(), wm.SVC(C=3)], "svc__kernel": [RBF(), Laplacian()]}
BY_TYPE = make_column_transformer((PCA(2), make_column_selector("e", dtype_include=np.number)), remainder="passthrough")
MODELS = {
    "columns": (TABLE, lambda: table_pipeline(wm.SVC(class_weight={False: 2, True: 1}))),
    "selected": (FRAME, lambda: make_pipeline(BY_TYPE, SelectKBest(k=2), wm.SVC()).set_output(transform="pandas")),
    "text": (TABLE["note"], lambda: make_pipeline(TfidfVectorizer(max_features=3, stop_words="english"), wm.SVC())),
    "tuned": (X, lambda: TunedThresholdClassifierCV(wm.SVC(), scoring="f1", cv=2, store_cv_results=True)),
    "frozen": (X, lambda: FixedThresholdClassifier(FrozenEstimator(wm.SVC().fit(X, TWO)), threshold=0.4)),
    "isotonic": (X, lambda: CalibratedClassifierCV(wm.SVCCV(Cs=1, gammas=1, cv=2), method="isotonic", cv=2)),
    "target": (X, lambda: TransformedTargetRegressor(wm.SVR(), func=np.log1p, inverse_func=np.expm1)),
    "grid": (X, lambda: GridSearchCV(make_pipeline(StandardScaler(), wm.SVC()), GRID, cv=KFold(2))),
    "scored": (X, lambda: GridSearchCV(wm.SVC(), {"C": range(1, 3)}, scoring=["f1", "roc_auc"], refit="f1", cv=2)),
    "rest": (X, lambda: OneVsRestClassifier(wm.LinearSVC())),
    "bagged": (X, lambda: BaggingClassifier(wm.SVC(), 2, random_state=np.random.RandomState(0))),
    "stacked": (X, lambda: StackingClassifier([("svc", wm.SVC())], cv=2)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_wrapper_answers_the_same_and_can_be_fitted_again(name, tmp_path):
    rows, make = MODELS[name]
    y = TWO * 1.0 if name == "target" else TWO
    wm.save(model := make().fit(rows, y), path := tmp_path / "model.wm")
    loaded = wm.load(path)
    assert type(loaded) is type(model)
    for method in ("predict", "decision_function", "predict_proba"):
        if hasattr(model, method):
            np.testing.assert_array_equal(getattr(loaded, method)(rows), getattr(model, method)(rows))
    assert loaded.score(rows, y) == model.score(rows, y)
    np.testing.assert_array_equal(clone(loaded).fit(rows, y).predict(rows), clone(model).fit(rows, y).predict(rows))
    wm.save(model, again := tmp_path / "again.wm")
    assert name == "bagged" or again.read_bytes() == path.read_bytes()


class OwnScaler(StandardScaler):
    pass


@pytest.mark.parametrize(("step", "name"), [(FunctionTransformer(lambda X: X), "<lambda>"), (OwnScaler(), "OwnScaler")])
def test_code_is_refused_by_name(step, name, tmp_path):
    with pytest.raises(TypeError, match=f"{name}.*holds no code"):
        wm.save(make_pipeline(step, wm.SVC()).fit(X, TWO), tmp_path / "model.wm")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def saved(tmp_path):
    wm.save(make_pipeline(StandardScaler(), wm.SVC()).fit(X, TWO), path := tmp_path / "model.wm")
    return path


def edit(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    change(document["model"]["extras"])
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, data)


def as_node(module, name, loader):
    return lambda extras: extras["tree"].update(__module__=module, __class__=name, __loader__=loader)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (as_node("this", "s", "ObjectNode"), "'this.s', which is not among the trusted"),
        (as_node("sklearn.pipeline", "Pipeline", "MethodNode"), "not among the trusted"),
        (as_node("sklearn.model_selection._split", "KFold", "ConstructorFromReduceNode"), "not among the trusted"),
        (as_node("builtins", "range", "ConstructorFromReduceNode"), "not among the trusted"),
        (lambda extras: extras["tree"].update(__id__=1), "refers to itself"),
        (lambda extras: extras["arrays"].append(extras["arrays"][0]), "arrays repeat"),
        (lambda extras: extras["arrays"].pop(), "array that is missing"),
        (lambda extras: extras["parts"].clear(), "damaged"),
        (lambda extras: extras.update(sklearn_version="0.1", tree={}), "scikit-learn '0.1'.*install that version"),
    ],
)
def test_a_changed_file_is_refused(saved, change, words):
    edit(saved, change)
    with pytest.raises(ValueError, match=words):
        wm.load(saved)
    assert "this" not in sys.modules


def test_without_skops_the_error_names_the_extra(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "skops.io", None)
    with pytest.raises(ImportError, match=r"widemargin\[skops\]"):
        wm.load(saved)


@pytest.mark.parametrize("command", ["predict", "evaluate", "explain", "report"])
def test_the_commands_say_what_the_file_holds(command, saved, capsys):
    FRAME.to_csv(table := saved.with_name("rows.csv"), index=False)
    with pytest.raises(SystemExit, match="1"):
        main([command, str(saved), str(table)])
    assert "Pipeline" in (message := capsys.readouterr().err) and "widemargin.load in Python" in message

"""Exported models that take a table: the command's, the Auto models and pipelines. And LIBSVM's model files."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import widemargin as wm
from widemargin._cli.app import main
from widemargin._prepare.spelling import key_of

onnx, runtime, skl2onnx = (pytest.importorskip(name) for name in ("onnx", "onnxruntime", "skl2onnx"))


def command(*arguments):
    with pytest.raises(SystemExit) as end:
        main([str(one) for one in arguments])
    return end.value.code or 0


def table(rows=90):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "prediction": random.normal(1e6, 1, rows),
            "constant": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
            "a (b)/é": random.choice(["Red", "Große Straße", "a.b*", None], rows),
            "when": pd.Timestamp("1969-06-01") + pd.to_timedelta(random.integers(0, 10**8, rows), "s"),
        }
    )
    return frame, frame["prediction"] - 1e6 + (frame["a (b)/é"] == "Red") + 0.3 * random.normal(size=rows)


def new_rows():
    frame = table()[0]
    frame.loc[:3, "a (b)/é"] = ["unseen", " RED ", "GROSSE  STRASSE", "aXb"]
    frame.loc[4, "when"], frame.loc[5, "prediction"], frame.loc[6, "constant"] = pd.NaT, np.nan, np.inf
    return frame


def cells(column):
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0)).dt.total_seconds()
    return (column.to_numpy() if column.dtype.kind in "fi" else column.fillna("").to_numpy(object))[:, None]


def run(exported, X):
    onnx.checker.check_model(exported, full_check=True)
    session = runtime.InferenceSession(exported.SerializeToString())
    names = [one.name for one in session.get_inputs()]
    feed = {"X": X} if names == ["X"] else {name: cells(X[name]) for name in names}
    assert not any(len(one) for one in session.run(None, {name: values[:0] for name, values in feed.items()}))
    return session.run(None, feed)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-7, strict=True)


def trained(tmp_path, y, *flags):
    table()[0].assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    assert command("train", tmp_path / "t.csv", *flags, "-o", tmp_path / "m.wm") == 0
    assert command("export", tmp_path / "m.wm") == 0
    return wm.load(tmp_path / "m.wm"), onnx.load(tmp_path / "m.onnx")


@pytest.mark.parametrize("labels", [["9", "10"], ["9", "10", "-1"]])
def test_the_commands_classifier_keeps_its_labels_and_their_order(tmp_path, labels):
    y = pd.qcut(table()[1], len(labels), labels)
    model, exported = trained(tmp_path, y, "--target", "y", "--probability")
    found, scores, chances = run(exported, new_rows())
    X, order = model.transform(new_rows()), model.estimator.classes_.searchsorted(sorted(labels, key=int))
    assert found.tolist() == model.predict(new_rows()).tolist()
    own = model.estimator.decision_function(X)
    close(scores, -own if len(labels) == 2 else own[:, order])
    close(chances, model.estimator.predict_proba(X)[:, order])
    assert json.loads(exported.metadata_props[0].value) == sorted(labels, key=int)


@pytest.mark.parametrize("flags", [[], ["--kernel", "chi2"], ["--model", "auto"]], ids=str)
def test_the_commands_regression_is_in_the_targets_units(tmp_path, flags):
    model, exported = trained(tmp_path, 500 + 30 * table()[1], "--target", "y", *flags)
    close(run(exported, new_rows())[0], model.predict(new_rows()))


def test_auto_models():
    frame, y = table()
    model = wm.AutoSVC(probability=True, random_state=0).fit(frame, y > 0)
    labels, scores, chances = run(wm.to_onnx(model), new_rows())
    assert labels.tolist() == model.predict(new_rows()).tolist()
    close(scores, model.decision_function(new_rows()))
    close(chances, model.predict_proba(new_rows()))
    X = frame[["prediction", "constant"]].to_numpy()
    for rows in (X, sp.csr_array(np.nan_to_num(X))):
        model, new = wm.AutoSVR(random_state=0).fit(rows, y), np.nan_to_num(X) + 0.5
        close(run(wm.to_onnx(model), new)[0], model.predict(new))
        close(run(skl2onnx.to_onnx(model, new), new)[0], model.predict(new))


def test_a_warp_that_magnifies_a_sines_last_digit_is_warned_of():
    frame, y = table()
    model = wm.AutoSVR(random_state=0).fit(frame, y)
    model._warps.knots[-1, 1] = np.nextafter(model._warps.knots[-1, 0], 2)
    with pytest.warns(UserWarning, match="cycles of 'when'"):
        wm.to_onnx(model)


def test_a_category_matches_the_spellings_that_have_its_key():
    from widemargin._formats.onnx.spellings import pattern_of

    texts = ["", " ", "Maßstab", "MASSSTAB", "İzmir", "izmir", "Café", "CAFE\u0301", "cafe", "Brand™", "brandtm", "a b"]
    texts += ["A\u00a0\tB", "ab", "1", "1.0", "+01.", "10", "1e1", "0.5", ".50", "0,5", "-0.5", "-0,5", "5e-01", "0"]
    texts += ["-0.0", "1e-05", "0.00001", "[a]|\\", "^$", "東京", "ΟΔΟΣ", "οδος", "\uff21\uff22", "1" * 30, "i" * 40]
    helper = onnx.helper
    for key in set(map(key_of, texts)):
        node = helper.make_node("RegexFullMatch", ["X"], ["Y"], pattern=pattern_of(key))
        ends = ([helper.make_tensor_value_info(*one, [None])] for one in (("X", 8), ("Y", 9)))
        graph = helper.make_graph([node], "match", *ends)
        exported = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        assert run(exported, np.array(texts, object))[0].tolist() == [key_of(text) == key for text in texts], key


def test_free_text_is_refused_by_name_and_nothing_is_written(tmp_path, capsys):
    words = np.random.default_rng(0).choice([f"word{k}" for k in range(40)], (60, 9))
    table = pd.DataFrame({"the message": map(" ".join, words), "size": np.arange(60) % 7, "y": ["a", "b"] * 30})
    table.to_csv(tmp_path / "t.csv", index=False)
    train = ["train", tmp_path / "t.csv", "--target", "y", "-o", tmp_path / "m.wm"]
    assert command(*train) == 0
    assert command("export", tmp_path / "m.wm") == 1
    error = capsys.readouterr().err
    assert "free text in 'the message'" in error and not (tmp_path / "m.onnx").exists()
    assert "--ignore 'the message'" in error
    assert command(*train, "--ignore", "the message") == command("export", tmp_path / "m.wm") == 0
    assert command("export", tmp_path / "m.wm", "-o", tmp_path / "m.wm") == 1
    assert "would overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(("kind", "kernel", "classes"), [(0, 2, 2), (1, 0, 3), (2, 2, 2), (3, 1, 3)])
def test_libsvm_model_files(tmp_path, monkeypatch, kind, kernel, classes):
    monkeypatch.chdir(tmp_path)
    X, y = np.random.default_rng(0).random((60, 5)), 5 - np.arange(60) % classes
    X[:, 0] += y
    dump_svmlight_file(X[:, :4], y, "train", zero_based=False)
    dump_svmlight_file(X, y, "new", zero_based=False)
    assert command("libsvm", "train", "-s", kind, "-t", kernel, "-b", 1, "train", "m") == 0
    assert command("export", "m") == 0
    outputs = run(onnx.load("m.onnx"), np.column_stack([np.zeros(60), X]))
    assert command("libsvm", "predict", "new", "m", "out") == 0
    close(outputs[0].astype(float), np.loadtxt("out"))
    if kind != 3:
        assert command("libsvm", "predict", "-b", 1, "new", "m", "out") == 0
        np.testing.assert_allclose(outputs[2], np.loadtxt("out", skiprows=1)[:, 1:], atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_pipelines(kernel):
    frame, y = table()
    frame, y = pd.DataFrame({"size": frame["prediction"], "colour": frame["a (b)/é"].fillna("none")}), y > 0
    columns = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["colour"]))
    model = make_pipeline(columns, wm.SVC(kernel=kernel, probability=True)).fit(frame, np.where(y, "yes", "no"))
    labels, scores, chances = run(wm.to_onnx(model), frame)
    assert labels.tolist() == model.predict(frame).tolist()
    close(scores, model.decision_function(frame))
    close(chances, model.predict_proba(frame))
    X = frame[["size"]].to_numpy() - 1e6
    search = GridSearchCV(wm.SVC(kernel=kernel), {"C": [1, 2]}, cv=2)
    for model in (make_pipeline(StandardScaler(), search).fit(X, y), search):
        for exported in (wm.to_onnx(model), skl2onnx.to_onnx(model, X)):
            close(run(exported, X)[1], model.decision_function(X))
    close(run(skl2onnx.to_onnx(search, X.astype("f")), X.astype("f"))[1], search.decision_function(X.astype("f")))


@pytest.mark.parametrize("marks", [False, True])
def test_a_pipelines_imputer_runs_in_float64(marks):
    frame, y = table()
    frame = frame.set_axis(["size", "gappy", "colour", "when"], axis=1).drop(columns="when").fillna({"colour": ""})
    numbers = make_pipeline(SimpleImputer(add_indicator=marks), StandardScaler())
    words = make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer((numbers, ["size", "gappy"]), (words, ["colour"]))
    model = make_pipeline(columns, wm.SVR()).fit(frame, y)
    close(run(wm.to_onnx(model), frame)[0], model.predict(frame))


def test_a_wrapper_that_would_misread_the_scores_is_refused():
    X, y = np.arange(9.0)[:, None], np.arange(9) // 3
    skl2onnx.to_onnx(wm.SVC().fit(X, y), X)
    with pytest.raises(ValueError, match="not inside"):
        skl2onnx.to_onnx(OneVsRestClassifier(wm.SVC()).fit(X, y), X)


@pytest.mark.parametrize("wrapper", [CalibratedClassifierCV, FixedThresholdClassifier, OneVsRestClassifier])
def test_to_onnx_refuses_a_wrapper_with_a_remedy(wrapper):
    X, y = np.arange(10.0)[:, None], np.arange(10) // 5
    pipeline = make_pipeline(StandardScaler(), wrapper(wm.SVC())).fit(X, y)
    for model in (pipeline, pipeline[-1]):
        with pytest.raises(TypeError, match=f"got {wrapper.__name__}. Export the estimator without its wrapper"):
            wm.to_onnx(model)


def test_skl2onnx_needs_no_call_of_ours_and_is_not_imported_by_us():
    script = """
import sys, widemargin
from sklearn.pipeline import make_pipeline
model = widemargin.Perceptron().fit([[-1.0], [1.0]], [0, 1])
widemargin.to_onnx
assert not {"onnx", "skl2onnx"} & set(sys.modules)
import numpy, skl2onnx
assert skl2onnx.to_onnx(make_pipeline(model), numpy.zeros((1, 1))).graph.output[0].name == "prediction"
"""
    subprocess.run([sys.executable, "-c", script], check=True)

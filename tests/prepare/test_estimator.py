"""The command's model in Python, on frames as pandas reads them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import dump_svmlight_file
from sklearn.inspection import permutation_importance
from sklearn.model_selection import cross_val_score
from sklearn.utils.validation import check_is_fitted
from stored_models import SPARSE, THREE

import widemargin as wm
from widemargin._cli.app import main

COUNT = 80


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(line):
    with pytest.raises(SystemExit) as end:
        main(line.split())
    assert not end.value.code


def trained(flags, file="t.csv"):
    command(f"train {file} --holdout 0 -o m.wm {flags}")
    return wm.load("m.wm")


def written(flags="", file="t.csv"):
    command(f"predict m.wm {file} -o out.csv {flags}")
    table = pd.read_csv("out.csv", dtype=object)
    return table.astype(dict.fromkeys(table.columns[1:], float))


def messy(classes=(9, 10)):
    """Cells that pandas reads otherwise than the command does. The estimator sorts the class 10 before 9."""
    rng = np.random.default_rng(0)
    size, gaps = rng.normal(size=COUNT).round(3), np.arange(COUNT) % 7 == 0
    table = pd.DataFrame(
        {
            " Size ": np.where(gaps, "?", size.astype(str)),
            "price": [f"${value:,.2f}" for value in rng.uniform(500, 5000, COUNT)],
            "depth": np.where(np.roll(gaps, 1), -999, rng.integers(0, 50, COUNT)),
            "zone": rng.choice(["01", "02", "10", ""], COUNT),
            "soil": rng.choice(["clay", " Sand", "sand", "?"], COUNT),
            "wet": rng.choice(["TRUE", "FALSE"], COUNT),
            "day": (pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, COUNT), "D")).strftime(
                "%d/%m/%Y"
            ),
            "y": np.array(classes)[pd.qcut(size + rng.normal(0, 0.5, COUNT), len(classes), labels=False)],
        }
    )
    table.to_csv("t.csv", index=False)
    return pd.read_csv("t.csv")


def test_a_few_rows_of_plain_text_skip_the_parser_and_get_the_same_features(monkeypatch):
    soils = ["clay", "Sand", "peat bog", None, " clay", "clay\x1f", "?", "NA", "", "argile\u0301", 1.0, np.nan]
    frame = pd.DataFrame({"soil": soils * 20, "y": np.arange(240) % 2}, dtype=object)
    frame.to_csv("t.csv", index=False)
    model = trained("--target y --category soil")
    together = model.transform(frame)
    for row in range(len(soils)):
        for alone in (frame[row : row + 1], frame[row : row + 1].infer_objects()):
            assert_array_equal(model.transform(alone), together[row : row + 1])
    monkeypatch.delattr("widemargin._tables.frames._parsed")
    assert_array_equal(model.transform(frame[:4]), together[:4])


def variants(frame):
    yield frame
    yield frame.iloc[:, ::-1].assign(extra=[[1]] * COUNT).set_axis([7] * COUNT)
    yield frame.astype("category")
    yield frame.convert_dtypes()
    yield frame.astype(object).rename(columns=str.upper)
    yield frame.assign(day=pd.to_datetime(frame["day"], dayfirst=True))
    yield pd.read_csv("t.csv", dtype=str, keep_default_na=False)


@pytest.mark.parametrize("classes", [(9, 10), (8, 9, 10)])
def test_a_frame_gets_what_the_command_gives_its_file(classes):
    frame = messy(classes)
    model = trained("--target y --probability --missing -999")
    expected = written("--scores --probabilities")
    assert_array_equal(model.predict(frame), expected["prediction"])
    assert_array_equal(model.predict_proba(frame), expected.filter(like="probability"))
    for variant in variants(frame):
        before = variant.copy()
        assert_array_equal(model.decision_function(variant), expected.filter(like="score").squeeze())
        assert model.score(variant) == np.mean(expected["prediction"] == frame["y"].astype(str))
        pd.testing.assert_frame_equal(variant, before)
    for values in (model.predict_proba(frame), model.decision_function(frame)):
        best = values.argmax(axis=1) if values.ndim == 2 else (values > 0).astype(int)
        assert np.mean(model.classes_[best] == model.predict(frame)) > 0.8
    explained = model.explain(frame[:9], background=frame[9:20])
    assert [each.prediction for each in explained] == expected["prediction"][:9].tolist()


def test_names_that_pandas_makes_up_are_matched():
    rows = "".join(f"{k % 5}.5,{k % 7}.5,{k % 3}.5,{'ab'[k % 5 > 2]}\n" for k in range(30))
    Path("t.csv").write_text("x,,x,y\n" + rows)
    assert_array_equal(trained("--target y").decision_function(pd.read_csv("t.csv")), written("--scores")["score b"])
    Path("t.csv").write_text(rows)
    model, frame = trained("--no-header --target 1 --task regression"), pd.read_csv("t.csv", header=None)
    for variant in (frame, frame.drop(columns=0), frame.drop(columns=0).set_axis(range(3), axis=1)):
        assert_array_equal(model.predict(variant), written()["prediction"].astype(float))


def test_a_category_that_looks_like_a_gap_stays_one():
    header = "@relation r\n@attribute zone {NA,EU}\n@attribute y {NA,b}\n@data\n"
    Path("t.arff").write_text(header + "NA,NA\nEU,b\n" * 10)
    model, frame = trained("--target y", "t.arff"), pd.DataFrame({"zone": ["NA", "EU"], "y": ["NA", "NA"]})
    assert_array_equal(model.decision_function(frame), written("--scores", "t.arff")["score b"][:2])
    assert model.score(frame) == 0.5


def test_scikit_learns_tools_take_a_classifier():
    X = messy()
    y, model = X.pop("y"), pickle.loads(pickle.dumps(trained("--target y")))
    check_is_fitted(model)
    assert is_classifier(model) and not hasattr(model, "predict_proba")
    assert model.feature_names_in_.tolist() == [name.strip() for name in X]
    assert repr(model).startswith("<PreparedModel: classification of 'y' by SVC(") and len(repr(model)) < 200
    assert metrics.get_scorer("roc_auc")(model, X, y) > 0.8
    assert metrics.get_scorer("accuracy")(model, X, y.astype(str)) == model.score(X, y)
    assert model.score(X, y.mask(y.index > 9)) == model.score(X, y, y.index <= 9) == model.score(X[:10], y[:10])
    assert permutation_importance(model, X, y, n_repeats=1, random_state=0).importances_mean.argmax() == 0
    assert metrics.RocCurveDisplay.from_estimator(model, X, y.astype(str)).roc_auc > 0.8
    with pytest.raises(ValueError, match="cannot be fitted again"):
        cross_val_score(model, X, y, cv=2)


def test_bad_input_is_named():
    frame = messy()
    model = trained("--target y")
    with pytest.raises(TypeError, match=r"a data frame with the columns 'Size', .*got ndarray"):
        model.predict(frame.to_numpy())
    with pytest.raises(ValueError, match="lacks: 'soil'"):
        model.predict(frame.drop(columns="soil"))
    with pytest.raises(ValueError, match=r"'depth' should hold numbers, but has 'deep' in row 1\. Give the column"):
        model.predict(frame[:2].assign(depth=[1, "deep"]))
    with pytest.raises(ValueError, match=r"reads two ways\. Give the column"):
        model.predict(frame[:1].assign(day="01/02/2021"))
    with pytest.raises(ValueError, match="Pass y"):
        model.score(frame.drop(columns="y"))
    with pytest.raises(ValueError, match="each of the 80 rows"):
        model.score(frame, [9])
    with pytest.raises(ValueError, match=r"Pass the whole of t\.csv"):
        wm.certify(model, frame[:50])
    with pytest.raises(ValueError, match="Drop these 80"):
        wm.diagnose(model, frame, [None] * COUNT)
    with pytest.raises(TypeError, match=r"pass model\.estimator"):
        wm.plot.decision_boundary(model, frame)
    with pytest.raises(TypeError, match="holds a LinearSVC"):
        wm.leave_one_out(trained("--target y --model linear"), frame, None)


@pytest.mark.parametrize("flags", ["--target y", "--target price", "--task one-class"])
def test_inspection_speaks_in_the_models_own_terms(flags):
    frame = messy()
    model = trained(flags)
    assert wm.certify(model, frame).optimal
    diagnosis, left_out = wm.diagnose(model, frame), wm.leave_one_out(model, frame, None)
    assert is_regressor(model) == (model.task == "regression") != hasattr(model, "decision_function")
    assert hasattr(model, "score") == (model.task != "one-class")
    features, target = model.transform(frame), model.target
    if model.task == "regression":
        prices = frame["price"].str.replace("[$,]", "", regex=True).astype(float)
        inner = wm.leave_one_out(model.estimator, features, target.encode(prices.to_numpy()))
        assert_allclose(left_out.predictions, target.centre + target.scale * inner.predictions)
        assert_allclose(diagnosis.residual, prices - model.predict(frame), atol=1e-6)
        assert model.score(frame) == metrics.r2_score(prices, model.predict(frame))
    else:
        labels, sides = (None, ("inlier", "outlier")) if target.name is None else (frame["y"].astype(str), ("10", "9"))
        assert_array_equal(abs(left_out.scores), abs(wm.leave_one_out(model.estimator, features, labels).scores))
        assert_array_equal(left_out.predictions, np.where(left_out.scores > 0, *sides))


def test_a_model_of_a_libsvm_file_takes_a_sparse_matrix():
    dump_svmlight_file(SPARSE, THREE, "t.txt")
    model = trained("", "t.txt")
    assert model.score(SPARSE, THREE) == np.mean(written(file="t.txt")["prediction"].astype(int) == THREE)
    assert wm.certify(model, SPARSE, THREE).optimal and not hasattr(model, "feature_names_in_")

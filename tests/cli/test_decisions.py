"""`--metric`, the threshold, `--group`, `--time`, `--weight` and the advice."""

import json
import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import cross_val_predict

import widemargin as wm
from widemargin._cli.app import main
from widemargin._cli.model_choice import choose
from widemargin._cli.train import _reader
from widemargin._prepare import advice, scoring, splitting
from widemargin._prepare.curves import Ranking
from widemargin._prepare.goal import Goal
from widemargin._prepare.model import Tuning
from widemargin._prepare.out_of_fold import meet_demand
from widemargin._prepare.structure import RowStructure

COUNT = 320


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        with pytest.raises(SystemExit) as end, warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert bool(end.value.code) == fails, err
        return err if fails else json.loads(out) if "--json" in line else out + err

    return run


@pytest.fixture
def rows(run):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, COUNT)).round(3)
    frame = pd.DataFrame({"a": a, "b": b, "who": [f"s{k % 40}" for k in range(COUNT)], "w": 1 + np.arange(COUNT) % 5})
    frame["day"] = (np.datetime64("2020-01-01") + np.arange(COUNT) // 4).astype(str)
    frame.assign(y=np.where(a + noise > 1, "yes", "no")).to_csv("two.csv", index=False)
    frame.assign(y=np.digitize(a + noise / 2, [-0.5, 0.5]) + 8).to_csv("three.csv", index=False)
    frame.assign(y=100 + 30 * a + 10 * noise).to_csv("amounts.csv", index=False)
    return pd.read_csv("two.csv")


TRAIN = "train two.csv --target y -o m.wm"
PLAIN = f"{TRAIN} --ignore who --ignore day --ignore w"
STRUCTURED = "--target y -o m.wm --group who --time day --weight w"


def test_every_metric_is_scikit_learns_with_the_files_weights(run, rows):
    run(f"train two.csv {STRUCTURED} --metric f1")
    model, is_yes, w = wm.load("m.wm"), rows.y == "yes", {"sample_weight": rows.w}
    said, scores = model.predict(rows[["a", "b"]]) == "yes", model.decision_function(rows)
    assert run("evaluate m.wm two.csv --json")["score"] == pytest.approx(metrics.f1_score(is_yes, said, **w))
    for name, expected in {
        "accuracy": metrics.accuracy_score(is_yes, said, **w),
        "balanced-accuracy": metrics.balanced_accuracy_score(is_yes, said, **w),
        "roc-auc": metrics.roc_auc_score(is_yes, scores, **w),
        "average-precision": metrics.average_precision_score(is_yes, scores, **w),
    }.items():
        assert run(f"evaluate m.wm two.csv --metric {name} --json")["score"] == pytest.approx(expected)
    assert wm.certify(model, rows, rows.y).optimal
    direct = wm.SVC().fit(model.transform(rows), rows.y, rows.w / rows.w.mean())
    np.testing.assert_allclose(scores, direct.decision_function(model.transform(rows)), atol=1e-2)

    run(f"train amounts.csv {STRUCTURED}")
    frame = pd.read_csv("amounts.csv")
    said = wm.load("m.wm").predict(frame)
    for name, of in {
        "r2": metrics.r2_score,
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
    }.items():
        assert run(f"evaluate m.wm amounts.csv --metric {name} --json")["score"] == pytest.approx(
            of(frame.y, said, **w)
        )


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_the_threshold_is_from_out_of_fold_scores_and_every_route_uses_it(run, rows, positive):
    facts = run(f"{PLAIN} --positive {positive.upper()} --min-recall 0.97 --json")
    model, sign = wm.load("m.wm"), 1 if positive == "yes" else -1
    folds = splitting.folds(COUNT, rows.y.to_numpy(str), 5, 0)
    held = sign * cross_val_predict(wm.SVC(), model.transform(rows), rows.y, cv=folds, method="decision_function")
    assert (held[rows.y == positive] >= facts["threshold"]).mean() == pytest.approx(facts["cv_recall"])
    assert facts["cv_recall"] >= 0.97
    said = model.predict(rows)
    assert ((said == positive) == (sign * model.decision_function(rows) >= facts["threshold"])).all()
    assert (said != model.estimator.predict(model.transform(rows))).any()
    assert [row["prediction"] for row in run("predict m.wm two.csv --json")["predictions"]] == said.tolist()
    assert run("evaluate m.wm two.csv --json")["score"] == model.score(rows) == (said == rows.y).mean()
    left = wm.leave_one_out(model, rows, rows.y)
    assert ((left.predictions == positive) == (sign * left.scores >= facts["threshold"])).all()
    assert sorted(left.suspects) == np.flatnonzero(left.predictions != rows.y).tolist()
    pytest.importorskip("onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(wm.to_onnx(model).SerializeToString())
    assert session.run(None, {name: rows[[name]].to_numpy() for name in "ab"})[0].tolist() == said.tolist()


def test_a_threshold_gives_up_no_recall_that_costs_no_precision():
    scores = np.arange(-9.5, 10)
    met = meet_demand(Goal(min_recall=0.5), Ranking.of(scores > 0, scores, np.ones(20)))
    assert (met.threshold, met.cv_recall, met.cv_precision) == (0, 1, 1)


@pytest.mark.parametrize(("flag", "first"), [("", "Recall"), ("--metric accuracy", "Accuracy")])
def test_a_threshold_leads_with_recall_unless_a_metric_is_named(run, rows, flag, first):
    assert re.search(r"(?m)^(\w+) .*held-out", run(f"{PLAIN} --positive yes --min-recall 0.8 {flag}"))[1] == first
    assert run("evaluate m.wm two.csv").startswith(first)
    assert run("evaluate m.wm two.csv --metric accuracy").startswith("Accuracy")
    run("report m.wm")
    assert re.search(r'(?s)id="scores".*?<dt>(.*?)</dt>', Path("m.html").read_text("utf-8"))[1] == first


def test_a_perfect_scores_interval_reaches_it():
    for count in range(1, 40):
        labels = np.full(count, "a", object)
        assert scoring._classification(labels, labels, ["a", "b"], np.linspace(1, 0.3, count))["interval"][1] == 1


def test_the_held_out_rows_have_no_part_in_the_threshold_that_scores_them(run, rows):
    flags = "--positive yes --min-precision 0.6 --json"
    first = run(f"{PLAIN} {flags}")["assessment"]["threshold"]
    rows.iloc[splitting.split(COUNT, rows.y.to_numpy(str), 0.25, 0)[0]].to_csv("two.csv", index=False)
    assert run(f"{PLAIN} {flags} --holdout 0")["threshold"] == first


@pytest.mark.parametrize(
    "flags",
    [
        "two.csv --tune --gamma 0.5 --metric roc-auc --probability --balanced --positive no --min-recall 0.9",
        "two.csv --model auto --probability --holdout 0 --positive yes --min-recall 0.8",
        "two.csv --model nu --tune --gamma 0.5 --metric f1 --test two.csv",
        "two.csv --model low-rank --rank 10 --positive yes --min-recall 0.8",
        "two.csv --model perceptron --set max_iter=3 --positive yes --min-recall 0.8",
        "two.csv --model kernel-perceptron --set max_iter=3 --tune --positive yes --min-recall 0.8",
        "three.csv --model linear --tune --metric average-precision --positive 10",
        "three.csv --tune --metric f1",
        "amounts.csv --tune --gamma 0.1 --metric mae",
        "amounts.csv --model linear --tune --metric rmse",
    ],
)
def test_the_flags_go_together(run, rows, flags):
    facts = run(f"train {flags} {STRUCTURED} --json")
    model = wm.load("m.wm")
    assert list(model.schema) == ["a", "b"]
    assert (facts["threshold"] is not None) == ("--min" in flags)
    assert hasattr(model, "predict_proba") == ("--probability" in flags)
    if metric := re.search(r"--metric (\S+)", flags):
        assert facts["metric"] == metric[1]
    if "amounts" in flags:  # in the target's units, where the noise is 10
        assert 6 < -facts["tuning"]["best_score"] < 20
        assert 20 < np.ptp(model.predict_interval(rows[:1], 0.8)) < 60


@pytest.mark.parametrize("file", ["two.csv", "three.csv"])
def test_probabilities_from_folds_of_groups_match_the_usual_where_groups_mean_nothing(run, rows, file):
    found = []
    for flag in ("--group", "--ignore"):
        run(f"train {file} --target y -o m.wm --ignore day --ignore w --probability --holdout 0 {flag} who")
        found.append(wm.load("m.wm").predict_proba(rows))
    assert 0 < np.abs(found[0] - found[1]).mean() < 0.03


def test_libsvm_text_takes_a_threshold_and_no_columns(run, rows):
    dump_svmlight_file(rows[["a", "b"]], np.where(rows.y == "yes", 1, -1), "rows.txt", zero_based=False)
    assert run("train rows.txt -o m.wm --positive +1 --min-recall 0.9 --json")["cv_recall"] >= 0.9
    assert "--group names a column" in run("train rows.txt -o m.wm --group 1", fails=True)


@pytest.mark.parametrize("flag", ["--group", "--time"])
def test_a_leak_through_the_subject_or_the_date_falls_to_chance(run, flag):
    random, key = np.random.default_rng(1), np.arange(160).repeat(5)
    frame = pd.DataFrame(random.normal(size=(160, 6))[key] + 0.01 * random.normal(size=(800, 6)), columns=[*"abcdef"])
    frame.assign(key=key, y=random.choice(["p", "q"], 160)[key]).to_csv("leak.csv", index=False)
    line = "train leak.csv --target y -o m.wm --gamma 3 --tune --json"
    leaky, fair = run(f"{line} --ignore key"), run(f"{line} {flag} key")
    assert min(leaky["score"], leaky["tuning"]["best_score"]) > 0.95
    assert max(fair["score"], fair["tuning"]["best_score"]) < 0.68


@pytest.mark.parametrize(("has_groups", "has_times"), [(True, False), (False, True), (True, True)])
@pytest.mark.parametrize("seed", range(4))
def test_no_group_or_time_is_on_both_sides(has_groups, has_times, seed):
    groups, times, labels = np.random.default_rng(seed).integers([30, 9, 3], size=(300, 3)).T
    structure = RowStructure(groups if has_groups else None, 1.0 * times if has_times else None)
    folds = structure.folds(300, labels, seed, "--tune")
    for train, test in [structure.hold_out(300, labels, 0.25, seed), *folds]:
        assert not has_groups or set(groups[train]).isdisjoint(groups[test])
        assert not has_times or times[train].max() < times[test].min()
    assert np.bincount(np.concatenate([test for _, test in folds])).max() == 1


@pytest.mark.parametrize(
    ("column", "cell", "flags", "message"),
    [
        ("who", "", "--group who", "--group 'who' has a gap on line 7"),
        ("day", "", "--time day", "--time 'day' has a gap on line 7"),
        ("day", "soon", "--time day", "'day'.*line 7"),
        ("w", "", "--weight w", "--weight 'w' has a gap on line 7"),
        ("w", "-2", "--weight w", "--weight 'w' has the negative weight -2 on line 7"),
        ("a", "1", "--group same", "--group 'same' has too few groups.*line 2"),
        ("a", "1", "--group y", "is the target"),
        ("a", "1", "--metric mae", "does not suit a classification"),
        ("a", "1", "--min-recall 0.8", "needs --positive"),
        ("a", "1", "--positive yes --min-recall 80", "is a share"),
        ("a", "1", "--positive maybe", "is no class of 'y'"),
        ("a", "1", "--positive yes --min-recall 1 --min-precision 0.9", r"best precision in cross-validation is \d"),
    ],
)
def test_bad_input_is_named(run, rows, column, cell, flags, message):
    rows = rows.astype(str).assign(same="x")
    rows.loc[5, column] = cell
    rows.to_csv("two.csv", index=False)
    assert re.search(message, run(f"{TRAIN} {flags}", fails=True))


@pytest.mark.parametrize(("goal", "flag"), [(Goal(weight="w"), "--weight"), (Goal(min_recall=0.8), "--min-recall 0.8")])
def test_rows_on_a_cluster_refuse_a_flag_by_name(goal, flag):
    with pytest.raises(ValueError, match=f"^{flag} needs all rows in one process"):
        _reader("a client", choose("linear"), False, goal)


def test_a_class_that_only_the_future_has_counts_as_wrong(run, rows):
    rows.loc[COUNT - 10 :, "y"] = "new"
    rows.to_csv("two.csv", index=False)
    facts = run(f"{TRAIN} --time day --json")
    assert facts["assessment"]["unseen_labels"] == [{"label": "new", "rows": 10}]
    assert facts["classes"] == ["new", "no", "yes"]


def test_a_column_that_gives_the_target_away_is_named(run, rows):
    rows.assign(**{"was paid": (rows.y == "yes") * (5 + rows.w)}).to_csv("leak.csv", index=False)
    [told] = [text for text in run("train leak.csv --target y -o m.wm --json")["advice"] if "alone" in text]
    assert told.endswith("try --ignore 'was paid'.")
    assert not any("alone" in text for text in run(f"{TRAIN} --json")["advice"])


def test_the_grids_edge_is_named_only_while_the_score_rises():
    def edges(scores):
        results = {
            "param_C": np.array([1.0, 4, 16]),
            "mean_test_score": np.array(scores),
            "std_test_score": np.full(3, 0.02),
        }
        return list(advice._grid_edges(Tuning({"C": 4.0 ** np.argmax(scores)}, max(scores), results, "f1", 5, 99)))

    assert edges([0.5, 0.6, 0.7])[0].endswith("try -C 64 in place of --tune.")
    assert edges([0.7, 0.6, 0.5])[0].endswith("try -C 0.25 in place of --tune.")
    assert edges([0.5, 0.7, 0.6]) == edges([0.5, 0.7, 0.701]) == []


def test_the_help_fits_80_columns(run):
    text = run("train --help")
    assert max(map(len, text.splitlines())) <= 80
    assert text.index("Common options") < text.index("--target") < text.index("--delimiter") < text.index("Examples")
    assert "--" not in text[text.index("Arguments") : text.index("Common options")], "an option is in no group"


def test_the_walk_through_goes_as_it_says(run):
    page = (Path(__file__).parents[2] / "docs/decision.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    first, second, third, _, _ = map(run, re.findall(r"^\$ widemargin (.*)", page, re.MULTILINE))
    assert re.search(r"patient +category", first)
    assert "try --positive yes --min-recall 0.8" in " ".join(second.split())
    accuracy, guessing = (float(re.search(rf"{words} ([\d.]+)%", second)[1]) for words in ("Accuracy", "would give"))
    assert abs(accuracy - guessing) < 4
    assert 70 < float(re.search(r"It finds ([\d.]+)%", third)[1]) < 92
    assert "Average precision" in Path("calls.html").read_text("utf-8")

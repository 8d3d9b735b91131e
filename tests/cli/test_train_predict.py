"""`widemargin train` and `predict`, run in this process on files as a user would have them."""

import io
import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from widemargin import AutoSVC, load, save
from widemargin._cli import new_files
from widemargin._cli.app import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        with pytest.raises(SystemExit) as exit, warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            main(line.split())
        out, err = capsys.readouterr()
        assert bool(exit.value.code) == fails, err
        return err if fails else json.loads(out) if "--json" in line else out + err

    return run


@pytest.fixture
def shop(run):
    rng, count = np.random.default_rng(0), 120
    size, colour = rng.normal(500, 100, count).round(1), rng.choice(["red", "green"], count)
    frame = pd.DataFrame(
        {
            "Order ID": [f"{k:05}" for k in range(count)],
            "Size": size,
            "Colour": colour,
            "Country": "NZ",
            "Code": np.where((size > 500) == (colour == "red"), "007", "1"),
        }
    )
    frame.to_csv("shop.csv", index=False)
    return frame


def written(path="out.csv"):
    return pd.read_csv(path, dtype=str)


def test_train_says_what_it_decided(run, shop):
    text = run("train shop.csv --target CODE -o m.wm")
    for words in (
        "classification of 'Code'",
        "--task regression",
        "--ignore",
        "30 held-out rows",
        "all 120",
        "optimal",
    ):
        assert words in text
    facts = run("train shop.csv --target 5 -o m.wm --json")
    assert [column["role"] for column in facts["columns"]] == ["ignored", "number", "category", "ignored"]
    assert facts["score"] > 0.8
    assert facts["certificate"]["optimal"]
    assert load("m.wm").rows.tolist() == list(range(2, 122))


def test_the_seed_is_fixed(run, shop):
    first, again, other = (
        run(f"train shop.csv --target size -o m.wm --json {flag}")["score"] for flag in ("", "", "--seed 1")
    )
    assert first == again != other


def test_predict_keeps_labels_and_ids_and_matches_columns_by_name(run, shop):
    run("train shop.csv --target code -o m.wm -C 100")
    run("predict m.wm shop.csv -o out.csv --keep order_id")
    assert written()["Order ID"].tolist() == shop["Order ID"].tolist()
    assert (written().prediction == shop.Code).mean() > 0.95
    pd.DataFrame({"COLOUR": " " + shop.Colour.str.upper(), "size": shop.Size}).to_csv("new.csv", sep=";", index=False)
    run("predict m.wm new.csv -o new.out.csv")
    assert written("new.out.csv").prediction.tolist() == written().prediction.tolist()


def test_chunks_do_not_change_the_output(run, shop, monkeypatch):
    run("train shop.csv --target code -o m.wm")
    lines = [f"predict m.wm shop.csv --scores --keep-all {flag}" for flag in ("", "--json")]
    whole = [run(line) for line in lines]
    monkeypatch.setattr(new_files, "_MOST_CHUNK_ROWS", 7)
    assert [run(line) for line in lines] == whole
    assert len(whole[1]["predictions"]) == whole[1]["rows"] == 120


def test_unseen_categories_are_noted_and_absent_columns_named(run, shop):
    run("train shop.csv --target code -o m.wm")
    Path("new.csv").write_text("size,colour\n500,blue\n,red\n")
    facts = run("predict m.wm new.csv --json")
    assert facts["rows"] == 2
    assert "'blue'" in facts["notes"][-1]
    Path("new.csv").write_text("size,shade\n500,blue\n")
    Path("out.csv").write_text("earlier")
    assert "needs 'Colour'" in run("predict m.wm new.csv -o out.csv", fails=True)
    assert Path("out.csv").read_text() == "earlier"


def test_a_file_of_no_rows_gets_no_predictions(run, shop):
    run("train shop.csv --target code -o m.wm")
    Path("new.csv").write_text("size,colour\n")
    assert run("predict m.wm new.csv --json")["predictions"] == []


@pytest.mark.parametrize("labels", [["9", "10"], ["9", "10", "11"]])
def test_scores_and_probabilities_are_under_the_right_class(run, labels):
    y = np.arange(90) % len(labels)
    pd.DataFrame({"x": y + np.linspace(0, 0.2, 90), "y": np.array(labels)[y]}).to_csv("a.csv", index=False)
    run("train a.csv --target y -o m.wm --probability")
    for row, label in zip(run("predict m.wm a.csv --scores --probabilities --json")["predictions"], y, strict=True):
        assert row["prediction"] == labels[label]
        assert row[f"probability {labels[label]}"] > 0.6
        assert (row["score 10"] > (0 if len(labels) == 2 else 1.5)) == (label == 1)


def test_regression_answers_in_the_targets_units(run):
    day = pd.date_range("2024-01-01", periods=140)
    sales = 1e6 + 3e5 * (day.day_of_week >= 5) + 100.5 * np.arange(140)
    pd.DataFrame({"day": day, "sales": sales}).to_csv("a.csv", index=False)
    facts = run("train a.csv --target sales -o m.wm -C 10 --json")
    assert (facts["task"], facts["columns"][0]["role"]) == ("regression", "date")
    run("predict m.wm a.csv -o out.csv")
    np.testing.assert_allclose(written().prediction.astype(float), sales, rtol=0.06)


def test_free_text_and_role_flags(run):
    rows = [f"{['good', 'bad'][k % 2]} film number {k},{k % 3},2024{1 + k % 9:02}15,{k % 2}" for k in range(60)]
    Path("a.csv").write_text("\n".join(["review,screen,shown,y", *rows, ""]))
    facts = run("train a.csv --target y -o m.wm --ignore SCREEN --ignore shown --json")
    assert (facts["columns"][0]["role"], facts["score"]) == ("text", 1)
    facts = run("train a.csv --target y -o m.wm --category screen --date shown --json")
    assert [column["role"] for column in facts["columns"]] == ["text", "category", "date"]
    assert run("predict m.wm a.csv --json")["rows"] == 60


def test_rows_without_a_target_are_left_out(run, shop):
    shop.loc[[0, 5], "Code"] = None
    shop.to_csv("shop.csv", index=False)
    assert "Left out 2 rows with no 'Code' (lines 2, 7)" in run("train shop.csv --target code -o m.wm")
    assert load("m.wm").rows[:5].tolist() == [3, 4, 5, 6, 8]


def test_tiny_files_and_classes_of_one_row(run, shop):
    Path("a.csv").write_text("x,y\n1.5,a\n2.5,b\n")
    assert "No score: 2 rows are too few" in run("train a.csv --target y -o m.wm")
    shop.loc[0, "Code"] = "99"
    shop.to_csv("shop.csv", index=False)
    assert "only one row, which can hardly be learnt: '99'" in run("train shop.csv --target code -o m.wm --tune")


@pytest.mark.parametrize(
    ("flags", "estimator"),
    [
        ("--target code --model LINEAR", "LinearSVC"),
        ("--target size --model linear", "LinearSVR"),
        ("--target code --model nu", "NuSVC"),
        ("--target code --model nusvr", "NuSVR"),
        ("--target code --model perceptron", "Perceptron"),
        ("--target code --model KernelPerceptron", "KernelPerceptron"),
        ("--model one-class", "OneClassSVM"),
    ],
)
def test_every_estimator(run, shop, flags, estimator):
    assert f"Model: {estimator}(" in run(f"train shop.csv -o m.wm {flags}")
    assert run("predict m.wm shop.csv --json")["rows"] == 120


def test_one_class_flags_the_far_row(run):
    pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"]).to_csv("a.csv", index=False)
    run("train a.csv --model one-class --gamma 0.1 -o m.wm")
    Path("new.csv").write_text("a,b\n0,0\n9,9\n")
    assert run("predict m.wm new.csv").split() == ["prediction", "inlier", "outlier"]


def test_parameters_reach_the_estimator(run, shop):
    run('train shop.csv --target code -o m.wm --kernel POLY --set Degree=2 --set c=3 --set class_weight={"7":2}')
    expected = {"kernel": "poly", "degree": 2, "C": 3, "class_weight": {"007": 2}}
    assert load("m.wm").estimator.get_params().items() >= expected.items()


@pytest.mark.parametrize(
    ("flags", "searched"),
    [
        ("--target code", {"C", "gamma"}),
        ("--target code --kernel linear --balanced", {"C"}),
        ("--target code --gamma scale", {"C"}),
        ("--target code --model linear", {"C"}),
        ("--target code --model nu --gamma 1", {"nu"}),
        ("--target size -C 2", {"C", "gamma"}),
    ],
)
def test_tuning_sees_no_held_out_row_and_sets_the_final_model(run, shop, flags, searched):
    facts = run(f"train shop.csv -o m.wm --tune --json {flags}")
    best = facts["tuning"]["best_params"]
    assert (set(best), facts["tuning"]["rows"]) == (searched, 90)
    assert facts["parameters"].items() >= best.items()
    assert "-C 2" not in flags or best["C"] == 2
    assert load("m.wm").tuning.best_params_ == best


@pytest.mark.parametrize("flags", ["--tune -C 2", "--tune --model linear", "--model auto"])
def test_a_tuned_regression_keeps_intervals_in_the_targets_units(run, flags):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.uniform(0, 10, 2400)})
    frame["price"] = 5e4 + 900 * frame["size"] + rng.normal(0, 300, 2400)
    frame[:400].to_csv("prices.csv", index=False)
    run(f"train prices.csv --target price -o m.wm {flags}")
    low, high = load("m.wm").predict_interval(frame[400:], 0.8).T
    assert frame["price"][400:].between(low, high).mean() == pytest.approx(0.8, abs=0.06)


def test_a_test_file_replaces_the_held_out_rows(run, shop):
    shop[:40].rename(columns=str.upper).to_csv("test.csv", index=False)
    facts = run("train shop.csv --target code -o m.wm --test test.csv --json")
    assert (facts["assessment"]["rows"], facts["scored_on"]) == (40, "rows of the test file")


def test_a_headerless_file_may_lack_its_target(run, shop):
    shop[["Code", "Size", "Colour"]].to_csv("a.csv", header=False, index=False)
    shop[["Size", "Colour"]].to_csv("b.csv", header=False, index=False)
    run("train a.csv --no-header --target 1 -o m.wm")
    with_target, without = (run(f"predict m.wm {name} --json")["predictions"] for name in ("a.csv", "b.csv"))
    assert with_target == without
    assert len(without) == 120


def test_libsvm_text_stays_sparse(run):
    Path("a.txt").write_text("".join(f"{'+-'[k % 2]}1 {1 + k % 2}:5 {1000 * k + 7}:1\n" for k in range(60)))
    assert "kept sparse" in run("train a.txt -o m.wm")
    Path("b.txt").write_text("0 1:5\n0 2:5 999999:1\n")
    assert [row["prediction"] for row in run("predict m.wm b.txt --json")["predictions"]] == ["1", "-1"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train shop.csv -o m.wm", "--target"),
        ("train shop.csv --target cod -o m.wm", "Did you mean 'Code'"),
        ("train shop.csv --target code -o ./shop.csv", "overwrite"),
        ("train absent.csv --target code -o nowhere/m.wm", "cannot be written"),
        ("train shop.csv --target code -o .", "is a folder"),
        ("train shop.csv --target country -o m.wm", "only one class"),
        ("train shop.csv --target colour --task regression -o m.wm", "Colour"),
        ("train shop.csv --target code -o m.wm --model forest", "kernel-perceptron"),
        ("train shop.csv --target code -o m.wm --model svr --task classification", "does regression"),
        ("train shop.csv --target code -o m.wm --set gama=1", "Did you mean gamma"),
        ("train shop.csv --target code -o m.wm -C -1", "'C' parameter"),
        ("train shop.csv --target code -o m.wm --model perceptron --tune", "nothing to search"),
        ("train shop.csv --target code -o m.wm --ignore size --ignore colour", "No column is left"),
        ("train shop.csv --target code -o m.wm --ignore code", "is the target"),
        ("train shop.csv --target code -o m.wm --holdout 25", "--holdout"),
    ],
)
def test_mistakes_get_one_message_and_lose_nothing(run, shop, line, words):
    before = Path("shop.csv").read_bytes()
    assert words in run(line, fails=True)
    assert [path.name for path in Path().iterdir()] == ["shop.csv"]
    assert Path("shop.csv").read_bytes() == before


def test_users_text_cannot_drive_the_terminal(run, shop):
    shop.rename(columns={"Size": "Si\x1b[2Jze"}).replace({"007": "a\x1b[2J"}).to_csv("a.csv", index=False)
    text = run("train a.csv --target code -o m.wm")
    assert "\x1b" not in text
    assert "a\\x1b[2J" in text


def test_progress_shows_on_a_terminal(run, shop, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        assert run("train shop.csv --target code -o m.wm --json")["rows"] == 120
    assert "Fitting 120 rows" in terminal.getvalue()


def test_help_loads_no_numpy():
    line = [sys.executable, "-X", "importtime", "-m", "widemargin", "train", "--help"]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert "numpy" not in result.stderr


@pytest.mark.parametrize("kernel", ["chi2", "tanimoto"])
def test_a_kernel_for_counts_gets_numbers_in_the_unit_range(run, shop, kernel):
    shop.assign(Day=pd.date_range("2020-01-01", periods=len(shop), freq="5D")).to_csv("shop.csv", index=False)
    run(f"train shop.csv --target Code --kernel {kernel} --tune -o model.wm")
    model, rows = load("model.wm"), pd.read_csv("shop.csv", parse_dates=["Day"])
    X, sizes = model.transform(rows), rows["Size"]
    assert (X.min(axis=0) == 0).all() and (X.max(axis=0) == 1).all()
    np.testing.assert_allclose(X[:, 0], (sizes - sizes.min()) / (sizes.max() - sizes.min()), atol=1e-12)
    assert model.transform(rows[:2].assign(Size=[-1e6, 1e6]))[:, 0].tolist() == [0, 1]
    assert ("gamma" in model.tuning.best_params_) == (kernel == "chi2")


def test_a_sparse_file_with_negative_values_suits_chi2(run):
    Path("rows.txt").write_text("".join(f"{k % 2} {1 + k % 2}:{k - 9} {3 + k % 11}:2\n" for k in range(40)))
    Path("new.txt").write_text("0 1:-99 3:-5\n1 2:99\n")
    assert "scaled to [0, 1]" in run("train rows.txt --kernel chi2 -o model.wm")
    vectors = load("model.wm").estimator.support_vectors_
    assert (vectors.min(), vectors.max()) == (0, 1)
    run("predict model.wm new.txt -o predicted.csv")
    assert len(pd.read_csv("predicted.csv")) == 2


def test_the_auto_model_trains_and_serves_every_command(run, shop):
    text = run("train shop.csv --target Code --model auto --probability -o m.wm")
    assert "AutoSVC" in text and "Laplacian(gamma=" in text and "optimal" in text
    run("predict m.wm shop.csv --probabilities --scores -o out.csv")
    assert (written()["prediction"] == shop["Code"]).mean() > 0.95
    assert run("evaluate m.wm shop.csv --json")["score"] > 0.95
    assert "training row" in run("explain m.wm shop.csv --row 2").lower()
    run("report m.wm shop.csv -o m.html")
    assert run("train shop.csv --target Size --model auto -o r.wm --json")["estimator"] == "AutoSVR"
    assert "tunes itself" in run("train shop.csv --target Code --model auto --tune -o m.wm", fails=True)


def test_an_auto_model_from_python_takes_a_file_of_categories(run, shop):
    save(AutoSVC(random_state=0).fit(shop.drop(columns="Code"), shop["Code"].map({"007": "a", "1": "b"})), "m.wm")
    shop.assign(Code=shop["Code"].map({"007": "a", "1": "b"})).to_csv("shop.csv", index=False)
    assert run("evaluate m.wm shop.csv --json")["score"] > 0.95
    run("report m.wm --data shop.csv -o m.html")
    assert "Colour" in Path("m.html").read_text("utf-8")

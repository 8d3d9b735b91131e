"""`predict --coverage`, and the columns and the layout of `explain`."""

import unicodedata
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report_runs import birds, run  # noqa: F401

from widemargin import AutoSVC, load, save

# ruff: noqa: F811

ENDS = ["prediction low", "prediction high"]


def test_coverage_adds_the_models_intervals_in_every_format(run):
    run("train birds.csv --target mass --tune -o m.wm")
    new = pd.read_csv("new.csv")
    expected = load("m.wm").predict_interval(new, 0.8)
    assert 0.6 < new.mass.between(*expected.T).mean() < 1
    for name, read in {"p.csv": pd.read_csv, "p.xlsx": pd.read_excel, "p.parquet": pd.read_parquet}.items():
        run(f"predict m.wm new.csv --coverage 0.8 -o {name}")
        np.testing.assert_allclose(read(name)[ENDS], expected)
    printed = run("predict m.wm new.csv --coverage 0.8 --json").facts["predictions"]
    np.testing.assert_allclose(pd.DataFrame(printed)[ENDS], expected)

    new.assign(**{"prediction low": "mine"}).to_csv("clash.csv", index=False)
    first = run("predict m.wm clash.csv --coverage 0.8 --keep-all --json").facts["predictions"][0]
    assert (first["prediction low"], first["prediction low (2)"]) == ("mine", pytest.approx(expected[0, 0]))
    new[:0].to_csv("empty.csv", index=False)
    assert run("predict m.wm empty.csv --coverage 0.8").out == "prediction,prediction low,prediction high\n"


@pytest.mark.parametrize(
    ("flags", "coverage", "words"),
    [
        ("kind", 0.9, "for a regression"),
        ("mass", 0.9, "--tune"),
        ("mass --model linear --tune", 0.999, "at least 999"),
        ("mass --model linear --tune", 90, "below 1"),
    ],
)
def test_coverage_is_refused_before_the_file_is_read(run, flags, coverage, words):
    run(f"train birds.csv --target {flags} -o m.wm")
    error = run(f"predict m.wm absent.csv --coverage {coverage} -o p.csv", status=1).err
    assert words in error and "--coverage" in error and not Path("p.csv").exists()


def test_a_kernel_models_columns_are_shapley_values(run):
    table = birds(60, 0).drop(columns="kind")
    table.to_csv("few.csv", index=False)
    run("train few.csv --target mass -o m.wm")
    (found,) = run("explain m.wm new.csv --row 2 --data few.csv --json").facts["explanations"]
    model, row, expected = load("m.wm"), pd.read_csv("new.csv").iloc[0], dict.fromkeys(["wing", "bill", "coast"], 0.0)
    for order in permutations(expected):
        means = [model.predict(table.assign(**row[list(order[:count])])).mean() for count in range(4)]
        for name, step in zip(order, np.diff(means), strict=True):
            expected[name] += step / 6
    assert found["base_score"] == pytest.approx(means[0])
    assert {column["name"]: column["contribution"] for column in found["columns"]} == pytest.approx(expected)
    last = run("explain m.wm new.csv --row 2 --data few.csv").out.splitlines()[-2]
    assert "base score" in last and f"{means[0]:,.1f}" in last


def test_the_background_is_the_same_hundred_rows_each_time(run):
    run("train birds.csv --target mass -o m.wm")
    first, second = (run(f"explain m.wm new.csv --row {row} --data birds.csv --json").facts for row in (2, 3))
    rows = pd.read_csv("birds.csv").iloc[np.random.default_rng(0).permutation(120)[:100]]
    for facts in (first, second):
        assert facts["explanations"][0]["base_score"] == pytest.approx(load("m.wm").predict(rows).mean())


def test_data_leaves_a_linear_models_columns_as_they_are(run):
    run("train birds.csv --target kind --model linear -o m.wm")
    plain, given = (run(f"explain m.wm new.csv --json {more}").facts for more in ("", "--data birds.csv"))
    for one, other in zip(plain["explanations"], given["explanations"], strict=True):
        assert one["columns"] == other["columns"] and other["base_score"] == other["intercept"]


def test_a_kernel_with_no_exact_form_is_explained_by_its_rows(run):
    run("train birds.csv --target kind --kernel poly -o m.wm")
    said = run("explain m.wm new.csv --data birds.csv --json")
    first = said.facts["explanations"][0]
    assert first["columns"] is first["base_score"] is None and first["training_rows"][0]["cells"]
    assert "no exact Shapley values" in said.err and "background" not in said.err


def test_a_model_too_wide_to_split_by_column_is_explained_by_its_rows(run, monkeypatch):
    monkeypatch.setattr("widemargin._prepare.explanations._MOST_SHAPLEY_WORK", 10)
    run("train birds.csv --target kind -o m.wm")
    said = run("explain m.wm new.csv --data birds.csv --json")
    first = said.facts["explanations"][0]
    assert first["columns"] is None and first["training_rows"] and "too long" in said.err


def test_an_auto_estimator_from_python_names_its_tables_columns(run):
    table = pd.read_csv("birds.csv")
    save(AutoSVC().fit(table.drop(columns="kind"), table.kind), "m.wm")
    first = run("explain m.wm new.csv --data birds.csv --json").facts["explanations"][0]
    assert {column["name"] for column in first["columns"]} <= set(table)
    assert first["base_score"] + sum(each["contribution"] for each in first["columns"]) == pytest.approx(first["score"])
    assert {column["name"] for column in run("report m.wm --json").facts["influential_columns"]} <= set(table)


@pytest.mark.parametrize("flags", ["", "--model linear"])
def test_the_text_fits_the_terminal(run, monkeypatch, flags):
    table = birds(60, 0)
    table["kind"] += "鳥" * 50 + "\x1b[2J"
    table["note"] = [f"{'海' * 30} seen\tnear the w{k % 7} and the v{k % 11} at dawn" for k in range(60)]
    table.rename(columns=lambda name: name + "名" * 45).to_csv("wide.csv", index=False)
    run(f"train wide.csv --target 1 {flags} -o m.wm")
    for width, more in [(80, ""), (80, "--data wide.csv"), (45, "--data wide.csv"), (150, "--data wide.csv")]:
        monkeypatch.setenv("COLUMNS", str(width))
        lines = run(f"explain m.wm wide.csv {more}").out.splitlines()
        widths = [sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in line) for line in lines]
        assert width - 5 < max(widths) <= width and all(map(str.isprintable, lines))

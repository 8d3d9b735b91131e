"""Durations, short years and escapes, from training to prediction."""

from datetime import timedelta
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from report_runs import run  # noqa: F401

from widemargin._tables.reader import read_table
from widemargin._tables.writer import write_table

DURATIONS = [timedelta(minutes=47 * k) for k in range(1, 41)]


def write_sheet(name, values, targets, form="[h]:mm"):
    book = openpyxl.Workbook()
    for row in [("spent", "y"), *zip(values, targets, strict=True)]:
        book.active.append(row)
    for cell in book.active["A"][1:]:
        cell.number_format = form
    book.save(name)


@pytest.mark.parametrize(("form", "shown"), [("[h]:mm", "31:20"), ("[mm]", "1880")])
def test_durations_are_learnt_as_seconds_and_copied_as_shown(run, form, shown):  # noqa: F811
    write_sheet("a.xlsx", DURATIONS, range(40), form)
    assert read_table("a.xlsx").frame["spent"].tolist() == [each.total_seconds() for each in DURATIONS]
    run("train a.xlsx --target y --model linear -o m.wm")
    assert run("evaluate m.wm a.xlsx --json").facts["score"] > 0.99
    assert run("predict m.wm a.xlsx --keep spent").out.split()[-1].startswith(shown + ",")
    Path("b.csv").write_text("spent\n1880\n")
    assert "warning: 'spent': the training file has durations" in run("predict m.wm b.csv").err


def test_durations_as_classes_are_spelt_as_shown(run):  # noqa: F811
    write_sheet("a.xlsx", [DURATIONS[0], DURATIONS[-1]] * 20, "ab" * 20)
    run("train a.xlsx --target spent -o m.wm")
    assert run("predict m.wm a.xlsx").out.split()[1:3] == ["0:47", "31:20"]
    assert run("evaluate m.wm a.xlsx --json").facts["score"] == 1


def test_a_model_that_learnt_durations_as_python_prints_them_still_knows_them(run):  # noqa: F811
    values = [DURATIONS[0], DURATIONS[-1]] * 20
    write_sheet("printed.xlsx", map(str, values), "ab" * 20, "@")
    write_sheet("a.xlsx", values, "ab" * 20)
    run("train printed.xlsx --target y -o m.wm")
    assert run("predict m.wm a.xlsx").out.split()[1:] == list("ab" * 20)


def test_short_years_far_from_the_training_dates_get_a_warning(run):  # noqa: F811
    Path("a.csv").write_text("born;y\n" + "".join(f"15/03/{year};{year}.5\n" for year in range(70, 100)))
    Path("far.csv").write_text("born\n15/03/65\n")
    Path("near.csv").write_text("born\n15/03/05\n15/03/1900\n")
    run("train a.csv --target y -o m.wm")
    assert "warning: 'born': two-digit years" in run("predict m.wm far.csv --json").err
    assert "warning" not in run("predict m.wm near.csv").err
    assert run("explain m.wm a.csv --data a.csv").err.count("two-digit years") == 1


def test_train_prints_a_doubtful_guess_as_a_warning(run):  # noqa: F811
    Path("a.csv").write_text("count,y\n" + "".join(f"{1000 + 17 * k},{k / 7},{'ab'[k % 2]}\n" for k in range(20)))
    found = run("train a.csv --target y -o m.wm")
    assert "warning: Line 1 is one name short" in found.err and "one name short" not in found.out


def test_text_that_looks_like_an_escape_survives_a_workbook(tmp_path):
    cells = ["_x0041_", "a_x005F_x000D_b"]
    write_table(tmp_path / "a.xlsx", pd.DataFrame({"code": cells}))
    assert read_table(tmp_path / "a.xlsx").frame["code"].tolist() == cells

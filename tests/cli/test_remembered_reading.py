"""A command that applies a model reads a file as training did, and warns where it knows little of a column."""

import io
import sys
from pathlib import Path

import pandas as pd
import pytest
from report_runs import run  # noqa: F401

TOWNS = {"Тула": "A", "Омск": "B", "Сочи": "A", "Орёл": "B"}
ZONES = list(TOWNS.values()) * 10
TABLE = "town,zone\n" + "".join(f"{town},{zone}\n" for town, zone in TOWNS.items()) * 10
COMMANDS = ["predict", "evaluate", "explain", "report"]


@pytest.fixture
def predict(run):  # noqa: F811
    """Trains on one content and predicts another, by default the same."""

    def both(trained, flags="", new=None, new_flags="", status=0):
        for name, content in {"a": trained, "b": trained if new is None else new}.items():
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        run(f"train a --target zone -o m.wm {flags}")
        found = run(f"predict m.wm b {new_flags}", status=status)
        return found.out.split()[1:], found.err

    return both


def test_every_command_remembers_the_encoding(run, predict):  # noqa: F811
    assert predict(TABLE.encode("cp1251"), "--encoding cp1251")[0] == ZONES
    assert run("evaluate m.wm b --json").facts["score"] == 1
    explained = run("explain m.wm b --data a --json").facts["explanations"]
    assert explained[0]["cells"]["town"] == "Тула"
    run("report m.wm b")
    assert "Омск" in Path("m.html").read_text("utf-8").title()


@pytest.mark.parametrize("trained", ["cp1251", "koi8-r", "shift_jis", "utf-16-le", "iso2022_jp", "utf-8"])
def test_a_file_that_shows_its_encoding_is_read_by_it(run, predict, trained):  # noqa: F811
    assert predict(TABLE.encode(trained), f"--encoding {trained}")[0] == ZONES
    for own in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        Path("b").write_bytes(TABLE.encode(own))
        assert run("predict m.wm b").out.split()[1:] == ZONES


def test_text_is_not_taken_for_utf8_by_its_start(predict):
    new = "town,pad\n" + f"x,{'y' * 100_000}\n" * 45 + TABLE.partition("\n")[2]
    assert predict(TABLE.encode("cp1251"), "--encoding cp1251", new.encode("cp1251"))[0][-2:] == ["A", "B"]


def test_a_flag_overrides_the_remembered_encoding(predict):
    assert predict(TABLE.encode("cp1251"), "--encoding cp1251", TABLE.encode("cp866"), "--encoding cp866")[0] == ZONES


def test_a_test_file_may_be_utf8(run):  # noqa: F811
    Path("a").write_bytes(TABLE.encode("cp1251"))
    Path("b").write_bytes(TABLE.encode())
    for test in "ab":
        assert run(f"train a --target zone --encoding cp1251 --test {test} -o m.wm --json").facts["score"] == 1


INCHES = "size,zone\n" + '"5" pipe,A\n"6" pipe,B\n' * 20


def test_no_quotes_is_remembered(predict):
    predictions, notes = predict(INCHES, "--no-quotes")
    assert predictions == ZONES and "--no-quotes" in notes


@pytest.mark.parametrize(("header", "flags"), [('"size","zone"', ""), ("size,zone", "--format csv")])
def test_a_quoted_file_follows_one_without_quotes(predict, header, flags):
    new = header + "\n" + '"""5"" pipe",A\n"""6"" pipe",B\n' * 20
    assert predict(INCHES, "--no-quotes", new, flags)[0] == ZONES


@pytest.mark.parametrize("delimiter", ":,\t")
def test_the_delimiter_is_remembered_where_it_fits(run, predict, monkeypatch, delimiter):  # noqa: F811
    new = TABLE.replace(",", delimiter)
    assert predict(TABLE.replace(",", ":"), "--delimiter :", new)[0] == ZONES
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(new.encode())))
    assert run("predict m.wm -").out.split()[1:] == ZONES


def test_failures_keep_their_cause(run, predict, monkeypatch):  # noqa: F811
    trained = TABLE.replace(",", ":")
    assert "needs 'town'" in predict(trained, "--delimiter :", "city,zone\nx,A\n", status=1)[1]
    ragged = trained + "x:A:1\nx:A\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(ragged.encode())))
    error = run("predict m.wm -", status=1).err
    assert "standard input: line 42 has 3 cells" in error.lower() and "--delimiter ':'" in error


def test_the_sheet_is_remembered_where_there_is_one(predict):
    table = pd.read_csv(io.StringIO(TABLE))
    with pd.ExcelWriter(both := io.BytesIO(), engine="openpyxl") as book:
        table[::-1].to_excel(book, sheet_name="old", index=False)
        table.to_excel(book, sheet_name="new", index=False)
    table.to_excel(one := io.BytesIO(), index=False)
    for new in (both.getvalue(), one.getvalue(), TABLE):
        assert predict(both.getvalue(), "--sheet new", new)[0] == ZONES


def test_short_rows_are_padded_as_in_training(predict):
    assert predict(TABLE.replace("zone", "zone,remark"), "--pad-rows")[0] == ZONES


def test_lines_are_skipped_only_where_they_are_no_data(predict):
    rows = "".join(f"{k / 7 + 9 * (zone == 'B')},{zone}\n" for k, zone in enumerate(ZONES))
    trained = "mass,zone\nkg,code\n" + rows
    assert predict(trained, "--skip-line 2")[0] == ZONES
    assert predict(trained, "--skip-line 2", "mass,zone\n" + rows)[0] == ZONES


REVIEWS = "review,zone\n" + "".join(f"очень {'тёплый' if k % 2 else 'плохой'} дом {k},{k % 2}\n" for k in range(40))


@pytest.mark.parametrize("command", [*COMMANDS, "predict --json"])
@pytest.mark.parametrize(("table", "warning"), [(TABLE, "categories of 'town'"), (REVIEWS, "words of 'review'")])
def test_a_mostly_unseen_column_is_warned_of(run, predict, command, table, warning):  # noqa: F811
    assert "warning" not in predict(table)[1]
    Path("b").write_bytes(table.encode("cp1251"))
    assert f"warning: Most {warning} are unseen" in run(f"{command} m.wm b --encoding koi8-r").err


def test_unseen_categories_count_by_rows_and_by_kinds(run, predict):  # noqa: F811
    notes = predict(TABLE, new=TABLE + "Псков,A\n")[1]
    assert "warning" not in notes and "'Псков', in 1 row" in notes
    assert "warning: Most" in predict(TABLE, new=TABLE + "a,A\nb,A\nc,A\nd,A\ne,A\n")[1]
    Path("b").write_text("town,zone\nx,A\ny,B\n")
    assert "warning: Most" in run("train a --target zone --test b -o m.wm").err

"""A workbook's cells are read as a spreadsheet shows them, and a formula only if it was computed."""

import zipfile
from datetime import timedelta

import openpyxl
import pytest

from widemargin._tables.reader import read_table

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"


@pytest.fixture
def read(tmp_path):
    """Reads a sheet whose column "b" holds the values, after replacing pieces of the workbook's XML."""

    def column(values, form="General", replaced=(), members=()):
        book = openpyxl.Workbook()
        book.active.append(["a", "b"])
        for row, value in enumerate(values, 2):
            book.active.append([row + 0.5, value])
            book.active.cell(row, 2).number_format = form
        book.save(tmp_path / "plain.xlsx")
        with zipfile.ZipFile(tmp_path / "plain.xlsx") as plain, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as changed:
            texts = {name: plain.read(name).decode().replace("<v/>", "<v />") for name in plain.namelist()}
            for name, text in (texts | dict(members)).items():
                for old, new in replaced:
                    text = text.replace(old, new)
                changed.writestr(name, text.replace("<v></v>", "<v />"))
        return read_table(tmp_path / "t.xlsx")

    return column


@pytest.mark.parametrize("stored", ["<v />", "", "<v>0</v>"])
@pytest.mark.parametrize("before", [3, 700])
def test_an_uncomputed_formula_is_refused_wherever_it_is(read, before, stored):
    with pytest.raises(ValueError, match=f"line {before + 2} has a formula with no stored result, in B{before + 2}"):
        read([1] * before + ["=A2+1", "=A3+1", 1], replaced=[("<v />", stored)])


def test_computed_formulas_are_read(read):
    results = [("A2</f><v />", "A2</f><v>0</v>"), ("A3</f><v />", "A3</f><v>7</v>")]
    assert read(["=A2", "=A3"], replaced=results).frame["b"].tolist() == [0, 7]
    assert read(["=A2", 1], replaced=[*results, ('fullCalcOnLoad="1"', "")]).frame["b"].tolist() == [0, 1]
    empty = read([1, 2, '=""'], replaced=[('<c r="B4"', '<c t="str" r="B4"')])
    assert empty.frame["b"].isna().tolist() == [False, False, True]


ESCAPED = {
    "one_x000D_\ntwo": "one\ntwo",
    "yes_x000D_": "yes",
    "a_x0009_b": "a\tb",
    "_xD83D__xDE00_": "\U0001f600",
    "a_x005F_x000D_b": "a_x000D_b",
    "max_x_1": "max_x_1",
}


def test_escapes_in_text_are_undone(read):
    assert read(ESCAPED).frame["b"].tolist() == list(ESCAPED.values())


def test_escapes_in_shared_strings_are_undone(read):
    strings = "".join(f"<si><t>{text}</t></si>" for text in ESCAPED)
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    replaced = [("<Default ", f'<Override PartName="/xl/s.xml" ContentType="{kind}"/><Default ')]
    replaced += [(f't="n"><v>{900 + k}<', f't="s"><v>{k}<') for k in range(len(ESCAPED))]
    members = {"xl/s.xml": f'<sst xmlns="{MAIN}">{strings}</sst>'}
    table = read(range(900, 900 + len(ESCAPED)), replaced=replaced, members=members)
    assert table.frame["b"].tolist() == list(ESCAPED.values())


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        (timedelta(hours=26, minutes=30), "[h]:mm:ss", "26:30:00"),
        (timedelta(hours=2, minutes=5), "[hh]:mm;@", "02:05"),
        (timedelta(hours=-1, minutes=-30), "[h]:mm", "-1:30"),
        (timedelta(hours=2, seconds=7), "[mm]:ss", "120:07"),
        (timedelta(seconds=59.96), "[h]:mm:ss.0", "0:01:00.0"),
        (timedelta(minutes=5, seconds=30.25), "mm:ss.00", "05:30.25"),
        (timedelta(seconds=4000), "[ss]", "4000"),
        (5, "00", "05"),
        (-5, "00", "-05"),
        (5.25, "00", "5.25"),
        (501, "00000", "00501"),
        (501, "00000_);@", "00501"),
        (5011234, "00000\\-0000", "00501-1234"),
    ],
)
def test_a_cell_is_read_as_it_is_shown(read, value, form, shown):
    assert list(read([value, value], form).cells["b"]) == [shown] * 2


def test_two_places_are_a_number_and_more_a_code(read):
    assert read([5, 12, 30], "00").frame["b"].tolist() == [5, 12, 30]
    whole_float = read([501, 12345], "00000", replaced=[(">501<", ">501.0<")])
    assert whole_float.frame["b"].tolist() == ["00501", "12345"]

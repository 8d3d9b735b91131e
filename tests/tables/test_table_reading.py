"""Tables as people save them give the clean file's values, or a message that names the cause and the flag."""

import bz2
import datetime
import gzip
import io
import lzma
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from widemargin._tables import block as table_block
from widemargin._tables.options import TableOptions
from widemargin._tables.reader import read_table, stream_table

CLEAN = "name,mass,seen,count\nZoë,1234.5,2024-01-31,3\nAl,-0.25,2024-02-01,\nBo Li,7,2023-12-25,5\n"
EXPECTED = pd.DataFrame(
    {
        "name": pd.Series(["Zoë", "Al", "Bo Li"], dtype=object),
        "mass": [1234.5, -0.25, 7],
        "seen": np.array(["2024-01-31", "2024-02-01", "2023-12-25"], "datetime64[us]"),
        "count": [3, np.nan, 5],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(content, schema=None, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table", TableOptions(**options), schema)

    return read


def with_dates(*dates):
    return CLEAN.replace("2024-01-31", dates[0]).replace("2024-02-01", dates[1]).replace("2023-12-25", dates[2])


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


SHEET = [
    ["name", "mass", "seen", "count"],
    ["Zoë", 1234.5, datetime.date(2024, 1, 31), 3],
    ["Al", -0.25, datetime.date(2024, 2, 1)],
    ["Bo Li", 7, datetime.date(2023, 12, 25), 5],
]
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace(".25", ",25"),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed letters": CLEAN.replace("ë", "e\u0308"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "title": "Field notes 2024,,,\nExported:,Monday,,\n\n" + CLEAN,
    "footer": CLEAN + "Total,1241.25,,8\n\nSource: the survey\n",
    "repeated header": CLEAN.replace("Bo Li", "name,mass,seen,count\nBo Li"),
    "NA": CLEAN.replace("01,\n", "01,NA\n"),
    "question mark": CLEAN.replace("01,\n", "01, ?\n"),
    "dash": CLEAN.replace("01,\n", "01,-\n"),
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
    "typeset minus": CLEAN.replace("-0.25", "\u22120.25"),
    "day first": with_dates("31/01/2024", "01/02/2024", "25/12/2023"),
    "month first": with_dates("1/31/24", "2/1/24", "12/25/23"),
    "dotted": with_dates("31.1.2024", "1.2.2024", "25.12.2023"),
    "month names": with_dates("31 JAN 2024", '"Feb 1st, 2024"', "25-Dez-2023"),
    "zones": with_dates("2024-01-31T00:00:00Z", "2024-02-01 01:00+01:00", "2023-12-25 12:00 AM"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(a=CLEAN),
    "xlsx": workbook(About=[["Birds of 2024"]], Data=[["A title"], [], *SHEET]),
    "parquet": EXPECTED.to_parquet(),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_values(read, way):
    table = read(SAVED[way])
    assert_frame_equal(table.frame, EXPECTED)
    assert list(table.kinds.values()) == ["text", "number", "date", "number"]


@pytest.mark.parametrize("way", ["clean", "gzip", "xlsx", "parquet"])
def test_a_pipe_is_read_like_a_file(monkeypatch, way):
    content = SAVED[way]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode() if way == "clean" else content)))
    assert_frame_equal(read_table("-").frame, EXPECTED)


def test_rows_keep_their_lines_and_their_spelling(read):
    table = read('Notes\n\nid,text\n007,"two\nlines"\n\n012,NA\n')
    assert table.lines.tolist() == [4, 7]
    assert table.frame.to_numpy().tolist() == [["007", "two\nlines"], ["012", None]]
    assert table.cells["text"][1] == "NA" and any("line 1 above the table" in note for note in table.notes)


@pytest.mark.parametrize(
    ("content", "phrase", "options", "values"),
    [
        ("a;b\n1,234;x\n2,500;y\n", "'1,234' on line 2.*--decimal", {"decimal": ","}, [1.234, 2.5]),
        ("a;b\n1.234;x\n2.500;y\n", "'1.234' on line 2.*--decimal", {"decimal": ","}, [1234, 2500]),
        ("a,b\n01/02/2024,x\n", "--date-order dmy", {"date_order": "mdy"}, [pd.Timestamp(2024, 1, 2)]),
        (
            "a,b\n24/01/15,x\n24/02/05,y\n",
            "--date-order ymd",
            {"date_order": "ymd"},
            [*pd.to_datetime(["2024-01-15", "2024-02-05"])],
        ),
        ("a,b\n1.5,x\n2.5,y\noops,z\n", "'oops' on line 4.*--missing", {"missing": ["oops"]}, [1.5, 2.5, np.nan]),
        ("a,b\n1 kg,x\n2 lb,y\n", "mixes units", {"text_column": ["A"]}, ["1 kg", "2 lb"]),
        ("1.5,x\n2.5,y\n3,z\n", "--no-header", {"no_header": True}, [1.5, 2.5, 3]),
        ("a,b\nmm,kg\n1.5,2\n2.5,3\n", "--skip-line 2", {"skip_line": [2]}, [1.5, 2.5]),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has only 2.*--pad-rows", {"pad_rows": True}, [1, 4, 6]),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells", {"skip_line": [3]}, [1, 6]),
        ('a,b\n1,"x\n2,y\n', "line 2 opens a quotation", {"no_quotes": True}, [1, 2]),
        (workbook(one=[["a", "b"], [1, 2]], two=[["a", "b"], [3, 4]]), "--sheet", {"sheet": "TWO"}, [3]),
    ],
    ids=range(12),
)
def test_an_ambiguity_names_the_flag_that_resolves_it(read, content, phrase, options, values):
    with pytest.raises(ValueError, match=phrase):
        read(content)
    np.testing.assert_equal(read(content, **options).frame.iloc[:, 0].tolist(), values)


def test_flags_for_what_cannot_be_seen(read):
    assert read("a,b\nNA,1\nEU,2\n", not_missing=["NA"]).frame["a"].tolist() == ["NA", "EU"]
    assert read("a,b\n007,1\n012,2\n", number_column=["a"]).frame["a"].tolist() == [7, 12]
    assert read("a,b\n東京,1\n".encode("shift_jis"), encoding="shift_jis").frame["a"][0] == "東京"


def test_a_schema_renames_and_types_columns(read):
    table = read("Body Mass,CODE,other\n1,1,2\n", {"body_mass": "number", "code": "text"})
    assert table.frame.to_dict("list") == {"body_mass": [1.0], "code": ["1"], "other": ["2"]}


def test_a_late_cell_settles_how_early_chunks_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(table_block, "BLOCK_CELLS", 600)
    (tmp_path / "long.csv").write_text("a;day\n" + "1,500;01/02/2024\n" * 500 + "2,5;13/02/2024\n")
    chunks = list(stream_table(tmp_path / "long.csv", chunk_rows=7))
    assert max(len(chunk.lines) for chunk in chunks) == 7 and sum(len(chunk.lines) for chunk in chunks) == 501
    assert chunks[0].frame.iloc[0].tolist() == [1.5, pd.Timestamp(2024, 2, 1)]


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("", "no rows"),
        ("a,b\n", "column names, but no rows"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged or cut short"),
        (SAVED["xlsx"][:-50], "damaged or cut short"),
        (SAVED["parquet"][:-50], "cannot be read as Parquet"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), r"old \(.xls\)"),
        (zipped(a=CLEAN, b=CLEAN), "holds 2 files"),
        (workbook(one=[["a", "b"], [1, "=A2+1"]]), "formula with no stored result, in B2"),
        ("a," * 100_001 + "\n" + "1," * 100_001, "the limit is 100,000"),
        ("a,b\n1," + "x" * 1_000_001, "line 2 has a cell past the limit"),
    ],
    ids=range(10),
)
def test_what_cannot_be_read_is_named(read, content, phrase):
    with pytest.raises(ValueError, match=f"table: .*{phrase}"):
        read(content)


def test_a_file_that_unpacks_without_end_is_refused(read):
    with pytest.raises(ValueError, match="unpacks to more than"):
        read(bz2.compress(bytes(1 << 20)) * 300)


def test_numpy_arrays_are_refused_by_name(tmp_path):
    np.savez(tmp_path / "rows.npz", X=np.eye(3), y=np.arange(3))
    with pytest.raises(ValueError, match="NumPy arrays"):
        read_table(tmp_path / "rows.npz")

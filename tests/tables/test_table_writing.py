"""Written tables read back the same, keep users' text as text, and replace a file whole or not at all."""

import csv

import openpyxl
import pandas as pd
import pytest

from widemargin._tables.reader import read_table
from widemargin._tables.writer import write_table

FRAME = pd.DataFrame({"label": pd.Series(["007", 'a "b",\nc', None], dtype=object), "score": [-1.5, 0.1 + 0.2, 1e-20]})
RISKY = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", " =A1", "#N/A"]


@pytest.mark.parametrize("name", ["t.csv", "t.TSV", "t.xlsx", "t.parquet", "t.csv.gz", "t.tsv.xz", "t.csv.zip"])
def test_chunks_read_back_as_one_table(tmp_path, name):
    assert write_table(tmp_path / name, [FRAME[:1], FRAME[1:]]) == 3
    pd.testing.assert_frame_equal(read_table(tmp_path / name).frame, FRAME, rtol=1e-15, atol=0)


def test_no_cell_becomes_a_formula(tmp_path):
    frame = pd.DataFrame({"=name": [*RISKY, "-1", "+3.5%"]})
    write_table(tmp_path / "t.csv", frame)
    cells = [row[0] for row in csv.reader((tmp_path / "t.csv").read_text().splitlines())]
    assert cells == ["'=name", *(f"'{text}" for text in RISKY[:-1]), "#N/A", "-1", "+3.5%"]
    write_table(tmp_path / "t.xlsx", frame)
    stored = [row[0] for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active]
    assert [cell.value for cell in stored] == ["=name", *RISKY, -1, "+3.5%"]
    assert {cell.data_type for cell in stored if cell.value != -1} == {"s"}


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_a_failure_leaves_the_old_file(tmp_path, name):
    def frames():
        yield FRAME
        raise ValueError("a bad row")

    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match="a bad row"):
        write_table(tmp_path / name, frames())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

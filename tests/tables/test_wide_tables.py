"""Columns that are read and prepared together give what each gives alone."""

import hashlib

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from widemargin._core.arrays import to_dense
from widemargin._prepare import encoders
from widemargin._prepare.encoders import ENCODERS, Numbers
from widemargin._prepare.guessing import guess_roles
from widemargin._prepare.preparation import ColumnPreparation, float_bytes
from widemargin._tables import block as table_block
from widemargin._tables.options import TableOptions
from widemargin._tables.reader import read_table, stream_table


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    values = random.normal(size=(40, 60)) * 10.0 ** random.integers(-3, 6, size=60)
    values[:, ::3][random.random((40, 20)) < 0.1] = np.nan
    frame = pd.DataFrame(values).add_prefix("gene")
    frame.insert(0, "site", pd.Series(random.choice(["north", "south", None], 40), dtype=object))
    frame.insert(20, "seen", np.datetime64("2024-01-01", "us") + random.integers(300, size=40).astype("m8[D]"))
    frame.insert(21, "flag", np.where(np.arange(40) == 7, 9.0, 5.0))
    frame.insert(40, "ward", pd.Series(random.choice(["a", "b"], 40), dtype=object))
    return frame


@pytest.mark.parametrize("block_cells", [200, 250_000])
def test_mixed_columns_keep_their_order_values_and_spelling(frame, block_cells, tmp_path, monkeypatch):
    monkeypatch.setattr(table_block, "BLOCK_CELLS", block_cells)
    frame.to_csv(path := tmp_path / "wide.csv", index=False)
    table, (_, *lines) = read_table(path), path.read_text().splitlines()
    assert_frame_equal(table.frame, frame, check_exact=True)
    assert [",".join(table.cells.row(place).values()) for place in range(40)] == lines
    chunks = list(stream_table(path, chunk_rows=7))
    assert [cell for chunk in chunks for cell in chunk.cells["gene0"]] == [line.split(",")[1] for line in lines]


def test_stored_floats_are_numbers_or_text_as_asked(frame, tmp_path):
    frame.to_parquet(path := tmp_path / "wide.parquet")
    table = read_table(path, TableOptions(text_column=["gene3"]))
    assert_frame_equal(table.frame.drop(columns="gene3"), frame.drop(columns="gene3"), check_exact=True)
    np.testing.assert_array_equal(table.frame["gene3"].to_numpy(float), frame["gene3"])
    np.testing.assert_array_equal([float(cell or "nan") for cell in table.cells["gene6"]], frame["gene6"])


def test_a_file_without_rows_still_shows_its_columns(tmp_path):
    (path := tmp_path / "empty.csv").write_text("a,b,c\n")
    table = read_table(path, schema={"a": "number", "b": "text", "c": "date"})
    assert [dtype.kind for dtype in table.frame.dtypes] == ["f", "O", "M"] and not len(table.cells["c"])


@pytest.mark.parametrize("cells_together", [100, 1_000_000])
def test_preparing_together_equals_preparing_one_by_one(frame, cells_together, monkeypatch):
    monkeypatch.setattr(encoders, "_CELLS_FITTED_TOGETHER", cells_together)
    frame = frame.assign(zero=0.0, same=-4.0, empty=np.nan)
    roles = dict.fromkeys(frame, "number") | {"site": "category", "ward": "category", "seen": "date"}
    preparation = ColumnPreparation.fit(frame, roles)
    alone = [ENCODERS[role].fit(name, frame[name]) for name, role in roles.items()]
    assert preparation.encoders == alone
    features = np.hstack([to_dense(encoder.transform(frame[encoder.column])) for encoder in alone])
    np.testing.assert_array_equal(preparation.transform(frame), features)
    assert alone[-3:] == [
        Numbers("zero", 0, 0, 1, False),
        Numbers("same", -4, -4, 4, False),
        Numbers("empty", 0, 0, 1, True),
    ]


def test_the_digest_takes_the_columns_one_after_another(frame):
    names = ["gene0", "gene1", "gene2"]
    expected = hashlib.sha256(b"".join(float_bytes(frame[name].to_numpy()) for name in names)).digest()
    assert ColumnPreparation.fit(frame, dict.fromkeys(names, "number")).digest(frame) == expected


def test_a_running_number_is_found_among_other_numbers_when_rows_are_left_out(frame):
    rows = frame[["gene0", "gene1"]].assign(ticket=np.arange(100.0, 140)).iloc[::2]
    guesses = guess_roles(rows, dict.fromkeys(rows, "number"), {})
    assert [guess.choice for guess in guesses.values()] == ["number", "number", "ignored"]

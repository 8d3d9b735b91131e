"""Parquet's indexes, identifiers, bytes and lists."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from report_runs import run  # noqa: F401

from widemargin import load

ROWS = 60
RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(ROWS, 3)).round(3)
LABELS = np.where(VECTORS[:, 1] > 0, "hi", "lo").tolist()
IDS = [RANDOM.bytes(16) for _ in range(ROWS)]


def write(name, column):
    pq.write_table(pa.table({"odd": column, "x": VECTORS[:, 0], "y": LABELS}), name, row_group_size=25)


def noise_sorted_by_label():
    index = np.sort(np.random.default_rng(1).choice(1000, ROWS, replace=False))
    return pd.DataFrame({"x": VECTORS[:, 0], "y": sorted(LABELS)}, index=index)


@pytest.mark.parametrize("names", [None, "sample", ["site", "sample"]])
def test_an_index_is_no_feature(run, names):  # noqa: F811
    table = noise_sorted_by_label()
    if isinstance(names, list):
        table.index = pd.MultiIndex.from_arrays([table.index // 500, table.index])
    table.rename_axis(names).to_parquet("a.parquet")
    assert ("row index" in run("train a.parquet --target y -o m.wm").out) == (names is not None)
    assert load("m.wm").feature_names == ["x"] + ["site"] * isinstance(names, list)


@pytest.mark.parametrize("index", [pd.date_range("2020", periods=ROWS), np.arange(ROWS) ** 2.0])
@pytest.mark.parametrize("name", ["when", None])
def test_a_named_index_of_dates_or_floats_is_data(run, index, name):  # noqa: F811
    noise_sorted_by_label().set_axis(index).rename_axis(name).to_parquet("a.parquet")
    run("train a.parquet --target y -o m.wm")
    assert set(load("m.wm").schema) == {"x", name or "x"}


def test_the_index_that_dask_writes_is_no_feature(run):  # noqa: F811
    pytest.importorskip("dask.dataframe").from_pandas(noise_sorted_by_label(), npartitions=3).to_parquet("parts")
    run("train parts --target y -o m.wm")
    assert load("m.wm").feature_names == ["x"]
    assert len(run("predict m.wm parts").out.split()) == ROWS + 1


def test_an_index_is_read_when_it_is_asked_for(run):  # noqa: F811
    table = noise_sorted_by_label().rename_axis("depth")
    table.set_index("y", append=True).to_parquet("a.parquet")
    run("train a.parquet --target y -o m.wm")
    for flag in ("--keep depth", "--keep-all"):
        run(f"predict m.wm a.parquet {flag} -o out.csv")
        assert pd.read_csv("out.csv")["depth"].tolist() == table.index.tolist()
    run("train a.parquet --target y --number depth --test a.parquet -o m.wm")
    assert run("evaluate m.wm a.parquet --json").facts["score"] > 0.9


@pytest.mark.parametrize(
    "kind", [pa.binary(16), pa.binary(), pa.large_binary(), *([pa.uuid()] if hasattr(pa, "uuid") else [])]
)
def test_an_identifier_is_left_out_and_can_be_copied(run, kind):  # noqa: F811
    write("a.parquet", pa.array([*IDS[:-1], None], kind))
    assert "Left out 'odd'" in run("train a.parquet --target y -o m.wm").out
    assert load("m.wm").feature_names == ["x"]
    rows = run("predict m.wm a.parquet --keep odd --json").facts["predictions"]
    assert [row["odd"] for row in rows] == [*(str(uuid.UUID(bytes=one)) for one in IDS[:-1]), ""]
    assert "name column 2: 'x'" in run("train a.parquet --target 2 -o m.wm", status=1).err


def test_an_empty_file_does_not_decide_the_columns(run):  # noqa: F811
    table = pa.table({"id": IDS, "v": VECTORS.tolist(), "y": LABELS})
    for part, rows in enumerate([table[:0], table[:30], table[30:]]):
        pq.write_table(rows, f"part{part}.parquet")
    run("train part*.parquet --target y -o m.wm")
    assert load("m.wm").feature_names == ["v[0]", "v[1]", "v[2]"]


def test_bytes_that_are_text_are_text(run):  # noqa: F811
    write("a.parquet", pa.array([f"é{label}".encode() for label in LABELS]))
    run("train a.parquet --target y -o m.wm")
    assert load("m.wm").feature_names == ["odd = éhi", "odd = élo", "x"]


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.large_list(pa.float32()), pa.list_(pa.float64(), 3)])
def test_lists_of_one_length_are_that_many_features(run, kind):  # noqa: F811
    lists, flat = VECTORS.tolist(), pd.DataFrame(VECTORS, columns=["odd[0]", "odd[1]", "odd[2]"])
    lists[7][2], flat.iloc[7, 2] = None, np.nan
    if not pa.types.is_fixed_size_list(kind):  # Older releases of pyarrow cannot store a missing list of this type.
        lists[30], flat.iloc[30] = None, np.nan
    write("a.parquet", pa.array(lists, kind))
    flat.assign(x=VECTORS[:, 0], y=LABELS).to_csv("a.csv", index=False)
    scores = []
    for file in ("a.parquet", "a.csv"):
        run(f"train {file} --target y -o m.wm")
        scores += [run(f"predict m.wm {new} --scores").out for new in ("a.parquet", "a.csv")]
    assert len(set(scores)) == 1
    assert run("predict m.wm a.parquet --keep odd").out.startswith('odd,prediction\n"[')
    for length in (2, 4):
        write("b.parquet", [[0.5] * length] * ROWS)
        assert f"'odd' has a list of {length} numbers" in run("predict m.wm b.parquet", status=1).err


OTHERS = {
    "differ in length": [[1.0, 2.0]] * (ROWS - 1) + [[1.0]],
    "string": [[label, "tag"] for label in LABELS],
    "struct": [{"label": label} for label in LABELS],
    "bytes": [b"\xff\xd8" * 600_000] + [b"\xff"] * (ROWS - 1),
}


@pytest.mark.parametrize("cause", OTHERS)
def test_any_other_column_is_named(run, cause):  # noqa: F811
    write("a.parquet", OTHERS[cause])
    notes = run("train a.parquet --target y -o m.wm --json").facts["notes"]
    assert any("Left out 'odd'" in note and cause in note for note in notes)
    assert load("m.wm").feature_names == ["x"]
    assert len(run("predict m.wm a.parquet").out.split()) == ROWS + 1


def test_lists_of_words_can_be_text(run):  # noqa: F811
    write("a.parquet", OTHERS["string"])
    run("train a.parquet --target y --text odd -o m.wm")
    assert run("predict m.wm a.parquet").out.split()[1:] == LABELS

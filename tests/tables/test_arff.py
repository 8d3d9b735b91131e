"""ARFF files as Weka and OpenML write them."""

import gzip

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from widemargin._cli.app import main
from widemargin._tables.options import TableOptions
from widemargin._tables.reader import read_table

HEADER = r"""% Trees, "measured"
@RELATION 'trees-weka.filters.Remove-R1'

@ATTRIBUTE 'trunk width'	REAL % in metres
@attribute plot{1, 2,'03'}
@attribute "owner's note" string
@attribute seen date "dd/MM/yyyy HH:mm"
@attribute region {NA,'South, far'}
@data
"""
DENSE = r"""1.234,2,'it\'s 5\% {dry},\nor so',"01/02/2024 10:30",NA
% between
0, 1, "007", '02/02/2024 00:00', 'South, far'  % beside

?,03,?,?,?
"""
SPARSE = r"""{0 1.234,1 2,2 'it\'s 5\% {dry},\nor so',3 "01/02/2024 10:30"}
{2 007, 3 '02/02/2024 00:00', 4 'South, far'}
{0 ?,1 03,2 ?,3 ?,4 ?}
"""
EXPECTED = pd.DataFrame(
    {
        "trunk width": [1.234, 0, np.nan],
        "plot": pd.Series(["2", "1", "03"], dtype=object),
        "owner's note": pd.Series(["it's 5% {dry},\nor so", "007", None], dtype=object),
        "seen": np.array(["2024-02-01T10:30", "2024-02-02", "NaT"], "datetime64[us]"),
        "region": pd.Series(["NA", "South, far", None], dtype=object),
    }
)
SAVED = {
    "dense": HEADER + DENSE,
    "sparse": HEADER + SPARSE,
    "windows": (HEADER + DENSE).replace("\n", "\r\n"),
    "a long comment": "% and so on\n" * 500 + HEADER + DENSE,
    "weights": HEADER + SPARSE.replace("}\n", "},{2.5}\n"),
    "gzip": gzip.compress((HEADER + DENSE).encode()),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table", TableOptions(**options))

    return read


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_declared_values(read, way):
    table = read(SAVED[way])
    assert_frame_equal(table.frame, EXPECTED)
    assert any("weights" in note for note in table.notes) == (way == "weights")


def test_flags_come_before_declarations(read):
    table = read(SAVED["dense"], number_column=["plot"], text_column=["1"], missing=["na"], skip_line=[12])
    assert table.frame["plot"].tolist() == [2, 3] and table.lines.tolist() == [10, 14]
    assert table.frame.iloc[0, [0, 4]].tolist() == ["1.234", None]


@pytest.mark.parametrize(
    ("pattern", "value", "moment"),
    [
        ("", "2024-01-31T10:30:00", "2024-01-31 10:30"),
        (r"'yyyy-MM-dd\'T\'HH:mm:ss.SSSZ'", "2024-01-31T10:30:00.250+0100", "2024-01-31 09:30:00.25"),
        ("'EEE MMM d h:mm a z yyyy'", "'Wed Jan 31 1:05 PM UTC 2024'", "2024-01-31 13:05"),
        ("yyyyMMdd", "20240131", "2024-01-31"),
        ("MM/dd/yy", "01/02/24", "2024-01-02"),
        ("yyyy", "1817", "1817-01-01"),
    ],
)
def test_dates_follow_their_pattern(read, pattern, value, moment):
    assert read(f"@relation r\n@attribute a date {pattern}\n@data\n{value}\n").frame["a"][0] == pd.Timestamp(moment)


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (HEADER + "1,2,x,?\n", "line 10 has 4 values for 5 attributes"),
        (HEADER + "1,7,x,?,NA\n", "line 10 has '7', which does not fit .* 'plot'"),
        (HEADER + "1,2,x,2024-01-31,NA\n", "line 10 has '2024-01-31', which does not fit .* 'seen'"),
        (HEADER + "wide,2,x,?,NA\n", "'trunk width' should hold numbers, but has 'wide' on line 10"),
        (HEADER + "1,2,'x,?,NA\n", "line 10 opens a quotation"),
        (HEADER + "{5 1}\n", "indices from 0 to 4"),
        (HEADER + "{0 1,0 2}\n", "distinct indices"),
        (HEADER.replace("@data\n", ""), "no @data line"),
        (HEADER.replace("string", "relational"), "line 6 .* the type 'relational'"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_named(read, content, phrase):
    with pytest.raises(ValueError, match=f"table: .*{phrase}"):
        read(content)


def test_a_folder_is_trained_on_and_a_file_without_labels_is_predicted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()
    # So many numbers would be a regression, were they not declared as classes.
    classes = [str(k + 0.5) for k in range(3)]
    header = f"@relation r\n@attribute x numeric\n@attribute kind {{{','.join(classes)}}}\n@data\n"
    for part in range(2):
        rows = "".join(f"{10 * (k % 3) + k / 30 + part / 7},{classes[k % 3]}\n" for k in range(15))
        (tmp_path / f"parts/{part}.arff").write_text(header + rows)
    (tmp_path / "new.arff").write_text(header + "{0 20.1,1 ?}\n{1 ?}\n10.2,?\n")
    for line in ("train parts --target kind -o m.wm", "predict m.wm new.arff -o out.csv"):
        with pytest.raises(SystemExit) as exit:
            main(line.split())
        assert not exit.value.code
    assert pd.read_csv("out.csv", dtype=str)["prediction"].tolist() == ["2.5", "0.5", "1.5"]

"""Tables as pandas, R and older programs lay them out: row indexes, short headers, spaced cells and comments."""

import numpy as np
import pandas as pd
import pytest

from widemargin._cli.training_data import ColumnFlags, read_training_data
from widemargin._tables.libsvm_text import read_libsvm
from widemargin._tables.options import TableOptions, WarningNote
from widemargin._tables.reader import read_table

ROWS = [(3 + k / 4, 1.5 + k % 5, ("oak", "elm")[k % 2]) for k in range(24)]
CLEAN = pd.DataFrame(ROWS, columns=["width", "depth", "kind"])


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="table"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return saved


def lines(pattern, header=""):
    return header + "".join(pattern.format(*row, n=2 * k + 1) + "\n" for k, row in enumerate(ROWS))


def features(file, target="kind", roles=None, **options):
    data = read_training_data(file, TableOptions(**options), ColumnFlags(target, None, None, roles or {}, False))
    return [name for name, role in data.roles.items() if role != "ignored"]


GAPS = np.delete(np.arange(27), [3, 11, 12])
INDEXES = {
    "gaps": GAPS,
    "shuffled": np.random.default_rng(0).permutation(GAPS),
    "sampled": np.random.default_rng(0).choice(100_000, 24, replace=False),
    "concatenated": np.arange(24) % 12,
    "words": [f"tree number {k}" for k in range(24)],
    "two levels": pd.MultiIndex.from_arrays([np.arange(24) // 2, GAPS]),
    "copied by R": [f"{7 * (k - 1)}.1" if k % 3 == 2 else str(7 * k) for k in range(24)],
    **{name: pd.Index(GAPS * 37, name=name) for name in ("X", "X.1", "V1", "Column1", "rowid", "S.No.", "#", "record")},
    "named and shuffled": pd.Index(np.random.default_rng(0).permutation(GAPS), name="X"),
    "read back": pd.Index(np.arange(24) % 12, name="Unnamed: 0"),
    "read back by readr": pd.Index(GAPS * 50, name="...1"),
    "reset": pd.Index(np.arange(24) % 12, name="index"),
}


@pytest.mark.parametrize("quoting", [0, 1])
@pytest.mark.parametrize("index", INDEXES)
def test_a_row_index_is_no_feature(saved, index, quoting):
    assert features(saved(CLEAN.set_axis(INDEXES[index]).to_csv(quoting=quoting))) == ["width", "depth"]


def test_a_row_index_is_found_without_a_header_or_after_a_merge(saved):
    assert features(saved(CLEAN.set_axis(GAPS).to_csv(header=False)), "4", no_header=True) == ["column 2", "column 3"]
    assert features(saved(CLEAN.assign(**{"Unnamed: 0_y": GAPS % 9}).to_csv(index=False))) == ["width", "depth"]


@pytest.mark.parametrize(
    ("name", "values"),
    [("dose", GAPS * 5), ("year", GAPS + 1990), ("count", GAPS % 9), ("price", GAPS**3), ("", GAPS / 4)]
    + [(name, values) for name in ("", "index", "obs") for values in (GAPS % 5, [*"abc"] * 8)],
)
def test_a_first_column_of_measurements_is_a_feature(saved, name, values):
    assert len(features(saved(CLEAN.set_axis(pd.Index(values, name=name)).to_csv()))) == 3


def test_a_doubtful_first_column_gets_a_warning(saved):
    for name, role in (("height", "number"), ("X", "ignored")):
        file = saved(CLEAN.set_axis(pd.Index(GAPS + 150, name=name)).to_csv())
        data = read_training_data(file, TableOptions(), ColumnFlags("kind", None, None, {}, False))
        assert data.roles[name] == role
        assert [type(note) for note in data.notes] == [WarningNote]


def test_a_name_in_a_series_of_names_is_no_index(saved):
    assert features(saved(lines("{n}00,{0},{2}", "V1,V2,kind\n"))) == ["V1", "V2"]


def test_an_index_is_kept_if_nothing_else_is_left(saved):
    assert features(saved(CLEAN[["kind"]].set_axis(GAPS * 7).to_csv())) == ["column 1"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (lines("{0}\t110 {n}\t{2}", "unit price\tpostcode\tkind\n"), {}),
        (lines("{0}\t110 {n}\t{2}"), {"no_header": True}),
        (lines("{0}\t0170 44 {n}\t{2}"), {"no_header": True}),
        (lines("{0}\t1  2 {n}\t{2}"), {"no_header": True, "habits": {"delimiter": "\t"}}),
    ],
)
def test_numbers_in_a_cell_do_not_split_a_tsv_at_spaces(saved, text, options):
    assert read_table(saved(text), TableOptions(**options)).frame.shape == (24, 3)


def test_a_phrase_after_a_tab_is_one_cell(saved):
    text = lines("{0} {1} {n}\tbig {2}").replace("big elm", "very big elm")
    assert read_table(saved(text), TableOptions(no_header=True)).frame.iloc[1].tolist() == [
        3.25,
        2.5,
        3,
        "very big elm",
    ]


def test_numpy_writes_its_header_as_a_comment(saved):
    assert read_table(saved(lines("{} {} {}", "# Trees\n# width depth kind\n"))).frame.equals(
        read_table(saved(CLEAN.to_csv(index=False))).frame
    )


def test_a_line_inside_a_quotation_is_no_comment(saved):
    table = read_table(saved(lines('{0},"a\n# b\nc"', "width,text\n") + "# end\n"))
    assert set(table.frame["text"]) == {"a\n# b\nc"}
    assert table.notes == ["Left out line 74 of comment: '# end'."]


def test_rows_that_start_with_a_percent_sign_are_not_arff(saved):
    assert read_table(saved(lines("%{n},{},{}", "%a,b,c\n"))).frame.shape == (24, 3)


def test_a_short_header_above_doubtful_row_names_gets_a_warning(saved):
    notes = read_table(saved(lines("10{n},{},{},{}", "count,width,depth\n"))).notes
    assert [type(note) for note in notes] == [WarningNote]


def test_spaces_may_group_thousands_and_a_column_may_be_called_by_a_number_sign(saved):
    assert read_table(saved(lines("1 234\t{}"), "tabs"), TableOptions(no_header=True)).frame.iloc[0].tolist() == [
        1234,
        3,
    ]
    assert list(read_table(saved(lines("{n} {} {} {}", "# width depth kind\n"))).frame) == ["#", *CLEAN]


def test_a_title_or_a_phrase_is_not_split_at_its_spaces(saved):
    with pytest.raises(ValueError, match="--header-row 2"):
        read_table(saved(lines("t{n}\t{}\t{}", "Tree report\ntree\t2023\t2024\n")))
    phrases = saved(lines("I paid {n} dollars", "the review text\n"))
    assert list(read_table(phrases, TableOptions(habits={"delimiter": ","})).frame) == ["the review text"]


def test_a_flag_keeps_a_row_index(saved):
    assert "column 1" in features(saved(CLEAN.set_axis(GAPS).to_csv()), roles={"number": ["1"]})


SHORT_HEADERS = {
    "spaces": lines('"{n}" {} {} "{}"', '"width" "depth" "kind"\n'),
    "tabs": lines('"{n}"\t{}\t{}\t"{}"', '"width"\t"depth"\t"kind"\n'),
    "commas": lines('"{n}",{},{},"{}"', '"width","depth","kind"\n'),
    "unquoted": lines("{n} {} {} {}", "width depth kind\n"),
    "unquoted names": lines("gene{n}\t{}\t{}\t{}", "# by R\nwidth\tdepth\tkind\n"),
    "names with commas": lines('"Tree, no. {n}" {} {} "{}"', '"width" "depth" "kind"\n'),
    "escaped quotes": lines('"a \\"big\\" one {n}" {} {} "{}"', '"width" "depth" "kind"\n'),
    "decimal commas": lines('"{n}" {} {} "{}"', '"width" "depth" "kind"\n').replace(".", ","),
    "unquoted commas": lines("s{n},{},{},{}", "width,depth,kind\n"),
    "pandas": CLEAN.to_csv(index_label=False),
}


@pytest.mark.parametrize("way", SHORT_HEADERS)
def test_a_header_that_is_one_name_short_has_row_names_below_it(saved, way):
    table = read_table(saved(SHORT_HEADERS[way]))
    assert table.frame[list(CLEAN)].to_numpy().tolist() == CLEAN.to_numpy().tolist()
    assert any("one name short" in note and not isinstance(note, WarningNote) for note in table.notes)
    assert features(saved(SHORT_HEADERS[way])) == ["width", "depth"]


def test_a_short_header_of_two_names_is_no_title(saved):
    assert list(read_table(saved(lines('"{n}" {0} "{2}"', '"width" "kind"\n'))).frame)[1:] == ["width", "kind"]
    assert list(read_table(saved(lines("{},{},{}", '"Trees","2024"\n"width","depth","kind"\n'))).frame) == list(CLEAN)


@pytest.mark.parametrize(
    "text",
    [lines("{n},3,5,{2}", "id,width,kind\n"), lines("{}\t{}\t{}\t1", "width\tdepth\tkind\n")],
    ids=["decimal commas", "the last name is lost"],
)
def test_other_rows_that_are_one_cell_too_long_are_refused(saved, text):
    with pytest.raises(ValueError, match="line 2 has 4 cells where line 1 has 3"):
        read_table(saved(text))


SPACED = {
    "a tab before the last": lines('{}   {}\t"{}"'),
    "comments above": lines("{} {} {}", "# two words\n# and then some more\n"),
    "a comment with commas above": lines("{},{},{}", "# oak, elm, ash, yew\n"),
    "a doubled tab": lines("{}\t{}\t{}").replace("\t", "\t\t", 1),
    "comments below": lines("{} {} {}") + '\n# notes\n# measured by\n# the 5" gauge, "roughly\n',
    "comments between": lines("{} {} {}").replace("\n", "\n# two words\n", 3),
    "comments without a space": lines("{} {} {}").replace("\n", " #checked\n", 9) + "#end of data\n",
    "comments beside": lines("{} {} {}").replace("\n", "  # checked twice\n", 3),
    "comments with commas": lines("{},{},{}").replace("\n", "\n# checked, twice\n", 1) + "# a, b, c, d\n",
}


@pytest.mark.parametrize("way", SPACED)
def test_spacing_and_comments_leave_the_clean_rows(saved, way):
    assert read_table(saved(SPACED[way]), TableOptions(no_header=True)).frame.to_numpy().tolist() == [*map(list, ROWS)]


@pytest.mark.parametrize("cell", ["12 kg", "Bo Li", "2024-01-31 12:00", "#FF0000"])
def test_spaces_and_signs_inside_cells_split_nothing(saved, cell):
    assert read_table(saved(lines(cell + "\t{}\t{}"), "tabs"), TableOptions(no_header=True)).frame.shape == (24, 3)
    assert read_table(saved(lines(cell, "body mass\n" if "kg" in cell else "value\n"))).frame.shape == (24, 1)


@pytest.mark.parametrize(
    "text",
    [
        "# tags\n1,2 1:0.5 4:2\n2 2:1\n",
        "2 2:1\n0,1 3:-1\n",
        " 1:2\n1,2 1:3\n",
        "1,2\n3 1:1\n",
        "1, 2 1:3\n2 1:1\n",
        "2 5 3\n1,2 1:3\n2 1:1\n",
    ],
)
@pytest.mark.parametrize("read", [read_table, read_libsvm])
def test_multi_label_rows_are_named(saved, read, text):
    with pytest.raises(ValueError, match=r"table, line \d: .*multi-label"):
        read(saved(text))


def test_only_an_offer_of_skip_line_is_said_to_hold_for_each_file(saved, tmp_path):
    saved(CLEAN.to_csv(index=False), "a.csv")
    saved(CLEAN.to_csv(index=False).replace("4.0,", ""), "b.csv")
    with pytest.raises(ValueError, match=r"b\.csv: line 6 .* holds for each of the files"):
        read_table(tmp_path)
    saved('width,depth,kind\n1,2,"--skip-line\n', "b.csv")
    with pytest.raises(ValueError, match=r"ordinary characters here\.$"):
        read_table(tmp_path)

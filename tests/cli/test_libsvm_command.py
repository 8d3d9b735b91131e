"""`widemargin libsvm` on hand-solved cases, on the inputs that LIBSVM gets wrong, and on damaged files."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from libsvm_runs import figures, header, ours, write, write_problem  # noqa: F401

# ruff: noqa: F811
MODEL = (
    "svm_type c_svc / kernel_type linear / nr_class 2 / total_sv 2 / rho 2 / label 1 -1 / nr_sv 1 1 / SV"
    " / 0.25 1:3 2:3 / -0.25 1:1 2:1"
)
ROWS = "-1 1:1 2:1 / +1 1:3 2:3 / +1 1:4 2:3"


def test_the_worked_example_and_the_default_file_name(ours):
    Path("folder").mkdir()
    write("folder/rows.txt", ROWS)
    printed = ours("train -t 0 -c 100 folder/rows.txt").out
    assert "obj = -0.250000, rho = 2.000000\nnSV = 2, nBSV = 0\nTotal nSV = 2\n" in printed
    assert header("rows.txt.model")["label"] == ["1", "-1"]
    assert ours("predict folder/rows.txt rows.txt.model out").out == "Accuracy = 100% (3/3) (classification)\n"
    assert Path("out").read_text() == "-1\n1\n1\n"
    assert ours("train -q folder/rows.txt").out == ours("predict -q folder/rows.txt rows.txt.model out").out == ""


def test_json(ours):
    write("rows", ROWS)
    (problem,) = json.loads(ours("train --json -t 0 -c 100 rows").out)["problems"]
    assert (problem["rho"], problem["status"], problem["labels"]) == (pytest.approx(2), "optimal", [1, -1])
    assert json.loads(ours("predict --json rows rows.model out").out)["accuracy"] == 1
    assert json.loads(ours("train --json -s 3 -v 9 rows").out)["folds"] == 3
    scaled = json.loads(ours("scale --json -l 0 rows").out)
    assert scaled["ranges"] == {"1": [1, 4], "2": [1, 3]} and scaled["lines"][2] == "1 1:1 2:1"


def test_full_precision(ours):
    write("rows", "1 1:100000001 / -1 1:100000003")
    ours("train -g 1 rows")
    assert "1:100000003" in Path("rows.model").read_text()
    assert "100% (2/2)" in ours("predict rows rows.model out").out
    write("rows", "1 1:0 / 1 1:100000001 / 1 1:134217728")
    assert float(ours("scale -l 0 rows").out.split()[2][2:]) == 100000001 / 2**27


@pytest.mark.parametrize("command", ["train -q {} model", "scale {}"])
def test_a_pipe_is_as_good_as_a_file(ours, monkeypatch, command):
    write_problem([1, 2, 3])
    write("model", "")
    expected = ours(command.format("train")).out, Path("model").read_text()
    write("model", "")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("train").read_bytes())))
    assert (ours(command.format("-")).out, Path("model").read_text()) == expected


def test_indices_from_zero_give_the_same_model(ours):
    write("one", "1 1:1 2:1 / -1 1:3 2:3 / -1 2:3")
    write("zero", "1 0:1 1:1 / -1 0:3 1:3 / -1 1:3")
    assert ours("train one").out == ours("train zero").out
    write("one", "0.5 2:3")
    write("zero", "0.5 1:3")  # has no index 0 to give itself away
    ours("predict zero zero.model out")
    assert Path("out").read_text() == "-1\n"


def test_an_index_of_two_billion(ours):
    write("rows", "1 1:1 2000000000:2 / -1 1:-1 1999999999:1")
    for kernel in (0, 2):
        ours(f"train -t {kernel} -g 1 rows")
        assert "100%" in ours("predict rows rows.model out").out
    assert ours("scale rows").out == "1 1:1 1999999999:-1 2000000000:1 \n-1 1:-1 1999999999:1 2000000000:-1 \n"


def test_a_model_without_support_vectors(ours):
    write("rows", "1 1:1 / 2 1:2")
    ours("train -s 3 -p 5 rows")
    assert header("rows.model")["total_sv"] == ["0"]
    assert figures(ours("predict rows rows.model out").out, "error") == [0.25]


def test_scores_add_up_over_the_pieces_of_a_stream(ours, monkeypatch):
    write_problem()
    ours("train -s 3 train")
    whole = ours("predict test train.model whole").out
    monkeypatch.setattr("widemargin._tables.libsvm_text._PIECE_CHARACTERS", 100)
    assert ours("predict test train.model pieces").out == whole
    assert Path("pieces").read_text() == Path("whole").read_text()
    y = np.loadtxt("test", usecols=0)
    assert figures(whole, "coefficient") == pytest.approx(np.corrcoef(y, np.loadtxt("whole"))[0, 1] ** 2, rel=1e-5)


@pytest.mark.parametrize(
    ("flags", "rows", "message"),
    [
        ("", "1 0.5 0.7 / -1 3 4", "line 1: '0.5' has no feature index"),
        ("", "1 1:nan", "line 1: the value of feature 1 must be a finite number"),
        ("", "", "has no rows"),
        ("", "1 / -1", "no row has a feature"),
        ("-s 0", "0.2 1:1 / 0.7 1:2 / 1.5 1:3", "For regression, use -s 3"),
        ("-s 1 -n 0.9", ROWS, "class -1 has 1 rows and class 1 has 2, so -n can be at most 0.66"),
        ("-t 4", ROWS, "line 1: with a precomputed kernel"),
        ("-t 4", "1 0:1 1:1 2:0 / -1 0:2 2:1", "line 2: the kernel value 1:K is missing"),
        ("-t 4", "1 0:1 1:1 / -1 0:2000000000 1:1", "2000000000:K is missing"),
        ("-c 0", ROWS, "-c must be a number above 0"),
        ("-g nan", ROWS, "-g must be"),
        ("-wx 2", ROWS, "-w takes a class"),
        ("-w1 -2", ROWS, "-w1 must be"),
    ],
)
def test_bad_training_input_is_named_and_keeps_the_old_model(ours, flags, rows, message):
    write("rows", rows)
    write("rows.model", "old")
    assert message in ours(f"train {flags} rows", 1).err
    assert sorted(path.name for path in Path().iterdir()) == ["rows", "rows.model"]
    assert Path("rows.model").read_text() == "old\n"


def test_mistaken_command_lines(ours):
    write("rows", ROWS)
    write("model", MODEL)
    assert "not in rows: 5" in ours("train -w5 2 rows").err
    assert "C-SVC" in ours("train -s 3 -w1 2 rows").err
    assert "would overwrite" in ours("train rows rows", 1).err
    assert "would overwrite" in ours("predict rows model model", 1).err
    assert "right order" in ours("predict model rows out", 1).err
    assert "train with -b 1" in ours("predict -b 1 rows model out", 1).err
    assert "not both" in ours("scale -s a -r b rows", 1).err
    assert "-l and -u" in ours("scale -l 1 rows", 1).err
    assert Path("rows").read_text().count("\n") == 3 and not Path("out").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("total_sv 2", "total_sv 2000000000", "line 7: nr_sv adds up to 2"),
        (
            "2 / rho 2 / label 1 -1 / nr_sv 1 1",
            "2000000001 / rho 2 / label 1 -1 / nr_sv 1 2000000000",
            "holds 2 support",
        ),
        ("nr_class 2", "nr_class 2000000000", "line 3: nr_class must be"),
        ("nr_class 2", "nr_class 3", "line 5: rho has 1 values"),
        ("nr_sv 1 1", "nr_sv 3 -1", "line 7: nr_sv must be a whole number"),
        ("label 1 -1", "label 1 1", "all different"),
        ("rho 2", "rho nan", "line 5: rho must be a finite"),
        ("rho 2", "rho 2 / rho 3", "given twice"),
        ("rho 2", "rho 2 / probA 1", "no probB"),
        ("linear", "rbf", "no gamma"),
        ("linear", "rbf / gamma -1", "gamma must be 0 or more"),
        ("linear", "cubic", "kernel_type must be one of"),
        ("linear", "precomputed", "line 9: with a precomputed kernel"),
        ("linear", "polynomial / degree 999 / gamma 9 / coef0 0", "overflows"),
        (" / -0.25 1:1 2:1", "", "holds 1 support"),
        ("-0.25 1:1", "1:1", "line 10: a row must start with"),
        ("2:3", "-2:3", "line 9: a feature index"),
        (" / SV / 0.25 1:3 2:3 / -0.25 1:1 2:1", "", "ends before the line 'SV'"),
    ],
)
def test_a_damaged_model_is_refused(ours, old, new, message):
    write("rows", ROWS)
    write("model", MODEL.replace(old, new))
    assert message in ours("predict rows model out", 1).err
    assert not Path("out").exists()


def test_a_model_cut_inside_its_last_line_gets_a_warning(ours):
    write("rows", ROWS)
    Path("model").write_text(MODEL.replace(" / ", "\n")[:-4])
    assert "cut short" in ours("predict rows model out").err


def test_scaling_by_hand(ours):
    write("rows", "10 1:2 2:5 3:-4 / 20 1:4 2:5 / 30 1:6 2:5 3:4")
    assert ours("scale -y 0 1 -s range rows").out == "0 1:-1 3:-1 \n0.5 \n1 1:1 3:1 \n"
    assert Path("range").read_text() == "y\n0 1\n10 30\nx\n-1 1\n1 2 6\n3 -4 4\n"
    write("new", "40 3:8")
    assert ours("scale -r range new").out == "1.5 1:-2 3:2 \n"
    write("bare", "1 / 2")
    assert ours("scale bare").out == "1 \n2 \n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1:2", "line 1: expected 'x'"),
        ("y / 0 1", "line 2: the file ends here"),
        ("x / 1 1", "line 2: the lower limit"),
        ("x / 0 1 / 1 5", "line 3: expected the range of feature 1"),
        ("x / 0 1 / 1 5 2", "5 is above 2"),
        ("x / 0 1 / 1 0 nan", "finite"),
        ("x / 0 1 / 1 0 1 / 1 0 2", "line 4: feature 1 is given twice"),
        ("x / 0 1 / 1 0 1e-320", "cannot be scaled"),
    ],
)
def test_a_damaged_range_file_is_refused(ours, text, message):
    write("rows", ROWS)
    write("range", text)
    assert message in ours("scale -r range rows", 1).err

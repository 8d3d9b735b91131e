"""A new file that is written otherwise than the training file is read the same, or stopped."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from report_runs import run  # noqa: F401
from sklearn.datasets import dump_svmlight_file


@pytest.fixture
def taught(run):  # noqa: F811
    """Trains on twenty rows whose class is "hi" from the eleventh on, and gives a function that predicts."""

    def teach(header, row, flags=""):
        lines = [header, *(row.format(k=k, y="hi" if k > 10 else "lo") for k in range(1, 21))]
        Path("a.csv").write_text("\n".join(lines))
        run(f"train a.csv --target y --number x -o m.wm {flags}")

        def predict(text, flags="", status=0):
            Path("b.csv").write_text(text)
            found = run(f"predict m.wm b.csv {flags}", status=status)
            return found.out.split()[1:], found.err

        return predict

    return teach


def test_the_decimal_mark_is_remembered(taught):
    assert taught("x,y", "{k}.500,{y}", "--decimal ,")("x,z\n2.500,a\n19.500,b\n")[0] == ["lo", "hi"]
    predict = taught("x;w;y", "{k}.500;1,5;{y}")
    assert "--decimal" in predict("x,w\n19.500,2\n", status=1)[1]
    assert predict("x;w\n19.500;2\n")[0] == predict("x,w\n19500.0,2.5\n")[0] == ["hi"]


def test_units_are_compared(taught):
    assert "unit is 'kg'" in taught("x,y", "{k} kg,{y}")("x,z\n2000 g,a\n", status=1)[1]
    predictions, notes = taught("x,y", "{k}%,{y}")("x,z\n0.18,a\n")
    assert predictions == ["hi"] and "training file has percentages" in notes


def test_no_row_is_lost_in_silence(taught):
    predict = taught("q,x,y", "average,{k},{y}", "--category q")
    predictions, notes = predict("q,x\ngood,2\n,\naverage,18\n")
    assert predictions == ["lo", "hi"] and "line 3" in notes


def test_labels_match_under_either_decimal_mark(run):  # noqa: F811
    rows = "x;y\n" + "".join(f"{k};{0.5 + 2 * (k > 10)}\n" for k in range(21))
    Path("a.csv").write_text("A title\n\n" + rows)
    Path("b.csv").write_text(rows.replace(".", ","))
    assert run("train a.csv --header-row 3 --target y --test b.csv -o m.wm --json").facts["score"] > 0.9


@pytest.mark.parametrize(("trained", "other", "shift"), [("0", "1", -1), ("1", "0", 1)])
def test_libsvm_files_must_count_alike(run, trained, other, shift):  # noqa: F811
    X = np.random.default_rng(0).normal(size=(60, 3))
    for name in "01":
        dump_svmlight_file(X, X[:, 0] > 0, name, zero_based=name == "0")
    for line in (f"train {trained} --test {other} -o m.wm", f"evaluate m.wm {other}"):
        assert f"--shift-features {shift}" in run(line, status=1).err
        assert run(f"{line} --shift-features {shift} --json").facts["score"] > 0.9


def test_nu_suits_uneven_classes(run):  # noqa: F811
    Path("a.csv").write_text("x,y\n" + "".join(f"{k / 7},{'a' if k < 90 else 'b'}\n" for k in range(100)))
    assert run("train a.csv --target y --model nu -o m.wm --json").facts["score"] > 0.9


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="there are no pseudo-terminals here")
def test_a_terminal_gets_no_escape_codes():
    ours, theirs = os.openpty()
    code = "import pandas, widemargin._tables.writer as t; t.write_table('-', pandas.DataFrame({'y': ['\\x1b[2J']}))"
    subprocess.run([sys.executable, "-c", code], stdout=theirs, check=True)
    assert os.read(ours, 100).split() == [b"y", b"\\x1b[2J"]
    os.close(ours), os.close(theirs)

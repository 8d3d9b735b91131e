"""The installed executables: how they take their arguments, and widemargin-svm-train under LIBSVM's grid.py."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest
from libsvm_runs import write, write_problem

from widemargin._cli import app


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def status_of(entry_point, arguments=None):
    with pytest.raises(SystemExit) as end:
        entry_point(arguments)
    return end.value.code or 0


@pytest.mark.parametrize("name", ["r*", "r?ws", "~", "$ROWS"])
@pytest.mark.parametrize(("entry_point", "words"), [("main", ["libsvm", "train"]), ("svm_train", [])])
def test_arguments_stay_as_typed_on_windows(monkeypatch, capsys, entry_point, words, name):
    write("rows", "1 1:1 / -1 1:2")
    monkeypatch.setenv("ROWS", "rows")
    monkeypatch.setattr("typer.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr("sys.argv", ["program", *words, name])
    assert status_of(getattr(app, entry_point)) == 1
    assert capsys.readouterr().err.startswith(f"error: {name}: ")


def test_svm_train_is_libsvm_train(capsys):
    write_problem([1, -1])
    flags = ["-c", "2", "-h", "0", "-w-1", "3", "train"]
    assert status_of(app.main, ["libsvm", "train", *flags, "expected"]) == 0
    printed = capsys.readouterr().out
    assert status_of(app.svm_train, flags) == 0
    assert capsys.readouterr().out == printed and Path("train.model").read_text() == Path("expected").read_text()
    assert status_of(app.svm_train, []) == 2
    assert "Usage: widemargin-svm-train [OPTIONS]" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("svm-grid"), reason="svm-grid is not installed (Debian: libsvm-tools)")
def test_libsvms_grid_search_finds_the_same_with_either_program():
    def search(program):
        grid = "-log2c -3,3,6 -log2g -3,-3,1 -v 3 -gnuplot null -out null -e 1e-7 train"
        line = [sys.executable, shutil.which("svm-grid"), "-svmtrain", program, *grid.split()]
        # The script waits for ever if its worker fails.
        return subprocess.run(line, capture_output=True, text=True, check=True, timeout=240).stdout

    write_problem([1, 2, 3])
    installed = shutil.which("widemargin-svm-train", path=sysconfig.get_path("scripts"))
    assert installed, "Install the package again: its executables have changed."
    printed = search(installed)
    assert printed == search(shutil.which("svm-train")) and printed.count("[local]") == 2

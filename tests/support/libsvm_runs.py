"""Run `widemargin libsvm` in this process, and LIBSVM's own commands beside it."""

import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from widemargin._cli.app import main

needs_libsvm = pytest.mark.skipif(
    not all(map(shutil.which, ["svm-train", "svm-predict", "svm-scale"])),
    reason="svm-train, svm-predict and svm-scale are not installed (Debian: libsvm-tools)",
)


@pytest.fixture
def ours(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and requires the exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as end:
            main(["libsvm", *line.split()])
        out, err = capsys.readouterr()
        assert (end.value.code or 0) == status, err
        return SimpleNamespace(out=out, err=err)

    return run


def theirs(line):
    return subprocess.run(f"svm-{line}".split(), capture_output=True, text=True, check=True).stdout


def write(name, text):
    Path(name).write_bytes(text.replace(" / ", "\n").encode() + b"\n")


def write_rows(name, y, X, first=1, keep_zeros=False):
    rows = (" ".join(f"{j}:{x!r}" for j, x in enumerate(row, first) if x or keep_zeros) for row in X.tolist())
    write(name, "\n".join(f"{label!r} {row}" for label, row in zip(y.tolist(), rows, strict=True)))


def write_problem(labels=None, precomputed=False):
    """The files `train` and `test`. Without labels, a regression. The test file has a feature of its own."""
    random = np.random.default_rng(0)
    X = random.normal(size=(160, 6)).round(3) * (random.random((160, 6)) < 0.8)
    X[:100, 5] = 0
    y = X[:, 0] + np.sin(2 * X[:, 1]) + 0.4 * random.normal(size=160)
    if labels:
        places = np.argsort(np.argsort(y)) * len(labels) // 160
        y = np.array(labels)[places]
        X[:, 2] += 1.5 * places  # or neighbouring classes' linear optimum is w = 0, whose multipliers are not unique
    if precomputed:
        X = np.column_stack([np.arange(1, 161), np.exp(-0.2 * ((X[:, None] - X[:100]) ** 2).sum(axis=2))])
    write_rows("train", y[:100], X[:100], 1 - precomputed, precomputed)
    write_rows("test", y[100:], X[100:], 1 - precomputed, precomputed)


def figures(text, name):
    return np.array(re.findall(rf"\b{name} ?= ?([-+.\de]+)", text), float)


def header(name):
    lines = Path(name).read_text().split("SV\n")[0].splitlines()
    return {key: values for key, *values in map(str.split, lines)}

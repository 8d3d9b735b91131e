"""Both ways against LIBSVM's own commands."""

from pathlib import Path

import numpy as np
import pytest
from libsvm_runs import figures, header, needs_libsvm, ours, theirs, write, write_problem  # noqa: F401
from numpy.testing import assert_allclose

# ruff: noqa: F811
pytestmark = needs_libsvm

TWO, FOUR = [1, -1], [7, -2, 30, 0]
KERNELS = ["-t 0", "-t 1 -d 2 -g 0.3 -r 1", "-t 2", "-t 3 -g 0.02 -r -0.1", "-t 4"]
PROBLEMS = [
    ("-s 0 -c 2", TWO),
    ("-s 0 -c 2", TWO[::-1]),
    ("-s 0 -w7 3 -w-2 0.5 -h 0 -m 10", FOUR),
    ("-s 1 -n 0.61", [5, 2]),
    ("-s 1 -n 0.7", FOUR),
    ("-s 2 -n 0.3", TWO),
    ("-s 3 -p 0.2 -c 2", None),
    ("-s 4 -n 0.43", None),  # a whole number of rows on each side would leave rho undetermined
]


def agree_on(ours, model, flags="", atol=1e-9):
    """Both programs' predictions and printed lines, from one model."""
    assert ours(f"predict {flags} test {model} ours.out").out == theirs(f"predict {flags} test {model} theirs.out")
    mine, other = (Path(name).read_text().splitlines() for name in ("ours.out", "theirs.out"))
    if other[0].startswith("labels"):
        assert mine.pop(0) == other.pop(0)
    assert_allclose(np.loadtxt(mine), np.loadtxt(other), atol=atol, rtol=0)
    return np.loadtxt(mine)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("flags", "labels"), PROBLEMS)
def test_each_reads_the_others_model_and_both_find_the_same(ours, flags, labels, kernel):
    if flags.startswith("-s 2") and kernel[3] in "03":
        write_problem(labels)  # around the origin, these kernels' one-class optimum is w = 0
        for name in ("train", "test"):
            Path(name).write_text(Path(name).read_text().replace("\n", " 9:1\n").replace(":-", ":"))
    else:
        write_problem(labels, kernel == "-t 4")
    printed = ours(f"train {flags} {kernel} -e 1e-7 train ours.model").out
    expected = theirs(f"train {flags} {kernel} -e 1e-7 train theirs.model")
    assert_allclose(agree_on(ours, "ours.model"), agree_on(ours, "theirs.model"), atol=1e-3)
    for name in ("obj", "rho", "nu", "C", "epsilon", "nSV", "nBSV"):
        assert_allclose(figures(printed, name), figures(expected, name), rtol=1e-3, atol=1e-4, err_msg=name)
    mine, other = header("ours.model"), header("theirs.model")
    assert list(mine) == list(other)
    for key in {"svm_type", "kernel_type", "degree", "nr_class", "total_sv", "label", "nr_sv"} & set(mine):
        assert mine[key] == other[key]


@pytest.mark.parametrize("kernel", ["-t 2", "-t 4"])
@pytest.mark.parametrize(("flags", "labels"), [problem for problem in PROBLEMS if "-s 2" not in problem[0]])
def test_probabilities(ours, flags, labels, kernel):
    write_problem(labels, kernel == "-t 4")
    printed = ours(f"train -b 1 {flags} {kernel} train ours.model").out
    expected = theirs(f"train -b 1 {flags} {kernel} train theirs.model")
    assert_allclose(figures(printed, "sigma"), figures(expected, "sigma"), rtol=2e-3)
    # LIBSVM couples more than two classes by an iteration that it stops early.
    mine, other = (
        agree_on(ours, f"{who}.model", "-b 1", 5e-3 if labels == FOUR else 1e-6) for who in ("ours", "theirs")
    )
    agree_on(ours, "ours.model")
    if labels and "-w" not in flags:  # LIBSVM leaves the weights out of its calibration
        assert np.abs(mine - other)[:, 1:].mean() < 0.07  # the folds differ


@pytest.mark.parametrize("folds", [3, 100])
@pytest.mark.parametrize(("flags", "labels"), [PROBLEMS[k] for k in (1, 2, 3, 5, 6)])
def test_cross_validation_prints_the_same_figures(ours, flags, labels, folds):
    write_problem(labels)
    line = f"train -q -e 1e-7 {flags} -v {folds} train"
    printed, expected = ours(line).out, theirs(line)
    assert [part.split("=")[0] for part in printed.splitlines()] == [p.split("=")[0] for p in expected.splitlines()]
    assert_allclose(figures(printed, r"\w+"), figures(expected, r"\w+"), rtol=1e-4)
    assert not Path("train.model").exists()


def test_a_single_class(ours):
    write_problem([4])
    assert "Every label" in ours("train train ours.model").err
    theirs("train train theirs.model")
    assert Path("ours.model").read_text().split()[6:] == Path("theirs.model").read_text().split()[6:]
    assert set(agree_on(ours, "ours.model")) == set(agree_on(ours, "theirs.model")) == {4}


def same_rows(mine, other):
    mine, other = (text.replace(":", " ").split() for text in (mine, other))
    assert_allclose(np.array(mine, float), np.array(other, float), rtol=6e-6, atol=1e-12)


@pytest.mark.parametrize("flags", ["", "-l 0", "-l -3 -u 0.5 -y -1 2"])
def test_scaling_and_range_files(ours, flags):
    write_problem()
    same_rows(ours(f"scale {flags} -s ours.range train").out, theirs(f"scale {flags} -s theirs.range train"))
    mine, other = (Path(f"{who}.range").read_text().split() for who in ("ours", "theirs"))
    assert [word if word in "xy" else float(word) for word in mine] == [w if w in "xy" else float(w) for w in other]
    result = ours("scale -r theirs.range test")
    same_rows(result.out, theirs("scale -r ours.range test"))
    assert "no range for these features of test, which become 0: 6" in result.err

"""One-class probabilities, against LIBSVM 3.37.

Debian's LIBSVM is older than they are, and PyPI's libsvm-official needs a compiler. So `libsvm_one_class/` keeps the
model that libsvm-official 3.37.0 trained on `train` with `-s 2 -b 1 -e 1e-9`, and its `-b 1` predictions for `test`.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from libsvm_runs import header, ours, write, write_problem  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal

from widemargin._formats.libsvm.model import density_marks, one_class_probabilities

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def libsvms_files(tmp_path):
    shutil.copytree(Path(__file__).with_name("libsvm_one_class"), tmp_path, dirs_exist_ok=True)


def test_libsvms_model_gives_libsvms_probabilities(ours):
    ours("predict -b 1 test model out")
    assert Path("out").read_text() == Path("predictions").read_text()
    assert "disabled in prediction" in ours("predict test model out").out
    assert_array_equal(np.loadtxt("out"), np.loadtxt("predictions", skiprows=1)[:, 0])


def marks_of(model):
    return np.array(header(model)["prob_density_marks"], float)


def test_our_model_is_libsvms(ours):
    ours("train -s 2 -b 1 -e 1e-9 train ours")
    assert list(header("ours")) == list(header("model"))
    assert_allclose(marks_of("ours"), marks_of("model"), atol=1e-6)
    ours("predict -b 1 test ours out")
    assert Path("out").read_text() == Path("predictions").read_text()


def test_marks_rise_when_every_support_vector_is_on_the_boundary(ours):
    ours("train -s 2 -b 1 -g 50 -n 0.1 -e 0.01 train ours")
    assert (marks_of("ours")[:5] == 0).all() and (np.diff(marks_of("ours")) >= 0).all()


def test_marks_and_probabilities_by_hand():
    marks = density_marks(
        np.arange(-10.0, 0), np.arange(7.0)
    )  # The cuts are -10, -8 .. -2, then 0, then 0, 1, 3, 4, 6.
    assert marks.tolist() == [-9, -7, -5, -3, -1, 0, 0.5, 2, 3.5, 5]
    chances = one_class_probabilities(np.array([-20, -9, -0.5, 4.9, 5, 20]), marks)
    assert chances.tolist() == [[0.001, 0.999], [0.1, 0.9], [0.5, 0.5], [0.9, 0.1], [0.999, 0.001], [0.999, 0.001]]


@pytest.mark.parametrize(("nu", "remedy"), [(0.01, "raise -n"), (1, "lower -n")])
def test_too_few_rows_on_a_side_give_a_model_without_probabilities(ours, nu, remedy):
    warned = ours(f"train -s 2 -b 1 -g 0.01 -n {nu} train ours").err
    assert "without probabilities" in warned and remedy in warned
    assert "does not support probability" in ours("predict -b 1 test ours out", 1).err
    ours("predict test ours out")


def test_a_precomputed_kernel_gives_the_same_probabilities(ours):
    write_problem([1], precomputed=True)
    ours("train -s 2 -b 1 -t 4 -e 1e-9 train precomputed")
    write_problem([1])
    ours("train -s 2 -b 1 -g 0.2 -e 1e-9 train rbf")
    assert_allclose(marks_of("precomputed"), marks_of("rbf"), atol=1e-6)


def test_cross_validation_is_the_same_with_probabilities(ours):
    assert ours("train -s 2 -b 1 -v 4 train").out == ours("train -s 2 -v 4 train").out


@pytest.mark.parametrize(
    ("marks", "message"), [("1 2 3", "has 3 values"), ("0 1 2 3 4 5 6 7 9 8", "rising"), ("nan " * 10, "finite")]
)
def test_damaged_marks_are_refused(ours, marks, message):
    whole = " ".join(header("model")["prob_density_marks"])
    Path("model").write_text(Path("model").read_text().replace(whole, marks))
    assert message in ours("predict -b 1 test model out", 1).err

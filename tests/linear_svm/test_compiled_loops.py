"""The compiled Newton steps and coordinate passes: pauses, threads and the kind of rows change nothing."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from widemargin import LinearSVC, LinearSVR, certify
from widemargin._linear_svm import fit, solver
from widemargin._linear_svm.certificate import plain_sums
from widemargin._linear_svm.problem import BinaryTask, Objective, RegressionTask
from widemargin._linear_svm.row_loops import sum_rows

MODELS = [
    LinearSVC(),
    LinearSVC(loss="hinge", penalize_intercept=False),
    LinearSVC(fit_intercept=False, class_weight={0: 3.0}),
    LinearSVR(epsilon=0.1),
]
# Rows, columns and density: tall, tall and held sparse, few long rows, and text.
SHAPES = [(701, 17, 1.0), (903, 40, 0.2), (60, 300, 1.0), (300, 2000, 0.02)]


def classes(rows, columns, density):
    random = np.random.default_rng(0)
    y = random.integers(4, size=rows)
    X = (random.normal(size=(4, columns))[y] + 2 * random.normal(size=(rows, columns))) / (columns * density) ** 0.5
    return X if density == 1 else sp.csr_array(X * (random.random(X.shape) < density)), y


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_listeners_and_threads_leave_every_bit_alone(model, shape):
    X, y = classes(*shape)
    heard, plain = [], clone(model).set_params(n_jobs=1).fit(X, y)
    assert plain.certificate_.optimal and certify(plain, X, y).optimal
    for settings in ({"n_jobs": 3}, {"callback": heard.append}, {"verbose": 1, "max_time": 1e3}):
        other = clone(model).set_params(**settings).fit(X, y)
        assert_array_equal(other.coef_, plain.coef_)
        assert_array_equal(other.dual_coef_, plain.dual_coef_)
        assert other.certificate_ == plain.certificate_
    assert max(progress.iteration for progress in heard) == plain.n_iter_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("steps", [0, 1, 3])
def test_max_iter_is_not_overrun(shape, steps):
    model = LinearSVC(loss="hinge", max_iter=steps).fit(*classes(*shape))
    assert (model.n_iter_, model.certificate_.status) == (steps, "max_iter")


@pytest.mark.parametrize("shape", SHAPES[:2], ids=str)
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_small_rows_and_shards_take_the_same_steps(model, shape, monkeypatch):
    X, y = classes(*shape)
    small = clone(model).fit(X, y)
    monkeypatch.setattr(solver, "_MOST_SMALL_STEP_WORK", 0)
    sharded = clone(model).fit(X, y)
    assert small.n_iter_ == sharded.n_iter_
    assert_allclose(small.coef_, sharded.coef_, atol=1e-7)


@pytest.mark.parametrize("loss", ["linear", "squared", "hard"])
@pytest.mark.parametrize("is_regression", [False, True])
def test_the_solvers_sums_are_the_plain_ones(loss, is_regression):
    random, objective = np.random.default_rng(0), Objective(2.0, loss, 1.0)
    task = RegressionTask(objective, 0.1) if is_regression else BinaryTask(objective, 1, None, (0, 1))
    problem = task.problem(random.integers(2, size=101), random.integers(3, size=101) / 2)
    scores, beta = random.normal(size=101), random.normal(size=101) * random.integers(2, size=101)
    assert_allclose(sum_rows(problem, scores, beta), plain_sums(problem, scores, beta), rtol=1e-12)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("model", [*MODELS[:3], LinearSVC(class_weight={1: 0.0, 2: 2.0})], ids=str)
def test_a_batch_gives_each_class_the_model_that_it_gets_alone(model, shape, monkeypatch):
    X, y = classes(*shape)
    together = clone(model).fit(X, y)
    monkeypatch.setattr(fit, "_CELLS_PER_BATCH", 0)
    alone = clone(model).fit(X, y)
    assert_array_equal(together.coef_, alone.coef_)
    assert_array_equal(together.dual_coef_, alone.dual_coef_)
    for ours, theirs in zip(together.certificate_.pairs, alone.certificate_.pairs, strict=True):
        assert (ours.status, ours.classes) == (theirs.status, theirs.classes)
        assert_allclose([ours.primal, ours.dual], [theirs.primal, theirs.dual], rtol=1e-12)


@pytest.mark.parametrize("cells", [0, 900, 2**14])
def test_a_spoilt_model_of_many_classes_is_warned_of_in_batches_of_any_size(cells, monkeypatch):
    monkeypatch.setattr(fit, "_CELLS_PER_BATCH", cells)
    y = np.arange(400) % 5
    X = 5 * np.eye(5)[y, 1:] + np.random.default_rng(0).normal(size=(400, 4))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        LinearSVC().fit(X, y)
    with pytest.warns(UserWarning, match="penalises the intercept"):
        LinearSVC().fit(np.c_[y * 3.0 + X[:, 0] / 20, X[:, 1] / 20] + [1000, 0], y)

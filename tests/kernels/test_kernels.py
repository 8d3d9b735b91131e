"""The kernel objects, and the compiled tiles against them."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from samples import blobs, mostly_zeros
from sklearn.gaussian_process import kernels as gaussian_process
from sklearn.metrics import pairwise as reference

from widemargin import SVC, kernels
from widemargin._compiled.tiles import GROUP
from widemargin._core.monitor import Monitor, Reporter
from widemargin._core.threads import ThreadGroup
from widemargin._gram.build import build_gram
from widemargin._gram.layout import arrange
from widemargin._gram.tiling import tile
from widemargin._kernel_svm.problems import c_classification
from widemargin._kernel_svm.solution import SolverSettings
from widemargin._kernel_svm.solver import _Solve
from widemargin.kernels._base import Elementary
from widemargin.kernels._choice import BUILTIN


def tanimoto(X, Z):
    return np.array([[x @ z / (x @ x + z @ z - x @ z) if x.any() or z.any() else 1.0 for z in Z] for x in X])


PAIRS = [
    (kernels.Linear(), reference.linear_kernel),
    (kernels.Cosine(), reference.cosine_similarity),
    (kernels.RBF(0.3), lambda X, Z: reference.rbf_kernel(X, Z, 0.3)),
    (kernels.Laplacian(0.2), lambda X, Z: reference.laplacian_kernel(X, Z, 0.2)),
    (kernels.Polynomial(5, 0.1, -1), lambda X, Z: reference.polynomial_kernel(X, Z, 5, 0.1, -1)),
    (kernels.Sigmoid(0.5, 1), lambda X, Z: reference.sigmoid_kernel(X, Z, 0.5, 1)),
    (kernels.Tanimoto(), tanimoto),
    (kernels.Chi2(0.2), lambda X, Z: reference.chi2_kernel(X, Z, 0.2)),
    *((kernels.Matern(nu, 0.125), gaussian_process.Matern(2.0, nu=nu)) for nu in (0.5, 1.5, 2.5)),
]


def suited(kernel, X):
    return np.abs(X) if type(kernel) is kernels.Chi2 else X


@pytest.mark.parametrize(("kernel", "expected"), PAIRS)
def test_definitions(kernel, expected):
    X = suited(kernel, mostly_zeros(40, 10, 0.5)[0])
    for left, right in ((X, X[:7]), (sp.csr_array(X), X[:7]), (sp.csc_matrix(X), sp.coo_array(X[:7]))):
        assert_allclose(kernel(left, right), expected(X, X[:7]), atol=1e-13)


@pytest.mark.parametrize(
    "X", [blobs(203, 1)[0], blobs(131, 37)[0], mostly_zeros(301)[0], mostly_zeros(200, 900, 0.004)[0]]
)
@pytest.mark.parametrize(("kernel", "expected"), PAIRS)
def test_tiles_agree_with_the_definitions(kernel, expected, X):
    X = suited(kernel, X)
    gram, rows, K = build_gram(kernel, arrange(X), 1e8, False), np.arange(len(X)), expected(X, X)
    assert_allclose(gram.block(rows, ThreadGroup(2))[:, : len(X)], K, rtol=1e-12, atol=1e-13)
    coef, out = np.random.default_rng(0).normal(size=(3, 50)), np.ones((3, len(X) - 5))
    gram.add(rows[5:], rows[:50], coef, out, ThreadGroup(2))
    assert_allclose(out, 1 + coef @ K[:50, 5:], rtol=1e-11, atol=1e-11)


class NewKernel(Elementary):
    """It has a sigmoid's parameters, so nothing but its type tells it from one."""

    gamma, coef0 = 0.5, 1.0


class ChangedSigmoid(kernels.Sigmoid):
    pass


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", [NewKernel(), ChangedSigmoid(0.5)])
def test_a_kernel_without_a_compiled_form_is_an_error(kernel, layout):
    with pytest.raises(TypeError, match=f"{type(kernel).__name__} has no compiled form"):
        tile(kernel, layout(np.eye(3)))


def test_a_built_in_kernel_without_a_compiled_form_stops_a_fit(monkeypatch):
    monkeypatch.setitem(BUILTIN, "new", NewKernel)
    with pytest.raises(TypeError, match="NewKernel has no compiled form"):
        SVC(kernel=NewKernel()).fit(*blobs())


def test_every_built_in_kernel_is_compared_with_its_tiles():
    assert {type(kernel) for kernel, _ in PAIRS} == set(BUILTIN.values())


def test_sigma_and_the_default_gamma():
    assert kernels.RBF(sigma=2) == kernels.RBF(0.125) and kernels.RBF(0.125).sigma == 2
    assert_allclose(kernels.RBF()([[0, 0], [1, 1]])[0, 1], np.exp(-1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kernels.RBF(1, sigma=1), "not both"),
        (lambda: kernels.RBF(sigma=0), "sigma must be"),
        (lambda: kernels.Laplacian(-1), "gamma must be"),
        (lambda: kernels.Polynomial(1.5), "degree must be"),
        (lambda: kernels.Sigmoid(coef0=np.nan), "coef0 must be"),
        (lambda: kernels.Linear()([[1, 2]], [[1]]), "features"),
        (lambda: kernels.pairwise(lambda x, z: x * z)(np.ones((2, 2))), "one number"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("C", [1.0, 1e3])
def test_the_float32_stages_scores_stay_within_their_bound(C):
    X, y = blobs(2500, 3)
    rows, gram = np.arange(len(X)), build_gram(kernels.RBF(0.5), X, 1e8, False)
    problem, reporter = c_classification(rows, 2.0 * y - 1, np.full(len(X), C)), Reporter(Monitor(None, None, None))
    solve = _Solve(problem, gram, SolverSettings(1e-3, -1, True, 1e8), reporter, ThreadGroup(1), None)
    solve._solve_in_float32(gram.in_float32())
    errors = np.abs(solve.scores - kernels.RBF(0.5)(X, X) @ solve.beta)
    assert errors.max() > 0 and (errors <= solve.errors).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_merging_sparse_columns_changes_no_bit(dtype):
    random = np.random.default_rng(0)
    X = sp.csr_array(random.normal(size=(150, 90)) * (random.random((150, 90)) < np.arange(90) / 200))
    (tiling, operand), rows, coef = tile(kernels.RBF(0.02), X), np.arange(150), random.normal(size=(2, 150))
    bounds, sums = np.array([0, 3, 3, 101, 150]), np.zeros((2, 8, 150))
    for group, out in zip((1, GROUP), sums, strict=True):
        merged = replace(tiling, group=group)
        merged.add(operand, rows, merged.columns(operand, rows, dtype), bounds, coef, out, ThreadGroup(1))
    assert np.array_equal(*sums)
    np.testing.assert_allclose(sums[1, 4:6], coef[:, 3:101] @ kernels.RBF(0.02)(X[3:101], X), atol=1e-5)


@pytest.mark.parametrize("group", [1, GROUP])
@pytest.mark.parametrize("density", [0.0, 0.03, 0.5, 1.0])
@pytest.mark.parametrize("count", [0, 1, GROUP, 7 * GROUP - 1])
def test_merged_columns_hold_their_rows_even_if_empty_or_repeated(group, density, count):
    random = np.random.default_rng(count)
    X = random.normal(size=(12, 20)) * (random.random((12, 20)) < density)
    (tiling, operand), chosen = tile(kernels.Linear(), sp.csr_array(X)), random.integers(12, size=count)
    starts, features, values, _ = replace(tiling, group=group).columns(operand, chosen, np.float64).data
    unpacked = np.zeros((len(starts) - 1, group, 20))
    for rows, start, stop in zip(unpacked, starts[:-1], starts[1:], strict=True):
        rows[:, features[start:stop]] = values[start:stop].T
        assert np.array_equal(features[start:stop], np.flatnonzero(rows.any(axis=0)))
    assert np.array_equal(unpacked.reshape(-1, 20), np.vstack([X[chosen], np.zeros((-count % group, 20))]))

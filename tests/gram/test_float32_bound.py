"""The lines of "The float32 error bound" in docs/solver.md, against exact arithmetic on inputs that round badly."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from samples import blobs, mostly_zeros

from widemargin import kernels
from widemargin._compiled.tiles import SUM_ROUNDINGS, TILE
from widemargin._core.threads import ThreadGroup
from widemargin._gram.layout import arrange
from widemargin._gram.program import Program
from widemargin._gram.tiled import Float32TiledGram, TiledGram, float32_errors
from widemargin._gram.tiling import DenseTiling, SparseTiling, tile

U, TAU, THREADS = 2.0**-24, 2.0**-39, ThreadGroup(1)
LAYOUTS = [np.asarray, sp.csr_array]
exactly = np.vectorize(Fraction, otypes=[object])


def gamma(roundings):
    return Fraction(roundings, 2**24 - roundings)


def unscaled(X):
    """The tiling and operand for 2**(-|x - z|^2 / 2), on rows that are neither centred nor scaled."""
    program = Program(kernels.RBF(np.log(2) / 2), X.shape[1], may_expand=True)
    assert program.factors[0].scale == 1
    tiling = (
        SparseTiling(program, None, 1)
        if sp.issparse(X)
        else DenseTiling(program, np.zeros(X.shape[1]), np.ones(X.shape[1]))
    )
    return tiling, tiling.operand(X)


def float32_values(gram):
    rows = np.arange(len(gram.lengths))
    return gram.block(rows, THREADS)[:, : len(rows)].T.astype(np.float64)


def exact_values(X):
    """The kernel from exact distances, with 28 digits in the power."""
    X = exactly(X)
    exponents = [[-((x - z) ** 2).sum() / 2 for z in X] for x in X]
    return np.array([[float(2 ** (Decimal(t.numerator) / t.denominator)) for t in row] for row in exponents])


def rounding_down(X):
    """Numbers near X that lose almost half a unit in the last place when converted to float32."""
    single = X.astype(np.float32)
    return single + 0.499 * np.spacing(single).astype(np.float64)


def absorbed_terms(features):
    """Rows whose first product is so large that each later one is almost half a unit, and is lost entirely."""
    X = np.full((6, features), np.sqrt(0.99 * 1024 * U))
    X[:, 0] = rounding_down(32 + np.arange(6) / 1000)
    return X


RANDOM = np.random.default_rng(0)
HARD_ROWS = {
    "absorbed terms": absorbed_terms(300),
    "long and close": rounding_down(32 + RANDOM.random((30, 1))),
    "cancelling products": rounding_down(RANDOM.choice([-1, 1], (20, 8)) * (1 + RANDOM.random((20, 8)) / 100)),
    "around both cut-offs": rounding_down(np.append([0, 1e-30, 63], np.sqrt(np.linspace(76, 124, 25))))[:, None],
    "nearly zero": RANDOM.normal(size=(20, 3)) * 1e-4,
}


def test_line_4_the_power_of_two_is_within_four_roundings():
    fractions = np.arange(-(2**20), 2**20 + 1) / 2**21
    exponents = np.concatenate([fractions, fractions[::8] / 999, np.linspace(-61, 1, 2**18)]).astype(np.float32)
    # Against a column of zeros, a row's exponent is its own term.
    tiling, operand = unscaled(np.zeros((len(exponents), 1)))
    column, values = tiling.columns(operand, np.arange(1), np.float32), np.zeros((1, len(exponents)))
    operand.data[-1][:, 0] = exponents
    tiling.add(operand, np.arange(len(exponents)), column, np.array([0, 1]), np.ones((1, 1)), values, THREADS)
    errors = np.abs(values[0] / np.exp2(exponents.astype(np.float64)) - 1)
    assert 0 < errors[exponents > -60].max() <= 4 * U
    assert not values[0, exponents <= -60].any()


@pytest.mark.parametrize(("features", "length"), [(1, 0.1), (1, 60.0), (5000, 3.0), (5000, 30.0), (10**6, 1.0)])
def test_lines_2_to_7_the_code_keeps_the_higher_order_terms(features, length):
    X = np.zeros((1, features))
    X[0, 0] = length
    delta = (gamma(features + 3) + gamma(3)) * Fraction(length) ** 2
    rho = 2 ** (Decimal(delta.numerator) / delta.denominator) * (1 + 4 * Decimal(U)) - 1
    assert float32_errors(*unscaled(X), length**2)[0] >= rho / (1 - rho)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", HARD_ROWS)
def test_line_7_each_value_is_within_its_bound(name, layout):
    X = HARD_ROWS[name]
    tiling, operand = unscaled(layout(X))
    values = float32_values(Float32TiledGram(tiling, operand))
    relative = float32_errors(tiling, operand, operand.lengths.max())
    shares = np.abs(values - exact_values(X)) / (relative[:, None] * values + TAU)
    # The absorbed terms show that the factor n is needed.
    assert (0.9 if name == "absorbed terms" else 0) < shares.max() <= 1


def test_line_7_a_row_without_a_relative_bound_has_an_infinite_one():
    X = np.zeros((2, 6000))
    X[1, 0] = 60.0
    bounds = Float32TiledGram(*unscaled(X)).error_bounds(np.arange(2), np.zeros(2), 1.0)
    assert bounds.tolist() == [TAU, np.inf]


@pytest.mark.parametrize("count", [TILE - 1, TILE, 20 * TILE])
def test_line_8_a_sum_that_loses_every_small_term_is_within_its_bound(count):
    gram, rows, total = Float32TiledGram(*unscaled(np.zeros((count, 1)))), np.arange(count), np.zeros((1, 1))
    coef = np.where(rows % TILE < 2, rounding_down(np.ones(count)), 0.999 * U)
    gram.add(rows[:1], rows, coef[None], total, THREADS)
    exact = exactly(coef).sum()
    assert 0.85 < abs(Fraction(total[0, 0]) - exact) / (gamma(SUM_ROUNDINGS) * exact) <= 1


@pytest.mark.parametrize("layout", LAYOUTS)
def test_line_9_a_value_has_the_same_bits_however_it_is_computed(layout):
    gram = TiledGram(*tile(kernels.RBF(0.1), layout(mostly_zeros(150, 40, 0.5)[0]))).in_float32()
    rows, columns = np.random.default_rng(0).permutation(150)[:70], np.arange(149, 90, -1)
    sums = np.zeros((len(columns), len(rows)))
    gram.add(rows, columns, np.eye(len(columns)), sums, THREADS)
    assert np.array_equal(sums.T, float32_values(gram)[np.ix_(rows, columns)])


@pytest.mark.parametrize(("features", "length"), [(1, 0.0), (10, 5.0), (600, 60.0), (2000, 60.0)])
def test_line_10_the_movement_weight_covers_the_rounding_of_both_sums(features, length):
    gram = Float32TiledGram(*unscaled(np.full((3, features), length / np.sqrt(features))))
    R, w = Fraction(gram.error_bounds(np.arange(1), np.ones(1), 0.0)[0]), Fraction(gram.movement_weight)
    assert R * (w - gamma(SUM_ROUNDINGS) * (1 + w)) >= gamma(SUM_ROUNDINGS)


def test_line_10_changes_that_cancel_leave_an_error_within_the_bound():
    gram, rows = Float32TiledGram(*unscaled(np.zeros((TILE, 1)))), np.arange(TILE)
    large, small = np.where(rows < 2, 1.0, 0.0), np.where(rows < 2, 0.0, 0.999 * U)
    beta, sums = np.zeros(TILE), np.zeros((2, 1))
    # The small terms are lost on the way up and kept on the way down, so the error grows while beta returns to zero.
    for new in [large + small, small, np.zeros(TILE)] * 50:
        change = new - beta
        coef = np.array([change, np.abs(new) - np.abs(beta) + gram.movement_weight * np.abs(change)])
        gram.add(rows[:1], rows, coef, sums, THREADS)
        beta = new
    assert 0.3 < abs(sums[0, 0]) / gram.error_bounds(rows[:1], sums[1], 0.0)[0] <= 1


@pytest.mark.parametrize("gamma", [1e-4, 0.05, 1, 10])
@pytest.mark.parametrize("X", [blobs(400, 2)[0], blobs(400, 40)[0].repeat(2, axis=0), mostly_zeros()[0]])
def test_the_bound_holds_on_centred_and_scaled_data(gamma, X):
    gram, K = TiledGram(*tile(kernels.RBF(gamma), arrange(X))).in_float32(), kernels.RBF(gamma)(X)
    values = float32_values(gram)
    errors = np.abs(values - K).sum(axis=1)  # This is the worst case over the multipliers' signs.
    assert errors.max() > 0
    assert (errors <= gram.error_bounds(np.arange(len(X)), values.sum(axis=1), len(X))).all()

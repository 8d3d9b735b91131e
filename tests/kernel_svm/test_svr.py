"""What is particular to SVR and NuSVR: the tube, and the size of the targets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVR, NuSVR, kernels


def wave(rows, noise=0.3):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + noise * random.normal(size=rows)


@pytest.mark.parametrize("C", [10, np.inf])
def test_a_hand_solved_case(C):
    model = SVR(kernel="linear", epsilon=0.5, C=C).fit([[0], [1], [2]], [0, 2, 4])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1.5, 0.5])
    assert_allclose(model.dual_coef_, [[-0.75, 0.75]])
    assert_allclose([model.certificate_.primal, model.certificate_.dual], 1.125)


@pytest.mark.parametrize("rows", [80, 1500])
def test_the_certificate_states_the_textbook_primal(rows):
    X, y = wave(rows)
    model = SVR(C=3, gamma=0.4, epsilon=0.2, tol=1e-6).fit(X, y)
    coef, vectors = model.dual_coef_[0], model.support_vectors_
    loss = np.maximum(np.abs(y - model.predict(X)) - 0.2, 0).sum()
    assert model.certificate_.primal == pytest.approx(coef @ kernels.RBF(0.4)(vectors, vectors) @ coef / 2 + 3 * loss)


@pytest.mark.parametrize("make", [SVR, NuSVR])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_targets_in_dollars_give_the_same_model(make, kernel):
    X, y = wave(1001)
    tube = {"epsilon": 1e4} if make is SVR else {}
    model = make(kernel=kernel, C=1e5, **tube).fit(X, 1e5 * y + 1e7)
    assert model.certificate_.optimal
    assert_allclose((model.predict(X) - 1e7) / 1e5, make(kernel=kernel, tol=1e-8).fit(X, y).predict(X), atol=1e-6)


def test_targets_too_large_for_tol_warn():
    X, y = wave(100)
    with pytest.warns(ConvergenceWarning, match="raise tol"):
        assert SVR(C=1e15).fit(X, 1e15 * y).certificate_.status == "stalled"


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_a_tube_that_holds_every_row_gives_a_constant(kernel):
    X, y = wave(50)
    X = X @ X.T if kernel == "precomputed" else X
    model = SVR(kernel=kernel, epsilon=100, warm_start=True).fit(X, y).fit(X, y)
    assert model.dual_coef_.shape == (1, 0) and model.certificate_.optimal
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


@pytest.mark.parametrize("rows", [60, 1000])
def test_an_infinite_c_keeps_every_row_in_the_tube(rows):
    X, y = wave(rows, noise=0)
    model = SVR(C=np.inf).fit(X, y)
    assert np.abs(model.predict(X) - y).max() <= 0.1 + 1e-3
    assert model.certificate_.optimal and 0 <= model.certificate_.gap < 0.02 * model.certificate_.dual


@pytest.mark.parametrize("rows", [60, 1000])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_an_infinite_c_refuses_rows_that_no_tube_holds(kernel, rows):
    X, y = wave(rows)
    X[0], y[0] = X[1], y[1] + 1
    with pytest.raises(ValueError, match="Use a finite C, or a larger epsilon"):
        SVR(kernel=kernel, C=np.inf).fit(X, y)


def test_nu_regression_needs_a_finite_c():
    with pytest.raises(ValueError, match="'C' parameter of NuSVR"):
        NuSVR(C=np.inf).fit(*wave(20))


@pytest.mark.parametrize("nu", [0.05, 0.33, 0.8])
def test_nu_lies_between_the_shares_of_bound_rows_and_of_support_vectors(nu):
    X, y = wave(900)
    model = NuSVR(nu=nu, C=2).fit(X, y)
    assert (np.abs(model.dual_coef_) == 2).sum() <= nu * len(y) <= len(model.support_)


@pytest.mark.parametrize("make", [SVR, NuSVR])
def test_bad_targets_are_refused(make):
    X, y = wave(20)
    for bad, message in ((np.where(y > 0, np.nan, y), "NaN"), (y[1:], "inconsistent"), (["a"] * 20, "convert")):
        with pytest.raises(ValueError, match=message):
            make().fit(X, bad)


def test_a_linear_kernel_that_is_stopped_with_all_targets_on_one_side_stays_feasible():
    for seed in range(10):
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(150, 3)), random.integers(7, size=150)
        with pytest.warns(ConvergenceWarning):
            assert SVR(kernel="linear", max_iter=0).fit(X, y).certificate_.status == "max_iter"

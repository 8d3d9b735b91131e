"""A fit is optimal only if exact sums agree, however large its partial sums grow before they cancel."""

import math

import numpy as np
import pytest
import scipy.sparse as sp

from widemargin import SVC, certify
from widemargin._core.summation import compensated_sum


def exact_sums(terms):
    return np.array([math.fsum(line) for line in terms.tolist()])


def kkt_gap(model, y, scores):
    signs, beta = 2.0 * y - 1, np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    residual, upper = signs - scores, model.C * y
    return residual[beta < upper].max() - residual[beta > upper - model.C].min()


def coin_tosses(rows, columns):
    random = np.random.default_rng(0)
    return random.uniform(size=(rows, columns)), random.integers(2, size=rows)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("size", [1, 300, 2000])
def test_a_compensated_sum_is_the_exact_one_rounded(layout, size):
    random = np.random.default_rng(size)
    half = random.uniform(size=(1000, 7)) * (random.random((1000, 7)) < 0.8)
    rows, coef = np.vstack([half, half[::-1] * (1 + 1e-9)]), np.repeat([1e6 / 3, -1e6 / 3], 1000)
    pieces = ((coef[start : start + size], layout(rows[start : start + size])) for start in range(0, 2000, size))
    assert compensated_sum(pieces, 7) == pytest.approx(exact_sums(rows.T * coef), rel=1e-15, abs=0)


@pytest.mark.parametrize(("rows", "C", "tol"), [(1500, 1e4, 1e-9), (700, 1.0, 2e-13)], ids=["large", "small"])
def test_a_wide_kernel_does_not_converge_on_its_own_rounding(rows, C, tol):
    X, y = coin_tosses(rows, 5)
    model = SVC(C=C, gamma=1, tol=tol).fit(X, y)
    K = np.exp(-np.square(X[:, None] - model.support_vectors_).sum(axis=2))
    assert model.certificate_.optimal and certify(model, X, y).optimal
    assert kkt_gap(model, y, exact_sums(K * model.dual_coef_)) <= tol


def test_nor_does_a_linear_kernel_on_a_long_column():
    X, y = coin_tosses(3000, 3)
    X[:, 0], y = 2e4 * X[:, 0], (y + 1.1 * X[:, 0] > 1).astype(int)
    model = SVC(kernel="linear", C=10).fit(X, y)
    assert model.certificate_.optimal and certify(model, X, y).optimal
    assert kkt_gap(model, y, exact_sums(X * model.coef_)) <= model.tol


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_stopped_fit_is_judged_by_its_exact_gap_and_not_by_its_running_estimate():
    X, y = coin_tosses(600, 1)
    outcomes = set()
    for tol in (2.5e-10, 5e-10, 1e-9, 3e-9, 4e-9, 1e-7):
        model = SVC(gamma=8e4, C=100, tol=tol, callback=lambda progress, tol=tol: progress.kkt_violation <= tol)
        certificate = model.fit(X, y).certificate_
        gap = kkt_gap(model, y, exact_sums(np.exp(-8e4 * np.square(X - model.support_vectors_.T)) * model.dual_coef_))
        assert certificate.kkt_violation == pytest.approx(gap, abs=0.01 * tol)
        assert certificate.optimal == certify(model, X, y).optimal == (gap <= tol)
        outcomes.add(certificate.status)
    # The callback stops on an estimate within tol, so its status shows that rounding made an estimate too low.
    assert outcomes == {"callback", "optimal"}

"""The solver and the certificate of the L1 penalty."""

from dataclasses import replace

import numpy as np
import pytest
from linear_cases import BIASES_SQUARED, certificate_of, noisy_classes, run, text_like
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.svm import LinearSVC

from widemargin import qp
from widemargin._linear_svm import l1
from widemargin._linear_svm.certificate import certify_l1
from widemargin._linear_svm.l1 import solve_l1
from widemargin._linear_svm.problem import linear_classification


def stated(labels, penalties=1.0, bias_squared=1.0):
    return linear_classification(
        np.where(labels == 1, 1.0, -1.0), penalties * np.ones(len(labels)), "squared", bias_squared
    )


def clarabel_optimum(problem, X):
    """Over the positive and negative parts of w and b, and the shortfalls."""
    signed = problem.signs.T * np.column_stack([X, np.full(len(X), float(problem.bias_squared > 0))])
    prices = np.append(np.ones(X.shape[1]), problem.bias_squared**-0.5 if problem.bias_squared else 1.0)
    rows, parts = len(X), 2 * len(prices)
    P, q = np.diag(np.r_[np.zeros(parts), 2 * problem.penalties]), np.r_[prices, prices, np.zeros(rows)]
    G = np.vstack([np.hstack([-signed, signed, -np.eye(rows)]), -np.eye(parts, parts + rows)])
    return qp.solve(P, q, G, np.r_[-np.ones(rows), np.zeros(parts)]).objective


def test_a_case_solved_by_hand():
    # |w| + 2 (1 - w)^2 is least at 3/4, and the second column buys the same at twice the price.
    X, problem = np.array([[1.0, 0.5], [-1.0, -0.5]]), stated(np.array([1, 0]))
    found = run(solve_l1, problem, X)
    assert found.w.tolist() == [pytest.approx(0.75), 0.0]
    assert found.b == 0
    assert certificate_of(certify_l1, problem, X, found).dual == pytest.approx(0.875)


@pytest.mark.parametrize("seed", range(24))
def test_the_optimum_is_clarabels(seed):
    X, labels, penalties = noisy_classes(seed, 2)
    problem = stated(labels, penalties, BIASES_SQUARED[seed % 4])
    found = run(solve_l1, problem, X)
    certificate = certificate_of(certify_l1, problem, X, found)
    assert (found.status, certificate.status) == ("optimal", "optimal")
    assert [certificate.primal, certificate.dual] == pytest.approx([clarabel_optimum(problem, X)] * 2, rel=1e-6)
    assert np.abs(found.beta @ X).max() <= 1 + 1e-9


def test_the_model_and_its_zeros_are_scikit_learns():
    X, labels = load_wine(return_X_y=True)
    X, weights = (X - X.mean(axis=0)) / X.std(axis=0), np.random.default_rng(0).uniform(0.5, 2, len(X))
    peer = LinearSVC(penalty="l1", C=0.03, intercept_scaling=3, tol=1e-9, max_iter=10**5, random_state=0)
    peer.fit(X, labels == 1, weights)
    found = run(solve_l1, stated(labels, 0.03 * weights, 9.0), X)
    np.testing.assert_allclose(np.append(found.w, found.b), np.append(peer.coef_, peer.intercept_), atol=1e-5)
    assert (found.w == 0).any()
    np.testing.assert_array_equal(found.w == 0, peer.coef_[0] == 0)


@pytest.mark.parametrize("bias_squared", BIASES_SQUARED[:3])
@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1, 1e3, 1e6, "mixed"])
def test_any_scale_reaches_the_optimum(scale, bias_squared):
    cases = [load_wine(return_X_y=True), load_breast_cancer(return_X_y=True)]
    for X, labels in cases + [noisy_classes(seed, 2)[:2] for seed in range(6)]:
        scaled = X * (np.geomspace(1e-6, 1e6, X.shape[1]) if scale == "mixed" else scale)
        problem = stated(labels, bias_squared=bias_squared)
        assert certificate_of(certify_l1, problem, scaled, run(solve_l1, problem, scaled, tol=1e-4), 1e-4).optimal


@pytest.mark.parametrize("bias_squared", BIASES_SQUARED[:3])
@pytest.mark.parametrize("C", [1, 300])
def test_wide_sparse_rows(C, bias_squared):
    X, labels = text_like(400, 3000, 2)
    problem = stated(labels, C, bias_squared)
    found = run(solve_l1, problem, X)
    assert certificate_of(certify_l1, problem, X, found).optimal
    assert 0 < np.count_nonzero(found.w) < 1000


@pytest.mark.parametrize("most_factorised", [10, 2048])
def test_wide_dense_rows(monkeypatch, most_factorised):
    monkeypatch.setattr(l1, "MOST_FACTORISED", most_factorised)
    X = np.random.default_rng(0).normal(size=(60, 300))
    problem = stated(X[:, :3].sum(axis=1) > 1, 0.3)
    assert certificate_of(certify_l1, problem, X, run(solve_l1, problem, X)).optimal


def test_a_start_saves_steps():
    X, labels = load_breast_cancer(return_X_y=True)
    problem = stated(labels, 1.1)
    cold, warm = (run(solve_l1, problem, X, guess=guess) for guess in (None, run(solve_l1, stated(labels), X)))
    assert warm.steps < cold.steps
    np.testing.assert_allclose(warm.w, cold.w, atol=1e-6)


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ({"max_iter": 2}, "max_iter"),
        ({"max_time": 0}, "max_time"),
        ({"callback": lambda progress: progress.iteration == 2}, "callback"),
    ],
)
def test_an_early_stop_says_why_and_brackets_the_optimum(limit, status):
    X, labels = load_breast_cancer(return_X_y=True)
    problem = stated(labels, bias_squared=np.inf)
    found = run(solve_l1, problem, X, **limit)
    certificate = certificate_of(certify_l1, problem, X, found)
    assert (found.status, certificate.status) == (status, "not_optimal")
    assert (
        certificate.dual < certificate_of(certify_l1, problem, X, run(solve_l1, problem, X)).dual < certificate.primal
    )


def test_columns_beyond_float64_stall():
    X, labels = load_breast_cancer(return_X_y=True)
    found = run(solve_l1, stated(labels[:400]), 1e30 * X[:400, :5], max_iter=-1)
    assert found.status == "stalled"
    assert found.steps < 1000


def test_the_certificate_refuses_wrong_answers():
    X, labels, penalties = noisy_classes(2, 2)
    problem = stated(labels, penalties, np.inf)
    found = run(solve_l1, problem, X)
    best = certificate_of(certify_l1, problem, X, found)
    assert certificate_of(certify_l1, problem, X, replace(found, w=1.1 * found.w)).status == "not_optimal"
    assert certificate_of(certify_l1, problem, X, replace(found, beta=1.5 * found.beta)).dual <= best.primal
    for beta in (-found.beta, np.maximum(found.beta, 0)):
        assert certificate_of(certify_l1, problem, X, replace(found, beta=beta)).status == "infeasible"

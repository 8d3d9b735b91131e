"""The solver and the certificate of Crammer and Singer's multiclass SVM."""

from dataclasses import replace

import numpy as np
import pytest
from linear_cases import BIASES_SQUARED, certificate_of, noisy_classes, run, text_like
from sklearn.datasets import load_iris, load_wine
from sklearn.svm import LinearSVC

import widemargin
from widemargin import qp
from widemargin._linear_svm.crammer_singer import newton
from widemargin._linear_svm.crammer_singer.problem import CrammerSingerProblem
from widemargin._linear_svm.crammer_singer.problem import certify_crammer_singer as certify
from widemargin._linear_svm.crammer_singer.solver import solve_crammer_singer as solve


def stated(labels, penalties=1.0, bias_squared=1.0):
    return CrammerSingerProblem(labels, labels.max() + 1, penalties * np.ones(len(labels)), bias_squared)


def clarabel_optimum(problem, X):
    """Over each class's weights and intercept, and each row's loss."""
    rows, classes = np.column_stack([X, np.full(len(X), float(problem.bias_squared > 0))]), np.eye(problem.class_count)
    costs = np.tile(np.append(np.ones(X.shape[1]), 1 / (problem.bias_squared or 1)), len(classes))
    own = classes[problem.labels]
    G = np.vstack(
        [np.hstack([np.einsum("ik,ij->ikj", k - own, rows).reshape(len(X), -1), -np.eye(len(X))]) for k in classes]
    )
    P, q = np.diag(np.r_[costs, np.zeros(len(X))]), np.r_[0 * costs, problem.penalties]
    return qp.solve(P, q, G, (own - 1).T.ravel()).objective


@pytest.mark.parametrize(("C", "own", "objective"), [(10, 2 / 3, 1.0), (0.2, 0.2, 0.51)])
def test_a_case_solved_by_hand(C, own, objective):
    # Each row has a column to itself, where its class's weight is `own` and the others' is -own / 2.
    problem = stated(np.arange(3), C, 0.0)
    found = run(solve, problem, np.eye(3))
    np.testing.assert_allclose(found.w, own * (1.5 * np.eye(3) - 0.5))
    assert certificate_of(certify, problem, np.eye(3), found).dual == pytest.approx(objective)


@pytest.mark.parametrize("seed", range(24))
def test_the_optimum_is_clarabels(seed):
    X, labels, penalties = noisy_classes(seed, 2 + seed // 6)
    problem = stated(labels, penalties, bias_squared := BIASES_SQUARED[seed % 4])
    model = widemargin.LinearSVC(multi_class="crammer_singer", tol=1e-7, fit_intercept=bias_squared > 0)
    model.set_params(penalize_intercept=bias_squared < np.inf, intercept_scaling=10 if bias_squared == 100 else 1)
    certificate = model.fit(X, labels, penalties).certificate_
    assert certificate.status == "optimal"
    assert [certificate.primal, certificate.dual] == pytest.approx([clarabel_optimum(problem, X)] * 2, rel=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_model_is_scikit_learns_with_weights(classes):
    X, labels, weights = noisy_classes(2, classes)
    peer = LinearSVC(multi_class="crammer_singer", intercept_scaling=3, class_weight={0: 2}, tol=1e-9, random_state=0)
    peer.set_params(max_iter=10**5).fit(X, labels, weights)
    model = widemargin.LinearSVC(**peer.get_params()).fit(X, labels, weights)
    ours, theirs = (np.column_stack([fit.coef_, fit.intercept_]) for fit in (model, peer))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("bias_squared", BIASES_SQUARED[:3])
@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1, 1e3, 1e6, "mixed"])
def test_any_scale_reaches_the_optimum(scale, bias_squared):
    cases = [load_wine(return_X_y=True), load_iris(return_X_y=True)]
    for X, labels in cases + [noisy_classes(seed, 4)[:2] for seed in range(6)]:
        scaled = X * (np.geomspace(1e-6, 1e6, X.shape[1]) if scale == "mixed" else scale)
        problem = stated(labels, bias_squared=bias_squared)
        assert certificate_of(certify, problem, scaled, run(solve, problem, scaled, tol=1e-4), 1e-4).optimal


@pytest.mark.parametrize("bias_squared", BIASES_SQUARED[:3])
@pytest.mark.parametrize(("C", "most_factorised"), [(0.3, 2048), (1e3, 2048), (1e3, 10)])
def test_wide_sparse_rows(monkeypatch, C, most_factorised, bias_squared):
    monkeypatch.setattr(newton, "MOST_FACTORISED", most_factorised)
    X, labels = text_like(300, 400, 3)
    problem = stated(labels, C, bias_squared)
    assert certificate_of(certify, problem, X, run(solve, problem, X)).optimal


@pytest.mark.parametrize("classes", [2, 3])
def test_a_start_saves_steps(classes):
    X, labels = load_wine(return_X_y=True)
    cold = widemargin.LinearSVC(multi_class="crammer_singer", C=0.95, tol=1e-7).fit(X, labels % classes)
    warm = widemargin.LinearSVC(multi_class="crammer_singer", tol=1e-7, warm_start=True).fit(X, labels % classes)
    assert warm.set_params(C=0.95).fit(X, labels % classes).n_iter_ < cold.n_iter_
    np.testing.assert_allclose(warm.coef_, cold.coef_, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_progress_ends_at_the_objective(classes):
    X, labels = load_wine(return_X_y=True)
    heard = []
    model = widemargin.LinearSVC(multi_class="crammer_singer", callback=heard.append).fit(X, labels % classes)
    assert heard[-1].iteration == model.n_iter_
    assert heard[-1].primal == pytest.approx(model.certificate_.primal)


@pytest.mark.parametrize("steps", [3, 15])
def test_an_early_stop_says_why_and_brackets_the_optimum(steps):
    X, labels = load_wine(return_X_y=True)
    problem = stated(labels, bias_squared=np.inf)
    optimum = certificate_of(certify, problem, X, run(solve, problem, X)).dual
    for status, limit in {"max_iter": steps, "max_time": 0, "callback": lambda now: now.iteration == steps}.items():
        found = run(solve, problem, X, **{status: limit})
        certificate = certificate_of(certify, problem, X, found)
        assert (found.status, certificate.status) == (status, "not_optimal")
        assert certificate.dual < optimum < certificate.primal


def test_columns_beyond_float64_stall():
    X, labels = load_iris(return_X_y=True)
    found = run(solve, stated(labels), 1e30 * X, max_iter=-1)
    assert found.status == "stalled"
    assert found.steps < 1000


def test_the_certificate_refuses_wrong_answers():
    X, labels = load_iris(return_X_y=True)
    problem = stated(labels, bias_squared=np.inf)
    found = run(solve, problem, X)
    assert certificate_of(certify, problem, X, replace(found, w=1.1 * found.w)).status == "not_optimal"
    for beta in (-found.beta, 2 * found.beta, found.beta * (labels > 0)[:, None]):
        assert certificate_of(certify, problem, X, replace(found, beta=beta)).status == "infeasible"

"""`widemargin.qp`, and the textbook dual that `SVC(solver="qp")` hands to it."""

import numpy as np
import pytest
import scipy.sparse as sp
from samples import blobs
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, certify, qp

DISC = {"P": 2 * np.eye(2), "q": [-2, -2], "G": [[1, 1]], "h": [1]}
ROWS, SIGNS = np.array([[3.0, 3], [4, 3], [1, 1]]), np.array([1.0, 1, -1])


def close(value, within=1e-9):
    return pytest.approx(np.asarray(value, float), abs=within, rel=within)


def planted(seed, rank=None, is_degenerate=False):
    """A problem built around a known optimum. Returns it, x, and the two kinds of multiplier."""
    random = np.random.default_rng(seed)
    size = int(random.integers(4, 12))
    root = random.normal(size=(size + 2 if rank is None else rank, size))
    P, G, A = root.T @ root, random.normal(size=(2 * size, size)), random.normal(size=(seed % 3, size))
    x, eq = random.normal(size=size), random.normal(size=len(A))
    binds = np.arange(len(G)) < (size + 3 if is_degenerate else size - 3)
    ineq = random.uniform(0.5, 2, len(G)) * binds
    if is_degenerate:
        ineq[::2] = 0
        G[-1], binds[-1], A, eq = G[1], True, np.vstack([A, 2 * A]), np.concatenate([eq, eq])
    h = G @ x + random.uniform(0.5, 2, len(G)) * ~binds
    return {"P": P, "q": -(P @ x + G.T @ ineq + A.T @ eq), "G": G, "h": h, "A": A, "b": A @ x}, x, ineq, eq


def in_other_units(problem, seed, decades):
    """The same problem with every variable, every constraint and the objective rescaled. Also x's factors."""
    random = np.random.default_rng(seed)
    P, q, G, h, A, b = problem.values()
    x, walls, rails, cost = (10 ** random.uniform(-decades, decades, size) for size in (len(q), len(h), len(b), 1))
    scaled = (cost * P / x / x[:, None], cost * q / x, walls[:, None] * G / x, walls * h, rails[:, None] * A / x)
    return dict(zip(problem, (*scaled, rails * b), strict=True)), x


def test_the_nearest_point_of_a_line():
    result = qp.solve([[2, 0], [0, 2]], [0, 0], A=[[1, 1]], b=[2])
    assert result.optimal and result.x == close([1, 1]) and result.objective == close(2)
    assert result.eq_multipliers == close([-2]) and result.eq_shadow_prices == close([2])
    assert "rises by 2" in str(result)


def test_an_inequality_has_a_price_only_where_it_binds():
    tight, loose = qp.solve(**DISC), qp.solve(**DISC | {"h": [3]})
    assert tight.x == close([0.5, 0.5]) and tight.objective == close(-1.5) and tight.ineq_multipliers == close([1])
    assert loose.x == close([1, 1]) and loose.ineq_multipliers.tolist() == [0]
    assert "falls by 1" in str(tight) and "stays" in str(loose)


def test_a_limit_that_only_touches_the_optimum():
    result = qp.solve(**DISC | {"h": [2]})
    assert result.x == close([1, 1]) and result.ineq_multipliers == close([0])


def test_the_hard_margin_in_primal_and_dual_form():
    signed = SIGNS[:, None] * ROWS
    primal = qp.solve(np.diag([1, 1, 0]), np.zeros(3), -np.column_stack([signed, SIGNS]), -np.ones(3))
    dual = qp.solve(signed @ signed.T, -np.ones(3), -np.eye(3), np.zeros(3), SIGNS, 0)
    assert primal.x == close([0.5, 0.5, -2]) and primal.ineq_multipliers == close([0.25, 0, 0.25])
    assert dual.x == close([0.25, 0, 0.25]) and dual.eq_multipliers == close([-2])
    assert [primal.objective, -dual.objective] == close([0.25, 0.25])


@pytest.mark.parametrize("seed", [1, 2])
def test_shadow_prices_are_the_slopes_of_the_minimum(seed):
    problem = planted(seed)[0]
    result = qp.solve(**problem)
    for side, prices in (("h", result.ineq_shadow_prices), ("b", result.eq_shadow_prices)):
        for step, price in list(zip(1e-5 * np.eye(len(prices)), prices, strict=True))[::3]:
            up, down = (qp.solve(**problem | {side: problem[side] + change}).objective for change in (step, -step))
            assert (up - down) / 2e-5 == close(price, 1e-6)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("decades", [0, 8])
def test_a_planted_optimum_is_found_in_any_units(seed, decades):
    problem, x, ineq, eq = planted(seed)
    problem, factors = in_other_units(problem, seed, decades)
    result = qp.solve(**problem)
    assert result.optimal and result.x / factors == close(x)
    assert np.array_equal(result.ineq_multipliers == 0, ineq == 0)
    if not decades:
        assert result.ineq_multipliers == close(ineq) and result.eq_multipliers == close(eq)
    assert qp.check(**problem, x=x * factors).optimal
    assert not qp.check(**problem, x=(x + 0.01 * (np.arange(len(x)) == seed % 4)) * factors).optimal


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("is_degenerate", [False, True])
def test_singular_and_degenerate_problems(seed, rank, is_degenerate):
    problem, x, _, _ = planted(seed, rank, is_degenerate)
    result = qp.solve(**problem)
    assert result.optimal and result.objective == close(x @ problem["P"] @ x / 2 + problem["q"] @ x)
    assert qp.check(**problem, x=x).optimal and qp.check(**problem, x=result.x).optimal


def test_a_linear_program_agrees_with_scipy():
    random = np.random.default_rng(0)
    q, G, h = random.normal(size=6), random.normal(size=(30, 6)), random.uniform(1, 2, 30)
    result, peer = qp.solve(np.zeros((6, 6)), q, G, h), linprog(q, G, h, bounds=(None, None))
    assert result.x == close(peer.x) and result.ineq_shadow_prices == close(peer.ineqlin.marginals)


@pytest.mark.parametrize("far", [1e6, 1e12, 1e19, 1e30])
def test_a_far_limit_changes_nothing(far):
    problem = DISC | {"G": [[1, 1], [1, 0], [0, 1], [-1, 0], [0, -1]], "h": [1, far, far, far, far]}
    assert qp.solve(**problem).x == close([0.5, 0.5])
    assert not qp.check(**problem, x=[0.51, 0.5]).optimal and not qp.check(**problem, x=[0.51, 0.49]).optimal


@pytest.mark.parametrize(
    ("problem", "objective"),
    [
        ({"P": 2, "q": -2}, -1),
        ({"P": 0, "q": 0}, 0),
        ({"P": 1, "q": 0, "G": -1, "h": 0}, 0),
        ({"P": 0, "q": 0, "G": [[1], [-1]], "h": [2, -1]}, 0),
        ({"P": 0, "q": 1, "G": [[1], [-1]], "h": [3, -3]}, 3),
        ({"P": np.ones((2, 2)), "q": [-1, -1]}, -0.5),
        ({"P": 2, "q": -2, "G": [[0], [0]], "h": [0, 1], "A": 0, "b": 0}, -1),
        ({"P": 2, "q": -2, "G": [], "h": []}, -1),
        ({"P": np.diag([1e-12, 1]), "q": [-1, 0]}, -5e11),
    ],
)
def test_problems_with_next_to_nothing_in_them(problem, objective):
    result = qp.solve(**problem)
    assert result.optimal and result.objective == close(objective) and qp.check(**problem, x=result.x).optimal


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_matrix, np.ndarray.tolist])
def test_sparse_matrices_and_lists(kind):
    problem, x, _, _ = planted(1)
    problem |= {name: kind(problem[name]) for name in "PGA"} | {"q": problem["q"][:, None]}
    assert qp.solve(**problem).x == close(x) and qp.check(**problem, x=x.tolist()).optimal


def test_a_large_sparse_problem():
    size = 10_000
    target, identity = np.random.default_rng(0).normal(size=size), sp.eye_array(size)
    result = qp.solve(identity, -target, -identity, np.zeros(size))
    assert result.x == close(np.maximum(target, 0)) and "and 9980 more" in str(result)
    assert qp.check(identity, -target, -identity, np.zeros(size), x=result.x).optimal


def test_check_fits_the_multipliers_that_are_missing():
    problem, x, ineq, eq = planted(2)
    for given in ({}, {"ineq_multipliers": ineq}, {"eq_multipliers": eq}):
        result = qp.check(**problem, x=x, **given)
        assert result.optimal and result.ineq_multipliers == close(ineq) and result.eq_multipliers == close(eq)


@pytest.mark.parametrize(
    ("limit", "x", "multiplier", "name", "violation"),
    [
        (1, [0.5, 0.5], [2], "stationarity", 1),
        (1, [0, 0], None, "stationarity", 2),
        (1, [1, 0], None, "stationarity", None),
        (3, [1.5, 1.5], None, "stationarity", 1),
        (1, [1, 1], [0], "primal_feasibility", 1),
        (1, [1, 1], None, "primal_feasibility", 1),
        (3, [1.5, 1.5], [-1], "dual_feasibility", 1),
        (1, [0, 0], [2], "complementary_slackness", 2),
    ],
)
def test_each_condition_can_fail_alone(limit, x, multiplier, name, violation):
    result = qp.check(**DISC | {"h": [limit]}, x=x, ineq_multipliers=multiplier)
    assert not result.optimal and result.kkt.failed == (name,)
    assert violation is None or getattr(result.kkt, name) == close(violation)
    assert str(result).startswith("not optimal") and str(result).count("FAILS") == 1


def test_huge_multipliers_that_cancel_excuse_nothing():
    result = qp.check(np.eye(2), [0, 0], A=[[1, 1], [1, 1]], b=[2, 2], x=[2, 0], eq_multipliers=[1e9, -1e9])
    assert result.kkt.failed == ("stationarity",)


def test_a_distant_point_of_an_unbounded_problem_is_not_optimal():
    assert qp.check(np.ones((2, 2)), [1, -1], x=[-1e9, 1e9]).kkt.failed == ("stationarity",)


def test_tol_decides_about_a_rounded_point():
    assert not qp.check(**DISC, x=[0.4999, 0.5]).optimal and qp.check(**DISC, x=[0.4999, 0.5], tol=1e-3).optimal


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ({"P": 1, "q": 0, "G": [[1], [-1]], "h": [0, -1]}, "is infeasible"),
        ({"P": 1, "q": 0, "G": [[1], [-1]], "h": [1e-12, -2e-12]}, "is infeasible"),
        ({"P": 1, "q": 0, "A": [[1], [1]], "b": [0, 1]}, "is infeasible"),
        ({"P": 1, "q": 0, "G": 0, "h": -1}, "is infeasible"),
        ({"P": np.zeros((2, 2)), "q": [0, 1], "G": [[1, 0], [-1, 0]], "h": [0, -1]}, "is infeasible"),
        ({"P": 0, "q": 1}, "is unbounded"),
        ({"P": 0, "q": 1e-12, "G": 1, "h": 0}, "is unbounded"),
        ({"P": np.ones((2, 2)), "q": [1, -1]}, "is unbounded"),
        ({"P": np.diag([1, 0]), "q": [0, 1], "A": [1, 0], "b": 1}, "is unbounded"),
        ({"P": -1, "q": 0}, "not convex"),
        ({"P": [[0, 1], [1, 0]], "q": [0, 0]}, "not convex"),
        ({"P": [[1e8, 1.001], [1.001, 1e-8]], "q": [0, 0]}, "not convex"),
        (DISC | {"P": [[2, 1], [0, 2]]}, "P must be symmetric"),
        (DISC | {"P": None}, "P must hold numbers; got None"),
        (DISC | {"P": np.eye(3)}, r"P must have shape \(2, 2\)"),
        (DISC | {"P": np.ones((2, 2, 2))}, r"P must have shape \(2, 2\)"),
        (DISC | {"P": [[1, 0], [1]]}, "P must hold numbers"),
        (DISC | {"P": 1j * sp.eye_array(2)}, "P must hold numbers"),
        (DISC | {"q": []}, "q is empty"),
        (DISC | {"q": np.eye(2)}, "q must be a vector"),
        (DISC | {"q": ["a", "b"]}, "q must hold numbers"),
        (DISC | {"q": [np.nan, 0]}, "q contains NaN"),
        (DISC | {"G": sp.csr_array([[np.nan, 1]])}, "G contains NaN"),
        (DISC | {"h": [np.inf]}, "h contains NaN or infinity. Leave out"),
        (DISC | {"h": [1, 2]}, r"G must have shape \(2, 2\)"),
        (DISC | {"h": None}, "both G and h"),
        (DISC | {"b": [1]}, "both A and b"),
    ],
)
def test_a_problem_without_an_answer_is_told_why(problem, message):
    with pytest.raises(ValueError, match=message):
        qp.solve(**problem)


@pytest.mark.parametrize(
    "change", [{"x": [1]}, {"x": [np.nan, 0]}, {"ineq_multipliers": [1, 1]}, {"eq_multipliers": [1]}, {"tol": 0}]
)
def test_check_names_a_bad_argument(change):
    with pytest.raises(ValueError, match=f"^{next(iter(change))} "):
        qp.check(**DISC, **{"x": [0, 0]} | change)


def assert_solvers_agree(X, y, weights=None, **options):
    options["decision_function_shape"] = "ovo"
    textbook = SVC(solver="qp", **options).fit(X, y, weights)
    default = SVC(tol=1e-8, **options).fit(X, y, weights)
    assert textbook.certificate_.optimal and certify(textbook, X, y, weights).kkt_violation < 1e-8
    assert np.array_equal(textbook.support_, default.support_)
    assert textbook.certificate_.dual == pytest.approx(default.certificate_.dual, rel=1e-8)
    assert textbook.decision_function(X) == close(default.decision_function(X), 1e-5)


def test_svc_on_the_worked_example():
    model = SVC(kernel="linear", C=np.inf, solver="qp").fit(ROWS, SIGNS)
    assert model.coef_ == close([[0.5, 0.5]]) and model.intercept_ == close([-2])
    assert model.support_.tolist() == [2, 0] and model.dual_coef_ == close([[-0.25, 0.25]])
    assert [model.certificate_.primal, model.certificate_.dual] == close([0.25, 0.25])


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "cosine", "laplacian", lambda A, B: (A @ B.T + 1) ** 2])
@pytest.mark.parametrize("C", [1e-3, 1, 100])
def test_svc_agrees_with_the_default_solver(kernel, C):
    assert_solvers_agree(*blobs(rows=81), kernel=kernel, C=C)


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_svc_with_weights_and_many_classes(kind):
    X, y = blobs(classes=4)
    weights = 10 ** np.random.default_rng(0).uniform(-3, 2, len(y)) * (np.arange(len(y)) % 7 > 0)
    assert_solvers_agree(kind(X), y, weights, class_weight={1: 3})


@pytest.mark.parametrize("scale", [1e-5, 1, 1e5])
def test_svc_with_a_hard_margin(scale):
    X, y = blobs(rows=60, spread=0.15)
    assert_solvers_agree(scale * X, y, kernel="linear", C=np.inf)
    assert_solvers_agree(*blobs(rows=60, classes=3), C=np.inf, gamma=1)


def test_svc_with_a_huge_penalty():
    X, y = blobs()
    model = SVC(C=1e9, solver="qp").fit(X, y)
    assert model.certificate_.optimal and np.array_equal(model.support_, SVC(C=np.inf, tol=1e-6).fit(X, y).support_)
    assert SVC(kernel="linear", C=1e7, solver="qp").fit(X, y).certificate_.optimal


def test_svc_with_columns_on_very_different_scales():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 2))
    model = SVC(kernel="linear", solver="qp").fit(X * [1, 1e5], X[:, 0] + random.normal(size=60) > 0)
    assert model.certificate_.optimal and model.certificate_.dual == close(32.622591, 1e-5)


def test_svc_takes_a_kernel_that_is_indefinite_only_by_rounding():
    X, y = blobs()
    model = SVC(kernel="precomputed", solver="qp").fit((X @ X.T).astype(np.float32), y)
    assert model.certificate_.optimal
    assert model.certificate_.dual == close(SVC(kernel="linear", tol=1e-8).fit(X, y).certificate_.dual, 1e-6)


@pytest.mark.parametrize(
    ("X", "y", "kernel"),
    [
        ([[0], [1], [2], [3]], [0, 1, 0, 1], "linear"),
        ([[0], [0], [1]], [0, 1, 1], "rbf"),
        ([[1], [1]], [0, 1], "linear"),
        (*blobs(), "linear"),
        (*blobs(columns=2), "poly"),
    ],
)
def test_svc_says_when_a_hard_margin_is_impossible(X, y, kernel):
    with pytest.raises(ValueError, match="cannot be separated"):
        SVC(kernel=kernel, C=np.inf, solver="qp").fit(X, y)


def test_svc_refuses_an_indefinite_kernel():
    with pytest.raises(ValueError, match="indefinite"):
        SVC(kernel="sigmoid", gamma=1, solver="qp").fit(*blobs())


def test_svc_refuses_many_rows_before_it_computes_their_kernel():
    computed = []

    def kernel(A, B):
        computed.append(len(A) * len(B))
        return A @ B.T

    with pytest.raises(ValueError, match=r"at most 2000 rows .* got 5000"):
        SVC(kernel=kernel, solver="qp").fit(*blobs(rows=5000))
    assert sum(computed) < 5000**2 / 10


@pytest.mark.parametrize("limit", [{"max_iter": 2}, {"max_time": 1e-9}])
@pytest.mark.parametrize("C", [1, np.inf])
def test_svc_stops_at_a_limit(limit, C):
    with pytest.warns(ConvergenceWarning):
        model = SVC(solver="qp", C=C, **limit).fit(*blobs())
    assert model.certificate_.status == next(iter(limit))

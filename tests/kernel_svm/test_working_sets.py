"""How working sets are chosen under a narrow kernel, and solved under an ill-conditioned one."""

from copy import deepcopy

import numpy as np
import pytest
from samples import mostly_zeros
from sklearn.metrics.pairwise import rbf_kernel

from widemargin import SVC, SVR, NuSVC, NuSVR, certify
from widemargin._core.threads import ThreadGroup
from widemargin._gram.build import build_gram
from widemargin._gram.layout import arrange
from widemargin._kernel_svm import decomposition, solver, subproblem
from widemargin._kernel_svm.projected_newton import projected_newton_step
from widemargin.kernels import RBF


def noisy_waves(rows=4000):
    random = np.random.default_rng(0)
    X = random.random((rows, 3))
    return X, (np.sin(9 * X.sum(axis=1)) + random.normal(size=rows) > 0).astype(int)


def fit_and_count_rounds(model, X, y):
    rounds = []
    return model.set_params(callback=rounds.append).fit(X, y), len(rounds)


@pytest.mark.parametrize("model", [SVC(C=30, gamma=200), NuSVC(nu=0.3, gamma=200), SVR(C=10, gamma=200)], ids=str)
def test_neighbourhoods_save_rounds(model, monkeypatch):
    X, y = noisy_waves()
    _, rounds = fit_and_count_rounds(model, X, y)
    found = certify(model, X, y)
    monkeypatch.setattr(decomposition, "NEIGHBOURHOODS_FROM", np.inf)
    _, rounds_without = fit_and_count_rounds(model, X, y)
    assert found.optimal and found.dual == pytest.approx(model.certificate_.dual, rel=1e-5)
    assert rounds < 0.8 * rounds_without


@pytest.mark.parametrize("gamma", [200, 1e9], ids=["narrow", "no row touches another"])
def test_threads_change_no_neighbourhood(gamma):
    X, y = noisy_waves()
    first, second = (SVC(C=30, gamma=gamma, n_jobs=count).fit(X, y) for count in (1, 3))
    assert first.certificate_.optimal and np.array_equal(first.dual_coef_, second.dual_coef_)


@pytest.mark.parametrize("X", [noisy_waves()[0], mostly_zeros()[0], mostly_zeros(300, 70_000, 2e-4)[0]])
@pytest.mark.parametrize("centre", [0, 3])
def test_closeness_falls_with_distance(X, centre):
    rows = np.arange(1, len(X), 2)
    closeness = build_gram(RBF(0.5), arrange(X), 1e8, False).closeness(rows, np.array([centre]), ThreadGroup(1))
    distances = np.linalg.norm(X[rows] - X[centre], axis=1)[np.argsort(-closeness)]
    assert np.diff(distances).min() > -1e-9 and distances[-1] > distances[0]


@pytest.mark.parametrize("seed", range(5))
def test_a_projected_newton_step_keeps_the_sums_and_ends_at_the_least_point_of_its_face(seed):
    random, group = np.random.default_rng(seed), np.arange(80) % 2
    K, violation = rbf_kernel(random.normal(size=(80, 3)), gamma=1), random.normal(size=80)
    beta, limit = random.uniform(-1, 1, 80), np.full(80, 5.0)
    point = projected_newton_step(K.copy(), violation, beta, -limit, limit, group)
    move, is_free = point - beta, np.abs(point) < 5
    assert np.abs(point).max() == 5 and 10 < is_free.sum() < 70 and move @ (violation - 0.5 * K @ move) > 0
    for members in (group == 0, group == 1):
        assert move[members].sum() == pytest.approx(0, abs=1e-12)
        assert np.ptp((violation - K @ move)[members & is_free]) < 1e-7


def test_an_indefinite_subproblem_takes_no_projected_newton_step():
    beta, limit = np.zeros(2), np.ones(2)
    point = projected_newton_step(
        np.array([[1.0, 2], [2, 1]]), np.array([1.0, -1]), beta, -limit, limit, np.zeros(2, int)
    )
    assert point.tolist() == [0, 0]


@pytest.mark.parametrize("model", [SVC(C=1e6, gamma=9), NuSVR(C=1e5, gamma=9)], ids=str)
def test_ill_conditioned_fits_take_projected_newton_steps(model, monkeypatch):
    steps, (X, y) = [], noisy_waves(1600)
    monkeypatch.setattr(
        subproblem, "projected_newton_step", lambda *problem: steps.append(1) or projected_newton_step(*problem)
    )
    assert certify(model.fit(X, y), X, y).optimal and steps


def test_corrected_float32_scores_leave_little_to_float64(monkeypatch):
    (X, y), steps, solve = noisy_waves(), [], solver._Solve._solve_in_float64

    def counted(self):
        before, status = self.stats.steps, solve(self)
        steps[-1] += self.stats.steps - before
        return status

    monkeypatch.setattr(solver._Solve, "_solve_in_float64", counted)
    for most_error in (solver._MOST_ERROR, np.inf):
        monkeypatch.setattr(solver, "_MOST_ERROR", most_error)
        steps.append(0)
        assert certify(SVC(C=30, gamma=400, tol=1e-4).fit(X, y), X, y).optimal
    assert steps[0] < 0.3 * steps[1]


def test_a_stiff_warm_start_turns_to_newton_steps_sooner(monkeypatch):
    (X, y), steps = noisy_waves(1700), []
    first = SVC(C=1e4, gamma=9, warm_start=True).fit(X[20:], y[20:])
    for rounds in (decomposition.EXHAUSTED_BEFORE_WARM_NEWTON, decomposition.EXHAUSTED_BEFORE_NEWTON):
        monkeypatch.setattr(decomposition, "EXHAUSTED_BEFORE_WARM_NEWTON", rounds)
        model = deepcopy(first).fit(X[:-20], y[:-20])
        assert certify(model, X[:-20], y[:-20]).optimal
        steps.append(model.n_iter_.sum())
    assert steps[0] < 0.8 * steps[1]

"""Neighbourhoods reach the same optimum as the worst violators alone, in fewer rounds where the kernel is narrow."""

import numpy as np
import pytest

from widemargin import SVC, SVR, NuSVC, certify
from widemargin._solvers import working_set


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
    monkeypatch.setattr(working_set, "CROWDED", np.inf)
    _, rounds_without = fit_and_count_rounds(model, X, y)
    assert found.optimal and found.dual == pytest.approx(model.certificate_.dual, rel=1e-5)
    assert rounds < 0.8 * rounds_without


@pytest.mark.parametrize("gamma", [200, 1e9], ids=["narrow", "no row touches another"])
def test_threads_change_no_neighbourhood(gamma):
    X, y = noisy_waves()
    first, second = (SVC(C=30, gamma=gamma, n_jobs=count).fit(X, y) for count in (1, 3))
    assert first.certificate_.optimal and np.array_equal(first.dual_coef_, second.dual_coef_)

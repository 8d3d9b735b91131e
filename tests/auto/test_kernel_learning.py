"""The loss that the kernel is learnt by, against refits and finite differences."""

import numpy as np
import pytest

from widemargin._auto import kernel_learning
from widemargin._auto.ridge_loss import loss_gradient
from widemargin._auto.warps import Warps

ROWS = 30


def problem(has_classes, has_groups):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=ROWS), rng.exponential(size=ROWS), rng.random(ROWS) < 0.3])
    signal, weights = X[:, 0] + X[:, 2] + rng.normal(size=ROWS) / 2, rng.uniform(0.5, 2, ROWS)
    groups = rng.integers(8, size=ROWS) if has_groups else None
    if has_classes:
        return X, kernel_learning.class_targets(np.digitize(signal, [0, 1]), weights, groups)[0]
    return X, kernel_learning.regression_targets((signal - signal.mean()) / signal.std(), weights, groups)[0]


def mean_square_by_refits(features, gammas, weights, targets):
    distances = np.abs(features[:, :, None] - features[:, None])
    K = 1 + sum(weights[k] * np.exp(-np.tensordot(gammas[k], distances ** (2 - k), 1)) for k in (0, 1))
    groups, Y = np.arange(ROWS) if targets.groups is None else targets.groups, targets.values.astype(float)
    misses = np.empty(Y.shape)
    for group in np.unique(groups):
        out, kept = groups == group, groups != group
        coef = np.linalg.solve(K[kept][:, kept] + np.eye(kept.sum()), Y[kept])
        misses[out] = Y[out] - K[out][:, kept] @ coef
    if targets.are_classes:
        misses[misses * Y < 0] = 0
    return np.average((misses**2).mean(axis=1), weights=targets.weights)


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("has_classes", [False, True])
def test_the_loss_is_that_of_refits_and_the_gradient_is_its_slope(has_classes, has_groups):
    X, targets = problem(has_classes, has_groups)
    start, rng = Warps.start(X), np.random.default_rng(1)
    model = kernel_learning._Model(start)
    centre = kernel_learning._Parameters(*(part + rng.normal(size=part.shape) / 3 for part in model.parameters))

    def mean_square(parameters):
        model.move_to(parameters)
        features = Warps(start.knots, model.values).transform(X).T
        return mean_square_by_refits(features, model.scales ** [[2], [1]], model.weights, targets)

    expected = mean_square(centre)
    found, gradient = model.gradient(start.places(X), targets)
    assert found == pytest.approx(expected, rel=1e-4)
    for name, part in centre._asdict().items():
        step = 1e-5 * rng.normal(size=part.shape)
        up, down = (mean_square(centre._replace(**{name: part + side})) for side in (step, -step))
        slope = ROWS / 2 * (up - down) / 2 / (expected + 1e-3)
        assert (getattr(gradient, name) * step).sum() == pytest.approx(slope, rel=2e-3), name


def test_a_matrix_that_is_not_positive_definite_gives_no_gradient():
    X, targets = problem(False, False)
    assert loss_gradient(X.T, np.ones((2, 3)), np.array([-50.0, 1.0]), targets) is None


def test_warps_rise_keep_the_tail_of_a_mostly_zero_feature_and_clip_new_values():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.where(rng.random(2000) < 0.98, 0, rng.lognormal(size=2000)), np.full(2000, 7.0)])
    warps = Warps.start(X)
    assert warps.piece_counts[0] > 10 and warps.piece_counts[1] == 0
    warped = warps.transform(np.sort(X, axis=0))
    assert (np.diff(warped[:, 0]) >= 0).all() and np.ptp(warped[:, 1]) == 0
    np.testing.assert_array_equal(warps.transform(np.array([[-1e9, 0], [1e9, 9]])), warped[[0, -1]])

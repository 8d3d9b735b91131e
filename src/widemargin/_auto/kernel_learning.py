"""Learn a kernel by stochastic gradient descent on the loss of `ridge_loss`, with Adam's step sizes.

What is learnt is each feature's warp, its gamma in an RBF and in a Laplacian term, and the two terms' weights.
The first steps draw their rows from the whole table, which finds the features that matter. The later ones take one
row's nearest neighbours, which lie as densely as the rows that the SVM will have, and so find the fine detail.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._compiled.jit import compiled, helper
from .._core.arrays import Floats, Indices
from .._core.monitor import Monitor
from .._core.progress import ProgressBar
from .._core.threads import one_blas_thread
from ..kernels import RBF, Laplacian
from .ridge_loss import Targets, loss_gradient
from .warps import PIECES, Warps

_BATCH_ROWS = 256
# A step for about this many rows, within these limits.
_ROWS_PER_STEP, _FEWEST_STEPS, _MOST_STEPS = 50, 100, 400
_SHARE_OF_GLOBAL_STEPS = 0.3
_STEP_SIZE, _MOMENTUM, _SQUARES_MOMENTUM = 0.15, 0.8, 0.95
# A warp's log slope is a sum of a few wide bumps and many narrow ones.
_BUMP_COUNTS = (4, 16)
# The precisions of Gaussian priors on a bump, a log scale and a log weight, for a table of `_TYPICAL_ROWS`.
_BUMP_PRIOR, _SCALE_PRIOR, _WEIGHT_PRIOR, _TYPICAL_ROWS = 7.0, 1.0, 1.0, 3000
# Larger weights make the ridge problem too stiff for float32, and the SVM slow.
_FIRST_LOG_WEIGHT, _MOST_LOG_WEIGHT = 1.5, 7.0
# A term's gammas are these powers of its scales, which are inverse lengths.
_POWERS = np.array([[2.0], [1.0]])


@dataclass(frozen=True)
class LearntKernel:
    warps: Warps
    kernel: Any  # on the warped features, with values up to 1
    ridge_C: float  # the inverse of the ridge that suits it
    error: float  # the root mean square of the leave-one-out errors, as a share of the targets' own


class _Parameters(NamedTuple):
    """All are logarithms. A feature's scale in a term is the sum of three, so that scales can move together."""

    bumps: Floats  # [feature, bump]
    own_scales: Floats  # [term, feature]
    feature_scales: Floats  # [feature]
    term_scales: Floats  # [term]
    weights: Floats  # [term]


_STEP_SHARES = (1.0, 0.5, 0.5, 1.0, 1.0)


class _Model:
    """The warps and the kernel that some parameters stand for."""

    def __init__(self, start: Warps) -> None:
        self._start, count = start, len(start.knots)
        self._first_rises = np.diff(start.values)
        self._first_scales = np.array([[0.5 / np.sqrt(count)], [0.5 / count]]) * (start.piece_counts > 0)
        middles = (np.arange(PIECES) + 0.5) / np.maximum(start.piece_counts, 1)[:, None]
        widths = [(middles[:, :, None] * bumps - np.arange(bumps) - 0.5) / 0.6 for bumps in _BUMP_COUNTS]
        self._bumps = np.exp(-0.5 * np.minimum(np.concatenate(widths, axis=2) ** 2, 100))
        bumps, weights = np.zeros((count, sum(_BUMP_COUNTS))), np.full(2, _FIRST_LOG_WEIGHT)
        self.move_to(_Parameters(bumps, np.zeros((2, count)), np.zeros(count), np.zeros(2), weights))

    def move_to(self, parameters: _Parameters) -> None:
        """A warp keeps its total rise, since the scales already set that."""
        self.parameters = parameters._replace(weights=np.minimum(parameters.weights, _MOST_LOG_WEIGHT))
        rises = self._first_rises * np.exp(np.einsum("fpb,fb->fp", self._bumps, parameters.bumps))
        self._shares = rises / np.maximum(rises.sum(axis=1, keepdims=True), 1e-300)
        self.rises = self._shares * self._first_rises.sum(axis=1, keepdims=True)
        self.values = np.cumsum(np.hstack([self._start.values[:, :1], self.rises]), axis=1)
        log_scales = parameters.own_scales + parameters.feature_scales + parameters.term_scales[:, None]
        self.scales, self.weights = self._first_scales * np.exp(log_scales), np.exp(self.parameters.weights)

    def gradient(self, places: Floats, targets: Targets) -> tuple[float, _Parameters] | None:
        """The mean square error of a batch, and the gradient of its loss."""
        within, pieces = np.modf(places)
        pieces = pieces.astype(np.intp) + PIECES * np.arange(len(places))[:, None]
        features = self.values[:, :-1].ravel()[pieces] + within * self.rises.ravel()[pieces]
        found = loss_gradient(features, self.scales**_POWERS, self.weights, targets)
        if found is None:
            return None
        whole, partial = (
            np.bincount(pieces.ravel(), part.ravel(), self.rises.size).reshape(self.rises.shape)
            for part in (found.features, found.features * within)
        )
        # A piece's rise moves all the rows above it, and its own rows in part.
        by_rise = (whole.sum(axis=1, keepdims=True) - whole.cumsum(axis=1) + partial) * self.rises
        by_rise -= self._shares * by_rise.sum(axis=1, keepdims=True)
        by_bump, by_scale = np.einsum("fp,fpb->fb", by_rise, self._bumps), found.log_gammas * _POWERS
        by_scales = (by_scale, by_scale.sum(axis=0), by_scale.sum(axis=1))
        return found.mean_square, _Parameters(by_bump, *by_scales, found.log_weights)

    def learnt(self, error: float) -> LearntKernel:
        """The kernel's numbers are cut to three digits, which is all that they mean, so that it prints readably."""
        smooth, rough = _three_digits(self.weights / self.weights.sum()).tolist()
        gammas = _three_digits(self.scales**_POWERS)
        kernel = smooth * RBF(gammas[0]) + rough * Laplacian(gammas[1])
        return LearntKernel(replace(self._start, values=self.values), kernel, float(self.weights.sum()), error)


def _three_digits(values: Floats) -> Floats:
    return np.char.mod("%.3g", values).astype(np.float64)


def _prior_precisions(targets: Targets) -> tuple[float, ...]:
    """For each of the parameters. On few rows the loss soon rewards noise, so there the priors are stricter."""
    rows = len(targets.values)
    independent = rows if targets.groups is None else np.sqrt(rows * len(np.unique(targets.groups)))
    strictness = max(1.0, _TYPICAL_ROWS / independent)
    return _BUMP_PRIOR * strictness**2, _SCALE_PRIOR * strictness, _SCALE_PRIOR * strictness, 0.0, _WEIGHT_PRIOR


class _Adam:
    """`precisions` are those of the priors, in the share that falls to one batch."""

    def __init__(self, precisions: list[float]) -> None:
        self._precisions = precisions
        self._means: list[Any] = [0.0] * len(_STEP_SHARES)
        self._squares: list[Any] = [0.0] * len(_STEP_SHARES)
        self._steps = 0

    def step(self, parameters: _Parameters, gradient: _Parameters, size: float) -> _Parameters:
        self._steps += 1
        moved = []
        for k, (values, slope) in enumerate(zip(parameters, gradient, strict=True)):
            slope = slope + self._precisions[k] * values
            self._means[k] += (1 - _MOMENTUM) * (slope - self._means[k])
            self._squares[k] += (1 - _SQUARES_MOMENTUM) * (slope**2 - self._squares[k])
            squares = self._squares[k] / (1 - _SQUARES_MOMENTUM**self._steps)
            if values is parameters.bumps:  # so that the warp of a feature that hardly counts does not follow noise
                squares = (squares + squares.mean()) / 2
            direction = self._means[k] / (1 - _MOMENTUM**self._steps) / (np.sqrt(squares) + 1e-3)
            moved.append(values - size * _STEP_SHARES[k] * direction)
        return _Parameters(*moved)


def regression_targets(y: Floats, weights: Floats, groups: Indices | None) -> tuple[Targets, Floats]:
    """The targets for a standardised y, and each row's chance of being drawn."""
    return Targets(y[:, None].astype(np.float32), weights, groups, False), np.ones(len(y))


def class_targets(labels: Indices, weights: Floats, groups: Indices | None) -> tuple[Targets, Floats]:
    """An output for each class against the rest, and chances that favour the rows of small classes."""
    sizes = np.bincount(labels).astype(np.float64)
    chances, shares = sizes[labels] ** -0.5, np.sqrt(sizes) / np.sqrt(sizes).sum()
    outputs = 1 if len(sizes) == 2 else len(sizes)
    codes = (np.eye(len(sizes)) - shares)[:, :outputs]
    codes /= np.sqrt((shares @ codes**2).mean())
    return Targets(codes.astype(np.float32)[labels], weights, groups, True), chances


def learn_kernel(
    X: Floats, targets: Targets, chances: Floats, seed: int, monitor: Monitor, bar: ProgressBar | None
) -> LearntKernel:
    """If the monitor stops it, the kernel is the one that has been reached."""
    start, rng, size = Warps.start(X), np.random.default_rng(seed), min(_BATCH_ROWS, len(X))
    model, places = _Model(start), start.places(X)
    adam = _Adam([precision * size / len(X) for precision in _prior_precisions(targets)])
    steps, mean_squares = int(np.clip(len(X) // _ROWS_PER_STEP, _FEWEST_STEPS, _MOST_STEPS)), []
    with one_blas_thread():
        for step in range(steps):
            if monitor.reason_to_stop():
                break
            # The rows with the least keys are a sample by the chances, without replacement.
            keys = rng.exponential(size=len(X)) / chances
            if step >= _SHARE_OF_GLOBAL_STEPS * steps:
                keys = _distances(model, places, int(keys.argmin())) * (1 + 1e-6 * rng.random(len(X)))
            rows = np.argpartition(keys, size - 1)[:size]
            if found := model.gradient(places[:, rows], targets.take(rows)):
                mean_squares.append(found[0])
                model.move_to(adam.step(model.parameters, found[1], _STEP_SIZE * min(1, 2 * (1 - step / steps))))
            if bar is not None:
                bar.update((step + 1) / steps, "learning the kernel")
    return model.learnt(float(np.sqrt(np.mean(mean_squares[-len(mean_squares) // 4 :] or [1.0]))))


def _distances(model: _Model, places: Floats, centre: int) -> Floats:
    """Each row's distance from one of them, by the warps and scales so far."""
    distances = np.zeros(places.shape[1])
    _add_distances(places, model.values * (np.sqrt(model.weights) @ model.scales)[:, None], centre, distances)
    return distances


@compiled
def _add_distances(places: Floats, values: Floats, centre: int, distances: Floats) -> None:
    for feature in range(len(places)):
        own = _warped(values, feature, places[feature, centre])
        for row in range(len(distances)):
            distances[row] += abs(_warped(values, feature, places[feature, row]) - own)


@helper
def _warped(values: Floats, feature: int, place: float) -> float:
    piece = int(place)
    return values[feature, piece] + (place - piece) * (values[feature, piece + 1] - values[feature, piece])

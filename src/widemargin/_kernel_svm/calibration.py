"""Platt's sigmoid for each pair of classes, fitted on held-out scores.

P(first class) = 1 / (1 + exp(A * score + B)), with the score positive for the first class.
The pairs' probabilities are coupled in `_models/pairs.py`.
"""

import math
from collections.abc import Callable

import numpy as np

from .._compiled.jit import compiled, helper
from .._core.arrays import Floats, Indices, joined_ranges, spans
from .._core.certificate import STATUSES, Status
from .._core.labels import ClassLabels
from .fit import BatchFit, FitContext
from .held_out import HeldOutScorer
from .one_vs_one import Pairs
from .problems import DualProblem

_FOLDS = 5
_FOLD_NUMBERS = np.arange(_FOLDS)[:, None]
# Smaller problems are solved from nothing sooner than a guess is made feasible.
_FEWEST_ROWS_FOR_GUESS = 200
# A fold's problems take about this many bytes for each of the pairs' rows. Folds are solved together only within
# `cache_size`, or within a size that is too small to matter.
_BYTES_PER_ROW, _NEGLIGIBLE_BYTES = 100, 2**25


def calibrate(
    context: FitContext,
    data: ClassLabels,
    sample_weights: Floats,
    formulate: Callable[[Pairs], DualProblem],
    pairs: Pairs,
    fit: BatchFit,
    seed: int,
) -> tuple[Floats, Floats, set[Status]]:
    """Each pair's A and B, and the statuses of the folds' fits. `fit` is the model's own.

    Class weights say what a mistake costs and not how common a class is, so they stay out of the sigmoid.
    """
    folds = _stratified_folds(data, np.random.default_rng([seed, 0]))
    scores, statuses = np.empty(len(pairs.rows)), set[Status]()
    room = max(context.settings.cache_bytes, _NEGLIGIBLE_BYTES)
    for part in spans(_FOLDS, int(min(_FOLDS, room / (_BYTES_PER_ROW * len(pairs.rows))))):
        is_held = folds[pairs.rows] == _FOLD_NUMBERS[part]
        held, counts = is_held.nonzero()[1], np.add.reduceat(is_held, pairs.bounds[:-1], axis=1).ravel()
        if (stop := context.monitor.reason_to_stop()) is not None:
            # With no time to fit these folds, the model's own scores are the nearest thing to theirs.
            scores[held] = (fit.scores + fit.intercepts.repeat(np.diff(pairs.bounds)))[held]
            statuses.add(stop)
            continue
        kept, places = pairs.in_folds(data.weights * (folds != _FOLD_NUMBERS[part]))
        scores[held] = kept.absent_scores().repeat(counts)
        if len(kept.numbers):
            # The full solution is a good start, and cannot leak: a fold's optimum does not depend on its start.
            batch, guess = formulate(kept), fit.coef[places] if pairs.largest >= _FEWEST_ROWS_FOR_GUESS else None
            path = context.solve(batch, guess, None, None if context.stored else kept.blocks)
            own = ((counts.cumsum() - counts)[kept.numbers], counts[kept.numbers])
            scorer = HeldOutScorer(context, batch, path, [1.0])
            scores[held[joined_ranges(*own)]] = scorer.scores(pairs.rows[held], *own)
            statuses |= {STATUSES[code] for code in np.bincount(path[0].statuses).nonzero()[0]}
    A, B = np.empty(data.pair_count), np.empty(data.pair_count)
    fit_sigmoids(scores, pairs.signs.copy(), sample_weights[pairs.rows], pairs.bounds, A, B)
    return A, B, statuses


def _stratified_folds(data: ClassLabels, random: np.random.Generator) -> Indices:
    """Each row's fold, or -1 if it has no weight."""
    rows, folds = data.rows, np.full(len(data.labels), -1)
    folds[rows[np.lexsort((random.random(len(rows)), -data.labels[rows]))]] = np.arange(len(rows)) % _FOLDS
    return folds


@compiled
def fit_sigmoids(scores: Floats, signs: Floats, weights: Floats, bounds: Indices, A: Floats, B: Floats) -> None:
    """For each pair, minimise the weighted cross-entropy against Platt's smoothed targets, by damped Newton steps.

    It overwrites its first three arguments with the scaled scores, the targets and the shares of the weight.
    """
    for pair in range(len(A)):
        rows = slice(bounds[pair], bounds[pair + 1])
        x, targets, shares = scores[rows], signs[rows], weights[rows]
        firsts, total, unit, prior = 0, 0.0, 0.0, 0.0
        for k in range(len(x)):
            firsts, total, unit = firsts + (targets[k] > 0), total + shares[k], max(unit, abs(x[k]))
        unit = unit if unit > 0 else 1.0
        for k in range(len(x)):
            targets[k] = (firsts + 1) / (firsts + 2) if targets[k] > 0 else 1 / (len(x) - firsts + 2)
            x[k], shares[k] = x[k] / unit, shares[k] / total
            prior += shares[k] * targets[k]
        a, b = 0.0, math.log((1 - prior) / prior)
        loss, step_a, step_b, slope = _newton_step(x, targets, shares, a, b)
        length = 1.0
        for _ in range(200):
            if not slope < -1e-14 or length < 1e-10:
                break
            trial = _newton_step(x, targets, shares, a + length * step_a, b + length * step_b)
            if trial[0] <= loss + 1e-4 * length * slope:
                a, b, length = a + length * step_a, b + length * step_b, 1.0
                loss, step_a, step_b, slope = trial
            else:
                length /= 2
        A[pair], B[pair] = a / unit, b


@helper
def _newton_step(x: Floats, targets: Floats, shares: Floats, a: float, b: float) -> tuple[float, float, float, float]:
    """The loss at (a, b), the Newton step in each, and the slope of the loss along that step."""
    loss = gradient_a = gradient_b = h_ab = 0.0
    h_aa = h_bb = 1e-14
    for k in range(len(x)):
        exponent = a * x[k] + b
        tail = math.exp(-abs(exponent))
        fitted = (tail if exponent > 0 else 1.0) / (1 + tail)
        loss += shares[k] * (max(exponent, 0.0) + math.log(1 + tail) - (1 - targets[k]) * exponent)
        error, curvature = shares[k] * (targets[k] - fitted), shares[k] * fitted * (1 - fitted)
        gradient_a, gradient_b = gradient_a + error * x[k], gradient_b + error
        h_aa, h_ab, h_bb = h_aa + curvature * x[k] * x[k], h_ab + curvature * x[k], h_bb + curvature
    determinant = h_aa * h_bb - h_ab * h_ab
    step_a = (h_ab * gradient_b - h_bb * gradient_a) / determinant
    step_b = (h_ab * gradient_a - h_aa * gradient_b) / determinant
    return loss, step_a, step_b, gradient_a * step_a + gradient_b * step_b

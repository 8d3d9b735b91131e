"""Class probabilities: Platt's sigmoid for each pair, fitted on held-out scores, then coupled.

For a pair, P(first class) = 1 / (1 + exp(A * score + B)), with the score positive for the first class.
"""

import numpy as np
from scipy.special import expit

from .._core.arrays import Floats, Indices
from .._core.certificate import Status
from .._core.labels import ClassLabels
from .._core.threads import ThreadGroup
from .fit import BinaryFit, FitContext
from .one_vs_one import Formulation

_FOLDS = 5


def calibrate(
    context: FitContext,
    data: ClassLabels,
    sample_weights: Floats,
    formulate: Formulation,
    fits: list[BinaryFit],
    seed: int,
) -> tuple[Floats, Floats, set[Status]]:
    """Each pair's A and B, and the statuses of the folds' fits.

    Class weights say what a mistake costs and not how common a class is, so they stay out of the sigmoid.
    """
    statuses = set()

    def one_pair(index: int, threads: ThreadGroup) -> tuple[float, float]:
        rows, signs = data.pair(*data.pairs[index])
        folds = _stratified_folds(signs, np.random.default_rng([seed, index]))
        # The full solution is a good start, and cannot leak: a fold's optimum does not depend on its start.
        by_row = np.zeros(len(data.labels))
        by_row[fits[index].rows] = fits[index].coef
        scores = np.zeros(len(rows))
        for fold in range(min(_FOLDS, len(rows))):
            held = folds == fold
            kept, kept_signs = rows[~held], signs[~held]
            if kept_signs.min() == kept_signs.max():
                scores[held] = kept_signs[0]
                continue
            problem = formulate(kept, kept_signs, data.weights[kept])
            fit = context.solve(problem, threads, by_row[kept], data.names(*data.pairs[index]), is_silent=True)
            statuses.add(fit.certificate.status)
            scores[held] = context.scores(fit, rows[held], threads)
        return fit_sigmoid(scores, signs > 0, sample_weights[rows])

    A, B = np.array(context.map(one_pair, range(len(fits)), data.pair_sizes)).T
    return A.copy(), B.copy(), statuses


def _stratified_folds(signs: Floats, random: np.random.Generator) -> Indices:
    folds = np.empty(len(signs), np.intp)
    folds[np.lexsort((random.random(len(signs)), signs))] = np.arange(len(signs)) % _FOLDS
    return folds


def fit_sigmoid(scores: Floats, is_first: np.ndarray, weights: Floats) -> tuple[float, float]:
    """Minimise the weighted cross-entropy against Platt's smoothed targets, by damped Newton steps."""
    firsts, seconds = np.count_nonzero(is_first), np.count_nonzero(~is_first)
    targets = np.where(is_first, (firsts + 1) / (firsts + 2), 1 / (seconds + 2))
    weights, unit = weights / weights.sum(), float(np.abs(scores).max()) or 1.0
    design = np.array([scores / unit, np.ones(len(scores))])

    def loss(point: Floats) -> float:
        exponent = point[0] * design[0] + point[1]
        return float((weights * (np.logaddexp(0, exponent) - (1 - targets) * exponent)).sum())

    prior = (weights * targets).sum()
    point = np.array([0.0, np.log((1 - prior) / prior)])
    for _ in range(100):
        fitted = expit(-(point[0] * design[0] + point[1]))
        gradient = (design * (weights * (targets - fitted))).sum(axis=1)
        hessian = np.einsum("ak,bk->ab", design * (weights * fitted * (1 - fitted)), design) + 1e-14 * np.eye(2)
        step = -np.linalg.solve(hessian, gradient)
        promised, current, length = float(gradient @ step), loss(point), 1.0
        if promised > -1e-14:
            break
        while length > 1e-10 and loss(point + length * step) > current + 1e-4 * length * promised:
            length /= 2
        point += length * step
    return float(point[0] / unit), float(point[1])

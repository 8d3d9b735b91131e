"""Certify a model and a dual point of the problem in `problem`. Optimal means a small relative gap."""

import numpy as np

from ..._core.arrays import Floats
from ..._core.certificate import FEASIBLE_WITHIN, Certificate, CertificateSpec
from ..certificate import judge_gap
from .problem import CrammerSingerProblem


def balanced_classes(problem: CrammerSingerProblem, beta: Floats) -> Floats:
    """Free intercepts need each class's coefficients to sum to zero. Shrink each class's rows until they do."""
    if problem.reach < np.inf or _imbalance(beta) <= 1e-3 * FEASIBLE_WITHIN * np.abs(beta).sum():
        return beta
    # The classes trade their units like a Markov chain, so factors that balance it exist, and none is negative.
    flows = np.array([np.bincount(problem.labels, column, problem.class_count) for column in beta.T])
    factors = np.maximum(1 - np.linalg.lstsq(flows, flows.sum(axis=1), rcond=1e-12)[0], 0.0)
    return beta * (factors / max(1.0, factors.max()))[problem.labels, None]


def _imbalance(beta: Floats) -> float:
    return float(np.abs(beta.sum(axis=0)).max())


def crammer_singer_objectives(
    problem: CrammerSingerProblem, w: Floats, b: Floats, scores: Floats, beta: Floats, pull: Floats
) -> tuple[float, float]:
    """The primal objective of (w, b), whose `scores` are given, and the dual one of beta, whose beta' X is `pull`."""
    primal = 0.5 * np.square(w).sum() + (problem.penalties * problem.shortfalls(scores).max(axis=1)).sum()
    dual = beta[problem.own].sum() - 0.5 * np.square(pull).sum()
    if 0 < problem.reach < np.inf:
        primal += 0.5 * np.square(b).sum() / problem.reach
        dual -= 0.5 * problem.reach * np.square(beta.sum(axis=0)).sum()
    return float(primal), float(dual)


def judge_crammer_singer(
    problem: CrammerSingerProblem,
    w: Floats,
    b: Floats,
    scores: Floats,
    beta: Floats,
    pull: Floats,
    spec: CertificateSpec,
) -> Certificate:
    """`w` and `pull` are [class, feature]; `scores` and `beta` are [row, class].

    With free intercepts, `pull` may be taken about any centre.
    """
    room, shortfalls = problem.transfers(beta) - problem.floors, problem.shortfalls(scores)
    is_held = room > -1e-14 * problem.floors
    violation = float((shortfalls.max(axis=1)[:, None] - shortfalls)[is_held].max(initial=0.0))
    missed = max(
        float((-room * problem.penalties[:, None]).max()),
        float(np.abs(beta.sum(axis=1)).max()),
        _imbalance(beta) if problem.reach == np.inf else 0.0,
    )
    is_feasible = missed <= FEASIBLE_WITHIN * float(np.abs(beta).sum()) and bool(problem.reach or not b.any())
    return judge_gap(*crammer_singer_objectives(problem, w, b, scores, beta, pull), violation, is_feasible, spec)

"""Crammer and Singer's multiclass SVM, as LIBLINEAR states it.

    minimise  |w|^2 / 2  +  |b|^2 / (2 * reach)  +  sum of penalties[i] * the largest shortfall[i, k]

Class k scores f_k(x) = w[k] . x + b[k]. A row's *shortfall* is 1 + f_k - f_label against another class, and zero
against its own. Sample and class weights both scale a row's penalty.

In the dual, each row starts with one unit in its own class and makes *transfers* to the others. They sum to zero, and
none is below its *floor*: -1 for the row's own class, and 0 for the rest. The coefficients are
beta = -penalty * transfers, and at the optimum w = beta' X and b = reach * sum(beta).

With two classes, w[1] - w[0] is the hinge-loss model at twice the penalties, and the objective is half of that one's.
"""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Floats, Indices
from ..._core.certificate import FEASIBLE_WITHIN, Certificate, CertificateSpec
from ..._core.threads import cached_property
from ..certificate import judge_gap


@dataclass(frozen=True)
class CrammerSingerProblem:
    labels: Indices  # from 0 to class_count - 1
    class_count: int
    penalties: Floats  # positive and finite
    reach: float  # as in `LinearProblem`

    @property
    def own(self) -> tuple[Indices, Indices]:
        """Picks each row's own class from an array of [row, class]."""
        return np.arange(len(self.labels)), self.labels

    def shortfalls(self, scores: Floats) -> Floats:
        shortfalls = scores + (1 - scores[self.own])[:, None]
        shortfalls[self.own] = 0.0
        return shortfalls

    @cached_property
    def floors(self) -> Floats:
        return np.where(self.labels[:, None] == np.arange(self.class_count), -1.0, 0.0)

    def coefficients(self, transfers: Floats) -> Floats:
        return -self.penalties[:, None] * transfers

    def transfers(self, beta: Floats) -> Floats:
        return -beta / self.penalties[:, None]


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

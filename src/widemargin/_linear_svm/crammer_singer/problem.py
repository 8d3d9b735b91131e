"""Crammer and Singer's multiclass SVM, as LIBLINEAR states it, and its certificate.

    minimise  |w|^2 / 2  +  |b|^2 / (2 * bias_squared)  +  sum of penalties[i] * the largest shortfall[i, k]

Class k scores f_k(x) = w[k] . x + b[k]. A row's shortfall is 1 + f_k - f_label against another class, and zero
against its own. Sample and class weights both scale a row's penalty.

The dual has an alpha for each row and class, which is LIBLINEAR's divided by -penalties[i]. A row's alphas lie on
a simplex: they sum to zero, and none is below `lower`, which is -1 for the row's own class and 0 for the rest.
The dual coefficients are beta = -penalties[i] * alphas. At the optimum, w = beta' X and b = bias_squared *
sum(beta). At any dual point, beta' X is called `dual_w`.

With two classes, w[1] - w[0] is the hinge-loss model at twice the penalties, and the objective is half of that
one's.
"""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Floats, Indices
from ..._core.certificate import FEASIBLE_WITHIN, Certificate, CertificateSpec
from ..._core.threads import cached_property
from ..certificate import certify_gap


@dataclass(frozen=True)
class CrammerSingerProblem:
    labels: Indices  # from 0 to class_count - 1
    class_count: int
    penalties: Floats  # positive and finite
    bias_squared: float  # as in `LinearProblem`

    @property
    def own(self) -> tuple[Indices, Indices]:
        """Picks each row's own class from an array of [row, class]."""
        return np.arange(len(self.labels)), self.labels

    def shortfalls(self, scores: Floats) -> Floats:
        shortfalls = scores + (1 - scores[self.own])[:, None]
        shortfalls[self.own] = 0.0
        return shortfalls

    @cached_property
    def lower(self) -> Floats:
        return np.where(self.labels[:, None] == np.arange(self.class_count), -1.0, 0.0)

    def coefficients(self, alphas: Floats) -> Floats:
        return -self.penalties[:, None] * alphas

    def alphas(self, beta: Floats) -> Floats:
        return -beta / self.penalties[:, None]


def balanced_classes(problem: CrammerSingerProblem, beta: Floats) -> Floats:
    """Free intercepts need each class's coefficients to sum to zero. Scale down each class's rows until they do."""
    if problem.bias_squared < np.inf or _imbalance(beta) <= 1e-3 * FEASIBLE_WITHIN * np.abs(beta).sum():
        return beta
    # The sums between classes form a Markov chain, so factors that balance them exist, and none is negative.
    flows = np.array([np.bincount(problem.labels, column, problem.class_count) for column in beta.T])
    factors = np.maximum(1 - np.linalg.lstsq(flows, flows.sum(axis=1), rcond=1e-12)[0], 0.0)
    return beta * (factors / max(1.0, factors.max()))[problem.labels, None]


def _imbalance(beta: Floats) -> float:
    return float(np.abs(beta.sum(axis=0)).max())


def crammer_singer_objectives(
    problem: CrammerSingerProblem, w: Floats, b: Floats, scores: Floats, beta: Floats, dual_w: Floats
) -> tuple[float, float]:
    """The primal objective of (w, b), whose `scores` are given, and the dual objective of beta."""
    primal = 0.5 * np.square(w).sum() + (problem.penalties * problem.shortfalls(scores).max(axis=1)).sum()
    dual = beta[problem.own].sum() - 0.5 * np.square(dual_w).sum()
    if 0 < problem.bias_squared < np.inf:
        primal += 0.5 * np.square(b).sum() / problem.bias_squared
        dual -= 0.5 * problem.bias_squared * np.square(beta.sum(axis=0)).sum()
    return float(primal), float(dual)


def certify_crammer_singer(
    problem: CrammerSingerProblem,
    w: Floats,
    b: Floats,
    scores: Floats,
    beta: Floats,
    dual_w: Floats,
    spec: CertificateSpec,
) -> Certificate:
    """`w` and `dual_w` are [class, feature]; `scores` and `beta` are [row, class].

    With free intercepts, `dual_w` may come from rows that were centred anywhere.
    """
    room, shortfalls = problem.alphas(beta) - problem.lower, problem.shortfalls(scores)
    is_free = room > -1e-14 * problem.lower
    violation = float((shortfalls.max(axis=1)[:, None] - shortfalls)[is_free].max(initial=0.0))
    missed = max(
        float((-room * problem.penalties[:, None]).max()),
        float(np.abs(beta.sum(axis=1)).max()),
        _imbalance(beta) if problem.bias_squared == np.inf else 0.0,
    )
    is_feasible = missed <= FEASIBLE_WITHIN * float(np.abs(beta).sum()) and bool(problem.bias_squared or not b.any())
    return certify_gap(*crammer_singer_objectives(problem, w, b, scores, beta, dual_w), violation, is_feasible, spec)

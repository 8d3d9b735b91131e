"""The one problem behind every linear SVM with a squared penalty.

    minimise  |w|^2 / 2  +  b^2 / (2 * reach)  +  sum of penalties[i] * loss(shortfall[side, i])

A row's *shortfall* is sign * (target - f(x)), where f(x) = w . x + b. A classifier has one side, whose sign and
target are both the label; a regression has two, one for each wall of the tube. The loss is zero for a shortfall
below zero, and above it is the shortfall ("linear"), its square ("squared"), or forbidden ("hard").

In the dual, each side of each row has a *share* between 0 and `cap`: its multiplier over its penalty. A row's
coefficient is beta = penalty * the sum of sign * share, and at the optimum w = X' beta and b = reach * sum(beta).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats
from .._core.certificate import Status


@dataclass(frozen=True)
class LinearProblem:
    signs: Floats  # [side, row]
    targets: Floats  # [side, row]
    penalties: Floats  # finite; a row whose penalty is zero takes no part
    loss: str
    # intercept_scaling squared; 0 for no intercept, and infinity for a free one.
    reach: float

    @property
    def cap(self) -> float:
        return 1.0 if self.loss == "linear" else np.inf

    @property
    def softness(self) -> float:
        """The shortfall that one unit of share allows."""
        return 0.5 if self.loss == "squared" else 0.0

    def shortfalls(self, scores: Floats) -> Floats:
        return self.signs * (self.targets - scores)

    def coefficients(self, shares: Floats) -> Floats:
        return self.penalties * (self.signs * shares).sum(axis=0)

    def shares(self, beta: Floats) -> Floats:
        return np.maximum(self.signs * beta, 0.0) / np.where(self.penalties > 0, self.penalties, 1.0)

    def total_loss(self, shortfalls: Floats) -> float:
        excess = np.maximum(shortfalls, 0.0)
        return float((self.penalties * (excess * excess if self.loss == "squared" else excess)).sum())

    def reward(self, shares: Floats) -> float:
        """The dual objective, but for its terms in w and b."""
        return float((self.penalties * shares * (self.signs * self.targets - 0.5 * self.softness * shares)).sum())

    def violation(self, shortfalls: Floats, shares: Floats) -> float:
        """The largest of any row's KKT condition."""
        slopes = shortfalls - self.softness * shares
        could_rise, could_fall = (shares < self.cap * (1 - 1e-14)) & (self.penalties > 0), shares > 0
        return max(float(slopes[could_rise].max(initial=0.0)), float((-slopes[could_fall]).max(initial=0.0)))

    def intercept_cost(self, b: float) -> float:
        return 0.5 * b * b / self.reach if self.reach else 0.0


def linear_classification(signs: Floats, penalties: Floats, loss: str, reach: float) -> LinearProblem:
    return LinearProblem(signs[None], signs[None], penalties, loss, reach)


def linear_regression(y: Floats, epsilon: float, penalties: Floats, loss: str, reach: float) -> LinearProblem:
    signs = np.repeat([[1.0], [-1.0]], len(y), axis=1)
    return LinearProblem(signs, y - epsilon * signs, penalties, loss, reach)


@dataclass(frozen=True)
class Objective:
    C: float
    loss: str  # "linear" or "squared"
    reach: float  # as in `LinearProblem`
    penalty: str = "l2"  # or "l1"


@dataclass(frozen=True)
class Separation:
    """One class against all the others."""

    objective: Objective
    label: int
    factors: Floats  # on each class's penalties
    classes: tuple[Any, Any]

    def problem(self, labels: Array, weights: Floats) -> LinearProblem:
        is_own, objective = labels == self.label, self.objective
        penalties = objective.C * weights
        if (self.factors != 1).any():
            penalties *= self.factors[labels]
        return linear_classification(2.0 * is_own - 1.0, penalties, objective.loss, objective.reach)


@dataclass(frozen=True)
class Regression:
    objective: Objective
    epsilon: float
    classes: None = None

    def problem(self, y: Array, weights: Floats) -> LinearProblem:
        objective = self.objective
        return linear_regression(y, self.epsilon, objective.C * weights, objective.loss, objective.reach)


Task = Separation | Regression


def one_against_rest(
    objective: Objective, classes: Array, factors: Floats, weighs_all: bool = False
) -> list[Separation]:
    """Unless `weighs_all`, as in LIBLINEAR: of more than two classes, only the one singled out gets its factor."""
    names = classes.tolist()
    if len(names) == 2:
        return [Separation(objective, 1, factors, (names[0], names[1]))]
    counts = np.eye(len(names), dtype=bool) | weighs_all
    return [Separation(objective, k, np.where(counts[k], factors, 1.0), (name, None)) for k, name in enumerate(names)]


@dataclass(frozen=True)
class LinearGoal:
    gap: float  # the duality gap, over the primal objective
    violation: float  # of any row's KKT condition, in the units of a score
    max_iter: int  # in Newton steps and passes; -1 for no limit


@dataclass(frozen=True)
class LinearSolution:
    w: Floats
    b: float
    beta: Floats  # a feasible dual point
    status: Status  # as in `Solution`
    steps: int

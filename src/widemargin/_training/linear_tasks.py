"""Which problems a linear estimator must solve. Nothing here holds rows, so a task suits any share of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, Floats
from .._problems.primal import LinearProblem, linear_classification, linear_regression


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
    own_factor: float
    rest_factor: float
    classes: tuple[Any, Any]

    def problem(self, labels: Array, weights: Floats) -> LinearProblem:
        is_own, objective = labels == self.label, self.objective
        penalties = objective.C * weights
        if not self.own_factor == self.rest_factor == 1:
            penalties *= np.where(is_own, self.own_factor, self.rest_factor)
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


def one_against_rest(objective: Objective, classes: Array, factors: Floats) -> list[Separation]:
    """As in LIBLINEAR: of more than two classes, only the one that is singled out gets its factor."""
    names = classes.tolist()
    if len(names) == 2:
        return [Separation(objective, 1, float(factors[1]), float(factors[0]), (names[0], names[1]))]
    return [Separation(objective, label, float(factors[label]), 1.0, (name, None)) for label, name in enumerate(names)]

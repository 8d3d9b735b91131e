"""Which problems a linear estimator must solve. Nothing here holds rows, so a task suits any share of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats
from .problem import LinearProblem, linear_classification, linear_regression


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

"""What a perceptron is asked to learn, and the running sums that it keeps."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Floats, Indices

OVERFLOW = "The perceptron's scores overflow float64. Scale X down, or lower eta0 or the weights."


@dataclass(frozen=True)
class PerceptronProblem:
    """Rows to classify one against the rest. Two classes are one decision, positive for the second."""

    labels: Indices
    rates: Floats  # eta0 times each row's weight; a row of rate zero is not presented
    classes: int
    bias: float  # a constant extra feature: 1 with an intercept, otherwise 0

    @property
    def positives(self) -> Indices:
        return np.array([1]) if self.classes == 2 else np.arange(self.classes)

    def signs(self, rows: Indices) -> Floats:
        """signs[decision, row]"""
        return np.where(self.labels[rows] == self.positives[:, None], 1.0, -1.0)

    def changes(self, rows: Indices, decisions: Indices) -> Floats:
        """What a mistake on each row adds to its dual coefficient in the matching decision."""
        return np.where(self.labels[rows] == self.positives[decisions], 1, -1) * self.rates[rows]


@dataclass(frozen=True)
class RunningSums:
    """Numbers that updates add to, with a row for each decision: the dual coefficients, or the weights."""

    last: Floats
    late: Floats  # the sum of each change times the step at which it came
    best: Floats  # the pocket: the state that made the fewest training mistakes

    @classmethod
    def zeros(cls, decisions: int, width: int) -> "RunningSums":
        return cls(*(np.zeros((decisions, width)) for _ in range(3)))

    @property
    def parts(self) -> tuple[Floats, Floats, Floats]:
        return self.last, self.late, self.best

    def kept(self, keep: str, steps: Indices) -> Floats:
        if keep == "average":
            return self.last - self.late / np.maximum(steps, 1)[:, None]
        return (self.best if keep == "best" else self.last).copy()


@dataclass(frozen=True)
class UpdateTotals:
    """For each decision, the number of rows presented, and the summed norms of its updates."""

    steps: Indices
    traffic: Floats  # the summed norms; pickles and model files hold this name

    @classmethod
    def zeros(cls, decisions: int) -> "UpdateTotals":
        return cls(np.zeros(decisions, np.intp), np.zeros(decisions))

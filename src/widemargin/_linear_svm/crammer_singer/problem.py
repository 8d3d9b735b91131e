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
from ..._core.threads import cached_property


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

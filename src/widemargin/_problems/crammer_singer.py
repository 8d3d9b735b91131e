"""Crammer and Singer's multiclass SVM, as LIBLINEAR states it.

    minimise  |w|^2 / 2  +  |b|^2 / (2 * reach)  +  sum of penalties[i] * the largest shortfall[i, k]

Class k scores f_k(x) = w[k] . x + b[k]. A row's *shortfall* is 1 + f_k - f_label against another class, and zero
against its own. Sample and class weights both scale a row's penalty.

In the dual, each row divides one unit among the classes in *shares*. Its coefficients are
beta = penalty * (1 for its own class - shares), and at the optimum w = beta' X and b = reach * sum(beta).

With two classes, w[1] - w[0] is the hinge-loss model at twice the penalties, and the objective is half of that one's.
"""

from dataclasses import dataclass

import numpy as np

from .._arrays import Floats, Indices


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

    def coefficients(self, shares: Floats) -> Floats:
        beta = -self.penalties[:, None] * shares
        # One minus a share that is nearly one would lose the digits that the other shares have.
        beta[self.own] = 0.0
        beta[self.own] = -np.einsum("ik->i", beta)
        return beta

    def shares(self, beta: Floats) -> Floats:
        shares = -beta / self.penalties[:, None]
        shares[self.own] += 1.0
        return shares

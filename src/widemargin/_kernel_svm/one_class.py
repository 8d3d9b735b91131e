"""The one-class SVM as the one dual.

    minimise |w|^2 / 2 - nu * sum(weights) * rho + sum of weights[i] * max(0, rho - w . x[i])

has the dual with target zero and 0 <= beta <= weights, summing to nu * sum(weights). Its offset is -rho.
"""

import numpy as np

from .._core.arrays import Floats, Indices
from .problems import DualProblem, fill_in_order


class SupportProblem(DualProblem):
    def offsets(self, beta: Floats, residual: Floats) -> Floats:
        """The boundary lies at the lowest score among rows below their bound, so only bound rows are outside it.

        With no such row, it lies at the highest score.
        """
        floor, ceiling = self.offset_limits(beta, residual)[0]
        return np.array([floor if floor > -np.inf else ceiling])


def one_class(rows: Indices, nu: float, weights: Floats) -> DualProblem:
    count = len(rows)
    return SupportProblem(
        rows=rows,
        position=np.arange(count),
        target=np.zeros(count),
        lower=np.zeros(count),
        upper=weights,
        group_bounds=np.array([0, count]),
        start=fill_in_order(weights, nu * float(weights.sum())),
    )

"""Classification as the one dual. The C form,

    minimise |w|^2 / 2 + sum of penalty[i] * max(0, 1 - y[i] * f(x[i]))

has the dual with target y, and beta = y * alpha for 0 <= alpha <= penalty, summing to zero. The nu form,

    minimise |w|^2 / 2 - nu * sum(weights) * r + sum of weights[i] * max(0, r - y[i] * f(x[i]))

has target zero, and 0 <= alpha <= weights, summing to nu * sum(weights) / 2 in each class.
"""

import numpy as np

from .._core.arrays import Floats, Indices
from .problems import DualProblem, fill_in_order


def c_classification(rows: Indices, signs: Floats, penalties: Floats) -> DualProblem:
    """`signs` are the rows' labels as +1 and -1; `penalties` are C times each row's weights."""
    count, limit = len(rows), signs * penalties
    return DualProblem(
        rows=rows,
        position=np.arange(count),
        target=signs,
        lower=np.minimum(limit, 0.0),
        upper=np.maximum(limit, 0.0),
        group_bounds=np.array([0, count]),
        start=np.zeros(count),
    )


class MarginProblem(DualProblem):
    """nu-classification. The positive and the negative class are a group each, with offsets b - r and b + r.

    The model is divided by the margin r, which makes it the C form's model for C = 1 / r.
    """

    def unit(self, offsets: Floats) -> float:
        return 0.5 * float(offsets[1] - offsets[0])

    def model_unit(self, coef: Floats) -> float:
        return float(np.abs(self.start).sum() / np.abs(coef).sum()) if coef.any() else 1.0

    def model_offsets(self, beta: Floats, residual: Floats, intercept: float, unit: float) -> Floats:
        return unit * np.array([intercept - 1, intercept + 1])


def largest_nu(first_weight: float, second_weight: float) -> float:
    return float(2 * min(first_weight, second_weight) / (first_weight + second_weight))


def nu_classification(rows: Indices, signs: Floats, nu: float, weights: Floats) -> DualProblem:
    """A `nu` above `largest_nu`, as a calibration fold may meet, counts as that."""
    positive, negative = np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)
    ups, downs = weights[positive], weights[negative]
    half = float(min(0.5 * nu * weights.sum(), ups.sum(), downs.sum()))
    return MarginProblem(
        rows=rows,
        position=np.concatenate([positive, negative]),
        target=np.zeros(len(rows)),
        lower=np.concatenate([np.zeros(len(ups)), -downs]),
        upper=np.concatenate([ups, np.zeros(len(downs))]),
        group_bounds=np.array([0, len(ups), len(rows)]),
        start=np.concatenate([fill_in_order(ups, half), -fill_in_order(downs, half)]),
    )

"""Support vector regression as the one dual.

Every row has two variables: one that pulls the model up to it, and one that pulls it down. All the up variables
come first. A row's coefficient is their sum.
"""

import numpy as np

from .._core.arrays import Floats, Indices
from .problems import DualProblem, fill_in_order


def epsilon_regression(rows: Indices, y: Floats, epsilon: float, penalties: Floats) -> DualProblem:
    """minimise |w|^2 / 2 + sum of penalties[i] * max(0, |y[i] - f(x[i])| - epsilon), with `y` given for `rows`."""
    count, zeros = len(rows), np.zeros(len(rows))
    return DualProblem(
        rows=rows,
        position=np.tile(np.arange(count), 2),
        target=np.concatenate([y - epsilon, y + epsilon]),
        lower=np.concatenate([zeros, -penalties]),
        upper=np.concatenate([penalties, zeros]),
        group_bounds=np.array([0, 2 * count]),
        start=np.zeros(2 * count),
    )


class TubeProblem(DualProblem):
    """nu-regression. The up and the down variables are a group each, with offsets b + epsilon and b - epsilon."""

    def variables(self, coef: Floats) -> Floats:
        beta, count = super().variables(coef), len(self.rows)
        # A tube of width zero leaves part of the sums unspent, in twins that cancel.
        unspent = 0.5 * float(np.abs(self.start).sum() - np.abs(beta).sum())
        if unspent > 1e-11 * np.abs(beta).sum():
            order = np.argsort(coef == 0, kind="stable")
            extra = fill_in_order(np.maximum(self.upper[:count] - np.abs(coef), 0.0)[order], unspent)
            beta[order] += extra
            beta[count + order] -= extra
        return beta

    def without_width(self) -> DualProblem:
        """Epsilon-regression at epsilon = 0. Its optimum is this problem's too, if `admits` it."""
        count = len(self.target)
        return DualProblem(
            self.rows, self.position, self.target, self.lower, self.upper, np.array([0, count]), np.zeros(count)
        )

    def admits(self, coef: Floats) -> bool:
        return bool(np.abs(coef).sum() <= np.abs(self.start).sum())

    def model_offsets(self, beta: Floats, residual: Floats, intercept: float, unit: float) -> Floats:
        """The model does not keep its epsilon, so this takes one that suits both groups at its intercept."""
        above, below = self.offsets(beta, residual)
        up, down = np.sort(self.offset_limits(beta, residual), axis=1) - intercept
        least, most = max(up[0], -down[1]), min(up[1], -down[0])
        epsilon = np.clip(0.5 * (above - below), least, most) if least <= most else 0.5 * (least + most)
        return np.array([intercept + epsilon, intercept - epsilon])


def nu_regression(rows: Indices, y: Floats, nu: float, penalties: Floats) -> DualProblem:
    """As `epsilon_regression`, with epsilon a variable that costs nu * sum(penalties) for each unit."""
    fixed = epsilon_regression(rows, y, 0.0, penalties)
    half = fill_in_order(penalties, 0.5 * nu * float(penalties.sum()))
    bounds, start = len(rows) * np.arange(3), np.concatenate([half, -half])
    return TubeProblem(rows, fixed.position, fixed.target, fixed.lower, fixed.upper, bounds, start)

"""The one problem behind every kernel SVM.

With a sign folded into each multiplier (beta = y * alpha for a classifier), all of them read

    minimise    beta' K beta / 2 - target' beta
    subject to  lower <= beta <= upper,  and a fixed sum of beta within each group.

A row's *score* is (K beta)[row], and a variable's *residual* is its target less its row's score. The
multiplier of a group's equality is its *offset*; with one group, that is the model's intercept. A
variable that may rise bounds its offset from below by its residual, and one that may fall bounds it from
above. At the optimum those bounds do not cross. The amount by which they do is the *KKT gap*.

A fitted model holds `row_coefficients` and the mean of the offsets, both divided by `unit`. The way back from a
model is `model_unit`, `variables` and `model_offsets`.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.arrays import Floats, Indices
from .._core.threads import cached_property


@dataclass(frozen=True)
class DualProblem:
    rows: Indices  # the training rows that take part, each once
    position: Indices  # for each variable, the place of its row in `rows`
    target: Floats
    lower: Floats
    upper: Floats
    group_bounds: Indices  # group g is the variables from group_bounds[g] up to group_bounds[g + 1]
    start: Floats  # a feasible point, which also fixes each group's sum

    @cached_property
    def groups(self) -> list[slice]:
        bounds = self.group_bounds.tolist()
        return [slice(bounds[g], bounds[g + 1]) for g in range(len(bounds) - 1)]

    @cached_property
    def is_boxed(self) -> bool:
        """False for a hard margin, whose multipliers have no limit."""
        return bool(np.isfinite(self.upper - self.lower).all())

    def row_coefficients(self, beta: Floats) -> Floats:
        """Each row's weight in the model: the sum of its variables."""
        return np.bincount(self.position, beta, len(self.rows)).astype(np.float64, copy=False)

    def unit(self, offsets: Floats) -> float:
        """The score that counts as 1 in the model's decision function."""
        return 1.0

    def model_unit(self, coef: Floats) -> float:
        """The `unit` of a model that has these coefficients on `rows`."""
        return 1.0

    def variables(self, coef: Floats) -> Floats:
        """The beta of a model that has these coefficients on `rows`. It need not be feasible."""
        beta = coef[self.position] * self.model_unit(coef)
        if len(beta) > len(coef):
            beta = np.where(self.upper > 0, np.maximum(beta, 0.0), np.minimum(beta, 0.0))
        # A bound that was computed another way, or divided by the unit, differs by rounding.
        bound = np.where(beta > 0, self.upper, self.lower)
        return np.where(np.abs(beta - bound) <= 1e-12 * np.abs(beta), bound, beta)

    def model_offsets(self, beta: Floats, residual: Floats, intercept: float, unit: float) -> Floats:
        """The offsets of a model that has this intercept and `model_unit`."""
        return np.array([intercept])

    def scaled(self, factor: float) -> Self:
        """The problem whose multipliers, scores and offsets are `factor` times these."""
        parts = {name: factor * getattr(self, name) for name in ("target", "lower", "upper", "start")}
        return replace(self, **parts)

    def residuals(self, scores: Floats) -> Floats:
        return self.target - scores[self.position]

    def offset_limits(self, beta: Floats, residual: Floats) -> list[tuple[float, float]]:
        """For each group, the least and the greatest offset that its variables allow."""
        floors = np.maximum.reduceat(np.where(beta < self.upper, residual, -np.inf), self.group_bounds[:-1])
        ceilings = np.minimum.reduceat(np.where(beta > self.lower, residual, np.inf), self.group_bounds[:-1])
        return list(zip(floors.tolist(), ceilings.tolist(), strict=True))

    def kkt_gap(self, beta: Floats, scores: Floats) -> float:
        return max(floor - ceiling for floor, ceiling in self.offset_limits(beta, self.residuals(scores)))

    def offsets(self, beta: Floats, residual: Floats) -> Floats:
        """The mean residual of each group's free variables or, with none, the middle of what is allowed."""
        free = (beta > self.lower) & (beta < self.upper)
        sums, counts = np.add.reduceat((np.where(free, residual, 0.0), free), self.group_bounds[:-1], axis=1)
        if not counts.all():
            limits = np.array(self.offset_limits(beta, residual))
            anchors = np.isfinite(limits) & (counts == 0)[:, None]
            sums, counts = sums + np.where(anchors, limits, 0.0).sum(axis=1), counts + anchors.sum(axis=1)
        return sums / counts

    def nearest_feasible(self, guess: Floats) -> Floats:
        """Turn another problem's solution into a start for this one, keeping its zeros where possible."""
        beta = np.clip(guess, self.lower, self.upper)
        for group in self.groups:
            part = beta[group]
            excess = part.sum() - self.start[group].sum()
            if abs(excess) <= 1e-14 * np.abs(part).sum():
                continue
            # First draw multipliers toward zero, the free ones before the bound ones; then use any room.
            sign = np.sign(excess)
            limit = self.lower[group] if excess > 0 else self.upper[group]
            is_free = (part > self.lower[group]) & (part < self.upper[group])
            for movable in (is_free, np.True_):
                room = np.maximum(sign * part, 0.0) * movable
                if room.any():
                    share = min(1.0, sign * excess / room.sum())
                    part -= sign * share * room
                    excess = 0.0 if share < 1 else excess - sign * room.sum()
            if sign * excess > 0:
                part -= sign * fill_in_order(np.minimum(sign * (part - limit), abs(excess)), abs(excess))
        return np.clip(beta, self.lower, self.upper)


def fill_in_order(capacity: Floats, total: float) -> Floats:
    """Pour `total` into the first places, each up to its capacity."""
    before = np.cumsum(capacity) - capacity
    # A crumb of rounding would make a variable free, and a free variable fixes the offset.
    left, crumb = total - before, 1e-12 * total
    return np.where(left <= crumb, 0.0, np.where(left >= capacity - crumb, capacity, left))


# Classification as the one dual. The C form,
#
#     minimise |w|^2 / 2 + sum of penalty[i] * max(0, 1 - y[i] * f(x[i]))
#
# has the dual with target y, and beta = y * alpha for 0 <= alpha <= penalty, summing to zero. The nu form,
#
#     minimise |w|^2 / 2 - nu * sum(weights) * r + sum of weights[i] * max(0, r - y[i] * f(x[i]))
#
# has target zero, and 0 <= alpha <= weights, summing to nu * sum(weights) / 2 in each class.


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


class NuClassification(DualProblem):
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
    return NuClassification(
        rows=rows,
        position=np.concatenate([positive, negative]),
        target=np.zeros(len(rows)),
        lower=np.concatenate([np.zeros(len(ups)), -downs]),
        upper=np.concatenate([ups, np.zeros(len(downs))]),
        group_bounds=np.array([0, len(ups), len(rows)]),
        start=np.concatenate([fill_in_order(ups, half), -fill_in_order(downs, half)]),
    )


# Support vector regression as the one dual.
#
# Every row has two variables: a positive one for the tube's upper side, and a negative one for its lower side. All the
# positive ones come first. A row's coefficient is their sum.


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


class NuRegression(DualProblem):
    """nu-regression. The up and the down variables are a group each, with offsets b + epsilon and b - epsilon."""

    def variables(self, coef: Floats) -> Floats:
        beta, count = super().variables(coef), len(self.rows)
        # A tube of width zero leaves part of the sums unspent, in a row's two variables, which cancel.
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
    return NuRegression(rows, fixed.position, fixed.target, fixed.lower, fixed.upper, bounds, start)


# The one-class SVM as the one dual.
#
#     minimise |w|^2 / 2 - nu * sum(weights) * rho + sum of weights[i] * max(0, rho - w . x[i])
#
# has the dual with target zero and 0 <= beta <= weights, summing to nu * sum(weights). Its offset is -rho.


class OneClassProblem(DualProblem):
    def offsets(self, beta: Floats, residual: Floats) -> Floats:
        """The boundary lies at the lowest score among rows below their bound, so only bound rows are outside it.

        With no such row, it lies at the highest score.
        """
        floor, ceiling = self.offset_limits(beta, residual)[0]
        return np.array([floor if floor > -np.inf else ceiling])


def one_class(rows: Indices, nu: float, weights: Floats) -> DualProblem:
    count = len(rows)
    return OneClassProblem(
        rows=rows,
        position=np.arange(count),
        target=np.zeros(count),
        lower=np.zeros(count),
        upper=weights,
        group_bounds=np.array([0, count]),
        start=fill_in_order(weights, nu * float(weights.sum())),
    )

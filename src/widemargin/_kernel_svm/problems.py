"""The one problem behind every kernel SVM.

With a sign folded into each multiplier (beta = y * alpha for a classifier), all of them read

    minimise    beta' K beta / 2 - target' beta
    subject to  lower <= beta <= upper,  and a fixed sum of beta within each group.

A row's *score* is (K beta)[row], and a variable's *residual* is its target less its row's score. The
multiplier of a group's equality is its *offset*; with one group, that is the model's intercept. A
variable that may rise bounds its offset from below by its residual, and one that may fall bounds it from
above. At the optimum those bounds do not cross. The amount by which they do is the *KKT gap*.

In LIBSVM's terms, the residual is -y * G, the variables that may rise and fall are I_up and I_low, the KKT gap is
Gmax + Gmax2, and the offset is -rho. The nu forms of classification and regression have two groups, as in Solver_NU.

A fitted model holds `row_coefficients` and the mean of the offsets, both divided by its *unit*, which is the margin
of a nu-classifier and 1 otherwise. `model_units`, `variables` and `model_offsets` recover the dual from a model.

A `DualProblem` is a *batch* of such problems of one formulation, end to end: the pairs of classes of a model, or its
folds. A single problem is a batch of one.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from .._core.arrays import Floats, Indices, joined_ranges
from .._core.threads import cached_property


@dataclass(frozen=True)
class DualProblem:
    rows: Indices  # the training rows that take part in each problem
    row_bounds: Indices  # problem p has rows[row_bounds[p] : row_bounds[p + 1]]
    position: Indices  # for each variable, the place of its row in `rows`
    target: Floats
    lower: Floats
    upper: Floats
    group_bounds: Indices  # group g is the variables from group_bounds[g] up to group_bounds[g + 1]
    start: Floats  # a feasible point, which also fixes each group's sum

    @property
    def count(self) -> int:
        return len(self.row_bounds) - 1

    @property
    def groups_each(self) -> int:
        return (len(self.group_bounds) - 1) // self.count

    @property
    def variable_bounds(self) -> Indices:
        return self.group_bounds[:: self.groups_each]

    @cached_property
    def groups(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.group_bounds.tolist())]

    @cached_property
    def group_sizes(self) -> Indices:
        return self.group_bounds[1:] - self.group_bounds[:-1]

    @cached_property
    def row_counts(self) -> Indices:
        return self.row_bounds[1:] - self.row_bounds[:-1]

    @cached_property
    def is_boxed(self) -> bool:
        """False for a hard margin, whose multipliers have no limit."""
        return bool(np.isfinite(self.upper - self.lower).all())

    def places(self, first: int, stop: int) -> tuple[slice, slice]:
        """Where some consecutive problems have their rows, and their variables."""
        rows, variables = self.row_bounds, self.variable_bounds
        return slice(rows[first], rows[stop]), slice(variables[first], variables[stop])

    def part(self, first: int, stop: int) -> Self:
        """Some consecutive problems, as a batch of their own."""
        if stop - first == self.count:
            return self
        rows, variables = self.places(first, stop)
        return type(self)(
            self.rows[rows],
            self.row_bounds[first : stop + 1] - rows.start,
            self.position[variables] - rows.start,
            self.target[variables],
            self.lower[variables],
            self.upper[variables],
            self.group_bounds[first * self.groups_each : stop * self.groups_each + 1] - variables.start,
            self.start[variables],
        )

    def with_bounds_times(self, factor: float) -> Self:
        """The same at `factor` times C, for a formulation that starts from zero."""
        if factor == 1:
            return self
        if factor == np.inf:  # a bound of zero stays there
            return replace(self, lower=np.where(self.lower, -factor, 0.0), upper=np.where(self.upper, factor, 0.0))
        return replace(self, lower=factor * self.lower, upper=factor * self.upper)

    def scaled(self, factor: float) -> Self:
        """The problem whose multipliers, scores and offsets are `factor` times these."""
        parts = {name: factor * getattr(self, name) for name in ("target", "lower", "upper", "start")}
        return replace(self, **parts)

    def row_coefficients(self, beta: Floats) -> Floats:
        """Each row's weight in the model: the sum of its variables."""
        return (
            beta if len(beta) == len(self.rows) else np.bincount(self.position, beta, len(self.rows)).astype(np.float64)
        )

    def residuals(self, scores: Floats) -> Floats:
        return self.target - (scores if len(scores) == len(self.target) else scores[self.position])

    def units(self, offsets: Floats) -> Floats:
        """For each problem, the score that counts as 1 in the model's decision function."""
        return np.ones(self.count)

    def model_units(self, coef: Floats) -> Floats:
        """The `units` of a model that has these coefficients on `rows`."""
        return np.ones(self.count)

    def variables(self, coef: Floats) -> Floats:
        """The beta of a model that has these coefficients on `rows`. It need not be feasible."""
        beta = (coef * self.model_units(coef).repeat(self.row_counts))[self.position]
        if len(beta) > len(coef):
            beta = np.where(self.upper > 0, np.maximum(beta, 0.0), np.minimum(beta, 0.0))
        # A bound that was computed another way, or divided by the unit, differs by rounding.
        bound = np.where(beta > 0, self.upper, self.lower)
        return np.where(np.abs(beta - bound) <= 1e-12 * np.abs(beta), bound, beta)

    def model_offsets(self, beta: Floats, residual: Floats, intercepts: Floats, units: Floats) -> Floats:
        """The offsets of a model that has these intercepts and `model_units`."""
        return intercepts

    def offset_limits(self, beta: Floats, residual: Floats) -> tuple[Floats, Floats]:
        """The least offset that each group's variables allow, and the greatest."""
        floors = np.maximum.reduceat(np.where(beta < self.upper, residual, -np.inf), self.group_bounds[:-1])
        return floors, np.minimum.reduceat(np.where(beta > self.lower, residual, np.inf), self.group_bounds[:-1])

    def kkt_gap(self, beta: Floats, scores: Floats) -> float:
        """The largest KKT gap of any group."""
        floors, ceilings = self.offset_limits(beta, self.residuals(scores))
        return float((floors - ceilings).max())

    def offsets(self, beta: Floats, residual: Floats) -> Floats:
        """The mean residual of each group's free variables or, with none, the middle of its limits. This is -rho."""
        free, starts = (beta > self.lower) & (beta < self.upper), self.group_bounds[:-1]
        sums, counts = np.add.reduceat(residual * free, starts), np.add.reduceat(free, starts)
        if not counts.all():
            limits = np.array(self.offset_limits(beta, residual))
            is_used = np.isfinite(limits) & (counts == 0)
            sums, counts = sums + np.where(is_used, limits, 0.0).sum(axis=0), counts + is_used.sum(axis=0)
        return sums / counts

    def nearest_feasible(self, guess: Floats) -> Floats:
        """Turn another problem's solution into a start for this one, keeping its zeros where possible."""
        beta, starts, sizes = np.clip(guess, self.lower, self.upper), self.group_bounds[:-1], self.group_sizes
        excess = np.add.reduceat(beta, starts) - np.add.reduceat(self.start, starts)
        excess[np.abs(excess) <= 1e-14 * np.add.reduceat(np.abs(beta), starts)] = 0.0
        sign, left = np.sign(excess).repeat(sizes), np.abs(excess)
        # First draw multipliers toward zero, the free ones before the bound ones; then use any room.
        for movable in ((beta > self.lower) & (beta < self.upper), np.True_):
            room = np.maximum(sign * beta, 0.0) * movable
            totals = np.add.reduceat(room, starts)
            beta -= sign * room * np.divide(left, totals, out=np.ones(len(left)), where=totals > left).repeat(sizes)
            left = np.maximum(left - totals, 0.0)
            if not left.any():
                break
        else:
            room = np.minimum(np.where(sign > 0, beta - self.lower, self.upper - beta), left.repeat(sizes))
            beta -= sign * fill_in_order(room, left, self.group_bounds)
        return np.clip(beta, self.lower, self.upper)


def fill_in_order(capacity: Floats, totals: Floats | float, bounds: Indices | None = None) -> Floats:
    """Spread each group's total over its first places, each up to its capacity. Without `bounds` there is one group."""
    if bounds is None:
        before = np.cumsum(capacity) - capacity
    else:
        # The running sum returns to about zero at each group, so that no group's rounding depends on the others' size.
        steps, sizes = capacity.copy(), bounds[1:] - bounds[:-1]
        steps[bounds[1:-1]] -= np.add.reduceat(capacity, bounds[:-1])[:-1]
        before = np.cumsum(steps) - capacity
        before, totals = before - before[bounds[:-1]].repeat(sizes), np.repeat(totals, sizes)
    # A remainder of rounding would make a variable free, and a free variable fixes the offset.
    left, remainder = totals - before, 1e-12 * totals
    return np.where(left <= remainder, 0.0, np.where(left >= capacity - remainder, capacity, left))


def _bounds_or_one(bounds: Indices | None, rows: Indices) -> Indices:
    return np.array([0, len(rows)]) if bounds is None else bounds


# Classification as the one dual. The C form,
#
#     minimise |w|^2 / 2 + sum of penalty[i] * max(0, 1 - y[i] * f(x[i]))
#
# has the dual with target y, and beta = y * alpha for 0 <= alpha <= penalty, summing to zero. The nu form,
#
#     minimise |w|^2 / 2 - nu * sum(weights) * r + sum of weights[i] * max(0, r - y[i] * f(x[i]))
#
# has target zero, and 0 <= alpha <= weights, summing to nu * sum(weights) / 2 in each class.


def c_classification(rows: Indices, signs: Floats, penalties: Floats, bounds: Indices | None = None) -> DualProblem:
    """`signs` are the rows' labels as +1 and -1; `penalties` are C times each row's weights."""
    bounds, limit = _bounds_or_one(bounds, rows), signs * penalties
    lower, upper = np.minimum(limit, 0.0), np.maximum(limit, 0.0)
    return DualProblem(rows, bounds, np.arange(len(rows)), signs, lower, upper, bounds, np.zeros(len(rows)))


class NuClassification(DualProblem):
    """nu-classification. The positive and the negative class are a group each, with offsets b - r and b + r.

    The model is divided by the margin r, which makes it the C form's model for C = 1 / r.
    """

    def units(self, offsets: Floats) -> Floats:
        return 0.5 * (offsets[1::2] - offsets[::2])

    def model_units(self, coef: Floats) -> Floats:
        wanted, found = np.add.reduceat(np.abs([self.start, coef]), self.row_bounds[:-1], axis=1)
        return np.divide(wanted, found, out=np.ones(self.count), where=found > 0)

    def model_offsets(self, beta: Floats, residual: Floats, intercepts: Floats, units: Floats) -> Floats:
        return (units[:, None] * (intercepts[:, None] + [-1.0, 1.0])).ravel()


def largest_nu(first_weight: float, second_weight: float) -> float:
    return float(2 * min(first_weight, second_weight) / (first_weight + second_weight))


def nu_classification(
    rows: Indices, signs: Floats, nu: float, weights: Floats, bounds: Indices | None = None
) -> DualProblem:
    """Each problem's positive rows come first. A `nu` above `largest_nu`, as a fold may meet, counts as that."""
    bounds = _bounds_or_one(bounds, rows)
    group_bounds = bounds.repeat(2)[:-1]
    group_bounds[1::2] += np.add.reduceat(signs > 0, bounds[:-1])
    totals = np.add.reduceat(weights, group_bounds[:-1]).reshape(-1, 2)
    halves = np.minimum(0.5 * nu * totals.sum(axis=1), totals.min(axis=1))
    start, limit = signs * fill_in_order(weights, halves.repeat(2), group_bounds), signs * weights
    lower, upper = np.minimum(limit, 0.0), np.maximum(limit, 0.0)
    return NuClassification(rows, bounds, np.arange(len(rows)), np.zeros(len(rows)), lower, upper, group_bounds, start)


# Support vector regression as the one dual.
#
# Every row has two variables: a positive one for the tube's upper side, and a negative one for its lower side. All the
# positive ones come first. A row's coefficient is their sum.


def epsilon_regression(
    rows: Indices, y: Floats, epsilon: float, penalties: Floats, bounds: Indices | None = None
) -> DualProblem:
    """minimise |w|^2 / 2 + sum of penalties[i] * max(0, |y[i] - f(x[i])| - epsilon), with `y` given for `rows`."""
    bounds = _bounds_or_one(bounds, rows)
    sizes = (bounds[1:] - bounds[:-1]).repeat(2)
    position, sides = joined_ranges(bounds[:-1].repeat(2), sizes), np.tile([1.0, -1.0], len(bounds) - 1).repeat(sizes)
    target, limit = y[position] - epsilon * sides, sides * penalties[position]
    lower, upper = np.minimum(limit, 0.0), np.maximum(limit, 0.0)
    return DualProblem(rows, bounds, position, target, lower, upper, 2 * bounds, np.zeros(len(position)))


class NuRegression(DualProblem):
    """nu-regression, one problem. Each side's variables are a group, with offsets b + epsilon and b - epsilon."""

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

    def at_zero_epsilon(self) -> DualProblem:
        """Epsilon-regression at epsilon = 0. Its optimum is this problem's too, if `admits` is true of it."""
        box = (self.target, self.lower, self.upper)
        return DualProblem(
            self.rows, self.row_bounds, self.position, *box, 2 * self.row_bounds, np.zeros(len(self.target))
        )

    def admits(self, coef: Floats) -> bool:
        """Whether these coefficients keep within the sum that nu allows."""
        return bool(np.abs(coef).sum() <= np.abs(self.start).sum())

    def model_offsets(self, beta: Floats, residual: Floats, intercepts: Floats, units: Floats) -> Floats:
        """The model does not keep its epsilon, so this takes one that suits both groups at its intercept."""
        above, below = self.offsets(beta, residual)
        up, down = np.sort(self.offset_limits(beta, residual), axis=0).T - intercepts
        least, most = max(up[0], -down[1]), min(up[1], -down[0])
        epsilon = np.clip(0.5 * (above - below), least, most) if least <= most else 0.5 * (least + most)
        return intercepts + np.array([epsilon, -epsilon])


def nu_regression(rows: Indices, y: Floats, nu: float, penalties: Floats) -> DualProblem:
    """As `epsilon_regression`, with epsilon a variable that costs nu * sum(penalties) for each unit."""
    fixed = epsilon_regression(rows, y, 0.0, penalties)
    half = fill_in_order(penalties, 0.5 * nu * float(penalties.sum()))
    bounds, start = len(rows) * np.arange(3), np.concatenate([half, -half])
    return NuRegression(rows, fixed.row_bounds, fixed.position, fixed.target, fixed.lower, fixed.upper, bounds, start)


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
        floors, ceilings = self.offset_limits(beta, residual)
        return np.where(floors > -np.inf, floors, ceilings)


def one_class(rows: Indices, nu: float, weights: Floats) -> DualProblem:
    count = len(rows)
    return OneClassProblem(
        rows=rows,
        row_bounds=np.array([0, count]),
        position=np.arange(count),
        target=np.zeros(count),
        lower=np.zeros(count),
        upper=weights,
        group_bounds=np.array([0, count]),
        start=fill_in_order(weights, nu * float(weights.sum())),
    )

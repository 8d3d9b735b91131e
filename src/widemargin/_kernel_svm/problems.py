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
from .._core.cached import cached_property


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

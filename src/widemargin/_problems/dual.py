"""The one problem behind every kernel SVM.

With a sign folded into each multiplier (beta = y * alpha for a classifier), all of them read

    minimise    beta' K beta / 2 - target' beta
    subject to  lower <= beta <= upper,  and a fixed sum of beta within each group.

A row's *score* is (K beta)[row], and a variable's *residual* is its target less its row's score. The
multiplier of a group's equality is its *offset*; with one group, that is the model's intercept. A
variable that may rise bounds its offset from below by its residual, and one that may fall bounds it from
above. At the optimum those bounds do not cross. The amount by which they do is the *KKT gap*.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arrays import Floats, Indices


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

    def residuals(self, scores: Floats) -> Floats:
        return self.target - scores[self.position]

    def offset_limits(self, beta: Floats, residual: Floats) -> list[tuple[float, float]]:
        """For each group, the least and the greatest offset that its variables allow."""
        floors = np.where(beta < self.upper, residual, -np.inf)
        ceilings = np.where(beta > self.lower, residual, np.inf)
        return [(float(floors[group].max()), float(ceilings[group].min())) for group in self.groups]

    def offsets(self, beta: Floats, residual: Floats) -> Floats:
        """The mean residual of each group's free variables or, with none, the middle of what is allowed."""
        free = (beta > self.lower) & (beta < self.upper)
        offsets = np.empty(len(self.groups))
        for index, group in enumerate(self.groups):
            anchors = residual[group][free[group]]
            if not len(anchors):
                limits = np.array(self.offset_limits(beta, residual)[index])
                anchors = limits[np.isfinite(limits)]
            offsets[index] = anchors.sum() / len(anchors)
        return offsets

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
    return np.clip(total - before, 0.0, capacity)

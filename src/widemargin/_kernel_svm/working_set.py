"""Which variables each round solves.

Mostly they are last round's free ones and the worst violators. But under a narrow kernel with many free variables,
those lie far apart and each is undone by its neighbours' moves. The worst violator's *neighbourhood* then does better.
"""

import numpy as np

from .._core.arrays import Indices, Mask
from .shrinking import ActiveSet

FIRST_SIZE = 256
# A working set grows to this share of the variables, within these limits. A larger one saves rounds, and slows SMO.
FULL_SHARE, LEAST_FULL_SIZE, LARGEST_SIZE = 0.15, 512, 1536
KEPT_SHARE = 0.5
# If less than this share of a working set moves, the next is drawn from a thinner slice of the variables.
FEW_MOVED = 0.35
# Neighbourhoods begin once the free variables are this many times a working set.
CROWDED = 1.25
# One round in this many still takes the worst violators, which do better where rows hardly touch each other.
CYCLE = 4
# This share of a neighbourhood goes to the worst violators anywhere, which tie its offset to the others'.
FAR_SHARE = 0.2


class Chooser:
    def __init__(self, active: ActiveSet, is_first_descent: bool) -> None:
        self._active = active
        self._kept: Indices = np.empty(0, np.intp)
        self._full_size = min(max(int(FULL_SHARE * len(active.beta)), LEAST_FULL_SIZE), LARGEST_SIZE)
        self._size, self._stride = FIRST_SIZE if is_first_descent else self._full_size, 1
        self._random: np.random.Generator | None = None
        self._wide_rounds = 0
        self.is_local = False

    @property
    def has_passed_over_some(self) -> bool:
        """Whether the last choice may have left out the worst violators."""
        return self._stride > 1 and not self.is_local

    def choose(self, round_number: int) -> Indices:
        near = self._neighbourhood() if round_number % CYCLE else None
        self.is_local = near is not None
        if near is not None:
            return self._active.choose(near, self._size, 0, 1)
        skipped, self._wide_rounds = self._wide_rounds % self._stride, self._wide_rounds + 1
        return self._active.choose(self._kept, self._size, skipped, self._stride)

    def _neighbourhood(self) -> Indices | None:
        active, count = self._active, int((1 - FAR_SHARE) * self._size)
        if self._size < self._full_size or active.count_free() < CROWDED * self._size:
            return None
        violations = active.violations()
        candidates = np.flatnonzero(violations >= 0)
        nearness = active.nearness(candidates, violations.argmax())
        return None if nearness is None else candidates[nearness > np.partition(nearness, -count)[-count]]

    def learn(self, moved_share: float, free: Indices) -> None:
        """Take note of a round: the share of its variables that moved, and those that ended free."""
        if not self.is_local:
            self._spread_out(moved_share)
        self._carry_over(free)

    def _spread_out(self, moved_share: float) -> None:
        """While many rows violate their conditions, the worst are alike, and moving a few of them settles the rest."""
        stride = 2 * self._stride if moved_share < FEW_MOVED else self._stride
        if stride > 1:
            self._stride = min(stride, max(1, int(np.count_nonzero(self._active.violations() > 0)) // self._size))

    def _carry_over(self, free: Indices) -> None:
        """Keep the free variables for the next round, which damps zigzagging between working sets."""
        self._size = min(self._full_size, 2 * self._size)
        most = int(KEPT_SHARE * self._size)
        if len(free) > most:
            self._random = self._random or np.random.default_rng(0)
            free = self._random.permutation(free)[:most]
        self._kept = free

    def before_shrinking(self, stays: Mask) -> None:
        self._kept = (np.cumsum(stays) - 1)[self._kept[stays[self._kept]]]

    def before_restoring(self) -> None:
        self._kept = self._active.variables[self._kept]

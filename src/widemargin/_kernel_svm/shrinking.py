"""The variables still in play, and the bookkeeping that lets the others sit out.

A variable that rests at a bound, well away from the margin, is set aside with a note of the multipliers
at that moment. Its score is later brought up to date from the multipliers that have moved since.
"""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Floats, Indices, Mask
from .._core.threads import Team
from .._gram.active import ActiveGram, activate
from .._gram.base import Gram, RoughGram
from .problems import DualProblem
from .selection import mark_strongest, measure_pulls


@dataclass(frozen=True)
class _Departure:
    places: Indices  # the rows that left, as places in the problem's rows
    stayers: Indices  # the variables that stayed
    beta: Floats  # and their values then


class ActiveSet:
    """Compact copies of the problem's arrays for the active variables. `restore` writes them back.

    `scores` has the scores in its first row. If it has a second, that is kept as the `mass` of a RoughGram's bound.
    """

    def __init__(
        self, problem: DualProblem, beta: Floats, scores: Floats, gram: Gram, cache_bytes: float, team: Team
    ) -> None:
        self._problem, self._all_beta, self._all_scores = problem, beta, scores
        self._gram, self._cache_bytes, self._team = gram, cache_bytes, team
        self._departures: list[_Departure] = []
        self._view: ActiveGram | None = None
        self.strongest = np.empty((len(problem.groups), 2))
        self.gap: float = np.inf
        self._activate_all()

    def _activate_all(self) -> None:
        problem = self._problem
        self.variables, self._places = np.arange(len(problem.target)), np.arange(len(problem.rows))
        self.beta, self.scores, self.position = self._all_beta, self._all_scores, problem.position
        self.target, self.lower, self.upper = problem.target, problem.lower, problem.upper
        self.group_bounds = problem.group_bounds
        self.pulls = np.empty((2, len(self.beta)))
        self._view = None

    @property
    def is_whole(self) -> bool:
        return not self._departures

    @property
    def view(self) -> ActiveGram:
        if self._view is None:
            rows = self._problem.rows[self._places]
            self._view = activate(self._gram, rows, self._cache_bytes, self._team)
        return self._view

    def measure(self) -> float:
        """Update `pulls` and `strongest`, and return the KKT gap of the active variables."""
        bounds = (self.lower, self.upper, self.group_bounds)
        state = (self.target, self.scores, self.position, self.beta)
        self.gap = measure_pulls(*state, *bounds, self.pulls, self.strongest)
        return self.gap

    def choose(self, kept: Indices, size: int, skipped: int, stride: int) -> Indices:
        """A working set of about `size`: the `kept` variables, and the strongest pulls among [skipped::stride]."""
        chosen = np.zeros(len(self.beta), bool)
        chosen[kept] = True
        quota = (size - len(kept)) // self.strongest.size
        mark_strongest(
            self.pulls, self.group_bounds, skipped, stride, chosen, np.empty(quota + 1), np.empty(quota, np.intp)
        )
        return np.flatnonzero(chosen)

    def groups_of(self, chosen: Indices) -> Indices:
        return self.group_bounds[1:].searchsorted(chosen, side="right")

    def middles(self) -> Floats:
        """For each group, the middle of the limits on its offset; 0 where one limit is missing."""
        middles = 0.5 * (self.strongest[:, 0] - self.strongest[:, 1])
        return np.where(np.isfinite(middles), middles, 0.0)

    def violations(self) -> Floats:
        """How hard each variable would move if its offset lay in the middle of its limits. A free one's is >= 0."""
        offsets = np.repeat(self.middles(), np.diff(self.group_bounds))
        return np.maximum(self.pulls[0] - offsets, self.pulls[1] + offsets)

    def count_free(self) -> int:
        return int(np.count_nonzero((self.beta > self.lower) & (self.beta < self.upper)))

    def nearness(self, variables: Indices, centre: np.intp) -> Floats | None:
        rows = self.view.rows
        return self._gram.nearness(rows[self.position[variables]], rows[self.position[[centre]]], self._team)

    def changes(self, position: Indices, old: Floats, new: Floats) -> tuple[Indices, Floats]:
        """The rows whose variables differ, and the coefficients that carry `scores` from old to new."""
        moved = (old != new).nonzero()[0]
        position, old, new = position[moved], old[moved], new[moved]
        coef = (new - old)[None]
        if isinstance(self._gram, RoughGram):
            coef = np.array([coef[0], np.abs(new) - np.abs(old) + self._gram.wear * np.abs(coef[0])])
        if len(self._problem.rows) < len(self._problem.target):
            position, which = np.unique(position, return_inverse=True)
            coef = np.array([np.bincount(which, line, len(position)) for line in coef], dtype=np.float64)
        return position, coef

    def in_play(self, margin: float) -> Mask:
        """The free variables, and those within `margin` of their offset's limits."""
        stays = np.empty(len(self.beta), bool)
        for (most_up, most_down), start, stop in zip(
            self.strongest, self.group_bounds[:-1], self.group_bounds[1:], strict=True
        ):
            up, down = self.pulls[:, start:stop]
            stays[start:stop] = (up >= min(-margin - most_down, most_up)) | (down >= min(-margin - most_up, most_down))
        return stays

    def shrink(self, stays: Mask) -> None:
        self._write_back()
        keep = np.flatnonzero(stays)
        row_stays = np.zeros(len(self._places), bool)
        row_stays[self.position[keep]] = True
        places = np.flatnonzero(row_stays)
        self._departures.append(_Departure(self._places[~row_stays], self.variables[keep], self.beta[keep]))
        if self._view is not None:
            self._view.keep(places)
        self.position = (np.cumsum(row_stays) - 1)[self.position[keep]]
        self._places, self.scores = self._places[places], self.scores.take(places, axis=1)
        self.variables, self.beta, self.target = self.variables[keep], self.beta[keep], self.target[keep]
        self.lower, self.upper, self.pulls = self.lower[keep], self.upper[keep], self.pulls.take(keep, axis=1)
        self.group_bounds = keep.searchsorted(self.group_bounds)

    def _write_back(self) -> None:
        if not self.is_whole:
            self._all_beta[self.variables] = self.beta
            self._all_scores[:, self._places] = self.scores

    def restore(self) -> None:
        """Make every variable active again, with its score up to date."""
        if self.is_whole:
            return
        self._write_back()
        self._view = None
        rows, position = self._problem.rows, self._problem.position
        for departure in self._departures:
            stayers = departure.stayers
            moved, coef = self.changes(position[stayers], departure.beta, self._all_beta[stayers])
            change = np.zeros((len(coef), len(departure.places)))
            self._gram.add(rows[departure.places], rows[moved], coef, change, self._team)
            self._all_scores[:, departure.places] += change
        self._departures.clear()
        self._activate_all()

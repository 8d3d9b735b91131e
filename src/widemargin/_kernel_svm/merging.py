"""Restate one dual on its distinct rows, in the order that suits its kernel matrix, and carry a solution back.

Rows with the same features, target and group enter the objective only through the sums of their variables. So they can
be one row, whose bounds are the sums of theirs. Its optimum, scores and KKT gap are exactly those of the whole problem.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Floats, Indices, bounds_of
from .._gram.base import Gram
from .._gram.duplicates import first_equal_rows
from .problems import DualProblem, fill_in_order
from .solution import Solution

# Merging fewer than this share of the rows saves less than it costs.
_FEWEST_MERGED = 0.02


@dataclass(frozen=True)
class Merging:
    whole: DualProblem
    merged: DualProblem
    row_places: Indices  # for each of the whole problem's rows, its place in the merged one
    places: Indices  # the same for the variables

    def sums(self, beta: Floats) -> Floats:
        return _sums(self.places, beta)

    def solution_of_whole(self, solution: Solution) -> Solution:
        """Equal rows take their sum in turn, each up to its bound, so at most one of them is free."""
        whole, merged, sums = self.whole, self.merged, solution.beta
        # Each variable has one bound at zero. A sum at its bound puts every row exactly at its own.
        bounds, is_full = whole.lower + whole.upper, (sums == merged.lower + merged.upper)[self.places]
        beta = np.where(is_full, bounds, sums[self.places])
        shared = np.flatnonzero(~is_full & (beta != 0) & (np.bincount(self.places) > 1)[self.places])
        if len(shared):
            shared = shared[np.argsort(self.places[shared], kind="stable")]
            owners, counts = np.unique(self.places[shared], return_counts=True)
            capacity = np.minimum(np.abs(bounds[shared]), np.abs(beta[shared]))
            beta[shared] = np.copysign(fill_in_order(capacity, np.abs(sums[owners]), bounds_of(counts)), beta[shared])
        return replace(solution, beta=beta, scores=solution.scores[self.row_places])


def _sums(places: Indices, values: Floats) -> Floats:
    return np.bincount(places, values).astype(np.float64, copy=False)


def merge(problem: DualProblem, gram: Gram) -> Merging | None:
    """None if there is nothing to gain. A row has one variable, or one in each half of the variables."""
    if gram.first_equals is None:
        return None
    count, equals = len(problem.rows), gram.first_equals[problem.rows]
    groups = np.arange(len(problem.groups)).repeat(problem.group_sizes)[:count]
    firsts = first_equal_rows(np.column_stack([equals, groups, *problem.target.reshape(-1, count)]))
    kept = np.flatnonzero(firsts == np.arange(count))
    if gram.regions is None and len(kept) > (1 - _FEWEST_MERGED) * count:
        return None
    halves = np.arange(len(problem.target) // count)[:, None]
    group_bounds = (kept + count * halves).ravel().searchsorted(problem.group_bounds)
    if gram.regions is not None:
        kept = kept[np.lexsort((gram.regions[problem.rows[kept]], groups[kept]))]
    row_places = np.empty(count, np.intp)
    row_places[kept] = np.arange(len(kept))
    row_places = row_places[firsts]
    places = (row_places + len(kept) * halves).ravel()
    merged = replace(
        problem,
        rows=problem.rows[kept],
        row_bounds=np.array([0, len(kept)]),
        position=np.tile(np.arange(len(kept)), len(halves)),
        target=problem.target[(kept + count * halves).ravel()],
        group_bounds=group_bounds,
        lower=_sums(places, problem.lower),
        upper=_sums(places, problem.upper),
        start=_sums(places, problem.start),
    )
    return Merging(problem, merged, row_places, places)

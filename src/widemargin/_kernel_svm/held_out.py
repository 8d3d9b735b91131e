"""The scores that a batch's solutions give to training rows that their problems left out.

A *path* is the solutions at several rising factors on C, and a *level* is one of those factors.
"""

from collections.abc import Sequence

import numpy as np

from .._compiled.jit import compiled
from .._compiled.stored import SLOTS_AT_ONCE, add_columns, gather
from .._compiled.vectors import next_ticket
from .._core.arrays import Floats, Indices, bounds_of
from .._gram.layout import read_only
from .fit import FitContext, units_and_intercepts
from .problems import DualProblem
from .solution import BatchSolution

_VALUES_PER_THREAD = 2**18
# The most scores to ask for at a time, and the most kernel values that are computed for them in one block.
MOST_VALUES_AT_ONCE = 2**22
# Fewer problems than this share too few kernel values to pay for a block.
_FEWEST_PROBLEMS_FOR_BLOCK = 16


class HeldOutScorer:
    def __init__(
        self, context: FitContext, batch: DualProblem, path: list[BatchSolution], factors: Sequence[float]
    ) -> None:
        self._context, self._batch, self._path = context, batch, path
        self._coef = coef = np.empty((len(path), len(batch.rows)))
        self._intercepts = np.empty((len(path), batch.count))
        with np.errstate(over="ignore", invalid="ignore"):
            for level, (solution, factor) in enumerate(zip(path, factors, strict=True)):
                offsets = solution.offsets(batch.with_bounds_times(factor))
                units, self._intercepts[level] = units_and_intercepts(batch, offsets)
                coef[level] = batch.row_coefficients(solution.beta)
                if batch.groups_each > 1:
                    coef[level] /= units.repeat(batch.row_counts)

    def scores(self, held: Indices, starts: Indices, counts: Indices) -> Floats:
        """For each problem p and each level, the scores of held[starts[p] : starts[p] + counts[p]], end to end."""
        context, batch, path, coef, intercepts = self._context, self._batch, self._path, self._coef, self._intercepts
        bounds = bounds_of(len(path) * counts)
        scores = np.empty(bounds[-1])
        if (block := self._kernel_block(held)) is not None:
            values, slots, held_slots = block
            models = (slots, batch.row_bounds, coef, intercepts)
            places = (held_slots, starts, bounds, scores, np.zeros(1, np.intp))

            def score() -> None:
                shapes = ((SLOTS_AT_ONCE, counts.max()), (len(path), SLOTS_AT_ONCE), (len(path), counts.max()))
                _score_from_stored(values, *models, *places, np.arange(SLOTS_AT_ONCE), *map(np.zeros, shapes))

            context.threads.share(score, int(batch.row_counts @ counts) // _VALUES_PER_THREAD)
        for k in range(batch.count) if block is None else {k for solution in path for k in solution.planes}:
            rows, planes = batch.places(k, k + 1)[0], [solution.solved_alone.get(k) for solution in path]
            support = rows.start + np.flatnonzero(coef[:, rows].any(axis=0))
            sums = context.sums(
                held[starts[k] : starts[k] + counts[k]], batch.rows[support], coef.take(support, axis=1), planes
            )
            scores[bounds[k] : bounds[k + 1]] = (sums + intercepts[:, k, None]).ravel()
        return scores

    def _kernel_block(self, held: Indices) -> tuple[Floats, Indices, Indices] | None:
        """values[support vector, held row], and the places there of the batch's rows and of `held`, if that pays."""
        context, batch = self._context, self._batch
        if (stored := context.stored) is not None:
            return stored.store, stored.slots[batch.rows], stored.slots[held]
        if batch.count < _FEWEST_PROBLEMS_FOR_BLOCK:
            return None
        is_support, is_held = np.zeros((2, context.row_count), bool)
        is_support[batch.rows[self._coef.any(axis=0)]] = is_held[held] = True
        support, rows = np.flatnonzero(is_support), np.flatnonzero(is_held)
        if len(support) * len(rows) > MOST_VALUES_AT_ONCE:
            return None
        values = context.gram.new_store(len(support), len(rows))
        if len(support) and len(rows):
            context.gram.fill(rows, support, values, np.arange(len(support)), context.threads)
        return read_only(values), (is_support.cumsum() - 1)[batch.rows], (is_held.cumsum() - 1)[held]


@compiled
def _score_from_stored(
    values: Floats,
    slots: Indices,
    row_bounds: Indices,
    coef: Floats,
    intercepts: Floats,
    held_slots: Indices,
    starts: Indices,
    bounds: Indices,
    scores: Floats,
    ticket: Indices,
    lines: Indices,
    picked: Floats,
    picked_coef: Floats,
    sums: Floats,
) -> None:
    """Threads that pass the same ticket share the problems. The last four arguments are each thread's own.

    A few support vectors' values at a time are picked out of the matrix, once for all the levels.
    """
    levels = len(coef)
    while True:
        problem = next_ticket(ticket)
        if problem >= len(starts):
            return
        count, filled, stop = (bounds[problem + 1] - bounds[problem]) // levels, 0, row_bounds[problem + 1]
        for level in range(levels):
            for k in range(count):
                sums[level, k] = intercepts[level, problem]
        # The rows past the end fill up the last few, with coefficients of zero.
        for row in range(row_bounds[problem], stop + SLOTS_AT_ONCE - 1):
            is_used = row >= stop
            for level in range(levels):
                picked_coef[level, filled] = coef[level, row] if row < stop else 0.0
                is_used |= picked_coef[level, filled] != 0
            if is_used:
                if row < stop:
                    gather(values, slots[row], held_slots[starts[problem] : starts[problem] + count], picked, filled)
                filled = (filled + 1) % SLOTS_AT_ONCE
                if filled == 0:
                    add_columns(picked, lines, picked_coef, 0, sums, 0, count)
        for level in range(levels):
            for k in range(count):
                scores[np.uint64(bounds[problem] + level * count + k)] = sums[level, k]

"""The dual perceptron: a mistake on a row adds to its dual coefficient, and a score is the sum of coefficients times
K.

Every row's score is kept up to date. Rows are presented a block at a time: the steps inside a block need only its
own small kernel matrix, and all other scores are then updated from the coefficients that changed.
"""

import sys

import numpy as np

from .._core.arrays import Floats, Indices, Mask, spans
from .._core.threads import ThreadGroup
from .._gram.active import activate
from .._gram.base import Gram
from .problem import PerceptronProblem, RunningSums, UpdateTotals
from .steps import ROUNDING, dual_steps

_BLOCK = 384
# A block that holds all rows keeps its kernel matrix between passes.
MOST_ROWS_IN_ONE_BLOCK = 2048


class DualPerceptron:
    def __init__(
        self,
        gram: Gram,
        problem: PerceptronProblem,
        coef: RunningSums,
        clock: UpdateTotals,
        queue: Indices,
        budget: int | None,
        cache_bytes: float,
        threads: ThreadGroup,
    ) -> None:
        """`gram` includes the bias. `queue` is the support vectors so far, oldest first."""
        self.problem, self.clock, self.coef, self.running, self.queue = problem, clock, coef, (coef,), queue
        self.has_budget, self._budget = budget is not None, budget or sys.maxsize
        self._gram, self._threads, self._all = gram, threads, np.arange(len(problem.labels))
        self.longest, self.losses = gram.lengths.max(), np.zeros(len(clock.steps))
        self._view = activate(gram, self._all, cache_bytes, threads)
        excess = max(0, len(queue) - self._budget)  # the budget was lowered since the last batch
        coef.last[:, queue[:excess]] = coef.late[:, queue[:excess]] = 0.0
        self.queue = queue[excess:]
        self._scores = self._scores_of(coef.last)
        most_rows = min(MOST_ROWS_IN_ONE_BLOCK, max(_BLOCK, (cache_bytes / 8) ** 0.5))
        is_whole = not len(queue) and len(self._all) <= most_rows
        self._whole_block = gram.block(self._all, threads) if is_whole else None

    def _scores_of(self, coef: Floats) -> Floats:
        """The scores of the rows that are presented. Those of the others are never read."""
        rows, support = np.flatnonzero(self.problem.rates), np.flatnonzero(coef.any(axis=0))
        scores, sums = np.zeros(coef.shape), np.zeros((len(coef), len(rows)))
        self._gram.add(rows, support, coef[:, support], sums, self._threads)
        scores[:, rows] = sums
        return scores

    def mistakes(self, rows: Indices, decisions: Indices, of_pocket: bool) -> Mask:
        scores = self._scores_of(self.coef.best) if of_pocket else self._scores
        rounding = ROUNDING * self._gram.lengths[rows] * self.clock.traffic[:, None]
        return ~(self.problem.signs(rows) * scores[:, rows] > rounding)

    def learn(self, order: Indices, decisions: Indices) -> tuple[Mask, Indices]:
        """Return the mistakes, and at each place the row that it pushed out of the budget, or -1."""
        if self._whole_block is not None:
            state = (self._scores, self.coef.last, self.coef.late)
            return self._steps(self._whole_block, self._all, order, self.queue, decisions, 0, state)
        wrong, dropped = np.zeros((len(self._scores), len(order)), bool), np.full(len(order), -1)
        for part in spans(len(order), _BLOCK):
            if self.mistakes(order[part], decisions, of_pocket=False)[decisions].any():
                wrong[:, part], dropped[part] = self._learn_block(order[part], decisions, part.start)
        return wrong, dropped

    def _learn_block(self, rows: Indices, decisions: Indices, first_step: int) -> tuple[Mask, Indices]:
        at_risk = self.queue[: max(0, len(self.queue) + len(rows) - self._budget)]
        places, local = np.unique(np.concatenate([rows, at_risk]), return_inverse=True)
        scores, coef, late = (array.take(places, axis=1) for array in (self._scores, self.coef.last, self.coef.late))
        order, oldest = local[: len(rows)], local[len(rows) :]
        block = self._view.block(places)
        result = self._steps(block, places, order, oldest, decisions, first_step, (scores, coef, late))
        change = coef - self.coef.last[:, places]
        moved = change.any(axis=0)
        self._view.add(places[moved], change[:, moved], self._scores)
        self.coef.last[:, places], self.coef.late[:, places] = coef, late
        return result

    def _steps(
        self,
        block: Floats,
        places: Indices,
        order: Indices,
        oldest: Indices,
        decisions: Indices,
        first_step: int,
        state: tuple[Floats, Floats, Floats],
    ) -> tuple[Mask, Indices]:
        """`order` and `oldest` count within `places`, the block's rows."""
        problem = self.problem
        wrong, dropped = np.zeros((len(self._scores), len(order)), bool), np.full(len(order), -1)
        queue = np.concatenate([oldest, np.full(len(order), -1)])
        dual_steps(
            block, self._gram.lengths[places], problem.labels[places], problem.rates[places], order, problem.positives,
            decisions, self.clock.steps + first_step, self.clock.traffic, self.losses, *state,
            queue, len(oldest), self._budget - len(self.queue), wrong, dropped,
        )  # fmt: skip
        newcomers = queue[len(oldest) :]
        self.queue = np.concatenate([self.queue, places[newcomers[newcomers >= 0]]])[np.count_nonzero(dropped >= 0) :]
        return wrong, np.where(dropped >= 0, places[dropped], -1)

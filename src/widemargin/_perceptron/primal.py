"""The primal perceptron: a mistake on row x, of sign y, adds rate * y * x to w."""

import numpy as np

from .._core.arrays import Floats, Indices, Mask, Matrix, spans, squared_lengths
from .._core.threads import ThreadGroup
from .._gram.layout import flat_rows
from .problem import PerceptronProblem, RunningSums, UpdateTotals
from .steps import primal_steps

# In multiply-adds: the least worth a thread, and the most between two chances to answer Ctrl-C.
_WORK_PER_THREAD, _WORK_PER_STRETCH = 10**6, 2 * 10**8


class PrimalPerceptron:
    has_budget = False

    def __init__(
        self, X: Matrix, problem: PerceptronProblem, weights: RunningSums, clock: UpdateTotals, threads: ThreadGroup
    ) -> None:
        self.problem, self.clock, self.weights, self._threads = problem, clock, weights, threads
        self._rows = flat_rows(X)
        with np.errstate(over="ignore"):
            self._lengths = np.sqrt(squared_lengths(X) + problem.bias)
        self.longest = self._lengths.max()
        self._row_work = 1 + len(self._rows[2]) // X.shape[0]
        self.coef = RunningSums.zeros(len(clock.steps), X.shape[0])
        self.running, self.losses = (self.coef, weights), np.zeros(len(clock.steps))

    def learn(self, order: Indices, decisions: Indices) -> tuple[Mask, None]:
        wrong = self._present(order, decisions, self.weights.last, is_learning=True)
        decision, place = wrong.nonzero()
        rows = order[place]
        changes = self.problem.changes(rows, decision)
        self.coef.last[decision, rows] += changes
        self.coef.late[decision, rows] += changes * (self.clock.steps[decision] + place)
        return wrong, None

    def mistakes(self, rows: Indices, decisions: Indices, of_pocket: bool) -> Mask:
        return self._present(rows, decisions, self.weights.best if of_pocket else self.weights.last, is_learning=False)

    def _present(self, order: Indices, decisions: Indices, weights: Floats, is_learning: bool) -> Mask:
        problem, row_work = self.problem, self._row_work * len(decisions)
        at_once = max(1, min(self._threads.size, len(decisions), row_work * len(order) // _WORK_PER_THREAD))

        def present(group: Indices, threads: ThreadGroup) -> Mask:
            # Copies, since threads that write to one cache line slow each other.
            pieces, update_norms, losses = [], self.clock.traffic.copy(), self.losses.copy()
            for part in spans(len(order), _WORK_PER_STRETCH // row_work):
                threads.check()
                pieces.append(np.zeros((len(weights), part.stop - part.start), bool))
                primal_steps(
                    *self._rows, problem.bias, self._lengths, problem.labels, problem.rates, order[part],
                    problem.positives, group, self.clock.steps + part.start, update_norms, losses,
                    weights, self.weights.late, is_learning, pieces[-1],
                )  # fmt: skip
            self.clock.traffic[group], self.losses[group] = update_norms[group], losses[group]
            return np.hstack(pieces)

        # Each thread takes a group of decisions, so that it reads a row once for all of them.
        groups = np.array_split(decisions, at_once) if at_once > 1 else [decisions]
        return np.logical_or.reduce(self._threads.map(present, groups, at_once))

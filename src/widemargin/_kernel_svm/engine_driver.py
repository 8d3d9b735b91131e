"""The Python side of the batch engine: threads, stopping, progress, and Newton steps."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._core.arrays import EPSILON, Floats, Indices, joined_ranges
from .._core.monitor import Monitor, Reporter
from .._core.threads import ThreadGroup
from .._gram.stored import StoredGram
from .certificate import Names, running_objectives
from .engine import FINISHED, NEEDS_NEWTON, BatchArrays, Results, Workspace, advance
from .problems import DualProblem, NuClassification
from .subproblem import NewtonSteps

# In multiply-adds: the least work worth waking a thread for, and the most between two chances to stop.
_WORK_PER_THREAD, _BUDGET = 2e5, 2e7
# Taking up a problem costs about as much as this many.
_WORK_PER_PROBLEM = 2000
# A small working set holds few violators, so a projected Newton step pays only on many free variables.
_FEWEST_FREE_FOR_PROJECTION = 384


@dataclass(frozen=True)
class EngineRun:
    batch: DualProblem
    results: Results
    factors: Floats
    tol: float
    most_steps: int
    limit_status: int
    monitor: Monitor
    names: Names | None
    steps_before: int

    def on(self, stored: StoredGram, problems: Indices, threads: ThreadGroup) -> None:
        """Solve some of the problems, whose rows are all in the stored matrix."""
        if not len(problems):
            return
        batch, rows = self.batch, self.batch.row_counts[problems]
        largest = int(rows.max())
        # A score gains a rounding from each kernel value, from each move, and from sums of terms of one sign.
        roundings = 2 * float(stored.roundings.max()) + 8 + largest**0.5
        arrays = BatchArrays(
            batch.rows, batch.position, batch.target, batch.lower, batch.upper, batch.group_bounds,
            problems, np.zeros(1, np.intp), self.factors, stored.store, stored.slots, self.tol,
            isinstance(batch, NuClassification), EPSILON * roundings * float(stored.lengths.max()) ** 2,
        )  # fmt: skip
        variables = largest * len(batch.target) // len(batch.rows)
        work = len(self.factors) * (int(rows @ rows) + _WORK_PER_PROBLEM * len(problems))
        count = max(1, min(threads.size, len(problems), int(work / _WORK_PER_THREAD)))
        threads.map(partial(self._drive, arrays, variables), range(count), count)

    def ends_at_zero(self, problems: Indices, places: Indices) -> bool:
        """If the fit has stopped and these problems start from zero, leave them there, which needs no kernel values.

        `places` are those of their rows in the batch.
        """
        if (stop := self.monitor.reason_to_stop()) is None:
            return False
        bounds, results = self.batch.variable_bounds, self.results
        variables = joined_ranges(bounds[problems], bounds[problems + 1] - bounds[problems])
        if results.beta[0, variables].any():
            return False
        results.beta[:, variables], results.scores[:, places], results.statuses[:, problems] = 0.0, 0.0, stop.code
        return True

    def _drive(self, arrays: BatchArrays, variables: int, _: int, threads: ThreadGroup) -> None:
        work = Workspace.allocate(variables, self.batch.groups_each, len(arrays.values))
        is_heard = self.names is not None and self.monitor.has_listeners
        newton = defaultdict[int, NewtonSteps](partial(NewtonSteps, _FEWEST_FREE_FOR_PROJECTION))
        while True:
            threads.check()
            stop = self.monitor.reason_to_stop()
            limit = (self.most_steps, self.limit_status) if stop is None else (0, stop.code)
            outcome = advance(arrays, self.results, work, *limit, 0.0 if is_heard else _BUDGET)
            if outcome == FINISHED:
                return
            if outcome == NEEDS_NEWTON:
                self._take_newton_steps(work, newton[int(work.state["problem"][0])])
            elif is_heard:
                self._report(work)

    def _take_newton_steps(self, work: Workspace, newton: NewtonSteps) -> None:
        state, subproblem = work.state[0], work.subproblem()
        with np.errstate(over="ignore", invalid="ignore"):
            state["steps"] += newton.take(subproblem, float(state["goal"]), self.most_steps - int(state["steps"]))
        work.beta[work.chosen[: len(subproblem.beta)]] = subproblem.beta

    def _report(self, work: Workspace) -> None:
        state, names = work.state[0], self.names
        assert names is not None
        reporter = Reporter(self.monitor, names(int(state["problem"])), steps_before=self.steps_before)
        violation = max(float(state["gap"]), 0.0)
        reporter.report(int(state["steps"]), violation, partial(_objectives, work))


def _objectives(work: Workspace) -> tuple[float, float]:
    size = work.group_bounds[-1]
    target, beta, lower, upper = (line[:size] for line in (work.target, work.beta, work.lower, work.upper))
    scores = work.scores[0, work.slots[:size]]
    with np.errstate(over="ignore", invalid="ignore"):
        middles = 0.5 * (work.largest[:, 0] - work.largest[:, 1])
        excess = target - scores - np.where(np.isfinite(middles), middles, 0.0).repeat(np.diff(work.group_bounds))
        return running_objectives(float((beta * (target - 0.5 * scores)).sum()), target, beta, lower, upper, excess)

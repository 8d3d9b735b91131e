"""Run either form of the perceptron for some passes, keeping its counts, its pocket and its trace."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Floats, Indices, Mask
from .dual import DualPerceptron
from .primal import PrimalPerceptron
from .problem import OVERFLOW
from .trace import Trace

Learner = PrimalPerceptron | DualPerceptron


@dataclass(frozen=True)
class EarlyStop:
    """A decision stops after `passes` in a row whose mean loss was not `tol` below the least before it."""

    tol: float
    passes: int


@dataclass(frozen=True)
class PassSettings:
    most_passes: int
    random: np.random.RandomState | None  # None presents the rows in order
    keep: str
    is_traced: bool
    report: Callable[[int, int], None]  # called with each pass's number and mistakes
    is_streamed: bool = False
    early_stop: EarlyStop | None = None


@dataclass(frozen=True)
class TrainingRecord:
    counts: Indices  # [decision, row]
    mistakes: Indices  # [decision, pass]
    converged: bool  # whether every decision ended at a clean pass
    ran_out: bool  # whether any was still learning after the last pass allowed
    # The pass, row, decision and dropped row of each update, if traced.
    updates: Indices | None


def run_passes(
    learner: Learner, settings: PassSettings, next_learner: Callable[[list[Indices]], Learner] | None = None
) -> TrainingRecord:
    """Train until every decision has had a clean pass or has stopped early, or the passes run out.

    `next_learner` takes the mistakes so far, and returns the form for the next pass, which shares this one's state.
    """
    problem, decisions = learner.problem, np.arange(len(learner.clock.steps))
    rows = np.flatnonzero(problem.rates)
    counts, updates = np.zeros(learner.coef.last.shape, np.intp), []
    mistakes: list[Indices] = []
    pocket = _Pocket(learner, rows) if settings.keep == "best" else None
    plateau = _Plateau(settings.early_stop, len(decisions))
    for number in range(settings.most_passes):
        if number and next_learner is not None:
            learner = next_learner(mistakes)
        order = rows if settings.random is None else settings.random.permutation(rows)
        learner.losses[:] = 0.0
        wrong, dropped = learner.learn(order, decisions)
        learner.clock.steps[decisions] += len(order)
        decision, place = wrong.nonzero()
        counts[decision, order[place]] += 1
        mistakes.append(np.bincount(decision, minlength=len(counts)))
        if settings.is_traced:
            updates.append(_updates(number, order, wrong, dropped))
        if not learner.clock.traffic.max() * learner.longest < np.inf:  # no score is larger than this
            raise ValueError(OVERFLOW)
        if pocket is not None:
            pocket.offer(learner, decisions)
        settings.report(number + 1, int(mistakes[-1].sum()))
        is_learning = plateau.still_learning(mistakes[-1] > 0, learner.losses / len(order))
        if not is_learning.any():
            break
        # Under a budget, another decision's update can undo one that was settled.
        decisions = decisions if learner.has_budget else np.flatnonzero(is_learning)
    if pocket is None:  # so that a stream can change to keep="best"
        for running in learner.running:
            running.best[:] = running.last
    ran_out = bool(is_learning.any())
    converged = not (ran_out or plateau.has_stopped.any())
    return TrainingRecord(counts, np.array(mistakes).T, converged, ran_out, np.hstack(updates) if updates else None)


def _updates(number: int, order: Indices, wrong: Mask, dropped: Indices | None) -> Indices:
    place, decision = wrong.T.nonzero()
    # A row that updates several decisions drops another once, after the last of them.
    is_last = np.diff(place, append=-1) != 0
    drops = np.full(len(place), -1) if dropped is None else np.where(is_last, dropped[place], -1)
    return np.array([np.full(len(place), number), order[place], decision, drops])


class _Plateau:
    """Applies the early stop, if there is one, to each decision."""

    def __init__(self, rule: EarlyStop | None, decisions: int) -> None:
        self._rule, self.has_stopped = rule, np.zeros(decisions, bool)
        self._least, self._idle_passes = np.full(decisions, np.inf), np.zeros(decisions, np.intp)

    def still_learning(self, has_erred: Mask, losses: Floats) -> Mask:
        if self._rule is None:
            return has_erred
        self._idle_passes = np.where(losses > self._least - self._rule.tol, self._idle_passes + 1, 0)
        self._least = np.minimum(self._least, losses)
        self.has_stopped |= has_erred & (self._idle_passes >= self._rule.passes)
        return has_erred & ~self.has_stopped


class _Pocket:
    """Keeps each decision's state with the least weight of mistakes; of equals, the latest."""

    def __init__(self, learner: Learner, rows: Indices) -> None:
        self._rows = rows
        # A stream's pocket is evaluated afresh on each batch.
        self._least = self._errors(learner, np.arange(len(learner.clock.steps)), of_pocket=True)

    def _errors(self, learner: Learner, decisions: Indices, of_pocket: bool) -> Floats:
        wrong = learner.mistakes(self._rows, decisions, of_pocket)
        return (wrong * learner.problem.rates[self._rows]).sum(axis=1)

    def offer(self, learner: Learner, decisions: Indices) -> None:
        errors = self._errors(learner, decisions, of_pocket=False)
        # Equal weights summed in another order differ by rounding.
        better = decisions[errors[decisions] <= self._least[decisions] * (1 + 1e-12)]
        self._least[better] = errors[better]
        for running in learner.running:
            running.best[better] = running.last[better]


def build_trace(learner: Learner, updates: Indices, numbers: Indices, start_coef: Floats) -> Trace:
    """`numbers` are the learner's rows as the user counts them, in rising order."""
    passes, rows, decisions, dropped = updates
    problem = learner.problem
    changes = problem.changes(rows, decisions)
    support = np.union1d(rows, np.flatnonzero(start_coef.any(axis=0)))
    events = (passes, numbers[rows], decisions, changes, np.where(dropped >= 0, numbers[dropped], -1))
    return Trace(*events, int(numbers[-1]) + 1, problem.bias, numbers[support], start_coef[:, support])

"""Block decomposition for the dual in `_kernel_svm.problems`, at one precision.

Each round picks a working set of up to 1,536 variables, solves their small problem until its KKT gap
is a fraction of what it was, and updates every active score from the multipliers that moved. Settled
variables are shrunk away. The descent ends when the gap over all variables meets its goal, or when
neither that gap nor the objective has improved for a long time.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._core.monitor import Reporter
from .certificate import primal_objective
from .shrinking import ActiveSet
from .solution import Settings
from .subproblem import Block
from .working_set import Chooser

# Up to this many active variables are one working set.
WHOLE = 1536
# A round ends at this share of its gap. It goes further in a neighbourhood, whose work lasts, and on few variables,
# where a round costs mostly Python.
REDUCTION, SMALL_REDUCTION, FEW_VARIABLES = 0.15, 0.03, 5000
ROUNDS_BETWEEN_SHRINKS = 3
SHRINK_MARGIN = 0.02
SHRINK_BELOW = 0.8
# All variables come back once at this gap, so that a wrongly shrunk one is found before the slow end.
CHECKPOINT = 0.1
# SMO must crawl for this many rounds before Newton steps, which cost more, are tried.
CRAWLS_BEFORE_NEWTON = 6


@dataclass
class Tally:
    """What a solve has done so far, across its descents."""

    dual: float = 0.0
    steps: int = 0
    rounds: int = 0
    crawls: int = 0  # rises with each round that used up its SMO steps, and falls with each other
    # The sum of every move times its row's length, which bounds the rounding in the scores.
    traffic: float = 0.0
    met_negative_curvature: bool = False


class _StallDetector:
    def __init__(self, variables: int) -> None:
        self._patience, self._rounds_left = 20 + variables // 20, 300 + 2 * variables
        self._idle, self._gap, self._dual = 0, np.inf, -np.inf

    def has_stalled(self, gap: float, dual: float) -> bool:
        self._idle, self._rounds_left = self._idle + 1, self._rounds_left - 1
        if gap < 0.9 * self._gap or dual > self._dual + 1e-6 * abs(dual):
            self._idle, self._gap, self._dual = 0, gap, dual
        return self._idle > self._patience or self._rounds_left < 0 or not np.isfinite(dual)


class Descent:
    def __init__(self, active: ActiveSet, settings: Settings, reporter: Reporter, tally: Tally) -> None:
        self._active, self._settings, self._reporter, self._tally = active, settings, reporter, tally
        self._chooser = Chooser(active, not tally.rounds)
        self._whole_kernel: Array | None = None
        is_small = WHOLE < len(active.beta) <= FEW_VARIABLES
        self._reduction = SMALL_REDUCTION if is_small else REDUCTION
        self._next_shrink, self._next_slide, self._slide_pause = 0, 0, 1

    def run(self, goal: Callable[[], float]) -> str:
        """Descend until the gap meets `goal()`. On return all variables are active and up to date."""
        active, tally = self._active, self._tally
        gap, checkpoint, detector = active.measure(), CHECKPOINT, _StallDetector(len(active.beta))
        while True:
            least = goal()
            if gap <= max(least, checkpoint):
                if active.is_whole and gap <= least:
                    return "converged"
                gap, checkpoint = self._restore(), 0.0
                continue
            status = self._reason_to_stop()
            if status is None:
                self._shrink()
                has_moved = self._round(least)
                gap = active.measure()
                self._reporter.report(tally.steps, max(gap, 0.0), self._objectives)
                if gap > least and (not has_moved or detector.has_stalled(gap, tally.dual)):
                    status = "stalled"
            if status is not None:
                self._restore()
                return status

    def _steps_left(self) -> int:
        return sys.maxsize if self._settings.max_iter < 0 else self._settings.max_iter - self._tally.steps

    def _reason_to_stop(self) -> str | None:
        self._active.view.team.check()
        if self._steps_left() <= 0:
            return "max_iter"
        if self._tally.crawls >= CRAWLS_BEFORE_NEWTON and self._active.view.gram.dtype == np.float32:
            return "stalled"  # Newton steps need float64
        return self._reporter.watch.reason_to_stop()

    def _restore(self) -> float:
        if not self._active.is_whole:
            self._whole_kernel, self._next_shrink = None, 0
            self._chooser.before_restoring()
            self._active.restore()
        return self._active.measure()

    def _shrink(self) -> None:
        active, rounds = self._active, self._tally.rounds
        if not self._settings.shrinking or len(active.beta) <= WHOLE or rounds < self._next_shrink:
            return
        self._next_shrink = rounds + ROUNDS_BETWEEN_SHRINKS
        stays = active.in_play(SHRINK_MARGIN)
        if np.count_nonzero(stays) > SHRINK_BELOW * len(stays):
            return
        if active.view.shrinking_pays(active.count_free()):
            self._chooser.before_shrinking(stays)
            active.shrink(stays)

    def _round(self, least: float) -> bool:
        """Solve one working set and update the scores. Return whether any multiplier moved."""
        active, tally, chooser = self._active, self._tally, self._chooser
        covers_all = len(active.beta) <= WHOLE
        chosen = np.arange(len(active.beta)) if covers_all else chooser.choose(tally.rounds)
        places, group, old = active.position[chosen], active.groups_of(chosen), active.beta[chosen]
        kernel = active.view.block(places) if self._whole_kernel is None else self._whole_kernel
        self._whole_kernel = kernel if covers_all else None
        # Centred residuals keep their digits in float32.
        residual = active.target[chosen] - active.scores[0, places] - active.middles()[group]
        lower, upper = active.lower[chosen], active.upper[chosen]
        block = Block(kernel, residual, old.copy(), lower, upper, group, len(active.strongest))
        # A part of the variables must overshoot the goal, or the others would keep undoing it.
        goal = least * (1 - 1e-6 if covers_all else 0.5)
        # A small problem is solved in one go, unless a callback wants to see the stages.
        if not (covers_all and active.is_whole) or self._reporter.watch.has_callback:
            goal = max(goal, (SMALL_REDUCTION if chooser.is_local and not covers_all else self._reduction) * active.gap)
        self._solve(block, old, goal)

        new = active.beta[chosen] = block.beta
        moved, coef = active.changes(places, old, new)
        before = active.scores[0, moved]
        active.view.add(moved, coef, active.scores)
        halfway = 0.5 * (before + active.scores[0, moved])
        tally.dual += float(active.target[chosen] @ (new - old) - coef[0] @ halfway)
        tally.traffic += float(np.abs(coef[0]) @ active.view.gram.lengths[active.view.rows[moved]])
        tally.rounds += 1
        was_partial = not covers_all and chooser.has_passed_over_some
        if not covers_all:
            chooser.learn(len(moved) / len(chosen), chosen[(new > lower) & (new < upper)])
        return was_partial or bool((new != old).any())

    def _solve(self, block: Block, start: Array, goal: float) -> None:
        tally = self._tally
        # Once Newton steps are at hand, SMO only prepares the way for them.
        budget = block.smo_budget() // (4 if tally.crawls >= CRAWLS_BEFORE_NEWTON else 1)
        steps, is_indefinite = block.smo(goal, min(budget, self._steps_left()))
        tally.steps += steps
        tally.met_negative_curvature |= is_indefinite
        tally.crawls = tally.crawls + 1 if steps == budget else max(0, tally.crawls - 1)
        if steps == budget and tally.crawls >= CRAWLS_BEFORE_NEWTON and block.kernel.dtype == np.float64:
            block.catch_up(start)
            if not self._slide(block, goal):
                tally.steps += block.newton(goal, min(budget, self._steps_left()))

    def _slide(self, block: Block, goal: float) -> bool:
        """Say whether slides met the goal. Each time that they fall short, they are tried half as often."""
        if self._tally.rounds < self._next_slide:
            return False
        steps, is_solved = block.slides(goal, self._steps_left())
        self._tally.steps += steps
        if steps:
            self._slide_pause = 1 if is_solved else 2 * self._slide_pause
            self._next_slide = self._tally.rounds + self._slide_pause
        return is_solved

    def _objectives(self) -> tuple[float, float]:
        """The primal, supposing that the shrunk variables still meet their conditions, and the dual."""
        active, dual = self._active, self._tally.dual
        offsets = np.repeat(active.middles(), np.diff(active.group_bounds))
        excess = active.target - active.scores[0, active.position] - offsets
        return primal_objective(dual, active.target, active.beta, active.lower, active.upper, excess), dual

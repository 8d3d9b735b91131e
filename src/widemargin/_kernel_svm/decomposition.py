"""Block decomposition for the dual in `_kernel_svm.problems`, at one precision.

Each round picks a working set of up to 1,536 variables, solves their small problem until its KKT gap
is a fraction of what it was, and updates every active score from the multipliers that moved. Shrinking
sets aside the variables that stay at a bound. It ends when the gap over all variables meets its goal, or when
neither that gap nor the objective has improved for a long time.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array, Floats, Indices, Mask
from .._core.certificate import Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .._gram.active import ActiveGram, activate, add_stored_columns, is_costly
from .._gram.base import Float32Gram, Gram
from .certificate import running_objectives
from .problems import DualProblem
from .selection import mark_largest, measure_violations
from .solution import SolverSettings
from .subproblem import LARGEST_WORKING_SET, NewtonSteps, Subproblem

# Shrinking.
#
# A variable that rests at a bound, well away from the margin, is set aside with a note of the multipliers
# at that moment. Its score is later brought up to date from the multipliers that have moved since.


@dataclass(frozen=True)
class _ShrunkRows:
    places: Indices  # the rows that left, as places in the problem's rows
    kept_variables: Indices  # the variables that stayed
    beta: Floats  # and their values then


class ActiveSet:
    """Compact copies of the problem's arrays for the active variables. `restore` writes them back.

    `scores` has the scores in its first row. A second row holds the `magnitudes` of `Float32Gram.error_bounds`.
    """

    def __init__(
        self, problem: DualProblem, beta: Floats, scores: Floats, gram: Gram, cache_bytes: float, threads: ThreadGroup
    ) -> None:
        self._problem, self._all_beta, self._all_scores = problem, beta, scores
        self._gram, self._cache_bytes, self._threads = gram, cache_bytes, threads
        self._shrunk: list[_ShrunkRows] = []
        self._view: ActiveGram | None = None
        self.largest = np.empty((len(problem.groups), 2))
        self.gap: float = np.inf
        self.has_regions, self.is_costly = gram.regions is not None, is_costly(gram)
        self._activate_all()

    def _activate_all(self) -> None:
        problem = self._problem
        self.variables, self._places = np.arange(len(problem.target)), np.arange(len(problem.rows))
        self.beta, self.scores, self.position = self._all_beta, self._all_scores, problem.position
        self.target, self.lower, self.upper = problem.target, problem.lower, problem.upper
        self.group_bounds = problem.group_bounds
        self.violations = np.empty((2, len(self.beta)))
        self._view = None

    @property
    def is_whole(self) -> bool:
        """Whether no variable is shrunk."""
        return not self._shrunk

    @property
    def view(self) -> ActiveGram:
        """The kernel matrix of the active rows, with its cache if it has one."""
        if self._view is None:
            rows = self._problem.rows[self._places]
            self._view = activate(self._gram, rows, self._cache_bytes, self._threads)
        return self._view

    def measure(self) -> float:
        """Update `violations` and `largest`, and return the KKT gap of the active variables."""
        bounds = (self.lower, self.upper, self.group_bounds)
        state = (self.target, self.scores, self.position, self.beta)
        self.gap = measure_violations(*state, *bounds, self.violations, self.largest)
        return self.gap

    def choose(self, kept: Indices, size: int, skipped: int, stride: int) -> Indices:
        """A working set of about `size`: the `kept` variables and the largest violations among [skipped::stride]."""
        chosen = np.zeros(len(self.beta), bool)
        chosen[kept] = True
        quota = (size - len(kept)) // self.largest.size
        mark_largest(
            self.violations, self.group_bounds, skipped, stride, chosen, np.empty(quota + 1), np.empty(quota, np.intp)
        )
        return np.flatnonzero(chosen)

    def groups_of(self, chosen: Indices) -> Indices:
        return self.group_bounds[1:].searchsorted(chosen, side="right")

    def middles(self) -> Floats:
        """For each group, the middle of the limits on its offset; 0 where one limit is missing."""
        middles = 0.5 * (self.largest[:, 0] - self.largest[:, 1])
        return np.where(np.isfinite(middles), middles, 0.0)

    def violations_at_middle(self) -> Floats:
        """Each variable's violation if its offset lay in the middle of its limits. A free one's is >= 0."""
        offsets = np.repeat(self.middles(), np.diff(self.group_bounds))
        return np.maximum(self.violations[0] - offsets, self.violations[1] + offsets)

    def is_free(self) -> Mask:
        return (self.beta > self.lower) & (self.beta < self.upper)

    def count_free(self) -> int:
        return int(np.count_nonzero(self.is_free()))

    def closeness(self, variables: Indices, centre: np.intp) -> Floats | None:
        rows = self.view.rows
        return self._gram.closeness(rows[self.position[variables]], rows[self.position[[centre]]], self._threads)

    def changes(self, position: Indices, old: Floats, new: Floats) -> tuple[Indices, Floats]:
        """The rows whose variables differ, and the coefficients that carry `scores` from old to new."""
        moved = (old != new).nonzero()[0]
        position, old, new = position[moved], old[moved], new[moved]
        coef = (new - old)[None]
        if isinstance(self._gram, Float32Gram):
            coef = np.array([coef[0], np.abs(new) - np.abs(old) + self._gram.movement_weight * np.abs(coef[0])])
        if len(self._problem.rows) < len(self._problem.target):
            position, which = np.unique(position, return_inverse=True)
            coef = np.array([np.bincount(which, line, len(position)) for line in coef], dtype=np.float64)
        return position, coef

    def unsettled(self, margin: float) -> Mask:
        """The free variables, and those within `margin` of their offset's limits."""
        stays = np.empty(len(self.beta), bool)
        for (most_up, most_down), start, stop in zip(
            self.largest, self.group_bounds[:-1], self.group_bounds[1:], strict=True
        ):
            up, down = self.violations[:, start:stop]
            stays[start:stop] = (up >= min(-margin - most_down, most_up)) | (down >= min(-margin - most_up, most_down))
        return stays

    def shrink(self, stays: Mask) -> None:
        self._write_back()
        keep = np.flatnonzero(stays)
        row_stays = np.zeros(len(self._places), bool)
        row_stays[self.position[keep]] = True
        places = np.flatnonzero(row_stays)
        self._shrunk.append(_ShrunkRows(self._places[~row_stays], self.variables[keep], self.beta[keep]))
        if self._view is not None:
            self._view.keep(places)
        self.position = (np.cumsum(row_stays) - 1)[self.position[keep]]
        self._places, self.scores = self._places[places], self.scores.take(places, axis=1)
        self.variables, self.beta, self.target = self.variables[keep], self.beta[keep], self.target[keep]
        self.lower, self.upper, self.violations = self.lower[keep], self.upper[keep], self.violations.take(keep, axis=1)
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
        for shrunk in self._shrunk:
            kept_variables = shrunk.kept_variables
            moved, coef = self.changes(position[kept_variables], shrunk.beta, self._all_beta[kept_variables])
            change = np.zeros((len(coef), len(shrunk.places)))
            self._gram.add(rows[shrunk.places], rows[moved], coef, change, self._threads)
            self._all_scores[:, shrunk.places] += change
        self._shrunk.clear()
        self._activate_all()


# Working set selection.
#
# A working set is usually the last round's free variables and the worst violators. With a narrow kernel and many free
# variables, those lie far apart, and the later moves of nearby rows undo their progress. A *neighbourhood* then does
# better: it is the rows that are nearest to the worst violator.


FIRST_SIZE = 256
# A working set grows to this share of the variables, or to this size if that is more. Costly kernels take the larger
# share, since each of their rounds reads or packs all the rows.
FULL_SHARE, COSTLY_FULL_SHARE, LEAST_FULL_SIZE = 0.25, 0.5, 512
KEPT_SHARE = 0.5
# With a cache, a variable that does not move costs more than one that moves again. So a working set is at most this
# many times the number that last moved.
SIZE_PER_MOVE = 2.0
# A stiff warm start keeps all the free variables, if that leaves room for this many violators.
FEWEST_VIOLATORS = 48
# If less than this share of a working set moves, the next is drawn from every 2nd, 4th ... variable only.
FEW_MOVED = 0.35
# Neighbourhoods begin once the free variables are this many times a working set.
NEIGHBOURHOODS_FROM = 1.25
# One round in this many still takes the worst violators, which do better where the kernel is nearly diagonal.
CYCLE = 4
# This share of a neighbourhood goes to the worst violators anywhere, which tie its offset to the others'.
FAR_SHARE = 0.2
# Where far rows are skipped, a round costs less the fewer places its variables come from.
CYCLE_IN_REGIONS, FAR_SHARE_IN_REGIONS = 16, 0.02


class WorkingSetSelector:
    def __init__(self, active: ActiveSet, is_first_run: bool, is_warm: bool) -> None:
        self._active, self._is_warm = active, is_warm
        self._kept: Indices = np.empty(0, np.intp)
        share = COSTLY_FULL_SHARE if active.is_costly else FULL_SHARE
        self._full_size = min(max(int(share * len(active.beta)), LEAST_FULL_SIZE), LARGEST_WORKING_SET)
        self._size, self._stride = FIRST_SIZE if is_first_run else self._full_size, 1
        self._random: np.random.Generator | None = None
        self._global_rounds = 0
        self._cycle, self._far_share = (
            (CYCLE_IN_REGIONS, FAR_SHARE_IN_REGIONS) if active.has_regions else (CYCLE, FAR_SHARE)
        )
        self.is_local = False

    @property
    def may_have_skipped_worst(self) -> bool:
        """Whether the last choice may have left out the worst violators."""
        return self._stride > 1 and not self.is_local

    def choose(self, round_number: int) -> Indices:
        near = self._neighbourhood() if round_number % self._cycle else None
        self.is_local = near is not None
        if near is not None:
            return self._active.choose(near, self._size, 0, 1)
        skipped, self._global_rounds = self._global_rounds % self._stride, self._global_rounds + 1
        return self._active.choose(self._kept, self._size, skipped, self._stride)

    def _neighbourhood(self) -> Indices | None:
        active, count = self._active, int((1 - self._far_share) * self._size)
        if self._size < self._full_size or active.count_free() < NEIGHBOURHOODS_FROM * self._size:
            return None
        violations_at_middle = active.violations_at_middle()
        candidates = np.flatnonzero(violations_at_middle >= 0)
        closeness = active.closeness(candidates, violations_at_middle.argmax())
        if closeness is None:
            return None
        is_near = closeness > -np.inf
        candidates, closeness = candidates[is_near], closeness[is_near]
        return (
            candidates[closeness > np.partition(closeness, -count)[-count]] if len(candidates) > count else candidates
        )

    def record_round(self, moved_share: float, free: Indices, is_stiff: bool) -> None:
        """Take note of a round: the share of its variables that moved, and those that ended free."""
        if not (self.is_local or self._is_warm):  # a warm start's violators are few, and lie apart
            self._widen_stride(moved_share)
        growth = min(2.0, SIZE_PER_MOVE * moved_share) if self._active.is_costly else 2.0
        self._size = min(self._full_size, max(LEAST_FULL_SIZE, int(growth * self._size)))
        self._carry_over(free)
        if self._is_warm and is_stiff and self._active.count_free() <= self._size - FEWEST_VIOLATORS:
            self._kept = np.flatnonzero(self._active.is_free())

    def _widen_stride(self, moved_share: float) -> None:
        """While many rows violate their conditions, the worst are alike, and moving a few of them settles the rest."""
        stride = 2 * self._stride if moved_share < FEW_MOVED else self._stride
        if stride > 1:
            self._stride = min(
                stride, max(1, int(np.count_nonzero(self._active.violations_at_middle() > 0)) // self._size)
            )

    def _carry_over(self, free: Indices) -> None:
        """Keep the free variables for the next round, which damps zigzagging between working sets."""
        most = int(KEPT_SHARE * self._size)
        if len(free) > most:
            self._random = self._random or np.random.default_rng(0)
            free = self._random.permutation(free)[:most]
        self._kept = free

    def before_shrinking(self, stays: Mask) -> None:
        self._kept = (np.cumsum(stays) - 1)[self._kept[stays[self._kept]]]

    def before_restoring(self) -> None:
        self._kept = self._active.variables[self._kept]


# A round ends when the gap has fallen to this share. The smaller share applies in a neighbourhood, whose progress later
# rounds seldom undo, and on few variables, where most of a round's time is spent in Python.
REDUCTION, SMALL_REDUCTION, FEW_VARIABLES = 0.15, 0.03, 5000
# A variable at a bound is shrunk if its residual is this far on the right side of its offset's limits.
SHRINK_MARGIN = 0.02
# Nothing is shrunk unless at most this share of the active variables would stay.
SHRINK_BELOW = 0.8
# All variables come back once at this gap, so that a wrongly shrunk one is found before the slow end.
CHECKPOINT = 0.1
# SMO must exhaust its budget in this many rounds before Newton steps, which cost more, are tried.
# They pay sooner in a warm start, whose free variables are nearly the final ones.
EXHAUSTED_BEFORE_NEWTON, EXHAUSTED_BEFORE_WARM_NEWTON = 6, 2
FEWEST_FREE_FOR_PROJECTION = 128


@dataclass
class SolverStats:
    """What a solve has done so far, at both precisions."""

    dual: float = 0.0
    steps: int = 0
    rounds: int = 0
    exhausted_rounds: int = 0  # rises with each round that used up its SMO steps, and falls with each other
    # The sum of every move times its row's length, which bounds the rounding in the scores.
    total_movement: float = 0.0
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


class Decomposition:
    def __init__(self, active: ActiveSet, settings: SolverSettings, reporter: Reporter, stats: SolverStats) -> None:
        self._active, self._settings, self._reporter, self._stats = active, settings, reporter, stats
        self._selector = WorkingSetSelector(active, not stats.rounds, settings.is_warm)
        self._newton_from = EXHAUSTED_BEFORE_WARM_NEWTON if settings.is_warm else EXHAUSTED_BEFORE_NEWTON
        self._whole_kernel: Array | None = None
        self._reduction = SMALL_REDUCTION if len(active.beta) <= FEW_VARIABLES else REDUCTION
        self._newton = NewtonSteps(FEWEST_FREE_FOR_PROJECTION)

    def run(self, goal: Callable[[], float], at_checkpoint: Callable[[], None] = lambda: None) -> Status:
        """Take rounds until the gap meets `goal()`. On return all variables are active and up to date.

        The same holds during `at_checkpoint()`, which may correct their scores.
        """
        active, stats = self._active, self._stats
        gap, checkpoint, detector = active.measure(), CHECKPOINT, _StallDetector(len(active.beta))
        while True:
            final_goal = goal()
            if gap <= max(final_goal, checkpoint):
                if active.is_whole and gap <= final_goal:
                    return Status.OPTIMAL
                if (gap := self._restore()) > final_goal and checkpoint:
                    at_checkpoint()
                    gap = active.measure()
                checkpoint = 0.0
                continue
            status = self._reason_to_stop()
            if status is None:
                self._shrink()
                has_moved = self._round(final_goal)
                gap = active.measure()
                self._reporter.report(stats.steps, max(gap, 0.0), self._objectives)
                if gap > final_goal and (not has_moved or detector.has_stalled(gap, stats.dual)):
                    status = Status.STALLED
            if status is not None:
                self._restore()
                return status

    def _steps_left(self) -> int:
        return sys.maxsize if self._settings.max_iter < 0 else self._settings.max_iter - self._stats.steps

    def _reason_to_stop(self) -> Status | None:
        self._active.view.threads.check()
        if self._steps_left() <= 0:
            return Status.MAX_ITER
        if self._stats.exhausted_rounds >= self._newton_from and self._active.view.gram.dtype == np.float32:
            return Status.STALLED  # Newton steps need float64
        return self._reporter.monitor.reason_to_stop()

    def _restore(self) -> float:
        if not self._active.is_whole:
            self._whole_kernel = None
            self._selector.before_restoring()
            self._active.restore()
        return self._active.measure()

    def _shrink(self) -> None:
        active = self._active
        if not self._settings.shrinking or len(active.beta) <= LARGEST_WORKING_SET:
            return
        stays = active.unsettled(SHRINK_MARGIN)
        if np.count_nonzero(stays) > SHRINK_BELOW * len(stays):
            return
        if active.view.shrinking_pays(active.count_free()):
            self._selector.before_shrinking(stays)
            active.shrink(stays)

    def _round(self, final_goal: float) -> bool:
        """Solve one working set and update the scores. Return whether a multiplier moved or violators were skipped."""
        active, stats, selector = self._active, self._stats, self._selector
        covers_all = len(active.beta) <= LARGEST_WORKING_SET
        chosen = np.arange(len(active.beta)) if covers_all else selector.choose(stats.rounds)
        places, group, old = active.position[chosen], active.groups_of(chosen), active.beta[chosen]
        kernel = active.view.block(places) if self._whole_kernel is None else self._whole_kernel
        self._whole_kernel = kernel if covers_all else None
        # Centred residuals keep their digits in float32.
        residual = active.target[chosen] - active.scores[0, places] - active.middles()[group]
        lower, upper = active.lower[chosen], active.upper[chosen]
        block = Subproblem(kernel, residual, old.copy(), lower, upper, group, len(active.largest))
        # A partial working set aims below the goal, since later moves of the other variables widen its gap again.
        goal = final_goal * (1 - 1e-6 if covers_all else 0.5)
        if not covers_all:
            goal = max(goal, (SMALL_REDUCTION if selector.is_local else self._reduction) * active.gap)
        elif kernel.dtype == np.float64:  # so that a callback hears of a stiff problem's progress
            goal = max(goal, self._reduction * active.gap)
        self._solve(block, goal)

        new = active.beta[chosen] = block.beta
        moved, coef = active.changes(places, old, new)
        before = active.scores[0, moved]
        if covers_all and np.array_equal(places, np.arange(len(active.view.rows))):  # the block has every row
            add_stored_columns(kernel, moved, coef, active.scores, active.view.threads)
        else:
            active.view.add(moved, coef, active.scores)
        halfway = 0.5 * (before + active.scores[0, moved])
        stats.dual += float(active.target[chosen] @ (new - old) - coef[0] @ halfway)
        stats.total_movement += float(np.abs(coef[0]) @ active.view.gram.lengths[active.view.rows[moved]])
        stats.rounds += 1
        was_partial = not covers_all and selector.may_have_skipped_worst
        if not covers_all:
            free = chosen[(new > lower) & (new < upper)]
            selector.record_round(len(moved) / len(chosen), free, stats.exhausted_rounds > 0)
        return was_partial or bool((new != old).any())

    def _solve(self, block: Subproblem, goal: float) -> None:
        stats = self._stats
        # Once Newton steps are in use, SMO only finds their starting point, and so gets fewer steps.
        budget = block.smo_budget() // (4 if stats.exhausted_rounds >= self._newton_from else 1)
        steps, is_indefinite = block.smo(goal, min(budget, self._steps_left()))
        stats.steps += steps
        stats.met_negative_curvature |= is_indefinite
        stats.exhausted_rounds = stats.exhausted_rounds + 1 if steps == budget else max(0, stats.exhausted_rounds - 1)
        is_stiff = steps == budget and stats.exhausted_rounds >= self._newton_from
        if is_stiff and block.kernel.dtype == np.float64:
            stats.steps += self._newton.take(block, goal, self._steps_left())

    def _objectives(self) -> tuple[float, float]:
        """The primal, supposing that the shrunk variables still meet their conditions, and the dual."""
        active, dual = self._active, self._stats.dual
        offsets = np.repeat(active.middles(), np.diff(active.group_bounds))
        excess = active.target - active.scores[0, active.position] - offsets
        return running_objectives(dual, active.target, active.beta, active.lower, active.upper, excess)

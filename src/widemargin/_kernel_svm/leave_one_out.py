"""Each row's score from the optimum of a dual without that row.

For C-classification and epsilon-regression it comes from the paths of `removal_path`. Any row whose path cannot be
followed, and every row of another formulation, is refitted from the whole problem's solution.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .._core.arrays import Floats, Indices, spans
from .._core.threads import ThreadGroup, one_blas_thread
from ..kernels._choice import is_indefinite
from .fit import FitContext, units_and_intercepts
from .held_out import HeldOutScorer
from .problems import DualProblem
from .removal_path import Point, RowLimits, Scratch, follow_paths, set_limits
from .solution import BatchSolution

# The values of the tableau and of its factors, for all the problems that are worked on at once: 280 MB.
_MOST_VALUES = 35_000_000
_COLUMNS_AT_ONCE = 128
# A piece of work follows about this many rows times paths, so that Ctrl-C is soon answered.
_PATH_VALUES_AT_ONCE = 2**16
# The rest are in units where the kernel's values and the targets are about 1.
# A free row that is this close to the span of the others is held, until one of those leaves.
_LEAST_INDEPENDENCE = 1e-11
# The coefficients' sum may give by this much for each unit of intercept, so that a path needs no free row.
_SLACK = 1e-7
_PATH_TOL, _LARGEST_COEF = 1e-5, 1e8

# The problem without its row at a place.
Without = Callable[[int], DualProblem]


class LeftOutScorer:
    """`advance` hears how many rows' worth of work was done. The scores mean nothing if the monitor stops the work."""

    def __init__(self, context: FitContext, advance: Callable[[float], None]) -> None:
        self._context, self._advance = context, advance
        self.kkt_gaps: list[float] = []  # of the solutions that stopped short of their tolerance

    def scores(self, batch: DualProblem, solution: BatchSolution, without: Callable[[int, int], DualProblem]) -> Floats:
        """For each of the batch's rows. `without(k, place)` is problem k less its row at that place."""
        context, largest = self._context, int(batch.row_counts.max())

        def work(k: int, threads: ThreadGroup) -> Floats:
            problem, own = batch.part(k, k + 1), solution.part(batch, k, k + 1)
            return self._of_problem(replace(context, threads=threads), problem, own, lambda place: without(k, place))

        at_once = _MOST_VALUES // (3 * largest**2) if context.gram.is_thread_safe else 1
        with one_blas_thread():
            return np.concatenate(context.threads.map(work, range(batch.count), at_once))

    def _of_problem(
        self, context: FitContext, problem: DualProblem, solution: BatchSolution, without: Without
    ) -> Floats:
        scores, coef = np.full(len(problem.rows), np.nan), problem.row_coefficients(solution.beta)
        self._note_gap(problem, solution)
        is_convex = not (is_indefinite(context.kernel) or solution.met_negative_curvature.any())
        worth = 1.0  # of one row that takes work, among all the rows
        if type(problem) is DualProblem and is_convex and not context.monitor.reason_to_stop():
            paths = _Paths(context, problem, solution)
            worth = len(scores) / np.count_nonzero(paths.is_removed)
            scores = paths.scores(lambda count: self._advance(count * worth))

        def refit(place: int, threads: ThreadGroup) -> None:
            if not context.monitor.reason_to_stop():
                scores[place] = self._refitted(replace(context, threads=threads), problem, coef, without, place)
                self._advance(worth)

        if places := np.flatnonzero(np.isnan(scores)).tolist():
            context.map(refit, places, [len(scores)] * len(places))
        return scores

    def _refitted(self, context: FitContext, whole: DualProblem, coef: Floats, without: Without, place: int) -> float:
        problem = without(place)
        [solution] = context.solve(problem, np.delete(coef, place), None)
        self._note_gap(problem, solution)
        only = (np.zeros(1, np.intp), np.ones(1, np.intp))
        return HeldOutScorer(context, problem, [solution], [1.0]).scores(whole.rows[place : place + 1], *only)[0]

    def _note_gap(self, problem: DualProblem, solution: BatchSolution) -> None:
        if not solution.status.is_solved:
            [unit], _ = units_and_intercepts(problem, solution.offsets(problem))
            self.kkt_gaps.append(problem.kkt_gap(solution.beta, solution.scores) / unit)


class _Paths:
    """One solved problem's starting point and tableau, scaled so that kernel values and targets are about 1."""

    def __init__(self, context: FitContext, problem: DualProblem, solution: BatchSolution) -> None:
        self._context, self._gram, self._rows = context, context.stored or context.gram, problem.rows
        count, is_regression = len(problem.rows), len(problem.target) > len(problem.rows)
        self._kernel_unit = float(np.mean(self._gram.lengths[problem.rows] ** 2)) or 1.0
        self._centre, self._unit = 0.0, 1.0
        if is_regression:
            self._centre, self._unit = float(problem.target.mean()), float(problem.target.std()) or 1.0
        factor, targets = self._kernel_unit / self._unit, (problem.target - self._centre) / self._unit
        self._limits = rows = RowLimits(
            factor * problem.lower[-count:], factor * problem.upper[:count], targets[:count], targets[-count:]
        )
        self._coef = factor * problem.row_coefficients(solution.beta)
        self._scores = (solution.scores + (solution.offsets(problem)[0] - self._centre)) / self._unit
        self._slack = _SLACK * min(1.0, float(np.min(rows.upper - rows.lower)))
        self._gap = max(0.0, problem.kkt_gap(solution.beta, solution.scores)) / self._unit
        self._room = np.minimum(np.minimum(rows.upper - self._coef, self._coef - rows.lower), np.abs(self._coef))
        # A row without a coefficient matters only if no free row fixes the intercept.
        self.is_removed = (self._coef != 0) | (not (self._room > 10 * self._slack).any())

    def scores(self, advance: Callable[[int], None]) -> Floats:
        """NaN for the rows that must be refitted. `advance` hears of each number of paths that was followed."""
        coef, is_removed, free = self._coef, self.is_removed, np.flatnonzero(self._room > 0)
        scores = np.where(is_removed, np.nan, self._scores)
        spare = _MOST_VALUES // len(coef) - 4 * len(free) - 3 * _COLUMNS_AT_ONCE
        if spare >= 0 and np.abs(coef).max() <= _LARGEST_COEF and self._gap <= _PATH_TOL:
            self._follow(free if len(free) else self._row_to_free(), np.flatnonzero(is_removed), spare, scores, advance)
        return self._centre + self._unit * scores

    def _row_to_free(self) -> Indices:
        """With no free row, move the intercept to its least value, where one row has its target and may be free."""
        point = Point(np.zeros(len(self._coef), bool), self._coef, self._scores.copy(), *np.empty((2, len(self._coef))))
        set_limits(self._limits, point)
        shifts = point.low - self._scores
        self._scores = self._scores + shifts.max()
        return np.array([shifts.argmax()])

    def _follow(
        self, free: Indices, removed: Indices, spare: int, scores: Floats, advance: Callable[[int], None]
    ) -> None:
        """The tableau has columns for the free rows, and for the `spare` others that are nearest to an event."""
        count, threads = len(scores), self._context.threads
        free, factor = self._independent(free)
        is_free = np.zeros(count, bool)
        is_free[free] = True
        held, moving = np.where(is_free, self._scores, self._coef), np.where(is_free, self._coef, self._scores)
        start = Point(is_free, held, moving, *np.empty((2, count)))
        set_limits(self._limits, start)
        others = np.flatnonzero(~is_free)
        others = others[np.argsort(np.minimum(start.high - moving, moving - start.low)[others], kind="stable")]
        kept, slots = np.concatenate([free, others[:spare]]), np.full(count, -1)
        slots[kept] = np.arange(len(kept))
        tableau = np.empty((min(count, len(kept) + _COLUMNS_AT_ONCE), count))
        fill = self._start_tableau(free, factor, tableau)
        fill(kept[len(free) :], len(free))

        def follow(some: Indices, _: ThreadGroup) -> None:
            if not self._context.monitor.reason_to_stop():
                tolerances = (10 * self._slack, _PATH_TOL + self._gap)
                follow_paths(self._limits, start, tableau, slots, some, *tolerances, Scratch.allocate(count), scores)
                advance(int(np.count_nonzero(~np.isnan(scores[some]))))

        def follow_all(some: Indices) -> None:
            threads.map(follow, [some[part] for part in spans(len(some), _PATH_VALUES_AT_ONCE // count)], threads.size)

        far = removed[slots[removed] < 0]
        follow_all(removed[slots[removed] >= 0])
        for part in spans(len(far), _COLUMNS_AT_ONCE):
            slots[far[part]] = len(kept) + np.arange(len(far[part]))
            fill(far[part], len(kept))
            follow_all(far[part])
            slots[far[part]] = -1

    def _values(self, places: Indices, against: Indices | slice, threads: ThreadGroup) -> Floats:
        """The scaled kernel plus 1, which changes no slope but makes the free rows' block definite."""
        rows = self._rows[against]
        store = self._gram.new_store(len(places), len(rows))
        self._gram.fill(rows, self._rows[places], store, np.arange(len(places)), threads)
        store /= self._kernel_unit
        store += 1
        return store[:, : len(rows)]

    def _independent(self, free: Indices) -> tuple[Indices, Floats]:
        """The free rows without duplicates and other dependent ones, and their block's lower Cholesky factor."""
        block = self._values(free, free, self._context.threads)
        factor, order, rank, _ = lapack.dpstrf(block, _LEAST_INDEPENDENCE, lower=True)
        return free[order[:rank] - 1], np.asfortranarray(np.tril(factor[:rank, :rank]))

    def _start_tableau(self, free: Indices, factor: Floats, tableau: Floats) -> Callable[[Indices, int], None]:
        """Fill the free rows' columns. Returns what fills those of some other rows, from a given slot on.

        With the factor L, let Z = L^-1 K[free, :] and z = L^-1 1. A unit of row j's coefficient raises the intercept
        by w[j] = (1 - z . Z[j]) / (z . z + slack), lowers the free coefficients by L^-T (Z[j] + w[j] z), and raises row
        i's score by K[i, j] - Z[i] . Z[j] + w[j] (1 - z . Z[i]).
        """
        threads, count = self._context.threads, tableau.shape[1]
        at_once = threads.size if self._gram.is_thread_safe else 1
        ones = solve_triangular(factor, np.ones(len(free)), lower=True)
        norm = float(ones @ ones) + self._slack
        # [row]: Z, and last the factor that gives the intercept's part.
        coordinates = np.empty((count, len(free) + 1))

        def solve(part: slice, threads: ThreadGroup) -> None:
            values = self._values(np.arange(part.start, part.stop), free, threads)
            own = solve_triangular(factor, values.T, lower=True, check_finite=False)
            shifts = (1 - ones @ own) / norm
            coordinates[part, :-1], coordinates[part, -1] = own.T, shifts
            own += np.outer(ones, shifts)
            tableau[: len(free), part] = solve_triangular(factor, own, trans="T", lower=True, check_finite=False)

        threads.map(solve, spans(count, 4 * _COLUMNS_AT_ONCE), at_once)
        inverse = np.tril(lapack.dpotri(factor, lower=True)[0])
        sums = solve_triangular(factor, ones, trans="T", lower=True)
        tableau[: len(free), free] = inverse + np.tril(inverse, -1).T - np.outer(sums, sums / norm)
        signs = np.append(np.full(len(free), -1.0), norm)

        def fill(places: Indices, first: int) -> None:
            def fill_part(part: slice, threads: ThreadGroup) -> None:
                some, columns = places[part], tableau[first + part.start : first + part.stop]
                np.matmul(coordinates[some] * signs, coordinates.T, out=columns)
                columns += self._values(some, slice(None), threads)
                columns[:, free] = -tableau[: len(free), some].T

            threads.map(fill_part, spans(len(places), _COLUMNS_AT_ONCE // 2), at_once)

        return fill

"""Solve one dual of any size to a KKT gap that holds in float64.

Large problems with a radial kernel may be solved in float32 first.
Then comes the *finish*: every score whose error bound could
reach the margin is recomputed in float64, and the solver goes on in float64 if the gap is still too wide.
"""

from dataclasses import replace

import numpy as np

from .._core.arrays import EPSILON, Floats, Indices
from .._core.certificate import Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .._gram.base import Float32Gram, Gram
from .certificate import rounding_noise, summing_noise
from .decomposition import EXHAUSTED_BEFORE_NEWTON, SHRINK_MARGIN, ActiveSet, Decomposition, SolverStats
from .engine import widest_passing_gap
from .merging import merge
from .problems import DualProblem
from .selection import measure_violations
from .solution import Solution, SolverSettings
from .subproblem import LARGEST_WORKING_SET

_FLOAT32_EPSILON, _FLOAT32_RANGE = 2.0**-23, 1e20
# An error this far below `tol` is not worth recomputing.
_NEGLIGIBLE = 1e-4
# Up to this much work, in multiply-adds, all support vectors are recomputed, for exact objectives.
_CHEAP_WORK = 5e7
# Otherwise only those with this many times the mean multiplier are, as many equal rows may have once they are merged.
_HEAVY = 16
_MOST_FINISHES = 8
# Float32 scores are corrected if the errors of about this many of them span more than this many times tol.
_SAMPLED_ERRORS, _MOST_ERROR = 64, 2
# Once rounding may move the gap by this much, a problem with C=inf is given up.
_LARGEST_USEFUL_ROUNDING = 0.1
# The share of tol that may go to rounding in RBF values whose distances are expanded into dot products.
_MOST_EXPANSION_ROUNDING = 0.1
# The same for plain sums. Beyond it, scores are recomputed with compensated sums.
_MOST_SUM_ROUNDING = 0.02


def solve(
    problem: DualProblem,
    gram: Gram,
    settings: SolverSettings,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: Floats | None = None,
) -> Solution:
    if guess is None or not guess.any():  # as for a new class
        settings = replace(settings, is_warm=False)
    if len(problem.rows) > LARGEST_WORKING_SET:
        gram = gram.skipping_far_rows()
        if merging := merge(problem, gram):
            guess = None if guess is None else merging.sums(np.clip(guess, problem.lower, problem.upper))
            return merging.solution_of_whole(_Solve(merging.merged, gram, settings, reporter, threads, guess).run())
    return _Solve(problem, gram, settings, reporter, threads, guess).run()


class _Solve:
    def __init__(
        self,
        problem: DualProblem,
        gram: Gram,
        settings: SolverSettings,
        reporter: Reporter,
        threads: ThreadGroup,
        guess: Floats | None,
    ) -> None:
        self.problem, self.gram, self.settings, self.reporter, self.threads = (
            problem,
            gram,
            settings,
            reporter,
            threads,
        )
        self.beta = problem.start.copy() if guess is None else problem.nearest_feasible(guess)
        self.scores = np.zeros(len(problem.rows))
        self.errors = np.zeros(len(problem.rows))  # how far each score may be from its float64 value
        self.lengths, self.roundings = gram.lengths[problem.rows], gram.roundings[problem.rows]
        self.largest_target = float(np.abs(problem.target).max())
        # A small problem comes here after the engine or the linear solver, so it gets Newton steps from the start.
        self.is_small = len(problem.rows) <= settings.largest_small_problem
        self.stats = SolverStats(exhausted_rounds=EXHAUSTED_BEFORE_NEWTON if self.is_small else 0)

    def run(self) -> Solution:
        status, tol = self._begin(None if self.is_small else self._in_float32()), self.settings.tol
        rounding = self._rounding()
        is_solved = rounding <= _MOST_EXPANSION_ROUNDING * tol and self._gap() <= widest_passing_gap(rounding, tol)
        if not (is_solved and status == Status.OPTIMAL):
            status = self._go_on_in_float64(status)
            rounding = self._rounding()
        steps, is_concave = self.stats.steps, self.stats.met_negative_curvature
        return Solution(self.beta, self.scores, status, steps, is_concave, rounding=rounding)

    def _begin(self, in_float32: Float32Gram | None) -> Status:
        """Go as far as float32 can, and leave the scores finished. OPTIMAL says only that nothing stopped the fit."""
        if in_float32 is None:
            if self.beta.any():
                self._recompute(np.arange(len(self.scores)))
            return Status.OPTIMAL
        status = self._solve_in_float32(in_float32)
        self._finish()
        return Status.OPTIMAL if status == Status.STALLED else status

    def _go_on_in_float64(self, status: Status) -> Status:
        for _ in range(_MOST_FINISHES):
            if status != Status.OPTIMAL:
                break
            status = self._solve_in_float64()
            if status in (Status.OPTIMAL, Status.STALLED) and self._switch_to_direct_distances():
                status = Status.OPTIMAL
            elif not self._finish():
                break
        return self._checked(status)

    def _checked(self, status: Status) -> Status:
        """When rounding alone could take the gap past tol, a small gap proves nothing, even in a stopped fit."""
        tol, is_stopped = self.settings.tol, status not in (Status.OPTIMAL, Status.STALLED)
        if is_stopped and self._gap() <= tol:
            self._switch_to_direct_distances()
        gap = self._gap()
        if gap + self._rounding() <= tol:
            return status if is_stopped else Status.OPTIMAL
        return status if is_stopped and not gap <= tol else Status.STALLED

    def _in_float32(self) -> Float32Gram | None:
        size = max(self.largest_target, float(np.abs(self.beta).max()))
        return self.gram.in_float32() if size < _FLOAT32_RANGE and self.settings.tol * _FLOAT32_RANGE > 1 else None

    def _dual(self, scores: Floats) -> float:
        return float((self.beta * (self.problem.target - 0.5 * scores[self.problem.position])).sum())

    def _gap(self) -> float:
        return self.problem.kkt_gap(self.beta, self.scores)

    def _coefficients(self) -> Floats:
        """A row's two variables count by their sum, which is all that its kernel values are multiplied by."""
        return self.problem.row_coefficients(self.beta)

    def _value_rounding(self, is_float32: bool = False) -> float:
        coef = self._coefficients()
        # The float32 stage has error bounds of its own, and needs only to know when its sums lose the gap.
        coef, epsilon = (coef, _FLOAT32_EPSILON) if is_float32 else (coef * self.roundings, EPSILON)
        # Residuals are formed in float64 at either precision.
        return rounding_noise(coef, self.lengths, epsilon, self.largest_target * EPSILON / epsilon)

    def _sum_rounding(self) -> float:
        return summing_noise(self._coefficients(), self.lengths)

    def _rounding(self) -> float:
        """How far rounding may move the gap, once the scores are finished."""
        skipped = 2 * self.gram.largest_skipped * float(np.abs(self.beta).sum())
        return self._value_rounding() + min(self._sum_rounding(), _MOST_SUM_ROUNDING * self.settings.tol) + skipped

    def _switch_to_direct_distances(self) -> bool:
        """Switch to direct distances, if the rounding of expanded ones would hide the gap. Say whether it did."""
        if (
            self._value_rounding() <= _MOST_EXPANSION_ROUNDING * self.settings.tol
            or (by_direct_distances := self.gram.by_direct_distances()) is None
        ):
            return False
        self.gram, self.roundings = by_direct_distances, by_direct_distances.roundings[self.problem.rows]
        self._recompute(np.arange(len(self.scores)))
        return True

    def _goal(self) -> float:
        """Just inside `tol`, so that any float64 recomputation agrees; or, failing that, a share of the rounding."""
        noise = self._rounding()
        if noise > _LARGEST_USEFUL_ROUNDING and not self.problem.is_boxed:
            return np.inf  # multipliers without a limit would go on growing, on rounding alone
        return max(widest_passing_gap(noise, self.settings.tol), noise / 30)

    def _solve_in_float32(self, in_float32: Float32Gram) -> Status:
        rows, tol, first = self.problem.rows, self.settings.tol, float(np.abs(self.beta).sum())
        scores, corrections = np.zeros((2, len(rows))), np.zeros(len(rows))
        active = ActiveSet(self.problem, self.beta, scores, in_float32, self.settings.cache_bytes, self.threads)
        moved, coef = active.changes(self.problem.position, np.zeros_like(self.beta), self.beta)
        if len(moved):
            active.view.add(moved, coef, scores)
        self.stats.dual = self._dual(scores[0])

        def goal() -> float:
            # Aim a little inside tol, so that the finish often has nothing left to do.
            return max(0.9 * tol, self._value_rounding(is_float32=True))

        def correct() -> None:
            if not self.stats.exhausted_rounds and goal() < tol:  # or else float64 takes over anyway
                corrections[:] = self._corrections(active)
                scores[0] += corrections

        status = Decomposition(active, self.settings, self.reporter, self.stats).run(goal, correct)
        self.scores = scores[0].copy()
        self.errors = np.abs(corrections) + in_float32.error_bounds(
            rows, scores[1], first + float(np.abs(self.beta).sum()) + self.stats.total_movement
        )
        return status

    def _corrections(self, active: ActiveSet) -> Floats:
        """The float64 less the float32 scores near the margin, if a sample of those shows errors beyond tol; else 0.

        The moves that remain are small, and so are their errors. So float32 can then reach tol by itself.
        """
        is_near = active.violations_at_middle() >= -SHRINK_MARGIN
        places, corrections = np.unique(active.position[is_near]), np.zeros(len(self.scores))
        if len(places) > LARGEST_WORKING_SET:  # fewer rows are soon solved in float64
            sample = places[:: len(places) // _SAMPLED_ERRORS]
            if np.ptp(self._float64_scores(sample) - active.scores[0, sample]) > _MOST_ERROR * self.settings.tol:
                corrections[places] = self._float64_scores(places) - active.scores[0, places]
        return corrections

    def _solve_in_float64(self) -> Status:
        self.stats.total_movement, self.stats.dual = 0.0, self._dual(self.scores)
        active = ActiveSet(
            self.problem, self.beta, self.scores[None], self.gram, self.settings.cache_bytes, self.threads
        )
        status = Decomposition(active, self.settings, self.reporter, self.stats).run(self._goal)
        drift = 8 * EPSILON * self.stats.total_movement
        if drift * self.lengths.max() > _NEGLIGIBLE * self.settings.tol:
            self.errors += drift * self.lengths
        return status

    def _finish(self) -> bool:
        """Recompute scores until none that bears on the gap or the offsets is in doubt. Say if any was."""
        problem, beta, has_recomputed = self.problem, self.beta, False
        box = (problem.lower, problem.upper, problem.group_bounds)
        violations, largest = np.empty((2, len(beta))), np.empty((len(problem.groups), 2))
        count, sizes = max(1, int(np.count_nonzero(beta))), np.abs(beta)
        weighs_on_objectives = sizes > (0 if count**2 * self.gram.cost <= _CHEAP_WORK else _HEAVY * sizes.sum() / count)
        while self.errors.any():
            measure_violations(problem.target, self.scores[None], problem.position, beta, *box, violations, largest)
            # In each direction, the nearer of the two limits on the group's offset.
            limits = np.minimum(largest, -largest[:, ::-1]).T.repeat(problem.group_sizes, axis=1)
            error = self.errors[problem.position]
            doubtful = (violations + error > limits).any(axis=0)
            doubtful |= weighs_on_objectives
            places = np.bincount(problem.position[doubtful & (error > 0)]).nonzero()[0]
            if not len(places):
                break
            self._recompute(places)
            has_recomputed = True
        return has_recomputed

    def _recompute(self, places: Indices) -> None:
        self.scores[places], self.errors[places] = self._float64_scores(places), 0.0

    def _float64_scores(self, places: Indices) -> Floats:
        rows, coef = self.problem.rows, self.problem.row_coefficients(self.beta)
        support, fresh = coef.nonzero()[0], np.zeros((1, len(places)))
        if self._sum_rounding() > _MOST_SUM_ROUNDING * self.settings.tol:
            fresh[0] = self.gram.compensated_scores(rows[places], rows[support], coef[support], self.threads)
        else:
            self.gram.add(rows[places], rows[support], coef[None, support], fresh, self.threads)
        return fresh[0]

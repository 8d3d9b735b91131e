"""Solve nu-classification to a tolerance that is relative to its margin, which is known only at the end.

The problem is solved in stages, each in units of the margin that the last one found.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Floats
from .._core.certificate import Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .._gram.base import Gram
from .problems import DualProblem
from .solution import Solution, SolverSettings
from .solver import solve

_MOST_STAGES, _STEPS_BETWEEN_CHECKS = 1000, 50_000
# A margin far below a stage's tolerance is not yet known, so the unit falls by at most this factor.
_STEEPEST_FALL = 2.0**-10
# A margin that is still smaller than the KKT gap is taken to vanish once the support vectors' mean score is below this
# share of a kernel value, or after this many further steps.
_LEAST_MEAN_SCORE = 1e-12
_PATIENCE, _PATIENCE_PER_ROW = 500_000, 200


@dataclass(frozen=True)
class _StageReporter(Reporter):
    """Reports a stage in the whole problem's objectives."""

    unit: float = 1.0

    def report(self, steps: int, violation: float, objectives: Callable[[], tuple[float, float]]) -> None:
        def rescaled() -> tuple[float, float]:
            primal, dual = objectives()
            return primal * self.unit**2, dual * self.unit**2

        super().report(steps, violation, rescaled)


def solve_to_margin(
    problem: DualProblem,
    gram: Gram,
    settings: SolverSettings,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: Floats | None,
) -> Solution:
    """Aim at a KKT gap of tol * min(1, margin). Where float64 cannot reach that, tol * margin will do."""
    unit, steps, is_concave, has_stalled = 1.0, 0, False, False
    most_steps = sys.maxsize if settings.max_iter < 0 else settings.max_iter
    last_step, is_below_gap = most_steps, False
    for index in range(_MOST_STAGES):
        # While the margin is below the KKT gap, a stage is cut short now and then to see whether it has vanished.
        limits = replace(
            settings, max_iter=max(0, min(last_step - steps, _STEPS_BETWEEN_CHECKS if is_below_gap else sys.maxsize))
        )
        listener = _StageReporter(
            reporter.monitor, reporter.classes, reporter.is_silent, reporter.steps_before + steps, unit
        )
        stage = solve(
            problem.scaled(1 / unit), gram, limits, listener, threads, None if guess is None else guess / unit
        )
        steps, is_concave = steps + stage.steps, is_concave or stage.met_negative_curvature
        beta, scores, rounding = stage.beta * unit, stage.scores * unit, stage.rounding * unit
        solution = Solution(beta, scores, stage.status, steps, is_concave, rounding=rounding)
        guess, residual = solution.beta, problem.residuals(solution.scores)
        margin = float(problem.units(problem.offsets(guess, residual))[0])
        is_below_gap = margin <= problem.kkt_gap(guess, solution.scores)
        is_cut_short = stage.status == Status.MAX_ITER and steps < last_step
        if (
            is_below_gap
            and index > 0
            and (stage.status == Status.OPTIMAL or is_cut_short)
            and _mean_score_vanishes(problem, gram, solution)
        ):
            break
        if is_cut_short:
            continue
        if stage.status == Status.OPTIMAL and margin < unit:
            unit = _power_of_two_below(max(0.9 * margin, _STEEPEST_FALL * unit))
        elif stage.status == Status.STALLED and 4 * unit < margin < np.inf and not has_stalled:
            unit, has_stalled = _power_of_two_below(0.9 * margin), True
        elif stage.status == Status.MAX_ITER and steps < most_steps:
            if is_below_gap:
                break
            last_step = most_steps
        else:
            return solution
        if index == 0:
            last_step = min(most_steps, 2 * steps + _PATIENCE + _PATIENCE_PER_ROW * len(problem.rows))
    return replace(solution, status=Status.STALLED)


def _mean_score_vanishes(problem: DualProblem, gram: Gram, solution: Solution) -> bool:
    """The mean score is |w|^2 over a fixed sum. The solver minimises it, so the optimum's is smaller still."""
    beta, typical_value = solution.beta, float(np.square(gram.lengths[problem.rows]).mean())
    mean_score = float((beta * solution.scores[problem.position]).sum() / np.abs(beta).sum())
    return abs(mean_score) < _LEAST_MEAN_SCORE * typical_value


def _power_of_two_below(value: float) -> float:
    """Scaling by it is exact, so multipliers stay on their bounds."""
    return float(2.0 ** np.floor(np.log2(value)))

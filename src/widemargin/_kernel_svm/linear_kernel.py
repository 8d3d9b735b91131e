"""Solve the dual in `_kernel_svm.problems` for the linear kernel, in terms of w where that is quicker or safer.

The linear solver brings the multipliers to the optimum, and the kernel solver then checks their KKT gap and removes
what is left of it. So the model and its certificate are those of any other kernel.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.arrays import EPSILON, Floats, Indices
from .._core.certificate import FEASIBLE_WITHIN, Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup, one_blas_thread
from .._gram.linear import LinearGram
from .._linear_svm.problem import LinearGoal, LinearProblem, LinearSolution
from .._linear_svm.solver import solve_linear
from .._models.decision_function import DecisionFunction
from .certificate import for_own_weights
from .decomposition import LARGEST_SUBPROBLEM
from .fit import BinaryFit, FitContext
from .problems import DualProblem, OneClassProblem
from .solution import Solution, SolverSettings
from .solver import solve

# A small problem first gets about as long in the kernel solver as Newton steps would take.
_MOST_TRIAL_VARIABLES, _NARROW, _TRIAL_STEPS = 2000, 200, 10_000


@dataclass(frozen=True)
class LinearKernelContext(FitContext):
    gram: LinearGram

    def _solve_dual(
        self, problem: DualProblem, reporter: Reporter, threads: ThreadGroup, guess: Floats | None
    ) -> Solution:
        return _solve_linear_kernel(problem, self.gram, self.settings, reporter, threads, guess)

    def scores(self, fit: BinaryFit, rows: Indices, threads: ThreadGroup) -> Floats:
        if fit.weights is None:
            return super().scores(fit, rows, threads)
        return fit.intercept + self.gram.design.scores(fit.weights, threads, rows)

    def intercept_shift(self, decision_function: DecisionFunction) -> Floats | float:
        return (decision_function.weights * self.gram.design.centre).sum(axis=1)

    @property
    def may_stack_pairs(self) -> bool:
        """A centred pair needs a check of its own, and SMO must not use up the steps that Newton's method needs."""
        return super().may_stack_pairs and not self.gram.design.centre.any() and self.settings.max_iter < 0

    def conclude(
        self,
        problem: DualProblem,
        solution: Solution,
        threads: ThreadGroup,
        classes: tuple[Any, Any] | None,
        offsets: Floats | None = None,
    ) -> BinaryFit:
        """The model is certified by the w that it will predict with."""
        with np.errstate(over="ignore", invalid="ignore"):
            coef = problem.row_coefficients(solution.beta)
            w = self.gram.model_weights(problem.rows, coef) if solution.plane is None else solution.plane[0]
            scores = self.gram.design.scores(w, threads, problem.rows)
            unit = problem.unit(problem.offsets(solution.beta, problem.residuals(scores)))
            rounding = solution.rounding + self._rounding_of_origin(problem, coef, w, unit, threads)
            fit = super().conclude(
                problem, replace(solution, scores=scores, rounding=rounding), threads, classes, offsets
            )
            if solution.plane is None:
                return fit
            summed = self.gram.compensated_weights(problem.rows, coef)
            apart = self.gram.design.scores(w - summed, threads, problem.rows)
            mismatch = float(np.abs([apart, apart - apart.mean()]).max())  # `certify` centres dense rows
            otherwise = Status.STALLED if solution.status == Status.OPTIMAL else solution.status
            return replace(fit, certificate=for_own_weights(fit.certificate, problem, w, summed, mismatch, otherwise))

    def _rounding_of_origin(
        self, problem: DualProblem, coef: Floats, w: Floats, unit: float, threads: ThreadGroup
    ) -> float:
        """How far the scores depend on the point from which the rows are measured.

        Coefficients that should sum to zero miss it by rounding, which counts as one more row at that point. And a
        model that was solved on centred rows is moved back to a far origin, which rounds its intercept.
        """
        if isinstance(problem, OneClassProblem):
            return 0.0
        surplus, centre = abs(math.fsum(coef.tolist())), self.gram.design.centre
        if centre.any() and surplus > 0.5 * FEASIBLE_WITHIN * np.abs(coef).sum():
            return np.inf
        if 8 * EPSILON * float(np.abs(w * centre).sum()) > unit * self.settings.tol:
            return np.inf
        # The model measures from its support vectors' mean, and `certify` from the mean of all the rows.
        shares = (coef != 0) / max(1, np.count_nonzero(coef)) - 1 / len(coef)
        shift = self.gram.design.scores(self.gram.design.combine(problem.rows, shares, threads), threads, problem.rows)
        return surplus * float(np.ptp(shift))


def _solve_linear_kernel(
    problem: DualProblem,
    gram: LinearGram,
    settings: SolverSettings,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: Floats | None,
) -> Solution:
    if len(problem.groups) > 1 or problem.start.any():  # the nu formulations have no such form in w
        return solve(problem, gram, settings, reporter, threads, guess)
    steps = 0

    def steps_left() -> int:
        return settings.max_iter if settings.max_iter < 0 else max(0, settings.max_iter - steps)

    def in_kernel_form(start: Floats | None, most_steps: int) -> Solution:
        found = solve(problem, gram, replace(settings, max_iter=most_steps), reporter.after(steps), threads, start)
        return replace(found, steps=steps + found.steps)

    is_small = len(problem.target) <= (_MOST_TRIAL_VARIABLES if gram.cost <= _NARROW else LARGEST_SUBPROBLEM)
    if is_small and not 0 <= settings.max_iter <= 2 * _TRIAL_STEPS:
        trial = in_kernel_form(guess, _TRIAL_STEPS)
        if trial.status not in (Status.MAX_ITER, Status.STALLED):
            return trial
        steps = trial.steps
    # Newton's last digits are nearly free, and spare the kernel solver its slowest work.
    goal = LinearGoal(1e-3 * settings.tol, min(0.3 * settings.tol, 1e-8), steps_left())
    beta, found = _in_primal_form(problem, gram, goal, reporter.after(steps), threads, guess)
    steps += found.steps
    lengths = gram.lengths[problem.rows]
    size = lengths.max() * np.linalg.norm(beta * lengths[problem.position]) + np.abs(problem.target).max()
    noise = 4 * EPSILON * float(size)
    if found.status in (Status.OPTIMAL, Status.STALLED) and noise < settings.tol:
        solution = in_kernel_form(beta, steps_left())
        # Where the multipliers pass as they are, but their sum is noisy, the linear solver's w has more digits.
        if solution.status == Status.OPTIMAL and solution.steps == steps and 0.01 < noise / settings.tol < 0.25:
            scores = gram.design.scores(found.w, threads, problem.rows)
            if problem.kkt_gap(solution.beta, scores) <= settings.tol:
                return replace(solution, scores=scores, plane=(found.w, found.b))
        if solution.status != Status.STALLED:
            return solution
    # X' beta would not give this w: the fit was stopped, or that sum loses its digits.
    status = Status.STALLED if found.status == Status.OPTIMAL else found.status
    scores = gram.design.scores(found.w, threads, problem.rows)
    return Solution(beta, scores, status, steps, False, (found.w, found.b), noise)


def _in_primal_form(
    problem: DualProblem,
    gram: LinearGram,
    goal: LinearGoal,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: Floats | None,
) -> tuple[Floats, LinearSolution]:
    """Each variable of the dual is one side of a row. Returns their values, and the linear solver's answer."""
    # Rows are put in their own order, so that a problem on all of them needs no copy.
    order, count = np.argsort(problem.rows, kind="stable"), len(problem.rows)
    design = gram.design.take(None if count == len(gram.lengths) else problem.rows[order])
    signs, targets, limits = (
        values.reshape(-1, count).take(order, axis=1)
        for values in (np.where(problem.upper > 0, 1.0, -1.0), problem.target, problem.upper - problem.lower)
    )
    penalties, loss = (limits[0], "linear") if problem.is_boxed else (np.ones(count), "hard")
    start = None
    with one_blas_thread():
        if guess is not None:
            guess = problem.nearest_feasible(guess)
            coef = problem.row_coefficients(guess)
            w = gram.design.combine(problem.rows, coef, threads)
            b = problem.offsets(guess, problem.residuals(gram.design.scores(w, threads, problem.rows)))[0]
            start = LinearSolution(w, float(b), coef[order], Status.STALLED, 0)
        found = solve_linear(
            LinearProblem(signs, targets, penalties, loss, np.inf), design, goal, reporter, threads, start
        )
    beta = np.empty(signs.shape)
    beta[:, order] = signs * np.maximum(signs * found.beta, 0.0)
    return beta.ravel(), found

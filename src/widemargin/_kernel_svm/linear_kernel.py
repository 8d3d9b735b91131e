"""Solve the dual in `_kernel_svm.problems` for the linear kernel, in terms of w where that is quicker or safer.

The linear solver brings the multipliers to the optimum, and the kernel solver then checks their KKT gap and removes
what is left of it. So the model and its certificate are those of any other kernel.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from .._core.arrays import EPSILON, Floats, Indices
from .._core.certificate import FEASIBLE_WITHIN, STATUSES, Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup, one_blas_thread
from .._gram.linear import LinearGram
from .._linear_svm.problem import LinearGoal, LinearProblem, LinearSolution
from .._linear_svm.solver import solve_linear
from .._models.decision_function import DecisionFunction
from .certificate import Names, for_own_weights
from .engine import UNSOLVED
from .fit import BatchFit, FitContext
from .problems import DualProblem, OneClassProblem
from .solution import LARGEST_SMALL_PROBLEM, BatchSolution, Solution, SolverSettings
from .solver import solve

# A small problem first gets about as long in the engine as Newton steps in w would take, if max_iter leaves those room.
_TRIAL_STEPS, _FEWEST_STEPS_FOR_TRIAL = 10_000, 400


@dataclass(frozen=True)
class LinearKernelContext(FitContext):
    largest_stored_problem: ClassVar[int] = LARGEST_SMALL_PROBLEM

    gram: LinearGram

    def _engine_limit(self, batch: DualProblem) -> tuple[int, int] | None:
        most_steps = self.settings.max_iter
        if not _has_primal_form(batch):
            return super()._engine_limit(batch)
        if 0 <= most_steps < _FEWEST_STEPS_FOR_TRIAL:
            return None
        return _TRIAL_STEPS if most_steps < 0 else min(_TRIAL_STEPS, most_steps // 2), UNSOLVED

    def _resumes_engine(self, problem: DualProblem) -> bool:
        return not _has_primal_form(problem)

    def _solve_alone(
        self, problem: DualProblem, guess: Floats | None, reporter: Reporter, threads: ThreadGroup
    ) -> Solution:
        if self.solver == "qp" or not _has_primal_form(problem):
            return super()._solve_alone(problem, guess, reporter, threads)
        return _solve_in_terms_of_w(problem, self.gram, self.settings, reporter, threads, guess)

    def sums(self, rows: Indices, support: Indices, coef: Floats, planes: list[tuple[Floats, float] | None]) -> Floats:
        sums = super().sums(rows, support, coef, planes)
        for line, plane in zip(sums, planes, strict=True):
            if plane is not None:
                line[:] = self.gram.design.scores(plane[0], self.threads, rows)
        return sums

    def intercept_shift(self, decision_function: DecisionFunction) -> Floats | float:
        if not self.gram.design.is_centred:
            return 0.0
        return self.gram.scores_of_centre(decision_function.weights)

    def _certified(self, batch: DualProblem, solution: BatchSolution, names: Names, offsets: Floats | None) -> BatchFit:
        """A model is certified by the w that it will predict with.

        The engine's allowance for rounding covers the difference, unless the rows were centred.
        """
        chosen = range(batch.count) if self.gram.design.centre.any() else solution.solved_alone
        scores, rounding, sums = solution.scores.copy(), solution.rounding.copy(), {}
        for k in chosen:
            problem, (rows, variables) = batch.part(k, k + 1), batch.places(k, k + 1)
            beta, plane = solution.beta[variables], solution.solved_alone.get(k)
            coef = problem.row_coefficients(beta)
            w = self.gram.model_weights(problem.rows, coef) if plane is None else plane[0]
            scores[rows] = self.gram.design.scores(w, self.threads, problem.rows)
            unit = float(problem.units(problem.offsets(beta, problem.residuals(scores[rows])))[0])
            rounding[k] += self._rounding_of_origin(problem, coef, w, unit, self.threads)
            if plane is not None:
                sums[k] = problem, w, self.gram.compensated_weights(problem.rows, coef)
        fit = super()._certified(batch, replace(solution, scores=scores, rounding=rounding), names, offsets)
        for k, (problem, w, summed) in sums.items():
            apart = self.gram.design.scores(w - summed, self.threads, problem.rows)
            mismatch = float(np.abs([apart, apart - apart.mean()]).max())  # `certify` centres dense rows
            otherwise = STATUSES[max(solution.statuses[k], Status.STALLED.code)]
            fit.certificates[k] = for_own_weights(fit.certificates[k], problem, w, summed, mismatch, otherwise)
        return replace(fit, weights={k: self.gram.widened(w) for k, w in fit.weights.items()})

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


def _has_primal_form(problem: DualProblem) -> bool:
    """The nu formulations have none that the linear solver takes."""
    return type(problem) is DualProblem


def _solve_in_terms_of_w(
    problem: DualProblem,
    gram: LinearGram,
    settings: SolverSettings,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: Floats | None,
) -> Solution:
    # Newton's last digits are nearly free, and spare the kernel solver its slowest work.
    goal = LinearGoal(1e-3 * settings.tol, min(0.3 * settings.tol, 1e-8), settings.max_iter)
    beta, found = _in_primal_form(problem, gram, goal, reporter, threads, guess)
    steps = found.steps
    lengths = gram.lengths[problem.rows]
    size = lengths.max() * np.linalg.norm(beta * lengths[problem.position]) + np.abs(problem.target).max()
    noise = 4 * EPSILON * float(size)
    if found.status in (Status.OPTIMAL, Status.STALLED) and noise < settings.tol:
        solution = solve(problem, gram, settings.after(steps), reporter.after(steps), threads, beta)
        solution = replace(solution, steps=steps + solution.steps)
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

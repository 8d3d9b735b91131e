"""Solve the dual in `_kernel_svm.problems` for the linear kernel, in terms of w where that is quicker or safer.

The linear solver brings the multipliers to the optimum, and the kernel solver then checks their KKT gap and removes
what is left of it. So the model and its certificate are those of any other kernel.
"""

from dataclasses import replace

import numpy as np

from .._core.arrays import EPSILON, Floats
from .._core.monitor import Reporter
from .._core.threads import Team, one_blas_thread
from .._gram.linear import LinearGram
from .._linear_svm.problem import LinearProblem
from .._linear_svm.solution import LinearGoal, LinearSolution
from .._linear_svm.solver import solve_linear
from .decomposition import WHOLE
from .problems import DualProblem
from .solution import Settings, Solution
from .solver import solve

# A small problem first gets about as long in the kernel solver as Newton steps would take.
_MOST_TRIAL_VARIABLES, _NARROW, _TRIAL_STEPS = 2000, 200, 10_000


def solve_linear_kernel(
    problem: DualProblem, gram: LinearGram, settings: Settings, reporter: Reporter, team: Team, guess: Floats | None
) -> Solution:
    if len(problem.groups) > 1 or problem.start.any():  # the nu formulations have no such form in w
        return solve(problem, gram, settings, reporter, team, guess)
    steps = 0

    def steps_left() -> int:
        return settings.max_iter if settings.max_iter < 0 else max(0, settings.max_iter - steps)

    def in_kernel_form(start: Floats | None, most_steps: int) -> Solution:
        found = solve(problem, gram, replace(settings, max_iter=most_steps), reporter.after(steps), team, start)
        return replace(found, steps=steps + found.steps)

    is_small = len(problem.target) <= (_MOST_TRIAL_VARIABLES if gram.cost <= _NARROW else WHOLE)
    if is_small and not 0 <= settings.max_iter <= 2 * _TRIAL_STEPS:
        trial = in_kernel_form(guess, _TRIAL_STEPS)
        if trial.status not in ("max_iter", "stalled"):
            return trial
        steps = trial.steps
    # Newton's last digits are nearly free, and spare the kernel solver its slowest work.
    goal = LinearGoal(1e-3 * settings.tol, min(0.3 * settings.tol, 1e-8), steps_left())
    beta, found = _in_primal_form(problem, gram, goal, reporter.after(steps), team, guess)
    steps += found.steps
    lengths = gram.lengths[problem.rows]
    size = lengths.max() * np.linalg.norm(beta * lengths[problem.position]) + np.abs(problem.target).max()
    noise = 4 * EPSILON * float(size)
    if found.status in ("converged", "stalled") and noise < settings.tol:
        solution = in_kernel_form(beta, steps_left())
        # Where the multipliers pass as they are, but their sum is noisy, the linear solver's w has more digits.
        if solution.status == "converged" and solution.steps == steps and 0.01 < noise / settings.tol < 0.25:
            scores = gram.design.scores(found.w, team, problem.rows)
            if problem.kkt_gap(solution.beta, scores) <= settings.tol:
                return replace(solution, scores=scores, plane=(found.w, found.b))
        if solution.status != "stalled":
            return solution
    # X' beta would not give this w: the fit was stopped, or that sum loses its digits.
    status = "stalled" if found.status == "converged" else found.status
    scores = gram.design.scores(found.w, team, problem.rows)
    return Solution(beta, scores, status, steps, False, (found.w, found.b), noise)


def _in_primal_form(
    problem: DualProblem, gram: LinearGram, goal: LinearGoal, reporter: Reporter, team: Team, guess: Floats | None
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
            w = gram.design.combine(problem.rows, coef, team)
            b = problem.offsets(guess, problem.residuals(gram.design.scores(w, team, problem.rows)))[0]
            start = LinearSolution(w, float(b), coef[order], "stalled", 0)
        found = solve_linear(
            LinearProblem(signs, targets, penalties, loss, np.inf), design, goal, reporter, team, start
        )
    beta = np.empty(signs.shape)
    beta[:, order] = signs * np.maximum(signs * found.beta, 0.0)
    return beta.ravel(), found

"""Solve the dual in `_problems.dual` for the linear kernel, in terms of w where that is quicker or safer.

The linear solver brings the multipliers to the optimum, and the kernel solver then checks their KKT gap and removes
what is left of it. So the model and its certificate are those of any other kernel.
"""

from dataclasses import replace

import numpy as np

from .._arrays import EPSILON, Floats, Indices
from .._gram.linear import LinearGram
from .._problems.dual import DualProblem
from .._problems.primal import LinearProblem
from .._threads import Team, one_blas_thread
from .decomposition import WHOLE
from .kernel_solver import solve
from .linear_solver import solve_linear
from .solution import LinearGoal, LinearSolution, Settings, Solution
from .watch import Reporter

# One block of SMO steps is quickest up to this penalty times squared length.
_STIFFEST_FOR_SMO = 1e3


def solve_linear_kernel(
    problem: DualProblem, gram: LinearGram, settings: Settings, reporter: Reporter, team: Team, guess: Floats | None
) -> Solution:
    primal = _as_primal(problem, gram)
    if primal is None:
        return solve(problem, gram, settings, reporter, team, guess)
    # Rows are put in their own order, so that a problem on all of them needs no copy.
    order = np.argsort(problem.rows, kind="stable")
    primal = LinearProblem(
        primal.signs[:, order].copy(), primal.targets[:, order].copy(), primal.penalties[order], primal.loss, np.inf
    )
    is_all = len(order) == len(gram.lengths)
    design = gram.design.take(None if is_all else problem.rows[order])
    with one_blas_thread():
        start = None if guess is None else _start_from(problem, problem.nearest_feasible(guess), gram, order, team)
        found = solve_linear(
            primal,
            design,
            LinearGoal(1e-3 * settings.tol, 0.3 * settings.tol, settings.max_iter),
            reporter,
            team,
            start,
        )
    beta = np.empty(primal.signs.shape)
    beta[:, order] = primal.signs * np.maximum(primal.signs * found.beta, 0.0)
    beta, lengths = beta.ravel(), gram.lengths[problem.rows]
    noise = 4 * EPSILON * float(lengths.max() * np.linalg.norm(beta * lengths[problem.position]))
    if found.status in ("converged", "stalled") and noise < settings.tol:
        steps_left = settings.max_iter if settings.max_iter < 0 else max(0, settings.max_iter - found.steps)
        solution = solve(problem, gram, replace(settings, max_iter=steps_left), reporter, team, beta)
        if solution.status != "stalled":
            return replace(solution, steps=solution.steps + found.steps)
    # X' beta would not give this w: the fit was stopped, or that sum loses its digits.
    status = "stalled" if found.status == "converged" else found.status
    return Solution(
        beta, gram.design.scores(found.w, team, problem.rows), status, found.steps, False, (found.w, found.b)
    )


def _as_primal(problem: DualProblem, gram: LinearGram) -> LinearProblem | None:
    """The same problem in terms of w, if it has that form and would gain by it. The nu formulations do not."""
    count = len(problem.rows)
    if len(problem.groups) > 1 or problem.start.any():
        return None
    penalties = (problem.upper - problem.lower)[:count]
    if count <= WHOLE and (penalties * gram.lengths[problem.rows] ** 2).max() <= _STIFFEST_FOR_SMO:
        return None
    signs, targets = np.where(problem.upper > 0, 1.0, -1.0).reshape(-1, count), problem.target.reshape(-1, count)
    if problem.is_boxed:
        return LinearProblem(signs, targets, penalties, "linear", np.inf)
    return LinearProblem(signs, targets, np.ones(count), "hard", np.inf)


def _start_from(problem: DualProblem, beta: Floats, gram: LinearGram, order: Indices, team: Team) -> LinearSolution:
    coef = problem.row_coefficients(beta)
    w = gram.design.combine(problem.rows, coef, team)
    b = problem.offsets(beta, problem.residuals(gram.design.scores(w, team, problem.rows)))[0]
    return LinearSolution(w, float(b), coef[order], "stalled", 0)

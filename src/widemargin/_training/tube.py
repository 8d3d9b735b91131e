"""Solve nu-regression so that its stored coefficients, and not only the solver's variables, meet the tolerance."""

from dataclasses import replace

from .._arrays import Floats
from .._gram.base import Gram
from .._problems.dual import DualProblem
from .._solvers.kernel_solver import solve
from .._solvers.solution import Settings, Solution
from .._solvers.watch import Reporter
from .._threads import Team


def solve_tube(
    problem: DualProblem, gram: Gram, settings: Settings, reporter: Reporter, team: Team, guess: Floats | None
) -> Solution:
    """In a tube of width zero, twins cancel. The model forgets which did, and the two groups' gaps may then add up."""
    first = solve(problem, gram, settings, reporter, team, guess)
    if first.status != "converged" or not (first.beta.reshape(2, -1) != 0).all(axis=0).any():
        return first
    steps_left = settings.max_iter if settings.max_iter < 0 else max(0, settings.max_iter - first.steps)
    halved = replace(settings, tol=settings.tol / 2, max_iter=steps_left)
    second = solve(problem, gram, halved, reporter.after(first.steps), team, first.beta)
    is_concave = first.met_negative_curvature or second.met_negative_curvature
    best = second if second.status == "converged" else first
    return replace(best, steps=first.steps + second.steps, met_negative_curvature=is_concave)

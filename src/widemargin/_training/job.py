"""One fit's kernel, limits and threads, and the solving of single problems under them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .._arrays import EPSILON, Floats, Indices
from .._certificates.certificate import Certificate
from .._certificates.kernel import Claim, curvature_sample, for_own_weights, has_negative_curvature, judge
from .._gram.active import cache_bytes_wanted
from .._gram.base import NOT_FINITE, Gram
from .._gram.linear import LinearGram
from .._problems.classification import MarginProblem
from .._problems.dual import DualProblem
from .._problems.regression import TubeProblem
from .._solvers.kernel_solver import solve
from .._solvers.linear_kernel import solve_linear_kernel
from .._solvers.solution import Settings, Solution
from .._solvers.textbook import require_small, solve_textbook
from .._solvers.watch import Reporter, Watch
from .._threads import Team, in_turns, one_blas_thread
from ..kernels._choice import FittedKernel, is_builtin, is_indefinite
from .margin import solve_to_margin
from .tube import solve_tube

Item = TypeVar("Item")
Result = TypeVar("Result")

# Smaller problems spend their time in Python, where threads only get in each other's way.
_FEWEST_ROWS_FOR_THREADS = 256


@dataclass(frozen=True)
class Fit:
    """One solved problem."""

    rows: Indices  # the training rows whose coefficient is not zero
    coef: Floats
    intercept: float
    steps: int
    certificate: Certificate
    weights: Floats | None = None  # a linear kernel's w, where `coef` does not give it


@dataclass(frozen=True)
class Job:
    gram: Gram
    settings: Settings
    watch: Watch
    team: Team
    description: str
    kernel: FittedKernel
    solver: str = "auto"

    def solve(
        self,
        problem: DualProblem,
        team: Team,
        guess: Floats | None,
        classes: tuple[Any, Any] | None,
        is_silent: bool = False,
    ) -> Fit:
        return self.conclude(problem, self.run(problem, team, guess, classes, is_silent), team, classes)

    def run(
        self,
        problem: DualProblem,
        team: Team,
        guess: Floats | None,
        classes: tuple[Any, Any] | None,
        is_silent: bool = False,
    ) -> Solution:
        """`guess` is another model's coefficients on the problem's rows."""
        reporter = Reporter(self.watch, classes, is_silent)
        guess = None if guess is None else problem.variables(guess)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.solver == "qp":
                return solve_textbook(problem, self.gram, self.settings, reporter, team)
            if isinstance(problem, MarginProblem):
                return solve_to_margin(problem, self.gram, self.settings, reporter, team, guess)
            if isinstance(problem, TubeProblem):
                return solve_tube(problem, self.gram, self.settings, reporter, team, guess)
            if isinstance(self.gram, LinearGram):
                return solve_linear_kernel(problem, self.gram, self.settings, reporter, team, guess)
            return solve(problem, self.gram, self.settings, reporter, team, guess)

    def conclude(
        self,
        problem: DualProblem,
        solution: Solution,
        team: Team,
        classes: tuple[Any, Any] | None,
        offsets: Floats | None = None,
    ) -> Fit:
        """Certify a solution, at its own offsets unless others are given, and turn it into a model."""
        beta, scores = solution.beta, solution.scores
        weights, intercept = solution.plane or (None, 0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            if offsets is None:
                offsets = problem.offsets(beta, problem.residuals(scores)) if weights is None else np.array([intercept])
            # An unfinished nu-classifier may have no margin to divide by.
            unit = unit if (unit := problem.unit(offsets)) > 0 else 1.0
            is_concave = self._is_indefinite(problem, solution, team)
            otherwise = "not_optimal" if solution.status == "converged" else solution.status
            if otherwise == "not_optimal" and self._loses_intercept(problem, beta / unit, team):
                otherwise = "stalled"
            claim = Claim(self.description, self.settings.tol, is_concave, classes, otherwise)
            certificate = judge(problem, beta, scores, offsets, claim)
            if otherwise == "stalled" and weights is None and problem.is_boxed and scores.any():
                size = float(np.abs(problem.row_coefficients(beta)) @ self.gram.lengths[problem.rows])
                certificate = replace(certificate, dual=certificate.dual - EPSILON * size * size)  # to stay a bound
                if not problem.row_coefficients(problem.start).any():
                    nothing = replace(solution, beta=problem.start, scores=np.zeros(len(scores)))
                    constant = self.conclude(problem, nothing, team, classes)
                    # The multipliers have wandered off on rounding noise.
                    if certificate.primal > 2 * constant.certificate.primal:
                        return constant
            if weights is not None and isinstance(self.gram, LinearGram):
                summed = self.gram.careful_weights(problem.rows, problem.row_coefficients(beta))
                apart = self.gram.design.scores(weights - summed, team, problem.rows)
                mismatch = float(np.abs([apart, apart - apart.mean()]).max())  # `certify` centres dense rows
                cause = "stalled" if solution.status == "converged" else solution.status
                certificate = for_own_weights(certificate, problem, weights, summed, mismatch, cause)
            coef, intercept = problem.row_coefficients(beta) / unit, sum(offsets.tolist()) / len(offsets) / unit
        if not problem.is_boxed and solution.status == "stalled":
            _require_fitted_exactly(certificate)
        if not (np.isfinite(coef).all() and math.isfinite(intercept)):
            raise ValueError(NOT_FINITE)
        support = coef.nonzero()[0]
        return Fit(problem.rows[support], coef[support], intercept, solution.steps, certificate, weights)

    def _loses_intercept(self, problem: DualProblem, beta: Floats, team: Team) -> bool:
        """Whether moving a centred model back to its far origin rounds its intercept by a good part of tol."""
        if not (isinstance(self.gram, LinearGram) and self.gram.design.centre.any()):
            return False
        w = self.gram.design.combine(problem.rows, problem.row_coefficients(beta), team)
        return 8 * EPSILON * float(np.abs(w * self.gram.design.centre).sum()) > self.settings.tol

    def _is_indefinite(self, problem: DualProblem, solution: Solution, team: Team) -> bool:
        if is_builtin(self.kernel):
            return is_indefinite(self.kernel)
        sample = curvature_sample(problem, solution.beta)
        return solution.met_negative_curvature or has_negative_curvature(
            self.gram.block(sample, team)[:, : len(sample)]
        )

    def map(self, task: Callable[[Item, Team], Result], items: Sequence[Item], sizes: Sequence[int]) -> list[Result]:
        """Run tasks that each solve problems of the given number of rows, several at once if that pays.

        Every problem may use the whole cache, or its result would depend on the threads. So only as
        many run at once as the cache can hold.
        """
        largest, at_once = max(sizes), 1
        if self.solver == "qp":
            require_small(largest)
        # One problem that dwarfs the rest does better with all the threads to itself.
        is_balanced = largest**2 * min(self.team.size, len(items)) <= 1.5 * sum(size**2 for size in sizes)
        if self.gram.is_thread_safe and largest >= _FEWEST_ROWS_FOR_THREADS and is_balanced:
            wanted = cache_bytes_wanted(self.gram, largest, self.settings.cache_bytes)
            at_once = int(self.settings.cache_bytes // max(1, wanted))
        if min(at_once, self.team.size, len(items)) <= 1:
            return self.team.map(task, items, 1)
        takes_turns = self.gram.is_compiled and self.solver != "qp"
        with one_blas_thread():  # here, since a limit of the user's own may bar other threads from setting one
            return self.team.map(in_turns(task) if takes_turns else task, items, at_once)


def _require_fitted_exactly(certificate: Certificate) -> None:
    """Refuse a stalled fit with C=inf, unless it has a model that meets its constraints."""
    classes = certificate.classes
    if classes and not np.isfinite(certificate.gap):
        raise ValueError(
            f"With C=inf the classes must be separable, but {classes[0]!r} and {classes[1]!r} cannot be "
            "separated by this kernel in float64. Use a finite C."
        )
    if not classes and certificate.kkt_violation > certificate.tol:
        raise ValueError(
            "With C=inf the model must pass within epsilon of every row, and this kernel cannot in float64. "
            "Use a finite C, or a larger epsilon."
        )

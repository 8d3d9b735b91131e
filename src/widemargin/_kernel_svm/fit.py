"""One fit's kernel, limits and threads, and the solving of single problems under them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .._core.arrays import EPSILON, Floats, Indices
from .._core.certificate import FEASIBLE_WITHIN, Certificate, Claim
from .._core.monitor import Reporter, Watch
from .._core.threads import Team, in_turns, one_blas_thread
from .._gram.active import cache_bytes_wanted
from .._gram.base import NOT_FINITE, Gram
from .._gram.linear import LinearGram
from ..kernels._choice import FittedKernel, is_builtin, is_indefinite
from .certificate import curvature_sample, for_own_weights, has_negative_curvature, has_negative_norm, judge
from .general_qp import require_small, solve_textbook
from .linear_kernel import solve_linear_kernel
from .nu_margin import solve_to_margin
from .problems import DualProblem, MarginProblem, SupportProblem, TubeProblem
from .solution import Settings, Solution
from .solver import solve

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
        solution = self.run(problem, team, guess, classes, is_silent)
        if isinstance(problem, TubeProblem) and (fit := self._without_width(problem, solution, team)):
            return fit
        return self.conclude(problem, solution, team, classes)

    def _without_width(self, problem: TubeProblem, first: Solution, team: Team) -> Fit | None:
        """Solve a nu-regression again at epsilon = 0, if its tube has closed.

        Both of a row's variables are then far from zero, and their sum, which is the model, has lost its digits.
        """
        if first.status not in ("converged", "stalled") or not (first.beta.reshape(2, -1) != 0).all(axis=0).any():
            return None
        flat, most_steps = problem.without_width(), self.settings.max_iter
        later = replace(
            self,
            settings=replace(
                self.settings, max_iter=max(0, most_steps - first.steps) if most_steps > 0 else most_steps
            ),
        )
        second = later.run(flat, team, problem.row_coefficients(first.beta), None, steps_before=first.steps)
        if not problem.admits(flat.row_coefficients(second.beta)):
            return None
        return self.conclude(flat, replace(second, steps=first.steps + second.steps), team, None)

    def run(
        self,
        problem: DualProblem,
        team: Team,
        guess: Floats | None,
        classes: tuple[Any, Any] | None,
        is_silent: bool = False,
        steps_before: int = 0,
    ) -> Solution:
        """`guess` is another model's coefficients on the problem's rows."""
        reporter = Reporter(self.watch, classes, is_silent, steps_before)
        guess = None if guess is None else problem.variables(guess)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.solver == "qp":
                return solve_textbook(problem, self.gram, self.settings, reporter, team)
            if isinstance(problem, MarginProblem):
                return solve_to_margin(problem, self.gram, self.settings, reporter, team, guess)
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
            coef, w = problem.row_coefficients(beta), weights
            if w is None and isinstance(self.gram, LinearGram):  # it is judged by the w that it will predict with
                w = self.gram.model_weights(problem.rows, coef)
                scores = self.gram.design.scores(w, team, problem.rows)
            if offsets is None:
                offsets = problem.offsets(beta, problem.residuals(scores)) if weights is None else np.array([intercept])
            # An unfinished nu-classifier may have no margin to divide by.
            unit = unit if (unit := problem.unit(offsets)) > 0 else 1.0
            is_concave = self._is_indefinite(problem, solution, team)
            mean_offset = sum(offsets.tolist()) / len(offsets)
            if len(beta) > len(coef):  # the model keeps only each row's sum, so it is judged as read back from those
                beta = problem.variables(coef)
                offsets = problem.model_offsets(beta, problem.residuals(scores), mean_offset, unit)
            otherwise = "stalled" if solution.status == "converged" else solution.status
            rounding = solution.rounding + 4 * EPSILON * float(np.abs(offsets).max())
            if w is not None:
                rounding += self._rounding_of_origin(problem, coef, w, unit)
            rounding = np.inf if solution.status == "stalled" else rounding / unit
            claim = Claim(self.description, self.settings.tol, is_concave, classes, otherwise, rounding)
            certificate = judge(problem, beta, scores, offsets, claim)
            if solution.status == "stalled" and weights is None and problem.is_boxed and scores.any():
                size = float(np.abs(coef) @ self.gram.lengths[problem.rows])
                certificate = replace(certificate, dual=certificate.dual - EPSILON * size * size)  # to stay a bound
                if not problem.row_coefficients(problem.start).any():
                    nothing = replace(solution, beta=problem.start, scores=np.zeros(len(scores)))
                    constant = self.conclude(problem, nothing, team, classes)
                    # The multipliers have wandered off on rounding noise.
                    if certificate.primal > 2 * constant.certificate.primal:
                        return constant
            if weights is not None and isinstance(self.gram, LinearGram):
                summed = self.gram.careful_weights(problem.rows, coef)
                apart = self.gram.design.scores(weights - summed, team, problem.rows)
                mismatch = float(np.abs([apart, apart - apart.mean()]).max())  # `certify` centres dense rows
                certificate = for_own_weights(certificate, problem, weights, summed, mismatch, otherwise)
            coef, intercept = coef / unit, mean_offset / unit
        if not problem.is_boxed and solution.status == "stalled":
            _require_fitted_exactly(certificate)
        if not (np.isfinite(coef).all() and math.isfinite(intercept)):
            raise ValueError(NOT_FINITE)
        support = coef.nonzero()[0]
        return Fit(problem.rows[support], coef[support], intercept, solution.steps, certificate, weights)

    def _rounding_of_origin(self, problem: DualProblem, coef: Floats, w: Floats, unit: float) -> float:
        """How far a linear model's scores depend on the point from which its rows are measured.

        Coefficients that should sum to zero miss it by rounding, which counts as one more row at that point. And a
        model that was solved on centred rows is moved back to a far origin, which rounds its intercept.
        """
        assert isinstance(self.gram, LinearGram)
        if isinstance(problem, SupportProblem):
            return 0.0
        surplus, centre = abs(math.fsum(coef.tolist())), self.gram.design.centre
        if centre.any() and surplus > 0.5 * FEASIBLE_WITHIN * np.abs(coef).sum():
            return np.inf
        if 8 * EPSILON * float(np.abs(w * centre).sum()) > unit * self.settings.tol:
            return np.inf
        return surplus * float(self.gram.lengths[problem.rows].max()) ** 2

    def _is_indefinite(self, problem: DualProblem, solution: Solution, team: Team) -> bool:
        if is_builtin(self.kernel):
            return is_indefinite(self.kernel)
        sample = curvature_sample(problem, solution.beta)
        return (
            solution.met_negative_curvature
            or has_negative_norm(problem, solution.beta, solution.scores)
            or has_negative_curvature(self.gram.block(sample, team)[:, : len(sample)])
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

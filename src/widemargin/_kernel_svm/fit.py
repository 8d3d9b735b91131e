"""One fit's kernel, limits and threads, and the solving of single problems under them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .._core.arrays import EPSILON, Floats, Indices
from .._core.certificate import Certificate, CertificateSpec, Status
from .._core.monitor import Monitor, Reporter
from .._core.threads import ThreadGroup, in_turns, one_blas_thread
from .._gram.active import cache_bytes_wanted
from .._gram.base import NOT_FINITE, Gram
from .._models.decision_function import DecisionFunction
from ..kernels._choice import FittedKernel, is_builtin, is_indefinite
from .certificate import compute_certificate, curvature_sample, has_negative_curvature, has_negative_norm
from .general_qp import require_small, solve_as_general_qp
from .nu_margin import solve_to_margin
from .problems import DualProblem, NuClassification, NuRegression
from .solution import Solution, SolverSettings
from .solver import solve

Item = TypeVar("Item")
Result = TypeVar("Result")

# Smaller problems spend their time in Python, where threads only get in each other's way.
_FEWEST_ROWS_FOR_THREADS = 256


@dataclass(frozen=True)
class BinaryFit:
    """One solved problem."""

    rows: Indices  # the training rows whose coefficient is not zero
    coef: Floats
    intercept: float
    steps: int
    certificate: Certificate
    weights: Floats | None = None  # a linear kernel's w, where `coef` does not give it


@dataclass(frozen=True)
class FitContext:
    """What all the problems of one fit share. `LinearKernelContext` overrides the steps that can use w."""

    gram: Gram
    settings: SolverSettings
    monitor: Monitor
    threads: ThreadGroup
    description: str
    kernel: FittedKernel
    solver: str = "auto"
    # A search has already divided the threads and the cache between its folds.
    is_sequential: bool = False

    def solve(
        self,
        problem: DualProblem,
        threads: ThreadGroup,
        guess: Floats | None,
        classes: tuple[Any, Any] | None,
        is_silent: bool = False,
    ) -> BinaryFit:
        solution = self.run(problem, threads, guess, classes, is_silent)
        if isinstance(problem, NuRegression) and (fit := self._without_width(problem, solution, threads)):
            return fit
        return self.conclude(problem, solution, threads, classes)

    def _without_width(self, problem: NuRegression, first: Solution, threads: ThreadGroup) -> BinaryFit | None:
        """Solve a nu-regression again at epsilon = 0, if its tube has closed.

        Both of a row's variables are then far from zero, and their sum, which is the model, has lost its digits.
        """
        if (
            first.status not in (Status.OPTIMAL, Status.STALLED)
            or not (first.beta.reshape(2, -1) != 0).all(axis=0).any()
        ):
            return None
        flat, most_steps = problem.without_width(), self.settings.max_iter
        later = replace(
            self,
            settings=replace(
                self.settings, max_iter=max(0, most_steps - first.steps) if most_steps > 0 else most_steps
            ),
        )
        second = later.run(flat, threads, problem.row_coefficients(first.beta), None, steps_before=first.steps)
        if not problem.admits(flat.row_coefficients(second.beta)):
            return None
        return self.conclude(flat, replace(second, steps=first.steps + second.steps), threads, None)

    def run(
        self,
        problem: DualProblem,
        threads: ThreadGroup,
        guess: Floats | None,
        classes: tuple[Any, Any] | None,
        is_silent: bool = False,
        steps_before: int = 0,
    ) -> Solution:
        """`guess` is another model's coefficients on the problem's rows."""
        reporter = Reporter(self.monitor, classes, is_silent, steps_before)
        guess = None if guess is None else problem.variables(guess)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.solver == "qp":
                return solve_as_general_qp(problem, self.gram, self.settings, reporter, threads)
            if isinstance(problem, NuClassification):
                return solve_to_margin(problem, self.gram, self.settings, reporter, threads, guess)
            return self._solve_dual(problem, reporter, threads, guess)

    def _solve_dual(
        self, problem: DualProblem, reporter: Reporter, threads: ThreadGroup, guess: Floats | None
    ) -> Solution:
        return solve(problem, self.gram, self.settings, reporter, threads, guess)

    def scores(self, fit: BinaryFit, rows: Indices, threads: ThreadGroup) -> Floats:
        """The fit's decision values on some training rows."""
        sums = np.full((1, len(rows)), fit.intercept)
        self.gram.add(rows, fit.rows, fit.coef[None], sums, threads)
        return sums[0]

    def intercept_shift(self, decision_function: DecisionFunction) -> Floats | float:
        """What the intercepts lose when the model moves from the solver's origin to that of the rows as given."""
        return 0.0

    @property
    def may_stack_pairs(self) -> bool:
        return self.solver != "qp" and is_builtin(self.kernel)

    def conclude(
        self,
        problem: DualProblem,
        solution: Solution,
        threads: ThreadGroup,
        classes: tuple[Any, Any] | None,
        offsets: Floats | None = None,
    ) -> BinaryFit:
        """Certify a solution, at its own offsets unless others are given, and turn it into a model."""
        beta, scores = solution.beta, solution.scores
        weights, intercept = solution.plane or (None, 0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            coef = problem.row_coefficients(beta)
            if offsets is None:
                offsets = problem.offsets(beta, problem.residuals(scores)) if weights is None else np.array([intercept])
            # An unfinished nu-classifier may have no margin to divide by.
            unit = unit if (unit := problem.unit(offsets)) > 0 else 1.0
            is_concave = self._is_indefinite(problem, solution, threads)
            mean_offset = sum(offsets.tolist()) / len(offsets)
            if len(beta) > len(coef):  # the model keeps only each row's sum, so it is judged as read back from those
                beta = problem.variables(coef)
                offsets = problem.model_offsets(beta, problem.residuals(scores), mean_offset, unit)
            otherwise = Status.STALLED if solution.status == Status.OPTIMAL else solution.status
            rounding = solution.rounding + 4 * EPSILON * float(np.abs(offsets).max())
            rounding = np.inf if solution.status == Status.STALLED else rounding / unit
            spec = CertificateSpec(self.description, self.settings.tol, is_concave, classes, otherwise, rounding)
            certificate = compute_certificate(problem, beta, scores, offsets, spec)
            if solution.status == Status.STALLED and weights is None and problem.is_boxed and scores.any():
                size = float(np.abs(coef) @ self.gram.lengths[problem.rows])
                certificate = replace(certificate, dual=certificate.dual - EPSILON * size * size)  # to stay a bound
                if not problem.row_coefficients(problem.start).any():
                    nothing = replace(solution, beta=problem.start, scores=np.zeros(len(scores)))
                    constant = self.conclude(problem, nothing, threads, classes)
                    # The multipliers have wandered off on rounding noise.
                    if certificate.primal > 2 * constant.certificate.primal:
                        return constant
            coef, intercept = coef / unit, mean_offset / unit
        if not problem.is_boxed and solution.status == Status.STALLED:
            _require_fitted_exactly(certificate)
        if not (np.isfinite(coef).all() and math.isfinite(intercept)):
            raise ValueError(NOT_FINITE)
        support = coef.nonzero()[0]
        return BinaryFit(problem.rows[support], coef[support], intercept, solution.steps, certificate, weights)

    def _is_indefinite(self, problem: DualProblem, solution: Solution, threads: ThreadGroup) -> bool:
        if is_builtin(self.kernel):
            return is_indefinite(self.kernel)
        sample = curvature_sample(problem, solution.beta)
        return (
            solution.met_negative_curvature
            or has_negative_norm(problem, solution.beta, solution.scores)
            or has_negative_curvature(self.gram.block(sample, threads)[:, : len(sample)])
        )

    def map(
        self, task: Callable[[Item, ThreadGroup], Result], items: Sequence[Item], sizes: Sequence[int]
    ) -> list[Result]:
        """Run tasks that each solve problems of the given number of rows, several at once if that pays.

        Every problem may use the whole cache, or its result would depend on the threads. So only as
        many run at once as the cache can hold.
        """
        largest, at_once = max(sizes), 1
        if self.is_sequential:
            return [task(item, self.threads) for item in items]
        if self.solver == "qp":
            require_small(largest)
        # One problem that dwarfs the rest does better with all the threads to itself.
        is_balanced = largest**2 * min(self.threads.size, len(items)) <= 1.5 * sum(size**2 for size in sizes)
        if self.gram.is_thread_safe and largest >= _FEWEST_ROWS_FOR_THREADS and is_balanced:
            wanted = cache_bytes_wanted(self.gram, largest, self.settings.cache_bytes)
            at_once = int(self.settings.cache_bytes // max(1, wanted))
        if min(at_once, self.threads.size, len(items)) <= 1:
            return self.threads.map(task, items, 1)
        takes_turns = self.gram.is_compiled and self.solver != "qp"
        with one_blas_thread():  # here, since a limit of the user's own may bar other threads from setting one
            return self.threads.map(in_turns(task) if takes_turns else task, items, at_once)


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

"""Solve and certify a batch of duals, under one fit's kernel, limits and threads.

Problems whose kernel matrix is worth storing go to the batch engine together. The others, and the few that the engine
gives up for their rounding, go one by one to the decomposition solver, which computes kernel values as it needs them.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self, TypeVar

import numpy as np

from .._core.arrays import EPSILON, Floats, Indices, Mask, joined_ranges
from .._core.certificate import Certificate, Status
from .._core.monitor import Monitor, Reporter
from .._core.threads import ThreadGroup, one_blas_thread
from .._gram.active import cache_bytes_wanted, is_costly
from .._gram.base import NOT_FINITE, Gram
from .._gram.stored import StoredGram, matrices_that_fit
from .._models.decision_function import DecisionFunction
from ..kernels._choice import FittedKernel, is_builtin, is_indefinite, is_user_function
from .certificate import (
    BatchCertificateSpec,
    Certificates,
    Names,
    compute_certificates,
    curvature_sample,
    has_negative_curvature,
    has_negative_norm,
)
from .engine import UNSOLVED, Results
from .engine_driver import EngineRun
from .general_qp import require_small, solve_as_general_qp
from .nu_margin import solve_to_margin
from .problems import DualProblem, NuClassification, NuRegression
from .solution import LARGEST_SMALL_PROBLEM, BatchSolution, Solution, SolverSettings
from .solver import solve

Item = TypeVar("Item")
Result = TypeVar("Result")

# On fewer rows, a float32 stage saves less than the Python around it costs.
_MOST_ROWS_WITHOUT_FLOAT32 = 1024
# A matrix of more rows is slow to read, and is shared by all of a model's pairs only if its values are costly.
_MOST_ROWS_OF_CHEAP_MATRIX = 2048
# Smaller problems spend their time in Python, where threads only get in each other's way.
_FEWEST_ROWS_FOR_THREADS = 256
_OPTIMAL, _STALLED = Status.OPTIMAL.code, Status.STALLED.code


@dataclass(frozen=True)
class BatchFit:
    """Each problem's model."""

    coef: Floats  # for each of the batch's rows
    scores: Floats  # of those rows, without the intercepts
    intercepts: Floats
    steps: Indices
    certificates: Certificates
    weights: dict[int, Floats]  # a linear kernel's w, for the problems whose `coef` does not give it


def no_names(problem: int) -> None:
    """The classes of a problem that has none."""


@dataclass(frozen=True)
class FitContext:
    """What all the problems of one fit share. `LinearKernelContext` overrides the steps that can use w."""

    # The engine takes problems of up to this many rows, where their matrix is stored anyway.
    largest_stored_problem: ClassVar[int] = 8192

    gram: Gram
    row_count: int
    settings: SolverSettings
    monitor: Monitor
    threads: ThreadGroup
    description: str
    kernel: FittedKernel
    solver: str = "auto"
    stored: StoredGram | None = None  # the matrix of all the rows that take part, if it is held
    # A search has already divided the threads and the cache between its folds.
    is_sequential: bool = False

    def with_stored_matrix(self, rows: Indices, largest_problem: int, reuses: bool = False) -> Self:
        """With the matrix of these rows held, if that pays. It pays sooner if the caller `reuses` it."""
        if isinstance(self.gram, StoredGram):
            return replace(self, stored=self.gram)
        fits = matrices_that_fit(len(rows), self.settings.cache_bytes) > 0
        # Each call of a user's function has a price, so a few large blocks beat the many that a solver would ask for.
        most_rows = self.largest_stored_problem if fits and is_user_function(self.kernel) else LARGEST_SMALL_PROBLEM
        if self.solver == "qp" or largest_problem > most_rows:
            return self
        is_worth_sharing = reuses or is_costly(self.gram) or len(rows) <= _MOST_ROWS_OF_CHEAP_MATRIX
        if len(rows) > largest_problem and not (is_worth_sharing and fits):
            return self
        return replace(self, stored=StoredGram.of(self.gram, rows, self.row_count, self.threads))

    @property
    def _quickest_gram(self) -> Gram:
        return self.stored if self.stored is not None and is_costly(self.gram) else self.gram

    def fit(self, batch: DualProblem, guess: Floats | None, names: Names, blocks: Indices | None = None) -> BatchFit:
        """The arguments are those of `solve`."""
        [solution] = self.solve(batch, guess, names, blocks)
        if isinstance(batch, NuRegression) and (fit := self._refit_at_zero_epsilon(batch, solution)):
            return fit
        return self.certified_fit(batch, solution, names)

    def _refit_at_zero_epsilon(self, problem: NuRegression, first: BatchSolution) -> BatchFit | None:
        """Solve a nu-regression again at epsilon = 0, if its tube has closed.

        Both of a row's variables are then far from zero, and their sum, which is the model, has lost its digits.
        """
        if (
            first.status not in (Status.OPTIMAL, Status.STALLED)
            or not (first.beta.reshape(2, -1) != 0).all(axis=0).any()
        ):
            return None
        closed, steps = problem.at_zero_epsilon(), int(first.steps[0])
        later = replace(self, settings=self.settings.after(steps))
        [second] = later.solve(closed, problem.row_coefficients(first.beta), no_names, steps_before=steps)
        if not problem.admits(closed.row_coefficients(second.beta)):
            return None
        return self.certified_fit(closed, replace(second, steps=steps + second.steps), no_names)

    def solve(
        self,
        batch: DualProblem,
        guess: Floats | None,
        names: Names | None,
        blocks: Indices | None = None,
        factors: Sequence[float] = (1.0,),
        steps_before: int = 0,
    ) -> list[BatchSolution]:
        """The solutions at each of some rising `factors` on C.

        `guess` is another model's coefficients on the batch's rows. Without `names` for the problems' classes, the
        monitor's listeners do not hear of them. Problems with the same number in `blocks` share a kernel matrix.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            start = batch.start if guess is None else batch.nearest_feasible(batch.variables(guess))
        results = Results.allocate(batch, start, len(factors))
        largest = self._largest_small(batch, blocks)
        context = replace(self, settings=replace(self.settings, largest_small_problem=largest))
        if self.solver == "qp":
            require_small(int(batch.row_counts.max()))
        elif (limit := self._engine_limit(batch)) is not None:
            run = EngineRun(
                batch, results, np.array(factors), self.settings.tol, *limit, self.monitor, names, steps_before
            )
            context._run_engine(run, batch, blocks)
        path = [BatchSolution(*lines) for lines in zip(*results, strict=True)]

        def finish(k: int, threads: ThreadGroup) -> None:
            reporter = Reporter(self.monitor, names and names(k), names is None, steps_before)
            own_guess = None if guess is None else start[batch.places(k, k + 1)[1]].copy()
            with np.errstate(over="ignore", invalid="ignore"):
                context._finish_path(batch, k, path, factors, own_guess, reporter, threads)

        # The engine leaves a path at the first level that it cannot solve, so the last level shows them all.
        unsolved = (results.statuses[-1] == UNSOLVED).nonzero()[0]
        if len(unsolved):
            self.map(finish, unsolved.tolist(), batch.row_counts[unsolved].tolist())
        return path

    def _largest_small(self, batch: DualProblem, blocks: Indices | None) -> int:
        """A matrix that serves one pair of large classes is quicker in float32, which the engine does not have."""
        is_pairs = self.stored is None and batch.count > 1 and blocks is not None
        if is_pairs and self.gram.in_float32() is not None:
            return min(LARGEST_SMALL_PROBLEM, _MOST_ROWS_WITHOUT_FLOAT32)
        return LARGEST_SMALL_PROBLEM

    def _engine_limit(self, batch: DualProblem) -> tuple[int, int] | None:
        """The most steps that the engine may take on a problem, and the status that it then has; None for no engine."""
        return sys.maxsize if self.settings.max_iter < 0 else self.settings.max_iter, Status.MAX_ITER.code

    def _run_engine(self, run: EngineRun, batch: DualProblem, blocks: Indices | None) -> None:
        if self.stored is not None:
            run.on(self.stored, (batch.row_counts <= self.largest_stored_problem).nonzero()[0], self.threads)
            return
        small = np.flatnonzero(batch.row_counts <= self.settings.largest_small_problem)
        if not len(small):
            return
        labels = small if blocks is None else blocks[small]
        order = np.argsort(labels, kind="stable")

        def solve_together(problems: Indices, threads: ThreadGroup) -> None:
            places = joined_ranges(batch.row_bounds[problems], batch.row_counts[problems])
            if run.ends_at_zero(problems, places):
                return
            rows = batch.rows[places]
            # In the order in which they first appear, so that each class stays together.
            rows = rows[np.sort(np.unique(rows, return_index=True)[1])]
            run.on(StoredGram.of(self.gram, rows, self.row_count, threads), problems, threads)

        parts = np.split(small[order], np.flatnonzero(np.diff(labels[order])) + 1)
        fitting = matrices_that_fit(LARGEST_SMALL_PROBLEM, self.settings.cache_bytes)
        self.threads.map(solve_together, parts, fitting if self.gram.is_thread_safe else 1)

    def _finish_path(
        self,
        batch: DualProblem,
        k: int,
        path: list[BatchSolution],
        factors: Sequence[float],
        guess: Floats | None,
        reporter: Reporter,
        threads: ThreadGroup,
    ) -> None:
        """Solve problem k alone, at each level that the engine has not solved."""
        base, variables = batch.part(k, k + 1), batch.places(k, k + 1)[1]
        last: Solution | None = None
        for level, (solution, factor) in enumerate(zip(path, factors, strict=True)):
            if solution.statuses[k] != UNSOLVED:
                continue
            if level:
                guess = path[level - 1].beta[variables]
                is_bound = np.abs(guess) >= (1 - 1e-12) * factors[level - 1] * (base.upper - base.lower)
                # A bound that nothing reaches can rise without changing the optimum, and the two models must then tie.
                if last is not None and last.status == Status.OPTIMAL and not is_bound.any():
                    solution.put(batch, k, replace(last, steps=0))
                    continue
                # Multipliers at their bound tend to stay there as it rises, while the free ones barely move.
                guess = np.where(is_bound & np.isfinite(factor), guess * (factor / factors[level - 1]), guess)
            steps = int(solution.steps[k])
            if steps and self._resumes_engine(base):
                guess = solution.beta[variables]
            later = replace(self, settings=self.settings.after(steps))
            last = later._solve_alone(base.with_bounds_times(factor), guess, reporter.after(steps), threads)
            is_concave = last.met_negative_curvature or bool(solution.met_negative_curvature[k])
            solution.put(batch, k, replace(last, steps=steps + last.steps, met_negative_curvature=is_concave))

    def _resumes_engine(self, problem: DualProblem) -> bool:
        return True

    def _solve_alone(
        self, problem: DualProblem, guess: Floats | None, reporter: Reporter, threads: ThreadGroup
    ) -> Solution:
        if self.solver == "qp":
            return solve_as_general_qp(problem, self.gram, self.settings, reporter, threads)
        solver = solve_to_margin if isinstance(problem, NuClassification) else solve
        return solver(problem, self._quickest_gram, self.settings, reporter, threads, guess)

    def sums(self, rows: Indices, support: Indices, coef: Floats, planes: list[tuple[Floats, float] | None]) -> Floats:
        """sums[level, row], for some training rows and one problem's coef[level, support vector] and planes."""
        sums = np.zeros((len(coef), len(rows)))
        self._quickest_gram.add(rows, support, coef, sums, self.threads)
        return sums

    def intercept_shift(self, decision_function: DecisionFunction) -> Floats | float:
        """What the intercepts lose when the model moves from the solver's origin to that of the rows as given."""
        return 0.0

    def certified_fit(
        self, batch: DualProblem, solution: BatchSolution, names: Names, offsets: Floats | None = None
    ) -> BatchFit:
        """Certify a solution, at its own offsets unless others are given, and turn it into models."""
        with np.errstate(over="ignore", invalid="ignore"):
            fit = self._certified(batch, solution, names, offsets)
            if (is_stalled := solution.statuses == _STALLED).any():
                if batch.is_boxed:
                    fit = self._after_stalling(batch, solution, fit, is_stalled)
                else:
                    for k in np.flatnonzero(is_stalled).tolist():
                        _require_fitted_exactly(fit.certificates[k])
        if not (np.isfinite(fit.coef).all() and np.isfinite(fit.intercepts).all()):
            raise ValueError(NOT_FINITE)
        return fit

    def _certified(self, batch: DualProblem, solution: BatchSolution, names: Names, offsets: Floats | None) -> BatchFit:
        beta, scores, coef = solution.beta, solution.scores, batch.row_coefficients(solution.beta)
        offsets = solution.offsets(batch) if offsets is None else offsets
        units, intercepts = units_and_intercepts(batch, offsets)
        is_concave = self._is_indefinite(batch, solution, coef)
        if len(beta) > len(coef):  # the model keeps only each row's sum, so it is certified as read back from those
            beta = batch.variables(coef)
            offsets = batch.model_offsets(beta, batch.residuals(scores), intercepts, units)
        largest_offsets = np.abs(offsets).reshape(batch.count, -1).max(axis=1)
        rounding = np.where(
            solution.statuses == _STALLED, np.inf, (solution.rounding + 4 * EPSILON * largest_offsets) / units
        )
        otherwise = np.maximum(solution.statuses, _STALLED)  # only rounding keeps a solved problem from passing
        spec = BatchCertificateSpec(self.description, self.settings.tol, is_concave, names, otherwise, rounding)
        certificates = compute_certificates(batch, beta, scores, offsets, spec)
        weights = {k: plane[0] for k, plane in solution.planes.items()}
        row_units = units.repeat(batch.row_counts)
        return BatchFit(coef / row_units, scores / row_units, intercepts, solution.steps, certificates, weights)

    def _after_stalling(self, batch: DualProblem, solution: BatchSolution, fit: BatchFit, is_stalled: Mask) -> BatchFit:
        """Keep the dual objective a true bound, and give up multipliers that have only followed rounding errors."""
        is_stalled[list(solution.planes)] = False
        terms = np.abs(batch.row_coefficients(solution.beta)) * self._quickest_gram.lengths[batch.rows]
        fit.certificates.dual[is_stalled] -= (
            EPSILON * np.square(np.add.reduceat(terms, batch.row_bounds[:-1]))[is_stalled]
        )
        if batch.row_coefficients(batch.start).any():
            return fit
        constant = replace(solution, beta=batch.start, scores=np.zeros(len(batch.rows)), solved_alone={})
        names = fit.certificates.names
        is_worse = is_stalled & (
            fit.certificates.primal > 2 * self._certified(batch, constant, names, None).certificates.primal
        )
        if not is_worse.any():
            return fit
        beta = np.where(is_worse.repeat(np.diff(batch.variable_bounds)), batch.start, solution.beta)
        scores = np.where(is_worse.repeat(batch.row_counts), 0.0, solution.scores)
        return self.certified_fit(batch, replace(solution, beta=beta, scores=scores), names)

    def _is_indefinite(self, batch: DualProblem, solution: BatchSolution, coef: Floats) -> Mask | bool:
        if is_builtin(self.kernel):
            return is_indefinite(self.kernel)
        sample = curvature_sample(batch.rows[coef != 0], batch.rows)
        if has_negative_curvature(self._quickest_gram.block(sample, self.threads)[:, : len(sample)]):
            return True
        return solution.met_negative_curvature | has_negative_norm(batch, solution.beta, solution.scores)

    def map(
        self, task: Callable[[Item, ThreadGroup], Result], items: Sequence[Item], sizes: Sequence[int]
    ) -> list[Result]:
        """Run tasks that each solve large problems of the given number of rows, several at once if that pays.

        Every problem may use the whole cache, or its result would depend on the threads. So only as
        many run at once as the cache can hold.
        """
        gram, largest = self._quickest_gram, max(sizes)
        # One problem that dwarfs the rest does better with all the threads to itself.
        is_balanced = largest**2 * min(self.threads.size, len(items)) <= 1.5 * sum(size**2 for size in sizes)
        if (
            self.is_sequential
            or len(items) == 1
            or not (gram.is_thread_safe and largest >= _FEWEST_ROWS_FOR_THREADS and is_balanced)
        ):
            return self.threads.map(task, items, 1)
        wanted = cache_bytes_wanted(gram, largest, self.settings.cache_bytes)
        with one_blas_thread():  # here, since a limit of the user's own may bar other threads from setting one
            return self.threads.map(task, items, int(self.settings.cache_bytes // max(1, wanted)))


def units_and_intercepts(batch: DualProblem, offsets: Floats) -> tuple[Floats, Floats]:
    """What each problem's coefficients are divided by, and its model's intercept."""
    units = batch.units(offsets)
    if batch.groups_each == 1:
        return units, offsets
    units[~(units > 0)] = 1.0  # an unfinished nu-classifier may have no margin to divide by
    return units, offsets.reshape(batch.count, -1).sum(axis=1) / batch.groups_each / units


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

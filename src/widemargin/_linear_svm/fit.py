"""Train a linear estimator: solve its binary or regression tasks in batches on one design, and gather the results."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np

from .._core.arrays import Array, Floats, Matrix, spans
from .._core.certificate import Certificate, CertificateSpec, Status, combine
from .._core.monitor import Monitor, Reporter
from .._core.threads import ThreadGroup, one_blas_thread
from .._gram.base import NOT_FINITE
from .._gram.design import MatrixDesign
from .._gram.layout import arrange
from .intercept import InterceptLoss, adds_mistakes, may_err_too_much, measure_intercept_losses
from .problem import BinaryTask, LinearGoal, LinearProblem, LinearSolution, Task, pose_batch
from .solver import MatrixSolver

# Smaller problems spend their time in Python, where threads only get in each other's way.
_FEWEST_ENTRIES_FOR_THREADS = 10_000
# A batch's arrays, of a number for each problem and row, should stay in the processor's cache.
_CELLS_PER_BATCH = 2**14
# Threads take whole batches, so a batch's problems times the entries of X are limited too.
_ENTRIES_PER_BATCH = 2**17


@dataclass(frozen=True)
class LinearFitContext:
    goal: LinearGoal
    monitor: Monitor
    threads: ThreadGroup
    description: str
    reporter: type[Reporter] = Reporter

    def spec(self, classes: tuple[Any, Any] | None = None) -> CertificateSpec:
        return CertificateSpec(self.description, self.goal.gap, False, classes)


@dataclass(frozen=True)
class Hyperplanes:
    """A linear model and its dual point, with a row for each decision."""

    w: Floats
    b: Floats
    beta: Floats  # [decision, row]

    def guess(self, decision: int, rows: Array) -> LinearSolution:
        return LinearSolution(self.w[decision], float(self.b[decision]), self.beta[decision, rows], Status.STALLED, 0)


@dataclass(frozen=True)
class LinearFit:
    planes: Hyperplanes
    steps: int
    certificate: Certificate
    intercept_loss: InterceptLoss | None

    def __post_init__(self) -> None:
        if not (np.isfinite(self.planes.w).all() and np.isfinite(self.planes.b).all()):
            raise ValueError(NOT_FINITE)

    @classmethod
    def of(
        cls,
        solutions: Sequence[LinearSolution],
        beta: Floats,
        certificates: Sequence[Certificate],
        loss: InterceptLoss | None,
    ) -> Self:
        w, b = np.array([found.w for found in solutions]), np.array([found.b for found in solutions], np.float64)
        return cls(Hyperplanes(w, b, beta), max(found.steps for found in solutions), combine(certificates), loss)


def train_decisions(
    context: LinearFitContext, tasks: Sequence[Task], X: Matrix, y: Array, weights: Floats, previous: Hyperplanes | None
) -> LinearFit:
    """`y` holds labels or targets. Rows of weight zero take no part."""
    rows = weights.nonzero()[0]
    X = arrange(X if len(rows) == len(weights) else X[rows])
    shared, beta = MatrixDesign(X), np.zeros((len(tasks), len(weights)))
    y, weights = y[rows], weights[rows]

    def pose(part: slice, threads: ThreadGroup) -> tuple[MatrixSolver, LinearProblem, Array]:
        """The solver and the problems of these tasks, and the rows that take part in them."""
        batch, design, own = pose_batch(tasks[part], y, weights), shared, rows
        if not batch.penalties.all():
            kept = np.flatnonzero(batch.penalties.any(axis=0))
            batch, design, own = pose_batch(tasks[part], y[kept], weights[kept]), MatrixDesign(X[kept]), rows[kept]
        return MatrixSolver(design, tasks[0].objective.penalty, threads), batch, own

    @np.errstate(all="ignore")
    def train(part: slice, threads: ThreadGroup) -> list[tuple[LinearSolution, Certificate]]:
        solver, batch, own = pose(part, threads)
        guesses = None if previous is None else [previous.guess(k, own) for k in range(len(tasks))[part]]
        reporters = [context.reporter(context.monitor, task.classes) for task in tasks[part]]
        found = solver.solve(batch, context.goal, reporters, guesses)
        own_scores, own_beta = solver.scores(found), np.array([solution.beta for solution in found])
        beta[part, own if len(own) < beta.shape[1] else slice(None)] = own_beta
        scores[part] = own_scores if solver.design is shared else score(found)
        specs = [context.spec(task.classes) for task in tasks[part]]
        return list(zip(found, solver.certify(batch, found, own_scores, own_beta, specs), strict=True))

    @np.errstate(all="ignore")
    def measure(part: slice, threads: ThreadGroup) -> list[InterceptLoss | None]:
        solver, batch, _ = pose(part, threads)
        own_scores = scores[part] if solver.design is shared else solver.scores(solutions[part])
        return measure_intercept_losses(solver, batch, solutions[part], own_scores, certificates[part], context.monitor)

    def intercept_loss() -> InterceptLoss | None:
        if not 0 < tasks[0].objective.bias_squared < np.inf:
            return None
        if not isinstance(tasks[0], BinaryTask):
            return measure(parts[0], context.threads)[0]
        # A classifier is warned of only if the model as a whole makes clearly more mistakes.
        counted = tasks[0].problem(y, weights).penalties if len(tasks) == 1 else weights
        if not may_err_too_much(scores, y, counted):
            return None
        losses = list(chain(*context.threads.map(measure, parts, at_once)))
        if not any(losses):
            return None
        free_models = [(loss and loss.free_model) or found for found, loss in zip(solutions, losses, strict=True)]
        return next(filter(None, losses)) if adds_mistakes(scores, score(free_models), y, counted) else None

    scores, score = np.empty((len(tasks), len(rows))), MatrixSolver(shared, "l2", context.threads).scores
    parts = _batches(tasks, shared)
    at_once = len(parts) if shared.entries >= _FEWEST_ENTRIES_FOR_THREADS else 1
    with one_blas_thread():
        solutions, certificates = zip(*chain(*context.threads.map(train, parts, at_once)), strict=True)
        return LinearFit.of(solutions, beta, certificates, intercept_loss())


def _batches(tasks: Sequence[Task], design: MatrixDesign) -> list[slice]:
    """They depend on the data alone, so that the number of threads never changes a result."""
    if any(isinstance(task, BinaryTask) and task.factors is not None and not task.factors.all() for task in tasks):
        # A class of weight zero leaves its rows out of one problem, which then needs a design of its own.
        return spans(len(tasks), 1)
    size = min(_CELLS_PER_BATCH // max(design.X.shape), _ENTRIES_PER_BATCH // max(1, design.entries))
    return spans(len(tasks), max(1, size))

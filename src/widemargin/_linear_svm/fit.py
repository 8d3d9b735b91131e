"""Train a linear estimator: solve each binary or regression task on one shared design, and gather the results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._core.arrays import Array, Floats, Matrix
from .._core.certificate import Certificate, CertificateSpec, Status, combine
from .._core.monitor import Monitor, Reporter
from .._core.threads import ThreadGroup, one_blas_thread
from .._gram.base import NOT_FINITE
from .._gram.design import MatrixDesign
from .._gram.layout import arrange
from .intercept import InterceptLoss, adds_mistakes, may_err_too_much, measure_intercept_loss
from .problem import BinaryTask, LinearGoal, LinearProblem, LinearSolution, Task
from .solver import MatrixSolver

# Smaller problems spend their time in Python, where threads only get in each other's way.
_FEWEST_ENTRIES_FOR_THREADS = 10_000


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

    def pose(task: Task, threads: ThreadGroup) -> tuple[MatrixSolver, LinearProblem, Array]:
        """The task's solver and problem, and the rows that take part in it."""
        problem, design, own = task.problem(y, weights), shared, rows
        if np.count_nonzero(problem.penalties) < len(rows):
            kept = np.flatnonzero(problem.penalties)
            problem, design, own = task.problem(y[kept], weights[kept]), MatrixDesign(X[kept]), rows[kept]
        return MatrixSolver(design, task.objective.penalty, threads), problem, own

    @np.errstate(all="ignore")
    def train(decision: int, threads: ThreadGroup) -> tuple[LinearSolution, Certificate]:
        task = tasks[decision]
        solver, problem, own = pose(task, threads)
        guess = None if previous is None else previous.guess(decision, own)
        found = solver.solve(problem, context.goal, context.reporter(context.monitor, task.classes), guess)
        own_scores = solver.scores(found)
        beta[decision, own] = found.beta
        scores[decision] = own_scores if solver.design is shared else score(found)
        return found, solver.certify(problem, found, own_scores, context.spec(task.classes))

    @np.errstate(all="ignore")
    def measure(decision: int, threads: ThreadGroup) -> InterceptLoss | None:
        solver, problem, _ = pose(tasks[decision], threads)
        return measure_intercept_loss(solver, problem, solutions[decision], certificates[decision], context.monitor)

    def intercept_loss() -> InterceptLoss | None:
        if not 0 < tasks[0].objective.bias_squared < np.inf:
            return None
        if not isinstance(tasks[0], BinaryTask):
            return measure(0, context.threads)
        # A classifier is warned of only if the model as a whole makes clearly more mistakes.
        counted = tasks[0].problem(y, weights).penalties if len(tasks) == 1 else weights
        if not may_err_too_much(scores, y, counted):
            return None
        losses = context.threads.map(measure, range(len(tasks)), at_once)
        free_models = [(loss and loss.free_model) or found for found, loss in zip(solutions, losses, strict=True)]
        free_scores = np.array([score(found) for found in free_models])
        return next(filter(None, losses), None) if adds_mistakes(scores, free_scores, y, counted) else None

    scores, score = np.empty((len(tasks), len(rows))), MatrixSolver(shared, "l2", context.threads).scores
    at_once = len(tasks) if shared.entries >= _FEWEST_ENTRIES_FOR_THREADS else 1
    with one_blas_thread():
        solutions, certificates = zip(*context.threads.map(train, range(len(tasks)), at_once), strict=True)
        return LinearFit.of(solutions, beta, certificates, intercept_loss())

"""Train a linear estimator: solve each binary or regression task on one shared design, and gather the results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._core.arrays import Array, Floats, Matrix
from .._core.certificate import Certificate, CertificateSpec, Status, combine
from .._core.monitor import Monitor, Reporter
from .._core.threads import ThreadGroup, one_blas_thread
from .._gram.base import NOT_FINITE
from .._gram.design import MatrixDesign
from .._gram.layout import arrange
from .intercept import InterceptLoss, adds_mistakes, measure_intercept_loss
from .problem import BinaryTask, LinearGoal, LinearSolution, Task
from .solver import MatrixSolver

# Smaller problems spend their time in Python, where threads only get in each other's way.
_FEWEST_ENTRIES_FOR_THREADS = 50_000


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
        cls, solutions: Sequence[LinearSolution], certificates: Sequence[Certificate], loss: InterceptLoss | None
    ) -> Self:
        w, b, beta = map(np.array, zip(*((found.w, float(found.b), found.beta) for found in solutions), strict=True))
        return cls(Hyperplanes(w, b, beta), max(found.steps for found in solutions), combine(certificates), loss)


def train_decisions(
    context: LinearFitContext, tasks: Sequence[Task], X: Matrix, y: Array, weights: Floats, previous: Hyperplanes | None
) -> LinearFit:
    """`y` holds labels or targets. Rows of weight zero take no part."""
    rows = np.flatnonzero(weights)
    X = arrange(X if len(rows) == len(weights) else X[rows])
    shared, beta = MatrixDesign(X), np.zeros((len(tasks), len(weights)))
    y, weights = y[rows], weights[rows]

    def train(decision: int, threads: ThreadGroup) -> tuple[LinearSolution, Certificate, InterceptLoss | None]:
        task, design, own = tasks[decision], shared, rows
        with np.errstate(all="ignore"):
            problem = task.problem(y, weights)
            if not problem.penalties.all():
                kept = np.flatnonzero(problem.penalties)
                problem, design, own = task.problem(y[kept], weights[kept]), MatrixDesign(X[kept]), rows[kept]
            solver = MatrixSolver(design, task.objective.penalty, threads)
            guess = None if previous is None else previous.guess(decision, own)
            found = solver.solve(problem, context.goal, context.reporter(context.monitor, task.classes), guess)
            scores = solver.scores(found)
            certificate = solver.certify(problem, found, scores, context.spec(task.classes))
            intercept_loss = measure_intercept_loss(solver, problem, found, scores, certificate, context.monitor)
        beta[decision, own] = found.beta
        return replace(found, beta=beta[decision]), certificate, intercept_loss

    with one_blas_thread():
        at_once = len(tasks) if shared.entries >= _FEWEST_ENTRIES_FOR_THREADS else 1
        solutions, certificates, losses = zip(*context.threads.map(train, range(len(tasks)), at_once), strict=True)
        intercept_loss = next(filter(None, losses), None)
        # A classifier is warned of only if the model as a whole makes clearly more mistakes.
        if intercept_loss is not None and isinstance(tasks[0], BinaryTask):
            score = MatrixSolver(shared, tasks[0].objective.penalty, context.threads).scores
            free_models = [loss.free_model if loss else found for found, loss in zip(solutions, losses, strict=True)]
            scores, free_scores = (np.array([score(found) for found in model]) for model in (solutions, free_models))
            counted = tasks[0].problem(y, weights).penalties if len(tasks) == 1 else weights
            intercept_loss = intercept_loss if adds_mistakes(scores, free_scores, y, counted) else None
    return LinearFit.of(solutions, certificates, intercept_loss)

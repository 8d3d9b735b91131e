"""Train a linear estimator: run its tasks on one shared design, and gather their planes into a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Array, Floats, Matrix
from .._core.certificate import Certificate, CertificateSpec, Status, combine
from .._core.monitor import Monitor, Reporter
from .._core.threads import ThreadGroup, one_blas_thread
from .._gram.base import NOT_FINITE
from .._gram.design import MatrixDesign
from .._gram.layout import arrange
from .intercept import Harm, adds_mistakes, intercept_harm
from .problem import LinearGoal, LinearSolution, Separation, Task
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


@dataclass(frozen=True)
class Planes:
    """A linear model and its dual point, with a line for each decision."""

    w: Floats
    b: Floats
    beta: Floats  # [decision, row]

    def guess(self, decision: int, rows: Array) -> LinearSolution:
        return LinearSolution(self.w[decision], float(self.b[decision]), self.beta[decision, rows], Status.STALLED, 0)


@dataclass(frozen=True)
class LinearFit:
    planes: Planes
    steps: int
    certificate: Certificate
    harm: Harm | None

    def __post_init__(self) -> None:
        if not (np.isfinite(self.planes.w).all() and np.isfinite(self.planes.b).all()):
            raise ValueError(NOT_FINITE)


def train_decisions(
    context: LinearFitContext, tasks: Sequence[Task], X: Matrix, y: Array, weights: Floats, previous: Planes | None
) -> LinearFit:
    """`y` holds labels or targets. Rows of weight zero take no part."""
    rows = np.flatnonzero(weights)
    X = arrange(X if len(rows) == len(weights) else X[rows])
    shared, beta = MatrixDesign(X), np.zeros((len(tasks), len(weights)))
    y, weights = y[rows], weights[rows]

    def train(decision: int, threads: ThreadGroup) -> tuple[LinearSolution, Certificate, Harm | None]:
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
            spec = CertificateSpec(context.description, context.goal.gap, False, task.classes)
            certificate = solver.judge(problem, found, scores, spec)
            harm = intercept_harm(solver, problem, found, scores, certificate, context.monitor)
        beta[decision, own] = found.beta
        return replace(found, beta=beta[decision]), certificate, harm

    with one_blas_thread():
        at_once = len(tasks) if shared.entries >= _FEWEST_ENTRIES_FOR_THREADS else 1
        solutions, certificates, harms = zip(*context.threads.map(train, range(len(tasks)), at_once), strict=True)
        harm = next(filter(None, harms), None)
        if harm is not None and isinstance(tasks[0], Separation):
            score = MatrixSolver(shared, tasks[0].objective.penalty, context.threads).scores
            mended = [found if own is None else own.rival for found, own in zip(solutions, harms, strict=True)]
            scores, mended_scores = (np.array([score(found) for found in model]) for model in (solutions, mended))
            counted = tasks[0].problem(y, weights).penalties if len(tasks) == 1 else weights
            harm = harm if adds_mistakes(scores, mended_scores, y, counted) else None
    planes = Planes(np.array([found.w for found in solutions]), np.array([float(found.b) for found in solutions]), beta)
    return LinearFit(planes, max(found.steps for found in solutions), combine(certificates), harm)

"""Solve the problem in `_linear_svm.crammer_singer.problem`.

Dual coordinate descent comes first: a pass sets each row's transfers to their best values, by a projection on the
simplex, and rows that are clear of a tie sit out until the others have converged. Free intercepts are given a spring,
as in `linear_descent`. Where it crawls, the Newton steps of `crammer_singer_newton` go on from where it stopped.
Two classes go to the hinge loss's solver.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._core.arrays import Floats
from ..._core.certificate import Status
from ..._core.monitor import Reporter
from ..._core.threads import ThreadGroup
from ..._gram.design import MatrixDesign
from ..l1 import design_for
from ..problem import LinearGoal, LinearSolution, linear_classification
from ..solver import solve_linear
from .newton import MulticlassNewton
from .problem import CrammerSingerProblem, balanced_classes, crammer_singer_objectives
from .simplex import row_pass

_SPRING = 0.05
_FEWEST_PASSES, _MOST_PASSES = 10, 600


@dataclass(frozen=True)
class MulticlassSolution:
    w: Floats  # [class, feature]
    b: Floats
    beta: Floats  # [row, class]: a feasible dual point
    status: Status  # as in `Solution`
    steps: int  # Newton steps, and visits to rows over the number of rows


def solve_crammer_singer(
    problem: CrammerSingerProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: MulticlassSolution | None = None,
) -> MulticlassSolution:
    """Call it with BLAS held to one thread."""
    if problem.class_count == 2:
        return _solve_two_classes(problem, design, goal, reporter, threads, guess)
    design = design_for(problem.reach, design)
    # The last column is the intercepts.
    weights = np.zeros((problem.class_count, len(design.centre) + 1))
    if guess is None:
        transfers = np.zeros(problem.floors.shape)
        status, steps = _descend_rows(problem, design, goal, reporter, threads, transfers, weights)
    else:
        transfers, status, steps = problem.transfers(guess.beta), Status.STALLED, 0
        transfers /= np.maximum(-transfers.min(axis=1, keepdims=True), 1.0)
        weights[:, :-1], weights[:, -1] = guess.w, guess.b + guess.w @ design.centre if problem.reach else 0.0
    if status == Status.STALLED:
        newton = MulticlassNewton(problem, design, transfers, weights, threads)
        status, steps = newton.run(goal, reporter, steps)
        transfers, weights = newton.transfers, newton.model
    w, beta = weights[:, :-1].copy(), balanced_classes(problem, problem.coefficients(transfers))
    return MulticlassSolution(w, weights[:, -1] - w @ design.centre, beta, status, steps)


class _Halving(Reporter):
    def report(self, steps: int, violation: float, objectives: Callable[[], tuple[float, float]]) -> None:
        def halves() -> tuple[float, float]:
            primal, dual = objectives()
            return primal / 2, dual / 2

        super().report(steps, violation, halves)


def _solve_two_classes(
    problem: CrammerSingerProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: MulticlassSolution | None,
) -> MulticlassSolution:
    """As the hinge-loss problem in the difference of the two classes' scores."""
    hinge = linear_classification(2.0 * problem.labels - 1, 2 * problem.penalties, "linear", problem.reach)
    start = None
    if guess is not None:
        start = LinearSolution(2 * guess.w[1], 2 * float(guess.b[1]), 2 * guess.beta[:, 1], guess.status, 0)
    found = solve_linear(hinge, design, goal, _Halving(**vars(reporter)), threads, start)
    halves = np.array([-0.5, 0.5])
    w, b, beta = np.outer(halves, found.w), halves * found.b, np.outer(found.beta, halves)
    return MulticlassSolution(w, b, beta, found.status, found.steps)


def _descend_rows(
    problem: CrammerSingerProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    reporter: Reporter,
    threads: ThreadGroup,
    transfers: Floats,
    weights: Floats,
) -> tuple[Status, int]:
    """Move `transfers` and `weights`, and return the status and the steps. "stalled" means that it crawled."""
    is_free, count = problem.reach == np.inf, len(transfers)
    reach = _SPRING * (design.mean_squared_length or 1.0) if is_free else problem.reach
    terms = (*design.flat, design.lengths, problem.labels, problem.penalties, reach)
    random, everyone, scratch = np.random.default_rng(0), np.arange(count), np.empty((1, problem.class_count))
    order, clearance, visits, aim, rest = everyone, np.inf, 0, 0.1, np.zeros(problem.class_count)
    measure, most_steps = (
        partial(_objectives, problem, design, transfers, weights),
        _passes_worth_trying(design, weights.size),
    )
    while True:
        threads.check()
        steps = -(-visits // count)
        if status := Status.MAX_ITER if 0 <= goal.max_iter <= steps else reporter.monitor.reason_to_stop():
            return status, steps
        if steps >= most_steps:
            return Status.STALLED, steps
        order, visits = random.permutation(order), visits + max(len(order), min(count, 100))
        kept, worst = row_pass(*terms, clearance, order, transfers, weights, scratch)
        if is_free:
            stretch, rest = weights[:, -1] - rest, weights[:, -1].copy()
            weights[:, -1] += stretch
            worst = max(worst, float(np.abs(stretch).max()))
        if -(-visits // count) > steps:
            reporter.report(steps + 1, worst, measure)
        if worst > aim:
            order, clearance = order[:kept], worst
            continue
        if len(order) == count:
            if worst <= goal.violation:
                primal, dual = measure()
                if primal - dual <= goal.gap * primal < np.inf:
                    return Status.OPTIMAL, steps + 1
            aim = max(worst / 10, min(0.7 * goal.violation, worst / 3))
        order, clearance = everyone, worst


def _passes_worth_trying(design: MatrixDesign, unknowns: int) -> int:
    """As many as take about the time of the Newton steps' factorisations."""
    return int(np.clip(unknowns**2 * len(design.centre) / max(1, design.entries) / 3, _FEWEST_PASSES, _MOST_PASSES))


def _objectives(
    problem: CrammerSingerProblem, design: MatrixDesign, transfers: Floats, weights: Floats
) -> tuple[float, float]:
    w, b, beta = weights[:, :-1], weights[:, -1], balanced_classes(problem, problem.coefficients(transfers))
    return crammer_singer_objectives(problem, w, b, design.X @ w.T + b, beta, beta.T @ design.X)

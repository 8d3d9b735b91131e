"""Solve the problem in `problem.py`.

Dual coordinate descent comes first: a pass sets each row's alphas to their best values, by a projection on the
simplex, and rows that are far from a tie are shrunk away until the others have converged. Free intercepts are
treated as in `coordinate_descent.py`. If it exhausts its budget, the Newton steps of `newton.py` go on from where
it stopped.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._core.arrays import Floats
from ..._core.certificate import Status
from ..._core.monitor import Reporter
from ..._core.threads import ThreadGroup
from ..._gram.design import MatrixDesign
from ..coordinate_descent import FREE_INTERCEPT_STEP
from ..l1 import design_for
from ..problem import LinearGoal
from .newton import MulticlassNewton
from .problem import CrammerSingerProblem, balanced_classes, crammer_singer_objectives
from .simplex import row_pass

_FEWEST_PASSES, _MOST_PASSES = 10, 600


@dataclass(frozen=True)
class MulticlassSolution:
    w: Floats  # [class, feature]
    b: Floats
    beta: Floats  # [row, class]: a feasible dual point
    status: Status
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
    design = design_for(problem.bias_squared, design)
    # The last column is the intercepts.
    weights = np.zeros((problem.class_count, len(design.centre) + 1))
    if guess is None:
        alphas = np.zeros(problem.lower.shape)
        status, steps = _descend_rows(problem, design, goal, reporter, threads, alphas, weights)
    else:
        alphas, status, steps = problem.alphas(guess.beta), Status.STALLED, 0
        alphas /= np.maximum(-alphas.min(axis=1, keepdims=True), 1.0)
        weights[:, :-1], weights[:, -1] = guess.w, guess.b + guess.w @ design.centre if problem.bias_squared else 0.0
    if status == Status.STALLED:
        newton = MulticlassNewton(problem, design, alphas, weights, threads)
        status, steps = newton.run(goal, reporter, steps)
        alphas, weights = newton.alphas, newton.model
    w, beta = weights[:, :-1].copy(), balanced_classes(problem, problem.coefficients(alphas))
    return MulticlassSolution(w, weights[:, -1] - w @ design.centre, beta, status, steps)


def _descend_rows(
    problem: CrammerSingerProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    reporter: Reporter,
    threads: ThreadGroup,
    alphas: Floats,
    weights: Floats,
) -> tuple[Status, int]:
    """Update `alphas` and `weights` in place, and return the status and the steps. Stalled means out of budget."""
    is_free, count = problem.bias_squared == np.inf, len(alphas)
    bias_squared = FREE_INTERCEPT_STEP * (design.mean_squared_length or 1.0) if is_free else problem.bias_squared
    terms = (*design.flat, design.lengths, problem.labels, problem.penalties, bias_squared)
    random, full_set, scratch = np.random.default_rng(0), np.arange(count), np.empty((1, problem.class_count))
    order, shrink_above, visits, target, previous_b = full_set, np.inf, 0, 0.1, np.zeros(problem.class_count)
    measure = partial(_objectives, problem, design, alphas, weights)
    most_steps = _passes_worth_trying(design, weights.size)
    while True:
        threads.check()
        steps = -(-visits // count)
        if status := goal.reason_to_stop(steps, reporter):
            return status, steps
        if steps >= most_steps:
            return Status.STALLED, steps
        order, visits = random.permutation(order), visits + max(len(order), min(count, 100))
        kept, worst = row_pass(*terms, shrink_above, order, alphas, weights, scratch)
        if is_free:
            b_change, previous_b = weights[:, -1] - previous_b, weights[:, -1].copy()
            weights[:, -1] += b_change
            worst = max(worst, float(np.abs(b_change).max()))
        if -(-visits // count) > steps:
            reporter.report(steps + 1, worst, measure)
        if worst > target:
            order, shrink_above = order[:kept], worst
            continue
        if len(order) == count:
            if worst <= goal.violation:
                primal, dual = measure()
                if primal - dual <= goal.gap * primal < np.inf:
                    return Status.OPTIMAL, steps + 1
            target = max(worst / 10, min(0.7 * goal.violation, worst / 3))
        order, shrink_above = full_set, worst


def _passes_worth_trying(design: MatrixDesign, unknowns: int) -> int:
    """As many as take about the time of the Newton steps' factorisations."""
    return int(np.clip(unknowns**2 * len(design.centre) / max(1, design.entries) / 3, _FEWEST_PASSES, _MOST_PASSES))


def _objectives(
    problem: CrammerSingerProblem, design: MatrixDesign, alphas: Floats, weights: Floats
) -> tuple[float, float]:
    w, b, beta = weights[:, :-1], weights[:, -1], balanced_classes(problem, problem.coefficients(alphas))
    return crammer_singer_objectives(problem, w, b, design.X @ w.T + b, beta, beta.T @ design.X)

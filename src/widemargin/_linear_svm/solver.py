"""Solve and certify a batch of linear problems on one matrix in memory, by the method that suits its shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from .._core.arrays import EPSILON, Floats
from .._core.certificate import Certificate, CertificateSpec, Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .._gram.design import SCATTER_COST, MatrixDesign
from .certificate import balanced, certify_l1, certify_sums, gap_rounding, spec_for, squared
from .coordinate_descent import descend_coordinates
from .l1 import solve_l1
from .newton import DataSummary, solve_by_newton
from .newton_system import MOST_FACTORISED, is_wide
from .problem import LinearGoal, LinearProblem, LinearSolution
from .row_loops import sum_batch
from .shard import LocalShards, Shard, ShardedRows
from .small_rows import small_rows

# With fewer rows or columns than this, a Newton system costs next to nothing, unless the rows are few and long.
_FEWEST_FOR_PASSES, _MOST_CHEAP_COLUMNS = 200, 128
_TYPICAL_NEWTON_STEPS = 40
# In multiply-adds: the dearest step that threads would not speed up, and the most between two chances to stop.
_MOST_SMALL_STEP_WORK, _WORK_PER_STRETCH = 6e7, 2e8


def solve_linear(
    problem: LinearProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: LinearSolution | None = None,
) -> LinearSolution:
    """Call it with BLAS held to one thread."""
    return _solve_batch(problem.pick(None), design, goal, [reporter], threads, None if guess is None else [guess])[0]


def _solve_batch(
    batch: LinearProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    reporters: Sequence[Reporter],
    threads: ThreadGroup,
    guesses: Sequence[LinearSolution] | None,
) -> list[LinearSolution]:
    rows, columns = design.X.shape
    # Such a constant is the answer, and no relative gap could be small beside its objective of zero.
    solved = {
        k: LinearSolution(np.zeros(columns), b, np.zeros(rows), Status.OPTIMAL, 0)
        for k, b in _constants_without_loss(batch).items()
    }
    starts, passes = dict(enumerate(guesses or ())), _passes_per_newton_step(design)
    left = [k for k in range(len(reporters)) if k not in solved]
    if passes > 4 and (batch.bias_squared == np.inf or not design.is_centred):
        # Whichever method suits the data, trying this one for as long as the other would take at most doubles the time.
        most_visits = min(_TYPICAL_NEWTON_STEPS * passes, 500) * rows
        for k in left:
            problem = batch.pick(k)
            starts[k] = descend_coordinates(problem, design, goal, most_visits, reporters[k], threads, starts.get(k))
            if starts[k].status != Status.STALLED:
                solved[k] = replace(starts[k], beta=balanced(problem, starts[k].beta))
        left = [k for k in left if k not in solved]
    if left:
        rest, guesses = batch.pick(np.array(left)) if solved else batch, [starts[k] for k in left] if starts else None
        found = _solve_by_newton(rest, design, goal, [reporters[k] for k in left], threads, guesses)
        solved.update(zip(left, found, strict=True))
    return [solved[k] for k in range(len(reporters))]


def _constants_without_loss(batch: LinearProblem) -> dict[int, float]:
    """For each problem that has one, a constant model whose objective is zero."""
    if batch.bias_squared < np.inf:
        # Only a tube can hold the constant 0, since every row of a classifier falls short of it by 1.
        return {0: 0.0} if batch.is_regression and (batch.signs * batch.targets).max(initial=0.0) <= 0 else {}
    floors = np.where(batch.signs > 0, batch.targets, -np.inf).max(axis=(1, 2), initial=-np.inf).tolist()
    ceilings = np.where(batch.signs < 0, batch.targets, np.inf).min(axis=(1, 2), initial=np.inf).tolist()
    constants = {}
    for k, (floor, ceiling) in enumerate(zip(floors, ceilings, strict=True)):
        b = (floor + ceiling) / 2 if abs(floor + ceiling) < np.inf else 0.0
        if floor <= b <= ceiling:
            constants[k] = b
    return constants


def _solve_by_newton(
    batch: LinearProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    reporters: Sequence[Reporter],
    threads: ThreadGroup,
    guesses: Sequence[LinearSolution] | None,
) -> list[LinearSolution]:
    rows, columns = design.X.shape
    alphas, beta = np.zeros(batch.signs.shape), np.empty(batch.penalties.shape)
    if guesses is not None:
        np.minimum(batch.alphas(np.array([guess.beta for guess in guesses])), batch.upper, out=alphas)
    size = float(batch.targets.std()) or 1.0 if batch.is_regression else 1.0
    step_work = (rows + columns / 3) * (columns + 1) * (columns / 2 + 50)
    is_small = step_work <= _MOST_SMALL_STEP_WORK and not is_wide(rows, columns)
    small, solutions = small_rows(design, batch, alphas, beta), []
    for k, mean_penalty in enumerate((batch.penalties.sum(axis=1) / rows).tolist()):
        summary = DataSummary(batch, design.centre, mean_penalty, design.mean_squared_length, size)
        settings = (summary, goal, reporters[k], threads, None if guesses is None else guesses[k])
        if is_small:
            solutions.append(solve_by_newton(next(small), *settings, int(_WORK_PER_STRETCH / step_work)))
        else:
            shards = LocalShards([replace(Shard.start(design, batch.pick(k)), alphas=alphas[k])], threads)
            solutions.append(solve_by_newton(ShardedRows(shards, is_whole=True), *settings))
            beta[k] = shards.pieces[0].beta
    # Where w is tiny, rounding in the shortfalls of rows on the margin would outweigh it. Scaling it up clears them.
    scale = 1 + 1e-12 * (not batch.is_regression and not batch.diag)
    return [
        LinearSolution(scale * found.w, scale * found.b, own_beta, found.status, found.steps)
        for found, own_beta in zip(solutions, balanced(batch, beta), strict=True)
    ]


def _passes_per_newton_step(design: MatrixDesign) -> float:
    rows, columns = design.X.shape
    if min(rows, columns) < _FEWEST_FOR_PASSES and columns <= max(rows, _MOST_CHEAP_COLUMNS):
        return 0.0
    size = min(rows, columns, MOST_FACTORISED)
    return size**3 / SCATTER_COST / max(1, design.entries) + (np.inf if columns > rows else 0.0)


@dataclass(frozen=True)
class MatrixSolver:
    design: MatrixDesign
    penalty: str
    threads: ThreadGroup

    def solve(
        self,
        batch: LinearProblem,
        goal: LinearGoal,
        reporters: Sequence[Reporter],
        guesses: Sequence[LinearSolution] | None,
    ) -> list[LinearSolution]:
        if self.penalty == "l2":
            return _solve_batch(batch, self.design, goal, reporters, self.threads, guesses)
        return [
            solve_l1(batch.pick(k), self.design, goal, reporter, self.threads, guesses[k] if guesses else None)
            for k, reporter in enumerate(reporters)
        ]

    def scores(self, models: Sequence[LinearSolution]) -> Floats:
        """[model, row]"""
        design, b = self.design, [[model.b + model.w.dot(self.design.centre)] for model in models]
        if sp.issparse(design.X):
            return np.add([design.scores(model.w, self.threads) for model in models], b)
        return np.array([model.w for model in models]) @ design.X.T + b

    def _combine(self, beta: Floats) -> Floats:
        """beta @ X. On sparse rows, only the support vectors are read."""
        if not sp.issparse(self.design.X):
            return beta @ self.design.X
        return np.array([self.design.combine(line.nonzero()[0], line[line != 0], self.threads) for line in beta])

    def regulariser(self, w: Floats) -> float:
        return float(np.abs(w).sum() if self.penalty == "l1" else 0.5 * w.dot(w))

    def certify(
        self,
        batch: LinearProblem,
        models: Sequence[LinearSolution],
        scores: Floats,
        beta: Floats,
        specs: Sequence[CertificateSpec],
    ) -> list[Certificate]:
        """Of each model together with the dual point in its row of `beta`."""
        is_free, dual_w = batch.bias_squared == np.inf, self._combine(beta)
        if not is_free and self.design.is_centred:
            dual_w += beta.sum(axis=1, keepdims=True) * self.design.centre
        w_squared, dual_w_squared = squared(np.array([model.w for model in models])), squared(dual_w)
        row_rounding = 0.0 if self.penalty == "l1" else EPSILON * self.design.mean_squared_length**0.5
        certificates = []
        for k, (model, sums) in enumerate(zip(models, sum_batch(batch, scores, beta), strict=True)):
            rounding = gap_rounding(sums.alpha_sum, sums.total if is_free else 0.0, sums.score_size, row_rounding)
            spec = spec_for(specs[k], model.status, rounding)
            if self.penalty == "l1":
                certificates.append(certify_l1(batch.pick(k), model.w, model.b, scores[k], beta[k], dual_w[k], spec))
            else:
                certificates.append(certify_sums(batch, w_squared[k], model.b, dual_w_squared[k], sums, spec))
        return certificates

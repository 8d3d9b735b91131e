"""Solve and certify one linear problem on a matrix in memory, by the method that suits its shape."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import EPSILON, Floats
from .._core.certificate import Certificate, CertificateSpec, Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .._gram.design import SCATTER_COST, MatrixDesign
from .certificate import balanced, certify_l1, certify_sums, gap_rounding, spec_for
from .coordinate_descent import descend_coordinates
from .l1 import solve_l1
from .newton import DataSummary, solve_by_newton
from .newton_system import MOST_FACTORISED, is_wide
from .problem import LinearGoal, LinearProblem, LinearSolution
from .row_loops import sum_rows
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
    if (b := _constant_without_loss(problem)) is not None:
        # That is the answer, and no relative gap could be small beside its objective of zero.
        return LinearSolution(np.zeros(len(design.centre)), b, np.zeros(len(problem.penalties)), Status.OPTIMAL, 0)
    passes = _passes_per_newton_step(design)
    if passes > 4 and (problem.bias_squared == np.inf or not design.is_centred):
        # Whichever method suits the data, trying this one for as long as the other would take at most doubles the time.
        most_visits = min(_TYPICAL_NEWTON_STEPS * passes, 500) * len(problem.penalties)
        guess = descend_coordinates(problem, design, goal, most_visits, reporter, threads, guess)
        if guess.status != Status.STALLED:
            return replace(guess, beta=balanced(problem, guess.beta))
    return _solve_by_newton(problem, design, goal, reporter, threads, guess)


def _constant_without_loss(problem: LinearProblem) -> float | None:
    if problem.bias_squared < np.inf:
        # Only a tube can hold the constant 0, since every row of a classifier falls short of it by 1.
        return 0.0 if len(problem.signs) == 2 and (problem.signs * problem.targets).max(initial=0.0) <= 0 else None
    floor = problem.targets[problem.signs > 0].max(initial=-np.inf)
    ceiling = problem.targets[problem.signs < 0].min(initial=np.inf)
    b = (floor + ceiling) / 2 if np.isfinite(floor + ceiling) else 0.0
    return float(b) if floor <= b <= ceiling else None


def _solve_by_newton(
    problem: LinearProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: LinearSolution | None,
) -> LinearSolution:
    rows, columns = design.X.shape
    alphas = np.zeros(problem.signs.shape) if guess is None else np.minimum(problem.alphas(guess.beta), problem.upper)
    size = 1.0 if len(problem.signs) == 1 else float(problem.targets.std()) or 1.0
    summary = DataSummary(
        problem, design.centre, float(problem.penalties.sum()) / rows, design.mean_squared_length, size
    )
    step_work = (rows + columns / 3) * (columns + 1) * (columns / 2 + 50)
    if step_work <= _MOST_SMALL_STEP_WORK and not is_wide(rows, columns):
        small, steps_at_once = small_rows(design, problem, alphas), int(_WORK_PER_STRETCH / step_work)
        found, beta = solve_by_newton(small, summary, goal, reporter, threads, guess, steps_at_once), small.beta
    else:
        shards = LocalShards([replace(Shard.start(design, problem), alphas=alphas)], threads)
        found = solve_by_newton(ShardedRows(shards, is_whole=True), summary, goal, reporter, threads, guess)
        beta = shards.pieces[0].beta
    # Where w is tiny, rounding in the shortfalls of rows on the margin would outweigh it. Scaling it up clears them.
    scale = 1 + 1e-12 * (len(problem.signs) == 1 and not problem.diag)
    return LinearSolution(scale * found.w, scale * found.b, balanced(problem, beta), found.status, found.steps)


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
        self, problem: LinearProblem, goal: LinearGoal, reporter: Reporter, guess: LinearSolution | None
    ) -> LinearSolution:
        solve = solve_l1 if self.penalty == "l1" else solve_linear
        return solve(problem, self.design, goal, reporter, self.threads, guess)

    def scores(self, found: LinearSolution) -> Floats:
        return self.design.scores(found.w, self.threads) + (found.b + float(found.w.dot(self.design.centre)))

    def certify(
        self, problem: LinearProblem, found: LinearSolution, scores: Floats, spec: CertificateSpec
    ) -> Certificate:
        support = found.beta.nonzero()[0]
        dual_w = self.design.combine(support, found.beta[support], self.threads)
        if problem.bias_squared < np.inf and self.design.is_centred:
            dual_w += found.beta.sum() * self.design.centre
        sums = sum_rows(problem, scores, found.beta)
        imbalance = sums.total if problem.bias_squared == np.inf else 0.0
        row_rounding = 0.0 if self.penalty == "l1" else EPSILON * self.design.mean_squared_length**0.5
        spec = spec_for(spec, found.status, gap_rounding(sums.alpha_sum, imbalance, sums.score_size, row_rounding))
        if self.penalty == "l1":
            return certify_l1(problem, found.w, found.b, scores, found.beta, dual_w, spec)
        return certify_sums(problem, found.w, found.b, dual_w, sums, spec)

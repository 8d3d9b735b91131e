"""Solve and certify one linear problem on a matrix in memory, by the method that suits its shape."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import EPSILON, Floats
from .._core.certificate import Certificate, CertificateSpec, Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .._gram.design import SCATTER_COST, MatrixDesign
from .certificate import balanced, certify_l1, certify_linear, gap_rounding, spec_for
from .coordinate_descent import descend_coordinates
from .l1 import solve_l1
from .newton import AugmentedLagrangian, DataSummary
from .newton_system import MOST_FACTORISED
from .problem import LinearGoal, LinearProblem, LinearSolution
from .shard import LocalShards, Shard

# With fewer rows or columns than this, a Newton system costs next to nothing.
_FEWEST_FOR_PASSES = 200
_TYPICAL_NEWTON_STEPS = 40


def solve_linear(
    problem: LinearProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: LinearSolution | None = None,
) -> LinearSolution:
    """Call it with BLAS held to one thread."""
    floor = problem.targets[problem.signs > 0].max(initial=-np.inf)
    ceiling = problem.targets[problem.signs < 0].min(initial=np.inf)
    b = (floor + ceiling) / 2 if problem.bias_squared == np.inf and np.isfinite(floor + ceiling) else 0.0
    # If a constant has no loss it is the answer, since no relative gap could be small beside an objective of zero.
    if floor <= b <= ceiling:
        w, beta = np.zeros(len(design.centre)), np.zeros(len(problem.penalties))
        return LinearSolution(w, float(b), beta, Status.OPTIMAL, 0)
    passes = _passes_per_newton_step(design)
    if passes > 4 and (problem.bias_squared == np.inf or not design.centre.any()):
        # Whichever method suits the data, trying this one for as long as the other would take at most doubles the time.
        most_visits = min(_TYPICAL_NEWTON_STEPS * passes, 500) * problem.signs.size
        guess = descend_coordinates(problem, design, goal, most_visits, reporter, threads, guess)
        if guess.status != Status.STALLED:
            return replace(guess, beta=balanced(problem, guess.beta))
    shard = Shard.start(design, problem)
    if guess is not None:
        shard = replace(shard, alphas=np.minimum(problem.alphas(guess.beta), problem.upper))
    shards = LocalShards([shard], threads)
    size = 1.0 if len(problem.signs) == 1 else float(problem.targets.std()) or 1.0
    mean_penalty = float(problem.penalties.mean())
    summary = DataSummary(problem, design.centre, mean_penalty, design.mean_squared_length, True, size)
    found = AugmentedLagrangian(shards, summary, goal, reporter).run(guess)
    # Where w is tiny, rounding in the shortfalls of rows on the margin would outweigh it. Scaling it up clears them.
    scale = 1 + 1e-12 * (len(problem.signs) == 1 and not problem.diag)
    return replace(found, w=scale * found.w, b=scale * found.b, beta=balanced(problem, shards.pieces[0].beta))


def _passes_per_newton_step(design: MatrixDesign) -> float:
    rows, columns = design.X.shape
    if min(rows, columns) < _FEWEST_FOR_PASSES:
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
        return self.design.scores(found.w, self.threads) + (found.b + float(found.w @ self.design.centre))

    def certify(
        self, problem: LinearProblem, found: LinearSolution, scores: Floats, spec: CertificateSpec
    ) -> Certificate:
        support = np.flatnonzero(found.beta)
        dual_w = self.design.combine(support, found.beta[support], self.threads)
        if problem.bias_squared < np.inf:
            dual_w += found.beta.sum() * self.design.centre
        certify = certify_l1 if self.penalty == "l1" else certify_linear
        imbalance = float(found.beta.sum()) if problem.bias_squared == np.inf else 0.0
        row_rounding = 0.0 if self.penalty == "l1" else EPSILON * self.design.mean_squared_length**0.5
        rounding = gap_rounding(float(np.abs(found.beta).sum()), imbalance, float(np.abs(scores).max()), row_rounding)
        return certify(problem, found.w, found.b, scores, found.beta, dual_w, spec_for(spec, found.status, rounding))

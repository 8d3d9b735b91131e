"""Whether penalising the intercept has spoilt a linear model.

The intercept's own cost does not tell: far from the origin it stays small because w is bent to stand in for it. So
the model is judged on the problem with a free intercept. Its duality gap there usually shows that there is little
to gain, and only otherwise is that problem solved, roughly, to see.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Array, Floats
from .._certificates.certificate import Certificate
from .._certificates.kernel import Claim
from .._certificates.linear import balanced
from .._problems.primal import LinearProblem
from .._solvers.solution import LinearGoal, LinearSolution
from .._solvers.watch import Reporter, Watch
from .linear_matrix import MatrixSolver

# Harm is a loss of this share of what the best constant model loses.
_HARMFUL = 0.05
# A classifier must also add this share of that model's mistakes, and more than luck would on a small sample.
_MISTAKES, _FEWEST_MISTAKES = 0.15, 3
_ROUGHLY = LinearGoal(gap=0.02, violation=np.inf, max_iter=200)


@dataclass(frozen=True)
class Harm:
    """The training loss with the penalised intercept, and with a free one, and the model that has it."""

    penalised: float
    free: float
    rival: LinearSolution


def intercept_harm(
    solver: MatrixSolver,
    problem: LinearProblem,
    found: LinearSolution,
    scores: Floats,
    certificate: Certificate,
    watch: Watch,
) -> Harm | None:
    if not (0 < problem.reach < np.inf and certificate.optimal):
        return None
    if len(problem.signs) == 1:
        is_positive, penalties = problem.signs[0] > 0, problem.penalties
        lighter_side = min(penalties @ is_positive, penalties @ ~is_positive)
        if penalties @ (is_positive != (scores > 0)) <= _MISTAKES * lighter_side:
            return None
    free, claim = replace(problem, reach=np.inf), Claim(certificate.problem, _ROUGHLY.gap, False)
    enough = max(_HARMFUL * _constant_loss(problem), certificate.tol * certificate.primal)
    start = replace(found, beta=balanced(free, found.beta), steps=0)
    before = solver.judge(free, start, scores, claim)
    if before.gap <= enough:
        return None
    rival = solver.solve(free, _ROUGHLY, Reporter(watch, is_silent=True), start)
    rival_scores = solver.scores(rival)
    loss, rival_loss = (problem.total_loss(problem.shortfalls(line)) for line in (scores, rival_scores))
    gain = min(loss - rival_loss, before.primal - solver.judge(free, rival, rival_scores, claim).primal)
    return Harm(loss, rival_loss, rival) if gain > enough else None


def _constant_loss(problem: LinearProblem) -> float:
    """The loss of the mean target or, for a loss that is not squared, of about the median if that is less."""
    targets = problem.targets.mean(axis=0)
    constants = [float(targets @ problem.penalties / problem.penalties.sum())]
    if problem.loss == "linear":
        constants.append(float(np.median(targets[:: 1 + len(targets) // 1000])))
    return min(problem.total_loss(problem.signs * (problem.targets - constant)) for constant in constants)


def adds_mistakes(scores: Floats, mended: Floats, labels: Array, weights: Floats) -> bool:
    """Whether a classifier gets clearly more rows wrong with scores[decision, row] than with the mended ones."""
    was_right, is_right = ((s.argmax(axis=0) if len(s) > 1 else s[0] > 0) == labels for s in (scores, mended))
    saved, totals = is_right.astype(np.float64) - was_right, np.bincount(labels, weights)
    return bool(saved.sum() >= _FEWEST_MISTAKES and saved @ weights > _MISTAKES * (totals.sum() - totals.max()))

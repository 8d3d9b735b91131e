"""Solve and certify one linear problem on a matrix in memory."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import EPSILON, Floats
from .._core.certificate import Certificate
from .._core.monitor import Reporter
from .._core.threads import Team
from .._gram.design import MatrixDesign
from .._kernel_svm.certificate import Claim
from .._kernel_svm.solution import LinearGoal, LinearSolution
from .certificate import judge_linear
from .l1 import solve_l1
from .l1_certificate import judge_l1
from .linear_gap import gap_rounding
from .problem import LinearProblem
from .solver import solve_linear


@dataclass(frozen=True)
class MatrixSolver:
    design: MatrixDesign
    penalty: str
    team: Team

    def solve(
        self, problem: LinearProblem, goal: LinearGoal, reporter: Reporter, guess: LinearSolution | None
    ) -> LinearSolution:
        solve = solve_l1 if self.penalty == "l1" else solve_linear
        return solve(problem, self.design, goal, reporter, self.team, guess)

    def scores(self, found: LinearSolution) -> Floats:
        return self.design.scores(found.w, self.team) + (found.b + float(found.w @ self.design.centre))

    def judge(self, problem: LinearProblem, found: LinearSolution, scores: Floats, claim: Claim) -> Certificate:
        support = np.flatnonzero(found.beta)
        pull = self.design.combine(support, found.beta[support], self.team)
        if problem.reach < np.inf:
            pull += found.beta.sum() * self.design.centre
        judge = judge_l1 if self.penalty == "l1" else judge_linear
        surplus = float(found.beta.sum()) if problem.reach == np.inf else 0.0
        row_rounding = 0.0 if self.penalty == "l1" else EPSILON * self.design.mean_squared_length**0.5
        rounding = gap_rounding(float(np.abs(found.beta).sum()), surplus, float(np.abs(scores).max()), row_rounding)
        return judge(problem, found.w, found.b, scores, found.beta, pull, claim_for(claim, found.status, rounding))


def claim_for(claim: Claim, status: str, rounding: float = 0.0) -> Claim:
    """A solver that met its goal by its running sums, and misses it by fresh ones, was stopped by rounding."""
    return replace(claim, otherwise="stalled" if status == "converged" else status, rounding=rounding)

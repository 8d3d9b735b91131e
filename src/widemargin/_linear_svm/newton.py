"""Semismooth Newton steps inside the method of multipliers, for the problem in `problem.py`.

Each outer iteration penalises the alphas for their squared distance from their `previous` values. The weight of
that penalty is `smoothing`, the reciprocal of the augmented Lagrangian's penalty parameter. It rounds off the
loss's corner:

    alpha = clip((shortfall + smoothing * previous) / (diag + smoothing), 0, upper)

The primal is then piecewise quadratic, so Newton steps with an exact line search end after finitely many,
whatever the columns' scales. Only unclipped rows enter the Newton system. Then the multipliers are updated, which
sets `previous` to the alphas, and `smoothing` falls. Off the margin an alpha is exactly 0 or `upper`, so the
support vectors are exact.

It ends when the relative duality gap, and each row's KKT violation, meet their goals.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._core.arrays import Floats
from .._core.certificate import Status
from .._core.monitor import Reporter
from .line_search import best_length
from .problem import LinearGoal, LinearProblem, LinearSolution
from .shard import Shard, Shards, ShardSums

LONGEST_STEP = 64.0
MOST_OUTER_STEPS, MOST_INNER_STEPS = 100, 200
_PATIENCE = 12
_WARM_SMOOTHING = 0.5
# A squared loss is smooth already. It is smoothed further only if C times the mean squared length is above this.
_ILL_CONDITIONED = 300.0
_SMALLEST_MARGIN = 1e-13
# This many steps may be spent, once the goals are met, on making w equal X' beta.
_MOST_POLISHES = 4


@dataclass(frozen=True)
class DataSummary:
    """What the solver knows of its rows without holding them."""

    problem: LinearProblem  # only its loss and `bias_squared` are read
    centre: Floats
    mean_penalty: float
    mean_squared_length: float
    is_whole: bool  # whether one shard in this process has all the rows
    target_size: float  # the typical size of a shortfall that the intercept alone would leave


def objectives(
    problem: LinearProblem, centre: Floats, w: Floats, b: float, centred_b: float, sums: ShardSums
) -> tuple[float, float]:
    """The primal and the dual. A free intercept's equality constraint enters through its multiplier, b."""
    half_norm = 0.5 * float(w @ w)
    if problem.loss == "hard":
        primal = half_norm / (1 - sums.worst_shortfall) ** 2 if sums.worst_shortfall < 1 else np.inf
    else:
        primal = half_norm + problem.intercept_cost(b) + sums.loss
    dual_w, total = sums.dual_w[:-1], float(sums.dual_w[-1])
    if problem.bias_squared == np.inf:
        return primal, sums.dual_term - 0.5 * float(dual_w @ dual_w) - centred_b * total
    dual_w = dual_w + total * centre
    return primal, sums.dual_term - 0.5 * float(dual_w @ dual_w) - 0.5 * problem.bias_squared * total * total


def is_minimised(length: float, slope: float, penalty: float) -> bool:
    """Whether a step gained so little, beside the penalty on the multipliers' change, that they may be updated."""
    # A short step crossed breakpoints that the Newton system left out, so its small gain proves nothing.
    return length > 0.5 and -slope * max(length, 1.0) <= 0.1 * penalty


class AugmentedLagrangian:
    def __init__(self, shards: Shards, summary: DataSummary, goal: LinearGoal, reporter: Reporter) -> None:
        self.shards, self.summary, self.goal, self.reporter = shards, summary, goal, reporter
        self.problem, self.centre = summary.problem, summary.centre
        # The intercept is kept twice, for the rows as given and as centred, since either may be far the smaller.
        self.w, self.b, self.centred_b = np.zeros(len(summary.centre)), 0.0, 0.0
        self.steps, self.b_multiplier = 0, 0.0
        self.polishes = _MOST_POLISHES if goal.violation < np.inf else 0
        # At this smoothing the penalty on an alpha is about as large as its own diagonal entry of the dual Hessian.
        curvature = summary.mean_penalty * summary.mean_squared_length
        self.smoothing = min(curvature, 1e300) if curvature > _ILL_CONDITIONED else 0.0
        if not self.problem.diag:
            self.smoothing = max(summary.target_size, min(curvature, 1e300))

    def run(self, start: LinearSolution | None) -> LinearSolution:
        """Start from the w and b of `start`, and from the shards' alphas. On return the shards hold the dual point."""
        if start is not None:
            self.w, self.b, self.steps = start.w, start.b if self.problem.bias_squared else 0.0, start.steps
            self.centred_b = self.b + float(self.w @ self.centre)
            # A good start needs little smoothing, and more would only draw it away from the optimum.
            self.smoothing = min(self.smoothing, _WARM_SMOOTHING * self.summary.target_size)
            self.shards.run(Shard.set_direction, np.append(self.w, self.centred_b))
        sums = self.shards.run(Shard.evaluate, float(start is not None), self.smoothing, True)
        status, least, idle = None, np.inf, 0
        for _ in range(MOST_OUTER_STEPS):
            before = self.steps
            sums, status = self._minimise(sums)
            if status is not None:
                break
            gap, violation = self._errors(sums)
            error = max(gap / self.goal.gap, violation / self.goal.violation)
            is_sharp = self.smoothing < 1e-3 * self.summary.target_size
            least, idle = (error, 0) if error < 0.7 * least or not is_sharp else (least, idle + 1)
            if self._is_inseparable(sums) if self.problem.loss == "hard" else idle > _PATIENCE:
                break
            taken = self.steps - before
            if violation > 0.1 * min(self.goal.violation, self.goal.gap * self.summary.target_size):
                self.smoothing /= 10 if taken <= 1 else 4 if taken <= 8 else 2
            self.smoothing *= self.smoothing > self.problem.diag
            sums = self.shards.run(Shard.evaluate, 0.0, self.smoothing, True)
        b = self.centred_b - float(self.w @ self.centre) if self.problem.bias_squared else 0.0
        return LinearSolution(self.w, b, np.empty(0), status or Status.STALLED, self.steps)

    def _minimise(self, sums: ShardSums) -> tuple[ShardSums, Status | None]:
        """Take Newton steps until the multipliers should be updated. Returns a status if the solve is over."""
        for _ in range(MOST_INNER_STEPS):
            if reason := self.goal.reason_to_stop(self.steps, self.reporter):
                return sums, reason
            step, b_step, slope = self._direction(sums.dual_w)
            length = self._line_search(step, b_step, slope) if slope < 0 else 0.0
            if not np.isfinite(length * slope):
                return sums, Status.STALLED
            self.w, self.b = self.w + length * step[:-1], self.b + length * b_step
            self.centred_b += length * float(step[-1])
            self.steps += 1
            sums = self.shards.run(Shard.evaluate, length, self.smoothing, False)
            self.reporter.report(self.steps, max(self._errors(sums)), partial(self._objectives, sums))
            if self._is_done(sums):
                if self.polishes and not self._is_stationary(sums.dual_w):
                    self.polishes -= 1
                    continue
                sums = replace(sums, dual_w=self.shards.run(Shard.refresh))
                if self._is_done(sums):
                    return sums, Status.OPTIMAL
            is_settled = is_minimised(length, slope, self.smoothing * sums.squared_change)
            # Once only the intercept's equality is unmet, updating the multipliers would just disturb it.
            gap, violation = self._errors(sums)
            is_close = gap <= self.goal.gap and violation <= self.goal.violation and not self.problem.diag
            if (is_settled and not is_close) or -slope * length <= 1e-20 * abs(sums.dual_term):
                break
        return sums, None

    def _direction(self, dual_w: Floats) -> tuple[Floats, float, float]:
        """The Newton step in w and the centred intercept, the same step in b, and the slope along it."""
        bias_squared, rate = self.problem.bias_squared, 1 / (self.problem.diag + self.smoothing)
        # With no row in the system the intercept's step is long, and the line search cuts it.
        least_weight = 1e-6 * self.summary.mean_penalty / max(1.0, rate * self.summary.target_size)
        solve = self.shards.run(Shard.hessian, self.summary.is_whole).solver(rate, least_weight)
        descent = dual_w - np.append(self.w, 0.0)
        origin = np.append(-self.centre, 1.0)
        step = solve(descent - self.b_multiplier * origin)
        if bias_squared == np.inf:
            return step, float(origin @ step), -float(descent @ step)
        # The intercept's penalty acts as one more row, at the origin. Adding it by the Sherman-Morrison formula keeps
        # a large centre out of the matrix.
        towards = solve(origin)
        residual = self.b - self.b_multiplier * bias_squared + float(origin @ step)
        extra = residual / (float(origin @ towards) + bias_squared)
        self.b_multiplier += extra
        step, b_step = step - extra * towards, self.b_multiplier * bias_squared - self.b
        return step, b_step, -float(descent @ step) + (self.b * b_step / bias_squared if bias_squared else 0.0)

    def _line_search(self, step: Floats, b_step: float, first_slope: float) -> float:
        regulariser, has_direction = float(step[:-1] @ step[:-1]) + 2 * self.problem.intercept_cost(b_step), False

        def derivatives(length: float) -> tuple[float, float]:
            nonlocal has_direction
            shards = self.shards
            found = shards.ask(Shard.derivatives, length) if has_direction else shards.run(Shard.set_direction, step)
            (growth, curvature), has_direction = found.tolist(), True
            return first_slope + length * regulariser + growth, regulariser + curvature

        return best_length(derivatives, first_slope, LONGEST_STEP)

    def _objectives(self, sums: ShardSums) -> tuple[float, float]:
        return objectives(self.problem, self.centre, self.w, self.b, self.centred_b, sums)

    def _errors(self, sums: ShardSums) -> tuple[float, float]:
        """The relative duality gap, and the largest KKT violation."""
        primal, dual = self._objectives(sums)
        gap = abs(primal - dual) / primal if 0 < primal < np.inf else 1.0 if primal else 0.0
        return gap, self.smoothing * sums.max_change

    def _is_inseparable(self, sums: ShardSums) -> bool:
        """No margin is wider than a weighted mean of the signed rows, and this one is zero but for rounding."""
        smallest = _SMALLEST_MARGIN * self.summary.mean_squared_length**0.5
        return sums.worst_shortfall >= 1 and np.linalg.norm(sums.dual_w[:-1]) <= smallest * sums.alpha_sum

    def _is_stationary(self, dual_w: Floats) -> bool:
        implied = dual_w[:-1] + (dual_w[-1] * self.centre if self.problem.bias_squared < np.inf else 0.0)
        return bool(np.linalg.norm(implied - self.w) <= 1e-6 * np.linalg.norm(self.w))

    def _is_done(self, sums: ShardSums) -> bool:
        gap, violation = self._errors(sums)
        is_balanced = self.problem.bias_squared < np.inf or abs(sums.dual_w[-1]) <= 1e-11 * sums.alpha_sum
        # A squared loss has almost no KKT violation, but its last digits cost only a step or two.
        return (
            is_balanced
            and gap <= self.goal.gap * (1e-7 if self.problem.diag else 1.0)
            and violation <= self.goal.violation
        )

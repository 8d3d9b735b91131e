"""Newton's method inside the method of multipliers, for the problem in `_linear_svm.problem`.

Each share is held near an *anchor* by a spring of some *width*. That rounds off the loss's corner: a share becomes
clip((shortfall + width * anchor) / (softness + width), 0, cap), and the primal becomes piecewise quadratic, so that
Newton steps with an exact line search end after finitely many, whatever the columns' scales. Only unclipped rows
enter the Newton system. Then the anchors move to the shares and the width shrinks. Shares are exactly zero or
`cap` off the margin, so the support vectors are exact.

It ends when the relative duality gap, and each row's violation of its condition, meet their goals.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._core.arrays import Floats
from .._core.certificate import Status
from .._core.monitor import Reporter
from .line_search import best_length
from .problem import LinearGoal, LinearProblem
from .shard import Shard, Shards, Survey

# The anchors move once the last Newton step gained less than this share of the springs' energy.
_SETTLED = 0.1
_LONGEST_STEP = 64.0
_MOST_ANCHORS, _MOST_STEPS_PER_ANCHOR = 100, 200
_PATIENCE = 12
_WARM_WIDTH = 0.5
# A squared loss is smooth already, and needs springs only to ease its way into a problem stiffer than this.
_STIFF = 300.0
_THINNEST = 1e-13
# Steps that may be spent, once the goals are met, on making w the sum of its rows' votes.
_MOST_POLISHES = 4


@dataclass(frozen=True)
class Outline:
    """What the solver knows of its rows without holding them."""

    problem: LinearProblem  # only its loss and reach are read
    centre: Floats
    mean_penalty: float
    mean_squared_length: float
    is_whole: bool  # whether one shard in this process has all the rows
    target_size: float  # the typical size of a shortfall that the intercept alone would leave


@dataclass(frozen=True)
class Descent:
    w: Floats
    b: float
    status: Status
    steps: int


def descend(shards: Shards, outline: Outline, goal: LinearGoal, reporter: Reporter, start: Descent | None) -> Descent:
    """`start`, if given, is where the shards' shares came from. On return they hold the dual point."""
    return _Newton(shards, outline, goal, reporter).run(start)


def objectives(
    problem: LinearProblem, centre: Floats, w: Floats, b: float, centred_b: float, survey: Survey
) -> tuple[float, float]:
    """The primal and the dual. A free intercept's equality counts through its multiplier."""
    half_norm = 0.5 * float(w @ w)
    if problem.loss == "hard":
        primal = half_norm / (1 - survey.worst_shortfall) ** 2 if survey.worst_shortfall < 1 else np.inf
    else:
        primal = half_norm + problem.intercept_cost(b) + survey.loss
    pull, total = survey.pull[:-1], float(survey.pull[-1])
    if problem.reach == np.inf:
        return primal, survey.reward - 0.5 * float(pull @ pull) - centred_b * total
    pull = pull + total * centre
    return primal, survey.reward - 0.5 * float(pull @ pull) - 0.5 * problem.reach * total * total


class _Newton:
    def __init__(self, shards: Shards, outline: Outline, goal: LinearGoal, reporter: Reporter) -> None:
        self.shards, self.outline, self.goal, self.reporter = shards, outline, goal, reporter
        self.problem, self.centre = outline.problem, outline.centre
        # The intercept is kept twice, for the rows as given and as centred, since either may be far the smaller.
        self.w, self.b, self.centred_b = np.zeros(len(outline.centre)), 0.0, 0.0
        self.steps, self.force = 0, 0.0  # the force is the multiplier of the intercept's cost
        self.polishes = _MOST_POLISHES if goal.violation < np.inf else 0
        # At this width a share's spring is about as stiff as its own row's effect on w.
        stiffness = outline.mean_penalty * outline.mean_squared_length
        self.width = min(stiffness, 1e300) if stiffness > _STIFF else 0.0
        if not self.problem.softness:
            self.width = max(outline.target_size, min(stiffness, 1e300))

    def run(self, start: Descent | None) -> Descent:
        if start is not None:
            self.w, self.b, self.steps = start.w, start.b, start.steps
            self.centred_b = self.b + float(self.w @ self.centre)
            # A good start needs no easing in, and stiff springs would only drag it away.
            self.width = min(self.width, _WARM_WIDTH * self.outline.target_size)
            self.shards.run(Shard.aim, np.append(self.w, self.centred_b))
        survey = self.shards.run(Shard.survey, float(start is not None), self.width, True)
        status, least, idle = None, np.inf, 0
        for _ in range(_MOST_ANCHORS):
            before = self.steps
            survey, status = self._settle(survey)
            if status is not None:
                break
            gap, violation = self._errors(survey)
            error = max(gap / self.goal.gap, violation / self.goal.violation)
            is_narrow = self.width < 1e-3 * self.outline.target_size
            least, idle = (error, 0) if error < 0.7 * least or not is_narrow else (least, idle + 1)
            if self._is_inseparable(survey) if self.problem.loss == "hard" else idle > _PATIENCE:
                break
            taken = self.steps - before
            if survey.farthest * self.width > 0.1 * min(self.goal.violation, self.goal.gap * self.outline.target_size):
                self.width /= 10 if taken <= 1 else 4 if taken <= 8 else 2
            self.width *= self.width > self.problem.softness
            survey = self.shards.run(Shard.survey, 0.0, self.width, True)
        b = self.centred_b - float(self.w @ self.centre) if self.problem.reach else 0.0
        return Descent(self.w, b, status or Status.STALLED, self.steps)

    def _settle(self, survey: Survey) -> tuple[Survey, Status | None]:
        """Take Newton steps until the anchors should move. Returns a status if the solve is over."""
        for _ in range(_MOST_STEPS_PER_ANCHOR):
            if (
                reason := Status.MAX_ITER
                if 0 <= self.goal.max_iter <= self.steps
                else self.reporter.monitor.reason_to_stop()
            ):
                return survey, reason
            step, b_step, slope = self._direction(survey.pull)
            length = self._line_search(step, b_step, slope) if slope < 0 else 0.0
            if not np.isfinite(length * slope):
                return survey, Status.STALLED
            self.w, self.b = self.w + length * step[:-1], self.b + length * b_step
            self.centred_b += length * float(step[-1])
            self.steps += 1
            survey = self.shards.run(Shard.survey, length, self.width, False)
            self.reporter.report(self.steps, max(self._errors(survey)), partial(self._objectives, survey))
            if self._is_done(survey):
                if self.polishes and not self._is_stationary(survey.pull):
                    self.polishes -= 1
                    continue
                survey = replace(survey, pull=self.shards.run(Shard.refresh))
                if self._is_done(survey):
                    return survey, Status.OPTIMAL
            # A step that was cut short met corners that its system did not know of, so it promises nothing.
            is_settled = length > 0.5 and -slope * max(length, 1.0) <= _SETTLED * self.width * survey.distance
            # Once only the intercept's equality is unmet, new anchors would just unsettle it.
            gap, violation = self._errors(survey)
            is_close = gap <= self.goal.gap and violation <= self.goal.violation and not self.problem.softness
            if (is_settled and not is_close) or -slope * length <= 1e-20 * abs(survey.reward):
                break
        return survey, None

    def _direction(self, pull: Floats) -> tuple[Floats, float, float]:
        """The Newton step in w and the centred intercept, the same step in b, and the slope along it."""
        reach, rate = self.problem.reach, 1 / (self.problem.softness + self.width)
        # With no row in the system the intercept's step is long, and the line search cuts it.
        least_weight = 1e-6 * self.outline.mean_penalty / max(1.0, rate * self.outline.target_size)
        solve = self.shards.run(Shard.curvature, self.outline.is_whole).solver(rate, least_weight)
        downhill = pull - np.append(self.w, 0.0)
        origin = np.append(-self.centre, 1.0)
        step = solve(downhill - self.force * origin)
        if reach == np.inf:
            return step, float(origin @ step), -float(downhill @ step)
        # The intercept's cost is that of one more row, the origin. Adding it by Sherman and Morrison's formula keeps
        # a far centre out of the matrix.
        towards = solve(origin)
        extra = (self.b - self.force * reach + float(origin @ step)) / (float(origin @ towards) + reach)
        self.force += extra
        step, b_step = step - extra * towards, self.force * reach - self.b
        return step, b_step, -float(downhill @ step) + (self.b * b_step / reach if reach else 0.0)

    def _line_search(self, step: Floats, b_step: float, first_slope: float) -> float:
        own, is_aimed = float(step[:-1] @ step[:-1]) + 2 * self.problem.intercept_cost(b_step), False

        def probe(length: float) -> tuple[float, float]:
            nonlocal is_aimed
            found = self.shards.ask(Shard.probe, length) if is_aimed else self.shards.run(Shard.aim, step)
            (growth, curvature), is_aimed = found.tolist(), True
            return first_slope + length * own + growth, own + curvature

        return best_length(probe, first_slope, _LONGEST_STEP)

    def _objectives(self, survey: Survey) -> tuple[float, float]:
        return objectives(self.problem, self.centre, self.w, self.b, self.centred_b, survey)

    def _errors(self, survey: Survey) -> tuple[float, float]:
        """The relative duality gap, and the largest violation of a row's condition."""
        primal, dual = self._objectives(survey)
        gap = abs(primal - dual) / primal if 0 < primal < np.inf else 1.0 if primal else 0.0
        return gap, self.width * survey.farthest

    def _is_inseparable(self, survey: Survey) -> bool:
        """No margin is wider than a weighted mean of the signed rows, and this one is zero but for rounding."""
        thinnest = _THINNEST * self.outline.mean_squared_length**0.5
        return survey.worst_shortfall >= 1 and np.linalg.norm(survey.pull[:-1]) <= thinnest * survey.mass

    def _is_stationary(self, pull: Floats) -> bool:
        votes = pull[:-1] + (pull[-1] * self.centre if self.problem.reach < np.inf else 0.0)
        return bool(np.linalg.norm(votes - self.w) <= 1e-6 * np.linalg.norm(self.w))

    def _is_done(self, survey: Survey) -> bool:
        gap, violation = self._errors(survey)
        is_balanced = self.problem.reach < np.inf or abs(survey.pull[-1]) <= 1e-11 * survey.mass
        # A squared loss has no violation to speak of, but its last digits cost only a step or two.
        return (
            is_balanced
            and gap <= self.goal.gap * (1e-7 if self.problem.softness else 1.0)
            and violation <= self.goal.violation
        )

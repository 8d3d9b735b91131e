"""The problem behind every linear SVM with an L2 penalty, and what its solvers take and return.

    minimise  |w|^2 / 2  +  b^2 / (2 * bias_squared)  +  sum of penalties[i] * loss(shortfall[side, i])

Here penalties[i] is C times the row's weight, and bias_squared is the square of LIBLINEAR's -B, which
scikit-learn calls intercept_scaling. A row's shortfall is sign * (target - f(x)), where f(x) = w . x + b, and its
positive part is the slack variable. A classifier has one side, whose sign and target are both the label. A
regression has two, one for each edge of the tube. The loss is the slack ("linear") or its square ("squared"), or
else no slack is allowed ("hard").

The dual has a multiplier for each side of each row. `alphas` are those multipliers divided by penalties[i], and
lie between 0 and `upper`. A row's dual coefficient is beta = penalties[i] * the sum of sign * alpha. At the
optimum, w = X' beta and b = bias_squared * sum(beta). At any dual point, X' beta is called `dual_w`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from .._core.arrays import Array, Floats
from .._core.certificate import Status
from .._core.monitor import Reporter


@dataclass(frozen=True)
class LinearProblem:
    """One problem or, if each array has one more axis in front, a batch of problems on the same rows."""

    signs: Floats  # [side, row]
    targets: Floats  # [side, row]
    penalties: Floats  # finite; a row whose penalty is zero takes no part
    loss: str
    # It is 0 for no intercept, and infinity for a free one, which is not penalised.
    bias_squared: float

    @property
    def upper(self) -> float:
        return 1.0 if self.loss == "linear" else np.inf

    @property
    def diag(self) -> float:
        """The dual Hessian's extra diagonal, LIBLINEAR's D, in the units of `alphas`."""
        return 0.5 if self.loss == "squared" else 0.0

    @property
    def is_regression(self) -> bool:
        return self.signs.shape[-2] == 2

    def pick(self, index: int | Array | None) -> "LinearProblem":
        """One or some of a batch's problems. None makes a batch of a single problem."""
        return LinearProblem(
            self.signs[index], self.targets[index], self.penalties[index], self.loss, self.bias_squared
        )

    def shortfalls(self, scores: Floats) -> Floats:
        return self.signs * (self.targets - scores[..., None, :])

    def coefficients(self, alphas: Floats) -> Floats:
        return self.penalties * (self.signs * alphas).sum(axis=-2)

    def alphas(self, beta: Floats) -> Floats:
        return np.maximum(self.signs * (beta / np.where(self.penalties > 0, self.penalties, 1.0))[..., None, :], 0.0)

    def row_losses(self, shortfalls: Floats) -> Floats:
        excess = np.maximum(shortfalls, 0.0)
        return self.penalties[..., None, :] * (excess * excess if self.loss == "squared" else excess)

    def total_loss(self, shortfalls: Floats) -> float:
        return float(self.row_losses(shortfalls).sum())

    def dual_term(self, alphas: Floats) -> float:
        """The dual objective without its quadratic terms in w and b."""
        return float((self.penalties * alphas * (self.signs * self.targets - 0.5 * self.diag * alphas)).sum())


def linear_classification(signs: Floats, penalties: Floats, loss: str, bias_squared: float) -> LinearProblem:
    sides = signs[..., None, :]
    return LinearProblem(sides, sides, penalties, loss, bias_squared)


@dataclass(frozen=True)
class Objective:
    C: float
    loss: str  # "linear" or "squared"
    bias_squared: float  # as in `LinearProblem`
    penalty: str = "l2"  # or "l1"


@dataclass(frozen=True)
class BinaryTask:
    """One class against all the others."""

    objective: Objective
    label: int
    factors: Floats | None  # on each class's penalties, unless all are 1
    classes: tuple[Any, Any]

    def problem(self, labels: Array, weights: Floats) -> LinearProblem:
        return pose_batch([self], labels, weights).pick(0)


@dataclass(frozen=True)
class RegressionTask:
    objective: Objective
    epsilon: float
    classes: None = None

    def problem(self, y: Array, weights: Floats) -> LinearProblem:
        objective, signs = self.objective, np.repeat([[1.0], [-1.0]], len(y), axis=1)
        targets = y - self.epsilon * signs
        return LinearProblem(signs, targets, objective.C * weights, objective.loss, objective.bias_squared)


Task = BinaryTask | RegressionTask


def pose_batch(tasks: Sequence[Task], y: Array, weights: Floats) -> LinearProblem:
    """The problems of one regression, or of classes that share an objective. `y` holds targets or labels."""
    if isinstance(tasks[0], RegressionTask):
        return tasks[0].problem(y, weights).pick(None)
    binary, objective = cast(Sequence[BinaryTask], tasks), tasks[0].objective
    signs = 2.0 * (y == np.array([[task.label] for task in binary])) - 1.0
    penalties = np.multiply(objective.C, weights, out=np.empty(signs.shape))
    if tasks[0].factors is not None:
        penalties *= np.array([task.factors for task in binary])[:, y]
    return linear_classification(signs, penalties, objective.loss, objective.bias_squared)


def one_against_rest(
    objective: Objective, classes: Array, factors: Floats, weighs_all: bool = False
) -> list[BinaryTask]:
    """Of more than two classes only the positive one gets its factor, as in LIBLINEAR, unless `weighs_all`."""
    names = classes.tolist()
    is_even = bool((factors == 1).all())
    if len(names) == 2:
        return [BinaryTask(objective, 1, None if is_even else factors, (names[0], names[1]))]
    if is_even:
        return [BinaryTask(objective, k, None, (name, None)) for k, name in enumerate(names)]
    counts = np.eye(len(names), dtype=bool) | weighs_all
    return [BinaryTask(objective, k, np.where(counts[k], factors, 1.0), (name, None)) for k, name in enumerate(names)]


@dataclass(frozen=True)
class LinearGoal:
    gap: float  # the duality gap, over the primal objective
    violation: float  # of any row's KKT condition, in the units of a score
    max_iter: int  # in Newton steps and passes; -1 for no limit

    def reason_to_stop(self, steps: int, reporter: Reporter) -> Status | None:
        return Status.MAX_ITER if 0 <= self.max_iter <= steps else reporter.monitor.reason_to_stop()


@dataclass(frozen=True)
class LinearSolution:
    w: Floats
    b: float
    beta: Floats  # a feasible dual point; empty where the shards hold it
    status: Status
    steps: int

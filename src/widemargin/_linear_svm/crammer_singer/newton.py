"""Newton's method inside the method of multipliers, for the problem in `_linear_svm.crammer_singer.problem`.

As in `linear_newton`, a spring of some *width* holds each row's transfers near their *anchors*. They are then the
projection on a simplex of the *wishes*, anchors + shortfalls / width, and the primal is piecewise quadratic. Only
rows that divide their unit between classes enter the Newton system.

It ends when the relative duality gap, and each row's violation of its condition, meet their goals.
"""

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Floats, Indices, Mask, Matrix, to_dense
from ..._core.certificate import Status
from ..._core.monitor import Reporter
from ..._core.threads import ThreadGroup
from ..._gram.design import MatrixDesign
from ..line_search import best_length
from ..newton_system import MOST_FACTORISED, Solver, conjugate_gradients, factorise
from ..problem import LinearGoal
from .problem import CrammerSingerProblem, balanced_classes, crammer_singer_objectives
from .simplex import move_wishes

# The anchors move once the last Newton step gained less than this share of the springs' energy.
_SETTLED = 0.1
_LONGEST_STEP = 64.0
_MOST_ANCHORS, _MOST_STEPS_PER_ANCHOR, _PATIENCE = 100, 200, 8


class MulticlassNewton:
    def __init__(
        self,
        problem: CrammerSingerProblem,
        design: MatrixDesign,
        transfers: Floats,
        weights: Floats,
        threads: ThreadGroup,
    ) -> None:
        """The last column of `weights` is the intercepts."""
        self.problem, self.design, self.threads = problem, design, threads
        self.anchors = self.transfers = transfers
        self.weights = self.model = weights
        self.costs = np.append(np.ones(len(design.centre)), 1 / problem.reach if problem.reach else 0.0)
        # At this width a transfer's spring is about as stiff as its own row's effect on w.
        self.width = max(1.0, float(problem.penalties.mean()) * design.mean_squared_length)
        # Updated by each step and never recomputed, so that the transfers keep their digits as the width vanishes.
        self.wishes = transfers + problem.shortfalls(self._scores(weights)) / self.width
        self._spare = np.zeros(transfers.shape)
        self._move(np.zeros(transfers.shape), 0.0)

    def run(self, goal: LinearGoal, reporter: Reporter, steps: int) -> tuple[Status, int]:
        least, idle = np.inf, 0
        for _ in range(_MOST_ANCHORS):
            for taken in range(1, _MOST_STEPS_PER_ANCHOR + 1):  # noqa: B007
                self.threads.check()
                if reason := Status.MAX_ITER if 0 <= goal.max_iter <= steps else reporter.monitor.reason_to_stop():
                    return reason, steps
                length, slope = self._step()
                primal, dual = objectives = self._objectives(goal.gap)
                steps, drift = steps + 1, self.transfers - self.anchors
                violation = self.width * float(drift.max() - drift.min())
                reporter.report(steps, violation, lambda: objectives)  # noqa: B023
                error = max((primal - dual) / primal / goal.gap, violation / goal.violation)
                if error <= 1:
                    return Status.OPTIMAL, steps
                energy = self.width * float(np.einsum("i,ik,ik->", self.problem.penalties, drift, drift))
                # A step that was cut short met corners that its system did not know of, so it promises nothing.
                is_settled = length > 0.5 and -slope * max(length, 1.0) <= _SETTLED * energy
                if is_settled or not -slope * length > 1e-20 * primal:
                    break
            least, idle = (error, 0) if error < 0.7 * least or self.width > 1e-3 else (least, idle + 1)
            if idle > _PATIENCE:
                break
            self._reanchor(10.0 if taken <= 1 else 4.0 if taken <= 8 else 2.0)
        return Status.STALLED, steps

    def _scores(self, weights: Floats) -> Floats:
        scores = np.ascontiguousarray(self.design.X @ weights[:, :-1].T)
        scores += weights[:, -1]
        return scores

    def _pull(self, beta: Floats) -> Floats:
        return np.column_stack([beta.T @ self.design.X, np.einsum("ik->k", beta)])

    def _move(self, motion: Floats, length: float) -> None:
        move_wishes(self.problem.labels, self.problem.penalties, self.wishes, motion, length, self._spare)
        self.wishes, self._spare = self._spare, self.wishes
        self.transfers = np.maximum(self.wishes, self.problem.floors)
        self.beta = self.problem.coefficients(self.transfers)
        self.pull = self._pull(self.beta)

    def _reanchor(self, narrowing: float) -> None:
        motion, self.anchors, self.wishes = self.wishes - self.anchors, self.transfers, self.transfers.copy()
        self.width /= narrowing
        self._move(motion, narrowing)

    def _step(self) -> tuple[float, float]:
        """Returns the length taken, and the slope along the whole step."""
        problem, downhill = self.problem, self.pull - self.costs * self.weights
        step = solve_tied(
            self.design,
            self.transfers > problem.floors,
            problem.penalties / self.width,
            problem.reach,
            downhill,
            self.threads,
        )
        first_slope = -float((downhill * step).sum())
        if not -np.inf < first_slope < 0:
            return 0.0, 0.0
        own, motion = float((self.costs * step * step).sum()), self._scores(step / self.width)

        def probe(length: float) -> tuple[float, float]:
            growth, curvature = move_wishes(problem.labels, problem.penalties, self.wishes, motion, length, self._spare)
            return first_slope + length * own + self.width * growth, own + self.width * curvature

        length = best_length(probe, first_slope, _LONGEST_STEP)
        self.weights = self.weights + length * step
        self._move(motion, length)
        return length, first_slope

    def _objectives(self, gap: float) -> tuple[float, float]:
        """Those of `model`, which it sets."""
        beta, weights, scores = balanced_classes(self.problem, self.beta), self.weights, self._scores(self.weights)
        # On separable data with large columns, a shortfall of mere rounding can cost more than the whole of |w|^2.
        worst = float(self.problem.shortfalls(scores).max())
        stretch = 1 + 2 * worst + min(1e-11, 0.1 * gap) if worst < 0.1 * gap else 1.0
        self.model = weights = stretch * weights
        pull = (self.pull if beta is self.beta else self._pull(beta))[:, :-1]
        return crammer_singer_objectives(self.problem, weights[:, :-1], weights[:, -1], stretch * scores, beta, pull)


# Solve the Newton system of `crammer_singer_newton`.
#
# A row whose unit is spread over a set of classes *ties* them: it adds rate * x x' times the matrix that takes the
# mean over that set from each of its classes. Rows x have a last feature, the intercept's, which is scaled so that the
# regulariser adds the identity. The system is factorised over the weights or over the ties, whichever are fewer.


# Free intercepts are damped as if a row that was this many times as heavy as a typical one had been the origin.
_FREE_REACH = 1e3
_MOST_GRADIENT_WORK = 1e10


def solve_tied(
    design: MatrixDesign, held: Mask, rates: Floats, reach: float, downhill: Floats, threads: ThreadGroup
) -> Floats:
    """`held` is [row, class]; `downhill` and the step are [class, feature], with the intercepts last."""
    if reach == np.inf:
        reach = _FREE_REACH * (design.mean_squared_length + 1 / float(rates.mean()))
    counts, units = np.einsum("ik->i", held, dtype=np.intp), np.append(np.ones(len(design.centre)), reach**0.5)
    rows = np.flatnonzero(counts > 1)
    held, rates, ties = held[rows], rates[rows], int(counts.sum()) - len(counts)
    if not len(rows):
        return downhill * units**2
    if downhill.size <= min(MOST_FACTORISED, max(256, 2 * ties)):
        solve = _over_weights(design, rows, held, rates, units, threads)
    else:
        X, last = design.X[rows], np.full((len(rows), 1), units[-1])
        X = sp.hstack([X, last], format="csr") if sp.issparse(X) else np.hstack([X, last])
        solve = _over_ties(X, held, rates) if ties <= MOST_FACTORISED else _iteratively(X, held, rates, threads)
    step = solve((downhill * units).ravel()).reshape(downhill.shape) * units
    # Adding one vector to every class changes no shortfall, so only rounding asks for it.
    return step - step.mean(axis=0)


def _over_weights(
    design: MatrixDesign, rows: Indices, held: Mask, rates: Floats, units: Floats, threads: ThreadGroup
) -> Solver:
    classes, size = held.shape[1], len(units)
    system, weights = np.zeros((classes, size, classes, size)), rates / np.einsum("ik->i", held, dtype=np.intp)
    for first in range(classes - 1):
        holders = np.flatnonzero(held[:, first])
        partners = held[holders].T
        for second in first + 1 + np.flatnonzero(partners[first + 1 :].any(axis=1)):
            both = holders[partners[second]]
            system[first, :, second] = system[second, :, first] = -design.outer(rows[both], weights[both], threads)
    every = np.arange(classes)
    system[every, :, every] = -system.sum(axis=2)
    system *= units[:, None, None] * units
    matrix = system.reshape(classes * size, -1)
    return factorise(matrix, matrix.diagonal().copy())


def _over_ties(X: Matrix, held: Mask, rates: Floats) -> Solver:
    """By Woodbury's identity, on Helmert's contrasts: each class of a set against those before it."""
    places = held.cumsum(axis=1) - 1
    rows, classes = np.nonzero(held & (places > 0))
    before = places[rows, classes]
    contrasts = (held[rows] & (np.arange(held.shape[1]) < classes[:, None])).astype(np.float64)
    contrasts[np.arange(len(rows)), classes] = -before
    contrasts *= np.sqrt(rates[rows] / (before * (before + 1)))[:, None]
    gram = to_dense(X @ X.T)[np.ix_(rows, rows)] * (contrasts @ contrasts.T)
    inner, X = factorise(gram, gram.diagonal().copy()), X[rows]

    def solve(pull: Floats) -> Floats:
        along = np.einsum("ik,ik->i", X @ pull.reshape(held.shape[1], -1).T, contrasts)
        return pull - ((inner(along)[:, None] * contrasts).T @ X).ravel()

    return solve


def _iteratively(X: Matrix, held: Mask, rates: Floats, threads: ThreadGroup) -> Solver:
    counts = held.sum(axis=1, keepdims=True)
    weights = rates[:, None] * held

    def multiply(step: Floats) -> Floats:
        threads.check()
        scores = X @ step.reshape(held.shape[1], -1).T
        scores -= np.einsum("ik,ik->i", scores, held)[:, None] / counts
        return step + ((weights * scores).T @ X).ravel()

    diagonal = 1 + (weights * (1 - 1 / counts)).T @ (X.multiply(X) if sp.issparse(X) else X * X)
    steps = int(np.clip(_MOST_GRADIENT_WORK / (X.size * held.shape[1] * (8 if sp.issparse(X) else 1)), 20, 1000))
    return conjugate_gradients(multiply, diagonal.ravel(), steps)

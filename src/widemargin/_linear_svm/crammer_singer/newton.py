"""Semismooth Newton steps inside the method of multipliers, for the problem in `problem.py`.

As in `_linear_svm/newton.py`, each row's alphas are penalised for their distance from their `previous` values.
They are then the projection on a simplex of `unprojected`, which is previous + shortfalls / smoothing, and the
primal is piecewise quadratic. It ends when the relative duality gap, and each row's KKT violation, meet their
goals.

A row enters the Newton system only if several of its alphas are above their bounds, which makes those classes
tie. It adds rate * x x' times the matrix that subtracts the mean over the tied classes. Rows x have a last
feature, the intercept's, which is scaled so that the regulariser adds the identity. The system is factorised over
the weights or over the ties, whichever are fewer.
"""

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Floats, Indices, Mask, Matrix, to_dense
from ..._core.certificate import Status
from ..._core.monitor import Reporter
from ..._core.threads import ThreadGroup
from ..._gram.design import MatrixDesign
from ..line_search import best_length
from ..newton import LONGEST_STEP, MOST_INNER_STEPS, MOST_OUTER_STEPS, is_minimised
from ..newton_system import MOST_FACTORISED, Solver, conjugate_gradients, factorise
from ..problem import LinearGoal
from .problem import CrammerSingerProblem, balanced_classes, crammer_singer_objectives
from .simplex import move_and_project

_PATIENCE = 8
# Free intercepts are damped by a `bias_squared` of this many times the typical squared length of a row.
_FREE_BIAS_SQUARED = 1e3
_MOST_GRADIENT_WORK = 1e10


class MulticlassNewton:
    def __init__(
        self, problem: CrammerSingerProblem, design: MatrixDesign, alphas: Floats, weights: Floats, threads: ThreadGroup
    ) -> None:
        """The last column of `weights` is the intercepts."""
        self.problem, self.design, self.threads = problem, design, threads
        self.previous = self.alphas = alphas
        self.weights = self.model = weights
        self.costs = np.append(np.ones(len(design.centre)), 1 / problem.bias_squared if problem.bias_squared else 0.0)
        # At this smoothing the penalty on an alpha is about as large as its own diagonal entry of the dual Hessian.
        self.smoothing = max(1.0, float(problem.penalties.mean()) * design.mean_squared_length)
        # They are updated and never recomputed, so that the alphas keep their digits as the smoothing vanishes.
        self.unprojected = alphas + problem.shortfalls(self._scores(weights)) / self.smoothing
        self._spare = np.zeros(alphas.shape)
        self._move(np.zeros(alphas.shape), 0.0)

    def run(self, goal: LinearGoal, reporter: Reporter, steps: int) -> tuple[Status, int]:
        least, idle = np.inf, 0
        for _ in range(MOST_OUTER_STEPS):
            for taken in range(1, MOST_INNER_STEPS + 1):  # noqa: B007
                self.threads.check()
                if reason := goal.reason_to_stop(steps, reporter):
                    return reason, steps
                length, slope = self._step()
                primal, dual = objectives = self._objectives(goal.gap)
                steps, drift = steps + 1, self.alphas - self.previous
                violation = self.smoothing * float(drift.max() - drift.min())
                reporter.report(steps, violation, lambda: objectives)  # noqa: B023
                error = max((primal - dual) / primal / goal.gap, violation / goal.violation)
                if error <= 1:
                    return Status.OPTIMAL, steps
                penalty = self.smoothing * float(np.einsum("i,ik,ik->", self.problem.penalties, drift, drift))
                if is_minimised(length, slope, penalty) or not -slope * length > 1e-20 * primal:
                    break
            least, idle = (error, 0) if error < 0.7 * least or self.smoothing > 1e-3 else (least, idle + 1)
            if idle > _PATIENCE:
                break
            self._update_multipliers(10.0 if taken <= 1 else 4.0 if taken <= 8 else 2.0)
        return Status.STALLED, steps

    def _scores(self, weights: Floats) -> Floats:
        scores = np.ascontiguousarray(self.design.X @ weights[:, :-1].T)
        scores += weights[:, -1]
        return scores

    def _combine(self, beta: Floats) -> Floats:
        return np.column_stack([beta.T @ self.design.X, np.einsum("ik->k", beta)])

    def _move(self, motion: Floats, length: float) -> None:
        move_and_project(self.problem.labels, self.problem.penalties, self.unprojected, motion, length, self._spare)
        self.unprojected, self._spare = self._spare, self.unprojected
        self.alphas = np.maximum(self.unprojected, self.problem.lower)
        self.beta = self.problem.coefficients(self.alphas)
        self.dual_w = self._combine(self.beta)

    def _update_multipliers(self, reduction: float) -> None:
        motion, self.previous, self.unprojected = self.unprojected - self.previous, self.alphas, self.alphas.copy()
        self.smoothing /= reduction
        self._move(motion, reduction)

    def _step(self) -> tuple[float, float]:
        """Returns the length taken, and the slope along the whole step."""
        problem, descent = self.problem, self.dual_w - self.costs * self.weights
        is_free, rates = self.alphas > problem.lower, problem.penalties / self.smoothing
        step = solve_tied(self.design, is_free, rates, problem.bias_squared, descent, self.threads)
        first_slope = -float((descent * step).sum())
        if not -np.inf < first_slope < 0:
            return 0.0, 0.0
        regulariser, motion = float((self.costs * step * step).sum()), self._scores(step / self.smoothing)
        rows = problem.labels, problem.penalties

        def derivatives(length: float) -> tuple[float, float]:
            growth, curvature = move_and_project(*rows, self.unprojected, motion, length, self._spare)
            slope = first_slope + length * regulariser + self.smoothing * growth
            return slope, regulariser + self.smoothing * curvature

        length = best_length(derivatives, first_slope, LONGEST_STEP)
        self.weights = self.weights + length * step
        self._move(motion, length)
        return length, first_slope

    def _objectives(self, gap: float) -> tuple[float, float]:
        """Set `model` to the weights that would be returned, and give its objectives."""
        beta, weights, scores = balanced_classes(self.problem, self.beta), self.weights, self._scores(self.weights)
        # On separable data with large columns, a shortfall of mere rounding can cost more than the whole of |w|^2.
        worst = float(self.problem.shortfalls(scores).max())
        scale = 1 + 2 * worst + min(1e-11, 0.1 * gap) if worst < 0.1 * gap else 1.0
        self.model = weights = scale * weights
        dual_w = (self.dual_w if beta is self.beta else self._combine(beta))[:, :-1]
        return crammer_singer_objectives(self.problem, weights[:, :-1], weights[:, -1], scale * scores, beta, dual_w)


def solve_tied(
    design: MatrixDesign, is_free: Mask, rates: Floats, bias_squared: float, descent: Floats, threads: ThreadGroup
) -> Floats:
    """`is_free` is [row, class]; `descent` and the step are [class, feature], with the intercepts last."""
    if bias_squared == np.inf:
        bias_squared = _FREE_BIAS_SQUARED * (design.mean_squared_length + 1 / float(rates.mean()))
    counts = np.einsum("ik->i", is_free, dtype=np.intp)
    units = np.append(np.ones(len(design.centre)), bias_squared**0.5)
    rows = np.flatnonzero(counts > 1)
    is_free, rates, ties = is_free[rows], rates[rows], int(counts.sum()) - len(counts)
    if not len(rows):
        return descent * units**2
    if descent.size <= min(MOST_FACTORISED, max(256, 2 * ties)):
        solve = _over_weights(design, rows, is_free, rates, units, threads)
    else:
        X, last = design.X[rows], np.full((len(rows), 1), units[-1])
        X = sp.hstack([X, last], format="csr") if sp.issparse(X) else np.hstack([X, last])
        solve = _over_ties(X, is_free, rates) if ties <= MOST_FACTORISED else _iteratively(X, is_free, rates, threads)
    step = solve((descent * units).ravel()).reshape(descent.shape) * units
    # Adding one vector to every class changes no shortfall, so only rounding asks for it.
    return step - step.mean(axis=0)


def _over_weights(
    design: MatrixDesign, rows: Indices, is_free: Mask, rates: Floats, units: Floats, threads: ThreadGroup
) -> Solver:
    classes, size = is_free.shape[1], len(units)
    system, weights = np.zeros((classes, size, classes, size)), rates / np.einsum("ik->i", is_free, dtype=np.intp)
    for first in range(classes - 1):
        with_first = np.flatnonzero(is_free[:, first])
        partners = is_free[with_first].T
        for second in first + 1 + np.flatnonzero(partners[first + 1 :].any(axis=1)):
            both = with_first[partners[second]]
            system[first, :, second] = system[second, :, first] = -design.outer(rows[both], weights[both], threads)
    every = np.arange(classes)
    system[every, :, every] = -system.sum(axis=2)
    system *= units[:, None, None] * units
    matrix = system.reshape(classes * size, -1)
    return factorise(matrix, matrix.diagonal().copy())


def _over_ties(X: Matrix, is_free: Mask, rates: Floats) -> Solver:
    """By Woodbury's identity, on Helmert's contrasts: each class of a set against those before it."""
    places = is_free.cumsum(axis=1) - 1
    rows, classes = np.nonzero(is_free & (places > 0))
    before = places[rows, classes]
    contrasts = (is_free[rows] & (np.arange(is_free.shape[1]) < classes[:, None])).astype(np.float64)
    contrasts[np.arange(len(rows)), classes] = -before
    contrasts *= np.sqrt(rates[rows] / (before * (before + 1)))[:, None]
    gram = to_dense(X @ X.T)[np.ix_(rows, rows)] * (contrasts @ contrasts.T)
    inner, X = factorise(gram, gram.diagonal().copy()), X[rows]

    def solve(rhs: Floats) -> Floats:
        along = np.einsum("ik,ik->i", X @ rhs.reshape(is_free.shape[1], -1).T, contrasts)
        return rhs - ((inner(along)[:, None] * contrasts).T @ X).ravel()

    return solve


def _iteratively(X: Matrix, is_free: Mask, rates: Floats, threads: ThreadGroup) -> Solver:
    counts = is_free.sum(axis=1, keepdims=True)
    weights = rates[:, None] * is_free

    def multiply(step: Floats) -> Floats:
        threads.check()
        scores = X @ step.reshape(is_free.shape[1], -1).T
        scores -= np.einsum("ik,ik->i", scores, is_free)[:, None] / counts
        return step + ((weights * scores).T @ X).ravel()

    diagonal = 1 + (weights * (1 - 1 / counts)).T @ (X.multiply(X) if sp.issparse(X) else X * X)
    steps = int(np.clip(_MOST_GRADIENT_WORK / (X.size * is_free.shape[1] * (8 if sp.issparse(X) else 1)), 20, 1000))
    return conjugate_gradients(multiply, diagonal.ravel(), steps)

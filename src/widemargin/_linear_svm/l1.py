"""Proximal Newton steps for the L1 penalty and the squared hinge, as stated in `certificate.py`.

Each step takes a working set: the non-zero weights, and the zeros with the largest violations. On those it
minimises the penalty plus the loss's quadratic model, and then searches the line. That lasso problem is solved by
coordinate descent on wide sparse data, and by an active-set method elsewhere or where descent is too slow.

Continuation multiplies the penalty by a `level` that starts high and falls to 1. On separable data with large
columns the problem is nearly a linear programme, and steps from afar would find its active constraints one at a
time. `lambdas` are the penalty's coefficients on each |weight|.

The dual point is the loss's slope, scaled to feasibility. It ends when the duality gap and each row's KKT
violation meet their goals.
"""

import numpy as np
import scipy.sparse as sp

from .._compiled.algebra import add_multiple, add_row, dot, dot_row
from .._compiled.cholesky import append_variable, remove_variable, solve_transposed
from .._compiled.jit import compiled
from .._core.arrays import Array, Floats, Indices, Matrix, recentred, squared_lengths
from .._core.certificate import Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .._gram.design import SCATTER_COST, MatrixDesign
from .._gram.layout import flat_rows
from .certificate import balanced, dual_scale, l1_objectives
from .line_search import best_length
from .newton_system import MOST_FACTORISED
from .problem import LinearGoal, LinearProblem, LinearSolution
from .row_loops import slope_along

_FEWEST_WIDE_COLUMNS, _FEWEST_JOINING = 200, 64
_FIRST_FALL, _FALL, _SETTLED = 100.0, 10.0, 3.0
_MOST_WORK = 2e9  # in multiply-adds, for one call of compiled code
_PATIENCE, _MOST_STEPS_PER_LEVEL, _MOST_STEPS = 20, 50, 10_000
_FLATTEST = 1e-200  # the curvature of a column that is zero in every row that has a loss


def solve_l1(
    problem: LinearProblem,
    design: MatrixDesign,
    goal: LinearGoal,
    reporter: Reporter,
    threads: ThreadGroup,
    guess: LinearSolution | None = None,
) -> LinearSolution:
    """The problem is a classification with the squared loss. Call it with BLAS held to one thread."""
    design = design_for(problem.bias_squared, design)
    weights = np.zeros(len(design.centre) + 1)
    if guess is not None:
        weights = np.append(guess.w, guess.b + guess.w @ design.centre if problem.bias_squared else 0.0)
    solver = _ProximalNewton(problem, design, weights, threads)
    status, steps = solver.run(goal, reporter)
    w, (beta, dual_w) = solver.weights[:-1], solver.dual_point()
    b = float(solver.weights[-1] - w @ design.centre)
    return LinearSolution(w, b, beta / dual_scale(problem, beta, dual_w), status, steps)


def design_for(bias_squared: float, design: MatrixDesign) -> MatrixDesign:
    """Only a free intercept can take up a shift of the rows at no cost, so any other gets the rows as they came."""
    if bias_squared == np.inf or not design.centre.any():
        return design
    return MatrixDesign(recentred(design.X, -design.centre), may_centre=False)


class _ProximalNewton:
    def __init__(self, problem: LinearProblem, design: MatrixDesign, weights: Floats, threads: ThreadGroup) -> None:
        """The last of the `weights` is the intercept."""
        self.problem, self.design, self.weights, self.threads = problem, design, weights, threads
        on_intercept = problem.bias_squared**-0.5 if problem.bias_squared else np.inf
        self.lambdas = np.append(np.ones(len(weights) - 1), on_intercept)
        # They are updated by each step and never recomputed, so that they keep their digits as they vanish.
        self.shortfalls = problem.shortfalls(self._scores(weights))
        self._update_dual()

    def run(self, goal: LinearGoal, reporter: Reporter) -> tuple[Status, int]:
        level, last_fall = max(1.0, self._dual_scale() / _FIRST_FALL), 0
        least_error, least_primal, idle, was_close = np.inf, np.inf, 0, False
        for steps in range(1, _MOST_STEPS + 1):
            self.threads.check()
            if reason := goal.reason_to_stop(steps - 1, reporter):
                return reason, steps - 1
            length = self._step(level)
            primal, dual = objectives = self._objectives()
            violation = max(float(self.shortfalls.max()), 0.0) * (1 - 1 / self._dual_scale())
            reporter.report(steps, violation, lambda: objectives)  # noqa: B023
            error = max((primal - dual) / primal / goal.gap, violation / goal.violation)
            # A step that was cut short leaves a remnant of each weight that it was taking to zero.
            if error <= 1 and (length == 1 or was_close):
                return Status.OPTIMAL, steps
            was_close = error <= 1
            if level > 1:
                if self._dual_scale() <= _SETTLED * level or not length or steps - last_fall >= _MOST_STEPS_PER_LEVEL:
                    level, last_fall = max(1.0, level / _FALL), steps
            elif error < 0.7 * least_error or primal < (1 - 1e-9) * least_primal:
                least_error, least_primal, idle = min(error, least_error), min(primal, least_primal), 0
            elif (idle := idle + 1) > _PATIENCE:
                break
        return Status.STALLED, steps

    def _dual_scale(self) -> float:
        return dual_scale(self.problem, self.beta, self.dual_w[:-1])

    def dual_point(self) -> tuple[Floats, Floats]:
        """Beta and X' beta, before they are scaled to feasibility."""
        beta = balanced(self.problem, self.beta)
        if beta is self.beta:
            return beta, self.dual_w[:-1]
        return beta, self.design.combine(self.rows, beta[self.rows], self.threads)

    def _objectives(self) -> tuple[float, float]:
        problem = self.problem
        scores = (problem.targets - problem.signs * self.shortfalls)[0]
        return l1_objectives(problem, self.weights[:-1], float(self.weights[-1]), scores, *self.dual_point())

    def _scores(self, weights: Floats) -> Floats:
        return self.design.scores(weights[:-1], self.threads) + weights[-1]

    def _update_dual(self) -> None:
        self.alphas = np.maximum(self.shortfalls, 0.0) / self.problem.diag
        self.beta, self.rows = self.problem.coefficients(self.alphas), np.flatnonzero(self.alphas[0] > 0)
        self.dual_w = np.append(self.design.combine(self.rows, self.beta[self.rows], self.threads), self.beta.sum())

    def _step(self, level: float) -> float:
        """Returns the fraction of the model's step that was taken."""
        lambdas = level * self.lambdas
        columns = self._working_set(lambdas)
        start, lambdas, slopes = self.weights[columns], lambdas[columns], -self.dual_w[columns]
        step = np.zeros(len(self.weights))
        step[columns] = change = self._minimise_model(columns, slopes, lambdas, start)
        if not np.isfinite(change).all():
            return 0.0
        problem, motion = self.problem, self._scores(step)
        # The slope of the penalty is constant but for the weights that cross zero.
        first_signs = np.sign(np.where(start == 0, change, start))
        first_slope = float((slopes + lambdas * first_signs) @ change)
        if not first_slope < 0:
            return float(not change.any())

        def derivatives(length: float) -> tuple[float, float]:
            state = (self.shortfalls, self.alphas, 0.0, problem.diag, np.inf, self.alphas)
            growth, curvature = slope_along(problem.signs, problem.penalties, *state, motion, length)
            has_crossed = first_signs * (start + length * change) < 0
            return first_slope + growth + 2 * float((lambdas * np.abs(change))[has_crossed].sum()), curvature

        # The slope rises, so these two bound the change in the objective. A whole step keeps its zeros exact.
        is_whole = derivatives(0.5)[0] + derivatives(1.0)[0] <= 0.02 * first_slope
        length = 1.0 if is_whole else best_length(derivatives, first_slope, 1.0)
        self.weights = self.weights + length * step
        self.shortfalls = self.shortfalls - length * problem.signs * motion
        self._update_dual()
        return length

    def _working_set(self, lambdas: Floats) -> Indices:
        """The columns that may move, with the intercept last if it is among them."""
        is_chosen, excess = (self.weights != 0) | (lambdas == 0), np.abs(self.dual_w) - lambdas
        if len(lambdas) <= _FEWEST_WIDE_COLUMNS:
            return np.flatnonzero(lambdas < np.inf)
        waiting, room = np.flatnonzero(~is_chosen & (excess > 0)), max(_FEWEST_JOINING, int(is_chosen.sum()))
        is_chosen[waiting[np.argsort(-excess[waiting], kind="stable")[:room]]] = True
        return np.flatnonzero(is_chosen)

    def _minimise_model(self, columns: Indices, slopes: Floats, lambdas: Floats, start: Floats) -> Floats:
        """Returns the change in the weights of these columns."""
        x, size = start.copy(), len(columns)
        violations = np.where(x == 0, np.abs(slopes) - lambdas, np.abs(slopes + lambdas * np.sign(x)))
        if not (worst := float(violations.max(initial=0.0))) > 0:
            return np.zeros(size)
        design, rows, features = self.design, self.rows, columns[columns < len(self.weights) - 1]
        weights = self.problem.penalties[rows] / self.problem.diag
        if len(self.weights) > _FEWEST_WIDE_COLUMNS:
            block = design.X[rows][:, features] if sp.issparse(design.X) else design.X[np.ix_(rows, features)]
            if sp.issparse(block) or size > MOST_FACTORISED:
                lines = _weighted_columns(block, np.sqrt(weights), size > len(features))
                if _sweep(lines, slopes, lambdas, 0.05 * worst, x) or size > MOST_FACTORISED:
                    return x - start
            design, rows, columns = MatrixDesign(block, may_centre=False), np.arange(len(rows)), np.arange(size)
        hessian = np.zeros((size, size))
        if len(rows):
            hessian += design.outer(rows, weights, self.threads)[np.ix_(columns, columns)]
        np.fill_diagonal(hessian, np.maximum(hessian.diagonal(), _FLATTEST))
        most_steps = int(min(10 * size + 20, _MOST_WORK / size**2))
        goal, swept = 1e-3 * min(worst, float(lambdas.max())), x - start
        R, numbers, places = np.empty((size, size)), np.zeros((4, size)), np.zeros((2, size), np.intp)
        lasso_active_set(hessian, slopes + hessian @ swept, lambdas, goal, most_steps, x, R, numbers, places)
        return np.where(x == 0, -start, swept + numbers[0])


def _weighted_columns(block: Matrix, roots: Floats, has_intercept: bool) -> Matrix:
    """A matrix A for which A A' is the model's Hessian."""
    if not sp.issparse(block):
        return np.vstack([block.T * roots, *[roots] * has_intercept])
    lines = sp.csr_array(block.T)
    lines.data *= roots[lines.indices]
    return sp.vstack([lines, sp.csr_array(roots[None])], format="csr") if has_intercept else lines


def _sweep(lines: Matrix, slopes: Floats, lambdas: Floats, goal: float, x: Floats) -> bool:
    """Try coordinate descent for about as long as the active-set method would take."""
    work = min(len(x) ** 3 + 1e3 * len(x) * SCATTER_COST, _MOST_WORK)
    sweeps = max(3, int(work / (SCATTER_COST / 4 * (lines.size + 10 * len(x)))))
    lengths, motion = np.maximum(squared_lengths(lines), _FLATTEST), np.zeros((1, lines.shape[1]))
    return bool(lasso_sweeps(*flat_rows(lines), lengths, slopes, lambdas, goal, sweeps, x, motion))


# Primes above any count of columns, so that each stride visits them all.
_STRIDES = (2147483659, 2654435761, 3141592661, 4294967311, 5700357419, 7046029261, 10000000019)


@compiled
def lasso_sweeps(
    starts: Indices,
    features: Array,
    values: Floats,
    lengths: Floats,
    slopes: Floats,
    lambdas: Floats,
    goal: float,
    most_sweeps: int,
    x: Floats,
    motion: Floats,
) -> bool:
    """Coordinate descent, on a Hessian A A' that is given by the rows of A, and their squared `lengths`.

    `slopes` are those at the first x, and motion[0] gathers A' times the change in x since then.
    Returns whether a sweep met no KKT violation above `goal`.
    """
    for sweep in range(most_sweeps):
        # One fixed order is slow on correlated columns.
        worst, j, stride = 0.0, sweep, _STRIDES[sweep % len(_STRIDES)] % len(x)
        for _ in range(len(x)):
            j = (j + stride) % len(x)
            old = x[j]
            slope = slopes[j] + dot_row(starts, features, values, j, motion, 0)
            violation = abs(slope + np.copysign(lambdas[j], old)) if old else abs(slope) - lambdas[j]
            if violation > 0:
                worst, unpenalised = max(worst, violation), old * lengths[j] - slope
                excess = abs(unpenalised) - lambdas[j]
                x[j] = np.copysign(excess, unpenalised) / lengths[j] if excess > 0 else 0.0
                add_row(starts, features, values, j, x[j] - old, motion, 0)
        if worst <= goal:
            return True
    return False


@compiled
def lasso_active_set(
    hessian: Floats,
    slopes: Floats,
    lambdas: Floats,
    goal: float,
    most_steps: int,
    x: Floats,
    R: Floats,
    numbers: Floats,
    places: Indices,
) -> None:
    """Newton steps on the non-zeros of x, whose signs are held. `slopes` move with x.

    An entry that reaches zero leaves. At the minimum over the rest, a zero whose slope exceeds its lambda by more
    than `goal` joins. The Cholesky factor is updated at each change, so that conditioning does not slow it.
    The last three arguments are scratch, of which `numbers` and `places` are zeroed. The change in x is left in
    numbers[0], which keeps digits that x has no room for.
    """
    size, count, free, moved = len(x), np.int64(0), places[0], numbers[0]
    signs, step, change, group = numbers[1], numbers[2], numbers[3], places[1]
    for j in range(size):
        if x[j] or not lambdas[j]:
            append_variable(hessian, group, 0.0, R, free, count, j, step)
            signs[j], count = np.copysign(1.0, x[j]), count + 1
    is_at_minimum = False
    for _ in range(most_steps):
        if is_at_minimum:
            new, most = -1, 0.0
            for j in range(size):
                excess = abs(slopes[j]) - lambdas[j]
                if not signs[j] and excess > goal and excess * excess > most * hessian[j, j]:
                    new, most = j, excess * excess / hessian[j, j]
            if new < 0:
                break
            append_variable(hessian, group, 0.0, R, free, count, new, step)
            signs[new], count = -np.copysign(1.0, slopes[new]), count + 1
        for k in range(count):
            step[k] = -slopes[free[k]] - lambdas[free[k]] * signs[free[k]]
        solve_transposed(R, count, step)
        for k in range(count - 1, -1, -1):
            step[k] = (step[k] - dot(R[k], step, k + 1, count)) / R[k, k]
        length, leaving = 1.0, -1
        for k in range(count):
            j = free[k]
            if lambdas[j] and step[k] * signs[j] < 0 and -x[j] / step[k] <= length:
                length, leaving = max(-x[j] / step[k], 0.0), k
        for j in range(size):
            change[j] = 0.0
        for k in range(count):
            x[free[k]] += length * step[k]
            moved[free[k]] += length * step[k]
            add_multiple(change, step[k], hessian[free[k]], 0, size)
        add_multiple(slopes, length, change, 0, size)
        is_at_minimum = leaving < 0
        if not is_at_minimum:
            x[free[leaving]] = signs[free[leaving]] = 0.0
            remove_variable(R, free, count, leaving)
            count -= 1

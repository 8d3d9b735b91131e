"""Solve the dual in `_kernel_svm.problems` as a general quadratic program, on the whole kernel matrix.

It shares no algorithm with the SMO solvers, so each checks the other.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from .._core.arrays import EPSILON, Floats
from .._core.certificate import Status
from .._core.monitor import Reporter
from .._core.threads import ThreadGroup
from .._gram.base import NOT_FINITE, Gram
from ..qp._clarabel import run_clarabel
from ..qp._program import QuadraticProgram
from .certificate import has_negative_curvature
from .problems import DualProblem
from .solution import Solution, SolverSettings

MOST_VARIABLES = 2000
_MOST_CORRECTIONS = 200


def require_small(size: int) -> None:
    if size > MOST_VARIABLES:
        raise ValueError(
            f"solver='qp' holds the whole kernel matrix, so it takes at most {MOST_VARIABLES} rows for a pair of "
            f"classes; got {size}. Use solver='auto'."
        )


def solve_as_general_qp(
    problem: DualProblem, gram: Gram, settings: SolverSettings, reporter: Reporter, threads: ThreadGroup
) -> Solution:
    require_small(len(problem.target))
    kernel = gram.block(problem.rows, threads)[:, : len(problem.rows)]
    if not np.isfinite(kernel).all():
        raise ValueError(NOT_FINITE)
    if has_negative_curvature(kernel):
        raise ValueError("solver='qp' needs a convex problem, but this kernel is indefinite. Use solver='auto'.")
    hessian = kernel[np.ix_(problem.position, problem.position)]
    sums = np.zeros((len(problem.groups), len(hessian)))
    for line, group in zip(sums, problem.groups, strict=True):
        line[group] = 1.0

    def reason_to_stop(steps: int) -> Status | None:
        return Status.MAX_ITER if 0 <= settings.max_iter <= steps else reporter.monitor.reason_to_stop()

    guess, steps = _interior_point(problem, hessian, sums, lambda steps: reason_to_stop(steps) is not None)
    if guess is None:
        return Solution(problem.start, np.zeros(len(problem.rows)), Status.STALLED, steps, False)
    beta = problem.nearest_feasible(guess)
    for _ in range(_MOST_CORRECTIONS):
        if reason_to_stop(steps) or not _correct(problem, hessian, sums, beta):
            break
    scores = kernel @ problem.row_coefficients(beta)
    gap = problem.kkt_gap(beta, scores)
    # When rounding alone could take the gap past tol, a small gap proves nothing.
    is_converged = gap + _value_rounding(hessian, beta) <= settings.tol
    return Solution(
        beta, scores, Status.OPTIMAL if is_converged else reason_to_stop(steps) or Status.STALLED, steps, False
    )


def _value_rounding(hessian: Floats, beta: Floats) -> float:
    """The typical rounding error of a KKT gap."""
    return 2 * EPSILON * (float(np.linalg.norm(hessian * beta, axis=1).max()) + 1)


def _interior_point(
    problem: DualProblem, hessian: Floats, sums: Floats, should_stop: Callable[[int], bool]
) -> tuple[Floats | None, int]:
    """Clarabel's point, put on the bounds that it approaches, or None if the dual is unbounded; and its steps."""
    size, start = len(hessian), problem.start
    # Only moves that keep the sums count. Along them the kernel is convex, once its rounding is made up for.
    averaging = sums / sums.sum(axis=1)[:, None]
    curvature = hessian - hessian @ sums.T @ averaging
    curvature -= sums.T @ (averaging @ curvature)
    curvature[np.diag_indices(size)] -= min(0.0, np.linalg.eigvalsh(curvature)[0])
    # The variables are the move from the start, in a unit that suits both the kernel and the box.
    width = float((problem.upper - problem.lower).max())
    unit = 1 / max(float(curvature.diagonal().mean()), 1e-100)
    if problem.is_boxed:
        unit = min(width, (unit * width) ** 0.5)
    limits = np.concatenate([problem.upper - start, start - problem.lower]) / unit
    is_limit = np.isfinite(limits)
    # Each bound's row is scaled to a limit of at most one: with a large one, Clarabel may report infeasibility.
    far = np.maximum(limits[is_limit], 1.0)
    box = sp.diags_array(1 / far) @ sp.vstack([sp.eye_array(size), -sp.eye_array(size)], format="csr")[is_limit]
    slope, zeros = hessian @ start - problem.target, np.zeros(len(sums))
    program = QuadraticProgram(
        sp.csc_array(unit * curvature), slope, box, limits[is_limit] / far, sp.csc_array(sums), zeros
    )
    outcome = run_clarabel(program, should_stop)
    if outcome.status != "ended":
        return None, outcome.steps
    # An interior point never quite reaches a bound. A variable is on one if its multiplier outweighs its slack.
    reach = np.minimum((problem.upper - problem.lower) / unit, np.abs(outcome.x).max())
    binds = np.zeros(2 * size, bool)
    binds[is_limit] = outcome.ineq / far * np.tile(reach, 2)[is_limit] > outcome.slack * far
    beta = np.where(binds[:size], problem.upper, np.where(binds[size:], problem.lower, start + unit * outcome.x))
    return beta, outcome.steps


def _correct(problem: DualProblem, hessian: Floats, sums: Floats, beta: Floats) -> bool:
    """One active-set step, in place, toward the exact support set. Say whether another is needed.

    It moves the free variables, and the worst of those wrongly on a bound, toward the margin.
    """
    residual = problem.target - hessian @ beta
    excess = residual - problem.offsets(beta, residual) @ sums
    violation = np.where(np.where(excess > 0, beta < problem.upper, beta > problem.lower), np.abs(excess), 0.0)
    if violation.max() <= max(1e-12, 10 * _value_rounding(hessian, beta)):
        return False
    moving = (beta > problem.lower) & (beta < problem.upper)
    if violation[moving].max(initial=0.0) < 1e-3 * violation.max():
        moving[violation.argmax()] = True
    block = hessian[np.ix_(moving, moving)]
    largest = np.abs(block).max() or 1.0
    ties = largest * sums[sums[:, moving].any(axis=1)][:, moving]
    # With a ridge the size of rounding, a flat direction gets a long move, which ends at a bound.
    block[np.diag_indices(len(block))] += 8 * EPSILON * len(block) * largest
    system = np.block([[block, ties.T], [ties, np.zeros((len(ties), len(ties)))]])
    errors = np.concatenate([excess[moving], np.zeros(len(ties))])
    move = np.linalg.solve(system, errors)[: len(block)]
    bound = np.where(move > 0, problem.upper[moving], problem.lower[moving])
    room = np.divide(bound - beta[moving], move, out=np.full(len(move), np.inf), where=move != 0)
    share = min(1.0, room.min())
    moved = beta.copy()
    moved[moving] = np.where(room <= share, bound, beta[moving] + share * move)
    moved = problem.nearest_feasible(moved)
    change = moved - beta
    if change @ (excess - 0.5 * (hessian @ change)) <= 0:
        return False
    beta[:] = moved
    return True

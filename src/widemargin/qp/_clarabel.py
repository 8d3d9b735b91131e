"""Solve a program with Clarabel's interior-point method, and polish the result on its active set."""

from collections.abc import Callable
from dataclasses import replace
from threading import Event

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from .._core.arrays import Indices
from .._core.threads import run_interruptibly
from ._program import PrimalDualPoint, QuadraticProgram


def run_clarabel(
    program: QuadraticProgram, should_stop: Callable[[int], bool] = lambda steps: False
) -> PrimalDualPoint:
    import clarabel

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
    # Clarabel's tolerances are partly absolute, so a small objective goes in at a size near one.
    unit = min(max(float(abs(program.P).max()), float(np.abs(program.q).max())), 1.0) or 1.0
    equalities = len(program.b)
    solver = clarabel.DefaultSolver(
        sp.csc_matrix(sp.triu(program.P) / unit),
        program.q / unit,
        sp.csc_matrix(sp.vstack([program.A, program.G])),
        np.concatenate([program.b, program.h]),
        [clarabel.ZeroConeT(equalities), clarabel.NonnegativeConeT(len(program.h))],
        settings,
    )
    interrupted = Event()
    solver.set_termination_callback(lambda info: interrupted.is_set() or should_stop(info.iterations))
    try:
        solution = run_interruptibly(solver.solve)
    finally:
        interrupted.set()
    name, multipliers = str(solution.status), unit * np.array(solution.z)
    status = "infeasible" if "PrimalInfeasible" in name else "unbounded" if "DualInfeasible" in name else "ended"
    slack = np.array(solution.s)[equalities:]
    return PrimalDualPoint(
        status, np.array(solution.x), multipliers[equalities:], multipliers[:equalities], slack, solution.iterations
    )


_MOST_ACTIVE_SETS = 4


def polish(program: QuadraticProgram, outcome: PrimalDualPoint) -> PrimalDualPoint:
    """Make the multipliers of inactive constraints exactly zero, by guessing the active set and correcting the guess.

    The interior point is kept if its KKT error stays the smaller one.
    """
    binds, best = outcome.ineq > outcome.slack, outcome
    for _ in range(_MOST_ACTIVE_SETS):
        try:
            on_active_set = _solve_on_active_set(program, outcome, np.flatnonzero(binds))
        except RuntimeError:  # a pivot of exactly zero
            break
        candidate = replace(on_active_set, ineq=np.maximum(on_active_set.ineq, 0.0))
        if _error(program, candidate) <= max(_error(program, best), 1e-14):
            best = candidate
        wrong = np.where(binds, on_active_set.ineq, on_active_set.slack) < -1e-13
        if not wrong.any():
            break
        binds = binds ^ wrong
    return best


def _solve_on_active_set(program: QuadraticProgram, outcome: PrimalDualPoint, binding: Indices) -> PrimalDualPoint:
    """Solve with the binding constraints as equalities, staying near `outcome` where that leaves a choice."""
    size, active_rows = len(program.q), sp.vstack([program.A, program.G[binding]])
    system = sp.block_array([[program.P, active_rows.T], [active_rows, None]], format="csc")
    right = np.concatenate([-program.q, program.b, program.h[binding]])
    # Regularising the diagonal makes a singular system solvable, and iterative refinement removes its effect.
    factors = splu(sp.csc_array(system + sp.diags_array(np.repeat([1e-9, -1e-9], [size, active_rows.shape[0]]))))
    point = np.concatenate([outcome.x, outcome.eq, outcome.ineq[binding]])
    for _ in range(5):
        point += factors.solve(right - system @ point)
    ineq = np.zeros(len(program.h))
    x, eq, ineq[binding] = np.split(point, [size, size + len(program.b)])
    return replace(outcome, x=x, ineq=ineq, eq=eq, slack=program.h - program.G @ x)


def _error(program: QuadraticProgram, point: PrimalDualPoint) -> float:
    gradient = program.P @ point.x + program.q + program.G.T @ point.ineq + program.A.T @ point.eq
    unmet = np.minimum(point.ineq, program.h - program.G @ point.x)
    return float(np.abs(np.concatenate([gradient, unmet, program.A @ point.x - program.b])).max())

"""Turn an interior point into one whose multipliers are exactly zero on the constraints that do not bind."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from .._core.arrays import Indices
from ._clarabel import Outcome
from ._program import Program

_MOST_GUESSES = 4


def polish(program: Program, outcome: Outcome) -> Outcome:
    """Guess which constraints bind, and correct the guess. Keep the interior point if it stays the better one."""
    binds, best = outcome.ineq > outcome.slack, outcome
    for _ in range(_MOST_GUESSES):
        try:
            held = _hold(program, outcome, np.flatnonzero(binds))
        except RuntimeError:  # a pivot of exactly zero
            break
        candidate = replace(held, ineq=np.maximum(held.ineq, 0.0))
        if _error(program, candidate) <= max(_error(program, best), 1e-14):
            best = candidate
        wrong = np.where(binds, held.ineq, held.slack) < -1e-13
        if not wrong.any():
            break
        binds = binds ^ wrong
    return best


def _hold(program: Program, outcome: Outcome, binding: Indices) -> Outcome:
    """Solve with the binding constraints as equalities, staying near `outcome` where that leaves a choice."""
    size, held = len(program.q), sp.vstack([program.A, program.G[binding]])
    system = sp.block_array([[program.P, held.T], [held, None]], format="csc")
    right = np.concatenate([-program.q, program.b, program.h[binding]])
    # A nudge to the diagonal makes a singular system solvable; refinement takes its effect out again.
    factors = splu(sp.csc_array(system + sp.diags_array(np.repeat([1e-9, -1e-9], [size, held.shape[0]]))))
    point = np.concatenate([outcome.x, outcome.eq, outcome.ineq[binding]])
    for _ in range(5):
        point += factors.solve(right - system @ point)
    ineq = np.zeros(len(program.h))
    x, eq, ineq[binding] = np.split(point, [size, size + len(program.b)])
    return replace(outcome, x=x, ineq=ineq, eq=eq, slack=program.h - program.G @ x)


def _error(program: Program, point: Outcome) -> float:
    gradient = program.P @ point.x + program.q + program.G.T @ point.ineq + program.A.T @ point.eq
    unmet = np.minimum(point.ineq, program.h - program.G @ point.x)
    return float(np.abs(np.concatenate([gradient, unmet, program.A @ point.x - program.b])).max())

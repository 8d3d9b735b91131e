"""Solve a convex quadratic program, or check a point that the user brings."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Matrix
from ._clarabel import polish, run_clarabel
from ._program import QuadraticProgram, Scaling, equilibrate, no_scaling, read_program, vector
from ._result import Result, check_kkt, gradient_sizes, row_sizes

_TOL = 1e-6


def solve(P: Any, q: Any, G: Any = None, h: Any = None, A: Any = None, b: Any = None) -> Result:
    """Minimise ``x'Px/2 + q'x`` subject to ``Gx <= h`` and ``Ax = b``. Matrices may be dense or sparse.

    Returns
    -------
    result : Result
        ``x``, ``objective``, ``ineq_multipliers``, ``eq_multipliers``, their ``ineq_shadow_prices`` and
        ``eq_shadow_prices``, ``kkt`` and ``optimal``. It prints as a table.

    Raises
    ------
    ValueError
        If the problem is infeasible, unbounded or not convex.
    """
    program = read_program(P, q, G, h, A, b)
    equilibrated, results, statuses = equilibrate(program), [], []
    # A few stray numbers, such as 1e20 for "no limit", can make the unscaled problem the better one.
    for units in (equilibrated, no_scaling(program)):
        scaled = units.apply(program)
        outcome = run_clarabel(scaled)
        if outcome.status == "ended":
            # A failed run may end at numbers that overflow, and it then fails the KKT test.
            with np.errstate(over="ignore", invalid="ignore"):
                point = units.undo(polish(scaled, outcome))
                results.append(check_kkt(program, equilibrated, point.x, point.ineq, point.eq, _TOL))
            if results[-1].optimal:
                return results[-1]
        # A direction of endless descent proves nothing unless some point is feasible.
        statuses.append(outcome.status if outcome.status == "infeasible" or _is_feasible(scaled) else "infeasible")
    if statuses[0] == "infeasible":
        raise ValueError("The problem is infeasible: no x meets all of its constraints.")
    if statuses[0] == "unbounded":
        raise ValueError("The problem is unbounded: the objective falls without limit within its constraints.")
    message = f"The solver ended at a point that fails {', '.join(results[0].kkt.failed)}. Rescale the problem."
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return results[0]


def _is_feasible(program: QuadraticProgram) -> bool:
    nearest = replace(program, P=sp.eye_array(len(program.q), format="csc"), q=np.zeros(len(program.q)))
    return run_clarabel(nearest).status != "infeasible"


def check(
    P: Any,
    q: Any,
    G: Any = None,
    h: Any = None,
    A: Any = None,
    b: Any = None,
    *,
    x: Any,
    ineq_multipliers: Any = None,
    eq_multipliers: Any = None,
    tol: float = 1e-6,
) -> Result:
    """Test the KKT conditions of the problem that `solve` takes, at the point ``x``.

    Multipliers that are not given are fitted, on the constraints that bind at ``x``, to come as near to
    stationarity as any can. ``tol`` is relative to the size of each condition's terms.

    Returns
    -------
    result : Result
        As from `solve`. ``optimal`` is the verdict, and ``kkt.failed`` names the conditions that fail.
    """
    if not (isinstance(tol, Real) and 0 < tol < np.inf):
        raise ValueError(f"tol must be a positive, finite number; got {tol!r}.")
    program = read_program(P, q, G, h, A, b)
    point = vector("x", x, len(program.q))
    ineq = None if ineq_multipliers is None else vector("ineq_multipliers", ineq_multipliers, len(program.h))
    eq = None if eq_multipliers is None else vector("eq_multipliers", eq_multipliers, len(program.b))
    units = equilibrate(program)
    return check_kkt(program, units, point, *_fit_multipliers(program, units, point, ineq, eq, tol), tol)


def _fit_multipliers(
    program: QuadraticProgram, units: Scaling, x: Floats, ineq: Floats | None, eq: Floats | None, tol: float
) -> tuple[Floats, Floats]:
    G, h, A = program.G, program.h, program.A
    binding = np.flatnonzero((G @ x - h >= -tol * row_sizes(G, h, x, units)) & (ineq is None))
    unknown = np.arange(A.shape[0] if eq is None else 0)
    ineq, eq = np.zeros(len(h)) if ineq is None else ineq, np.zeros(A.shape[0]) if eq is None else eq
    if len(binding) + len(unknown):
        # The best multipliers are those of the steepest step that the constraints allow. Each entry of the
        # gradient is measured against its own size, as the KKT test measures it.
        weights = 1 / gradient_sizes(program, units, x)
        gradient = weights * (program.P @ x + program.q + G.T @ ineq + A.T @ eq)
        (G_active, G_norms), (A_unknown, A_norms) = (
            _unit_rows(rows @ sp.diags_array(weights)) for rows in (G[binding], A[unknown])
        )
        identity = sp.eye_array(len(x), format="csc")
        step = QuadraticProgram(identity, gradient, G_active, np.zeros(len(binding)), A_unknown, np.zeros(len(unknown)))
        outcome = polish(step, run_clarabel(step))
        ineq[binding], eq[unknown] = outcome.ineq / G_norms, outcome.eq / A_norms
    return ineq, eq


def _unit_rows(matrix: Matrix) -> tuple[Matrix, Floats]:
    sizes = abs(matrix).sum(axis=1)
    sizes[sizes == 0] = 1.0
    return sp.csc_array(sp.diags_array(1 / sizes) @ matrix), sizes

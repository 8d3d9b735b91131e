"""Solve a convex quadratic program."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from ._clarabel import run_clarabel
from ._polish import polish
from ._program import Program, read_program
from ._result import Result, judge
from ._units import given_units, natural_units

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
    natural, results, verdicts = natural_units(program), [], []
    # A few stray numbers, such as 1e20 for "no limit", can make the given units the better ones.
    for units in (natural, given_units(program)):
        scaled = units.apply(program)
        outcome = run_clarabel(scaled)
        if outcome.status == "ended":
            # A failed run may end at numbers that overflow, and the verdict will say so.
            with np.errstate(over="ignore", invalid="ignore"):
                point = units.undo(polish(scaled, outcome))
                results.append(judge(program, natural, point.x, point.ineq, point.eq, _TOL))
            if results[-1].optimal:
                return results[-1]
        # A direction of endless descent proves nothing unless some point is feasible.
        verdicts.append(outcome.status if outcome.status == "infeasible" or _is_feasible(scaled) else "infeasible")
    if verdicts[0] == "infeasible":
        raise ValueError("The problem is infeasible: no x meets all of its constraints.")
    if verdicts[0] == "unbounded":
        raise ValueError("The problem is unbounded: the objective falls without limit within its constraints.")
    message = f"The solver ended at a point that fails {', '.join(results[0].kkt.failed)}. Rescale the problem."
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    return results[0]


def _is_feasible(program: Program) -> bool:
    nearest = replace(program, P=sp.eye_array(len(program.q), format="csc"), q=np.zeros(len(program.q)))
    return run_clarabel(nearest).status != "infeasible"

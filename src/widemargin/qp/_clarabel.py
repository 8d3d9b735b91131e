"""The call to Clarabel."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Event

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats
from .._core.threads import run_interruptibly
from ._program import Program


@dataclass(frozen=True)
class Outcome:
    status: str  # "infeasible", "unbounded", or "ended" with a point that the caller must judge
    x: Floats
    ineq: Floats
    eq: Floats
    slack: Floats
    steps: int


def run_clarabel(program: Program, should_stop: Callable[[int], bool] = lambda steps: False) -> Outcome:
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
    return Outcome(
        status, np.array(solution.x), multipliers[equalities:], multipliers[:equalities], slack, solution.iterations
    )

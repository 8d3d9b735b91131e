"""Units in which a program's numbers are near one, whatever units it was written in."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from .._core.arrays import Floats
from ._clarabel import Outcome
from ._program import Program


@dataclass(frozen=True)
class Units:
    """Powers of two, so that a change of units rounds nothing."""

    x: Floats
    ineq_rows: Floats
    eq_rows: Floats
    objective: float

    def apply(self, program: Program) -> Program:
        columns = sp.diags_array(self.x)
        return Program(
            sp.csc_array(columns @ program.P @ columns / self.objective),
            program.q * self.x / self.objective,
            sp.csc_array(sp.diags_array(1 / self.ineq_rows) @ program.G @ columns),
            program.h / self.ineq_rows,
            sp.csc_array(sp.diags_array(1 / self.eq_rows) @ program.A @ columns),
            program.b / self.eq_rows,
        )

    def undo(self, outcome: Outcome) -> Outcome:
        return replace(
            outcome,
            x=outcome.x * self.x,
            ineq=outcome.ineq * self.objective / self.ineq_rows,
            eq=outcome.eq * self.objective / self.eq_rows,
            slack=outcome.slack * self.ineq_rows,
        )


def given_units(program: Program) -> Units:
    return Units(np.ones(len(program.q)), np.ones(len(program.h)), np.ones(len(program.b)), 1.0)


def natural_units(program: Program) -> Units:
    """Bring the logarithms of the program's nonzero numbers near zero, by least squares.

    P's diagonal stands for all of P, whose other entries it bounds.
    """
    size = len(program.q)
    # A line per constraint, then q, then P's diagonal; the limits are a last column, which has no unit.
    left = sp.vstack([program.G, program.A, sp.csr_array(np.array([program.q, program.P.diagonal()]))])
    numbers = sp.coo_array(sp.hstack([left, sp.csr_array(np.concatenate([program.h, program.b, [0, 0]])[:, None])]))
    numbers.eliminate_zeros()
    objective_line, each = left.shape[0] - 2, np.arange(numbers.nnz)
    powers = np.where(numbers.row > objective_line, 2.0, 1.0) * (numbers.col < size)
    of_x = sp.csr_array((powers, (each, np.minimum(numbers.col, size - 1))), (len(each), size))
    of_line = sp.csr_array(
        (-np.ones(len(each)), (each, np.minimum(numbers.row, objective_line))), (len(each), objective_line + 1)
    )
    exponents = lsqr(sp.hstack([of_x, of_line]), -np.log2(np.abs(numbers.data)), iter_lim=200)[0]
    units = np.exp2(np.clip(exponents.round(), -250, 250))
    x, ineq_rows, eq_rows = np.split(units[:-1], [size, size + len(program.h)])
    return Units(x, ineq_rows, eq_rows, float(units[-1]))

"""A quadratic program: its arrays, their validation, and their scaling."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr, splu

from .._core.arrays import Floats, Matrix


@dataclass(frozen=True)
class QuadraticProgram:
    P: Matrix
    q: Floats
    G: Matrix
    h: Floats
    A: Matrix
    b: Floats

    def objective(self, x: Floats) -> float:
        return float(x @ (0.5 * (self.P @ x) + self.q))


def read_program(P: Any, q: Any, G: Any, h: Any, A: Any, b: Any) -> QuadraticProgram:
    q = vector("q", q)
    if not len(q):
        raise ValueError("q is empty: the problem needs at least one variable.")
    P = _matrix("P", P, len(q), len(q), "q")
    # Some solvers take one triangle for the whole of P, so an asymmetric P could mean either of two problems.
    if abs(P - P.T).max() > 1e-6 * abs(P).max():
        raise ValueError("P must be symmetric. Give both of its triangles, or (P + P.T) / 2 for the same x'Px.")
    P = sp.csc_array((P + P.T) / 2)
    if not _is_semidefinite(P):
        raise ValueError(
            "The problem is not convex: P has a negative eigenvalue, so the KKT conditions would not prove a minimum. "
            "If that is only rounding, as in a product taken in float32, compute P in float64."
        )
    return QuadraticProgram(P, q, *_constraints("G", G, "h", h, len(q)), *_constraints("A", A, "b", b, len(q)))


def vector(name: str, values: Any, length: int | None = None) -> Floats:
    array = _numbers(name, values)
    if sum(size > 1 for size in array.shape) > 1 or length not in (None, array.size):
        wanted = "a vector" if length is None else f"a vector of length {length}"
        raise ValueError(f"{name} must be {wanted}; got shape {array.shape}.")
    return array.ravel()


def _numbers(name: str, values: Any) -> Floats:
    if values is None:
        raise ValueError(f"{name} must hold numbers; got None. Give zeros for a term that is absent.")
    try:
        if np.iscomplexobj(values):
            raise TypeError("they must be real, not complex")
        array = np.array(values.toarray() if sp.issparse(values) else values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers only: {error}") from None
    if not np.isfinite(array).all():
        remedy = " Leave out a constraint that has no limit." if name == "h" else ""
        raise ValueError(f"{name} contains NaN or infinity.{remedy}")
    return array


def _matrix(name: str, values: Any, rows: int, columns: int, partner: str) -> Matrix:
    matrix = values if sp.issparse(values) else _numbers(name, values)
    if matrix.ndim < 2:
        matrix = matrix.reshape((1, -1) if 0 not in matrix.shape else (0, columns))
    if matrix.shape != (rows, columns):
        raise ValueError(f"{name} must have shape {(rows, columns)} to match {partner}; got {matrix.shape}.")
    matrix = sp.csc_array(matrix)
    _numbers(name, matrix.data)
    return matrix.astype(np.float64)


def _constraints(left_name: str, left: Any, right_name: str, right: Any, columns: int) -> tuple[Matrix, Floats]:
    if (left is None) != (right is None):
        raise ValueError(f"Give both {left_name} and {right_name}, or neither.")
    if left is None:
        return sp.csc_array((0, columns)), np.empty(0)
    right = vector(right_name, right)
    return _matrix(left_name, left, len(right), columns, f"{right_name} and q"), right


def _is_semidefinite(P: Matrix) -> bool:
    """Scale to a unit diagonal, add a little for rounding, and see whether elimination keeps its pivots positive."""
    diagonal = P.diagonal()
    if (diagonal < 0).any() or abs(P[:, np.flatnonzero(diagonal == 0)]).sum() > 0:
        return False
    unit = sp.diags_array(np.where(diagonal > 0, diagonal, 1.0) ** -0.5)
    shifted = sp.csc_array(unit @ P @ unit + 1e-9 * sp.eye_array(len(diagonal)))
    try:
        factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    except RuntimeError:  # a pivot of exactly zero
        return False
    return bool((factors.U.diagonal() > 0).all())


@dataclass(frozen=True)
class PrimalDualPoint:
    status: str  # "infeasible", "unbounded", or "ended" with a point that the caller must check
    x: Floats
    ineq: Floats
    eq: Floats
    slack: Floats
    steps: int


@dataclass(frozen=True)
class Scaling:
    """The scale of each variable, each constraint and the objective. They are powers of two, which round nothing."""

    x: Floats
    ineq_rows: Floats
    eq_rows: Floats
    objective: float

    def apply(self, program: QuadraticProgram) -> QuadraticProgram:
        columns = sp.diags_array(self.x)
        return QuadraticProgram(
            sp.csc_array(columns @ program.P @ columns / self.objective),
            program.q * self.x / self.objective,
            sp.csc_array(sp.diags_array(1 / self.ineq_rows) @ program.G @ columns),
            program.h / self.ineq_rows,
            sp.csc_array(sp.diags_array(1 / self.eq_rows) @ program.A @ columns),
            program.b / self.eq_rows,
        )

    def undo(self, outcome: PrimalDualPoint) -> PrimalDualPoint:
        return replace(
            outcome,
            x=outcome.x * self.x,
            ineq=outcome.ineq * self.objective / self.ineq_rows,
            eq=outcome.eq * self.objective / self.eq_rows,
            slack=outcome.slack * self.ineq_rows,
        )


def no_scaling(program: QuadraticProgram) -> Scaling:
    return Scaling(np.ones(len(program.q)), np.ones(len(program.h)), np.ones(len(program.b)), 1.0)


def equilibrate(program: QuadraticProgram) -> Scaling:
    """Bring the logarithms of the program's nonzero numbers near zero, by least squares.

    P's diagonal stands for all of P, whose other entries it bounds.
    """
    size = len(program.q)
    # The matrix has a row per constraint, then q, then P's diagonal. The limits are a last column, which is not scaled.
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
    return Scaling(x, ineq_rows, eq_rows, float(units[-1]))

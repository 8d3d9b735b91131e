"""Solve a linear model's Newton system, (I + rate * the sum of weight * x x') step = rhs.

Rows x have a last feature of 1, on which the identity is absent. That unknown is eliminated first, which
leaves the same system on the rows' distances from their weighted mean.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dsyr
from scipy.linalg.lapack import dpotrf, dpotrs

from .._core.arrays import EPSILON, Floats, Matrix, to_dense

Solver = Callable[[Floats], Floats]

# The largest matrix that is factorised. Beyond it, in rows and in columns, conjugate gradients take over.
MOST_FACTORISED = 2048
_MOST_GRADIENT_WORK = 2e9


@dataclass(frozen=True)
class SummedHessian:
    """The sum of outer products, or its lower triangle, which workers can add up."""

    matrix: Floats

    def __add__(self, other: "SummedHessian") -> "SummedHessian":
        return SummedHessian(self.matrix + other.matrix)

    def solver(self, rate: float, least_weight: float) -> Solver:
        total = max(float(self.matrix[-1, -1]), least_weight)
        mean = self.matrix[-1, :-1] / total
        system = dsyr(-rate * total, mean, a=(rate * self.matrix[:-1, :-1]).T, overwrite_a=True).T
        return _with_intercept(factorise(system, rate * self.matrix.diagonal()[:-1]), mean, rate * total)


@dataclass(frozen=True)
class HessianByRows:
    """The rows themselves, for data too wide to sum."""

    rows: Matrix
    weights: Floats
    gram: Floats | None  # rows @ rows.T, if it is at hand

    def solver(self, rate: float, least_weight: float) -> Solver:
        X, total = self.rows, max(float(self.weights.sum()), least_weight)
        mean, roots = X.T @ self.weights / total, np.sqrt(rate * self.weights)

        def forward(w: Floats) -> Floats:
            return roots * (X @ w - mean @ w)

        def backward(u: Floats) -> Floats:
            return X.T @ (roots * u) - (roots @ u) * mean

        if not len(roots):
            return _with_intercept(lambda rhs: rhs, mean, rate * total)
        if len(roots) > MOST_FACTORISED:
            squares = (X.multiply(X) if sp.issparse(X) else X * X).T @ self.weights
            diagonal = 1 + rate * np.maximum(squares - total * mean * mean, 0.0)
            steps = int(np.clip(_MOST_GRADIENT_WORK / X.size, 20, 1000))
            solve = conjugate_gradients(lambda w: w + backward(forward(w)), diagonal, steps)
            return _with_intercept(solve, mean, rate * total)
        # Woodbury's identity: with few rows, factorise their Gram matrix instead.
        gram, along = to_dense(X @ X.T) if self.gram is None else self.gram, X @ mean
        inner = factorise(
            roots * (gram - along - along[:, None] + mean @ mean) * roots[:, None], roots**2 * gram.diagonal()
        )
        return _with_intercept(lambda rhs: rhs - backward(inner(forward(rhs))), mean, rate * total)


def _with_intercept(solve: Solver, mean: Floats, total: float) -> Solver:
    def solve_all(rhs: Floats) -> Floats:
        step = solve(rhs[:-1] - mean * rhs[-1])
        return np.append(step, rhs[-1] / total - mean @ step)

    return solve_all


def factorise(system: Floats, sizes: Floats) -> Solver:
    """Solve with I + system, which is semidefinite but for rounding in terms whose diagonal is `sizes`.

    Only the lower triangle is read.
    """
    diagonal, ridge = system.diagonal() + 1, EPSILON
    while ridge < 1:
        np.fill_diagonal(system, diagonal + ridge * sizes)
        factor, failed = dpotrf(system.T, clean=False)
        if not failed:
            return lambda rhs: dpotrs(factor, rhs)[0]
        ridge *= 30
    return lambda rhs: rhs / (1 + sizes)


def conjugate_gradients(multiply: Solver, diagonal: Floats, most_steps: int) -> Solver:
    def solve(rhs: Floats) -> Floats:
        x, residual, direction = np.zeros(len(rhs)), rhs.copy(), rhs / diagonal
        size = first_size = float(residual @ direction)
        for _ in range(most_steps):
            if not size > 1e-6 * first_size:
                break
            product = multiply(direction)
            length = size / float(direction @ product)
            x += length * direction
            residual -= length * product
            size, previous = float(residual @ (residual / diagonal)), size
            direction = residual / diagonal + size / previous * direction
        return x

    return solve

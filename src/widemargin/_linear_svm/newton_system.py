"""Solve a linear model's Newton system, (I + rate * the sum of weight * x x') step = rhs.

Rows x have a last feature of 1, on which the identity is absent. That unknown is eliminated first, which
leaves the same system on the rows' distances from their weighted mean.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular

from .._compiled.jit import compiled
from .._compiled.lapack import PLAIN, TRANSPOSED, UPPER, dpotrf, dtrsv
from .._core.arrays import EPSILON, Floats, Matrix, to_dense

Solver = Callable[[Floats], Floats]
# The solver for w alone, the rows' weighted mean, and their total weight.
ReducedSystem = tuple[Solver, Floats, float]

# The largest matrix that is factorised. Beyond it, in rows and in columns, conjugate gradients take over.
MOST_FACTORISED = 2048
_MOST_GRADIENT_WORK = 2e9


def is_wide(rows: int, columns: int) -> bool:
    """Whether the system is better solved through its rows than summed."""
    return columns > MOST_FACTORISED or columns > max(256, 2 * rows)


@dataclass(frozen=True)
class SummedHessian:
    """The sum of outer products, or its lower triangle, which workers can add up."""

    matrix: Floats

    def __add__(self, other: "SummedHessian") -> "SummedHessian":
        return SummedHessian(self.matrix + other.matrix)

    def reduced(self, rate: float, least_weight: float) -> tuple[Floats, Floats, Floats, float]:
        size = len(self.matrix) - 1
        mean, system, sizes = np.empty(size), np.empty((size, size)), np.empty(size)
        return system, sizes, mean, eliminate_intercept(self.matrix, rate, least_weight, mean, system, sizes)

    def solver(self, rate: float, least_weight: float) -> ReducedSystem:
        system, sizes, mean, total = self.reduced(rate, least_weight)
        return factorise(system, sizes), mean, total


class Basis:
    """For a Hessian whose first features x were summed as `scales` * (factor @ x), which a design has more cheaply.

    The factor is lower triangular. Scaled, it is F, and in its basis the identity becomes F F', whose diagonal is 1.
    """

    def __init__(self, factor: Floats) -> None:
        self.scales = 1 / np.linalg.norm(factor, axis=1)
        self._factor = self.scales[:, None] * factor
        self._off_diagonal = np.tril(self._factor @ self._factor.T, -1)

    def solver(self, hessian: SummedHessian, rate: float, least_weight: float) -> ReducedSystem:
        factor, first = self._factor, len(self._factor)
        system, sizes, mean, total = hessian.reduced(rate, least_weight)
        system[:first, :first] += self._off_diagonal
        solve_in_basis = factorise(system, sizes)

        def solve(rhs: Floats) -> Floats:
            x = solve_in_basis(np.append(factor @ rhs[:first], rhs[first:]))
            return np.append(x[:first] @ factor, x[first:])

        mean[:first] = solve_triangular(factor, mean[:first], lower=True, check_finite=False)
        return solve, mean, total


@dataclass(frozen=True)
class HessianByRows:
    """The rows themselves, for data too wide to sum."""

    rows: Matrix
    weights: Floats
    gram: Floats | None  # rows @ rows.T, if it is at hand

    def solver(self, rate: float, least_weight: float) -> ReducedSystem:
        X, total = self.rows, max(float(self.weights.sum()), least_weight)
        mean, roots = X.T @ self.weights / total, np.sqrt(rate * self.weights)

        def forward(w: Floats) -> Floats:
            return roots * (X @ w - mean @ w)

        def backward(u: Floats) -> Floats:
            return X.T @ (roots * u) - (roots @ u) * mean

        if not len(roots):
            return (lambda rhs: rhs), mean, total
        if len(roots) > MOST_FACTORISED:
            squares = (X.multiply(X) if sp.issparse(X) else X * X).T @ self.weights
            diagonal = 1 + rate * np.maximum(squares - total * mean * mean, 0.0)
            steps = int(np.clip(_MOST_GRADIENT_WORK / X.size, 20, 1000))
            solve = conjugate_gradients(lambda w: w + backward(forward(w)), diagonal, steps)
            return solve, mean, total
        # Woodbury's identity: with few rows, factorise their Gram matrix instead.
        gram, along = to_dense(X @ X.T) if self.gram is None else self.gram, X @ mean
        inner = factorise(
            roots * (gram - along - along[:, None] + mean @ mean) * roots[:, None], roots**2 * gram.diagonal()
        )
        return (lambda rhs: rhs - backward(inner(forward(rhs)))), mean, total


@compiled
def eliminate_intercept(
    summed: Floats, rate: float, least_weight: float, mean: Floats, system: Floats, sizes: Floats
) -> float:
    """Set the rows' `mean`, and the `system` and `sizes` that `factorise` takes. Returns the rows' total weight."""
    last = len(system)
    total = max(summed[last, last], least_weight)
    for j in range(last):
        mean[j], sizes[j] = summed[last, j] / total, rate * summed[j, j]
        for k in range(j + 1):
            system[j, k] = rate * (summed[j, k] - summed[last, j] * mean[k])
    return total


def factorise(system: Floats, sizes: Floats) -> Solver:
    """Solve with I + system, which is semidefinite but for rounding in terms whose diagonal is `sizes`.

    Only the lower triangle is read.
    """
    factor = np.empty(system.shape)
    cholesky(np.ascontiguousarray(system), np.array(sizes), factor)

    def solve(rhs: Floats) -> Floats:
        solve_factored(factor, x := np.array(rhs))
        return x

    return solve


@compiled
def cholesky(system: Floats, sizes: Floats, factor: Floats) -> None:
    """Add as small a multiple of `sizes` to the diagonal as will do. Failing that, keep the diagonal alone."""
    size, ridge = len(sizes), EPSILON
    while ridge < 1:
        for j in range(size):
            for k in range(j):
                factor[j, k] = system[j, k]
            factor[j, j] = system[j, j] + 1 + ridge * sizes[j]
        if not dpotrf(UPPER, size, factor, factor.shape[1], 0):
            return
        ridge *= 30
    for j in range(size):
        for k in range(j):
            factor[j, k] = 0.0
        factor[j, j] = np.sqrt(1 + sizes[j])


@compiled
def solve_factored(factor: Floats, x: Floats) -> None:
    size = len(factor)
    dtrsv(UPPER, TRANSPOSED, PLAIN, size, factor, size, x, 1)
    dtrsv(UPPER, PLAIN, PLAIN, size, factor, size, x, 1)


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

"""The rows of a problem so small that Python would cost more than its Newton steps, which are therefore compiled.

These are the operations of a `Shard`, whose fields they share, done in place and on one thread.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._compiled.algebra import add_row, clear, copy_into, dot_row
from .._compiled.compilable import compiled_methods
from .._compiled.jit import compiled, helper
from .._compiled.lapack import PLAIN, TRANSPOSED, UPPER, dgemv, dsyrk
from .._core.arrays import Array, Floats, Indices
from .._gram.design import MatrixDesign
from .newton_system import cholesky, eliminate_intercept, solve_factored
from .problem import LinearProblem
from .row_loops import RowSums, measure_change, slope_along, update_alphas
from .shard import MOST_UPDATED

# The rows whose outer products are summed in one call of BLAS.
_BLOCK = 128


@compiled_methods
class SmallRows(NamedTuple):
    starts: Indices
    features: Array
    values: Floats
    signs: Floats
    targets: Floats
    penalties: Floats
    diag: float
    upper: float
    shortfalls: Floats
    previous: Floats
    alphas: Floats
    motion: Floats
    beta: Floats
    active: Floats
    summed_beta: Floats  # the rows' coefficients in `dual_w`
    summed_active: Floats  # their weights in `summed`, and last the total weight of its updates
    summed: Floats
    system: Floats
    factor: Floats
    sizes: Floats
    block: Floats

    def set_direction(self, step: Floats) -> None:
        _score_rows(self.starts, self.features, self.values, step, self.motion)

    def derivatives(self, length: float, smoothing: float) -> tuple[float, float]:
        return slope_along(
            self.signs, self.penalties, self.shortfalls, self.previous, smoothing, self.diag, self.upper, self.alphas,
            self.motion, length,
        )  # fmt: skip

    def evaluate(self, length: float, smoothing: float, is_outer_step: bool, dual_w: Floats) -> RowSums:
        if is_outer_step:
            copy_into(self.previous, self.alphas)
        sums = update_alphas(
            self.signs, self.targets, self.penalties, smoothing, self.diag, self.upper, self.motion, length,
            self.shortfalls, self.previous, self.alphas, self.beta, self.active,
        )  # fmt: skip
        _update_dual_w(self.starts, self.features, self.values, self.beta, self.summed_beta, dual_w, np.bool_(False))
        return sums

    def refresh(self, dual_w: Floats) -> None:
        _update_dual_w(self.starts, self.features, self.values, self.beta, self.summed_beta, dual_w, np.bool_(True))

    def factorise(self, rate: float, least_weight: float, mean: Floats) -> float:
        _update_sum(self.starts, self.features, self.values, self.active, self.summed_active, self.block, self.summed)
        total = eliminate_intercept(self.summed, rate, least_weight, mean, self.system, self.sizes)
        cholesky(self.system, self.sizes, self.factor)
        return total

    def solve(self, x: Floats) -> None:
        solve_factored(self.factor, x)


def small_rows(design: MatrixDesign, batch: LinearProblem, alphas: Floats, beta: Floats) -> Iterator[SmallRows]:
    """Each problem's rows at w = 0 and b = 0. The solver changes `alphas` and `beta` in place.

    They share their working memory, so each must be finished before the next is drawn.
    """
    (rows, columns), bounds = design.X.shape, (batch.diag, batch.upper)
    previous, motion, active = np.empty(alphas.shape[1:]), np.zeros(rows), np.empty(rows)
    scratch = (*np.empty((2, columns, columns)), np.empty(columns), np.empty((_BLOCK, columns + 1)))
    for signs, targets, penalties, shortfalls, own_alphas, own_beta in zip(
        batch.signs, batch.targets, batch.penalties, batch.signs * batch.targets, alphas, beta, strict=True
    ):
        yield SmallRows(
            *design.flat, signs, targets, penalties, *bounds, shortfalls, previous, own_alphas, motion, own_beta,
            active, np.zeros(rows), np.zeros(rows + 1), np.zeros((columns + 1, columns + 1)), *scratch,
        )  # fmt: skip


@compiled
def _score_rows(starts: Indices, features: Array, values: Floats, w: Floats, scores: Floats) -> None:
    columns = len(w) - 1
    is_dense = len(values) > 0 and not len(features)
    for row in range(len(scores)):
        scores[row] = w[columns] if is_dense else w[columns] + dot_row(starts, features, values, row, w, 0)
    if is_dense:
        dgemv(TRANSPOSED, columns, len(scores), 1.0, values, columns, w, 1, 1.0, scores, 1)


@helper
def _update_dual_w(
    starts: Indices, features: Array, values: Floats, beta: Floats, summed: Floats, dual_w: Floats, is_fresh: bool
) -> None:
    """Add the changes from the coefficients in `summed`, or start from zero if that takes no more rows."""
    if is_fresh or measure_change(beta, summed)[0] >= 0:
        clear(dual_w)
        clear(summed)
    total = 0.0
    for row in range(len(beta)):
        change, summed[row] = beta[row] - summed[row], beta[row]
        if change != 0:
            add_row(starts, features, values, row, change, dual_w, 0)
            total += change
    dual_w[-1] += total


@helper
def _update_sum(
    starts: Indices, features: Array, values: Floats, active: Floats, before: Floats, block: Floats, summed: Floats
) -> None:
    """Bring the sum of outer products from the weights `before` to `active`, by the rule of `Shard.hessian`."""
    count, size = len(active), len(summed)
    excess, change, weight = measure_change(active, before)
    if not change:
        return
    updated = before[count] + change
    if excess >= 0 or not updated < MOST_UPDATED * weight:
        clear(summed)
        clear(before)
        updated = weight
    before[count] = updated
    for sign in (1.0, -1.0):
        filled = 0
        for row in range(count):
            change = sign * (active[row] - before[row])
            if change > 0:
                if not filled:
                    clear(block)
                block[filled, size - 1] = root = np.sqrt(change)
                add_row(starts, features, values, row, root, block, filled)
                before[row], filled = active[row], filled + 1
            if filled == len(block) or (filled and row == count - 1):
                dsyrk(UPPER, PLAIN, size, filled, sign, block, size, 1.0, summed, size)
                filled = 0

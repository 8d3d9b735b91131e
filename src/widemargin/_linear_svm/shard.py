"""The part of the Newton solver in `newton.py` that has a number for each row.

A shard holds some of the rows and never changes. Each step returns a new one, and sums whose size does not depend
on the rows, so the solver cannot tell one shard in memory from many on a cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Protocol

import numpy as np

from .._core.arrays import Floats
from .._core.threads import ThreadGroup
from .._gram.design import Design, MatrixDesign
from .newton_system import MOST_FACTORISED, Basis, HessianByRows, SummedHessian, is_wide
from .problem import LinearProblem
from .row_loops import RowSums, slope_along, sum_rows, update_alphas

# To limit rounding, the Hessian is summed afresh once its updates weigh this many times as much as it does.
MOST_UPDATED = 30.0


@dataclass(frozen=True)
class ShardSums:
    """Sums over the rows, from which the solver makes its gradient and objectives."""

    dual_w: Floats  # X' beta, and then the sum of beta
    loss: float
    dual_term: float
    alpha_sum: float  # weighted by the penalties
    squared_change: float  # of the alphas from their previous values, weighted by the penalties
    max_change: float
    worst_shortfall: float

    def __add__(self, other: "ShardSums") -> "ShardSums":
        joins: dict[str, Any] = dict.fromkeys(vars(self), add) | {"max_change": max, "worst_shortfall": max}
        return ShardSums(**{name: join(getattr(self, name), getattr(other, name)) for name, join in joins.items()})


@dataclass(frozen=True)
class Shard:
    design: Design
    problem: LinearProblem
    # The shortfalls are updated by each step and never recomputed. Those of the free rows then keep their digits as
    # they vanish, and so do the alphas, which are made from them by dividing by a vanishing `smoothing`.
    shortfalls: Floats
    previous: Floats
    alphas: Floats
    smoothing: float
    motion: Floats  # the change in each row's score along the search direction
    beta: Floats
    dual_w: Floats
    active: Floats  # each row's weight in the Newton system
    # The running sum of outer products, the rows' weights in it, and the total weight of its updates.
    summed: tuple[Floats, Floats, float] | None = None

    @classmethod
    def start(cls, design: Design, problem: LinearProblem) -> "Shard":
        """At w = 0 and b = 0."""
        sides, rows = np.zeros(problem.signs.shape), np.zeros(len(problem.penalties))
        dual_w = np.zeros(len(design.centre) + 1)
        return cls(design, problem, problem.shortfalls(rows), sides, sides, 1.0, rows, rows, dual_w, rows)

    def __sizeof__(self) -> int:
        return 5 * self.alphas.nbytes + 4 * self.beta.nbytes + (self.summed[0].nbytes if self.summed else 0)

    def set_direction(self, threads: ThreadGroup, step: Floats) -> tuple["Shard", Floats]:
        """Set the search direction, in w and the centred intercept, and return the `derivatives` at full length."""
        directed = replace(self, motion=self.design.scores(step[:-1], threads) + step[-1])
        return directed, directed.derivatives(threads, 1.0)

    def derivatives(self, threads: ThreadGroup, length: float) -> Floats:
        problem = self.problem
        state = (self.shortfalls, self.previous, self.smoothing, problem.diag, problem.upper, self.alphas)
        return np.array(slope_along(problem.signs, problem.penalties, *state, self.motion, length))

    def evaluate(
        self, threads: ThreadGroup, length: float, smoothing: float, is_outer_step: bool
    ) -> tuple["Shard", ShardSums]:
        """Compute the alphas `length` along the direction. An outer step first updates the multipliers."""
        problem, (beta, active) = self.problem, np.empty((2, len(self.beta)))
        previous = self.alphas if is_outer_step else self.previous
        shortfalls, alphas = self.shortfalls.copy(), np.empty(previous.shape)
        sums = update_alphas(
            problem.signs, problem.targets, problem.penalties, smoothing, problem.diag, problem.upper, self.motion,
            length, shortfalls, previous, alphas, beta, active,
        )  # fmt: skip
        changed = np.flatnonzero(beta != self.beta)
        if len(changed) < np.count_nonzero(beta != 0):
            dual_w = self.dual_w + self._combine(changed, beta[changed] - self.beta[changed], threads)
        else:
            dual_w = self._fresh_dual_w(beta, threads)
        state = (shortfalls, previous, alphas, smoothing, self.motion, beta, dual_w, active, self.summed)
        return Shard(self.design, problem, *state), ShardSums(dual_w, *sums)

    def refresh(self, threads: ThreadGroup) -> tuple["Shard", Floats]:
        """Sum X' beta afresh, without the rounding that earlier steps left in it."""
        dual_w = self._fresh_dual_w(self.beta, threads)
        return replace(self, dual_w=dual_w), dual_w

    def signed_sums(self, threads: ThreadGroup) -> Floats:
        """The sum of the positive coefficients, and the size of that of the negative ones."""
        return np.array([self.beta[self.beta > 0].sum(), -self.beta[self.beta < 0].sum()])

    def rescale(self, threads: ThreadGroup, positive: float, negative: float) -> tuple["Shard", float]:
        """Multiply the coefficients of each sign by a factor. Only `audit` may follow."""
        return replace(self, beta=self.beta * np.where(self.beta > 0, positive, negative)), 0.0

    def coefficients(self, threads: ThreadGroup) -> list[Floats]:
        return [self.beta]

    def audit(self, threads: ThreadGroup, weights: Floats) -> ShardSums:
        """Fresh sums for w, b and the coefficients. Here `max_change` is the largest KKT violation."""
        exact = replace(self, design=self.design.in_float64())
        found = sum_rows(self.problem, exact.design.scores(weights[:-1], threads) + weights[-1], self.beta)
        sums = (found.loss, found.dual_term, found.alpha_sum, 0.0, found.violation, found.worst_shortfall)
        return ShardSums(exact._fresh_dual_w(self.beta, threads), *sums)

    def _fresh_dual_w(self, beta: Floats, threads: ThreadGroup) -> Floats:
        support = np.flatnonzero(beta != 0)
        return self._combine(support, beta[support], threads)

    def _combine(self, rows: Any, coef: Floats, threads: ThreadGroup) -> Floats:
        return np.append(self.design.combine(rows, coef, threads), coef.sum())

    def hessian(self, threads: ThreadGroup, is_whole: bool) -> tuple["Shard", SummedHessian | HessianByRows]:
        design, active = self.design, self.active
        rows, columns = np.flatnonzero(active > 0), len(design.centre)
        if is_whole and is_wide(len(active), columns) and isinstance(design, MatrixDesign):
            gram = design.gram[np.ix_(rows, rows)] if len(active) <= MOST_FACTORISED else None
            return self, HessianByRows(design.X[rows], active[rows], gram)
        if self.summed is not None:
            matrix, before, updated = self.summed
            changed = np.flatnonzero(active != before)
            change = active[changed] - before[changed]
            updated += float(np.abs(change).sum())
            if len(changed) < len(rows) and updated < MOST_UPDATED * active.sum():
                matrix = matrix.copy()
                design.add_outer(changed, change, matrix, threads)
                return replace(self, summed=(matrix, active, updated)), SummedHessian(matrix)
        matrix = np.zeros((columns + 1, columns + 1))
        design.add_outer(rows, active[rows], matrix, threads)
        return replace(self, summed=(matrix, active, float(active.sum()))), SummedHessian(matrix)


class Shards(Protocol):
    """Pieces of the rows, here or on a cluster. A function is called as f(piece, threads, *arguments) on each.

    The functions must not change their piece, since a lost one is made again by calling them again.
    """

    is_local: bool

    @property
    def per_process(self) -> int:
        """How many pieces share one process's cache."""

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of the answers, in the pieces' order."""

    def derive(self, make: Callable[..., Any], *arguments: Any) -> "Shards":
        """New parts of the data, which stay where the old ones are."""

    def run(self, step: Callable[..., tuple[Any, Any]], *arguments: Any) -> Any:
        """Replace each piece by the first result, a `Shard`, and return the sum of the second."""


@dataclass
class LocalShards:
    pieces: list[Any]
    threads: ThreadGroup
    is_local: bool = True

    @property
    def per_process(self) -> int:
        return len(self.pieces)

    def _each(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Any]:
        self.threads.check()
        return [function(piece, self.threads, *arguments) for piece in self.pieces]

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        return reduce(add, self._each(question, arguments))

    def derive(self, make: Callable[..., Any], *arguments: Any) -> "LocalShards":
        return LocalShards(self._each(make, arguments), self.threads)

    def run(self, step: Callable[..., tuple[Any, Any]], *arguments: Any) -> Any:
        self.pieces, answers = map(list, zip(*self._each(step, arguments), strict=True))
        return reduce(add, answers)


class ShardedRows:
    """The `Rows` of `newton.py`, as sums over shards."""

    def __init__(self, shards: Shards, is_whole: bool, basis: Basis | None = None) -> None:
        """`is_whole` tells that one shard in this process has all the rows. `basis` is that of the designs' sums."""
        self._shards, self._is_whole, self._basis = shards, is_whole, basis

    def set_direction(self, step: Floats) -> None:
        # A cluster may replay the call later, by when the solver has overwritten `step`.
        self._at_full_length = self._shards.run(Shard.set_direction, step.copy())

    def derivatives(self, length: float, smoothing: float) -> tuple[float, float]:
        found = self._at_full_length if length == 1 else self._shards.ask(Shard.derivatives, length)
        return float(found[0]), float(found[1])

    def evaluate(self, length: float, smoothing: float, is_outer_step: bool, dual_w: Floats) -> RowSums:
        sums = self._shards.run(Shard.evaluate, length, smoothing, is_outer_step)
        dual_w[:] = sums.dual_w
        return sums.loss, sums.dual_term, sums.alpha_sum, sums.squared_change, sums.max_change, sums.worst_shortfall

    def refresh(self, dual_w: Floats) -> None:
        dual_w[:] = self._shards.run(Shard.refresh)

    def factorise(self, rate: float, least_weight: float, mean: Floats) -> float:
        hessian = self._shards.run(Shard.hessian, self._is_whole)
        if self._basis is None:
            self._solve, mean[:-1], weight = hessian.solver(rate, least_weight)
        else:
            self._solve, mean[:-1], weight = self._basis.solver(hessian, rate, least_weight)
        return float(weight)

    def solve(self, x: Floats) -> None:
        x[:-1] = self._solve(x[:-1])

"""The rows' side of `linear_newton`: everything that has a number for each row.

A shard never changes. Each step returns a new one, and sums whose size does not depend on the rows, so the
solver cannot tell one shard in memory from many on a cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Protocol

import numpy as np

from .._compiled.jit import compiled
from .._core.arrays import Floats
from .._core.threads import ThreadGroup
from .._gram.design import Design, MatrixDesign
from .newton_system import MOST_FACTORISED, ByRows, Summed
from .problem import LinearProblem


@compiled
def respond(
    signs: Floats,
    targets: Floats,
    penalties: Floats,
    shortfalls: Floats,
    anchors: Floats,
    width: float,
    softness: float,
    cap: float,
    shares: Floats,
    beta: Floats,
    curved: Floats,
) -> tuple[float, float, float, float, float]:
    """Set each share to its best response, and add to each row's `beta` and, if it is not clipped, `curved`.

    Returns the loss, the reward, the sum of multipliers, and the shares' distance from their anchors:
    weighted and squared, and at most.
    """
    loss = reward = mass = distance = farthest = 0.0
    rate = 1 / (softness + width)
    for side in range(len(signs)):
        for row in range(len(penalties)):
            penalty, sign, anchor = penalties[row], signs[side, row], anchors[side, row]
            wish = (shortfalls[side, row] + width * anchor) * rate
            shares[side, row] = share = min(max(wish, 0.0), cap)
            beta[row] += penalty * sign * share
            curved[row] += penalty * ((wish > 0) & (wish < cap))
            excess = max(shortfalls[side, row], 0.0)
            loss += penalty * excess * (excess if softness else 1.0)
            reward += penalty * share * (sign * targets[side, row] - 0.5 * softness * share)
            mass += penalty * share
            distance += penalty * (share - anchor) * (share - anchor)
            farthest = max(farthest, abs(share - anchor))
    return loss, reward, mass, distance, farthest


@compiled
def slope_along(
    signs: Floats,
    penalties: Floats,
    shortfalls: Floats,
    anchors: Floats,
    width: float,
    softness: float,
    cap: float,
    shares: Floats,
    motion: Floats,
    length: float,
) -> tuple[float, float]:
    """When scores move by length * motion: how much the smoothed loss's slope has grown, and its curvature."""
    growth = curvature = 0.0
    rate = 1 / (softness + width)
    for side in range(len(signs)):
        for row in range(len(penalties)):
            change = -signs[side, row] * motion[row]
            wish = (shortfalls[side, row] + length * change + width * anchors[side, row]) * rate
            growth += penalties[row] * change * (min(max(wish, 0.0), cap) - shares[side, row])
            curvature += penalties[row] * change * change * ((wish > 0) & (wish < cap))
    return growth, curvature * rate


# A running sum is made afresh once this many times its own weight has passed through it, for rounding.
_MOST_TRAFFIC = 30.0


@dataclass(frozen=True)
class Survey:
    """What the shares add up to."""

    pull: Floats  # X' beta, and then the sum of beta
    loss: float
    reward: float
    mass: float  # the sum of the multipliers
    distance: float  # of the shares from their anchors, weighted and squared
    farthest: float
    worst_shortfall: float

    def __add__(self, other: "Survey") -> "Survey":
        sums = (getattr(self, name) + getattr(other, name) for name in ("pull", "loss", "reward", "mass", "distance"))
        largest = (max(getattr(self, name), getattr(other, name)) for name in ("farthest", "worst_shortfall"))
        return Survey(*sums, *largest)


@dataclass(frozen=True)
class Shard:
    design: Design
    problem: LinearProblem
    # Updated by each step and never recomputed. Those of the free rows then keep their digits as they vanish,
    # and so do the shares, which are made from them by dividing by a vanishing width.
    shortfalls: Floats
    anchors: Floats
    shares: Floats
    width: float
    motion: Floats
    beta: Floats
    pull: Floats
    curved: Floats  # each row's weight in the Newton system
    # The running sum of outer products, the weights that are in it, and all that has passed through it.
    summed: tuple[Floats, Floats, float] | None = None

    @classmethod
    def start(cls, design: Design, problem: LinearProblem) -> "Shard":
        """At w = 0 and b = 0."""
        sides, rows = np.zeros(problem.signs.shape), np.zeros(len(problem.penalties))
        pull = np.zeros(len(design.centre) + 1)
        return cls(design, problem, problem.shortfalls(rows), sides, sides, 1.0, rows, rows, pull, rows)

    def __sizeof__(self) -> int:
        return 5 * self.shares.nbytes + 4 * self.beta.nbytes + (self.summed[0].nbytes if self.summed else 0)

    def aim(self, threads: ThreadGroup, step: Floats) -> tuple["Shard", Floats]:
        """Take a direction in the weights and the centred intercept, and `probe` it at full length."""
        aimed = replace(self, motion=self.design.scores(step[:-1], threads) + step[-1])
        return aimed, aimed.probe(threads, 1.0)

    def probe(self, threads: ThreadGroup, length: float) -> Floats:
        problem = self.problem
        smoothing = (self.anchors, self.width, problem.softness, problem.cap)
        found = slope_along(
            problem.signs, problem.penalties, self.shortfalls, *smoothing, self.shares, self.motion, length
        )
        return np.array(found)

    def survey(self, threads: ThreadGroup, length: float, width: float, reanchor: bool) -> tuple["Shard", Survey]:
        """Move `length` along the direction, perhaps anchor the shares where they were, and let them respond."""
        problem, anchors = self.problem, self.shares if reanchor else self.anchors
        shortfalls = self.shortfalls + length * (-problem.signs * self.motion) if length else self.shortfalls
        shares, (beta, curved) = np.empty(anchors.shape), np.zeros((2, len(self.beta)))
        terms = (problem.signs, problem.targets, problem.penalties)
        sums = respond(*terms, shortfalls, anchors, width, problem.softness, problem.cap, shares, beta, curved)
        changed = np.flatnonzero(beta != self.beta)
        if len(changed) < np.count_nonzero(beta != 0):
            pull = self.pull + self._pull_of(changed, beta[changed] - self.beta[changed], threads)
        else:
            pull = self._whole_pull(beta, threads)
        worst = float(shortfalls.max(initial=-np.inf)) if problem.loss == "hard" else 0.0
        state = (shortfalls, anchors, shares, width, self.motion, beta, pull, curved, self.summed)
        return Shard(self.design, problem, *state), Survey(pull, *(*sums, worst))

    def refresh(self, threads: ThreadGroup) -> tuple["Shard", Floats]:
        """Sum the pull anew, without the rounding that earlier steps left in it."""
        pull = self._whole_pull(self.beta, threads)
        return replace(self, pull=pull), pull

    def masses(self, threads: ThreadGroup) -> Floats:
        """The sum of the positive coefficients, and the size of that of the negative ones."""
        return np.array([self.beta[self.beta > 0].sum(), -self.beta[self.beta < 0].sum()])

    def shrink(self, threads: ThreadGroup, positive: float, negative: float) -> tuple["Shard", float]:
        """Multiply the coefficients of each sign by a factor. Only `audit` may follow."""
        return replace(self, beta=self.beta * np.where(self.beta > 0, positive, negative)), 0.0

    def coefficients(self, threads: ThreadGroup) -> list[Floats]:
        return [self.beta]

    def audit(self, threads: ThreadGroup, plane: Floats) -> Survey:
        """Fresh sums for a plane and the coefficients. Its `farthest` is the largest violation of a row's condition."""
        problem = self.problem
        shortfalls = problem.shortfalls(self.design.scores(plane[:-1], threads) + plane[-1])
        shares = problem.shares(self.beta)
        sums = (problem.total_loss(shortfalls), problem.reward(shares), float(np.abs(self.beta).sum()))
        return Survey(self._whole_pull(self.beta, threads), *sums, 0.0, problem.violation(shortfalls, shares), 0.0)

    def _whole_pull(self, beta: Floats, threads: ThreadGroup) -> Floats:
        support = np.flatnonzero(beta != 0)
        return self._pull_of(support, beta[support], threads)

    def _pull_of(self, rows: Any, coef: Floats, threads: ThreadGroup) -> Floats:
        return np.append(self.design.combine(rows, coef, threads), coef.sum())

    def curvature(self, threads: ThreadGroup, is_whole: bool) -> tuple["Shard", Summed | ByRows]:
        design, curved = self.design, self.curved
        rows, width = np.flatnonzero(curved > 0), len(design.centre)
        if (
            is_whole
            and isinstance(design, MatrixDesign)
            and (width > MOST_FACTORISED or width > max(256, 2 * len(curved)))
        ):
            gram = design.gram[np.ix_(rows, rows)] if len(curved) <= MOST_FACTORISED else None
            return self, ByRows(design.X[rows], curved[rows], gram)
        if self.summed is not None:
            matrix, before, traffic = self.summed
            changed = np.flatnonzero(curved != before)
            change = curved[changed] - before[changed]
            traffic += float(np.abs(change).sum())
            if len(changed) < len(rows) and traffic < _MOST_TRAFFIC * curved.sum():
                matrix = matrix.copy()
                design.add_outer(changed, change, matrix, threads)
                return replace(self, summed=(matrix, curved, traffic)), Summed(matrix)
        matrix = np.zeros((width + 1, width + 1))
        design.add_outer(rows, curved[rows], matrix, threads)
        return replace(self, summed=(matrix, curved, float(curved.sum()))), Summed(matrix)


class Shards(Protocol):
    """Pieces of the rows, here or on a cluster. Each function is called as f(piece, team, *arguments) on every piece.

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

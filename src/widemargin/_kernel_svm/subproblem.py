"""Solve one working set's small problem: by SMO, and then by Newton steps if SMO exhausts its budget."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array, Floats, Indices
from .._core.threads import one_blas_thread
from .._gram.base import aligned
from .newton import newton_steps
from .projected_newton import projected_newton_step
from .smo import solve_block

# In variables, for the engine and the decomposition solver alike. A larger one saves rounds, and slows SMO.
LARGEST_WORKING_SET = 1536
_STEPS_PER_VARIABLE = 20
# The most multiply-adds in one call for Newton steps. They take a few tenths of a second, so that Ctrl-C is answered.
_NEWTON_WORK = 6e8
_MOST_PROJECTIONS = 3


@dataclass
class Subproblem:
    """A working set. `beta` and `residual` change in place."""

    kernel: Array
    residual: Floats
    beta: Floats
    lower: Floats
    upper: Floats
    group: Indices
    group_count: int

    def smo_budget(self) -> int:
        """A block that needs more SMO steps than this is *stiff*: it is too ill-conditioned for SMO."""
        return _STEPS_PER_VARIABLE * max(len(self.beta), 128)

    def smo(self, goal: float, most_steps: int) -> tuple[int, bool]:
        """Return the steps taken, and whether the kernel showed itself indefinite."""
        scratch = aligned(2 + 2 * self.group_count, self.kernel.shape[1], self.kernel.dtype, np.empty)
        box = (self.beta, self.lower, self.upper, self.group)
        return solve_block(self.kernel, self.residual, *box, goal, most_steps, scratch)

    def projected_newton(self, goal: float, most_steps: int, fewest_free: int) -> tuple[int, bool]:
        """Return the steps taken, and whether they met the goal."""
        steps = 0
        while (
            steps < min(_MOST_PROJECTIONS, most_steps)
            and self._count_free() >= fewest_free
            and self._try_projected_newton()
        ):
            steps += 1
            if self._gap() <= goal:
                return steps, True
        return steps, False

    def newton(self, goal: float, most_steps: int) -> int:
        """Return the steps taken."""
        size = len(self.beta)
        diagonal = np.sort(np.abs(self.kernel.diagonal()))
        constant = float(diagonal[size // 2] or diagonal[-1] or 1.0)
        R, scratch = np.zeros((size, size + 8)), np.zeros((4 + self.group_count, size + 2))
        room = (R, np.empty(size, np.intp), scratch)
        box = (self.beta, self.lower, self.upper, self.group)
        limits = (goal, most_steps, _NEWTON_WORK)
        return newton_steps(self.kernel, self.residual, *box, *limits, constant, *room)

    def _count_free(self) -> int:
        return int(np.count_nonzero((self.beta < self.upper) & (self.beta > self.lower)))

    def _times_kernel(self, move: Floats) -> Floats:
        return np.einsum("j,ji->i", move, self.kernel[:, : len(move)])

    def _gap(self) -> float:
        residual, members = self.residual, self.group == np.arange(self.group_count)[:, None]
        floors = np.where(members & (self.beta < self.upper), residual, -np.inf).max(axis=1)
        return float((floors - np.where(members & (self.beta > self.lower), residual, np.inf).min(axis=1)).max())

    def _try_projected_newton(self) -> bool:
        """Move the free variables and the violators, if that improves the objective."""
        residual, may_rise, may_fall = self.residual, self.beta < self.upper, self.beta > self.lower
        free = may_rise & may_fall
        counts = np.bincount(self.group, free, self.group_count)
        violation = residual - (np.bincount(self.group, residual * free) / np.maximum(counts, 1))[self.group]
        chosen = np.flatnonzero((free | np.where(violation > 0, may_rise, may_fall)) & (counts[self.group] > 0))
        system, point = self.kernel.take(chosen, axis=0).take(chosen, axis=1), self.beta.copy()
        with one_blas_thread():
            box = (self.beta[chosen], self.lower[chosen], self.upper[chosen], self.group[chosen])
            point[chosen] = projected_newton_step(system, violation[chosen], *box)
        change = self._times_kernel(point - self.beta)
        if not ((point - self.beta) * (violation - 0.5 * change)).sum() > 0:
            return False
        self.beta[:] = point
        residual -= change
        return True


@dataclass
class NewtonSteps:
    """Finishes the subproblems of one problem on which SMO has exhausted its budget.

    With at least `fewest_free` free variables, projected steps come first. Each time that they fall short, they are
    tried half as often.
    """

    fewest_free: int
    _pause: int = 1
    _wait: int = 0

    def take(self, subproblem: Subproblem, goal: float, most_steps: int) -> int:
        """Return the steps taken."""
        steps, is_solved, self._wait = 0, False, self._wait - 1
        if self._wait <= 0:
            steps, is_solved = subproblem.projected_newton(goal, most_steps, self.fewest_free)
        if steps:
            self._wait = self._pause = 1 if is_solved else 2 * self._pause
        return (
            steps
            if is_solved
            else steps + subproblem.newton(goal, min(subproblem.smo_budget() // 4, most_steps - steps))
        )

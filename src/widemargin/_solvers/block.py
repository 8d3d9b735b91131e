"""Solve one working set's small problem: by SMO, and then by Newton steps if SMO crawls."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf

from .._arrays import Array, Floats, Indices
from .._compiled.newton import RIDGE, newton_steps
from .._compiled.smo import solve_block
from .._gram.base import aligned
from .._threads import one_blas_thread, out_of_turn

_STEPS_PER_VARIABLE = 20
# In multiply-adds: a few tenths of a second, so that Ctrl-C is answered.
_NEWTON_WORK = 6e8
_FEWEST_FOR_LAPACK = 256


@dataclass
class Block:
    """A working set. `beta` changes in place; `residual` is that of the `beta` it was made with."""

    kernel: Array
    residual: Floats
    beta: Floats
    lower: Floats
    upper: Floats
    group: Indices
    group_count: int

    def smo_budget(self) -> int:
        """A block that needs more steps than this is stiff."""
        return _STEPS_PER_VARIABLE * max(len(self.beta), 128)

    def smo(self, goal: float, most_steps: int) -> tuple[int, bool]:
        """Return the steps taken, and whether the kernel showed itself indefinite."""
        scratch = aligned(2 + 2 * self.group_count, self.kernel.shape[1], self.kernel.dtype)
        box = (self.beta, self.lower, self.upper, self.group)
        return out_of_turn(solve_block, self.kernel, self.residual, *box, goal, most_steps, scratch)

    def newton(self, start: Floats, goal: float, most_steps: int) -> int:
        """Go on from where SMO took `start`, and return the steps taken."""
        size = len(self.beta)
        residual = self.residual - np.einsum("j,ji->i", self.beta - start, self.kernel[:, :size])
        diagonal = np.abs(self.kernel.diagonal())
        constant = float(np.median(diagonal)) or float(diagonal.max()) or 1.0
        R, scratch = np.zeros((size, size + 8)), np.zeros((4 + self.group_count, size + 2))
        room = (self._factorise(constant, R), R, np.empty(size, np.intp), scratch)
        box = (self.beta, self.lower, self.upper, self.group)
        return out_of_turn(newton_steps, self.kernel, residual, *box, goal, most_steps, _NEWTON_WORK, constant, *room)

    def _factorise(self, constant: float, R: Floats) -> bool:
        """Make the first factor at once, which is far quicker than a row at a time, unless it is nearly singular."""
        free = np.flatnonzero((self.beta > self.lower) & (self.beta < self.upper))
        if len(free) < _FEWEST_FOR_LAPACK:
            return False
        system = self.kernel[np.ix_(free, free)] + constant * (self.group[free] == self.group[free, None])
        ridge = RIDGE * np.abs(system.diagonal())
        system[np.diag_indices(len(free))] += ridge
        with one_blas_thread():
            factor, failed = dpotrf(system.T, lower=True, overwrite_a=True)
        if failed or (factor.diagonal() ** 2 < ridge).any():
            return False
        R[: len(free), : len(free)] = factor.T
        return True

"""What a linear solver aims at, and what it returns."""

from dataclasses import dataclass

from .._core.arrays import Floats
from .._core.certificate import Status


@dataclass(frozen=True)
class LinearGoal:
    gap: float  # the duality gap, over the primal objective
    violation: float  # of any row's KKT condition, in the units of a score
    max_iter: int  # in Newton steps and passes; -1 for no limit


@dataclass(frozen=True)
class LinearSolution:
    w: Floats
    b: float
    beta: Floats  # a feasible dual point
    status: Status  # as in `Solution`
    steps: int

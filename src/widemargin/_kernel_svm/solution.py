"""What goes into a solve besides the problem, and what comes out."""

from dataclasses import dataclass

from .._core.arrays import Floats
from .._core.certificate import Status


@dataclass(frozen=True)
class SolverSettings:
    tol: float
    max_iter: int  # in SMO steps; -1 for no limit
    shrinking: bool
    cache_bytes: float


@dataclass(frozen=True)
class Solution:
    beta: Floats
    # K beta for each row: in float64, but for rows that an error bound shows to be clear of the margin.
    scores: Floats
    status: Status
    steps: int
    met_negative_curvature: bool
    # A linear kernel's w and intercept, where they are better than those that beta gives.
    plane: tuple[Floats, float] | None = None
    # How far rounding may have moved the KKT gap that these scores give.
    rounding: float = 0.0

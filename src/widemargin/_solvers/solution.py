"""What goes into a kernel solve besides the problem, and what comes out."""

from dataclasses import dataclass

from .._arrays import Floats


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: int  # in SMO steps; -1 for no limit
    shrinking: bool
    cache_bytes: float


@dataclass(frozen=True)
class Solution:
    beta: Floats
    # K beta for each row: in float64, but for rows that an error bound shows to be clear of the margin.
    scores: Floats
    # "converged", or why not: "max_iter", "max_time", "callback" or "stalled".
    status: str
    steps: int
    met_negative_curvature: bool

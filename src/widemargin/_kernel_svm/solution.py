"""What goes into a solve besides the problem, and what comes out."""

from dataclasses import dataclass, field, replace

from .._core.arrays import Floats, Indices, Mask
from .._core.certificate import STATUSES, Status
from .problems import DualProblem

# Up to this many rows, computing a problem's whole matrix is quicker than choosing which values to compute.
LARGEST_SMALL_PROBLEM = 1536


@dataclass(frozen=True)
class SolverSettings:
    tol: float
    max_iter: int  # in SMO steps; -1 for no limit
    shrinking: bool
    cache_bytes: float
    largest_small_problem: int = LARGEST_SMALL_PROBLEM  # in rows; the engine tries these first
    is_warm: bool = False  # whether the guess is the last fit's solution, and so likely to be close

    def after(self, steps: int) -> "SolverSettings":
        """The settings for a solver that takes over from one that has taken this many steps."""
        return self if self.max_iter < 0 else replace(self, max_iter=max(0, self.max_iter - steps))


@dataclass(frozen=True)
class Solution:
    """The solution of one problem."""

    beta: Floats
    # K beta for each row: in float64, except for rows that an error bound shows to be clear of the margin.
    scores: Floats
    status: Status
    steps: int
    met_negative_curvature: bool
    # A linear kernel's w and intercept, where they are better than those that beta gives.
    plane: tuple[Floats, float] | None = None
    # How far rounding may have moved the KKT gap that these scores give.
    rounding: float = 0.0


@dataclass(frozen=True)
class BatchSolution:
    """The same for every problem of a batch, as arrays."""

    beta: Floats
    scores: Floats
    statuses: Indices  # as codes
    steps: Indices
    rounding: Floats
    met_negative_curvature: Mask
    # The problems that were solved one by one, and not by the engine, each with its `plane`.
    solved_alone: dict[int, tuple[Floats, float] | None] = field(default_factory=dict)

    def put(self, batch: DualProblem, k: int, own: Solution) -> None:
        rows, variables = batch.places(k, k + 1)
        self.beta[variables], self.scores[rows], self.solved_alone[k] = own.beta, own.scores, own.plane
        self.statuses[k], self.steps[k], self.rounding[k] = own.status.code, own.steps, own.rounding
        self.met_negative_curvature[k] = own.met_negative_curvature

    def part(self, batch: DualProblem, first: int, stop: int) -> "BatchSolution":
        rows, variables = batch.places(first, stop)
        statuses, steps, rounding = self.statuses[first:stop], self.steps[first:stop], self.rounding[first:stop]
        figures = (statuses, steps, rounding, self.met_negative_curvature[first:stop])
        alone = {k - first: plane for k, plane in self.solved_alone.items() if first <= k < stop}
        return BatchSolution(self.beta[variables], self.scores[rows], *figures, alone)

    def offsets(self, batch: DualProblem) -> Floats:
        offsets = batch.offsets(self.beta, batch.residuals(self.scores))
        for k, (_, intercept) in self.planes.items():
            offsets[k] = intercept
        return offsets

    @property
    def planes(self) -> dict[int, tuple[Floats, float]]:
        return {k: plane for k, plane in self.solved_alone.items() if plane is not None}

    @property
    def status(self) -> Status:
        """The worst status of any problem."""
        return STATUSES[self.statuses.max()]

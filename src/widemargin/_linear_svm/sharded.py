"""Train and certify one linear problem through sums alone, wherever its rows are."""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import EPSILON, Floats, recentred, squared_lengths
from .._core.certificate import FEASIBLE_WITHIN, Certificate, CertificateSpec
from .._core.monitor import Reporter
from .._core.threads import ONE_THREAD, ThreadGroup, one_blas_thread
from .._gram.base import NOT_FINITE
from .._gram.design import FARTHEST, MatrixDesign
from .._gram.layout import arrange
from .certificate import certify_gap, dual_objective, gap_rounding, primal_objective, spec_for
from .fit import Hyperplanes, LinearFit, LinearFitContext
from .newton import DataSummary, solve_by_newton
from .newton_system import Basis
from .parts import Partition
from .problem import LinearGoal, LinearProblem, LinearSolution, RegressionTask, Task
from .shard import Shard, ShardedRows, Shards

# Each step sends the square of this many numbers from every worker.
MOST_COLUMNS, _MOST_QUICK_COLUMNS = 8192, 2048


@dataclass(frozen=True)
class ShardedDesign:
    """Partitions that have their designs, and what a solver must know of those."""

    parts: Shards
    centre: Floats
    mean_squared_length: float
    # How far each row of computed features may be from its true value.
    feature_rounding: float = 0.0
    basis: Basis | None = None


def solve_sharded(
    rows: ShardedDesign, task: Task, goal: LinearGoal, reporter: Reporter, start: LinearSolution | None
) -> tuple[LinearSolution, Shards]:
    """The solution, and the shards that hold its dual point."""
    count, weight, total, squares = rows.parts.ask(Partition.totals).tolist()
    size = 1.0
    if isinstance(task, RegressionTask):
        size = max(squares / count - (total / count) ** 2, 1e-16 * squares / count) ** 0.5 or 1.0
    mean_penalty = task.objective.C * weight / count
    summary = DataSummary(_without_rows(task), rows.centre, mean_penalty, rows.mean_squared_length, size)
    shards = copy(rows.parts)
    shards.run(Partition.start, task)
    sharded = ShardedRows(shards, is_whole=False, basis=rows.basis)
    return solve_by_newton(sharded, summary, goal, reporter, ONE_THREAD, start), shards


def certify_sharded(
    rows: ShardedDesign, task: Task, found: LinearSolution, shards: Shards, spec: CertificateSpec
) -> Certificate:
    """From fresh scores and sums. A dual point that misses its equality constraint is first scaled to meet it."""
    problem = _without_rows(task)
    up, down = shards.ask(Shard.signed_sums).tolist()
    if problem.bias_squared == np.inf and abs(up - down) > 0.5 * FEASIBLE_WITHIN * (up + down):
        shards.run(Shard.rescale, down / up if up > down else 1.0, up / down if down > up else 1.0)
    centred_b = found.b + float(found.w @ rows.centre)
    sums = shards.ask(Shard.audit, np.append(found.w, centred_b))
    total, is_free = float(sums.dual_w[-1]), problem.bias_squared == np.inf
    dual_w, imbalance = (sums.dual_w[:-1], total) if is_free else (sums.dual_w[:-1] + total * rows.centre, 0.0)
    primal = primal_objective(False, problem.bias_squared, float(found.w @ found.w), found.b, sums.loss, 0.0)
    dual = dual_objective(problem.bias_squared, sums.dual_term, float(dual_w @ dual_w), total, centred_b)
    row_rounding = EPSILON * rows.mean_squared_length**0.5 + rows.feature_rounding
    rounding = gap_rounding(sums.alpha_sum, imbalance, 1 + abs(centred_b), row_rounding)
    return certify_gap(primal, dual, sums.max_change, True, spec_for(spec, found.status, rounding))


def _without_rows(task: Task) -> LinearProblem:
    return task.problem(np.empty(0, np.intp), np.empty(0))


def train_in_parts(
    context: LinearFitContext, tasks: Sequence[Task], parts: Shards, columns: int, start: Hyperplanes | None
) -> LinearFit:
    """A linear model on the parts' own columns."""
    if columns > MOST_COLUMNS:
        raise ValueError(
            f"A Dask collection may have up to {MOST_COLUMNS} columns, since each step sums their products; "
            f"got {columns}. Wide sparse data is quick in one process, without Dask."
        )
    if columns > _MOST_QUICK_COLUMNS:
        warnings.warn(
            f"On Dask, each step sums and solves a matrix of {columns:,} x {columns:,}, which is slow. Wide sparse "
            "data, such as text, is far quicker in one process.",
            stacklevel=4,
        )
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        count, sums, squares = parts.ask(_column_sums)
        if not squares.sum() < 1e150:
            raise ValueError(NOT_FINITE)
        mean = sums / count
        variances = np.maximum(squares / count - mean**2, 0.0)
        centre = np.where(np.abs(mean) > FARTHEST * np.sqrt(variances) + 1, mean, 0.0)
        mean_squared_length = float((variances + (mean - centre) ** 2).sum())
        rows = ShardedDesign(parts.derive(_with_design, centre), centre, mean_squared_length)
        solutions, certificates = [], []
        for k, task in enumerate(tasks):
            guess = None if start is None else start.guess(k, np.empty(0, np.intp))
            found, shards = solve_sharded(rows, task, context.goal, Reporter(context.monitor, task.classes), guess)
            solutions.append(found)
            certificates.append(certify_sharded(rows, task, found, shards, context.spec(task.classes)))
    return LinearFit.of(solutions, np.empty((len(tasks), 0)), certificates, None)


def _column_sums(part: Partition, threads: ThreadGroup) -> Floats:
    X = part.X
    return np.array([np.full(X.shape[1], X.shape[0]), np.ravel(X.sum(axis=0)), squared_lengths(X.T)])


def _with_design(part: Partition, threads: ThreadGroup, centre: Floats) -> Partition:
    X = arrange(recentred(part.X, centre) if centre.any() else part.X)
    return replace(part, design=MatrixDesign(X, may_centre=False))

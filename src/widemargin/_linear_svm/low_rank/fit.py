"""Train a kernel SVM as a linear one on Nystroem features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._core.arrays import EPSILON, Floats, as_float64
from ..._core.certificate import Certificate, Status
from ..._core.monitor import Reporter
from ..._core.threads import ThreadGroup, one_blas_thread
from ..._gram.base import NOT_FINITE
from ...kernels._choice import FittedKernel, describe, is_builtin
from ..fit import LinearFit, LinearFitContext
from ..newton_system import Basis
from ..parts import Partition
from ..problem import LinearGoal, LinearSolution, Task
from ..shard import Shard, Shards
from ..sharded import ShardedDesign, certify_sharded, solve_sharded
from .design import LowRankDesign
from .landmarks import Landmarks, choose_landmarks, own_values

# Landmarks are chosen among this many times their number of random rows.
_POOL = 3
_TESTED_ROWS = 1000
# A large problem starts from the solution on a sample, and that from a smaller one's.
_THINNING, _FEWEST_ROWS_PER_FEATURE = 8, 4
_SAMPLE_GOAL = LinearGoal(gap=0.05, violation=np.inf, max_iter=10)
# Kernel values in float32 are twice as quick, and twice as many fit in the cache. They are used from this many on, if
# the features' relative error is within this share of the goal for the gap. The certificate is always from float64.
_FEWEST_FLOAT32_VALUES, _FLOAT32_SHARE = 2**22, 0.1


@dataclass(frozen=True)
class LowRankFit:
    landmarks: Landmarks
    coef: Floats  # [decision, landmark]
    linear: LinearFit  # on the features; it has the dual point only if the rows are in this process


def train_low_rank(
    context: LinearFitContext,
    tasks: Sequence[Task],
    parts: Shards,
    kernel: FittedKernel,
    rank: int,
    seed: int,
    cache_bytes: float,
) -> LowRankFit:
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        keys = sorted(parts.ask(Partition.lowest_keys, seed, _POOL * rank))[: _POOL * rank]
        pool = parts.ask(Partition.draw, seed, keys[-1]).in_order()
        vectors = as_float64(pool.X) if is_builtin(kernel) else pool.X
        landmarks = choose_landmarks(kernel, vectors, pool.numbers, rank, np.random.default_rng(seed), context.threads)
        rank, (count, weight, *_) = len(landmarks.numbers), parts.ask(Partition.totals).tolist()
        goal, description = context.goal, f"{context.description} on a rank-{rank} approximation of {describe(kernel)}"
        tries_float32 = landmarks.has_float32 and count * rank >= _FEWEST_FLOAT32_VALUES
        tested, *sums = parts.ask(_trace_sums, landmarks, seed + 1, _TESTED_ROWS / count, tries_float32)
        whole, explained, missed, float32_error = (float(total / max(tested, 1)) for total in sums)
        suits_float32 = tries_float32 and float32_error <= (_FLOAT32_SHARE * goal.gap) ** 2 * explained
        dtype: Any = np.float32 if suits_float32 else np.float64
        # A Hessian summed from kernel values saves making each row's features, but L^-1 magnifies its rounding. That
        # must stay small beside the identity even if all rows are in it, at a smoothing as low as the gap's goal.
        rounding = EPSILON * tasks[0].objective.C * weight * whole * whole
        basis = Basis(landmarks.leading_factor(goal.gap / max(rounding, 1e-300)))

        def rows(fraction: float) -> ShardedDesign:
            chosen = parts if fraction == 1 else parts.derive(Partition.sample, seed + 2, fraction)
            return ShardedDesign(
                chosen.derive(_with_features, landmarks, basis.scales, dtype, cache_bytes / parts.per_process),
                np.zeros(rank),
                explained,
                4 * EPSILON * whole * float(np.abs(landmarks.inverse).max(initial=0.0)),
                basis,
            )

        def finish(task: Task, start: LinearSolution | None) -> tuple[LinearSolution, Certificate]:
            """Solve on all the rows. A solution in float32 leaves room for what its rounding adds to the gap."""
            own_goal = goal if dtype == np.float64 else replace(goal, gap=(1 - _FLOAT32_SHARE) * goal.gap)
            found, shards = solve_sharded(full_set, task, own_goal, Reporter(context.monitor, task.classes), start)
            spec = replace(context.spec(task.classes), problem=description)
            certificate = certify_sharded(full_set, task, found, shards, spec)
            if parts.is_local:
                found = replace(found, beta=np.concatenate(shards.ask(Shard.coefficients)))
            return found, replace(certificate, approximation_error=missed / whole if whole else 0.0)

        def starts_for(fraction: float) -> Sequence[LinearSolution | None]:
            """Each task's solution on a thinner sample. A sample has the whole cache, and is then let go."""
            if fraction * count < _THINNING * max(_FEWEST_ROWS_PER_FEATURE * rank, 1000):
                return [None] * len(tasks)
            starts, sample = starts_for(fraction / _THINNING), rows(fraction / _THINNING)
            silent = Reporter(context.monitor, is_silent=True)
            return [
                replace(solve_sharded(sample, task, _SAMPLE_GOAL, silent, start)[0], steps=0)
                for task, start in zip(tasks, starts, strict=True)
            ]

        solutions, certificates, full_set = [], [], rows(1.0)
        for task, start in zip(tasks, starts_for(1.0), strict=True):
            found, certificate = finish(task, start)
            if dtype == np.float32 and not certificate.optimal and found.status in (Status.OPTIMAL, Status.STALLED):
                dtype = np.float64  # for the later classes too, since the cache holds the values in one precision
                full_set = rows(1.0)
                found, certificate = finish(task, found)
            solutions.append(found)
            certificates.append(certificate)
        coef = np.array([landmarks.coefficients(found.w) for found in solutions])
    if not np.isfinite(coef).all():
        raise ValueError(NOT_FINITE)
    return LowRankFit(
        landmarks, coef, LinearFit.of(solutions, np.array([found.beta for found in solutions]), certificates, None)
    )


def _with_features(part: Partition, threads: ThreadGroup, *arguments: Any) -> Partition:
    return replace(part, design=LowRankDesign(part.X, *arguments))


def _trace_sums(
    part: Partition, threads: ThreadGroup, landmarks: Landmarks, seed: int, fraction: float, tries_float32: bool
) -> Floats:
    """Over a sample of rows: their count, and the sums of K(x, x), of its approximation, and of the difference.

    Last comes the sum of the squared errors that float32 kernel values put into the features.
    """
    drawn = part.draw(threads, seed, min(fraction, 1.0))
    if not len(drawn.numbers):
        return np.zeros(5)
    whole = own_values(landmarks.kernel, drawn.X, drawn.numbers)
    features = landmarks.make_features(landmarks.values(drawn.X, threads))
    explained = np.square(features).sum(axis=1)
    rounded = landmarks.make_features(landmarks.values(drawn.X, threads, np.float32)) if tries_float32 else features
    error = np.square(rounded - features).sum()
    return np.array([len(whole), np.abs(whole).sum(), explained.sum(), np.abs(whole - explained).sum(), error])

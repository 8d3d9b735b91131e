"""Train a kernel SVM as a linear one on Nystroem features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import EPSILON, Floats, as_float64
from ..._core.monitor import Reporter
from ..._core.threads import ThreadGroup, one_blas_thread
from ..._gram.base import NOT_FINITE
from ...kernels._choice import FittedKernel, describe, is_builtin
from ..fit import LinearFit, LinearFitContext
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
        rank, count = len(landmarks.numbers), parts.ask(Partition.totals)[0]
        tested, whole, explained, missed = parts.ask(_trace_sums, landmarks, seed + 1, _TESTED_ROWS / count).tolist()

        def rows(fraction: float) -> ShardedDesign:
            chosen = parts if fraction == 1 else parts.derive(Partition.sample, seed + 2, fraction)
            room = cache_bytes * fraction * (1 - 1 / _THINNING)
            return ShardedDesign(
                chosen.derive(_with_features, landmarks, room / parts.per_process),
                np.zeros(rank),
                explained / max(tested, 1),
                4 * EPSILON * whole / max(tested, 1) * float(np.abs(landmarks.inverse).max(initial=0.0)),
            )

        fractions = [1.0]
        while fractions[0] * count >= _THINNING * max(_FEWEST_ROWS_PER_FEATURE * rank, 1000):
            fractions.insert(0, fractions[0] / _THINNING)
        *samples, full_set = map(rows, fractions)
        description = f"{context.description} on a rank-{rank} approximation of {describe(kernel)}"
        solutions, betas, certificates, silent = [], [], [], Reporter(context.monitor, is_silent=True)
        for task in tasks:
            found: LinearSolution | None = None
            for sample in samples:
                found = replace(solve_sharded(sample, task, _SAMPLE_GOAL, silent, found)[0], steps=0)
            found, shards = solve_sharded(full_set, task, context.goal, Reporter(context.monitor, task.classes), found)
            spec = replace(context.spec(task.classes), problem=description)
            certificate = certify_sharded(full_set, task, found, shards, spec)
            certificates.append(replace(certificate, approximation_error=missed / whole if whole else 0.0))
            betas.append(np.concatenate(shards.ask(Shard.coefficients)) if parts.is_local else found.beta)
            solutions.append(found)
        coef = np.array([landmarks.coefficients(found.w) for found in solutions])
    if not np.isfinite(coef).all():
        raise ValueError(NOT_FINITE)
    return LowRankFit(landmarks, coef, LinearFit.of(solutions, np.array(betas), certificates, None))


def _with_features(part: Partition, threads: ThreadGroup, landmarks: Landmarks, cache_bytes: float) -> Partition:
    return replace(part, design=LowRankDesign(part.X, landmarks, cache_bytes))


def _trace_sums(part: Partition, threads: ThreadGroup, landmarks: Landmarks, seed: int, fraction: float) -> Floats:
    """Over a sample of rows: their count, and the sums of K(x, x), of its approximation, and of the difference."""
    drawn = part.draw(threads, seed, min(fraction, 1.0))
    if not len(drawn.numbers):
        return np.zeros(4)
    whole = own_values(landmarks.kernel, drawn.X, drawn.numbers)
    values = landmarks.values(drawn.X, threads)
    explained = np.square(landmarks.features(values, np.empty(values.shape))).sum(axis=1)
    return np.array([len(whole), np.abs(whole).sum(), explained.sum(), np.abs(whole - explained).sum()])

"""Train a kernel machine as a linear one on Nystroem features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..._core.arrays import EPSILON, Floats, Indices, as_float64
from ..._core.certificate import Certificate, CertificateSpec, combine
from ..._core.monitor import Reporter
from ..._core.threads import ThreadGroup, one_blas_thread
from ..._gram.base import NOT_FINITE
from ...kernels._choice import FittedKernel, describe, is_builtin
from ..fit import LinearFitContext
from ..newton import Descent
from ..parts import Part
from ..problem import LinearGoal, Task
from ..shard import Shard, Shards
from ..sharded import Rows, judge_sharded, solve_sharded
from .design import LowRankDesign
from .landmarks import Landmarks, choose_landmarks, own_values

# Landmarks are chosen among this many times their number of random rows.
_POOL = 3
_TESTED_ROWS = 1000
# A large problem starts from the solution on a sample, and that from a smaller one's.
_THINNING, _FEWEST_ROWS_PER_FEATURE = 8, 4
_ROUGHLY = LinearGoal(gap=0.05, violation=np.inf, max_iter=10)


@dataclass(frozen=True)
class LowRankFit:
    landmarks: Landmarks
    coef: Floats  # [decision, landmark]
    intercepts: Floats
    # The dual point, if the rows are in this process.
    support: Indices
    dual_coef: Floats
    steps: int
    certificate: Certificate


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
        lots = sorted(parts.ask(Part.lowest_lots, seed, _POOL * rank))[: _POOL * rank]
        pool = parts.ask(Part.draw, seed, lots[-1]).in_order()
        vectors = as_float64(pool.X) if is_builtin(kernel) else pool.X
        landmarks = choose_landmarks(kernel, vectors, pool.numbers, rank, np.random.default_rng(seed), context.threads)
        rank, count = len(landmarks.numbers), parts.ask(Part.totals)[0]
        tested, whole, explained, missed = parts.ask(_test, landmarks, seed + 1, _TESTED_ROWS / count).tolist()

        def rows(share: float) -> Rows:
            chosen = parts if share == 1 else parts.derive(Part.sample, seed + 2, share)
            room = cache_bytes * share * (1 - 1 / _THINNING)
            return Rows(
                chosen.derive(_with_features, landmarks, room / parts.per_process),
                np.zeros(rank),
                explained / max(tested, 1),
                4 * EPSILON * whole / max(tested, 1) * float(np.abs(landmarks.inverse).max(initial=0.0)),
            )

        shares = [1.0]
        while shares[0] * count >= _THINNING * max(_FEWEST_ROWS_PER_FEATURE * rank, 1000):
            shares.insert(0, shares[0] / _THINNING)
        *samples, everyone = map(rows, shares)
        problem = f"{context.description} on a rank-{rank} approximation of {describe(kernel)}"
        planes, certificates, beta = [], [], []
        for task in tasks:
            found: Descent | None = None
            for sample in samples:
                found = replace(
                    solve_sharded(sample, task, _ROUGHLY, Reporter(context.monitor, is_silent=True), found)[0], steps=0
                )
            found, shards = solve_sharded(everyone, task, context.goal, Reporter(context.monitor, task.classes), found)
            certificate = judge_sharded(
                everyone, task, found, shards, CertificateSpec(problem, context.goal.gap, False, task.classes)
            )
            planes.append(found)
            certificates.append(replace(certificate, approximation_error=missed / whole if whole else 0.0))
            beta.append(np.concatenate(shards.ask(Shard.coefficients)) if parts.is_local else np.empty(0))
        coef = np.array([landmarks.coefficients(found.w) for found in planes])
    if not np.isfinite(coef).all():
        raise ValueError(NOT_FINITE)
    intercepts, steps = np.array([found.b for found in planes]), max(found.steps for found in planes)
    support = np.flatnonzero(reduce(np.logical_or, beta))
    dual_coef = np.array([line[support] for line in beta])
    return LowRankFit(landmarks, coef, intercepts, support, dual_coef, steps, combine(certificates))


def _with_features(part: Part, threads: ThreadGroup, landmarks: Landmarks, cache_bytes: float) -> Part:
    return replace(part, design=LowRankDesign(part.X, landmarks, cache_bytes))


def _test(part: Part, threads: ThreadGroup, landmarks: Landmarks, seed: int, share: float) -> Floats:
    """Over a sample of rows: their count, and the sums of K(x, x), of its approximation, and of the difference."""
    drawn = part.draw(threads, seed, min(share, 1.0))
    if not len(drawn.numbers):
        return np.zeros(4)
    whole = own_values(landmarks.kernel, drawn.X, drawn.numbers)
    values = landmarks.values(drawn.X, threads)
    explained = np.square(landmarks.features(values, np.empty(values.shape))).sum(axis=1)
    return np.array([len(whole), np.abs(whole).sum(), explained.sum(), np.abs(whole - explained).sum()])

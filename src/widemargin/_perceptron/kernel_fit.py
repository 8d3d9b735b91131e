"""Train a kernel perceptron on a batch, beside the rows that it has stored from earlier ones."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Indices, Samples, join_rows, take_rows
from .._core.threads import ThreadGroup
from .._gram.augmented import AugmentedGram
from .._gram.build import build_gram
from .._gram.layout import arrange
from ..kernels._choice import FittedKernel, Precomputed, is_builtin
from .dual import DualPerceptron
from .passes import Plan, Record, build_trace, run_passes
from .problem import Clock, Lesson, Running
from .trace import Trace


@dataclass(frozen=True)
class KernelStream:
    """The rows that have votes, and all else that a kernel perceptron carries to the next batch."""

    vectors: Samples
    numbers: Indices  # their row numbers, counted from the start of the stream
    votes: Running
    queue: Indices  # places among them, oldest first
    clock: Clock
    rows_seen: int


def train_kernel(
    kernel: FittedKernel,
    X: Samples,
    lesson: Lesson,
    plan: Plan,
    before: KernelStream | None,
    budget: int | None,
    cache_bytes: float,
    threads: ThreadGroup,
) -> tuple[KernelStream, Record, Trace | None]:
    """`before` is left unchanged. The record covers the new rows."""
    decisions, new_rows, nobody = len(lesson.positives), len(lesson.labels), np.empty(0, np.intp)
    if before is None:
        before = KernelStream(None, nobody, Running.zeros(decisions, 0), nobody, Clock.zeros(decisions), 0)
    else:
        X = join_rows(before.vectors, X)
    stored = len(before.numbers)
    numbers = np.concatenate([before.numbers, before.rows_seen + np.arange(new_rows)])
    lesson = replace(lesson, labels=np.pad(lesson.labels, (stored, 0)), rates=np.pad(lesson.rates, (stored, 0)))
    votes = Running(*(np.hstack([part, np.zeros((decisions, new_rows))]) for part in before.votes.parts))
    clock = Clock(before.clock.steps.copy(), before.clock.traffic.copy())
    gram = AugmentedGram(build_gram(kernel, arrange(X) if is_builtin(kernel) else X, cache_bytes, False), lesson.bias)
    learner = DualPerceptron(gram, lesson, votes, clock, before.queue, budget, cache_bytes, threads)
    start_votes = votes.last.copy()
    record = run_passes(learner, plan)

    trace = None if record.updates is None else build_trace(learner, record.updates, numbers, start_votes)
    voters = np.flatnonzero(votes.last.any(axis=0) | votes.best.any(axis=0))
    stream = KernelStream(
        np.empty((0, 0)) if isinstance(kernel, Precomputed) else take_rows(X, voters),
        numbers[voters],
        Running(*(part[:, voters] for part in votes.parts)),
        voters.searchsorted(learner.queue),
        clock,
        before.rows_seen + new_rows,
    )
    return stream, replace(record, counts=record.counts[:, stored:]), trace

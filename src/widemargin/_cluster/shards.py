"""`Shards` as futures on a Dask cluster.

Every task is a pure function of earlier ones, so the scheduler makes a dead worker's pieces again by replaying them.
Sums are grouped by where the pieces first lay, and so come out the same wherever they are now.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any
from uuid import uuid4

import numpy as np

from .._core.monitor import add_workers_compiling, seconds_compiling
from .._core.threads import ThreadGroup, one_blas_thread
from .._linear_svm.low_rank.landmarks import Landmarks


@dataclass(frozen=True)
class Refusal:
    """Bad input, carried back as a value, so that the user gets one error and no worker logs a traceback."""

    message: str


@dataclass(frozen=True)
class _Outcome:
    piece: Any
    answer: Any
    seconds_compiling: float

    def __sizeof__(self) -> int:
        return (self.answer if self.piece is None else self.piece).__sizeof__()


@dataclass
class ClusterShards:
    client: Any
    homes: list[str]
    parts: list[Any]  # futures
    # Futures of shards without their rows. Each task names its part too, so the scheduler keeps it beside the rows.
    shards: list[Any] | None = None
    is_local: bool = False

    @property
    def per_process(self) -> int:
        return max(map(self.homes.count, set(self.homes)))

    def ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        return self._total(self._on_each(_apply, question, arguments))

    def derive(self, make: Callable[..., Any], *arguments: Any) -> "ClusterShards":
        return replace(self, parts=self._on_each(_derive, make, arguments))

    def run(self, step: Callable[..., tuple[Any, Any]], *arguments: Any) -> Any:
        self.shards = self._on_each(_apply, step, arguments)
        return self._total(
            [self._submit(home, _answer_of, one) for home, one in zip(self.homes, self.shards, strict=True)]
        )

    def _on_each(self, task: Callable[..., Any], function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Any]:
        call: Any = partial(_call, function, arguments)
        if any(isinstance(argument, Landmarks) for argument in arguments):  # large, so sent once
            call = self._submit(self.homes[0], partial(_same, call))
        places = zip(self.homes, self.parts, self.shards or [None] * len(self.parts), strict=True)
        return [self._submit(home, task, call, part, shard, name=function.__name__) for home, part, shard in places]

    def _submit(self, home: str, function: Callable[..., Any], *arguments: Any, name: str = "sum") -> Any:
        key = f"widemargin_{name.strip('_')}-{uuid4().hex}"
        return self.client.submit(function, *arguments, key=key, workers=[home], allow_other_workers=True)

    def _total(self, answers: list[Any]) -> Any:
        groups: dict[str, list[Any]] = {}
        for home, answer in zip(self.homes, answers, strict=True):
            groups.setdefault(home, []).append(answer)
        sums = [self._submit(home, _sum, *group) if len(group) > 1 else group[0] for home, group in groups.items()]
        before = seconds_compiling()
        total = _sum(*self.client.gather(sums))
        if isinstance(total, Refusal):
            raise ValueError(total.message)
        # Workers that are threads of this process have put their time on its clock already.
        add_workers_compiling(max(0.0, total.seconds_compiling - (seconds_compiling() - before)))
        return total.answer


def _same(value: Any) -> Any:
    return value


def _apply(call: Callable[..., Any], part: Any, shard: Any) -> Any:
    return call(part, shard)


def _derive(call: Callable[..., Any], part: Any, shard: Any) -> Any:
    outcome = call(part, shard)
    return outcome if isinstance(outcome, Refusal) else outcome.answer


def _call(function: Callable[..., Any], arguments: tuple[Any, ...], part: Any, shard: Any) -> Any:
    shard = shard.piece if isinstance(shard, _Outcome) else shard
    if refusal := next((piece for piece in (part, shard) if isinstance(piece, Refusal)), None):
        return refusal
    before = seconds_compiling()
    try:
        # The worker's own threads already run its pieces side by side.
        with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
            result = function(part if shard is None else replace(shard, design=part.design), ThreadGroup(1), *arguments)
    except ValueError as error:
        return Refusal(str(error))
    piece, answer = (replace(result[0], design=None), result[1]) if isinstance(result, tuple) else (None, result)
    return _Outcome(piece, answer, seconds_compiling() - before)


def _answer_of(outcome: _Outcome | Refusal) -> _Outcome | Refusal:
    return outcome if isinstance(outcome, Refusal) else replace(outcome, piece=None)


def _sum(*outcomes: Any) -> _Outcome | Refusal:
    if refusal := next((outcome for outcome in outcomes if isinstance(outcome, Refusal)), None):
        return refusal
    total = reduce(add, (outcome.answer for outcome in outcomes))
    return _Outcome(None, total, max(outcome.seconds_compiling for outcome in outcomes))

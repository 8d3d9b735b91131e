"""Turn Dask arrays and frames into checked partitions, and run the linear solver's steps on them on a cluster.

Every task is a pure function of earlier ones, so the scheduler makes a dead worker's pieces again by replaying
them. Sums are grouped by the worker where each piece first lay, its `home`, and so come out the same wherever it
lies later.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array

from .._core.arrays import Array, Matrix, is_dask
from .._core.monitor import add_workers_compiling, seconds_compiling
from .._core.threads import ONE_THREAD, ThreadGroup, one_blas_thread
from .._linear_svm.low_rank.landmarks import Landmarks
from .._linear_svm.parts import Partition
from .._linear_svm.shard import LocalShards, Shards
from .together import blocks_in_step


@dataclass(frozen=True)
class PartitionError:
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
        return self._total(self._on_each(operator.call, question, arguments))

    def derive(self, make: Callable[..., Any], *arguments: Any) -> "ClusterShards":
        return replace(self, parts=self._on_each(_derive, make, arguments))

    def run(self, step: Callable[..., tuple[Any, Any]], *arguments: Any) -> Any:
        self.shards = self._on_each(operator.call, step, arguments)
        placed = zip(self.homes, self.shards, strict=True)
        return self._total([self._submit(home, _answer_of, shard) for home, shard in placed])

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
        if isinstance(total, PartitionError):
            raise ValueError(total.message)
        # Workers that are threads of this process have put their time on its clock already.
        add_workers_compiling(max(0.0, total.seconds_compiling - (seconds_compiling() - before)))
        return total.answer


def _same(value: Any) -> Any:
    return value


def _derive(call: Callable[..., Any], part: Any, shard: Any) -> Any:
    outcome = call(part, shard)
    return outcome if isinstance(outcome, PartitionError) else outcome.answer


def _call(function: Callable[..., Any], arguments: tuple[Any, ...], part: Any, shard: Any) -> Any:
    shard = shard.piece if isinstance(shard, _Outcome) else shard
    if refusal := next((piece for piece in (part, shard) if isinstance(piece, PartitionError)), None):
        return refusal
    before = seconds_compiling()
    try:
        # The worker's own threads already run its pieces side by side.
        with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
            result = function(part if shard is None else replace(shard, design=part.design), ONE_THREAD, *arguments)
    except ValueError as error:
        return PartitionError(str(error))
    piece, answer = (replace(result[0], design=None), result[1]) if isinstance(result, tuple) else (None, result)
    return _Outcome(piece, answer, seconds_compiling() - before)


def _answer_of(outcome: _Outcome | PartitionError) -> _Outcome | PartitionError:
    return outcome if isinstance(outcome, PartitionError) else replace(outcome, piece=None)


def _sum(*outcomes: Any) -> _Outcome | PartitionError:
    if refusal := next((outcome for outcome in outcomes if isinstance(outcome, PartitionError)), None):
        return refusal
    total = reduce(operator.add, (outcome.answer for outcome in outcomes))
    return _Outcome(None, total, max(outcome.seconds_compiling for outcome in outcomes))


def partition(
    X: Any, y: Any, sample_weight: Any, is_regression: bool, threads: ThreadGroup
) -> tuple[Shards, tuple[int, int]]:
    """The partitions, whose y holds the labels as they were given, and the shape of X."""
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, one sample to a row; got {X.ndim}D. Reshape your data.")
    rows, *others = blocks_in_step(X, y, sample_weight)
    matrices, *columns = dask.persist(
        list(map(dask.delayed(_matrix), rows)),
        *(list(map(dask.delayed(np.asarray), blocks)) for blocks in others),
        optimize_graph=False,
    )
    shapes = dask.compute(*map(dask.delayed(_shape), matrices))
    _raise_first(shapes)
    bounds = np.cumsum([0, *(shape[0] for shape in shapes)]).tolist()
    if not bounds[-1]:
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    if sample_weight is None or (not is_dask(sample_weight) and np.ndim(sample_weight) == 0):
        weights = [1.0 if sample_weight is None else float(sample_weight)] * len(matrices)
    else:
        weights = _cut_like("sample_weight", sample_weight, columns[1], bounds)
    pieces = zip(matrices, _cut_like("y", y, columns[0], bounds), weights, bounds, strict=False)
    parts = [dask.delayed(_part)(*piece, is_regression) for piece in pieces]
    filled = [number for number, shape in enumerate(shapes) if shape[0]]
    client, whole = _current_client(), (bounds[-1], shapes[filled[0]][1])
    if client is None:
        made = dask.compute(*parts)
        _raise_first(made)
        return LocalShards([made[number] for number in filled], threads), whole
    futures = client.compute(parts)
    _raise_first(client.gather(client.map(_shape, futures)))
    futures, places = [futures[number] for number in filled], client.who_has(futures)
    homes = [min(places.get(future.key) or [""]) for future in futures]
    return ClusterShards(client, homes, futures), whole


def _current_client() -> Any:
    try:
        from distributed import get_client

        return get_client()
    except (ImportError, ValueError):
        return None


def _raise_first(results: Any) -> None:
    for number, result in enumerate(results):
        if isinstance(result, PartitionError):
            raise ValueError(f"In partition {number}, counted from 0: {result.message}")


def _matrix(block: Any) -> Matrix | PartitionError:
    try:
        block = block.tocsr() if hasattr(block, "tocsr") else block
        matrix = check_array(
            block, accept_sparse="csr", dtype=np.float64, order="C", ensure_min_samples=0, ensure_all_finite=False
        )
    except (ValueError, TypeError) as error:
        return PartitionError(f"X must hold numbers only: {error}")
    is_bad = ~np.isfinite(matrix.data if sp.issparse(matrix) else matrix.ravel())
    if not is_bad.any():
        return matrix
    first = int(is_bad.argmax())
    row = matrix.indptr.searchsorted(first, "right") - 1 if sp.issparse(matrix) else first // matrix.shape[1]
    return PartitionError(f"Input X contains NaN or infinity, first in its row {row}.")


def _shape(value: Any) -> Any:
    return value if isinstance(value, PartitionError) else getattr(value, "shape", None)


def _cut_like(name: str, given: Any, blocks: list[Any], bounds: list[int]) -> list[Any]:
    """A column, in memory or in delayed `blocks` of any lengths, cut where X's partitions are."""
    column = None if is_dask(given) else np.asarray(given)
    own = (
        np.cumsum([0, *dask.compute(*map(dask.delayed(len), blocks))]).tolist() if column is None else [0, len(column)]
    )
    if own[-1] != bounds[-1]:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {bounds[-1]}, {name} {own[-1]}."
        )
    pieces = []
    for start, stop in pairwise(bounds):
        if column is not None:
            pieces.append(column[start:stop])
            continue
        touched = [k for k in range(len(blocks)) if own[k] < stop and own[k + 1] > start] or [0]
        pieces.append(dask.delayed(_join)([blocks[k] for k in touched], start - own[touched[0]], stop - start))
    return pieces


def _join(blocks: list[Array], skipped: int, count: int) -> Array:
    return np.concatenate(blocks)[skipped:][:count]


def _part(X: Matrix, y: Array, weights: Any, first_row: int, is_regression: bool) -> Partition | PartitionError:
    import pandas

    if y.ndim > 1 and y.shape[1:] != (1,):
        return PartitionError(f"y should be a 1d array, got an array of shape {y.shape} instead.")
    try:
        y, weights = y.ravel().astype(np.float64 if is_regression else y.dtype), np.zeros(len(y)) + np.ravel(weights)
    except (ValueError, TypeError) as error:
        return PartitionError(f"{'y and ' * is_regression}sample_weight must hold numbers only: {error}")
    for name, column in (("y", y), ("sample_weight", weights)):
        if (is_bad := ~np.isfinite(column) if column.dtype.kind == "f" else pandas.isna(column)).any():
            return PartitionError(f"Input {name} contains NaN or infinity, first in its row {is_bad.argmax()}.")
    return Partition(X, y, np.maximum(weights, 0.0), first_row)

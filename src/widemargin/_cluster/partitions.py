"""Turn Dask arrays and frames into checked parts, on the workers if there is a cluster."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask
import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array

from .._core.arrays import Array, Matrix, is_dask
from .._core.threads import ThreadGroup
from .._linear_svm.parts import Part
from .._linear_svm.shard import LocalShards, Shards
from .shards import ClusterShards, Refusal
from .together import blocks_in_step


@dataclass(frozen=True)
class Partitioned:
    parts: Shards  # their y holds the labels as they were given
    shape: tuple[int, int]


def partition(X: Any, y: Any, sample_weight: Any, is_regression: bool, threads: ThreadGroup) -> Partitioned:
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
    client = _current_client()
    if client is None:
        made = dask.compute(*parts)
        _raise_first(made)
        return Partitioned(
            LocalShards([made[number] for number in filled], threads), (bounds[-1], shapes[filled[0]][1])
        )
    futures = client.compute(parts)
    _raise_first(client.gather(client.map(_shape, futures)))
    futures, places = [futures[number] for number in filled], client.who_has(futures)
    homes = [min(places.get(future.key) or [""]) for future in futures]
    return Partitioned(ClusterShards(client, homes, futures), (bounds[-1], shapes[filled[0]][1]))


def _current_client() -> Any:
    try:
        from distributed import get_client

        return get_client()
    except (ImportError, ValueError):
        return None


def _raise_first(results: Any) -> None:
    for number, result in enumerate(results):
        if isinstance(result, Refusal):
            raise ValueError(f"In partition {number}, counted from 0: {result.message}")


def _matrix(block: Any) -> Matrix | Refusal:
    try:
        block = block.tocsr() if hasattr(block, "tocsr") else block
        matrix = check_array(
            block, accept_sparse="csr", dtype=np.float64, order="C", ensure_min_samples=0, ensure_all_finite=False
        )
    except (ValueError, TypeError) as error:
        return Refusal(f"X must hold numbers only: {error}")
    is_bad = ~np.isfinite(matrix.data if sp.issparse(matrix) else matrix.ravel())
    if not is_bad.any():
        return matrix
    first = int(is_bad.argmax())
    row = matrix.indptr.searchsorted(first, "right") - 1 if sp.issparse(matrix) else first // matrix.shape[1]
    return Refusal(f"Input X contains NaN or infinity, first in its row {row}.")


def _shape(value: Any) -> Any:
    return value if isinstance(value, Refusal) else getattr(value, "shape", None)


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


def _part(X: Matrix, y: Array, weights: Any, first_row: int, is_regression: bool) -> Part | Refusal:
    import pandas

    if y.ndim > 1 and y.shape[1:] != (1,):
        return Refusal(f"y should be a 1d array, got an array of shape {y.shape} instead.")
    try:
        y, weights = y.ravel().astype(np.float64 if is_regression else y.dtype), np.zeros(len(y)) + np.ravel(weights)
    except (ValueError, TypeError) as error:
        return Refusal(f"{'y and ' * is_regression}sample_weight must hold numbers only: {error}")
    for name, column in (("y", y), ("sample_weight", weights)):
        if (is_bad := ~np.isfinite(column) if column.dtype.kind == "f" else pandas.isna(column)).any():
            return Refusal(f"Input {name} contains NaN or infinity, first in its row {is_bad.argmax()}.")
    return Part(X, y, np.maximum(weights, 0.0), first_row)

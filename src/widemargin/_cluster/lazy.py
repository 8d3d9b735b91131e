"""Apply a fitted model to a Dask collection, without computing anything yet."""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._core.arrays import Array
from .together import row_blocks


def map_rows(answer: Callable[[Any], Array], X: Any, example: Array, is_alone: bool = True) -> Any:
    """A Dask array of answer(block) for each block of rows. `example` is the answer for no rows."""
    shared, blocks = dask.delayed(partial(_unless_empty, answer, example), traverse=False), row_blocks(X, is_alone)
    lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(blocks)
    pieces = [
        da.from_delayed(dask.delayed(call)(shared, block), (length, *example.shape[1:]), example.dtype, example)
        for block, length in zip(blocks, lengths, strict=True)
    ]
    return da.concatenate(pieces, allow_unknown_chunksizes=True)


def _unless_empty(answer: Callable[[Any], Array], example: Array, block: Any) -> Array:
    return answer(block) if block.shape[0] else example

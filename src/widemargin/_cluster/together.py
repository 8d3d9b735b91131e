"""Keep the rows of X, y and the weights in step.

Dask optimises each collection for itself, and so gives each its own copy of a step that they share. A shuffle, a
merge or a random sample may then order the rows differently in each copy.
"""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import is_dask


def row_blocks(collection: Any, is_alone: bool = False) -> list[Any]:
    """Delayed blocks of whole rows. Only a collection that is matched with no other may be optimised."""
    if hasattr(collection, "chunks") and collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    blocks = collection.to_delayed(optimize_graph=is_alone)
    return list(blocks.ravel()) if isinstance(blocks, np.ndarray) else blocks


def blocks_in_step(*columns: Any) -> list[list[Any]]:
    """The blocks of each Dask collection, and none for any other value. They must be computed in one call."""
    blocks = [row_blocks(column) if is_dask(column) else [] for column in columns]
    has_rows = [column is not None and not np.isscalar(column) for column in columns]
    if len({_disk_shuffles(own) for own, counts in zip(blocks, has_rows, strict=True) if counts}) > 1:
        warnings.warn(
            "X, y and sample_weight do not come from the same run of a Dask shuffle or merge, which orders the rows "
            "differently each time, so their rows may not match. Pass columns of the Dask frame itself, or call "
            "frame = frame.persist() before you take arrays from it.",
            stacklevel=2,
        )
    return blocks


def _disk_shuffles(blocks: list[Any]) -> frozenset[str]:
    """The shuffles still to be run through Dask's store on disk, which hands rows back in the order they arrived."""
    names = {str(key[0] if isinstance(key, tuple) else key) for block in blocks[:1] for key in block.dask}
    is_pending = any(name.startswith("zpartd-") for name in names)
    return frozenset(name for name in names if is_pending and name.startswith("diskshuffle-"))


def in_memory(*columns: Any) -> list[Any]:
    """The same values, with the Dask collections among them computed together."""
    if not any(map(is_dask, columns)):
        return list(columns)
    import dask

    computed = dask.compute(*blocks_in_step(*columns), optimize_graph=False)
    return [_joined(blocks) if blocks else column for column, blocks in zip(columns, computed, strict=True)]


def _joined(blocks: list[Any]) -> Any:
    if hasattr(blocks[0], "iloc"):
        import pandas

        return pandas.concat([block for block in blocks if len(block)] or blocks[:1])
    return sp.vstack(blocks, "csr") if sp.issparse(blocks[0]) else np.concatenate(blocks)

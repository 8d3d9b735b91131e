"""Turn a block's cells into typed columns. The columns that are read the same way are converted together."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa

from .block import Block
from .cells import Cells
from .columns import Column
from .options import TableOptions
from .written import WrittenCells


def convert(block: Block, columns: list[Column], options: TableOptions) -> tuple[pd.DataFrame, WrittenCells]:
    cells, names = Cells(block.values, options), [column.name for column in columns]
    codes = block.codes[:, [column.place for column in columns]]
    floats = {k: block.floats[column.place] for k, column in enumerate(columns) if column.place in block.floats}
    written = WrittenCells(names, _as_written(cells, codes, floats))
    alike: dict[str, list[int]] = defaultdict(list)
    for k, column in enumerate(columns):
        alike[column.spelling].append(k)
    parts = []
    for spelling, places in alike.items():
        own = codes[:, places]
        found = (cells.numbers.by_mark | cells.dates)[spelling][own] if spelling else _text(cells, own)
        for at, k in enumerate(places if floats else ()):
            if k in floats and columns[k].kind == "number":
                found[:, at] = floats[k]
            elif k in floats and columns[k].kind == "text":
                found[:, at] = np.where(np.isnan(floats[k]), np.array(None), written[names[k]])
        # Left to itself, pandas would pick a string type whose gaps differ from one version to the next.
        parts.append(pd.DataFrame(found, columns=places, dtype=found.dtype, copy=False))
    frame = pd.concat(parts, axis=1).sort_index(axis=1) if parts else pd.DataFrame()
    return frame.set_axis(names, axis=1), written


def _text(cells: Cells, codes: np.ndarray) -> np.ndarray:
    """Equal cells share one string, and the cells of other columns get none."""
    is_used = np.zeros(len(cells.text), bool)
    is_used[codes] = True
    is_used &= ~cells.is_missing
    text = np.full(len(is_used), None)
    text[is_used] = cells.text.filter(is_used).to_numpy(zero_copy_only=False)
    return text[codes]


def _as_written(cells: Cells, codes: np.ndarray, floats: dict[int, np.ndarray]) -> pa.Array:
    spelt = cells.as_written
    if floats:
        stored = np.column_stack([*floats.values()])
        codes = codes.copy()
        codes[:, [*floats]] = len(spelt) + np.arange(stored.size).reshape(stored.shape)
        spelt = pa.concat_arrays([spelt, pa.array(stored.ravel(), from_pandas=True).cast(spelt.type).fill_null("")])
    return spelt.take(codes.ravel())

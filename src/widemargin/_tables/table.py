"""The table that reading gives: typed columns, and the cells as the file wrote them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from .._core.arrays import stack_widened
from .._core.threads import cached_property
from .block import Block
from .cells import Cells
from .columns import Column
from .options import Habits, Kind, TableOptions


@dataclass(frozen=True, eq=False)
class WrittenCells:
    """All in one Arrow array, since Python's strings are large, and an array for each of many columns is slow."""

    names: list[str]
    text: pa.Array  # row after row
    first_row: int = 0

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, name: str) -> pd.Series:
        column = self.text[self._places[name] :: len(self.names)] if len(self.text) else self.text
        index = range(self.first_row, self.first_row + len(column))
        return pd.Series(column.to_numpy(zero_copy_only=False), index, dtype=object, name=name)

    def row(self, place: int) -> dict[str, str]:
        width = len(self.names)
        return dict(zip(self.names, self.text.slice(place * width, width).to_pylist(), strict=True))

    def rows(self, rows: slice, first_row: int = 0) -> Self:
        """A copy, since a slice would keep the whole array alive. Its columns are indexed from `first_row`."""
        width = len(self.names)
        text = pa.concat_arrays([self.text[rows.start * width : rows.stop * width]])
        return replace(self, text=text, first_row=first_row)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(parts[0].names, pa.concat_arrays([part.text for part in parts]))


def convert(block: Block, columns: list[Column], options: TableOptions) -> tuple[pd.DataFrame, WrittenCells]:
    """Typed columns from a block's cells. The columns that are read the same way are converted together."""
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
        # Left to itself, pandas would pick a string type whose missing value differs from one version to the next.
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
    strings = cells.as_written
    if floats:
        stored = np.column_stack([*floats.values()])
        codes = codes.copy()
        codes[:, [*floats]] = len(strings) + np.arange(stored.size).reshape(stored.shape)
        strings = pa.concat_arrays(
            [strings, pa.array(stored.ravel(), from_pandas=True).cast(strings.type).fill_null("")]
        )
    return strings.take(codes.ravel())


@dataclass(frozen=True)
class Table:
    """`frame` has float64 numbers (NaN), datetime64 dates (NaT) and object text (None), and is indexed from 0.

    `cells` has the same rows and columns as strings, as they stand in the file, and `lines` each row's line there.
    `notes` says what was decided, in sentences that are safe to print. For LIBSVM text, `frame` has the one
    column "label" and `features` is a CSR matrix; otherwise `features` is None.
    """

    frame: pd.DataFrame
    kinds: dict[str, Kind]
    cells: WrittenCells
    lines: np.ndarray
    notes: list[str]
    features: Any = None
    habits: Habits = field(default_factory=Habits)
    index: Sequence[str] = ()  # the columns that a Parquet file calls its index, unless they hold dates or floats


def join_tables(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    frame = pd.concat([table.frame for table in tables], ignore_index=True)
    cells = WrittenCells.joined([table.cells for table in tables])
    features = None if tables[0].features is None else stack_widened([table.features for table in tables])
    lines = np.concatenate([table.lines for table in tables])
    return replace(tables[-1], frame=frame, cells=cells, lines=lines, features=features, habits=tables[0].habits)

"""A table's cells as they stand in its file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd
import pyarrow as pa

from .._core.threads import cached_property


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

"""Read a data file into typed columns, whole or in chunks."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .table_names import find_column
from .table_options import Kind, TableOptions
from .table_writer import write_table

__all__ = ["Kind", "Table", "TableOptions", "find_column", "read_table", "stream_table", "write_table"]


@dataclass(frozen=True)
class Table:
    """`frame` has float64 numbers (NaN), datetime64 dates (NaT) and object text (None), and is indexed from 0.

    `cells` has the same rows and columns as strings, as they stand in the file, and `lines` each row's line there.
    `notes` says what was decided, in sentences that are safe to print. For LIBSVM text, `frame` has the one
    column "label" and `features` is a CSR matrix; otherwise `features` is None.
    """

    frame: pd.DataFrame
    kinds: dict[str, Kind]
    cells: pd.DataFrame
    lines: np.ndarray
    notes: list[str]
    features: Any = None


def read_table(
    source: str | os.PathLike[str], options: TableOptions | None = None, schema: Mapping[str, Kind] | None = None
) -> Table:
    """The whole file; "-" is standard input.

    With a `schema`, columns that match its names in any letter case take its names and kinds, and all others are
    text. Whether a column that the file lacks matters is for the caller to say.
    """
    raise NotImplementedError


def stream_table(
    source: str | os.PathLike[str],
    options: TableOptions | None = None,
    schema: Mapping[str, Kind] | None = None,
    chunk_rows: int = 10_000,
) -> Iterator[Table]:
    """The rows of `read_table`, at most `chunk_rows` at a time, in constant memory. Every chunk has all the notes."""
    raise NotImplementedError

"""A user's data frame, typed by the rules that read a file, so that both give a model the same values."""

import datetime
import re
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .block import STORED_NUMBER, Block
from .cells import Cells, is_read_as_written
from .columns import ColumnSurvey, decide_columns
from .options import Kind, TableOptions, WarningNote
from .table import convert

# The dtypes that need no parsing.
_TYPED = {"number": "biuf", "date": "M", "text": ""}
# Up to here, looking at each cell in Python costs less than starting the parser.
_FEW_ROWS = 200
_REMEDY_BY_FLAGS = re.compile(r" (Correct|Pass|Say)\b[^']*--.*")


def typed_frame(frame: pd.DataFrame, kinds: Mapping[str, Kind], options: TableOptions) -> pd.DataFrame:
    """The frame with the columns in `kinds` typed as in a `Table`. Its names must be distinct."""
    dtypes, typed = dict(frame.dtypes.items()), frame.copy(deep=False)
    to_parse = {name: kind for name, kind in kinds.items() if dtypes[name].kind not in _TYPED[kind]}
    if len(frame) <= _FEW_ROWS:
        to_parse = {name: kind for name, kind in to_parse.items() if not _is_typed_text(frame[name], kind, options)}
    if gap_numbers := _numbers_among(options.missing):
        for name in (name for name, kind in kinds.items() if kind == "number"):
            typed[name] = frame[name].mask(frame[name].isin(gap_numbers))
    if to_parse and len(frame):
        for name, column in _parsed(typed, to_parse, options).items():
            typed[name] = column.set_axis(frame.index)
    return typed


def _is_typed_text(column: pd.Series, kind: Kind, options: TableOptions) -> bool:
    cells = column.tolist()
    return kind == "text" and all(is_read_as_written(cell, options) or _is_nan(cell) for cell in cells)


def _is_nan(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and np.isnan(cell))


def _numbers_among(words: Any) -> list[float]:
    return pd.to_numeric(pd.Series(words, dtype=object), errors="coerce").dropna().tolist() if words else []


def _parsed(frame: pd.DataFrame, kinds: Mapping[str, Kind], options: TableOptions) -> pd.DataFrame:
    cells = pa.concat_arrays([_column_text(frame[name], kind) for name, kind in kinds.items()])
    block, survey = Block.of_cells(np.arange(len(frame)), cells, by_column=True), ColumnSurvey(len(kinds))
    if any(kind != "text" for kind in kinds.values()):  # Text leaves nothing to decide.
        survey.add(block, Cells(block.values, options))
    notes, delimiter = list[str](), (options.habits or {}).get("delimiter")
    try:
        columns = decide_columns(survey, dict(enumerate(kinds)), options, kinds, delimiter, notes)
    except ValueError as error:
        fault = _REMEDY_BY_FLAGS.sub("", str(error)).replace(" on line ", " in row ")
        raise ValueError(f"The frame's {fault} Give the column as numbers or datetimes, with NaN for a gap.") from None
    for note in notes:
        if isinstance(note, WarningNote):
            warnings.warn(note, stacklevel=2)
    return convert(block, columns, options)[0]


def _column_text(column: pd.Series, kind: Kind) -> pa.Array:
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise TypeError(f"The column {column.name!r} must hold text, numbers or dates, and has an {error}.") from None
    texts = pa.array(["", *(_cell_text(cell, kind) for cell in distinct)], pa.large_string())
    return texts.take(codes + 1)


def _cell_text(cell: Any, kind: Kind) -> str:
    """As a workbook would hold it. pandas makes floats of whole numbers beside a gap."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    if kind == "number" and isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if kind == "number" and isinstance(cell, Real | np.bool_):
        return STORED_NUMBER + repr(float(cell)) if np.isfinite(float(cell)) else ""
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)

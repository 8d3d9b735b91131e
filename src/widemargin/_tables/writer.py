"""Write a table atomically, chunk by chunk, so that no spreadsheet runs a cell as a formula."""

import csv
import io
import itertools
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import pandas as pd

from .._core.atomic import STANDARD_OUTPUT, naming, written_atomically
from .._core.text import printable
from .options import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS
from .source import OPENERS

_FORMATS = {".tsv": "tsv", ".tab": "tsv", ".xlsx": "xlsx", ".parquet": "parquet", ".pq": "parquet"}
# A sign starts a formula too, unless all that follows is a number, or nothing is left to compute.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![-+]*$|[$€£]?[0-9.,]+(?:[eE][-+]?[0-9]+)?%?\s*$))")
# A sheet shows these numbers exactly as they are written.
_NUMERAL = re.compile(r"0|-?(?:[1-9][0-9]*(?:\.[0-9]*[1-9])?|0\.[0-9]*[1-9])")
_MAX_SHEET_CELL = 32_767


def write_table(
    destination: str | os.PathLike[str], frames: pd.DataFrame | Iterable[pd.DataFrame], format: str | None = None
) -> int:
    """Write one frame, or several with the same columns, and return the number of rows. "-" is standard output.

    Without a `format` (csv, tsv, xlsx or parquet) the name's ending decides, and an unknown one means CSV.
    """
    path = Path(destination)
    packing = path.suffix.lower() if path.suffix.lower() in (*OPENERS, ".zip") else None
    inner = Path(path.stem if packing else path.name)
    if format is None and inner.suffix.lower() in (".xls", ".xlsm", ".ods"):
        raise ValueError(f"Cannot write {inner.suffix} files: end the name in .xlsx, .csv, .tsv or .parquet.")
    format = format or _FORMATS.get(inner.suffix.lower(), "csv")
    if format not in _WRITERS:
        raise ValueError(f"A table is written as csv, tsv, xlsx or parquet, not {format!r}.")
    count = 0

    def counted() -> Iterator[pd.DataFrame]:
        nonlocal count
        for frame in [frames] if isinstance(frames, pd.DataFrame) else frames:
            count += len(frame)
            yield frame

    with ExitStack() as stack:
        if os.fspath(destination) == "-":
            sys.stdout.flush()
            file: IO[bytes] = sys.stdout.buffer
        else:
            file = stack.enter_context(written_atomically(destination))
        if format == "xlsx":  # openpyxl collects the rows in a temporary file of its own.
            stack.enter_context(naming(f"{destination} (its temporary file in {tempfile.gettempdir()})"))
        if packing == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED))
            file = stack.enter_context(archive.open(inner.name, "w", force_zip64=True))
        elif packing:
            file = stack.enter_context(OPENERS[packing](file, "wb"))
        _WRITERS[format](file, counted())
    return count


def _rows(frames: Iterable[pd.DataFrame]) -> Iterator[list[list[Any]]]:
    """The header, then each frame's rows, as Python values with None for a missing one."""
    for index, frame in enumerate(frames):
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        yield rows if index else [[str(name) for name in frame.columns], *rows]


def _write_text(file: IO[bytes], frames: Iterable[pd.DataFrame], delimiter: str) -> None:
    line, is_terminal = io.StringIO(), file.isatty()

    def escaped(cell: str) -> str:
        return printable(cell) if is_terminal else "'" + cell if _FORMULA.match(cell) else cell

    writer = csv.writer(line, delimiter=delimiter)  # Lines end in CRLF, so a cell with either character is quoted.
    for rows in _rows(frames):
        lines = []
        for row in rows:
            line.seek(0)
            line.truncate()
            writer.writerow([escaped(cell) if isinstance(cell, str) else cell for cell in row])
            lines.append(line.getvalue()[:-2] + "\n")
        with naming(STANDARD_OUTPUT):  # Every other file names its own errors.
            file.write("".join(lines).encode())
            file.flush()


def _write_workbook(file: IO[bytes], frames: Iterable[pd.DataFrame]) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.writer.excel import ExcelWriter

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def stored(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if len(value) <= 15 and _NUMERAL.fullmatch(value):
            return float(value)
        value = re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", value)  # A spreadsheet would show _x0041_ as A.
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda found: repr(found[0])[1:-1], value))
        cell.data_type = "s"  # openpyxl would take "=1+1" for a formula and "#N/A" for an error
        return cell

    try:
        for line, row in enumerate(itertools.chain.from_iterable(_rows(frames)), 1):
            longest = max((len(cell) for cell in row if isinstance(cell, str)), default=0)
            if line > MAX_SHEET_ROWS or len(row) > MAX_SHEET_COLUMNS or longest > _MAX_SHEET_CELL:
                raise ValueError(
                    f"Row {line:,} does not fit a sheet, which holds {MAX_SHEET_ROWS:,} rows, {MAX_SHEET_COLUMNS:,} "
                    f"columns and {_MAX_SHEET_CELL:,} characters in a cell. Write .csv or .parquet instead."
                )
            sheet.append([stored(value) for value in row])
    finally:
        sheet.close()
    # After a failed write, `book.save` would leave its archive open, to fail again when it is collected.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        ExcelWriter(book, archive).write_data()


def _write_parquet(file: IO[bytes], frames: Iterable[pd.DataFrame]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables, pa.table({}))
    # A text column that starts with missing values has no type yet.
    schema = pa.schema([field.with_type(pa.string()) if field.type == pa.null() else field for field in first.schema])
    with pq.ParquetWriter(file, schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table.cast(schema))


_WRITERS: dict[str, Callable[[IO[bytes], Iterable[pd.DataFrame]], None]] = {
    "csv": lambda file, frames: _write_text(file, frames, ","),
    "tsv": lambda file, frames: _write_text(file, frames, "\t"),
    "xlsx": _write_workbook,
    "parquet": _write_parquet,
}

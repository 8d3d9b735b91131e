"""Workbooks and Parquet files, as the cells that a text file would hold, so that one set of rules reads them all."""

import datetime
import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .table_block import BLOCK_CELLS, STORED_NUMBER, Block, Row, check_width
from .table_names import match_names
from .table_options import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, TableOptions
from .table_source import check_inflation

_FIRST_ROWS = 200
_MAX_EMPTY_CELLS = 20_000_000


@contextmanager
def _failing_as(kind: str) -> Iterator[None]:
    """These readers raise whatever their parsers do, and warn about styles that do not matter here."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"it cannot be read as {kind}, so it may be damaged or of another kind ({error}).") from error


def sheet_rows(file: IO[bytes], options: TableOptions, notes: list[str]) -> Iterator[Row]:
    with closing(_workbook(file, has_results=True)) as book:
        sheet = _choose_sheet(book, options.sheet)
        if len(book.worksheets) > 1:
            notes.append(f"Read the sheet {sheet.title!r}.")
        _check_formulas(file, sheet)
        for line, cells in _stored_rows(sheet):
            yield line, [_spell(cell) for cell in cells]


def _workbook(file: IO[bytes], has_results: bool) -> Any:
    import openpyxl

    with _failing_as("an xlsx workbook"):
        return openpyxl.load_workbook(file, read_only=True, data_only=has_results, keep_links=False)


def _stored_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """The rows that hold something, up to their last cell that does."""
    sheet.reset_dimensions()  # the range that a sheet claims is often wrong, and may be huge
    rows, empty, filled = enumerate(sheet.iter_rows(), 1), 0, 0
    while True:
        with _failing_as("an xlsx workbook"):
            batch = list(itertools.islice(rows, 100))
        if not batch:
            return
        for line, cells in batch:
            places = [place for place, cell in enumerate(cells) if cell.value is not None]
            empty, filled = empty + len(cells) - len(places), filled + len(places)
            if line > MAX_SHEET_ROWS or len(cells) > MAX_SHEET_COLUMNS or empty > _MAX_EMPTY_CELLS + 100 * filled:
                raise ValueError(
                    f"by line {line} the sheet {sheet.title!r} is past the limit of {MAX_SHEET_ROWS:,} rows, "
                    f"{MAX_SHEET_COLUMNS:,} columns or {_MAX_EMPTY_CELLS:,} empty cells. Copy the data to a new sheet."
                )
            if places:
                yield line, list(cells[: places[-1] + 1])


def _choose_sheet(book: Any, wanted: str | None) -> Any:
    titles = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        for title in match_names(titles, [wanted]):
            return book[title]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(titles):
            return book.worksheets[int(wanted) - 1]
        raise ValueError(f"it has no sheet {wanted!r}. --sheet takes one of {titles}, or a number from 1.")
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    starts = [(sheet, list(itertools.islice(_stored_rows(sheet), 20))) for sheet in visible]
    filled = [(sheet, rows) for sheet, rows in starts if rows]
    # A sheet of notes is a few lines of one cell each.
    tables = [sheet for sheet, rows in filled if len(rows) == 20 or sum(len(cells) > 1 for _, cells in rows) > 1]
    candidates = tables or [sheet for sheet, _ in filled]
    if len(candidates) > 1:
        raise ValueError(f"it has data on the sheets {[sheet.title for sheet in candidates]}. Choose one with --sheet.")
    if not candidates:
        raise ValueError("it has no rows.")
    return candidates[0]


def _check_formulas(file: IO[bytes], sheet: Any) -> None:
    """A formula that no spreadsheet has computed would pass for an empty cell."""
    with closing(_workbook(file, has_results=False)) as book:
        sheet.reset_dimensions()
        written = itertools.islice(_stored_rows(book[sheet.title]), _FIRST_ROWS)
        results = enumerate(sheet.iter_rows(), 1)
        for line, cells in written:
            formulas = [place for place, cell in enumerate(cells) if cell.data_type == "f"]
            computed = next(row for number, row in results if number == line) if formulas else ()
            for place in formulas:
                if computed[place].value is None and computed[place].data_type == "n":
                    raise ValueError(
                        f"line {line} has a formula with no stored result, in {cells[place].coordinate}. "
                        "Open the workbook in a spreadsheet and save it again."
                    )


def _spell(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # a code, shown with its leading zeros
    if isinstance(value, int | float):
        return STORED_NUMBER + repr(value).removesuffix(".0")
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)


def parquet_blocks(file: IO[bytes], options: TableOptions) -> tuple[list[str], Iterator[Block]]:
    """The column names, and the rows, which count from 1."""
    import pyarrow.parquet as pq

    size = file.seek(0, 2)
    with _failing_as("Parquet"):
        parquet = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        facts, names = parquet.metadata, parquet.schema_arrow.names
    check_width(len(names))
    stored = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
    check_inflation(max(stored, facts.num_rows * len(names)), size)
    kept = [place for place, name in enumerate(names) if not re.fullmatch(r"__index_level_\d+__", name)]

    def blocks() -> Iterator[Block]:
        rows = min(BLOCK_CELLS // len(kept), (facts.num_rows << 24) // max(stored, 1))
        batches, first = parquet.iter_batches(max(rows, 100)), 1
        while True:
            with _failing_as("Parquet"):
                if (batch := next(batches, None)) is None:
                    return
                columns = [batch[place] for place in kept]
                floats = {} if options.missing else _finite_floats(columns)
                cells = [_marks(floats[k]) if k in floats else _spell_column(one) for k, one in enumerate(columns)]
            block = Block.of_cells(np.arange(first, first + len(batch)), pa.concat_arrays(cells), by_column=True)
            yield replace(block, floats=floats)
            first += len(batch)

    return [names[place] for place in kept], blocks() if kept else iter(())


def _finite_floats(columns: list[pa.Array]) -> dict[int, np.ndarray]:
    """Only 64-bit ones: a narrower 0.1 is the number that it is spelt as, and not the one that it widens to."""
    floats = {k: one.to_numpy(zero_copy_only=False) for k, one in enumerate(columns) if one.type == pa.float64()}
    return {k: values for k, values in floats.items() if not np.isinf(values).any()}


def _marks(floats: np.ndarray) -> pa.Array:
    return pa.array([STORED_NUMBER + "0.5", ""], pa.large_string()).take(np.isnan(floats).astype(np.int8))


def _spell_column(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind, text = column.type, pa.large_string()
    if pa.types.is_nested(kind):
        return pa.array(["" if value is None else str(value) for value in column.to_pylist()], text)
    if pa.types.is_duration(kind):
        column = pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"), from_pandas=True)
    cells = column.cast(text)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(kind):
        cells = pc.binary_join_element_wise(pa.scalar(STORED_NUMBER, text), cells, pa.scalar("", text))
    return cells.fill_null("")

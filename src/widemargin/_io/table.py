"""Read a data file into typed columns, whole or in chunks.

The cells are surveyed to the end of the file, and parked on disk meanwhile, before any is converted. So every doubt is
raised before the first row is given out, and no row's values depend on the chunk that it is in.
"""

import os
import tempfile
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from . import libsvm_text
from .table_binary import parquet_blocks, sheet_rows
from .table_block import Block, blocks_of
from .table_cells import Cells
from .table_columns import Column, decide_columns, habits_of
from .table_files import Outline, about_files, common_kinds, files_of, same_columns
from .table_layout import Layout
from .table_names import distinct_names, find_column
from .table_options import Habits, Kind, TableOptions
from .table_source import unpacked
from .table_survey import Survey
from .table_text import delimited_rows, first_lines, is_libsvm, text_lines
from .table_writer import write_table

__all__ = ["Kind", "Table", "TableOptions", "find_column", "read_table", "stream_table", "write_table"]

MOST_NOTES = 20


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
    blank: Collection[str] = ()  # the columns that have no value in the whole file
    habits: Habits = field(default_factory=Habits)

    def like(self, file: str, first_file: str, names: list[str]) -> "Table":
        """With the columns of the first of several files, in that order."""
        renamed = same_columns(file, list(self.kinds), first_file, names)
        kinds = {renamed[name]: kind for name, kind in self.kinds.items()}
        frame, cells = (part.rename(columns=renamed)[names] for part in (self.frame, self.cells))
        return replace(self, frame=frame, kinds={name: kinds[name] for name in names}, cells=cells)


def read_table(
    source: str | os.PathLike[str], options: TableOptions | None = None, schema: Mapping[str, Kind] | None = None
) -> Table:
    """A whole file, or the files of a folder or pattern; "-" is standard input.

    With a `schema`, columns that match its names in any letter case take its names and kinds, and all others are
    text. Whether it matters that the file lacks a column, or any rows, is for the caller to say.
    """
    table = join_tables(list(_pieces(source, options or TableOptions(), schema)))
    if schema is None and not len(table.lines):
        raise no_rows(source)
    return table


def no_rows(source: str | os.PathLike[str]) -> ValueError:
    name = libsvm_text.name_of(source)
    return ValueError(f"{name}: it has column names, but no rows. If its one line is data, pass --no-header.")


def join_tables(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    frame = pd.concat([table.frame for table in tables], ignore_index=True)
    cells = pd.concat([table.cells for table in tables], ignore_index=True)
    last, features = tables[-1], None
    if last.features is not None:
        pieces = [libsvm_text.Rows(table.frame["label"].to_numpy(), table.features, table.lines) for table in tables]
        features = libsvm_text.join(pieces).features
    lines = np.concatenate([table.lines for table in tables])
    return replace(last, frame=frame, cells=cells, lines=lines, features=features, habits=tables[0].habits)


def outline_of(file: str, options: TableOptions) -> Outline:
    with closing(_pieces_of_file(file, options, None)) as pieces:
        table = next(pieces)
    return Outline(file, {name: None if name in table.blank else kind for name, kind in table.kinds.items()})


def stream_table(
    source: str | os.PathLike[str],
    options: TableOptions | None = None,
    schema: Mapping[str, Kind] | None = None,
    chunk_rows: int = 10_000,
) -> Iterator[Table]:
    """The rows of `read_table`, at most `chunk_rows` at a time, in constant memory. Every chunk has all the notes."""
    if chunk_rows < 1:
        raise ValueError(f"chunk_rows must be at least 1, not {chunk_rows}.")
    for table in _pieces(source, options or TableOptions(), schema):
        for start in range(0, max(1, len(table.lines)), chunk_rows):
            rows = slice(start, start + chunk_rows)
            frame, cells = (part.iloc[rows].reset_index(drop=True) for part in (table.frame, table.cells))
            features = None if table.features is None else table.features[rows]
            yield Table(frame, table.kinds, cells, table.lines[rows], table.notes, features)


def _pieces(
    source: str | os.PathLike[str], options: TableOptions, schema: Mapping[str, Kind] | None
) -> Iterator[Table]:
    files = files_of(source)
    if len(files) == 1:
        yield from _pieces_of_file(files[0], options, schema)
        return
    if schema is None:
        schema = common_kinds([outline_of(file, options) for file in files])
    notes, names, before = about_files(files), list[str](), 0
    for file in files:
        last = 0
        for table in _pieces_of_file(file, options, schema):
            names = names or list(table.kinds)
            notes += [note for note in table.notes if note not in notes and len(notes) < MOST_NOTES]
            yield replace(table.like(file, files[0], names), lines=table.lines + before, notes=notes)
            last = int(table.lines.max(initial=last))
        before += last


def _pieces_of_file(
    source: str, options: TableOptions, schema: Mapping[str, Kind] | None
) -> Generator[Table, None, None]:
    name, notes = libsvm_text.name_of(source), list[str]()
    try:
        with unpacked(source) as (file, container):
            format = options.format or container
            if format in ("csv", "tsv", "libsvm") and container != "text":
                raise ValueError(f"--format is {format}, but the content is {container}.")
            if format == "parquet":
                header, blocks = parquet_blocks(file, options)
                yield from _typed(header, blocks, options, schema, None, notes)
                return
            if format == "xlsx":
                rows, delimiter = sheet_rows(file, options, notes), None
            else:
                lines = text_lines(file, options, notes)
                sample = first_lines(lines)
                if format == "libsvm" or (format == "text" and not options.delimiter and is_libsvm(sample)):
                    file.seek(0)
                    yield from (_of_libsvm(rows, options) for rows in libsvm_text.stream_libsvm(file, name))
                    return
                rows, delimiter = delimited_rows(sample, lines, options, notes)
            layout = Layout(rows, options, schema or (), format == "xlsx", notes)
            yield from _typed(layout.header, blocks_of(layout.rows()), options, schema, delimiter, notes)
    except ValueError as error:
        if str(error).startswith((f"{name}, line", f"{name} has no rows:")):
            raise  # the LIBSVM reader names the file itself
        raise ValueError(f"{name}: {error}") from error


def _of_libsvm(rows: libsvm_text.Rows, options: TableOptions) -> Table:
    cells = pd.DataFrame({"label": list(map(libsvm_text.spell, rows.labels.tolist()))}, dtype=object)
    return Table(
        pd.DataFrame({"label": rows.labels}),
        {"label": "number"},
        cells,
        rows.lines,
        [],
        _shifted(rows.features, options),
    )


def _shifted(features: Any, options: TableOptions) -> Any:
    """Indices may count from 0 or from 1, but all of a model's files must count alike."""
    shift, indices, trained = options.shift_features, features.indices, (options.habits or {}).get("features")
    if shift is None and trained and len(indices):
        low, high = indices.min(), indices.max()
        if (low == 0 < trained[0]) or (trained[0] == 0 < low and high == trained[1] + 1):
            raise ValueError(
                f"its features run from {low} to {high}, and the training file's from {trained[0]} to {trained[1]}. "
                f"Pass --shift-features {-1 if low else 1} if one counts from 0 and the other from 1, or else 0."
            )
    if shift == -1 and not indices.all():
        raise ValueError("it has a feature 0, so --shift-features cannot be -1.")
    if not shift:
        return features
    shape = (features.shape[0], max(1, features.shape[1] + shift))
    return type(features)((features.data, indices.astype(np.int64) + shift, features.indptr), shape)


def _typed(
    header: list[str],
    blocks: Iterable[Block],
    options: TableOptions,
    schema: Mapping[str, Kind] | None,
    delimiter: str | None,
    notes: list[str],
) -> Iterator[Table]:
    with tempfile.TemporaryFile() as parked:
        survey, count = Survey(len(header)), 0
        for block in blocks:
            survey.add(block, Cells(block.values, options))
            block.save(parked)
            count += 1
        names = {
            place: name
            for place, name in enumerate(distinct_names(header))
            if header[place] or survey.traits["filled"].counts[place] or name in (schema or ())
        }
        for place, name in names.items():
            if header[place] and name.endswith(")") and not header[place].endswith(")"):
                notes.append(f"The name {header[place]!r} is repeated, so column {place + 1} is called {name!r}.")
        columns = decide_columns(survey, names, options, schema, delimiter, notes)
        blank = {column.name for column in columns if not survey.traits["value"].counts[column.place]}
        parked.seek(0)
        for _ in range(max(1, count)):
            block = Block.load(parked) if count else Block.empty(len(header))
            yield replace(_convert(block, columns, options, notes), blank=blank, habits=habits_of(columns, delimiter))


def _convert(block: Block, columns: list[Column], options: TableOptions, notes: list[str]) -> Table:
    cells = Cells(block.values, options)
    text = np.where(cells.is_missing, np.array(None), cells.text.to_numpy(zero_copy_only=False))
    readings: dict[str, np.ndarray] = {"": text, **cells.numbers.by_mark, **cells.dates}
    values, written = {}, {}
    for column in columns:
        codes, floats = block.codes[:, column.place], block.floats.get(column.place)
        if floats is None:
            spelt, found = cells.as_written.take(codes), readings[column.spelling][codes]
        else:
            spelt = pa.array(floats, from_pandas=True).cast(pa.large_string())
            found = floats if column.kind == "number" else spelt.to_numpy(zero_copy_only=False)
        # Left to itself, pandas would pick a string type whose gaps differ from one version to the next.
        values[column.name] = pd.Series(found, dtype=object) if found.dtype == object else found
        written[column.name] = pd.arrays.ArrowExtensionArray(spelt.fill_null(""))  # far smaller than Python's strings
    kinds = {column.name: column.kind for column in columns}
    return Table(pd.DataFrame(values), kinds, pd.DataFrame(written), block.lines, notes)

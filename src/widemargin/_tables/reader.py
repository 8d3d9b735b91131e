"""Read a data file into typed columns, whole or in chunks.

Reading takes two passes. The first decides the columns' types (`columns.py`), and the second converts the cells
(`table.py`). So every ambiguity is reported before the first row is returned, and no row's values depend on its chunk.
A single file's cells wait in a temporary file between the passes, and the files of a folder are read twice.
"""

import itertools
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .arff import Attribute, is_arff, read_arff
from .block import Block, blocks_of
from .cells import Cells
from .columns import Column, ColumnSurvey, decide_columns, habits_of
from .decoding import text_lines
from .layout import Layout, SkippableLineError
from .libsvm_text import LibsvmRows, LibsvmTextError, name_of, stream_libsvm, to_text
from .names import distinct_names, find_column, match_names
from .options import Habits, Kind, TableOptions
from .parquet import parquet_blocks
from .source import files_of, notes_on_files, unpacked
from .table import Table, WrittenCells, convert, join_tables
from .text import delimited_rows, first_lines, is_libsvm
from .workbook import sheet_rows

_MOST_NOTES = 20


@dataclass(frozen=True)
class FileSurvey:
    """What one file holds. LIBSVM text has no names."""

    file: str
    names: dict[int, str]  # by their place in the file
    survey: ColumnSurvey
    delimiter: str | None
    last_line: int
    notes: list[str]
    declared: Sequence[Kind] = ()  # by place, if the file says what its columns hold

    def schema(self, options: TableOptions, expected: Mapping[str, Kind] | None) -> Mapping[str, Kind] | None:
        """The kinds that need no guess. A model's come first, then the flags', and then the file's own."""
        if expected is not None or not self.declared:
            return expected
        kinds = {name: self.declared[place] for place, name in self.names.items()}
        kinds |= {find_column(kinds, name): "number" for name in options.number_column}
        kinds |= {find_column(kinds, name): "text" for name in options.text_column}
        return kinds


@dataclass(frozen=True)
class ReadPlan:
    """How to read one of the files. `columns` are in the first file's order, and under its names."""

    file: str
    columns: list[Column]
    lines_before: int
    notes: list[str]
    habits: Habits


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
    name = name_of(source)
    return ValueError(f"{name}: it has column names, but no rows. If its one line is data, pass --no-header.")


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
            frame, cells = table.frame.iloc[rows].reset_index(drop=True), table.cells.rows(rows)
            features = None if table.features is None else table.features[rows]
            yield Table(frame, table.kinds, cells, table.lines[rows], table.notes, features)


def _pieces(
    source: str | os.PathLike[str], options: TableOptions, schema: Mapping[str, Kind] | None
) -> Iterator[Table]:
    files = files_of(source)
    if len(files) > 1:
        for plan in plan_reading([survey_file(file, options, schema) for file in files], options, schema):
            yield from read_planned(plan, options, schema)
        return
    with _opened(files[0], options, schema) as content, tempfile.TemporaryFile() as spool:
        if content.header is None:
            yield from content.pieces
            return
        sizes = []

        def save(block: Block) -> None:
            block.save(spool)
            sizes.append(len(block.lines))

        part = _survey(files[0], content, options, schema, save)
        kinds = part.schema(options, schema)
        columns = decide_columns(part.survey, part.names, options, kinds, content.delimiter, content.notes)
        spool.seek(0)
        plan = ReadPlan(files[0], columns, 0, content.notes, habits_of(columns, content.delimiter))
        yield from _converted((Block.load(spool) for _ in sizes), content, plan, options)


def survey_file(file: str, options: TableOptions, schema: Mapping[str, Kind] | None) -> FileSurvey:
    """Survey one of several files."""
    try:
        with _opened(file, options, schema) as content:
            if content.header is not None:
                return _survey(file, content, options, schema, lambda _: None)
            last_line = max(int(table.lines[-1]) for table in content.pieces)
            return FileSurvey(file, {}, ColumnSurvey(0), None, last_line, [])
    except SkippableLineError as error:
        raise ValueError(f"{error} Such a flag holds for each of the files.") from None


def read_planned(plan: ReadPlan, options: TableOptions, schema: Mapping[str, Kind] | None) -> Iterator[Table]:
    with _opened(plan.file, options, schema) as content:
        if content.header is None:
            for table in content.pieces:
                yield replace(table, lines=table.lines + plan.lines_before, notes=plan.notes)
        else:
            yield from _converted(content.pieces, content, plan, options)


@dataclass(frozen=True)
class _Content:
    """Blocks of cells under a header or, for LIBSVM text, which has none, finished tables."""

    header: list[str] | None
    pieces: Iterable[Any]
    delimiter: str | None
    notes: list[str]
    attributes: Sequence[Attribute] = ()  # what an ARFF file declares
    index: Sequence[str] = ()

    def cell_options(self, options: TableOptions) -> TableOptions:
        """A declared category, such as NA, is no missing value unless a flag makes it one."""
        declared = {category.strip() for attribute in self.attributes for category in attribute.categories}
        named = {"", *(word.lower() for word in options.missing)}
        return replace(options, not_missing=[*options.not_missing, *(w for w in declared if w.lower() not in named)])


@contextmanager
def _opened(source: str, options: TableOptions, schema: Mapping[str, Kind] | None) -> Iterator[_Content]:
    """Errors that are raised while it is open get the file's name."""
    name = name_of(source)
    try:
        with unpacked(source) as (file, container):
            yield _content(file, name, container, options, schema or ())
    except LibsvmTextError:
        raise
    except SkippableLineError as error:
        raise SkippableLineError(f"{name}: {error}") from error
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _content(file: IO[bytes], name: str, container: str, options: TableOptions, known: Collection[str]) -> _Content:
    format, notes = options.format or container, list[str]()
    if format in ("csv", "tsv", "arff", "libsvm") and container != "text":
        raise ValueError(f"--format is {format}, but the content is {container}.")
    if format == "parquet":
        names, blocks, index = parquet_blocks(file, options, notes)
        return _Content(names, blocks, None, notes, index=index)
    if format == "xlsx":
        rows, delimiter = sheet_rows(file, options, notes), None
    else:
        lines = text_lines(file, options, notes)
        sample = first_lines(lines)
        lines, ahead = itertools.tee(lines)
        if format == "arff" or (format == "text" and is_arff(itertools.chain(sample, ahead))):
            attributes, rows = read_arff(itertools.chain(sample, lines), options, notes)
            return _Content([attribute.name for attribute in attributes], blocks_of(rows), None, notes, attributes)
        if format == "libsvm" or (format == "text" and not options.delimiter and is_libsvm(sample)):
            file.seek(0)
            return _Content(None, (_of_libsvm(rows, options) for rows in stream_libsvm(file, name)), None, [])
        rows, delimiter = delimited_rows(sample, lines, options, notes)
    layout = Layout(rows, options, known, format == "xlsx", notes)
    return _Content(layout.header, blocks_of(layout.rows()), delimiter, notes)


def _of_libsvm(rows: LibsvmRows, options: TableOptions) -> Table:
    cells = WrittenCells(["label"], pa.array(map(to_text, rows.labels.tolist()), pa.large_string()))
    frame = pd.DataFrame({"label": rows.labels})
    return Table(frame, {"label": "number"}, cells, rows.lines, [], _shifted(rows.features, options))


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


def _survey(
    file: str,
    content: _Content,
    options: TableOptions,
    schema: Mapping[str, Kind] | None,
    keep: Callable[[Block], None],
) -> FileSurvey:
    header, notes = content.header or [], content.notes
    survey, last_line, options = ColumnSurvey(len(header)), 0, content.cell_options(options)
    for block in content.pieces:
        survey.add(block, Cells(block.values, options))
        keep(block)
        last_line = int(block.lines[-1])
    names = {
        place: name
        for place, name in enumerate(distinct_names(header))
        if header[place] or survey.traits["filled"].counts[place] or name in (schema or ())
    }
    for place, name in names.items():
        if header[place] and name.endswith(")") and not header[place].endswith(")"):
            notes.append(f"The name {header[place]!r} is repeated, so column {place + 1} is called {name!r}.")
    declared = [attribute.kind for attribute in content.attributes]
    return FileSurvey(file, names, survey, content.delimiter, last_line, notes, declared)


def _converted(blocks: Iterable[Block], content: _Content, plan: ReadPlan, options: TableOptions) -> Iterator[Table]:
    """At least one table, so that a file without rows still shows its columns."""
    blocks, kinds = iter(blocks), {column.name: column.kind for column in plan.columns}
    width, options = len(content.header or []), content.cell_options(options)
    for block in itertools.chain([next(blocks, None) or Block.empty(width)], blocks):
        frame, cells = convert(block, plan.columns, options)
        yield Table(frame, kinds, cells, block.lines + plan.lines_before, plan.notes, None, plan.habits, content.index)


def plan_reading(
    surveys: Sequence[FileSurvey], options: TableOptions, schema: Mapping[str, Kind] | None
) -> list[ReadPlan]:
    """Decide once, from the surveys of all of a table's files, how each of them is read."""
    notes = notes_on_files([part.file for part in surveys])
    # A Parquet file without rows cannot show how long its lists are, or whether its bytes are text.
    surveys = [part for part in surveys if part.last_line or part.delimiter] or surveys
    first = surveys[0]
    if options.skip_line:
        notes.append("--skip-line left those lines out of each of the files.")
    notes += list(dict.fromkeys(note for part in surveys for note in part.notes))[:_MOST_NOTES]
    survey, places = ColumnSurvey(len(first.names)), [_places(part, first) for part in surveys]
    for part, own in zip(surveys, places, strict=True):
        survey.merge(part.survey, own, part.file)
    names = dict(enumerate(first.names.values()))
    kinds = first.schema(options, schema)
    columns = decide_columns(survey, names, options, kinds, first.delimiter, notes) if names else []
    plans, before, habits = [], 0, habits_of(columns, first.delimiter)
    for part, own in zip(surveys, places, strict=True):
        placed = [replace(column, place=place) for column, place in zip(columns, own, strict=True)]
        plans.append(ReadPlan(part.file, placed, before, notes, habits))
        before += part.last_line
    return plans


def _places(part: FileSurvey, first: FileSurvey) -> list[int]:
    """Where a file has each of the first file's columns."""
    matched = match_names([*part.names.values()], first.names.values())
    places = {matched[name]: place for place, name in part.names.items() if name in matched}
    if absent := [name for name in first.names.values() if name not in places]:
        raise ValueError(f"{part.file} lacks the column {absent[0]!r}, which {first.file} has. Narrow the pattern.")
    if extra := [name for name in part.names.values() if name not in matched]:
        raise ValueError(f"{part.file} has the column {extra[0]!r}, which {first.file} lacks. Narrow the pattern.")
    return [places[name] for name in first.names.values()]

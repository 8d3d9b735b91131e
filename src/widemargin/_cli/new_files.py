"""Read a file for a model, in the way that its training file was read."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from .._prepare.model import PreparedModel
from .._tables.files import files_of
from .._tables.libsvm_text import name_of
from .._tables.names import placeholder
from .._tables.reader import Table, TableOptions, stream_table

# These hold for every new file. The decimal mark goes by the training file's habits.
_INHERITED = ("missing", "not_missing", "date_order", "no_header", "pad_rows", "habits")
# These hold unless the file cannot be read with them.
_LAYOUT = ("format", "delimiter", "sheet", "no_quotes")
# These would drop rows of most new files, so they hold only if the file cannot be read without them.
_LINES = ("header_row", "skip_line")
# Dense features of a chunk take about this many numbers.
_CHUNK_CELLS, _MOST_CHUNK_ROWS = 5_000_000, 10_000


def stream_for(model: PreparedModel, file: str, options: TableOptions, kinds: dict[str, str]) -> Iterator[Table]:
    """The file's chunks, with the columns in `kinds` typed. A flag in `options` overrides the training file's."""
    unset = {name: value for name, value in model.reading.items() if not getattr(options, name, True)}
    if options.header_row is not None:
        unset.pop("no_header", None)
    if options.no_header:
        unset.pop("header_row", None)
    if options.format not in (None, model.reading.get("format")):
        unset = {name: value for name, value in unset.items() if name not in _LAYOUT}
    if "encoding" in unset:
        unset["habits"] = unset.get("habits", {}) | {"encoding": unset["encoding"]}
    wanted = [*options.wanted, *model.roles, *kinds]
    options = replace(options, wanted=wanted, **{name: unset[name] for name in _INHERITED if name in unset})
    attempts: list[dict[str, Any]] = []
    for names in (_LAYOUT, ("no_quotes",), (), _LAYOUT + _LINES):
        if (flags := {name: unset[name] for name in names if name in unset}) not in attempts:
            attempts.append(flags)
    if len(attempts) == 1:
        yield from _chunks(model, file, options, kinds)
        return
    with _rereadable(file) as path:
        tables, flags = _first_that_reads(model, path, options, kinds, attempts)
        notes = [f"Read with {_spelt(flags)}, as the training file was."] if flags else []
        if dropped := {name: value for name, value in attempts[0].items() if name not in flags}:
            notes.append(f"Read without the training file's {_spelt(dropped)}, which this one does not fit.")
        yield from (replace(table, notes=notes + table.notes) for table in tables)


def _first_that_reads(
    model: PreparedModel, file: str, options: TableOptions, kinds: dict[str, str], attempts: Sequence[dict[str, Any]]
) -> tuple[Iterator[Table], dict[str, Any]]:
    """The whole file is surveyed before its first chunk comes, so that chunk shows whether the flags fit."""
    failures: dict[str, dict[str, Any]] = {}
    for flags in attempts:
        tables = _chunks(model, file, replace(options, **flags), kinds)
        try:
            first = next(tables)
        except ValueError as error:
            if flags.keys().isdisjoint(_LINES):
                failures.setdefault(str(error), flags)
            continue
        if first.features is not None or model.schema.keys() & set(first.frame):
            return chain([first], tables), flags
    if not failures:
        return _chunks(model, file, options, kinds), {}  # The caller names the columns that the file lacks.
    told = (f"{text} (Read with {_spelt(own)}, as in training.)" if own else text for text, own in failures.items())
    raise ValueError("\n".join(told))


def _chunks(model: PreparedModel, file: str, options: TableOptions, kinds: dict[str, str]) -> Iterator[Table]:
    """A headerless file may lack the target's column."""
    is_positional, width = bool(model.reading.get("no_header")), len(model.roles) + (model.target.name is not None)
    names = {}
    if is_positional and Path(files_of(file)[0]).is_file():
        first = next(stream_table(file, options, {}, 1), None)
        if first is not None and len(first.kinds) == len(model.roles):
            names, width = {placeholder(place): name for place, name in enumerate(model.roles)}, len(model.roles)
    schema: Any = {own: kinds[name] for own, name in names.items() if name in kinds} or kinds
    rows = min(_MOST_CHUNK_ROWS, 1 + _CHUNK_CELLS // (1 + len(model.roles)))
    for table in stream_table(file, options, schema, rows):
        has_only_lost_its_end = list(table.kinds) == list(model.roles)
        if is_positional and len(table.kinds) != width and not has_only_lost_its_end:
            raise ValueError(
                f"The model knows its columns by position, and was trained on {width} of them; this file has "
                f"{len(table.kinds)}. Give the same columns. A file, but not a pipe, may leave the target's out."
            )
        yield replace(table, frame=table.frame.rename(columns=names)) if names else table


@contextmanager
def _rereadable(file: str) -> Iterator[str]:
    """A pipe's content is parked in a file, which errors call by the pipe's name."""
    if file != "-" and not (Path(file).is_fifo() or Path(file).is_char_device()):
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "input"))
        with open(path, "wb") as copy, nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        try:
            yield path
        except ValueError as error:
            raise ValueError(str(error).replace(path, name_of(file))) from error


def _spelt(flags: dict[str, Any]) -> str:
    return " ".join(
        f"--{name.replace('_', '-')}" + f" {value!r}" * (value is not True)
        for name, values in flags.items()
        for value in (values if isinstance(values, list | tuple) else [values])
    )

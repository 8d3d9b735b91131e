"""Read a file for a model as its training file was read, and count the categories and words that are new in it."""

import re
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from .._prepare.encoders import WORD, Categories, Dates, Words
from .._prepare.model import PreparedModel
from .._prepare.spelling import keys_of
from .._tables.libsvm_text import name_of
from .._tables.names import placeholder
from .._tables.options import TableOptions
from .._tables.reader import stream_table
from .._tables.source import files_of
from .._tables.table import Table
from .output import tell

# These hold for every new file. `habits` carries the training file's decimal mark and units.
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
    encoders = getattr(model.preparation, "encoders", [])
    years = {encoder.column: encoder.years for encoder in encoders if isinstance(encoder, Dates)}
    options = replace(
        options, wanted=wanted, trained_years=years, **{name: unset[name] for name in _INHERITED if name in unset}
    )
    attempts: list[dict[str, Any]] = []
    for names in (_LAYOUT, ("no_quotes",), (), _LAYOUT + _LINES):
        if (flags := {name: unset[name] for name in names if name in unset}) not in attempts:
            attempts.append(flags)
    if len(attempts) == 1:
        yield from _chunks(model, file, options, kinds)
        return
    with _rereadable(file) as path:
        tables, flags = _first_that_reads(model, path, options, kinds, attempts)
        notes = [f"Read with {_as_flags(flags)}, as the training file was."] if flags else []
        if dropped := {name: value for name, value in attempts[0].items() if name not in flags}:
            notes.append(f"Read without the training file's {_as_flags(dropped)}, which this one does not fit.")
        yield from (replace(table, notes=notes + table.notes) for table in tables)


def _first_that_reads(
    model: PreparedModel, file: str, options: TableOptions, kinds: dict[str, str], attempts: Sequence[dict[str, Any]]
) -> tuple[Iterator[Table], dict[str, Any]]:
    """The whole file is checked before its first chunk comes, so that chunk shows whether the flags fit."""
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
    messages = (
        f"{text} (Read with {_as_flags(own)}, as in training.)" if own else text for text, own in failures.items()
    )
    raise ValueError("\n".join(messages))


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
    """A pipe's content is copied to a temporary file, which errors call by the pipe's name."""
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


def _as_flags(flags: dict[str, Any]) -> str:
    return " ".join(
        f"--{name.replace('_', '-')}" + f" {value!r}" * (value is not True)
        for name, values in flags.items()
        for value in (values if isinstance(values, list | tuple) else [values])
    )


_SAMPLED_TEXTS = 1000  # of each chunk
# With up to this many known categories, the distinct new ones are counted as well as their rows. A column with more
# has many rare categories, so any file brings new ones.
_FEW_CATEGORIES = 12


class UnseenCounter:
    def __init__(self, model: PreparedModel) -> None:
        encoders = getattr(model.preparation, "encoders", [])
        self._encoders = [encoder for encoder in encoders if isinstance(encoder, Categories | Words)]
        self._all: Counter[str] = Counter()
        self._unseen: Counter[str] = Counter()
        self._examples: dict[str, dict[str, str]] = defaultdict(dict)  # the first few, by their keys

    def add(self, frame: Any) -> None:
        for encoder in self._encoders:
            name, cells = encoder.column, frame[encoder.column].dropna()
            if isinstance(encoder, Categories):
                unseen = encoder.unknown(cells)
                count, new = len(cells), len(unseen)
                distinct = unseen.drop_duplicates()[: 2 * _FEW_CATEGORIES]
                examples = list(zip(keys_of(distinct), distinct, strict=True))
            else:
                words = re.findall(WORD, " ".join(cells.iloc[:: 1 + len(cells) // _SAMPLED_TEXTS]).lower())
                known = set(encoder.words)
                unseen = [word for word in words if word not in known]
                count, new, examples = len(words), len(unseen), [(word, word) for word in unseen[:1]]
            self._all[name] += count
            self._unseen[name] += new
            for key, cell in examples if len(self._examples[name]) <= _FEW_CATEGORIES else ():
                self._examples[name].setdefault(key, str(cell)[:60])

    @property
    def messages(self) -> list[tuple[str, str]]:
        """Each with its kind: a warning where most of a column is unseen, and a note on fewer categories."""
        return [message for encoder in self._encoders if (message := self._about(encoder))]

    def _about(self, encoder: Categories | Words) -> tuple[str, str] | None:
        name = encoder.column
        if not (count := self._unseen[name]):
            return None
        examples, is_most = list(self._examples[name].values()), 2 * count > self._all[name]
        if isinstance(encoder, Words):
            things, extent = "words", f"{count / self._all[name]:.0%} of them"
        else:
            things, extent = "categories", f"in {count:,} of {self._all[name]:,} rows"
            is_most |= len(encoder.levels) < min(len(examples), _FEW_CATEGORIES + 1)
        if is_most:
            return "warning", (
                f"Most {things} of {name!r} are unseen ({extent}), such as {examples[0]!r}. They were rare or absent "
                "in training, so they count for nothing. If they look garbled, pass --encoding or --format."
            )
        if isinstance(encoder, Words):
            return None
        return "note", (
            f"{name!r} has a category that was rare or absent in training, such as {examples[0]!r}, in "
            f"{count:,} row{'s' * (count > 1)}. It counts as none of the known ones."
        )


def tell_unseen(model: PreparedModel, frame: Any, kinds: tuple[str, ...] = ("note", "warning")) -> None:
    """About a whole table."""
    unseen = UnseenCounter(model)
    unseen.add(frame)
    for kind, message in unseen.messages:
        if kind in kinds:
            tell(kind, message)

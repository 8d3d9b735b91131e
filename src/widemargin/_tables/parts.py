"""Decide once, from the surveys of all of a table's files, how each of them is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .columns import Column, decide_columns, habits_of
from .files import about_files
from .names import find_column, match_names
from .options import Habits, Kind, TableOptions
from .survey import Survey

_MOST_NOTES = 20


@dataclass(frozen=True)
class Outline:
    """What one file holds. LIBSVM text has no names."""

    file: str
    names: dict[int, str]  # by their place in the file
    survey: Survey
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
class Reading:
    """How to read one of the files. `columns` are in the first file's order, and under its names."""

    file: str
    columns: list[Column]
    lines_before: int
    notes: list[str]
    habits: Habits


def settle(outlines: Sequence[Outline], options: TableOptions, schema: Mapping[str, Kind] | None) -> list[Reading]:
    notes = about_files([outline.file for outline in outlines])
    # A Parquet file without rows cannot show how long its lists are, or whether its bytes are text.
    outlines = [outline for outline in outlines if outline.last_line or outline.delimiter] or outlines
    first = outlines[0]
    if options.skip_line:
        notes.append("--skip-line left those lines out of each of the files.")
    notes += list(dict.fromkeys(note for outline in outlines for note in outline.notes))[:_MOST_NOTES]
    survey, places = Survey(len(first.names)), [_places(outline, first) for outline in outlines]
    for outline, own in zip(outlines, places, strict=True):
        survey.absorb(outline.survey, own, outline.file)
    names = dict(enumerate(first.names.values()))
    kinds = first.schema(options, schema)
    columns = decide_columns(survey, names, options, kinds, first.delimiter, notes) if names else []
    readings, before, habits = [], 0, habits_of(columns, first.delimiter)
    for outline, own in zip(outlines, places, strict=True):
        placed = [replace(column, place=place) for column, place in zip(columns, own, strict=True)]
        readings.append(Reading(outline.file, placed, before, notes, habits))
        before += outline.last_line
    return readings


def _places(outline: Outline, first: Outline) -> list[int]:
    """Where a file has each of the first file's columns."""
    matched = match_names([*outline.names.values()], first.names.values())
    places = {matched[name]: place for place, name in outline.names.items() if name in matched}
    if absent := [name for name in first.names.values() if name not in places]:
        raise ValueError(f"{outline.file} lacks the column {absent[0]!r}, which {first.file} has. Narrow the pattern.")
    if extra := [name for name in outline.names.values() if name not in matched]:
        raise ValueError(f"{outline.file} has the column {extra[0]!r}, which {first.file} lacks. Narrow the pattern.")
    return [places[name] for name in first.names.values()]

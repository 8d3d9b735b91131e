"""Read the file that `train` was given, and decide what its target and its columns are."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import is_remote
from .._prepare.fitting import Examples
from .._prepare.guessing import Guess, guess_roles, guess_task
from .._prepare.preparation import KIND_OF_ROLE
from .._prepare.target import Target, spellings
from .._tables.layout import TOTAL
from .._tables.names import find_column, listed
from .._tables.options import Habits, Kind, TableOptions, WarningNote
from .._tables.reader import read_table
from .._tables.source import files_of
from .._tables.table import Table
from .row_columns import REASONS, overlap_notes, read_structure, require_two

MOST_CLASSES = 500
_NAMED = 5


@dataclass(frozen=True)
class ColumnFlags:
    """What the flags say. `roles` gives, for a role, the columns as the user typed them.

    `row_columns` has those of --group, --time and --weight, by their flags.
    """

    target: str | None
    task: str | None
    only_task_of_model: str | None
    roles: dict[str, list[str]]
    exact_labels: bool
    row_columns: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TrainingTable:
    examples: Examples
    target: Target
    task_reason: str
    guesses: dict[str, Guess]
    missing: dict[str, int]
    rows_read: int
    notes: list[str]
    habits: Habits
    row_columns: dict[str, str] = field(default_factory=dict)
    row_kinds: dict[str, Kind] = field(default_factory=dict)

    @property
    def roles(self) -> dict[str, str]:
        return {name: guess.choice for name, guess in self.guesses.items()}


def read_training_data(
    file: str, options: TableOptions, flags: ColumnFlags, read: Callable[..., Table] = read_table
) -> TrainingTable:
    task = flags.task or flags.only_task_of_model
    numbers = [*flags.roles.get("number", []), *([flags.target] if flags.target and task == "regression" else [])]
    texts = [*flags.roles.get("category", []), *flags.roles.get("text", []), *flags.roles.get("ignored", [])]
    numbers += [name for flag, name in flags.row_columns.items() if flag == "weight"]
    if (group := flags.row_columns.get("group")) and [*flags.row_columns.values()].count(group) == 1:
        texts.append(group)
    asked = replace(
        options,
        shift_features=None,
        number_column=[*options.number_column, *numbers],
        text_column=[*options.text_column, *texts],
        wanted=[
            *filter(None, [flags.target]),
            *flags.row_columns.values(),
            *chain(*flags.roles.values(), options.number_column, options.text_column),
        ],
    )
    table = read(file, asked)
    if table.features is not None and flags.roles:
        raise ValueError("A LIBSVM file has only numbered features, so its columns take no roles.")
    if table.features is not None and flags.row_columns:
        raise ValueError(f"--{min(flags.row_columns)} names a column, and a LIBSVM file has only numbered features.")
    name = _target_name(table, flags, task)
    given = _given_roles(table, flags, name)
    row_columns = _row_columns(table, flags, name, given)
    given |= dict.fromkeys(row_columns.values(), "ignored")
    undated: dict[str, Kind] = {name: "date" for name, role in given.items() if role == "date" != table.kinds[name]}
    if undated:
        if not Path(files_of(file)[0]).is_file():
            raise ValueError(f"--date must read the table twice to make dates of {min(undated)!r}. Save it to a file.")
        table = read(file, asked, table.kinds | undated)
    notes = list(table.notes)
    if name is None or task == "one-class":
        target, reason = Target(None, "one-class"), "as asked"
        given |= {name: "ignored"} if name and table.features is None else {}
    else:
        target, reason = _decide_target(table, name, task, flags.exact_labels, notes)
    examples = _labelled(table, target, notes, row_columns)
    require_two(examples.structure, row_columns, examples.lines)
    if table.features is not None:
        used = examples.in_memory.frame.indices
        habits = Habits(features=[int(used.min()), int(used.max())] if len(used) else [])
        return TrainingTable(examples, target, reason, {}, {}, len(table.lines), notes, habits)
    kinds: dict[str, str] = {column: kind for column, kind in table.kinds.items() if column != target.name}
    missing = (
        examples.frame.total(_count_missing) if is_remote(examples.frame) else _count_missing(examples.frame)
    ).to_dict()
    frame = examples.in_memory.frame
    guesses = guess_roles(frame, kinds, given, table.index)
    guesses |= {column: Guess("ignored", REASONS[flag]) for flag, column in row_columns.items()}
    notes += [WarningNote(guess.warning) for guess in guesses.values() if guess.warning]
    texts = [column for column, kind in table.kinds.items() if kind == "text"]
    words = {word.lower() for column in texts for word in frame[column].dropna().unique()}
    habits = table.habits | Habits(words=sorted(filter(TOTAL.fullmatch, words)))
    row_kinds = {column: table.kinds[column] for column in row_columns.values()}
    return TrainingTable(
        examples, target, reason, guesses, missing, len(table.lines), notes, habits, row_columns, row_kinds
    )


def _count_missing(frame: Any) -> Any:
    return frame.isna().sum()


def read_test_data(file: str, options: TableOptions, data: TrainingTable) -> Examples:
    schema: dict[str, Any] = {name: KIND_OF_ROLE[role] for name, role in data.roles.items() if role in KIND_OF_ROLE}
    if data.target.name is not None:
        schema[data.target.name] = "number" if data.target.kind == "regression" else "text"
    # Line numbers and typed columns were meant for the training file.
    own = replace(options, header_row=None, skip_line=(), text_column=(), number_column=(), encoding=None)
    habits = data.habits | Habits(encoding=options.encoding) if options.encoding else data.habits
    dates = {name: data.examples.in_memory.frame[name].dt.year for name, kind in schema.items() if kind == "date"}
    years = {name: (column.min(), column.max()) for name, column in dates.items()}
    table = read_table(
        file, replace(own, habits=habits, trained_years=years, wanted=[*data.roles, *schema]), schema | data.row_kinds
    )
    if absent := [name for name in schema if name not in table.frame]:
        raise ValueError(f"--test {file} lacks columns of the training file: {', '.join(map(repr, absent[:30]))}.")
    notes = list(table.notes)
    row_columns = {flag: name for flag, name in data.row_columns.items() if name in table.frame}
    if "weight" in data.row_columns.keys() - row_columns:
        notes.append(f"There is no column {data.row_columns['weight']!r}, so every row counts the same.")
    try:
        examples = _labelled(table, data.target, notes, row_columns)
    except ValueError as error:
        raise ValueError(f"In --test {file}: {error}") from None
    notes += overlap_notes(data.examples.structure, examples.structure, row_columns)
    if not len(examples):
        raise ValueError(f"--test {file} has no row with a target.")
    data.notes.extend(type(note)(f"In the test file: {note}") for note in notes if note not in data.notes)
    return examples


def _target_name(table: Table, flags: ColumnFlags, task: str | None) -> str | None:
    names = list(table.kinds)
    if flags.target is not None:
        return find_column(names, flags.target)
    if table.features is not None:
        return names[0]
    if task != "one-class":
        shown = ", ".join(map(repr, names[:30])) + ", ..." * (len(names) > 30)
        raise ValueError(f"Say which column to predict, with --target. The columns are {shown}.")
    return None


def _given_roles(table: Table, flags: ColumnFlags, target: str | None) -> dict[str, str]:
    given: dict[str, str] = {}
    for role, wanted in flags.roles.items():
        for column in (find_column(table.kinds, each) for each in wanted):
            if column == target:
                raise ValueError(f"{column!r} is the target, so it takes no role. Use --task to say what it holds.")
            if given.setdefault(column, role) != role:
                raise ValueError(f"{column!r} cannot be both {given[column]} and {role}.")
    return given


def _row_columns(table: Table, flags: ColumnFlags, target: str | None, given: dict[str, str]) -> dict[str, str]:
    found = {flag: find_column(table.kinds, name) for flag, name in flags.row_columns.items()}
    for flag, column in found.items():
        if column == target:
            raise ValueError(f"{column!r} is the target, so it cannot be the --{flag} too. Name another column.")
        if (role := given.get(column, "ignored")) != "ignored":
            raise ValueError(f"{column!r} is the --{flag}, which is never a feature. Leave --{role} {column!r} out.")
    return found


def _as_written(table: Table, name: str) -> Any:
    return table.cells[name].where(table.frame[name].notna(), None)


def _decide_target(table: Table, name: str, task: str | None, is_exact: bool, notes: list[str]) -> tuple[Target, str]:
    present = table.frame[name].dropna()
    if not len(present):
        raise ValueError(f"The target {name!r} is empty in every row.")
    guess = Guess(task, "as asked") if task else guess_task(name, present, table.kinds[name])
    if guess.choice == "regression":
        if present.nunique() < 2:
            raise ValueError(f"The target {name!r} is {present.iloc[0]:g} in every row, so there is nothing to learn.")
        return Target(name, "regression"), guess.reason
    written = _as_written(table, name)
    target = Target.of_classes(name, written, is_exact)
    if len(target.labels) < 2:
        raise ValueError(
            f"The target {name!r} has only one class, {target.labels[0]!r}. Add rows of another, or look for "
            "outliers with --model one-class."
        )
    if len(target.labels) > MOST_CLASSES:
        raise ValueError(
            f"The target {name!r} has {len(target.labels):,} classes, and the limit is {MOST_CLASSES}. "
            "If it holds amounts, use --task regression."
        )
    if merged := [variants for variants in spellings(written, is_exact) if len(variants) > 1]:
        groups = "; ".join(" = ".join(map(repr, variants[:_NAMED])) for variants in merged[:_NAMED])
        notes.append(f"Labels taken as the same class: {groups}. --exact-labels keeps them apart.")
    labels, counts = np.unique(target.read(written.dropna()), return_counts=True)
    if len(singletons := labels[counts == 1]):
        shown = listed(singletons, _NAMED)
        warnings.warn(f"Classes with only one row, which can hardly be learnt: {shown}.", stacklevel=1)
    return target, guess.reason


def _labelled(table: Table, target: Target, notes: list[str], row_columns: dict[str, str]) -> Examples:
    """The rows that have a target."""
    examples = Examples(table.frame if table.features is None else table.features, None, np.asarray(table.lines))
    if (name := target.name) is None:
        return replace(examples, structure=read_structure(table, row_columns, np.arange(len(examples))))
    y = target.read(table.frame[name] if target.kind == "regression" else _as_written(table, name))
    is_known = target.is_known(y)
    if dropped := examples.lines[~is_known].tolist():
        plural = "s" * (len(dropped) > 1)
        notes.append(
            f"Left out {len(dropped):,} row{plural} with no {name!r} (line{plural} {listed(dropped, _NAMED)})."
        )
    rows = np.flatnonzero(is_known)
    return replace(replace(examples, y=y).take(rows), structure=read_structure(table, row_columns, rows))

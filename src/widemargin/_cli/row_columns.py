"""The columns of `--group`, `--time` and `--weight`: from a table's cells to each row's values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Array, Indices
from .._prepare.encoders import as_days, as_floats
from .._prepare.spelling import keys_of
from .._prepare.structure import RowStructure
from .._tables.options import WarningNote
from .._tables.table import Table

REASONS = {"group": "each row's group", "time": "each row's time", "weight": "each row's weight"}


def read_structure(table: Table, columns: Mapping[str, str], rows: Indices) -> RowStructure:
    """Of those `rows` of the table. `columns` are the columns' names, by their flags."""
    found = {flag: _values(table, flag, name, rows) for flag, name in columns.items()}
    flags = " and ".join(f"--{flag} {name!r}" for flag, name in columns.items() if flag != "weight")
    return RowStructure(found.get("group"), found.get("time"), found.get("weight"), flags)


def _values(table: Table, flag: str, name: str, rows: Indices) -> Array:
    column, lines = table.frame[name].iloc[rows], np.asarray(table.lines)[rows]

    def refuse(is_bad: Any, fault: str, remedy: str) -> None:
        if len(bad := np.flatnonzero(is_bad)):
            cell = table.cells.row(int(rows[bad[0]])).get(name, "")
            more = f", and on {len(bad) - 1:,} more" * (len(bad) > 1)
            raise ValueError(f"--{flag} {name!r} has {fault.format(cell[:60])} on line {lines[bad[0]]}{more}. {remedy}")

    refuse(column.isna(), "a gap", f"Give every row its {flag}, or remove those rows.")
    if flag == "group":
        return keys_of(column).astype(str)
    if table.kinds[name] == "text":
        is_word = pd.to_numeric(column, errors="coerce").isna()
        is_stray = is_word & ~column.str.contains(r"\d")
        refuse(is_stray if is_stray.any() else is_word, "{!r}", "It must hold only dates, or only numbers.")
    values = as_days(column) if table.kinds[name] == "date" else as_floats(column)
    if flag == "weight":
        refuse(values < 0, "the negative weight {}", "A weight is 0 or more.")
        refuse(np.full(len(values), not values.any()), "the weight 0", "Some row must have a weight above 0.")
    return values


def require_two(structure: RowStructure, columns: Mapping[str, str], lines: Indices) -> None:
    for flag, values in (("group", structure.groups), ("time", structure.times)):
        if values is not None and (values == values[0]).all():
            raise ValueError(
                f"--{flag} {columns[flag]!r} has too few {flag}s: every row has that of line {lines[0]}, and a split "
                f"needs two or more. Name another column, or leave --{flag} out."
            )


def overlap_notes(training: RowStructure, test: RowStructure, columns: Mapping[str, str]) -> list[WarningNote]:
    """The user made this split, so it is kept, with a warning where it breaks the rule of a flag."""
    faults = []
    if training.groups is not None and test.groups is not None:
        faults += [
            (np.isin(test.groups, training.groups), f"belong to a group of {columns['group']!r} that was fitted")
        ]
    if training.times is not None and test.times is not None:
        faults += [(test.times <= training.times.max(), f"are no later in {columns['time']!r} than a fitted row")]
    return [
        WarningNote(f"{is_bad.sum():,} of {len(is_bad):,} rows {fault}, so the score may flatter the model.")
        for is_bad, fault in faults
        if is_bad.any()
    ]

"""`widemargin explain`: the training rows and the columns behind a prediction."""

import re
import shutil
from typing import Annotated, Any

import typer

from .._tables.options import TableOptions
from .applying import (
    ModelArgument,
    ModelInput,
    TargetFlag,
    load_own,
    read_for_model,
    read_training_file,
    training_cells,
)
from .output import JsonFlag, emit, progress, tell
from .table_flags import with_table_flags

_FIRST_ROWS = 3
_ROW_HELP = (
    f"Rows to explain, by their lines in FILE: 7, 2-20, 5,9 or all. Repeatable. [default: the first {_FIRST_ROWS}]"
)
_DATA_HELP = "The training file, to show its rows as they stand, and to split a kernel model's score by column."


@with_table_flags
def explain(
    model: ModelArgument,
    file: Annotated[str, typer.Argument(metavar="FILE", help="The rows to explain; - is standard input.")],
    table_options: TableOptions,
    row: Annotated[list[str] | None, typer.Option("--row", metavar="ROWS", help=_ROW_HELP)] = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="How many training rows, and columns, to name.")] = 5,
    data: Annotated[str | None, typer.Option("--data", metavar="FILE", help=_DATA_HELP)] = None,
    target: TargetFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Name the training rows and the columns behind predictions."""
    from .._core.arrays import take_rows
    from .._prepare.explanations import explain_against, explain_rows
    from .explain_text import describe_explanations

    saved = load_own(model)
    inputs = read_for_model(saved, file, table_options, target)
    training = read_training_file(saved, data, table_options, target) if data else None
    places = _chosen(inputs, row)
    rows = take_rows(inputs.frame, places)
    if training:
        with progress() as announce:
            announce("Splitting the scores by column")
            found, why_no_columns = explain_against(inputs.model, rows, top, training.frame, training.fitted_places)
        cells_at = training_cells(training)
        for place, explanation in zip(places, found, strict=True):
            explanation["cells"] = inputs.cells(place)
            for training_row in explanation["training_rows"]:
                training_row["cells"] = cells_at(training_row["row"])
    else:
        found, why_no_columns = explain_rows(inputs.model, rows, top), ""
    explained = [{"row": int(line), **each} for line, each in zip(inputs.table.lines[places], found, strict=True)]
    inputs.tell_notes()
    text = "" if as_json else describe_explanations(inputs.model, explained, top, shutil.get_terminal_size().columns)
    emit(as_json, {"task": inputs.model.task, "target": inputs.model.target.name, "explanations": explained}, text)
    if why_no_columns:
        tell("note", why_no_columns)
    if not row and len(inputs.table.lines) > len(places):
        tell("note", f"These are the first {len(places)} of {len(inputs.table.lines):,} rows. Choose with --row.")
    if not (data or as_json) and any(explanation["training_rows"] for explanation in explained):
        gain = " and each column's part" * (explained[0]["columns"] is None)
        tell("note", f"To see the training rows{gain or ' as they stand'}, add --data {inputs.model.source or 'FILE'}.")


def _chosen(inputs: ModelInput, choices: list[str] | None) -> Any:
    """The places in the table of the rows that --row names, in the order that it names them."""
    import numpy as np

    lines, places = inputs.table.lines, []
    if not choices:
        return np.arange(min(_FIRST_ROWS, len(lines)))
    for choice in ",".join(choices).split(","):
        if choice.strip().lower() == "all":
            return np.arange(len(lines))
        if not (span := re.fullmatch(r"\s*([0-9]{1,15})\s*(?:-\s*([0-9]{1,15})\s*)?", choice)):
            raise ValueError(f"--row takes a line number, a range such as 2-20, or all; got {choice!r}.")
        found = np.flatnonzero((lines >= int(span[1])) & (lines <= int(span[2] or span[1])))
        if not len(found):
            raise ValueError(
                f"--row {choice.strip()} names no row. Rows go by their lines in the file, as in a spreadsheet, "
                f"and those of {inputs.name} run from {lines[0]} to {lines[-1]}."
            )
        places += found.tolist()
    return np.array(list(dict.fromkeys(places)))

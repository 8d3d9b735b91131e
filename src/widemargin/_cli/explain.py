"""`widemargin explain`: the training rows behind a prediction."""

import re
from typing import Annotated, Any

import typer

from .._tables.options import TableOptions
from .applying import (
    DataFlag,
    ModelArgument,
    ModelInput,
    TargetFlag,
    load_own,
    read_for_model,
    read_training_file,
    training_cells,
)
from .output import JsonFlag, emit, tell
from .table_flags import with_table_flags

_FIRST_ROWS = 3
_ROW_HELP = (
    f"Rows to explain, by their lines in FILE: 7, 2-20, 5,9 or all. Repeatable. [default: the first {_FIRST_ROWS}]"
)


@with_table_flags
def explain(
    model: ModelArgument,
    file: Annotated[str, typer.Argument(metavar="FILE", help="The rows to explain; - is standard input.")],
    table_options: TableOptions,
    row: Annotated[list[str] | None, typer.Option("--row", metavar="ROWS", help=_ROW_HELP)] = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="How many training rows, and columns, to name.")] = 5,
    data: DataFlag = None,
    target: TargetFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Name the training rows behind predictions."""
    from .._core.arrays import take_rows
    from .._prepare.explanations import explain_rows
    from .explain_text import describe_explanation

    saved = load_own(model)
    inputs = read_for_model(saved, file, table_options, target)
    cells_at = training_cells(read_training_file(saved, data, table_options, target)) if data else None
    places, explained = _chosen(inputs, row), []
    for place, explanation in zip(
        places, explain_rows(inputs.model, take_rows(inputs.frame, places), top), strict=True
    ):
        explained.append({"row": int(inputs.table.lines[place]), **explanation})
        if cells_at:
            explained[-1]["cells"] = inputs.cells(place)
            for training_row in explanation["training_rows"]:
                training_row["cells"] = cells_at(training_row["row"])
    inputs.tell_notes()
    text = (
        ""
        if as_json
        else "\n\n".join(describe_explanation(inputs.model, explanation, top) for explanation in explained)
    )
    emit(as_json, {"task": inputs.model.task, "target": inputs.model.target.name, "explanations": explained}, text)
    if not row and len(inputs.table.lines) > len(places):
        tell("note", f"These are the first {len(places)} of {len(inputs.table.lines):,} rows. Choose with --row.")
    if not (data or as_json) and any(explanation["training_rows"] for explanation in explained):
        tell("note", f"To see the training rows as they stand, add --data {inputs.model.source or 'FILE'}.")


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

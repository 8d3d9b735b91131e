"""`widemargin report`: one HTML page about a model."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from .._core.text import printable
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
from .output import JsonFlag, check_destination, emit
from .table_flags import with_table_flags

_FILE_HELP = "New rows to score the model on; or the training file, to show its rows as they stand."


@with_table_flags
def report(
    model: ModelArgument,
    table_options: TableOptions,
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help=_FILE_HELP)] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="PAGE", help="The page to write. By default MODEL's name, with .html."),
    ] = None,
    data: DataFlag = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many influential rows to show.")] = 10,
    target: TargetFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Write one self-contained HTML page about a model."""
    from .._core.arrays import take_rows
    from .._core.atomic import written_atomically
    from .._prepare.bare import BareModel
    from .._prepare.explanations import BACKGROUND_ROWS, seeded_sample
    from .._prepare.model import PreparedModel
    from .._report.page import Sources, gather, render

    page = output or str(Path(model).with_suffix(".html"))
    if page == "-":
        raise ValueError("A report is written to a file: give -o a name, such as report.html.")
    saved = load_own(model)
    check_destination(page, model, file, data)
    inputs = read_for_model(saved, file, table_options, target) if file else None
    training = read_training_file(saved, data, table_options, target) if data else None
    if inputs and inputs.fitted_places is not None:
        training = training or inputs
    given = inputs or training
    prepared = given.model if given else saved if isinstance(saved, PreparedModel) else BareModel.of(saved)

    assessment: dict[str, Any] | None
    if inputs and (inputs.fitted_places is None or not prepared.assessment):
        assessment, scored_on = inputs.assess(), _about_file(inputs)
    else:
        assessment, scored_on = prepared.assessment, _about_stored(prepared)
    sources = Sources(Path(model).name, assessment, scored_on)
    if training:
        sample = take_rows(training.frame, seeded_sample(training.fitted_places, BACKGROUND_ROWS))
        sources = replace(sources, cells_at=training_cells(training), sample=sample)
    content = gather(prepared, sources, top)
    html = render(prepared, sources, content)
    with written_atomically(page, "w") as written:
        written.write(html)
    if inputs:
        inputs.tell_notes()
    emit(as_json, {"page": page, **content}, f"Wrote {printable(page)}", written=page)


def _about_file(inputs: ModelInput) -> str:
    name = printable(Path(inputs.name).name)
    if inputs.fitted_places is None:
        return f"Measured on the rows of {name}."
    return f"Measured on {name}, the very rows that the model was fitted on. Expect it to do worse on new ones."


def _about_stored(model: Any) -> str:
    rows, assessment, goal = model.assessed_on, model.assessment, model._goal
    if not assessment:
        return ""
    if rows != "held-out rows":
        return f"Measured on {assessment['rows']:,} {printable(rows)}."
    later = f" They are later in “{printable(goal.time)}” than the rows that it learnt from." if goal.time else ""
    apart = f" They share no “{printable(goal.group)}” with the rows that it learnt from." if goal.group else ""
    return (
        f"Measured on {assessment['rows']:,} rows that were held out of a trial run, so this is what to expect on new "
        f"rows.{later}{apart} The saved model was then fitted on all the rows."
    )

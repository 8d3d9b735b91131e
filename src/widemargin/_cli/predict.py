"""`widemargin predict`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated, Any

import typer

from .._core.atomic import STANDARD_OUTPUT, naming
from .._core.text import printable
from .._tables.options import TableOptions
from .cluster import SchedulerFlag, WorkersFlag, connected
from .output import JsonFlag, as_json_text, check_destination, emit, progress, tell
from .table_flags import with_table_flags

_COVERAGE_HELP = "Add an interval that holds this share of true values, such as 0.9. For a tuned or auto regression."


@with_table_flags
def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model that `train` saved.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, folder or pattern; - is standard input.")],
    table_options: TableOptions,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file to write.")
    ] = "-",
    keep: Annotated[
        list[str] | None, typer.Option("--keep", metavar="COLUMN", help="Copy this column to the output. Repeatable.")
    ] = None,
    keep_all: Annotated[bool, typer.Option("--keep-all", help="Copy every column to the output.")] = False,
    scores: Annotated[bool, typer.Option("--scores", help="Add the decision function's values.")] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add class probabilities. Needs `train --probability`.")
    ] = False,
    coverage: Annotated[float | None, typer.Option("--coverage", metavar="SHARE", help=_COVERAGE_HELP)] = None,
    workers: WorkersFlag = None,
    scheduler: SchedulerFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Predict each row of a file, of any length."""
    if output != "-":
        check_destination(output, model, file)
    # Rows that scroll by are their own sign of progress.
    with progress(output != "-" or not sys.stdout.isatty()) as announce, ExitStack() as stack:
        from .._tables.writer import write_table
        from .new_files import stream_for
        from .predictions import Predictions, load_prepared

        fitted = load_prepared(model)
        predictions = Predictions(fitted, None if keep_all else keep or [], scores, probabilities, coverage)
        client = stack.enter_context(connected(workers, scheduler))
        options = replace(table_options, wanted=keep or [], wants_all=keep_all)

        def frames() -> Iterator[Any]:
            for frame in predictions.of(stream_for(fitted, file, options, fitted.schema), client):
                yield frame
                announce(f"Predicted {predictions.rows:,} rows")

        if as_json and output == "-":
            _print_json(frames(), predictions)
        else:
            write_table(output, frames())
    for kind, message in predictions.messages:
        if kind == "warning" or not as_json:
            tell(kind, message)
    if output != "-":
        facts = {"output": output, "rows": predictions.rows, "notes": predictions.notes}
        text = f"Wrote {predictions.rows:,} prediction{'s' * (predictions.rows != 1)} to {printable(output)}"
        emit(as_json, facts, text, written=output)


def _print_json(frames: Iterable[Any], predictions: Any) -> None:
    """One document, written as it comes. Nothing is printed before the first rows have been read without an error."""
    opening = before = '{"predictions": ['
    for frame in frames:
        if len(frame):
            with naming(STANDARD_OUTPUT):
                print(before + as_json_text(frame.to_dict("records"))[1:-1], end="")
            before = ", "
    closing = as_json_text({"rows": predictions.rows, "notes": predictions.notes})[1:]
    with naming(STANDARD_OUTPUT):
        print(f"{opening if before == opening else ''}], {closing}")

"""`widemargin evaluate`: how well a model predicts the rows of a file."""

from typing import Annotated

import typer

from .._tables.options import TableOptions
from .applying import ModelArgument, TargetFlag, load_own, read_for_model
from .goal_flags import MetricFlag, metric_named
from .output import JsonFlag, emit, tell
from .table_flags import with_table_flags


@with_table_flags
def evaluate(
    model: ModelArgument,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Rows with their right answers; - is standard input.")],
    table_options: TableOptions,
    target: TargetFlag = None,
    metric: MetricFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model on a file that has the right answers."""
    from .._prepare.scoring import describe, headline, without_curves

    metric = metric_named(metric)
    inputs = read_for_model(load_own(model), file, table_options, target)
    assessment, stored = inputs.assess(metric, with_curves=False), inputs.model.assessment
    inputs.tell_notes()
    is_training_file, leads_with_recall = inputs.fitted_places is not None, inputs.model._goal.leads_with_recall
    if is_training_file and inputs.model.task != "one-class":
        fairer = f" A fairer one: {headline(stored, inputs.model.assessed_on, leads_with_recall)}." if stored else ""
        tell("warning", f"The model was fitted on these rows, so this score flatters it.{fairer}")
    text = describe(assessment, leads_with_recall=leads_with_recall and metric is None)
    emit(as_json, without_curves(assessment) | {"is_training_file": is_training_file}, text)

"""`widemargin train`: its flags, and the order of its steps."""

import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from .._prepare.goal import Goal
from .._tables.options import TableOptions, WarningNote
from .cluster import SchedulerFlag, WorkersFlag, connected
from .goal_flags import MetricFlag, check_demand, for_target, metric_named
from .output import JsonFlag, check_destination, emit, progress, tell
from .table_flags import with_table_flags

_TASKS = ("classification", "regression", "one-class")
_MODELS = "svm (the default), auto, low-rank, linear, nu, perceptron, kernel-perceptron or one-class."
_FILE = "A table or LIBSVM text, or a folder or pattern of tables; - is standard input."


def _flag(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


@with_table_flags
def train(
    file: Annotated[str, typer.Argument(metavar="FILE", help=_FILE)],
    output: Annotated[str, _flag("MODEL", "Where to save the model.", "--output", "-o")],
    table_options: TableOptions,
    target: Annotated[str | None, _flag("COLUMN", "The column to predict, by name or number.", "--target")] = None,
    task: Annotated[str | None, _flag("TASK", "classification, regression or one-class.", "--task")] = None,
    model: Annotated[str | None, _flag("NAME", _MODELS, "--model")] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Search C and gamma by cross-validation.")] = False,
    tune_rows: Annotated[int, typer.Option(metavar="N", min=10, help="Search on at most this many rows.")] = 5000,
    cost: Annotated[float | None, _flag("NUMBER", "The price of a margin violation.", "-C", "--C", "--c")] = None,
    gamma: Annotated[str | None, _flag("NUMBER", "The kernel's gamma, on the scaled columns.", "--gamma")] = None,
    kernel: Annotated[
        str | None,
        _flag(
            "NAME", "rbf (the default), linear, poly, sigmoid, laplacian, cosine, matern, tanimoto or chi2.", "--kernel"
        ),
    ] = None,
    rank: Annotated[int | None, _flag("N", "The landmarks of a low-rank model; 500 by default.", "--rank")] = None,
    balanced: Annotated[bool, typer.Option("--balanced", help="Give every class the same total weight.")] = False,
    probability: Annotated[bool, typer.Option("--probability", help="Calibrate class probabilities.")] = False,
    settings: Annotated[
        list[str] | None, _flag("NAME=VALUE", "Any parameter of the estimator. Repeatable.", "--set")
    ] = None,
    number: Annotated[list[str] | None, _flag("COLUMN", "Treat it as numbers. Repeatable.", "--number")] = None,
    category: Annotated[list[str] | None, _flag("COLUMN", "Treat it as categories. Repeatable.", "--category")] = None,
    date: Annotated[list[str] | None, _flag("COLUMN", "Treat it as dates. Repeatable.", "--date")] = None,
    text: Annotated[list[str] | None, _flag("COLUMN", "Treat it as free text. Repeatable.", "--text")] = None,
    ignore: Annotated[list[str] | None, _flag("COLUMN", "Leave it out. Repeatable.", "--ignore")] = None,
    exact_labels: Annotated[
        bool, typer.Option("--exact-labels", help="Labels such as A and a, or 7 and 007, are different classes.")
    ] = False,
    test: Annotated[str | None, _flag("FILE", "Score on this file, and hold no rows out.", "--test")] = None,
    holdout: Annotated[float, typer.Option(metavar="SHARE", help="The share of rows to score on; 0 for none.")] = 0.25,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Of every random choice.")] = 0,
    metric: MetricFlag = None,
    positive: Annotated[str | None, _flag("LABEL", "The class to be found.", "--positive")] = None,
    min_recall: Annotated[
        float | None, _flag("SHARE", "Move the threshold to find this share of the positive class.", "--min-recall")
    ] = None,
    min_precision: Annotated[
        float | None, _flag("SHARE", "Move the threshold until this share of the alarms are right.", "--min-precision")
    ] = None,
    group: Annotated[str | None, _flag("COLUMN", "Keep each group on one side of every split.", "--group")] = None,
    time: Annotated[str | None, _flag("COLUMN", "Fit on the past and score on the future.", "--time")] = None,
    weight: Annotated[str | None, _flag("COLUMN", "Weight the rows in fitting and scoring.", "--weight")] = None,
    workers: WorkersFlag = None,
    scheduler: SchedulerFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Prepare a table, fit a model to it, score the model and save it."""
    if output == "-":
        raise ValueError("A model is saved to a file: give -o a name, such as model.wm.")
    if not 0 <= holdout <= 0.9:
        raise ValueError(f"--holdout is a share from 0 to 0.9, not {holdout:g}.")
    if task is not None and (task := task.strip().lower()) not in _TASKS:
        raise ValueError(f"--task must be one of {', '.join(_TASKS)}, not {task!r}.")
    goal = Goal(metric_named(metric), positive, min_recall, min_precision, group=group, time=time, weight=weight)
    check_demand(goal)
    check_destination(output, file, test)
    flags = {"C": cost, "gamma": gamma and _value(gamma), "kernel": kernel and kernel.lower(), "rank": rank}
    flags |= {"class_weight": "balanced" if balanced else None, "probability": probability or None}
    parameters = {name: value for name, value in flags.items() if value is not None} | _parsed(settings or [])
    roles = {"number": number, "category": category, "date": date, "text": text, "ignored": ignore}

    with progress() as announce, connected(workers, scheduler) as client:
        from .._formats.wm.file import save
        from .._prepare import fitting
        from .model_choice import choose, named_for
        from .new_files import tell_unseen
        from .training_data import ColumnFlags, read_test_data, read_training_data
        from .training_summary import summarise

        choice = choose(model or ("svm" if client is None and rank is None else "low-rank"))
        read = _reader(client, choice, tune, goal)
        announce("Reading")
        given = {role: names for role, names in roles.items() if names}
        data = read_training_data(
            file, table_options, ColumnFlags(target, task, choice.only_task, given, exact_labels, goal.columns), read
        )
        goal = for_target(goal, data.target, data.examples.y)
        named = data.row_columns.get
        goal = replace(goal, group=named("group"), time=named("time"), weight=named("weight"))
        estimator = choice.build(data.target, data.examples.y, parameters, seed)
        fixed = list(named_for(estimator, parameters))
        plan = fitting.TrainingPlan(
            estimator, data.target, data.roles, fixed, holdout, tune_rows if tune else None, seed, goal
        )
        test_rows = None if test is None else read_test_data(test, table_options, data)
        fitted = fitting.train(plan, data.examples, test_rows, announce)
        defaults, own = asdict(TableOptions()), replace(table_options, shift_features=None)
        reading = {name: value for name, value in asdict(own).items() if value != defaults[name]}
        fitted = replace(fitted, source=Path(file).name, reading=reading | {"habits": data.habits})
        announce("Saving")
        save(fitted, output)
    for note in data.notes:
        if isinstance(note, WarningNote):
            tell("warning", note)
    if test_rows is not None:
        tell_unseen(fitted, test_rows.frame, kinds=("warning",))
    emit(as_json, *summarise(fitted, data, output, was_refitted=test is None), written=output)


def _reader(client: Any, choice: Any, tune: bool, goal: Goal) -> Any:
    from .._tables.reader import read_table

    if client is not None and choice.can_be_distributed:
        from .cluster_tables import read_on_workers

        if refused := [f"--{flag}" for flag in goal.columns] + [goal.demand] * goal.has_demand:
            raise ValueError(
                f"{refused[0]} needs all rows in one process, and --model {choice.name} on a cluster spreads them "
                "over the workers. Leave --workers and --scheduler out."
            )
        return partial(read_on_workers, client)
    if client is not None and not tune:
        raise ValueError(
            f"--model {choice.name} needs all rows in one process, so a cluster can help only with its --tune. "
            "Use --model low-rank or linear, or leave --workers and --scheduler out."
        )
    return read_table


def _parsed(settings: list[str]) -> dict[str, Any]:
    for setting in settings:
        if "=" not in setting:
            raise ValueError(f"--set takes NAME=VALUE, such as degree=2, not {setting!r}.")
    return {name.strip(): _value(value) for name, value in (setting.split("=", 1) for setting in settings)}


def _value(text: str) -> Any:
    """A number, true, false, none, a JSON object, or else a word."""
    word = text.strip().lower()
    for read in (int, float, {"true": True, "false": False, "none": None}.__getitem__, lambda _: json.loads(text)):
        try:
            return read(word)
        except (ValueError, KeyError):
            continue
    return word

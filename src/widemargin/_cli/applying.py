"""Read the file that `evaluate`, `explain` or `report` was given, and match its columns and rows to a saved model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._core.threads import cached_property
from .._tables.options import TableOptions, kind_of_note
from .output import tell

if TYPE_CHECKING:
    from .._prepare.model import PreparedModel
    from .._tables.table import Table

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="A model that `train` or `save` wrote.")]
TargetFlag = Annotated[
    str | None,
    typer.Option("--target", metavar="COLUMN", help="The column of right answers, if it is not named as in training."),
]
DataFlag = Annotated[
    str | None, typer.Option("--data", metavar="FILE", help="The training file, to show its rows as they stand.")
]


@dataclass(frozen=True)
class ModelInput:
    """A table, read the way that a model needs. `target` is its column of true labels, if it has one."""

    model: PreparedModel
    table: Table
    name: str
    target: str | None

    @property
    def frame(self) -> Any:
        return self.table.frame if self.table.features is None else self.table.features

    @cached_property
    def y(self) -> Any:
        return None if self.target is None else self.model.target.read(self.table.frame[self.target])

    @cached_property
    def fitted_places(self) -> Any:
        """Where each fitted row is, if this is the training file."""
        if not self.model.schema.keys() <= set(self.table.frame):
            return None
        return self.model.locate(self.frame, self.y, self.table.lines)

    def cells(self, place: int) -> dict[str, str]:
        cells = self.table.cells.row(place)
        if self.table.features is not None:
            row = self.table.features[[place]]
            cells["features"] = " ".join(f"{k}:{value:.15g}" for k, value in zip(row.indices, row.data, strict=True))
        return cells

    def tell_notes(self) -> None:
        from .new_files import tell_unseen

        for note in self.table.notes:
            tell(kind_of_note(note), note)
        if self.fitted_places is None:
            tell_unseen(self.model, self.frame)

    def assess(self, metric: str | None = None, with_curves: bool = True) -> dict[str, Any]:
        """The assessment of the rows that have a label, and how many have none."""
        import numpy as np

        from .._core.arrays import take_rows
        from .._prepare.scoring import assess

        if self.model.task == "one-class":
            return assess(self.model, self.frame, None, self._weights(np.arange(len(self.table.lines))), metric)
        if self.y is None:
            wanted = f"no column {self.model.target.name!r}" if self.model.target.name else "no target column"
            raise ValueError(f"{self.name} has {wanted} to score against. Name the right answers with --target.")
        known = np.flatnonzero(self.model.target.is_known(self.y))
        if not len(known):
            raise ValueError(f"Column {self.target!r} of {self.name} is empty, so there is nothing to score against.")
        assessment = assess(
            self.model, take_rows(self.frame, known), self.y[known], self._weights(known), metric, with_curves
        )
        if skipped := len(self.y) - len(known):
            tell("note", f"Rows with no {self.target!r} are not scored: {skipped:,} of {len(self.y):,}.")
        return assessment | {"rows_without_target": skipped}

    def _weights(self, rows: Any) -> Any:
        """None unless the model was trained with `--weight`, and the table has that column."""
        from .row_columns import read_structure

        if (column := self.model._goal.weight) is None:
            return None
        if column not in self.table.frame:
            tell("note", f"{self.name} has no column {column!r}, so every row counts the same.")
            return None
        return read_structure(self.table, {"weight": column}, rows).weights


def load_own(path: str) -> Any:
    """A model that `train` wrote, or one of our estimators."""
    from .._formats.nested import package_of
    from .._formats.wm.file import load

    if package_of(saved := load(path)) != "widemargin":
        raise ValueError(
            f"{path} holds a scikit-learn {type(saved).__name__}, whose steps the commands cannot apply to a file. "
            "Use widemargin.load in Python, or a model from `widemargin train`."
        )
    return saved


def read_for_model(saved: Any, file: str, options: TableOptions, target: str | None = None) -> ModelInput:
    """`saved` is whatever `load` gave."""
    from .._prepare.model import PreparedModel
    from .._tables.names import find_column
    from .._tables.reader import read_table

    name = "The input" if file == "-" else file
    if not isinstance(saved, PreparedModel):
        named = [*getattr(saved, "feature_names_in_", ()), *filter(None, [target])]
        return _read_for_estimator(saved, read_table(file, replace(options, wanted=named)), name, target)
    if saved.task == "one-class":
        target = None
    renamed = replace(saved, target=replace(saved.target, name=target)) if target else saved
    weights = {saved._goal.weight: "number"} if saved._goal.weight else {}
    table = _read_whole(saved, file, options, weights | renamed.labelled_schema)
    wanted = "label" if table.features is not None and saved.task != "one-class" else saved.target.name
    column = find_column(table.frame, target) if target else wanted if wanted in table.frame else None
    if column in saved.schema:
        raise ValueError(f"--target {target} is a column that the model predicts from. Name the right answers.")
    if column and saved.task == "regression" and table.frame[column].dtype.kind != "f":
        raise ValueError(f"--target {target} must hold numbers. If it does, give its name: {column!r}.")
    return ModelInput(saved, table, name, column)


def _read_whole(model: PreparedModel, file: str, options: TableOptions, schema: dict[str, str]) -> Table:
    """The table just as `predict` reads it, but with the target typed too."""
    from .._tables.table import join_tables
    from .new_files import stream_for

    chunks = [chunk for chunk in stream_for(model, file, options, schema) if len(chunk.lines)]
    if not chunks:
        raise ValueError(f"{'The input' if file == '-' else file} has no rows.")
    return join_tables(chunks)


def _read_for_estimator(estimator: Any, table: Table, name: str, target: str | None) -> ModelInput:
    from .._prepare.bare import BareModel
    from .._tables.names import find_column

    if table.features is not None:
        raise ValueError(
            f"{name} is LIBSVM text, and a model that was fitted in Python does not say whether its features count "
            "from 0 or 1. Give it a table, or make the model with `widemargin train`."
        )
    if not len(table.lines):
        raise ValueError(f"{name} has no rows.")
    column = find_column(table.frame, target) if target else None
    index = set(table.index).difference(getattr(estimator, "feature_names_in_", ()))
    others, count = [each for each in table.frame if each != column and each not in index], estimator.n_features_in_
    if hasattr(estimator, "feature_names_in_"):
        features = [find_column(others, feature) for feature in estimator.feature_names_in_]
        spare = [each for each in others if each not in features]
        column = column or (spare[0] if len(spare) == 1 else None)
    elif len(features := others) != count:
        raise ValueError(
            f"The model was fitted in Python on {count} unnamed columns, and {name} has {len(others)}"
            + (" besides the target." if column else ". If one is the target, name it with --target.")
        )
    model = BareModel.of(estimator, features, column)
    numbers = [each for each, kind in zip(features, model.schema.values(), strict=True) if kind == "number"]
    for each in [*numbers, column] if column and model.task == "regression" else numbers:
        if table.kinds[each] != "number":
            raise ValueError(f"Column {each!r} of {name} must hold numbers, for a model that was fitted in Python.")
    frame = table.frame.rename(columns=dict(zip(features, model.schema, strict=True)))
    return ModelInput(model, replace(table, frame=frame), name, None if model.task == "one-class" else column)


def read_training_file(saved: Any, file: str, options: TableOptions, target: str | None) -> ModelInput:
    """Read as `train` did, and refuse any other file. Only an estimator from Python uses `options` and `target`."""
    from .._prepare.model import PreparedModel

    source = ""
    if isinstance(saved, PreparedModel):
        options, target, source = TableOptions(**saved.reading), None, saved.source and f" ({saved.source})"
    refusal = f"--data {file} is not the file that the model was trained on{source}"
    try:
        inputs = read_for_model(saved, file, options, target)
        places = inputs.fitted_places
    except ValueError as error:
        raise ValueError(f"{refusal}. {error}") from error
    if places is None:
        raise ValueError(f"{refusal}, or its rows have been changed or moved since. Leave --data out, or train again.")
    return inputs


def training_cells(training: ModelInput) -> Callable[[int], dict[str, str]]:
    """From a training row's number to its cells."""
    return lambda row: training.cells(training.fitted_places[training.model.rows.searchsorted(row)])

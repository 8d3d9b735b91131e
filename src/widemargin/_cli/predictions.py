"""The rows that `predict` writes, a chunk of the input at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._formats.wm.file import load
from .._prepare.model import PreparedModel
from .._tables.names import distinct_names, find_column, listed
from .._tables.options import kind_of_note
from .._tables.table import Table
from .new_files import UnseenCounter


def load_prepared(path: str) -> PreparedModel:
    model = load(path)
    if not isinstance(model, PreparedModel):
        raise ValueError(
            f"{path} holds a bare {type(model).__name__}, which does not know a file's columns. Use a model from "
            "`widemargin train`, or widemargin.load in Python."
        )
    return model


class Predictions:
    """`keep` is None for all columns."""

    def __init__(
        self, model: PreparedModel, keep: list[str] | None, scores: bool, probabilities: bool, coverage: float | None
    ) -> None:
        if scores and model.task == "regression":
            raise ValueError("A regression has no --scores besides its predictions.")
        if probabilities and not hasattr(model, "predict_proba"):
            raise ValueError("--probabilities needs a classifier that was trained with --probability. Try --scores.")
        half_width = None if coverage is None else _half_width(model, coverage)
        self._model, self._keep, self._predictor = model, keep, _Predictor(model, scores, probabilities, half_width)
        self.rows = 0
        self._read: dict[str, None] = {}
        self._unseen = UnseenCounter(model)

    @property
    def messages(self) -> list[tuple[str, str]]:
        """Each with its kind, "note" or "warning"."""
        return [(kind_of_note(note), note) for note in self._read] + self._unseen.messages

    @property
    def notes(self) -> list[str]:
        return [message for _, message in self.messages]

    def of(self, tables: Iterable[Table], client: Any = None) -> Iterator[pd.DataFrame]:
        """A frame for each table, in order. With a Dask client, the workers predict a few tables ahead."""
        tables = _filled(tables)
        if client is None:
            yield from (self._frame(table, self._predictor(self._checked(table))) for table in tables)
            return
        predictor = client.scatter(self._predictor, broadcast=True, hash=False)
        ahead = 2 * sum(client.nthreads().values())
        waiting: deque[tuple[Table, Any]] = deque()
        for table in tables:
            waiting.append((table, client.submit(_Predictor.__call__, predictor, self._checked(table), pure=False)))
            if len(waiting) > ahead:
                table, future = waiting.popleft()
                yield self._frame(table, future.result())
        yield from (self._frame(table, future.result()) for table, future in waiting)

    def _frame(self, table: Table, answers: dict[str, Any]) -> pd.DataFrame:
        kept = list(table.cells) if self._keep is None else [find_column(table.cells, name) for name in self._keep]
        kept = list(dict.fromkeys(kept))
        self.rows += len(table.lines)
        columns = [*(table.cells[name].to_numpy() for name in kept), *answers.values()]
        return pd.DataFrame(dict(zip(distinct_names([*kept, *answers]), columns, strict=True)))

    def _checked(self, table: Table) -> Any:
        """The rows, as the model takes them."""
        self._read |= dict.fromkeys(table.notes)
        if table.features is not None:
            return table.features
        if absent := [name for name in self._model.schema if name not in table.frame]:
            raise ValueError(f"The model needs {listed(absent)}, which the file lacks. It has {listed(table.kinds)}.")
        self._unseen.add(table.frame)
        return table.frame


def _half_width(model: PreparedModel, coverage: float) -> float:
    try:
        return model._interval_residuals().half_width(coverage)
    except ValueError as error:
        raise ValueError(f"Cannot use --coverage: {error}") from error


@dataclass(frozen=True)
class _Predictor:
    _model: PreparedModel
    _scores: bool
    _probabilities: bool
    _half_width: float | None

    def __call__(self, rows: Any) -> dict[str, Any]:
        if not rows.shape[0]:
            return {"prediction": np.empty(0, object)} | self._interval(np.empty(0))
        model, X = self._model, self._model._features_of(rows)
        answers = {"prediction": model._predictions_of(X)}
        answers |= self._interval(answers["prediction"])
        if self._scores:
            scores = model._scores_of(X)
            if model.task == "one-class":
                answers["score"] = scores
            elif scores.ndim == 1:
                answers[f"score {model.classes_[-1]}"] = scores
            else:
                answers |= self._by_class("score", scores)
        return answers | (self._by_class("probability", model._probabilities_of(X)) if self._probabilities else {})

    def _interval(self, predictions: Any) -> dict[str, Any]:
        if self._half_width is None:
            return {}
        return {"prediction low": predictions - self._half_width, "prediction high": predictions + self._half_width}

    def _by_class(self, word: str, values: Any) -> dict[str, Any]:
        return {f"{word} {label}": column for label, column in zip(self._model.classes_, values.T, strict=True)}


def _filled(tables: Iterable[Table]) -> Iterator[Table]:
    """The tables that have rows or, if none has, the last."""
    table, has_any = None, False
    for table in tables:
        if len(table.lines):
            has_any = True
            yield table
    if table is not None and not has_any:
        yield table

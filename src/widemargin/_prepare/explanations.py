"""A prepared model's explanations, in the user's own labels, units, columns and row numbers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._core.arrays import Indices, take_rows
from .._inspection.explanation import Explanation, Explanations, background_features, explain_estimator, largest_first
from .._inspection.families import has_l1_penalty, innermost
from .._inspection.shapley.columns import ExplainedColumns
from .._inspection.shapley.terms import NoShapleyValues
from .frames import read_frame
from .model import PreparedModel
from .preparation import MatrixPreparation, select_columns

RowExplanation = dict[str, Any]

BACKGROUND_ROWS = 100
_WORDS_PER_COLUMN = 8
# Support vectors times the square of the columns. This many take about a minute for each explained row.
_MOST_SHAPLEY_WORK = 5e9


def explain_table(
    model: PreparedModel, frame: Any, top: int | None, decision: int | None, background: Any
) -> Explanations:
    """Explanations whose `rows` are lines of the training file, and whose scores are in the target's units."""
    frame, target = read_frame(model, frame), model.target
    if background is not None:
        background = background_features(partial(read_frame, model), background)
    explanations, predictions = _in_estimators_units(model, frame, top, decision, background)
    names = explanations[0].feature_names
    if names is not None and background is None:
        names = np.array(model.feature_names, object)
    return Explanations(
        replace(
            each._rescaled(target.scale, target.centre),
            rows=model.rows[each.rows],
            prediction=prediction,
            feature_names=names,
        )
        for each, prediction in zip(explanations, predictions, strict=True)
    )


def _in_estimators_units(
    model: PreparedModel, frame: Any, top: int | None, decision: int | None, background: Any
) -> tuple[Explanations, list[Any]]:
    """Of typed rows. Also returns the model's own predictions."""
    features, source = model._features_of(frame), None
    if background is not None:
        background, source = background_features(model._features_of, background), _input_columns(model, frame)
    explanations = explain_estimator(model.estimator, features, top, decision, background, source)
    return explanations, model._predictions_of(features).tolist()


def _input_columns(model: PreparedModel, frame: Any) -> ExplainedColumns:
    """The training table's columns, the ignored among them, or the features that a LIBSVM file used."""
    if isinstance(model.preparation, MatrixPreparation):
        kept = model.preparation.kept
        return ExplainedColumns.of_table(
            model.feature_names, np.arange(len(kept)), select_columns(sp.csr_matrix(frame), kept)
        )
    names = pd.Index(list(model.roles or model.schema))
    return ExplainedColumns.of_table(names, names.get_indexer(model.feature_columns), frame.reindex(columns=names))


def explain_rows(model: PreparedModel, frame: Any, top: int, background: Any = None) -> list[RowExplanation]:
    """For each row: ``score = intercept + the training rows' contributions + remainder``.

    Where there are columns, also ``score = base_score + the columns' contributions``. Given a `background` table, those
    are Shapley values. Otherwise only a linear model has columns, and its base score is the intercept.
    A regression's score is its prediction.
    """
    estimator, target = innermost(model.estimator), model.target
    explanations, predictions = _in_estimators_units(model, frame, top, None, background)
    has_rows, explained = not has_l1_penalty(estimator), []
    columns = _Columns(model) if estimator._decision.is_linear and background is None else None
    for each, prediction in zip(explanations, predictions, strict=True):
        favoured, rival = (label_of(model, side) for side in each.classes or (None, None))
        # A user expects the contributions for the predicted class to be the positive ones.
        is_flipped = rival == prediction
        scale = -target.scale if is_flipped else target.scale
        sides = [None] * len(each.rows) if each.labels is None else _sides(model, each)
        parts = (scale * each.contributions).tolist()
        explained.append(
            {
                "prediction": prediction,
                "for": rival if is_flipped else favoured,
                "against": favoured if is_flipped else rival,
                "score": scale * each.score + target.centre,
                "threshold": _threshold_for(model, prediction),
                "intercept": scale * each.intercept + target.centre,
                "training_rows": [
                    {"row": row, "label": side, "contribution": part}
                    for row, side, part in zip(model.rows[each.rows].tolist(), sides, parts, strict=True)
                ],
                "remainder": scale * each.remainder if has_rows else None,
                "columns": columns and columns.parts(each, scale),
                "base_score": columns and scale * each.intercept + target.centre,
            }
        )
        if each.base_score is not None:
            explained[-1]["base_score"] = scale * each.base_score + target.centre
            explained[-1]["columns"] = [
                {"name": name, "contribution": scale * float(part)}
                for name, part in zip(*each._features(), strict=True)
            ]
    return explained


def _threshold_for(model: PreparedModel, prediction: Any) -> float | None:
    """The score that the predicted class had to reach, where training moved that from zero."""
    threshold = model._goal.threshold
    return threshold if threshold is None or prediction == model._goal.positive else -threshold


def explain_against(
    model: PreparedModel, frame: Any, top: int, training: Any, places: Indices
) -> tuple[list[RowExplanation], str]:
    """`explain_rows` against a sample of the `training` table's rows at `places`, or a sentence on why not.

    A linear model keeps its own parts, which are exact without a background and can be split by word.
    """
    function = innermost(model.estimator)._decision
    if function.is_linear:
        return explain_rows(model, frame, top), ""
    columns, vectors = len(set(model.feature_columns)), function.expansion.vectors
    skips_zeros = sp.issparse(frame) and sp.issparse(vectors)
    if not skips_zeros and vectors.shape[0] * columns**2 > _MOST_SHAPLEY_WORK:
        return explain_rows(model, frame, top), (
            f"The score is not split by column, because {columns:,} columns and {vectors.shape[0]:,} support vectors "
            "would take too long. In Python, explain with background= has no such limit."
        )
    try:
        return explain_rows(model, frame, top, take_rows(training, seeded_sample(places, BACKGROUND_ROWS))), ""
    except NoShapleyValues as refusal:
        return explain_rows(model, frame, top), f"The score is not split by column, because {refusal.reason}."


def seeded_sample(places: Indices, most: int) -> Indices:
    return np.sort(np.random.default_rng(0).permutation(places)[:most])


def label_of(model: PreparedModel, label: Any) -> str | None:
    """One of the estimator's classes, as a file spells it."""
    return None if label is None else str(model.target.decode(np.array([label], object))[0])


def _sides(model: PreparedModel, explanation: Any) -> list[str | None]:
    """Each row's class, or None for the other classes, since a real class may be called "rest"."""
    favoured, rival = explanation.classes
    if rival is not None:
        return [label_of(model, label) for label in explanation.labels]
    decision_function = innermost(model.estimator)._decision
    places, coef = decision_function.terms(explanation.decision)
    own = decision_function.expansion.support[places[coef > 0]]
    return [label_of(model, favoured) if is_own else None for is_own in np.isin(explanation.rows, own)]


class _Columns:
    """Gathers the parts of the features into the columns that they were made from."""

    def __init__(self, model: PreparedModel) -> None:
        self._names, self._owners = np.unique(np.array(model.feature_columns, object), return_inverse=True)
        encoders = getattr(model.preparation, "encoders", [])
        self._words = {encoder.column: encoder.words for encoder in encoders if encoder.role == "text"}

    def parts(self, explanation: Explanation, scale: float) -> list[dict[str, Any]]:
        features = scale * np.asarray(explanation.feature_contributions)
        sums, parts = np.bincount(self._owners, features), []
        for column in largest_first(sums):
            name = self._names[column]
            parts.append({"name": name, "contribution": float(sums[column])})
            if name in self._words:
                own = features[self._owners == column]
                strongest = largest_first(own)[:_WORDS_PER_COLUMN]
                parts[-1]["words"] = {self._words[name][word]: float(own[word]) for word in strongest}
        return parts

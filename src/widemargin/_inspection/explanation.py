"""Split a prediction's score into the contributions of the training rows, and of the columns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats, Indices, Matrix, Samples, count_rows, is_dask, spans, take_rows, to_dense
from .._core.labels import class_pairs
from .._core.notebook import html_block, html_paragraphs, html_table
from .._core.text import cell_text, table
from .._core.threads import one_blas_thread
from .._estimators.base import Estimator
from .._estimators.svc import KernelClassifier
from .families import LOW_RANK_SVMS, family, feature_names, has_l1_penalty, is_prepared, task_of, unwrap
from .shapley.columns import ExplainedColumns, columns_of
from .shapley.terms import require_exact_form
from .shapley.values import ShapleyValues, shapley_values

_PRINTED_FEATURES = 10
_PRINTED_EXPLANATIONS = 5
_BY_FEATURE = "The same score, by feature"
_NO_ROWS = "With the L1 penalty the weights are no sum of training rows, so the score is split by feature only"


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """``score = intercept + contributions.sum() + remainder``

    Attributes
    ----------
    score, intercept, remainder : float
        The remainder is what all the other training rows add.
    rows : array of int
        The training rows that count most, the largest in size first. Empty under the L1 penalty, whose
        weights are no sum of rows: see ``feature_contributions``.
    contributions : array
        Each one's coefficient times its kernel value against the explained row.
    labels : array or None
        Each one's side of the decision: its class, or "rest". None without classes, and for landmarks.
    prediction
        What the model predicts for the explained row.
    decision : int
        Which decision is explained, as a place in ``intercept_``.
    classes : tuple or None
        The class that a positive score favours, and the one that a negative score does (None for the rest).
    feature_contributions, feature_names : arrays or None
        With a background, each column's Shapley value. With ``base_score`` they add up to the score.
        Otherwise, for a linear model, each feature's weight times its value, which add up to it with the intercept.
    base_score : float or None
        The mean score of the background rows.
    """

    score: float
    intercept: float
    rows: Indices
    contributions: Floats
    remainder: float
    labels: Array | None
    prediction: Any
    decision: int
    classes: tuple[Any, Any] | None
    feature_names: Array | None
    # Multiplied only on request, so that wide sparse rows stay sparse.
    _weights: Floats | None = field(default=None)
    _row: Matrix = field(default=None)
    _has_rows: bool = True
    _task: str = "classification"
    base_score: float | None = None
    _shapley: ShapleyValues | None = None
    _cells: Any = None  # the row as the user gave it, in a table of one line

    @property
    def feature_contributions(self) -> Floats | None:
        if self._shapley is not None:
            return self._shapley.spread(self._cells.shape[1])
        return None if self._weights is None else self._weights * to_dense(self._row).ravel()

    def to_frame(self) -> Any:
        """A line for each row, then the remainder and the intercept. ``contribution`` adds up to the score.

        With a background, or under the L1 penalty, a line for each feature that counts, then the base score or the
        intercept.
        """
        import pandas

        if self.base_score is not None or not self._has_rows:
            (names, parts), (start_name, start) = self._features(), self._start
            kinds = ["feature"] * len(names) + [start_name]
            return pandas.DataFrame({"part": kinds, "feature": [*names, None], "contribution": [*parts, start]})
        columns = {
            "part": ["row"] * len(self.rows) + ["remainder", "intercept"],
            "row": pandas.array([*self.rows.tolist(), None, None], "Int64"),
            "label": pandas.array([*([] if self.labels is None else self.labels), None, None], object),
            "contribution": [*self.contributions, self.remainder, self.intercept],
        }
        return pandas.DataFrame(
            {name: cells for name, cells in columns.items() if name != "label" or self.labels is not None}
        )

    def __repr__(self) -> str:
        if not self._has_rows:
            return "\n".join([self._heading, _NO_ROWS, table(self._feature_lines())])
        by_feature = [] if self.feature_names is None else [_BY_FEATURE, table(self._feature_lines())]
        return "\n".join([self._heading, table(self._row_lines()), *by_feature])

    def _repr_html_(self) -> str:
        return html_block(self._heading, self._html_tables())

    def _html_tables(self) -> str:
        if not self._has_rows:
            return html_paragraphs([_NO_ROWS]) + html_table(self._feature_lines())
        lines = self._row_lines()
        by_row = html_table(lines[:-2], last=lines[-2:])
        if self.feature_names is None:
            return by_row
        return by_row + html_paragraphs([_BY_FEATURE]) + html_table(self._feature_lines())

    @property
    def _heading(self) -> str:
        heading = f"Predicted {self._outcome}"
        if self._task != "regression":
            heading += f", with score {self.score:.6g}"
        if self.classes is not None:
            positive, negative = self.classes
            rival = "the rest" if negative is None else cell_text(negative)
            heading += f" for {cell_text(positive)} (+) against {rival} (-)"
        return heading

    def _row_lines(self) -> list[tuple[Any, ...]]:
        labels = [""] * len(self.rows) if self.labels is None else self.labels
        return [
            ("training row", "" if self.labels is None else "class", "contribution"),
            *zip(self.rows.tolist(), labels, self.contributions.tolist(), strict=True),
            ("all other rows", "", self.remainder),
            ("intercept", "", self.intercept),
        ]

    @property
    def _outcome(self) -> str:
        if self._task == "one-class" and not isinstance(self.prediction, str):
            return "inlier (+1)" if self.prediction > 0 else "outlier (-1)"
        return cell_text(self.prediction)

    @property
    def _start(self) -> tuple[str, float]:
        """The name and the value of what the features' parts are added to."""
        return ("intercept", self.intercept) if self.base_score is None else ("base score", self.base_score)

    @property
    def _column_cells(self) -> Array | None:
        return None if self._cells is None else to_dense(self._cells)[0]

    def _all_features(self) -> tuple[Array, Floats]:
        parts = self.feature_contributions
        if parts is None or self.feature_names is None:
            raise ValueError("A part for each feature needs a linear model, or explain(model, X, background=rows).")
        return self.feature_names, parts

    def _features(self) -> tuple[Array, Floats]:
        """The names and the parts of the features that count, the largest in size first."""
        names, parts = self._all_features()
        order = largest_first(parts)
        return names[order], parts[order]

    def _rescaled(self, scale: float, centre: float) -> "Explanation":
        """The explanation of ``centre + scale * score``."""
        return replace(
            self,
            score=centre + scale * self.score,
            intercept=centre + scale * self.intercept,
            base_score=None if self.base_score is None else centre + scale * self.base_score,
            contributions=scale * self.contributions,
            remainder=scale * self.remainder,
            _row=None if self._row is None else scale * self._row,
            _shapley=self._shapley and self._shapley.scaled(scale),
        )

    def _feature_lines(self) -> list[tuple[Any, ...]]:
        (names, parts), shown = self._features(), slice(_PRINTED_FEATURES)
        lines = [("feature", "contribution"), *zip(names[shown], parts[shown].tolist(), strict=True)]
        if len(parts) > _PRINTED_FEATURES:
            lines.append(("all other features", float(parts[_PRINTED_FEATURES:].sum())))
        return [*lines, self._start]


def largest_first(values: Array) -> Indices:
    """The indices of the nonzero values, by falling absolute value."""
    return np.argsort(-np.abs(values), kind="stable")[: np.count_nonzero(values)]


class Explanations(tuple[Explanation, ...]):
    """One `Explanation` for each row."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Explanations(found) if isinstance(found, Iterable) else found

    def to_frame(self) -> Any:
        """Every explanation's frame, with its place in ``sample``, and its ``score`` and ``decision``."""
        import pandas

        frames = [one.to_frame().assign(score=one.score, decision=one.decision) for one in self]
        return pandas.concat(frames, keys=range(len(self)), names=["sample"]).reset_index(0).reset_index(drop=True)

    def __repr__(self) -> str:
        parts = [f"Sample {place}: {one}" for place, one in enumerate(self[:_PRINTED_EXPLANATIONS])]
        if len(self) > len(parts):
            parts.append(f"... and {len(self) - len(parts)} more samples")
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        shown = self[:_PRINTED_EXPLANATIONS]
        parts = [html_block(f"Sample {place}: {one._heading}", one._html_tables()) for place, one in enumerate(shown)]
        if len(self) > len(shown):
            parts.append(html_paragraphs([f"... and {len(self) - len(shown)} more samples"]))
        return "".join(parts)


_VALUES_PER_BLOCK = 2**21


def explain(
    model: Any, X: Any, top: int | None = 10, *, decision: int | None = None, background: Any = None
) -> Explanations:
    """Split each row's score into the contributions of the training rows and, given a background, of the columns.

    With the L1 penalty the weights are no sum of rows, so such a model is explained by its features alone.

    Parameters
    ----------
    model : fitted widemargin model, or a Pipeline or search that ends in one, or a model that the command saved
    X : the rows to explain, as for ``predict``
    top : int or None, default=10
        How many training rows to name; None for all that have a coefficient.
    decision : int, default=None
        With more than two classes, the decision to explain, as a place in ``intercept_``. By default it is
        the predicted class's: against the rest or, for a model of pairs, against its closest rival.
    background : rows like those of X, default=None
        Typical rows, such as 100 of the training rows. With them, ``feature_contributions`` holds each column's
        exact interventional Shapley value, and ``base_score`` their mean score. The kernel must be Linear, RBF,
        Laplacian or Chi2, or made of those by sums and products. The time grows with the number of these rows.

    Returns
    -------
    explanations : sequence of Explanation
        One for each row, with ``score``, ``intercept``, ``rows``, ``contributions`` and ``remainder``. The
        sequence and each explanation print as a table and have ``to_frame()``.
    """
    if is_prepared(model):
        return model.explain(X, top, decision=decision, background=background)
    return explain_estimator(model, X, top, decision, background)


def explain_estimator(
    outer: Any,
    given: Any,
    top: int | None,
    decision: int | None,
    background: Any,
    source: ExplainedColumns | None = None,
) -> Explanations:
    """`source` holds the columns that those of the `given` rows were made from, if they were."""
    given = given.compute() if is_dask(given) else given
    model, X = unwrap(outer, given)
    if not isinstance(model, Estimator):
        raise TypeError(f"explain needs a fitted widemargin model; got {type(model).__name__}.")
    model._require_fit()
    intercepts = np.ravel(model.intercept_)
    if top is not None and not (isinstance(top, Integral) and top >= 0):
        raise ValueError(f"top must be a whole number, 0 or more, or None; got {top!r}.")
    if decision is not None and not (isinstance(decision, Integral) and 0 <= decision < len(intercepts)):
        raise ValueError(f"decision must be a whole number from 0 to {len(intercepts) - 1}; got {decision!r}.")
    if background is not None:
        require_exact_form(model._decision.expansion.kernel)
        background = background_features(lambda rows: model._new_rows(unwrap(outer, rows)[1]), background)
    scores, predictions, X = model._from_scores(X, np.transpose), model.predict(X), model._new_rows(X)
    decisions = _default_decisions(model, scores, predictions) if decision is None else np.full(len(scores), decision)
    if background is None:
        return _by_training_row(outer, model, X, scores, predictions, decisions, top)
    columns = columns_of(outer, given, X)
    columns = columns if source is None else columns.grouped_as(source)
    with one_blas_thread():
        found = _by_training_row(outer, model, X, scores, predictions, decisions, top, in_float64=True)
        return _with_shapley_values(found, model, X, decisions, background, columns)


def background_features(transform: Callable[[Any], Matrix], background: Any) -> Matrix:
    """The checks of new rows call them X, so say which argument is at fault."""
    try:
        return transform(background)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"background must be one row or more with the columns of X, such as X[:100]. {error}"
        ) from None


def _with_shapley_values(
    explanations: Explanations, model: Any, X: Matrix, decisions: Indices, background: Matrix, columns: ExplainedColumns
) -> Explanations:
    found = list(explanations)
    for decision in np.unique(decisions).tolist():
        samples = np.flatnonzero(decisions == decision)
        base, values = shapley_values(model, decision, X, samples, background, columns.owners)
        for sample, own in zip(samples.tolist(), values, strict=True):
            found[sample] = replace(
                found[sample],
                feature_names=columns.names,
                base_score=base + found[sample].intercept,
                _shapley=own,
                _cells=columns.cells[[sample]],
                _weights=None,
                _row=None,
            )
    return Explanations(found)


def _by_training_row(
    outer: Any,
    model: Any,
    X: Samples,
    scores: Floats,
    predictions: Array,
    decisions: Indices,
    top: int | None,
    in_float64: bool = False,
) -> Explanations:
    """A large model may score in float32. With `in_float64`, a kernel model's score is the sum of its votes instead."""
    intercepts = np.ravel(model.intercept_)
    decision_function, names, found, predicted = model._decision, None, {}, predictions.tolist()
    has_rows, task = not has_l1_penalty(model), task_of(model)
    if decision_function.is_linear:
        names = feature_names(outer)
        names = np.array([f"x{k}" for k in range(X.shape[1])] if names is None else names, object)
    for column in np.unique(decisions).tolist():
        places, coef = decision_function.terms(column)
        has_vote = (coef != 0) & has_rows
        places, coef, intercept = places[has_vote], coef[has_vote], float(intercepts[column])
        classes, samples = _sides(model, column), np.flatnonzero(decisions == column)
        weights = decision_function.weights_of(column) if decision_function.is_linear else None
        for part in spans(len(samples), _VALUES_PER_BLOCK // max(1, len(places))):
            votes = _contributions(model, take_rows(X, samples[part]), places, coef)
            for sample, line in zip(samples[part].tolist(), votes, strict=True):
                best, score = np.argsort(-np.abs(line), kind="stable")[:top], float(scores[sample, column])
                if in_float64 and not decision_function.is_linear:
                    score = intercept + float(line.sum())
                found[sample] = Explanation(
                    score=score,
                    intercept=intercept,
                    rows=decision_function.expansion.support[places[best]],
                    contributions=line[best],
                    remainder=score - intercept - float(line[best].sum()),
                    labels=None if classes is None or family(model) in LOW_RANK_SVMS else _labels(classes, coef[best]),
                    prediction=predicted[sample],
                    decision=column,
                    classes=classes,
                    feature_names=names,
                    _weights=weights,
                    _row=X[[sample]] if decision_function.is_linear else None,
                    _has_rows=has_rows,
                    _task=task,
                )
    return Explanations(found[sample] for sample in range(len(scores)))


def _contributions(model: Any, X: Samples, places: Indices, coef: Floats) -> Floats:
    if not len(places):
        return np.empty((count_rows(X), 0))
    return model._decision.expansion.values(X, places) * coef


def _default_decisions(model: Any, scores: Floats, predictions: Any) -> Indices:
    if scores.shape[1] == 1:
        return np.zeros(len(scores), np.intp)
    winners = model.classes_.searchsorted(predictions)
    if not isinstance(model, KernelClassifier):
        return winners
    first, second = np.array(class_pairs(len(model.classes_))).T
    leads = np.where(winners[:, None] == first, scores, np.where(winners[:, None] == second, -scores, np.inf))
    return leads.argmin(axis=1)


def _sides(model: Any, decision: int) -> tuple[Any, Any] | None:
    if not hasattr(model, "classes_"):
        return None
    names = model.classes_.tolist()
    if len(names) == 2:
        return names[1], names[0]
    if not isinstance(model, KernelClassifier):
        return names[decision], None
    first, second = class_pairs(len(names))[decision]
    return names[first], names[second]


def _labels(classes: tuple[Any, Any], coef: Floats) -> Any:
    return np.array(["rest" if classes[1] is None else classes[1], classes[0]], object)[(coef > 0).astype(np.intp)]

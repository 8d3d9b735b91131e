"""Which training rows decided each prediction."""

from numbers import Integral
from typing import Any

import numpy as np

from .._core.arrays import Floats, Indices, Samples, count_rows, spans, take_rows
from .._core.labels import class_pairs
from .._estimators.base import Estimator
from .._estimators.svc import KernelClassifier
from .explanation import Explanation, Explanations
from .families import LOW_RANK_SVMS, family, has_l1_penalty, task_of
from .pipelines import feature_names, unwrap

_VALUES_PER_BLOCK = 2**21


def explain(model: Any, X: Any, top: int | None = 10, *, decision: int | None = None) -> Explanations:
    """Split each row's score into the votes of the training rows.

    With the L1 penalty the weights are no sum of rows, so such a model is explained by its features alone.

    Parameters
    ----------
    model : fitted widemargin model, or a Pipeline or search that ends in one
    X : the rows to explain, as for ``predict``
    top : int or None, default=10
        How many training rows to name; None for all that have a vote.
    decision : int, default=None
        With more than two classes, the decision to explain, as a place in ``intercept_``. By default it is
        the predicted class's: against the rest or, for a model of pairs, against its closest rival.

    Returns
    -------
    explanations : sequence of Explanation
        One for each row, with ``score``, ``intercept``, ``rows``, ``contributions`` and ``remainder``. The
        sequence and each explanation print as a table and have ``to_frame()``.
    """
    outer, (model, X) = model, unwrap(model, X)
    if not isinstance(model, Estimator):
        raise TypeError(f"explain needs a fitted widemargin model; got {type(model).__name__}.")
    model._require_fit()
    intercepts = np.ravel(model.intercept_)
    if top is not None and not (isinstance(top, Integral) and top >= 0):
        raise ValueError(f"top must be a whole number, 0 or more, or None; got {top!r}.")
    if decision is not None and not (isinstance(decision, Integral) and 0 <= decision < len(intercepts)):
        raise ValueError(f"decision must be a whole number from 0 to {len(intercepts) - 1}; got {decision!r}.")
    scores, predictions, X = model._from_scores(X, np.transpose), model.predict(X), model._new_rows(X)
    decisions = _decisive(model, scores, predictions) if decision is None else np.full(len(scores), decision)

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
        for part in spans(len(samples), _VALUES_PER_BLOCK // max(1, len(places))):
            votes = _votes(model, take_rows(X, samples[part]), places, coef)
            for sample, line in zip(samples[part].tolist(), votes, strict=True):
                best, score = np.argsort(-np.abs(line), kind="stable")[:top], float(scores[sample, column])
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
                    _weights=decision_function.weights[column] if decision_function.is_linear else None,
                    _row=X[[sample]] if decision_function.is_linear else None,
                    _has_rows=has_rows,
                    _task=task,
                )
    return Explanations(found[sample] for sample in range(len(scores)))


def _votes(model: Any, X: Samples, places: Indices, coef: Floats) -> Floats:
    if not len(places):
        return np.empty((count_rows(X), 0))
    return model._decision.expansion.values(X, places) * coef


def _decisive(model: Any, scores: Floats, predictions: Any) -> Indices:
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

"""Sort a fitted SVM's training rows by their multipliers, and test the KKT conditions one by one."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._cluster.together import in_memory
from .._estimators.perceptron_base import BasePerceptron
from ..qp._conditions import NAMES, Conditions
from .advice import advise_svm
from .audit import ProblemAudit
from .certify import audit
from .diagnose_perceptron import diagnose_perceptron
from .diagnosis import KINDS, Diagnosis
from .families import feature_names, has_squared_loss, is_prepared, task_of, unwrap


def diagnose(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """Examine a fitted model on its training data, and advise.

    Parameters
    ----------
    model : fitted SVM or perceptron, or a Pipeline or search that ends in one
        An SVM may be scikit-learn's.
    X, y, sample_weight
        As they were given to ``fit``. For a model that the command saved, X is the training table, and may hold y.

    Returns
    -------
    diagnosis : Diagnosis or PerceptronDiagnosis
        For an SVM: each row's ``kind``, ``alpha``, ``slack`` and its ``functional_margin``, ``residual`` or
        ``decision_value``; ``margin_width`` or ``epsilon``; ``kkt`` and ``advice``. For a perceptron: ``separable``,
        ``novikoff_bound``, ``n_updates`` and ``advice``. Either prints as a report and has ``to_frame()``.
    """
    if is_prepared(model):
        return model._diagnose(X, y, sample_weight)
    X, y, sample_weight = in_memory(X, y, sample_weight)
    names, (model, X) = feature_names(model), unwrap(model, X)
    if isinstance(model, BasePerceptron):
        return diagnose_perceptron(model, X, y, sample_weight, names)
    data, audits = audit(model, X, y, sample_weight)
    with np.errstate(over="ignore", invalid="ignore"):
        parts = [_sort_rows(model, audited) for audited in audits]
    whole = _combine(parts, len(data.weights))
    return replace(whole, advice=advise_svm(model, data, whole, names))


def _sort_rows(model: Any, audited: ProblemAudit) -> Diagnosis:
    order, task = np.argsort(audited.rows), task_of(model)
    width = 2 / audited.squared_norm**0.5 if audited.squared_norm > 0 else np.inf
    return Diagnosis(
        rows=audited.rows[order],
        kind=np.array(KINDS)[np.where(audited.alpha == 0, 0, 1 + audited.is_bound)[order]],
        alpha=audited.alpha[order],
        slack=np.maximum(audited.slack[order], 0.0),
        margin_width=width if task == "classification" else None,
        epsilon=audited.epsilon,
        kkt=audited.kkt,
        advice=(),
        classes=audited.certificate.classes,
        _standing=audited.measure[order],
        _task=task,
        _has_limit=not has_squared_loss(model),
    )


def _combine(parts: list[Diagnosis], row_count: int) -> Diagnosis:
    kinds, alpha = np.zeros(row_count, np.intp), np.zeros(row_count)
    slack, measure = np.full((2, row_count), np.nan)
    for part in parts:
        kinds[part.free] = np.maximum(kinds[part.free], 1)
        kinds[part.bound] = 2
        alpha[part.rows] = np.maximum(alpha[part.rows], part.alpha)
        slack[part.rows] = np.fmax(slack[part.rows], part.slack)
        measure[part.rows] = np.fmin(measure[part.rows], part._standing)
    violations = (max(getattr(part.kkt, name) for part in parts) for name in NAMES)
    holds = (all(name not in part.kkt.failed for part in parts) for name in NAMES)
    return replace(
        min(parts, key=lambda part: part.margin_width or 0.0),
        rows=np.arange(row_count),
        kind=np.array(KINDS)[kinds],
        alpha=alpha,
        slack=slack,
        kkt=Conditions.of(violations, holds),
        classes=parts[0].classes if len(parts) == 1 else None,
        _standing=measure,
        _parts=tuple(parts) if len(parts) > 1 else (),
    )

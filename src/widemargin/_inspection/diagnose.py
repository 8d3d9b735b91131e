"""Sort a fitted SVM's training rows by their multipliers, and test the KKT conditions one by one."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._estimators.perceptron_base import BasePerceptron
from ..qp._conditions import NAMES, Conditions
from .advice import advise_svm
from .audit import Audit, Reading
from .diagnose_perceptron import diagnose_perceptron
from .diagnosis import KINDS, Diagnosis
from .pipelines import feature_names, unwrap

# Constraints on the multipliers may be missed by this share of their size, for rounding.
_FEASIBLE_WITHIN = 1e-10


def diagnose(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """Examine a fitted model on its training data, and advise.

    Parameters
    ----------
    model : fitted SVM or perceptron, or a Pipeline or search that ends in one
        An SVM may be scikit-learn's.
    X, y, sample_weight
        As they were given to ``fit``.

    Returns
    -------
    diagnosis : Diagnosis or PerceptronDiagnosis
        For an SVM: each row's ``kind``, ``alpha``, ``slack`` and ``functional_margin``; ``margin_width``, ``kkt``
        and ``advice``. For a perceptron: ``separable``, ``novikoff_bound``, ``n_updates`` and ``advice``.
        Either prints as a report and has ``to_frame()``.
    """
    names, (model, X) = feature_names(model), unwrap(model, X)
    if isinstance(model, BasePerceptron):
        return diagnose_perceptron(model, X, y, sample_weight, names)
    audit = Audit(model, X, y, sample_weight)
    parts = [_diagnose_reading(reading, float(model.tol)) for reading in audit.readings()]
    whole = _combine(parts, len(audit.weights))
    return replace(whole, advice=advise_svm(audit, whole, parts, names))


def _diagnose_reading(reading: Reading, tol: float) -> Diagnosis:
    problem, beta = reading.problem, reading.beta
    signs, alpha = problem.target, np.abs(beta)
    margins = signs * (reading.scores + reading.offsets[0])
    limit = problem.upper - problem.lower
    kinds = np.where(alpha == 0, 0, np.where(alpha < limit, 1, 2))
    # Slack is allowed only at the limit; a multiplier only on a row that does not clear the margin.
    shortfall = 1 - margins
    violations = (
        abs(float(beta.sum())),
        float(shortfall[kinds < 2].max(initial=0.0)),
        max(float(np.maximum(problem.lower - beta, beta - problem.upper).max(initial=0.0)), reading.stray),
        float((-shortfall[kinds > 0]).max(initial=0.0)),
    )
    rounding = _FEASIBLE_WITHIN * float(alpha.sum())
    allowed = (rounding, tol, rounding, tol)
    failed = tuple(name for name, found, most in zip(NAMES, violations, allowed, strict=True) if not found <= most)
    squared_norm = float(beta @ reading.scores)
    width = 2 / squared_norm**0.5 if squared_norm > 0 else np.inf
    order = np.argsort(problem.rows)
    rows, kind, slack = problem.rows[order], np.array(KINDS)[kinds[order]], np.maximum(shortfall[order], 0.0)
    kkt = Conditions(*violations, failed)
    return Diagnosis(rows, kind, alpha[order], slack, margins[order], width, kkt, (), reading.classes)


def _combine(parts: list[Diagnosis], row_count: int) -> Diagnosis:
    kinds, alpha = np.zeros(row_count, np.intp), np.zeros(row_count)
    slack, margins = np.full((2, row_count), np.nan)
    for part in parts:
        kinds[part.free] = np.maximum(kinds[part.free], 1)
        kinds[part.bound] = 2
        alpha[part.rows] = np.maximum(alpha[part.rows], part.alpha)
        slack[part.rows] = np.fmax(slack[part.rows], part.slack)
        margins[part.rows] = np.fmin(margins[part.rows], part.functional_margin)
    stationarity, primal, dual, slackness = (max(getattr(part.kkt, name) for part in parts) for name in NAMES)
    failed = tuple(name for name in NAMES if any(name in part.kkt.failed for part in parts))
    return Diagnosis(
        np.arange(row_count),
        np.array(KINDS)[kinds],
        alpha,
        slack,
        margins,
        min(part.margin_width for part in parts),
        Conditions(stationarity, primal, dual, slackness, failed),
        (),
        parts[0].classes if len(parts) == 1 else None,
        tuple(parts) if len(parts) > 1 else (),
    )

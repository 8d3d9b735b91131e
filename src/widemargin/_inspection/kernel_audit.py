"""Audit a fitted kernel SVM, ours or scikit-learn's: rebuild its dual problems, and test its multipliers on them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.arrays import Floats, to_dense
from .._core.certificate import FEASIBLE_WITHIN, Status
from .._core.labels import class_pairs
from .._kernel_svm.certificate import (
    BatchCertificateSpec,
    compute_certificates,
    curvature_sample,
    for_own_weights,
    has_negative_curvature,
    has_negative_norm,
)
from .._kernel_svm.problems import (
    DualProblem,
    c_classification,
    epsilon_regression,
    nu_classification,
    nu_regression,
    one_class,
)
from .._models.pairs import first_class_sign, pair_terms
from ..kernels import Linear
from ..kernels._choice import describe, is_builtin, is_indefinite
from ..qp._conditions import Conditions
from .audit import AT_BOUND_WITHIN, AuditData, Features, ProblemAudit, check_excluded_rows, kernel_scores, kernel_values
from .families import family, is_one_class, is_ours, is_regression

_NAMES = {"SVC": "C-SVC", "NuSVC": "nu-SVC", "SVR": "epsilon-SVR", "NuSVR": "nu-SVR", "OneClassSVM": "one-class SVM"}


@dataclass(frozen=True)
class _Scores:
    """A decision's scores less a constant, and that constant, which belongs with the intercept."""

    scores: Floats
    shift: float = 0.0
    # Our linear kernel predicts from a stored w. These are that w, and the one that its multipliers add up to.
    weights: tuple[Floats, Floats] | None = None
    # The largest difference between the scores of those two.
    mismatch: float = 0.0


def audit_kernel_svm(model: Any, data: AuditData) -> Iterator[ProblemAudit]:
    is_concave = _is_indefinite(data)
    return (
        _audit_problem(model, data, decision, *each, is_concave) for decision, each in enumerate(_problems(model, data))
    )


def _problems(model: Any, data: AuditData) -> Iterator[tuple[DualProblem, Floats, tuple[Any, Any] | None]]:
    """Each problem, with the model's coefficient for every training row, and its classes."""
    dual_coef, name = np.asarray(to_dense(model.dual_coef_), np.float64), family(model)
    if name not in ("SVC", "NuSVC"):
        rows, y, weights = data.rows, data.y[data.rows], data.weights[data.rows]
        if name == "SVR":
            problem = epsilon_regression(rows, y, float(model.epsilon), float(model.C) * weights)
        elif name == "NuSVR":
            problem = nu_regression(rows, y, float(model.nu), float(model.C) * weights)
        else:
            problem = one_class(rows, float(model.nu), weights)
        yield problem, data.by_row(dual_coef.ravel()), None
        return
    classes, bounds = model.classes_.tolist(), np.concatenate([[0], np.cumsum(model.n_support_)])
    members, sign = [data.rows[data.y[data.rows] == k] for k in range(len(classes))], first_class_sign(len(classes))
    for i, j in class_pairs(len(classes)):
        positive, negative = (members[i], members[j]) if sign > 0 else (members[j], members[i])
        rows, signs = np.concatenate([positive, negative]), np.repeat([1.0, -1.0], [len(positive), len(negative)])
        weights = data.weights[rows] * data.class_factors[data.y[rows]]
        if name == "SVC":
            problem = c_classification(rows, signs, float(model.C) * weights)
        else:
            problem = nu_classification(rows, signs, float(model.nu), weights)
        places, coef = pair_terms(dual_coef, bounds, i, j)
        yield problem, data.by_row(coef, places), (classes[i], classes[j])


def _audit_problem(
    model: Any,
    data: AuditData,
    decision: int,
    problem: DualProblem,
    coef: Floats,
    classes: tuple[Any, Any] | None,
    is_concave: bool,
) -> ProblemAudit:
    own, tol = coef[problem.rows], float(model.tol)
    unit, beta = float(problem.model_units(own)[0]), problem.variables(own)
    for bound in (problem.lower, problem.upper):
        beta = np.where(np.isfinite(bound) & (np.abs(beta - bound) <= AT_BOUND_WITHIN * np.abs(bound)), bound, beta)
    scored = _score(model, data, decision, problem, coef)
    scores, intercept = unit * scored.scores, float(model.intercept_[decision]) + scored.shift
    residual = problem.residuals(scores)
    offsets = problem.model_offsets(beta, residual, np.array([intercept]), np.array([unit]))

    description = f"{_NAMES[str(family(model))]} with {describe(data.kernel)}"
    is_concave = is_concave or (not is_builtin(data.kernel) and bool(has_negative_norm(problem, beta, scores)[0]))
    spec = BatchCertificateSpec(description, tol, is_concave, lambda _: classes)
    with np.errstate(over="ignore", invalid="ignore"):
        certificate = compute_certificates(problem, beta, scores, offsets, spec)[0]
    if scored.weights is not None:
        w, summed = (unit * vector for vector in scored.weights)
        certificate = for_own_weights(certificate, problem, w, summed, scored.mismatch, Status.NOT_OPTIMAL)
    certificate, excluded = check_excluded_rows(certificate, coef, problem.rows)

    signs = np.where(problem.upper > 0, 1.0, -1.0)
    shortfall = signs * (residual - np.repeat(offsets, np.diff(problem.group_bounds))) / unit
    kkt = _conditions(problem, beta, shortfall, unit, excluded, scored.mismatch, tol)
    measure, epsilon = scored.scores + intercept, None
    if is_regression(model):
        epsilon = float(model.epsilon) if len(offsets) == 1 else max(0.0, 0.5 * float(offsets[0] - offsets[1]))
        measure = data.y[problem.rows] - measure
        slack = np.abs(measure) - epsilon
    else:
        measure[problem.position] *= signs
        slack = (0.0 if is_one_class(model) else 1.0) - measure
    limits = np.empty(len(own))
    limits[problem.position] = problem.upper - problem.lower
    is_bound = np.abs(own) * unit >= limits * (1 - AT_BOUND_WITHIN)
    squared_norm = float(own @ scored.scores if scored.weights is None else scored.weights[0] @ scored.weights[0])
    return ProblemAudit(certificate, kkt, problem.rows, np.abs(own), is_bound, measure, slack, squared_norm, epsilon)


def _score(model: Any, data: AuditData, decision: int, problem: DualProblem, coef: Floats) -> _Scores:
    if type(data.kernel) is not Linear:
        return _Scores(kernel_scores(data.kernel, data.X, problem.rows, coef))
    features = Features.centred(data.X, problem.rows)
    # The centre drops out only if the coefficients sum to zero.
    if is_one_class(model) or abs(coef.sum()) > FEASIBLE_WITHIN * np.abs(coef).sum():
        features = replace(features, centre=np.zeros(data.X.shape[1]))
    summed = features.weighted_sum(coef)
    if not is_ours(model):
        return _Scores(features.scores(problem.rows, summed), float(features.centre @ summed))
    w = model._decision.weights_of(decision)
    mismatch = float(np.abs(features.scores(problem.rows, w - summed)).max())
    return _Scores(features.scores(problem.rows, w), float(features.centre @ w), (w, summed), mismatch)


def _is_indefinite(data: AuditData) -> bool:
    """Whether the kernel is known to be indefinite, or is plainly so on a sample of the support vectors."""
    if is_builtin(data.kernel):
        return is_indefinite(data.kernel)
    sample = curvature_sample(data.support, data.rows)
    return has_negative_curvature(kernel_values(data.kernel, data.X, sample, sample))


def _conditions(
    problem: DualProblem, beta: Floats, shortfall: Floats, unit: float, excluded: float, mismatch: float, tol: float
) -> Conditions:
    imbalance = max(abs(float((beta[group] - problem.start[group]).sum())) for group in problem.groups) / unit
    past_bounds = float(np.maximum(problem.lower - beta, beta - problem.upper).max(initial=0.0)) / unit
    # Only a row at its bound may have slack, and only a row that does not clear the margin may have a multiplier.
    primal = float(shortfall[~(np.abs(beta) >= problem.upper - problem.lower)].max(initial=0.0))
    slackness = float((-shortfall[beta != 0]).max(initial=0.0))
    rounding = FEASIBLE_WITHIN * float(np.abs(beta).sum()) / unit
    is_stationary, is_in_bounds = imbalance <= rounding and mismatch <= tol, past_bounds <= rounding and not excluded
    violations = (max(imbalance, mismatch), primal, max(past_bounds, excluded), slackness)
    return Conditions.of(violations, (is_stationary, primal <= tol, is_in_bounds, slackness <= tol))

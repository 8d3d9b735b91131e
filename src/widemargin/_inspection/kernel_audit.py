"""Read a fitted kernel SVM, ours or scikit-learn's, back into the one dual, and judge it there."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.arrays import Floats, to_dense
from .._core.certificate import FEASIBLE_WITHIN, CertificateSpec, Status
from .._core.labels import class_pairs
from .._kernel_svm.certificate import (
    compute_certificate,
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
from ..qp._conditions import NAMES, Conditions
from .audit import AT_BOUND_WITHIN, Features, Reading, TrainingData, kernel_scores, kernel_values
from .families import family, is_one_class, is_ours, is_regression

_NAMES = {"SVC": "C-SVC", "NuSVC": "nu-SVC", "SVR": "epsilon-SVR", "NuSVR": "nu-SVR", "OneClassSVM": "one-class SVM"}


@dataclass(frozen=True)
class _Scored:
    """A decision's scores less a constant, and that constant, which belongs with the intercept."""

    scores: Floats
    shift: float = 0.0
    # For our linear kernel, which predicts from w: that w, and the one that its multipliers add up to.
    planes: tuple[Floats, Floats] | None = None
    # The most by which their scores differ.
    mismatch: float = 0.0


def read_kernel_svm(model: Any, data: TrainingData) -> Iterator[Reading]:
    for decision, (problem, coef, classes) in enumerate(_problems(model, data)):
        yield _read(model, data, decision, problem, coef, classes)


def _problems(model: Any, data: TrainingData) -> Iterator[tuple[DualProblem, Floats, tuple[Any, Any] | None]]:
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
        rows, signs = (
            np.concatenate([members[i], members[j]]),
            np.repeat([sign, -sign], [len(members[i]), len(members[j])]),
        )
        weights = data.weights[rows] * data.class_factors[data.y[rows]]
        if name == "SVC":
            problem = c_classification(rows, signs, float(model.C) * weights)
        else:
            problem = nu_classification(rows, signs, float(model.nu), weights)
        places, coef = pair_terms(dual_coef, bounds, i, j)
        yield problem, data.by_row(coef, places), (classes[i], classes[j])


def _read(
    model: Any, data: TrainingData, decision: int, problem: DualProblem, coef: Floats, classes: tuple[Any, Any] | None
) -> Reading:
    own, tol = coef[problem.rows], float(model.tol)
    stray = float(np.abs(np.delete(coef, problem.rows)).max(initial=0.0))
    unit, beta = problem.model_unit(own), problem.variables(own)
    for bound in (problem.lower, problem.upper):
        beta = np.where(np.isfinite(bound) & (np.abs(beta - bound) <= AT_BOUND_WITHIN * np.abs(bound)), bound, beta)
    scored = _score(model, data, decision, problem, coef)
    scores, intercept = unit * scored.scores, float(model.intercept_[decision]) + scored.shift
    residual = problem.residuals(scores)
    offsets = problem.model_offsets(beta, residual, intercept, unit)

    description = f"{_NAMES[str(family(model))]} with {describe(data.kernel)}"
    spec = CertificateSpec(description, tol, _is_concave(data, problem, beta, scores), classes)
    certificate = compute_certificate(problem, beta, scores, offsets, spec)
    if scored.planes is not None:
        w, summed = (unit * plane for plane in scored.planes)
        certificate = for_own_weights(certificate, problem, w, summed, scored.mismatch, spec.otherwise)
    if stray:
        certificate = replace(
            certificate, status=Status.INFEASIBLE, kkt_violation=max(certificate.kkt_violation, stray)
        )

    signs = np.where(problem.upper > 0, 1.0, -1.0)
    shortfall = signs * (residual - np.repeat(offsets, np.diff(problem.group_bounds))) / unit
    kkt = _conditions(problem, beta, shortfall, unit, stray, scored.mismatch, tol)
    standing, epsilon = scored.scores + intercept, None
    if is_regression(model):
        epsilon = float(model.epsilon) if len(offsets) == 1 else max(0.0, 0.5 * float(offsets[0] - offsets[1]))
        standing = data.y[problem.rows] - standing
        slack = np.abs(standing) - epsilon
    else:
        standing[problem.position] *= signs
        slack = (0.0 if is_one_class(model) else 1.0) - standing
    limits = np.empty(len(own))
    limits[problem.position] = problem.upper - problem.lower
    is_bound = np.abs(own) * unit >= limits * (1 - AT_BOUND_WITHIN)
    squared_norm = float(own @ scored.scores if scored.planes is None else scored.planes[0] @ scored.planes[0])
    return Reading(certificate, kkt, problem.rows, np.abs(own), is_bound, standing, slack, squared_norm, epsilon)


def _score(model: Any, data: TrainingData, decision: int, problem: DualProblem, coef: Floats) -> _Scored:
    if type(data.kernel) is not Linear:
        return _Scored(kernel_scores(data.kernel, data.X, problem.rows, coef))
    features = Features.centred(data.X.__getitem__, problem.rows)
    # The centre drops out only if the coefficients sum to zero.
    if is_one_class(model) or abs(coef.sum()) > FEASIBLE_WITHIN * np.abs(coef).sum():
        features = replace(features, centre=np.zeros(data.X.shape[1]))
    summed = features.pull(coef)
    if not is_ours(model):
        return _Scored(features.scores(problem.rows, summed), float(features.centre @ summed))
    w = model._decision.weights[decision]
    mismatch = float(np.abs(features.scores(problem.rows, w - summed)).max())
    return _Scored(features.scores(problem.rows, w), float(features.centre @ w), (w, summed), mismatch)


def _is_concave(data: TrainingData, problem: DualProblem, beta: Floats, scores: Floats) -> bool:
    """Whether the kernel is known to be indefinite, or is plainly so on a sample of the support vectors."""
    if is_builtin(data.kernel):
        return is_indefinite(data.kernel)
    sample = curvature_sample(problem, beta)
    block = kernel_values(data.kernel, data.X, sample, sample)
    return has_negative_norm(problem, beta, scores) or has_negative_curvature(block)


def _conditions(
    problem: DualProblem, beta: Floats, shortfall: Floats, unit: float, stray: float, mismatch: float, tol: float
) -> Conditions:
    surplus = max(abs(float((beta[group] - problem.start[group]).sum())) for group in problem.groups) / unit
    outside = float(np.maximum(problem.lower - beta, beta - problem.upper).max(initial=0.0)) / unit
    # Slack is allowed only at the limit; a multiplier only on a row that does not clear the margin.
    short = float(shortfall[~(np.abs(beta) >= problem.upper - problem.lower)].max(initial=0.0))
    clear = float((-shortfall[beta != 0]).max(initial=0.0))
    rounding = FEASIBLE_WITHIN * float(np.abs(beta).sum()) / unit
    holds = (surplus <= rounding and mismatch <= tol, short <= tol, outside <= rounding and not stray, clear <= tol)
    failed = tuple(name for name, is_met in zip(NAMES, holds, strict=True) if not is_met)
    return Conditions(max(surplus, mismatch), short, max(outside, stray), clear, failed)

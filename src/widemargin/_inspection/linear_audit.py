"""Audit a fitted linear or low-rank SVM: rebuild its problems, and test its weights and multipliers on them.

A linear model is optimal when its duality gap is small, though single rows may miss their conditions by more than
tol. The gap is a sum of one part for each KKT condition, so a condition *fails* when the gap is too wide and that
condition's part is at least a third of what is allowed.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import pdist

from .._core.arrays import Floats, Indices, to_dense
from .._core.certificate import FEASIBLE_WITHIN, Certificate, CertificateSpec, Status
from .._linear_svm.certificate import certify_l1, certify_linear
from .._linear_svm.crammer_singer.problem import CrammerSingerProblem, certify_crammer_singer
from .._linear_svm.problem import LinearProblem, Objective, RegressionTask, Task, one_against_rest
from ..qp._conditions import Conditions
from .audit import AT_BOUND_WITHIN, AuditData, Features, ProblemAudit, check_excluded_rows, kernel_values
from .families import LOW_RANK_SVMS, family, has_l1_penalty, has_squared_loss, is_crammer_singer, is_ours, is_regression


def _features_and_weights(model: Any, data: AuditData) -> tuple[Features, Floats]:
    """A low-rank model is linear in features that are recomputed from its landmarks by the kernel's definition."""
    if family(model) not in LOW_RANK_SVMS:
        return Features.centred(data.X, data.rows), np.atleast_2d(np.asarray(to_dense(model.coef_), np.float64))
    landmarks = model.landmarks_
    factor = np.linalg.cholesky(kernel_values(data.kernel, data.X, landmarks, landmarks))

    def block(rows: Indices) -> Floats:
        return solve_triangular(factor, kernel_values(data.kernel, data.X, rows, landmarks).T, lower=True).T

    return Features(block, np.zeros(len(landmarks))), model.landmark_coef_ @ factor


def audit_linear_svm(model: Any, data: AuditData) -> Iterator[ProblemAudit]:
    features, w = _features_and_weights(model, data)
    b, spec = np.zeros(len(w)) + model.intercept_, _spec(model)
    if is_crammer_singer(model):
        yield _audit_crammer_singer(model, data, features, w, b, spec)
        return
    for decision, task in enumerate(_tasks(model, data)):
        rows = data.rows[task.problem(data.y[data.rows], data.weights[data.rows]).penalties > 0]
        problem, hyperplane = task.problem(data.y[rows], data.weights[rows]), (w[decision], float(b[decision]))
        if is_ours(model):
            coef = data.by_row(np.atleast_2d(model.dual_coef_)[decision])
        else:
            # At the optimum of a squared loss, each multiplier is in proportion to its row's slack.
            slack = np.maximum(problem.shortfalls(_scores(features, rows, *hyperplane)), 0.0)
            coef = np.zeros(len(data.y))
            coef[rows] = problem.coefficients(slack / problem.diag)
        own_spec = replace(spec, classes=task.classes)
        yield _audit_problem(features, problem, rows, hyperplane, coef, has_l1_penalty(model), own_spec)


def _spec(model: Any) -> CertificateSpec:
    name = type(model).__name__
    if is_ours(model):
        return CertificateSpec(model.certificate_.problem, float(model.tol), False)
    if not has_squared_loss(model):
        cause = "multi_class='crammer_singer'" if is_crammer_singer(model) else f"loss={model.loss!r}"
        raise TypeError(
            f"scikit-learn's {name} keeps no multipliers, and with {cause} they do not follow from its residuals, "
            f"so it cannot be audited. Use a squared loss, or fit widemargin's {name}."
        )
    return CertificateSpec(f"scikit-learn's {name}, with multipliers made from its residuals", float(model.tol), False)


def _reach(model: Any) -> float:
    if family(model) in LOW_RANK_SVMS:
        return np.inf
    if not model.fit_intercept:
        return 0.0
    return float(model.intercept_scaling) ** 2 if getattr(model, "penalize_intercept", True) else np.inf


def _tasks(model: Any, data: AuditData) -> list[Task]:
    objective = Objective(float(model.C), "squared" if has_squared_loss(model) else "linear", _reach(model))
    if is_regression(model):
        return [RegressionTask(objective, float(model.epsilon))]
    return [*one_against_rest(objective, model.classes_, data.class_factors, family(model) in LOW_RANK_SVMS)]


def _audit_crammer_singer(
    model: Any, data: AuditData, features: Features, w: Floats, b: Floats, spec: CertificateSpec
) -> ProblemAudit:
    """w is [class, feature]. A row's margin is its own class's score less the best other one."""
    coef = np.array([data.by_row(line) for line in model.dual_coef_])
    if len(w) == 1:
        # Two classes are stored as the difference of their weights, which are opposites.
        w, b, coef = (np.concatenate([-part, part]) / 2 for part in (w, b, coef))
        spec = replace(spec, classes=tuple(model.classes_.tolist()))
    penalties = float(model.C) * data.weights * data.class_factors[data.y]
    rows = np.flatnonzero(penalties)
    problem = CrammerSingerProblem(data.y[rows], len(w), penalties[rows], _reach(model))
    coef, beta = coef.T, coef.T[rows]
    scores, dual_w = _scores(features, rows, w.T, b), _dual_weights(features, coef, problem.bias_squared).T
    certificate = certify_crammer_singer(problem, w, b, scores, beta, dual_w, spec)

    shares, shortfalls = problem.alphas(beta) - problem.lower, problem.shortfalls(scores)
    behind, is_bound = shortfalls.max(axis=1)[:, None] - shortfalls, shares[problem.own] <= AT_BOUND_WITHIN
    costs = problem.penalties[:, None] * shares * behind
    primal_violation, own_cost = float(behind[problem.own][~is_bound].max(initial=0.0)), float(costs[problem.own].sum())
    behind[problem.own], shortfalls[problem.own] = 0.0, -np.inf
    violations = (
        _stationarity_violation(w, b, dual_w, beta.sum(axis=0), problem.bias_squared, False),
        primal_violation,
        max(0.0, float((-shares * problem.penalties[:, None]).max()), float(np.abs(beta.sum(axis=1)).max())),
        float(behind[shares > 0].max(initial=0.0)),
    )
    verdict = _conditions(certificate, violations, (own_cost, float(costs.sum()) - own_cost), coef, rows)
    slack, steepest = shortfalls.max(axis=1), float(pdist(w, "sqeuclidean").max())
    return ProblemAudit(*verdict, rows, np.abs(beta[problem.own]), is_bound, 1 - slack, slack, steepest)


def _audit_problem(
    features: Features,
    problem: LinearProblem,
    rows: Indices,
    hyperplane: tuple[Floats, float],
    coef: Floats,
    is_l1: bool,
    spec: CertificateSpec,
) -> ProblemAudit:
    """`coef` is the dual point, with an entry for every training row, and `rows` are those of the problem."""
    (w, b), beta = hyperplane, coef[rows]
    scores, dual_w = _scores(features, rows, w, b), _dual_weights(features, coef, problem.bias_squared)
    certificate = (certify_l1 if is_l1 else certify_linear)(problem, w, b, scores, beta, dual_w, spec)

    shares, shortfalls = problem.alphas(beta), problem.shortfalls(scores)
    is_bound = shares >= problem.upper * (1 - AT_BOUND_WITHIN)
    slopes = shortfalls - problem.diag * shares
    losses = np.maximum(shortfalls, 0.0) ** (2 if problem.loss == "squared" else 1)
    costs = problem.penalties * (losses - shares * (shortfalls - 0.5 * problem.diag * shares))
    violations = (
        _stationarity_violation(w, b, dual_w, beta.sum(), problem.bias_squared, is_l1),
        float(slopes[~is_bound].max(initial=0.0)),
        float(np.abs(beta - problem.coefficients(np.minimum(shares, problem.upper))).max()),
        float((-slopes[shares > 0]).max(initial=0.0)),
    )
    parts = float(costs[slopes > 0].sum()), float(costs[slopes <= 0].sum())
    verdict = _conditions(certificate, violations, parts, coef, rows)
    if len(problem.signs) == 1:
        measure, epsilon = problem.signs[0] * scores, None
    else:
        measure, epsilon = problem.targets.mean(axis=0) - scores, 0.5 * float(np.ptp(problem.targets[:, 0]))
    slack = shortfalls.max(axis=0)
    return ProblemAudit(*verdict, rows, np.abs(beta), is_bound.max(axis=0), measure, slack, float(w @ w), epsilon)


def _scores(features: Features, rows: Indices, w: Floats, b: Floats | float) -> Floats:
    return features.scores(rows, w) + (b + features.centre @ w)


def _dual_weights(features: Features, coef: Floats, reach: float) -> Floats:
    """X' coef, the w that the multipliers imply. With a free intercept they sum to zero, so the centre drops out."""
    dual_w = features.weighted_sum(coef)
    return dual_w + np.multiply.outer(features.centre, coef.sum(axis=0)) if reach < np.inf else dual_w


def _stationarity_violation(
    w: Floats, b: Floats | float, dual_w: Floats, total: Floats, reach: float, is_l1: bool
) -> float:
    """How far the penalty's gradient is from `dual_w`. A penalised intercept is one more weight."""
    if 0 < reach < np.inf:
        w, dual_w = np.append(w, b / reach**0.5), np.append(dual_w, total * reach**0.5)
    misses = np.where(w == 0, np.abs(dual_w) - 1, np.abs(dual_w - np.sign(w))) if is_l1 else np.abs(w - dual_w)
    on_intercept = total if reach == np.inf else 0.0 if reach else b
    return float(np.append(misses, np.abs(on_intercept)).max(initial=0.0))


def _conditions(
    certificate: Certificate, violations: tuple[float, ...], parts: tuple[float, float], coef: Floats, rows: Indices
) -> tuple[Certificate, Conditions]:
    """`parts` are what primal feasibility and complementary slackness add to the gap. Stationarity adds the rest."""
    stationarity, primal, past_bounds, slackness = violations
    certificate, excluded = check_excluded_rows(certificate, coef, rows)
    allowed = np.inf if certificate.optimal else certificate.tol * certificate.primal / 3
    is_in_bounds = past_bounds <= FEASIBLE_WITHIN * float(np.abs(coef).sum()) and not excluded
    breaks_equality = certificate.status == Status.INFEASIBLE and is_in_bounds
    is_stationary = certificate.gap - sum(parts) <= allowed and not breaks_equality
    holds = (is_stationary, parts[0] <= allowed, is_in_bounds, parts[1] <= allowed)
    return certificate, Conditions.of((stationarity, primal, max(past_bounds, excluded), slackness), holds)

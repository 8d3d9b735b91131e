"""Read a fitted linear or low-rank SVM back into its problems, planes and dual point."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import pdist

from .._core.arrays import Floats, Indices, to_dense
from .._core.certificate import FEASIBLE_WITHIN, Certificate, CertificateSpec, Status
from .._linear_svm.certificate import judge_l1, judge_linear
from .._linear_svm.crammer_singer.problem import CrammerSingerProblem, judge_crammer_singer
from .._linear_svm.problem import LinearProblem, Objective, Regression, Task, one_against_rest
from ..qp._conditions import NAMES, Conditions
from .audit import AT_BOUND_WITHIN, Features, Reading, TrainingData, kernel_values
from .families import LOW_RANK_SVMS, family, has_l1_penalty, has_squared_loss, is_crammer_singer, is_ours, is_regression


def read_low_rank(model: Any, data: TrainingData) -> Iterator[Reading]:
    """As a linear model, on features made anew from the landmarks by the kernel's plain definition."""
    landmarks = model.landmarks_
    factor = np.linalg.cholesky(kernel_values(data.kernel, data.X, landmarks, landmarks))

    def block(rows: Indices) -> Floats:
        return solve_triangular(factor, kernel_values(data.kernel, data.X, rows, landmarks).T, lower=True).T

    return _read_planes(model, data, Features(block, np.zeros(len(landmarks))), model.landmark_coef_ @ factor)


def read_linear_svm(model: Any, data: TrainingData, features: Features) -> Iterator[Reading]:
    return _read_planes(model, data, features, np.atleast_2d(np.asarray(to_dense(model.coef_), np.float64)))


def _read_planes(model: Any, data: TrainingData, features: Features, w: Floats) -> Iterator[Reading]:
    b, spec = np.zeros(len(w)) + model.intercept_, _spec(model)
    if is_crammer_singer(model):
        yield _read_jointly(model, data, features, w, b, spec)
        return
    for decision, task in enumerate(_tasks(model, data)):
        rows = data.rows[task.problem(data.y[data.rows], data.weights[data.rows]).penalties > 0]
        problem, plane = task.problem(data.y[rows], data.weights[rows]), (w[decision], float(b[decision]))
        if is_ours(model):
            coef = data.by_row(np.atleast_2d(model.dual_coef_)[decision])
        else:
            # At the optimum of a squared loss, each multiplier is in proportion to its row's slack.
            slack, coef = (
                np.maximum(problem.shortfalls(plane_scores(features, rows, *plane)), 0.0),
                np.zeros(len(data.y)),
            )
            coef[rows] = problem.coefficients(slack / problem.softness)
        own_spec = replace(spec, classes=task.classes)
        yield read_plane(features, problem, rows, plane, coef, has_l1_penalty(model), own_spec)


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


def _tasks(model: Any, data: TrainingData) -> list[Task]:
    objective = Objective(float(model.C), "squared" if has_squared_loss(model) else "linear", _reach(model))
    if is_regression(model):
        return [Regression(objective, float(model.epsilon))]
    return [*one_against_rest(objective, model.classes_, data.class_factors, family(model) in LOW_RANK_SVMS)]


def _read_jointly(
    model: Any, data: TrainingData, features: Features, w: Floats, b: Floats, spec: CertificateSpec
) -> Reading:
    coef = np.array([data.by_row(line) for line in model.dual_coef_])
    if len(w) == 1:
        # Two classes are stored as the difference of their planes, which are opposites.
        w, b, coef = (np.concatenate([-part, part]) / 2 for part in (w, b, coef))
        spec = replace(spec, classes=tuple(model.classes_.tolist()))
    penalties = float(model.C) * data.weights * data.class_factors[data.y]
    rows = np.flatnonzero(penalties)
    problem = CrammerSingerProblem(data.y[rows], len(w), penalties[rows], _reach(model))
    return read_crammer_singer(features, problem, rows, (w, b), coef.T, spec)


def read_plane(
    features: Features,
    problem: LinearProblem,
    rows: Indices,
    plane: tuple[Floats, float],
    coef: Floats,
    is_l1: bool,
    spec: CertificateSpec,
) -> Reading:
    """`coef` is the dual point, with an entry for every training row, and `rows` are those of the problem."""
    (w, b), beta = plane, coef[rows]
    scores, pull = plane_scores(features, rows, w, b), _pull(features, coef, problem.reach)
    certificate = (judge_l1 if is_l1 else judge_linear)(problem, w, b, scores, beta, pull, spec)

    shares, shortfalls = problem.shares(beta), problem.shortfalls(scores)
    is_bound = shares >= problem.cap * (1 - AT_BOUND_WITHIN)
    slopes = shortfalls - problem.softness * shares
    losses = np.maximum(shortfalls, 0.0) ** (2 if problem.loss == "squared" else 1)
    costs = problem.penalties * (losses - shares * (shortfalls - 0.5 * problem.softness * shares))
    violations = (
        _unbalance(w, b, pull, beta.sum(), problem.reach, is_l1),
        float(slopes[~is_bound].max(initial=0.0)),
        float(np.abs(beta - problem.coefficients(np.minimum(shares, problem.cap))).max()),
        float((-slopes[shares > 0]).max(initial=0.0)),
    )
    parts = float(costs[slopes > 0].sum()), float(costs[slopes <= 0].sum())
    verdict = _verdict(certificate, violations, parts, coef, rows)
    if len(problem.signs) == 1:
        standing, epsilon = problem.signs[0] * scores, None
    else:
        standing, epsilon = problem.targets.mean(axis=0) - scores, 0.5 * float(np.ptp(problem.targets[:, 0]))
    slack = shortfalls.max(axis=0)
    return Reading(*verdict, rows, np.abs(beta), is_bound.max(axis=0), standing, slack, float(w @ w), epsilon)


def read_crammer_singer(
    features: Features,
    problem: CrammerSingerProblem,
    rows: Indices,
    planes: tuple[Floats, Floats],
    coef: Floats,
    spec: CertificateSpec,
) -> Reading:
    """The planes' w is [class, feature], and `coef` is [row, class]. A row's margin is its lead over the next class."""
    (w, b), beta = planes, coef[rows]
    scores, pull = plane_scores(features, rows, w.T, b), _pull(features, coef, problem.reach).T
    certificate = judge_crammer_singer(problem, w, b, scores, beta, pull, spec)

    shares, shortfalls = problem.transfers(beta) - problem.floors, problem.shortfalls(scores)
    behind, is_bound = shortfalls.max(axis=1)[:, None] - shortfalls, shares[problem.own] <= AT_BOUND_WITHIN
    costs = problem.penalties[:, None] * shares * behind
    short, own_cost = float(behind[problem.own][~is_bound].max(initial=0.0)), float(costs[problem.own].sum())
    behind[problem.own], shortfalls[problem.own] = 0.0, -np.inf
    violations = (
        _unbalance(w, b, pull, beta.sum(axis=0), problem.reach, False),
        short,
        max(0.0, float((-shares * problem.penalties[:, None]).max()), float(np.abs(beta.sum(axis=1)).max())),
        float(behind[shares > 0].max(initial=0.0)),
    )
    verdict = _verdict(certificate, violations, (own_cost, float(costs.sum()) - own_cost), coef, rows)
    slack, steepest = shortfalls.max(axis=1), float(pdist(w, "sqeuclidean").max())
    return Reading(*verdict, rows, np.abs(beta[problem.own]), is_bound, 1 - slack, slack, steepest)


def plane_scores(features: Features, rows: Indices, w: Floats, b: Floats | float) -> Floats:
    return features.scores(rows, w) + (b + features.centre @ w)


def _pull(features: Features, coef: Floats, reach: float) -> Floats:
    """X' coef. With a free intercept the coefficients sum to zero, and the centre drops out."""
    pull = features.pull(coef)
    return pull + np.multiply.outer(features.centre, coef.sum(axis=0)) if reach < np.inf else pull


def _unbalance(w: Floats, b: Floats | float, pull: Floats, total: Floats, reach: float, is_l1: bool) -> float:
    """How far the penalty's gradient is from the multipliers' pull. A penalised intercept is one more weight."""
    if 0 < reach < np.inf:
        w, pull = np.append(w, b / reach**0.5), np.append(pull, total * reach**0.5)
    misses = np.where(w == 0, np.abs(pull) - 1, np.abs(pull - np.sign(w))) if is_l1 else np.abs(w - pull)
    on_intercept = total if reach == np.inf else 0.0 if reach else b
    return float(np.append(misses, np.abs(on_intercept)).max(initial=0.0))


def _verdict(
    certificate: Certificate, violations: tuple[float, ...], parts: tuple[float, float], coef: Floats, rows: Indices
) -> tuple[Certificate, Conditions]:
    """`parts` are what primal feasibility and complementary slackness add to the gap. Stationarity adds the rest."""
    stationarity, short, outside, clear = violations
    stray = float(np.abs(np.delete(coef, rows, axis=0)).max(initial=0.0))
    if stray:
        certificate = replace(
            certificate, status=Status.INFEASIBLE, kkt_violation=max(certificate.kkt_violation, stray)
        )
    allowed = np.inf if certificate.optimal else certificate.tol * certificate.primal / 3
    is_inside = outside <= FEASIBLE_WITHIN * float(np.abs(coef).sum()) and not stray
    is_balanced = certificate.gap - sum(parts) <= allowed and not (certificate.status == "infeasible" and is_inside)
    holds = (is_balanced, parts[0] <= allowed, is_inside, parts[1] <= allowed)
    failed = tuple(name for name, is_met in zip(NAMES, holds, strict=True) if not is_met)
    return certificate, Conditions(stationarity, short, max(outside, stray), clear, failed)

"""Read a fitted linear or low-rank SVM back into its problems, planes and dual point."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from .._core.arrays import Floats, Indices, to_dense
from .._core.certificate import CertificateSpec
from .._linear_svm.crammer_singer.problem import CrammerSingerProblem
from .._linear_svm.problem import Objective, Regression, Task, one_against_rest
from .families import LOW_RANK_SVMS, family, has_l1_penalty, has_squared_loss, is_crammer_singer, is_ours, is_regression
from .linear_readings import plane_scores, read_crammer_singer, read_plane
from .plain import Features, kernel_values
from .reading import Reading
from .training_data import TrainingData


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

"""The certificate of a point of the dual in `_kernel_svm.problems`, given its scores and offsets."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core.arrays import EPSILON, Floats, Indices
from .._core.certificate import FEASIBLE_WITHIN, Certificate, CertificateSpec, Status
from .problems import DualProblem

_SAMPLE_ROWS = 128


class _Measures(NamedTuple):
    """Of one group, or of several together."""

    violation: float  # negative if the offset has room on both sides; NaN if a residual is not finite
    missed: float  # by how much the constraints are
    drift: float  # what that does to the primal objective
    size: float
    linear: float
    squared_norm: float


def _measure(problem: DualProblem, beta: Floats, scores: Floats, offsets: Floats) -> tuple[list[_Measures], Floats]:
    """Each group's measures, and each variable's residual less its offset."""
    own_scores, starts = scores[problem.position], problem.group_bounds[:-1]
    residual = problem.target - own_scores
    excess = residual - offsets.repeat(problem.group_bounds[1:] - starts)
    terms = (beta - problem.start, np.abs(beta), problem.target * beta, beta * own_scores)
    measures = []
    for offset, (floor, ceiling), outside, is_finite, (surplus, *sums) in zip(
        offsets.tolist(),
        problem.offset_limits(beta, residual),
        np.maximum.reduceat(np.maximum(problem.lower - beta, beta - problem.upper), starts).tolist(),
        np.logical_and.reduceat(np.isfinite(excess), starts).tolist(),
        np.add.reduceat(terms, starts, axis=1).T.tolist(),
        strict=True,
    ):
        violation = max(floor - ceiling, min(floor, ceiling) - offset, offset - max(floor, ceiling))
        missed = max(outside, abs(surplus))
        measures.append(_Measures(violation if is_finite else np.nan, missed, offset * surplus, *sums))
    return measures, excess


def compute_certificate(
    problem: DualProblem, beta: Floats, scores: Floats, offsets: Floats, spec: CertificateSpec
) -> Certificate:
    measures, excess = _measure(problem, beta, scores, offsets)
    violations_at_middle, misses, *others = zip(*measures, strict=True)
    unit = problem.unit(offsets)
    violation = max(violations_at_middle) / unit if unit > 0 else np.inf
    whole = _Measures(np.nan if math.isnan(sum(violations_at_middle)) else violation, max(misses), *map(sum, others))
    dual = whole.linear - 0.5 * whole.squared_norm
    primal = primal_objective(dual, problem.target, beta, problem.lower, problem.upper, excess)
    return _certificate_from(whole, primal, dual, spec)


def compute_group_certificates(
    problem: DualProblem, beta: Floats, scores: Floats, offsets: Floats, specs: list[CertificateSpec]
) -> list[Certificate]:
    """Certify each group as a problem of its own, with finite bounds and a unit of 1."""
    measures, excess = _measure(problem, beta, scores, offsets)
    gaps = np.add.reduceat(_gap_terms(beta, problem.lower, problem.upper, excess), problem.group_bounds[:-1]).tolist()
    duals = [own.linear - 0.5 * own.squared_norm for own in measures]
    return [
        _certificate_from(own, dual + gap, dual, spec)
        for own, dual, gap, spec in zip(measures, duals, gaps, specs, strict=True)
    ]


def _certificate_from(measures: _Measures, primal: float, dual: float, spec: CertificateSpec) -> Certificate:
    violation = max(0.0, measures.violation)
    if math.isnan(measures.violation):
        status, violation = spec.otherwise, np.inf
    elif measures.missed > FEASIBLE_WITHIN * measures.size:
        status, violation, primal = Status.INFEASIBLE, max(violation, measures.missed), primal - measures.drift
    elif not measures.violation + spec.rounding <= spec.tol:
        status = spec.otherwise
    else:
        status = Status.STATIONARY if spec.is_indefinite else Status.OPTIMAL
    return Certificate(status, primal, dual, violation, spec.tol, spec.problem, spec.classes)


def rounding_noise(coef: Floats, lengths: Floats, epsilon: float, starts: Indices, target: float = 1.0) -> Floats:
    """The typical rounding error of a freshly computed KKT gap, for the problems whose rows begin at `starts`.

    `target` is the size of the largest target, from which a score is subtracted.
    """
    norms = np.sqrt(np.add.reduceat(np.square(coef * lengths), starts))
    return 2 * epsilon * (np.maximum.reduceat(lengths, starts) * norms + max(target, 1.0))


def summing_noise(coef: Floats, lengths: Floats, starts: Indices) -> Floats:
    """What plain sums may add to that, if terms of one sign come together and pile up before they cancel."""
    partial_sums, counts = np.add.reduceat((np.abs(coef) * lengths, coef != 0), starts, axis=1)
    return EPSILON * np.maximum.reduceat(lengths, starts) * partial_sums * np.sqrt(counts)


def widest_passing_gap(noise: float, tol: float) -> float:
    """Just inside `tol`, so that any float64 recomputation agrees."""
    return 0.9998 * tol - 2 * noise


def for_own_weights(
    certificate: Certificate, problem: DualProblem, w: Floats, summed: Floats, mismatch: float, otherwise: Status
) -> Certificate:
    """Mend the certificate of a linear kernel whose scores came from `w`, and not from `summed`, which is X' beta.

    It took w . summed for |w|^2. The primal needs the model's own norm, and the dual that of the multipliers.
    That the two agree is itself a KKT condition, and `mismatch` is the most by which their scores differ.
    """
    primal = certificate.primal + 0.5 * float(w @ (w - summed))
    if not problem.is_boxed and certificate.classes:
        primal = certificate.primal * float(w @ w) / float(w @ summed) if w @ summed > 0 else np.inf
    return replace(
        certificate,
        status=otherwise if certificate.optimal and not mismatch <= certificate.tol else certificate.status,
        primal=primal,
        dual=certificate.dual + 0.5 * float(summed @ (w - summed)),
        kkt_violation=max(certificate.kkt_violation, mismatch),
    )


def primal_objective(dual: float, target: Floats, beta: Floats, lower: Floats, upper: Floats, excess: Floats) -> float:
    """The primal objective, from the dual one and each variable's residual less its offset.

    The duality gap is a sum of one term per variable, none negative, and zero where the variable's
    KKT condition holds. So rows that are clear of the margin add no error, however imprecise their scores.
    """
    if np.isfinite(upper - lower).all():
        return dual + float(_gap_terms(beta, lower, upper, excess).sum())
    if (np.where(upper > 0, target, -target) != 1).any():
        # No scaling puts a model inside a hard tube, so a row outside pays the largest multiplier as its C.
        cap = float(np.abs(beta).max())
        return dual + float(_gap_terms(beta, np.maximum(lower, -cap), np.minimum(upper, cap), excess).sum())
    # A hard margin has no loss: scale the model until its worst row lies on the margin.
    worst_margin = float((1 - target * excess).min())
    half_squared_norm = float((target * beta).sum()) - dual
    return max(dual, half_squared_norm / worst_margin**2) if worst_margin > 0 else np.inf


def _gap_terms(beta: Floats, lower: Floats, upper: Floats, excess: Floats) -> Floats:
    return (np.where(excess > 0, upper, lower) - beta) * excess


def curvature_sample(problem: DualProblem, beta: Floats) -> Indices:
    """A spread of the support vectors' rows, on which to test a user's kernel."""
    rows = problem.rows[np.unique(problem.position[beta != 0])] if beta.any() else problem.rows
    return rows[:: 1 + len(rows) // _SAMPLE_ROWS]


def has_negative_norm(problem: DualProblem, beta: Floats, scores: Floats) -> bool:
    """Whether beta' K beta is clearly below zero, which shows a user's kernel to be indefinite."""
    products = beta * scores[problem.position]
    return bool(products.sum() < -1e-6 * (np.abs(products).sum() + np.abs(beta).sum()))


def has_negative_curvature(block: Floats) -> bool:
    """Whether a square block of kernel values is asymmetric, or indefinite along the equality constraint.

    The allowance is wide enough for a kernel that was computed in float32.
    """
    allowance = 1e-6 * float(np.abs(block).max())
    if np.abs(block - block.T).max() > 10 * allowance:
        return True
    centred = block - block.mean(axis=0) - block.mean(axis=1)[:, None] + block.mean()
    return bool(np.linalg.eigvalsh(centred)[0] < -allowance * len(block))

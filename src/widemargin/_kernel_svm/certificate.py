"""The certificates of a batch of duals at a point, given its scores and offsets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from .._core.arrays import EPSILON, Floats, Indices, Mask
from .._core.certificate import FEASIBLE_WITHIN, STATUSES, Certificate, Status
from .problems import DualProblem

_SAMPLE_ROWS = 128
_OPTIMAL, _STATIONARY = Status.OPTIMAL.code, Status.STATIONARY.code


# From a problem's number in its batch to its two classes, or None if it has none.
Names = Callable[[int], tuple[Any, ...] | None]


@dataclass(frozen=True)
class Certificates:
    """The certificates of a batch's problems, as arrays."""

    statuses: Indices  # as codes
    primal: Floats
    dual: Floats
    violations: Floats
    tol: float
    problem: str
    names: Names  # each problem's classes

    def __getitem__(self, k: int) -> Certificate:
        figures = (float(self.primal[k]), float(self.dual[k]), float(self.violations[k]))
        return Certificate(STATUSES[self.statuses[k]], *figures, self.tol, self.problem, self.names(k))

    def __setitem__(self, k: int, own: Certificate) -> None:
        self.statuses[k], self.violations[k] = own.status.code, own.kkt_violation
        self.primal[k], self.dual[k] = own.primal, own.dual

    def for_whole_model(self) -> Certificate:
        """What `combine` makes of these certificates, save that each pair's own is built only when it is read."""
        if len(self.statuses) == 1:
            return self[0]
        figures = (float(self.primal.sum()), float(self.dual.sum()), float(self.violations.max()))
        return Certificate(STATUSES[self.statuses.max()], *figures, self.tol, self.problem, None, self._each)

    def _each(self) -> tuple[Certificate, ...]:
        return tuple(self[k] for k in range(len(self.statuses)))


@dataclass(frozen=True)
class BatchCertificateSpec:
    """A `CertificateSpec` for a batch. Where it takes an array, that has an entry for each problem."""

    problem: str
    tol: float
    is_indefinite: Mask | bool
    names: Names
    otherwise: Indices | int = Status.NOT_OPTIMAL.code
    rounding: Floats | float = 0.0


def compute_certificates(
    problem: DualProblem, beta: Floats, scores: Floats, offsets: Floats, spec: BatchCertificateSpec
) -> Certificates:
    """Call it with NumPy's warnings of overflow and invalid values off."""
    bounds, units = problem.variable_bounds, problem.units(offsets)
    starts, residual = bounds[:-1], problem.residuals(scores)
    excess, (floors, ceilings) = residual - offsets.repeat(problem.group_sizes), problem.offset_limits(beta, residual)

    def worst(by_group: Floats) -> Floats:
        return by_group if problem.groups_each == 1 else by_group.reshape(problem.count, -1).max(axis=1)

    # A violation is negative where the offset has room on both sides, and that room counts against the rounding.
    beyond = np.maximum(np.minimum(floors, ceilings) - offsets, offsets - np.maximum(floors, ceilings))
    violations = worst(np.maximum(floors - ceilings, beyond))
    if problem.groups_each > 1:
        violations = np.divide(violations, units, out=np.full(len(units), np.inf), where=units > 0)
    is_finite = np.isfinite(np.add.reduceat(excess, starts))
    violations[~is_finite] = np.inf
    holds = violations + spec.rounding <= spec.tol
    statuses = np.where(holds, np.where(spec.is_indefinite, _STATIONARY, _OPTIMAL), spec.otherwise)
    violations = np.maximum(violations, 0.0)

    dual = np.add.reduceat(beta * (problem.target - 0.5 * scores[problem.position]), starts)
    primal = _primal_objectives(dual, problem.target, beta, problem.lower, problem.upper, excess, bounds)
    surplus = np.add.reduceat(beta - problem.start, problem.group_bounds[:-1])
    outside = np.maximum.reduceat(np.maximum(problem.lower - beta, beta - problem.upper), starts)
    missed = np.maximum(outside, worst(np.abs(surplus)))
    if (is_infeasible := is_finite & (missed > FEASIBLE_WITHIN * np.add.reduceat(np.abs(beta), starts))).any():
        statuses[is_infeasible] = Status.INFEASIBLE.code
        violations[is_infeasible] = np.maximum(violations, missed)[is_infeasible]
        primal[is_infeasible] -= (offsets * surplus).reshape(problem.count, -1).sum(axis=1)[is_infeasible]
    return Certificates(statuses, primal, dual, violations, spec.tol, spec.problem, spec.names)


def rounding_noise(coef: Floats, lengths: Floats, epsilon: float, target: float) -> float:
    """The typical rounding error of a freshly computed KKT gap.

    `target` is the size of the largest target, from which a score is subtracted.
    """
    return 2 * epsilon * float(lengths.max() * np.sqrt(np.square(coef * lengths).sum()) + max(target, 1.0))


def summing_noise(coef: Floats, lengths: Floats) -> float:
    """What plain sums may add to that, if terms of one sign come together and grow before they cancel."""
    return EPSILON * float(lengths.max() * (np.abs(coef) * lengths).sum() * np.sqrt(np.count_nonzero(coef)))


def for_own_weights(
    certificate: Certificate, problem: DualProblem, w: Floats, summed: Floats, mismatch: float, otherwise: Status
) -> Certificate:
    """Correct the certificate of a linear kernel whose scores came from `w`, and not from `summed`, which is X' beta.

    It used w . summed as |w|^2, but the primal needs the model's own norm, and the dual that of the multipliers.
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


def running_objectives(
    dual: float, target: Floats, beta: Floats, lower: Floats, upper: Floats, excess: Floats
) -> tuple[float, float]:
    """The primal and the dual objective of one problem that is being solved."""
    return float(
        _primal_objectives(np.array([dual]), target, beta, lower, upper, excess, np.array([0, len(beta)]))[0]
    ), dual


def _primal_objectives(
    dual: Floats, target: Floats, beta: Floats, lower: Floats, upper: Floats, excess: Floats, bounds: Indices
) -> Floats:
    """The primal objectives, from the dual ones and each variable's residual less its offset.

    The duality gap is a sum of one term per variable, none negative, and zero where the variable's
    KKT condition holds. So rows that are clear of the margin add no error, however imprecise their scores.
    """
    starts = bounds[:-1]
    if not np.isfinite(upper - lower).all():
        if (np.where(upper > 0, target, -target) == 1).all():
            # A hard margin has no loss: scale the model until its worst row lies on the margin.
            margins = np.minimum.reduceat(1 - target * excess, starts)
            half_squared_norms = np.add.reduceat(target * beta, starts) - dual
            return np.maximum(
                dual, np.divide(half_squared_norms, margins**2, out=np.full(len(dual), np.inf), where=margins > 0)
            )
        # No scaling puts a model inside a hard tube, so a row outside pays the largest multiplier as its C.
        cap = np.maximum.reduceat(np.abs(beta), starts).repeat(np.diff(bounds))
        lower, upper = np.maximum(lower, -cap), np.minimum(upper, cap)
    return dual + np.add.reduceat((np.where(excess > 0, upper, lower) - beta) * excess, starts)


def curvature_sample(support: Indices, rows: Indices) -> Indices:
    """A spread of a model's support vectors, or of its `rows` if it has none, on which to test a user's kernel."""
    sample = np.unique(support if len(support) else rows)
    return sample[:: 1 + len(sample) // _SAMPLE_ROWS]


def has_negative_norm(problem: DualProblem, beta: Floats, scores: Floats) -> Mask:
    """For each problem, whether beta' K beta is clearly below zero, which shows a user's kernel to be indefinite."""
    products, starts = beta * scores[problem.position], problem.variable_bounds[:-1]
    return np.add.reduceat(products, starts) < -1e-6 * np.add.reduceat(np.abs(products) + np.abs(beta), starts)


def has_negative_curvature(block: Floats) -> bool:
    """Whether a square block of kernel values is asymmetric, or indefinite along the equality constraint.

    The allowance is wide enough for a kernel that was computed in float32.
    """
    allowance = 1e-6 * float(np.abs(block).max())
    if np.abs(block - block.T).max() > 10 * allowance:
        return True
    means = block.sum(axis=0) / len(block)
    shifted = block - means - (means - means.sum() / len(block))[:, None]
    shifted.flat[:: len(block) + 1] += allowance * len(block)
    # Cholesky's method fails just where an eigenvalue is negative, and is far quicker than finding them.
    return allowance > 0 and dpotrf(shifted.T, overwrite_a=True, clean=False)[1] > 0

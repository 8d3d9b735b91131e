"""A point of a quadratic program, with its multipliers and the test of its KKT conditions."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Matrix
from .._core.text import table
from ._conditions import Conditions
from ._program import QuadraticProgram, Scaling

_MOST_PRINTED = 20


@dataclass(frozen=True)
class Result:
    """What `solve` and `check` return.

    Attributes
    ----------
    x : array
    objective : float
    ineq_multipliers, eq_multipliers : arrays
        One for each row of G, and of A.
    kkt : Conditions
        ``stationarity``, ``primal_feasibility``, ``dual_feasibility``, ``complementary_slackness``, ``failed``.
    """

    x: Floats
    objective: float
    ineq_multipliers: Floats
    eq_multipliers: Floats
    kkt: Conditions

    @property
    def optimal(self) -> bool:
        """Whether the KKT conditions hold."""
        return self.kkt.satisfied

    @property
    def ineq_shadow_prices(self) -> Floats:
        """How the minimum changes per unit added to each entry of h: the multiplier's negative."""
        return 0.0 - self.ineq_multipliers

    @property
    def eq_shadow_prices(self) -> Floats:
        """How the minimum changes per unit added to each entry of b: the multiplier's negative."""
        return 0.0 - self.eq_multipliers

    def __str__(self) -> str:
        point = np.array2string(self.x, precision=6, suppress_small=True, threshold=_MOST_PRINTED)
        parts = [f"{'optimal' if self.optimal else 'not optimal'}: objective {self.objective:.10g} at x = {point}"]
        prices = [
            (f"{side}[{index}]", multiplier, _meaning(multiplier))
            for side, multipliers in (("h", self.ineq_multipliers), ("b", self.eq_multipliers))
            for index, multiplier in enumerate(multipliers[:_MOST_PRINTED].tolist())
        ]
        if prices and self.optimal:
            parts.append(table([("limit", "multiplier", "per unit added to it, the minimum"), *prices]))
            if hidden := len(self.ineq_multipliers) + len(self.eq_multipliers) - len(prices):
                parts.append(f"  and {hidden} more")
        return "\n".join([*parts, str(self.kkt)])


def _meaning(multiplier: float) -> str:
    return f"{'falls' if multiplier > 0 else 'rises'} by {abs(multiplier):.6g}" if multiplier else "stays"


def row_sizes(matrix: Matrix, limits: Floats, x: Floats, units: Scaling) -> Floats:
    """The size of the terms in each constraint, which a tolerance is relative to."""
    # A variable at zero counts with its scale. That is capped at one, so that a huge limit cannot hide an error.
    least = np.maximum(np.minimum(units.x, 1.0), _floor(np.abs(x), units.x))
    return abs(matrix) @ np.maximum(np.abs(x), least) + np.abs(limits)


def _floor(sizes: Floats, units: Floats) -> Floats:
    """A small share of the largest size, in each entry's own unit: rounding spreads from large entries to small."""
    return 1e-3 * units * (sizes / units).max()


def gradient_sizes(program: QuadraticProgram, units: Scaling, x: Floats) -> Floats:
    """The size of the terms in each entry of the objective's gradient."""
    terms = row_sizes(program.P, program.q, x, units)
    # Far along a flat direction of P the terms are huge and cancel, which must not hide a slope.
    net = row_sizes(program.P, program.q, np.zeros_like(x), units) + np.abs(program.P @ x)
    sizes = np.minimum(terms, 1e3 * net + 1e-8 * terms)
    return np.maximum(sizes, _floor(sizes, 1 / units.x)) if sizes.any() else units.objective / units.x


def check_kkt(program: QuadraticProgram, units: Scaling, x: Floats, ineq: Floats, eq: Floats, tol: float) -> Result:
    """Each residual is compared with `tol` times the size of the terms that it is made of."""
    P, q, G, h, A, b = program.P, program.q, program.G, program.h, program.A, program.b
    excess, sizes, gradient_scale = G @ x - h, row_sizes(G, h, x, units), gradient_sizes(program, units, x)
    # A multiplier has size one when its term in the Lagrangian's gradient is as large as the objective's.
    sensitivity = (abs(G) @ sp.diags_array(1 / gradient_scale)).sum(axis=1)
    relative_ineq = ineq * np.where(sensitivity > 0, sensitivity, units.ineq_rows / units.objective)
    # The multipliers' terms widen the tolerance by their rounding only. Else huge ones that cancel would pass anywhere.
    multiplier_terms = abs(G.T) @ np.abs(ineq) + abs(A.T) @ np.abs(eq)
    misses = np.concatenate([np.maximum(excess, 0.0), np.abs(A @ x - b)])
    stationarity = np.abs(P @ x + q + G.T @ ineq + A.T @ eq)
    holds = [
        stationarity - (tol * gradient_scale + 1e-14 * multiplier_terms) <= 0,
        misses <= tol * np.concatenate([sizes, row_sizes(A, b, x, units)]),
        relative_ineq >= -tol,
        np.minimum(np.abs(relative_ineq), 1.0) * np.abs(excess) <= tol * sizes,
    ]
    errors = (stationarity, misses, np.maximum(-ineq, 0.0), np.abs(ineq * excess))
    kkt = Conditions.of((float(error.max(initial=0.0)) + 0.0 for error in errors), map(np.all, holds))
    return Result(x, program.objective(x), ineq, eq, kkt)

"""The Matern kernels of half-integer order."""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Floats, Matrix
from ._base import Elementary, check_gamma, gamma_for
from ._distances import MOST_CANCELLED, squared_decay_range, squared_distances
from ._form import LOG2_E, SQUARED_DISTANCE, CompiledForm, float32_of_distance, formula
from ._graph import Expression, RowPairs

if TYPE_CHECKING:
    from .._compiled.formulas import Entries
    from .._compiled.vectors import Value

# For each nu, the coefficients of r and of r^2 in the polynomial that multiplies exp(-r).
_COEFFICIENTS = {0.5: (0.0, 0.0), 1.5: (1.0, 0.0), 2.5: (1.0, 1 / 3)}
# Past this r the kernel is zero in float64. Stopping there keeps the polynomial finite.
_FARTHEST = 1e3


@formula
def _matern(entries: "Entries") -> "Value":
    rate, linear, quadratic = entries.parameters
    r = (entries.total * rate).square_root().at_most(_FARTHEST)
    return r.times_plus(quadratic, linear).times_plus(r, 1.0) * entries.exp2(r * -LOG2_E)


@dataclass(frozen=True, repr=False)
class Matern(Elementary, name="matern"):
    """``exp(-r)``, ``(1 + r) exp(-r)`` or ``(1 + r + r^2 / 3) exp(-r)``, for ``nu`` of 0.5, 1.5 or 2.5.

    Here ``r = sqrt(2 nu) |x - z| / l``, and the length scale ``l`` is ``1 / sqrt(2 gamma)``, as for `RBF`.
    """

    nu: float = 1.5
    gamma: Any = None
    _is_radial = True

    def __post_init__(self) -> None:
        if not isinstance(self.nu, Real) or self.nu not in _COEFFICIENTS:
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5; got {self.nu!r}.")
        check_gamma(self.gamma)

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        # A square root magnifies the error of a small distance, so each distance must keep its own digits.
        squares = squared_distances(X, Z, lambda distances, sizes: MOST_CANCELLED * distances < sizes)
        r = np.minimum(np.sqrt(4 * self.nu * gamma_for(self.gamma, X) * squares), _FARTHEST)
        return np.exp(-r) * (1.0 if self.nu == 0.5 else 1 + r if self.nu == 1.5 else 1 + r + r * r / 3)

    def _compiled_form(self, may_expand: bool) -> CompiledForm:
        # A relative error e in r moves the kernel by r K'(r) e, which is less than e.
        # At nu = 0.5 its slope in the squared distance has no bound, so that must not come from dot products.
        parameters = (4 * self.nu * self.gamma, *_COEFFICIENTS[self.nu])
        float32 = float32_of_distance(parameters[0] ** 0.5, is_euclidean=True)
        return CompiledForm(SQUARED_DISTANCE, _matern, parameters, suits_stored_products=self.nu > 0.5, float32=float32)

    def _graph_form(self, pairs: RowPairs) -> Expression:
        squares = pairs.squared_distances(4 * self.nu * self.gamma, may_expand=self.nu > 0.5)
        r = squares.at_least(0.0).square_root().at_most(_FARTHEST)
        linear, quadratic = _COEFFICIENTS[self.nu]
        return (-r).exp() * ((r * quadratic + linear) * r + 1.0) if linear else (-r).exp()

    def _gamma_range(self, X: Matrix, weights: Floats) -> tuple[float, float]:
        return squared_decay_range(X, weights)

"""The sigmoid kernel."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Floats, Matrix, to_dense
from ._base import Elementary, check_coef0, check_gamma, gamma_for
from ._distances import mean_squared_length
from ._form import LOG2_E, PRODUCT, CompiledForm, formula
from ._graph import Expression, RowPairs

if TYPE_CHECKING:
    from .._compiled.formulas import Entries
    from .._compiled.vectors import Value


@formula
def _hyperbolic_tangent(entries: "Entries") -> "Value":
    gamma, coef0, _ = entries.parameters
    argument = entries.total.times_plus(gamma, coef0)
    tail = entries.exp2(abs(argument) * (-2 * LOG2_E))
    return ((tail.like(1.0) - tail) / (tail + 1.0)).with_sign_of(argument)


@dataclass(frozen=True, repr=False)
class Sigmoid(Elementary, name="sigmoid"):
    """``tanh(gamma * x . z + coef0)``. It is indefinite, so a fit ends stationary, not optimal."""

    gamma: Any = None
    coef0: float = 0.0

    def __post_init__(self) -> None:
        check_gamma(self.gamma)
        check_coef0(self.coef0)

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        return np.tanh(gamma_for(self.gamma, X) * to_dense(X @ Z.T) + self.coef0)

    def _compiled_form(self, may_expand: bool) -> CompiledForm:
        return CompiledForm(PRODUCT, _hyperbolic_tangent, (self.gamma, self.coef0), suits_stored_products=True)

    def _graph_form(self, pairs: RowPairs) -> Expression:
        return (pairs.products(self.gamma) + self.coef0).tanh()

    @property
    def _is_indefinite(self) -> bool:
        return True

    def _gamma_range(self, X: Matrix, weights: Floats) -> tuple[float, float]:
        # gamma * x.z stays below about 1, beyond which tanh is flat.
        length = mean_squared_length(X, weights)
        return 1 / 32 / length, 1 / length

"""The polynomial kernel."""

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arrays import Floats, Matrix, to_dense
from ._base import Elementary, check_coef0, check_gamma, gamma_for
from ._distances import mean_squared_length
from ._form import PRODUCT, CompiledForm, formula
from ._graph import Expression, RowPairs

if TYPE_CHECKING:
    from .._compiled.formulas import Entries
    from .._compiled.vectors import Value


@formula
def _power(entries: "Entries") -> "Value":
    gamma, coef0, degree = entries.parameters
    return entries.power(entries.total.times_plus(gamma, coef0), degree)


@dataclass(frozen=True, repr=False)
class Polynomial(Elementary, name="poly"):
    """``(gamma * x . z + coef0) ** degree``"""

    degree: int = 3
    gamma: Any = None
    coef0: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.degree, Integral) or self.degree < 0:
            raise ValueError(f"degree must be a whole number, 0 or more; got {self.degree!r}.")
        check_gamma(self.gamma)
        check_coef0(self.coef0)

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        return (gamma_for(self.gamma, X) * to_dense(X @ Z.T) + self.coef0) ** self.degree

    def _compiled_form(self, may_expand: bool) -> CompiledForm:
        return CompiledForm(
            PRODUCT,
            _power,
            (self.gamma, self.coef0, self.degree),
            suits_stored_products=True,
            lengths=lambda sizes: np.sqrt((self.gamma * sizes + abs(self.coef0)) ** self.degree),
            # A power multiplies the relative error of its base by its degree.
            roundings=lambda sizes: np.full(len(sizes), float(max(1, self.degree))),
        )

    def _graph_form(self, pairs: RowPairs) -> Expression:
        return (pairs.products(self.gamma) + self.coef0) ** self.degree

    @property
    def _is_indefinite(self) -> bool:
        return self.coef0 < 0 and self.degree > 1

    def _gamma_range(self, X: Matrix, weights: Floats) -> tuple[float, float]:
        # gamma * x.z stays near 1, beyond which a power explodes.
        length = mean_squared_length(X, weights)
        return 1 / 16 / length, 2 / length

"""The Gaussian, or radial basis function, kernel."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._core.arrays import Array, Floats, Matrix
from ._base import Elementary, gamma_for, gamma_or_gammas
from ._distances import cancelled_in_exponent, scaled_columns, squared_decay_range, squared_distances
from ._form import (
    LOG2_E,
    PRODUCT,
    SQUARED_DISTANCE,
    TINY_EXPONENT,
    UNIT_ROUNDOFF,
    CompiledForm,
    Float32Bound,
    decay,
    formula,
    scaled_differences,
)
from ._graph import Expression, RowPairs

if TYPE_CHECKING:
    from .._compiled.formulas import Entries
    from .._compiled.vectors import Value


@formula
def gaussian(entries: "Entries") -> "Value":
    """2**(x.z - |x|^2/2 - |z|^2/2), from sizes that are already halved and negated."""
    return entries.exp2(entries.total + entries.sizes)


def _float32_log_errors(sizes: Floats, largest: float, terms: "Array | int") -> Floats:
    """Lines 3 to 6 of "The float32 error bound" in docs/solver.md."""
    own = np.sqrt(sizes)
    other = np.minimum(np.sqrt(largest), own + np.sqrt(2.0 * TINY_EXPONENT))
    roundings = terms + 3
    first_order = UNIT_ROUNDOFF * (roundings * own * other + 1.5 * (own**2 + other**2))
    return np.log(2.0) * first_order / np.maximum(1 - roundings * UNIT_ROUNDOFF, 1e-9) + _ERROR_OF_EXP2


_ERROR_OF_EXP2 = 4 * UNIT_ROUNDOFF
# Past this scaled squared length, float32 kernel values have fewer than about four correct digits.
_IN_FLOAT32 = Float32Bound(4e3, _float32_log_errors)


@dataclass(frozen=True, init=False, repr=False)
class RBF(Elementary, name="rbf"):
    """``exp(-gamma * |x - z|^2)``. Give ``gamma``, or the width ``sigma``: ``gamma = 1 / (2 sigma^2)``.

    With one gamma to a column it is ``exp(-sum(gamma * (x - z)**2))``.
    """

    gamma: Any
    _is_radial = True

    def __init__(self, gamma: Any = None, *, sigma: float | None = None) -> None:
        if sigma is not None:
            if gamma is not None:
                raise ValueError(f"Give gamma or sigma, not both; got gamma={gamma!r} and sigma={sigma!r}.")
            if not isinstance(sigma, Real) or not 0 < sigma < math.inf:
                raise ValueError(f"sigma must be a positive, finite number; got {sigma!r}.")
            gamma = 0.5 / sigma / sigma
        object.__setattr__(self, "gamma", gamma_or_gammas(gamma))

    @property
    def sigma(self) -> Any:
        """The width that corresponds to ``gamma``, or one for each column."""
        if isinstance(self.gamma, tuple):
            return tuple(map(_width, self.gamma))
        return None if self.gamma is None else _width(self.gamma)

    def set_params(self, **params: Any) -> Self:
        """Change ``gamma``, or ``sigma``."""
        if "sigma" in params:
            params["gamma"] = RBF(params.get("gamma"), sigma=params.pop("sigma")).gamma
        return super().set_params(**params)

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        gamma = gamma_for(self.gamma, X)
        if isinstance(self.gamma, tuple):
            (X, Z), gamma = scaled_columns(X, Z, np.sqrt(self.gamma)), 1.0
        exponents = squared_distances(X, Z, cancelled_in_exponent(gamma))
        exponents *= -gamma
        return np.exp(exponents, out=exponents)

    def _compiled_form(self, may_expand: bool) -> CompiledForm:
        gamma = np.asarray(self.gamma, np.float64)
        if may_expand:
            # The three terms of the exponent cancel, and each is rounded at the size of the row's squared length.
            scale = np.sqrt(2 * LOG2_E * gamma)
            return CompiledForm(
                PRODUCT,
                gaussian,
                (),
                scale,
                -0.5,
                is_centred=True,
                roundings=lambda sizes: 1 + sizes,
                float32=_IN_FLOAT32,
            )
        if gamma.ndim:
            scale = np.sqrt(gamma)
            return CompiledForm(SQUARED_DISTANCE, decay, (1.0,), scale, is_centred=True, roundings=scaled_differences)
        return CompiledForm(SQUARED_DISTANCE, decay, (self.gamma,), suits_stored_products=True)

    def _graph_form(self, pairs: RowPairs) -> Expression:
        return pairs.squared_distances(np.negative(self.gamma), may_expand=True).exp()

    def _gamma_range(self, X: Matrix, weights: Floats) -> tuple[float, float]:
        return squared_decay_range(X, weights)


def _width(gamma: float) -> float:
    return math.sqrt(0.5 / gamma) if gamma else math.inf

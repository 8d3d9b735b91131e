"""A kernel as a sum of terms, each of which takes the features one at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Floats, Indices, Mask
from ...kernels import RBF, Chi2, Laplacian, Linear
from ...kernels._choice import FittedKernel, describe, is_builtin
from ...kernels._normal_form import elementary_parts, normal_form

Distance = Callable[[Any, Any], Floats]

# These kernels are exp(-sum(gamma * distance)) over the features. Two zeros are at no chi-squared distance.
_DISTANCES: dict[type, Distance] = {
    RBF: lambda x, z: np.square(x - z),
    Laplacian: lambda x, z: np.abs(x - z),
    Chi2: lambda x, z: np.square(x - z) / np.maximum(x + z, np.finfo(np.float64).tiny),
}

# Each product costs as much as a whole RBF kernel.
_MOST_PRODUCTS = 1000


class NoShapleyValues(ValueError):
    """The message is for a caller in Python. `reason` is a clause that names no argument, for the command."""

    def __init__(self, message: str, reason: str = "the model has too many features for exact Shapley values") -> None:
        super().__init__(message)
        self.reason = reason


class FeatureTerm(NamedTuple):
    """`weight`, times exp(-sum(gammas * distance(x, z))) for each decay, times sum(counts * x * z) for each linear."""

    weight: float
    decays: list[tuple[Distance, Floats]]
    linears: list[Floats]

    @property
    def is_linear(self) -> bool:
        return not self.decays and len(self.linears) == 1

    @property
    def reads(self) -> Mask:
        return np.any([*self.linears, *(gammas for _, gammas in self.decays)], axis=0)


def require_exact_form(kernel: FittedKernel) -> None:
    parts = elementary_parts(kernel) if is_builtin(kernel) else [kernel]
    for part in parts:
        if type(part) is not Linear and type(part) not in _DISTANCES:
            raise NoShapleyValues(
                f"explain has no exact Shapley values for {describe(part)}. background= needs a Linear, RBF, "
                "Laplacian or Chi2 kernel, or sums and products of them. Fit with one of those, or leave background "
                "out to split the score by training row.",
                f"the kernel {describe(part)} has no exact Shapley values",
            )


def require_few_products(term: FeatureTerm, used: Indices, owners: Indices) -> None:
    """Multiplied out, a term has a product for each choice of one column from each linear kernel."""
    count = math.prod(len(np.unique(owners[used[counts[used] != 0]])) for counts in term.linears)
    if count > _MOST_PRODUCTS:
        raise NoShapleyValues(
            f"background= multiplies out each Linear kernel in a product, which here gives {count:,} terms; the limit "
            f"is {_MOST_PRODUCTS:,}. Put Linear on fewer columns, with Linear().on(columns), or leave background out."
        )


def feature_terms(kernel: FittedKernel, width: int) -> list[FeatureTerm]:
    terms = []
    for weight, factors in normal_form(kernel):
        term = FeatureTerm(weight, [], [])
        for part, columns in factors:
            # `on` may name a feature twice, which then counts twice.
            places = np.arange(width) if columns is None else columns
            scales: Any = np.bincount(places, np.broadcast_to(getattr(part, "gamma", 1.0), len(places)), width)
            if type(part) is Linear:
                term.linears.append(scales)
            else:
                term.decays.append((_DISTANCES[type(part)], scales))
        terms.append(term)
    return terms

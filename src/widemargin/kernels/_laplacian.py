"""The Laplacian kernel."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Matrix
from ._base import Elementary, gamma_for, gamma_or_gammas
from ._distances import decay_range, scaled_columns
from ._form import CompiledForm, Measure, decay, float32_of_distance, register_measure, scaled_differences
from ._graph import Expression, RowPairs

if TYPE_CHECKING:
    from .._compiled.vectors import Value


def _add_difference(x: "Value", z: "Value", total: "Value") -> "Value":
    return total + abs(x - z)


def _add_overlap(x: "Value", z: "Value", total: "Value") -> "Value":
    """The smaller magnitude if the signs agree, and otherwise zero."""
    return total + abs(x.at_least(z.at_most(0.0)).at_most(z.at_least(0.0)))


_ABSOLUTE_DISTANCE = register_measure(Measure(_add_difference, _add_overlap, np.abs, True, 1.0))


@dataclass(frozen=True, repr=False)
class Laplacian(Elementary, name="laplacian"):
    """``exp(-gamma * |x - z|_1)``. With one gamma to a column it is ``exp(-sum(gamma * abs(x - z)))``."""

    gamma: Any = None
    _is_radial = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", gamma_or_gammas(self.gamma))

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        if isinstance(self.gamma, tuple):
            return np.exp(-_distances(*scaled_columns(X, Z, np.array(self.gamma))))
        return np.exp(-gamma_for(self.gamma, X) * _distances(X, Z))

    def _compiled_form(self, may_expand: bool) -> CompiledForm:
        if isinstance(self.gamma, tuple):
            scale = np.array(self.gamma)
            return CompiledForm(
                _ABSOLUTE_DISTANCE,
                decay,
                (1.0,),
                scale,
                is_centred=True,
                roundings=scaled_differences,
                float32=float32_of_distance(1.0, is_euclidean=False),
            )
        return CompiledForm(
            _ABSOLUTE_DISTANCE, decay, (self.gamma,), float32=float32_of_distance(self.gamma, is_euclidean=False)
        )

    def _graph_form(self, pairs: RowPairs) -> Expression:
        return pairs.distances(lambda x, z: abs(x - z), np.negative(self.gamma)).exp()

    def _gamma_range(self, X: Matrix, weights: Floats) -> tuple[float, float]:
        return decay_range(_distances(X, X), weights)


def _distances(X: Matrix, Z: Matrix) -> Floats:
    from sklearn.metrics.pairwise import manhattan_distances

    if sp.issparse(X):  # it refuses 64-bit indices
        X, Z = (
            sp.csr_array((M.data, M.indices.astype(np.int32), M.indptr.astype(np.int32)), M.shape, copy=True)
            for M in (X, Z)
        )
    return manhattan_distances(X, Z)

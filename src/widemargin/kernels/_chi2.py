"""The exponential chi-squared kernel."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Indices, Matrix, spans, to_dense
from ._base import Elementary, check_gamma, gamma_for
from ._distances import decay_range
from ._form import CompiledForm, Measure, decay, register_measure
from ._graph import Expression, RowPairs

if TYPE_CHECKING:
    from .._compiled.vectors import Value

# A denominator is raised to this, so that two zeros give zero.
_TINY = float(np.finfo(np.float64).tiny)


def _add_term(x: "Value", z: "Value", total: "Value") -> "Value":
    return total + (x - z) * (x - z) / (x + z).at_least(_TINY)


def _add_overlap(x: "Value", z: "Value", total: "Value") -> "Value":
    """(x - z)^2 / (x + z) is x + z - 4 x z / (x + z)."""
    return (x * z / (x + z).at_least(_TINY)).times_plus(2.0, total)


_CHI_SQUARED = register_measure(Measure(_add_term, _add_overlap, np.abs, True, 8.0))


@dataclass(frozen=True, repr=False)
class Chi2(Elementary, name="chi2"):
    """``exp(-gamma * sum((x - z)**2 / (x + z)))``, for histograms and other rows with no negative value."""

    gamma: Any = None
    _is_radial = True
    _is_for_counts = True

    def __post_init__(self) -> None:
        check_gamma(self.gamma)

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        return np.exp(-gamma_for(self.gamma, X) * _distances(X, Z))

    def _compiled_form(self, may_expand: bool) -> CompiledForm:
        # No term is negative, so the sum cancels nothing.
        return CompiledForm(_CHI_SQUARED, decay, (self.gamma,))

    def _graph_form(self, pairs: RowPairs) -> Expression:
        return pairs.distances(lambda x, z: (x - z) ** 2 / (x + z).at_least(_TINY), -self.gamma).exp()

    def _check_rows(self, X: Matrix, columns: Indices | None) -> None:
        X = X if columns is None else X[:, columns]
        if (X.data if sp.issparse(X) else X).min(initial=0.0) < 0:
            rows, places = (X < 0).nonzero()
            raise ValueError(
                f"Negative values in data passed to the Chi2 kernel: column "
                f"{places[0] if columns is None else columns[places[0]]} holds {X[rows[0], places[0]]:g}. "
                "Scale the columns to [0, 1], as MinMaxScaler(clip=True) does, or choose another kernel."
            )

    def _gamma_range(self, X: Matrix, weights: Floats) -> tuple[float, float]:
        return decay_range(_distances(X, X), weights)


def _distances(X: Matrix, Z: Matrix) -> Floats:
    if not sp.issparse(X):
        return _dense_distances(X, Z)
    # A few rows of X use few columns. In any other column, a value of Z is its own term.
    distances = np.empty((X.shape[0], Z.shape[0]))
    for part in spans(X.shape[0], 8):
        used = np.unique(X[part].indices)
        distances[part] = _dense_distances(_dense_columns(X[part], used), _dense_columns(Z, used))
        others = sp.csr_array((np.where(np.isin(Z.indices, used), 0.0, Z.data), Z.indices, Z.indptr), Z.shape)
        distances[part] += others.sum(axis=1)
    return distances


def _dense_columns(X: Matrix, columns: Indices) -> Floats:
    """X[:, columns] for sorted columns, without a table as wide as X."""
    entries, is_kept = X.tocoo(), np.isin(X.indices, columns)
    places = (entries.row[is_kept], columns.searchsorted(entries.col[is_kept]))
    return to_dense(sp.coo_array((entries.data[is_kept], places), (X.shape[0], len(columns))))


def _dense_distances(X: Floats, Z: Floats) -> Floats:
    from sklearn.metrics.pairwise import additive_chi2_kernel

    if not (X.size and Z.size):
        return np.zeros((len(X), len(Z)))
    return -additive_chi2_kernel(np.array(X), np.array(Z))  # it refuses read-only arrays

"""The Tanimoto kernel, which on rows of zeros and ones is the Jaccard index."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._core.arrays import Floats, Matrix, squared_lengths, to_dense
from ._base import Elementary
from ._form import PRODUCT, CompiledForm, formula
from ._graph import Expression, RowPairs

if TYPE_CHECKING:
    from .._compiled.formulas import Entries
    from .._compiled.vectors import Value


@formula
def _ratio(entries: "Entries") -> "Value":
    union = entries.sizes - entries.total
    return (union > 0.0).choose(entries.total / union, 1.0)


@dataclass(frozen=True, repr=False)
class Tanimoto(Elementary, name="tanimoto"):
    """``x . z / (x . x + z . z - x . z)``, and 1 for two rows of zeros. It suits chemical fingerprints."""

    _is_for_counts = True

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        products = to_dense(X @ Z.T)
        unions = squared_lengths(X)[:, None] + squared_lengths(Z) - products
        return np.divide(products, unions, out=np.ones(unions.shape), where=unions != 0)

    def _compiled_form(self, may_expand: bool) -> CompiledForm:
        # The denominator is at least (x.x + z.z) / 2, so it cancels one bit at most.
        return CompiledForm(PRODUCT, _ratio, roundings=lambda sizes: np.full(len(sizes), 4.0))

    def _graph_form(self, pairs: RowPairs) -> Expression:
        products = pairs.products()
        unions = pairs.sizes() - products
        return unions.equals(0.0).choose(1.0, products / unions)

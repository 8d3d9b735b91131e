"""The cosine kernel."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Floats, Matrix, to_dense, unit_rows
from ._base import Elementary
from ._form import PRODUCT, CompiledForm, unchanged
from ._graph import Expression, RowPairs


@dataclass(frozen=True, repr=False)
class Cosine(Elementary, name="cosine"):
    """``x . z / (|x| |z|)``, and 0 where either row is all zeros."""

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        return to_dense(unit_rows(X) @ unit_rows(Z).T)

    def _compiled_form(self, may_expand: bool) -> CompiledForm:
        return CompiledForm(PRODUCT, unchanged, has_unit_rows=True, lengths=np.sqrt)

    def _graph_form(self, pairs: RowPairs) -> Expression:
        return pairs.of_unit_rows().products()

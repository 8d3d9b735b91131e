"""The linear kernel."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Floats, Matrix, to_dense
from ._base import Elementary
from ._form import PRODUCT, CompiledForm, unchanged
from ._graph import Expression, RowPairs


@dataclass(frozen=True, repr=False)
class Linear(Elementary, name="linear"):
    """``x . z``"""

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        return to_dense(X @ Z.T)

    def _compiled_form(self, may_expand: bool) -> CompiledForm:
        return CompiledForm(PRODUCT, unchanged, lengths=np.sqrt)

    def _graph_form(self, pairs: RowPairs) -> Expression:
        return pairs.products()

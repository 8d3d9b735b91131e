"""The columns that share a score: a table's own where the model prepares it, and otherwise the model's features."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Array, Indices, Matrix
from ..families import feature_names, steps_of


class Columns(NamedTuple):
    names: Array
    owners: Indices  # each feature's column
    cells: Any  # the explained rows, with a cell for each name, as an array or a CSR matrix

    @classmethod
    def of_table(cls, names: Any, owners: Indices, table: Any) -> "Columns":
        if sp.issparse(table):
            return cls(np.array(names, object), owners, sp.csr_array(table))
        cells = table.to_numpy(object) if hasattr(table, "iloc") else table
        return cls(np.array(names, object), owners, cells if isinstance(cells, np.ndarray) else np.array(cells, object))


def columns_of(model: Any, X: Any, features: Matrix) -> Columns:
    """`features` is X as the innermost model takes it."""
    steps, width = steps_of(model), features.shape[1]
    if steps and hasattr(steps[-1], "input_columns"):
        for step in steps[:-1]:
            X = step.transform(X)
        names, owners = steps[-1].input_columns()
        return Columns.of_table(names, owners, X)
    names, numbered = feature_names(model), [f"x{place}" for place in range(width)]
    # Steps that keep the names, as scalers do, leave each feature a column that the user knows in other units.
    has_same_names = names is not None and list(names) == list(getattr(X, "columns", numbered))
    is_kept = has_same_names and np.shape(X) == features.shape
    return Columns.of_table(numbered if names is None else names, np.arange(width), X if is_kept else features)

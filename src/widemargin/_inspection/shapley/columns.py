"""The columns that share a score: a table's own where the model prepares it, and otherwise the model's features."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Array, Indices, Matrix
from ..families import feature_names, steps_of
from .terms import NoShapleyValues

# Each column has a name and a place in several arrays, however sparse the rows are.
_MOST_COLUMNS = 2**21


class ExplainedColumns(NamedTuple):
    names: Array
    owners: Indices  # each feature's column
    cells: Any  # the explained rows, with a cell for each name, as an array or a CSR matrix

    @classmethod
    def of_table(cls, names: Any, owners: Indices, table: Any) -> "ExplainedColumns":
        if sp.issparse(table):
            return cls(np.array(names, object), owners, sp.csr_array(table))
        if hasattr(table, "iloc"):
            table = table.to_numpy(np.float64 if (table.dtypes == np.float64).all() else object)
        return cls(np.array(names, object), owners, np.asarray(table, getattr(table, "dtype", object)))

    def grouped_as(self, source: "ExplainedColumns") -> "ExplainedColumns":
        """The columns of `source`, whose features are these columns."""
        return source._replace(owners=source.owners[self.owners])


def columns_of(model: Any, X: Any, features: Matrix) -> ExplainedColumns:
    """`features` is X as the innermost model takes it."""
    steps, width = steps_of(model), features.shape[1]
    if (widest := max(width, X.shape[1] if sp.issparse(X) else 0)) > _MOST_COLUMNS:
        raise NoShapleyValues(
            f"background= gives a value to each column, for up to {_MOST_COLUMNS:,} columns; X has {widest:,}. "
            "Drop the unused columns before fitting, or leave background out."
        )
    if steps and hasattr(steps[-1], "_input_columns"):
        for step in steps[:-1]:
            X = step.transform(X)
        names, owners = steps[-1]._input_columns()
        return ExplainedColumns.of_table(names, owners, X)
    names, numbered = feature_names(model), [f"x{place}" for place in range(width)]
    # Steps that keep the names, as scalers do, leave each feature a column that the user knows in other units.
    has_same_names = names is not None and list(names) == list(getattr(X, "columns", numbered))
    is_kept = has_same_names and np.shape(X) == features.shape
    return ExplainedColumns.of_table(numbered if names is None else names, np.arange(width), X if is_kept else features)

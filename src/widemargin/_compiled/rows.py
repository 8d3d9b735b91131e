"""Single passes over a data matrix that NumPy could only make with large temporaries."""

from .._arrays import Array, Floats, Indices
from .jit import compiled


@compiled
def compress_rows(X: Floats, starts: Indices, features: Array, values: Floats) -> None:
    """Write X as CSR. `features` and `values` need one spare entry, which spares a branch per cell."""
    entry = 0
    for row in range(X.shape[0]):
        starts[row] = entry
        for feature in range(X.shape[1]):
            value = X[row, feature]
            features[entry], values[entry] = feature, value
            entry += value != 0
    starts[X.shape[0]] = entry

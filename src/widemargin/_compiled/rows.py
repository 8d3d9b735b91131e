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


@compiled
def merge_rows(
    starts: Indices,
    features: Array,
    values: Floats,
    chosen: Indices,
    own_starts: Indices,
    own_features: Array,
    own_values: Array,
    cursors: Indices,
) -> None:
    """Copy CSR rows in groups. A group has each feature of any of its rows, and a value for each row."""
    size, place = len(cursors), 0
    for group in range(len(own_starts) - 1):
        own_starts[group] = place
        for k in range(size):
            cursors[k, 0] = cursors[k, 1] = 0
            if group * size + k < len(chosen):
                row = chosen[group * size + k]
                cursors[k, 0], cursors[k, 1] = starts[row], starts[row + 1]
        while True:
            lowest = 1 << 31
            for k in range(size):
                if cursors[k, 0] < cursors[k, 1] and features[cursors[k, 0]] < lowest:
                    lowest = features[cursors[k, 0]]
            if lowest == 1 << 31:
                break
            for k in range(size):
                entry = cursors[k, 0]
                has_it = entry < cursors[k, 1] and features[entry] == lowest
                own_values[place, k], cursors[k, 0] = values[entry] if has_it else 0.0, entry + has_it
            own_features[place], place = lowest, place + 1
    own_starts[len(own_starts) - 1] = place

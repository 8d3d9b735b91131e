"""Compute the kernel values of some rows against some columns, tile by tile. One such pass is a *sweep*.

With K[i, j] the kernel value of rows[i] and column j, a sweep does one of two things:

- given `slots`, store[slots[j], i] = K[i, j]. The store's width is a multiple of PANEL;
- otherwise out[s * outputs + o, i] += the sum of K[i, j] * coef[o, j] over bounds[s] <= j < bounds[s + 1].

The dtype of `store` sets the precision of the kernel values, and is that of `coef` too. `ticket` is an atomic
counter of panels: threads that pass the same one divide the rows between them, from its panel up to row `stop`.
"""

import numpy as np

from .._core.arrays import Array, Floats, Indices
from . import tiles
from .jit import compiled, helper
from .tiles import GROUP, PANEL, TILE
from .vectors import alignment_gap, next_ticket

# The forms of kernel. The last two sum differences, not products, and need dense rows.
PRODUCT, GAUSSIAN, POLYNOMIAL, SIGMOID, SQUARED_DECAY, ABSOLUTE_DECAY = range(6)
# The form, gamma, coef0 and degree. None stands for GAUSSIAN, whose sweeps then compile without the other forms.
Shape = tuple[int, float, float, int] | None


# A sweep's `workspace` holds a panel's row terms, a tile with a margin on each side, and then the panel.
_TILE_START, PANEL_START = (1 + GROUP) * PANEL, (1 + TILE + 2 * GROUP) * PANEL


@compiled
def dense_sweep(
    X: Floats,
    centre: Floats,
    scale: float,
    row_terms: Floats,
    rows: Indices,
    columns: Array,
    column_terms: Floats,
    shape: Shape,
    bounds: Indices,
    coef: Floats,
    out: Floats,
    store: Array,
    slots: Indices,
    ticket: Indices,
    stop: int,
    workspace: Array,
    sums: Floats,
) -> None:
    """Sweep rows of X against `columns`, which are already centred, scaled and of the store's dtype."""
    terms, sums = workspace[alignment_gap(workspace) :], sums[alignment_gap(sums) :]
    tile, panel = terms[_TILE_START:], terms[PANEL_START:]
    while True:
        offset = next_ticket(ticket) * PANEL
        if offset >= stop:
            return
        used = min(PANEL, stop - offset)
        wanted = PANEL if len(slots) else used  # A store takes whole panels.
        for lane in range(used):
            tiles.pack_dense(X, rows[offset + lane], centre, scale, panel, lane)
            terms[lane] = row_terms[rows[offset + lane]]
        for segment in range(len(bounds) - 1):
            for first in range(bounds[segment], bounds[segment + 1], TILE):
                count = min(TILE, bounds[segment + 1] - first)
                if shape is None:
                    tiles.dense_products(panel, used, columns, first, count, tile)
                    tiles.gaussian(tile, count, wanted, terms, column_terms, first)
                else:
                    if shape[0] == SQUARED_DECAY:
                        tiles.dense_squared_distances(panel, used, columns, first, count, tile)
                    elif shape[0] == ABSOLUTE_DECAY:
                        tiles.dense_absolute_distances(panel, used, columns, first, count, tile)
                    else:
                        tiles.dense_products(panel, used, columns, first, count, tile)
                    _apply_kernel(tile, count, wanted, shape)
                if len(slots):
                    tiles.store_tile(tile, count, store, slots, first, offset)
                else:
                    tiles.add_weighted(tile, count, used, coef, first, sums)
            tiles.flush_sums(sums, len(coef), out, segment * len(coef), offset, used)


@compiled
def sparse_sweep(
    starts: Indices,
    features: Array,
    values: Floats,
    most_lines: int,
    row_terms: Floats,
    rows: Indices,
    column_starts: Indices,
    column_features: Array,
    column_values: Array,
    column_terms: Floats,
    shape: Shape,
    bounds: Indices,
    coef: Floats,
    out: Floats,
    store: Array,
    slots: Indices,
    ticket: Indices,
    stop: int,
    workspace: Array,
    sums: Floats,
    line_of: Array,
    feature_of: Array,
) -> None:
    """Sweep rows of one CSR matrix against columns from `merge_rows`.

    The panel gets a line for each feature that its rows use, at most `most_lines`. All other features
    share line 0, which is zero, so the cost follows the non-zeros however wide the matrix is.
    """
    terms, sums = workspace[alignment_gap(workspace) :], sums[alignment_gap(sums) :]
    tile, panel = terms[_TILE_START:], terms[PANEL_START:]
    tiles.clear_line(panel, 0)
    clear = 1  # the lines below this one are zero between panels
    while True:
        offset = next_ticket(ticket) * PANEL
        if offset >= stop:
            return
        used, lines = min(PANEL, stop - offset), 1
        wanted = PANEL if len(slots) else used  # A store takes whole panels.
        for lane in range(used):
            row = rows[offset + lane]
            terms[lane] = row_terms[row]
            while clear < min(lines + starts[row + 1] - starts[row], most_lines + 1):
                tiles.clear_line(panel, clear)
                clear += 1
            lines = tiles.pack_sparse(starts, features, values, row, line_of, feature_of, lines, panel, lane)
        for segment in range(len(bounds) - 1):
            for first in range(bounds[segment], bounds[segment + 1], TILE):
                count = min(TILE, bounds[segment + 1] - first)
                if column_values.shape[1] == 1:
                    tiles.sparse_products(
                        panel, line_of, used, column_starts, column_features, column_values, first, count, tile
                    )
                else:
                    tiles.merged_products(
                        panel, line_of, used, column_starts, column_features, column_values, first, count, tile
                    )
                if shape is None:
                    tiles.gaussian(tile, count, wanted, terms, column_terms, first)
                else:
                    _apply_kernel(tile, count, wanted, shape)
                if len(slots):
                    tiles.store_tile(tile, count, store, slots, first, offset)
                else:
                    tiles.add_weighted(tile, count, used, coef, first, sums)
            tiles.flush_sums(sums, len(coef), out, segment * len(coef), offset, used)
        for line in range(1, lines):
            line_of[feature_of[line]] = 0
            tiles.clear_line(panel, line)


@compiled
def apply_to_stored(
    products: Floats, squares: Floats, shape: tuple[int, float, float, int], store: Floats, ticket: Indices
) -> None:
    """Turn a store of dot products into one of kernel values. Threads that pass the same ticket share it.

    For a kernel of the distance, `squares` has the rows' squared lengths, and otherwise it is empty.
    """
    while True:
        slot = next_ticket(ticket)
        if slot >= len(store):
            return
        source, values = products[slot], store[slot]
        if len(squares):
            for k in range(len(values)):
                distance = (squares[slot] + squares[k]) - 2 * source[k]
                values[k] = distance if distance > 0 else 0.0
        else:
            for k in range(len(values)):
                values[k] = source[k]
        _apply_kernel(values, len(values) // PANEL, np.intp(PANEL), shape)


@helper
def _apply_kernel(tile: Array, count: int, used: int, shape: tuple[int, float, float, int]) -> None:
    form, gamma, coef0, degree = shape
    if form == POLYNOMIAL:
        tiles.power(tile, count, used, gamma, coef0, degree)
    elif form == SIGMOID:
        tiles.hyperbolic_tangent(tile, count, used, gamma, coef0)
    elif form != PRODUCT:
        tiles.decay(tile, count, used, gamma)

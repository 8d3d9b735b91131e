"""Compute the kernel values of some rows against some columns, tile by tile. One such pass is a *sweep*.

With K[i, j] the kernel value of rows[i] and column j, a sweep does one of two things:

- given `slots`, store[slots[j], i] = K[i, j]. The store's width is a multiple of PANEL. If `is_symmetric`,
  column j is rows[slots[j]], and half the values are mirrored from the other half. Mirroring writes whole vectors, so
  the slots must be consecutive, start at a multiple of PANEL, and end at one or with the rows. Either way, the store's
  padding may be overwritten;
- otherwise out[s * outputs + o, i] += the sum of K[i, j] * coef[o, j] over bounds[s] <= j < bounds[s + 1].

The dtype of `store` sets the precision of the kernel values, and is that of `coef` too. `ticket` is an atomic
counter of panels: threads that pass the same one divide the rows between them, from its panel up to row `stop`.

Unless `reach` is empty, sums may leave out a column whose bit in `column_regions` is not in the row's `reach`.

A kernel is a *program*: steps that work on a few tiles, and leave the kernel's values in the first. Each elementary
kernel in it is a *factor*, which has its own stretch of the features, and its own size for each row.
"""

from .._core.arrays import Array, Floats, Indices
from . import formulas, tiles
from .jit import compiled, helper
from .tiles import GROUP, PANEL, TILE
from .vectors import alignment_gap, next_ticket

# A step either computes a factor in its tile, from the total of a product or of a distance, or joins two tiles.
FROM_PRODUCT, FROM_DISTANCE, ADD, MULTIPLY = range(4)
# A step's fields. OPERAND is the factor, or the other tile. START and STOP bound the factor's dense features.
OPERATION, TARGET, OPERAND, MEASURE, FORMULA, START, STOP = range(7)
# The steps, each one's parameters or weights, and the number of tiles.
# None stands for one Gaussian factor, whose sweeps then compile without the other kernels.
Steps = tuple[Indices, Floats, int] | None

# A sweep's `workspace` holds a panel's sizes for each factor, the tiles with a margin on each side, and a dense panel.
_MARGIN, TILE_ROOM = GROUP * PANEL, (TILE + 2 * GROUP) * PANEL


@compiled
def dense_sweep(
    X: Floats,
    centre: Floats,
    scale: Floats,
    sizes: Floats,
    rows: Indices,
    columns: Array,
    column_sizes: Floats,
    reach: Indices,
    column_regions: Indices,
    program: Steps,
    has_short_series: bool,
    bounds: Indices,
    coef: Floats,
    out: Floats,
    store: Array,
    slots: Indices,
    is_symmetric: bool,
    ticket: Indices,
    stop: int,
    workspace: Array,
    sums: Floats,
) -> None:
    """Sweep rows of X against `columns`, which are already centred, scaled and of the store's dtype."""
    row_sizes, sums = workspace[alignment_gap(workspace) :], sums[alignment_gap(sums) :]
    tile = row_sizes[sizes.shape[1] * PANEL + _MARGIN :]
    panel = tile[(1 if program is None else program[2]) * TILE_ROOM - _MARGIN :]
    may_skip, all_regions = len(reach) > 0 and len(slots) == 0, _union(column_regions)
    while True:
        offset = next_ticket(ticket) * PANEL
        if offset >= stop:
            return
        used = min(PANEL, stop - offset)
        wanted = PANEL if len(slots) else used  # A store takes whole panels.
        within_reach = _regions_within_reach(reach, rows, offset, used) if may_skip else -1
        if may_skip and not within_reach & all_regions:
            continue
        for lane in range(used):
            tiles.pack_dense(X, rows[offset + lane], centre, scale, panel, lane)
            tiles.pack_sizes(sizes, rows[offset + lane], row_sizes, lane)
        for segment in range(len(bounds) - 1):
            for left in range(bounds[segment], bounds[segment + 1], TILE):
                first, count = left, min(TILE, bounds[segment + 1] - left)
                if is_symmetric and slots[first] >= offset + PANEL:
                    break
                if may_skip:
                    first, count = _trimmed(column_regions, within_reach, first, count)
                    if not count:
                        continue
                if program is None:
                    tiles.dense_products(panel, used, columns, first, count, tile, store, slots, offset)
                    formulas.gaussian(has_short_series, tile, count, wanted, row_sizes, column_sizes, first, 0)
                else:
                    for k in range(len(program[0])):
                        step = program[0][k]
                        if step[OPERATION] < ADD:
                            own = tile[step[TARGET] * TILE_ROOM :]
                            tiles.dense_totals(
                                step[MEASURE], panel, used, columns, first, count, own, step[START], step[STOP]
                            )
                        _finish_step(step, program[1][k], tile, count, wanted, row_sizes, column_sizes, first)
                if len(slots):
                    tiles.store_tile(tile, count, store, slots, first, offset)
                    if is_symmetric and slots[first] < offset:
                        tiles.store_mirrored(tile, count, used, store, slots[first], offset)
                else:
                    tiles.add_weighted(tile, count, used, coef, first, sums)
            tiles.flush_sums(sums, len(coef), out, segment * len(coef), offset, used)


@compiled
def sparse_sweep(
    starts: Indices,
    features: Array,
    values: Floats,
    squared_unit: float,
    most_lines: int,
    sizes: Floats,
    rows: Indices,
    column_starts: Indices,
    column_features: Array,
    column_values: Array,
    column_sizes: Floats,
    reach: Indices,
    column_regions: Indices,
    program: Steps,
    has_short_series: bool,
    bounds: Indices,
    coef: Floats,
    out: Floats,
    store: Array,
    slots: Indices,
    is_symmetric: bool,
    ticket: Indices,
    stop: int,
    workspace: Array,
    sums: Floats,
    panel: Array,
    line_of: Array,
    feature_of: Array,
) -> None:
    """Sweep rows of one CSR matrix against columns from `merge_rows`.

    The panel gets a line for each feature that its rows use, at most `most_lines`. All other features
    share line 0, which is zero, so the cost follows the non-zeros however wide the matrix is.
    The matrix and the columns both hold all the rows for one factor, then all the rows for the next.
    Values of type int32 are pairs of 16-bit integers, as `_gram/integers.py` packs them.
    """
    row_sizes, sums = workspace[alignment_gap(workspace) :], sums[alignment_gap(sums) :]
    tile = row_sizes[sizes.shape[1] * PANEL + _MARGIN :]
    panel = panel[alignment_gap(panel) :]
    may_skip, all_regions = len(reach) > 0 and len(slots) == 0, _union(column_regions)
    tiles.clear_line(panel, 0)
    factors, height = sizes.shape[1], len(sizes)
    column_height = (len(column_starts) - 1) * column_values.shape[1] // factors
    clear = 1  # the lines below this one are zero between panels
    while True:
        offset = next_ticket(ticket) * PANEL
        if offset >= stop:
            return
        used, lines = min(PANEL, stop - offset), 1
        wanted = PANEL if len(slots) else used  # A store takes whole panels.
        within_reach = _regions_within_reach(reach, rows, offset, used) if may_skip else -1
        if may_skip and not within_reach & all_regions:
            continue
        for lane in range(used):
            tiles.pack_sizes(sizes, rows[offset + lane], row_sizes, lane)
            for factor in range(factors):
                row = factor * height + rows[offset + lane]
                while clear < min(lines + starts[row + 1] - starts[row], most_lines + 1):
                    tiles.clear_line(panel, clear)
                    clear += 1
                lines = tiles.pack_sparse(starts, features, values, row, line_of, feature_of, lines, panel, lane)
        for segment in range(len(bounds) - 1):
            for left in range(bounds[segment], bounds[segment + 1], TILE):
                first, count = left, min(TILE, bounds[segment + 1] - left)
                if is_symmetric and slots[first] >= offset + PANEL:
                    break
                if may_skip:
                    first, count = _trimmed(column_regions, within_reach, first, count)
                    if not count:
                        continue
                if program is None:
                    tiles.sparse_products(
                        squared_unit, panel, line_of, used,
                        column_starts, column_features, column_values, first, count, tile,
                    )  # fmt: skip
                    formulas.gaussian(has_short_series, tile, count, wanted, row_sizes, column_sizes, first, 0)
                else:
                    for k in range(len(program[0])):
                        step = program[0][k]
                        own, measure, factor = tile[step[TARGET] * TILE_ROOM :], step[MEASURE], step[OPERAND]
                        start = factor * column_height + first
                        if step[OPERATION] < ADD:
                            tiles.sparse_overlaps(
                                measure, panel, line_of, used,
                                column_starts, column_features, column_values, start, count, own,
                            )  # fmt: skip
                        if step[OPERATION] == FROM_DISTANCE and formulas.overlaps_to_distances(
                            own, count, wanted, row_sizes, column_sizes, first, factor
                        ):
                            for column in range(count):
                                for lane in range(used):
                                    if own[column * PANEL + lane] < 0:
                                        own[column * PANEL + lane] = tiles.sparse_distance(
                                            measure, starts, features, values, factor * height + rows[offset + lane],
                                            column_starts, column_features, column_values, start + column,
                                        )  # fmt: skip
                        _finish_step(step, program[1][k], tile, count, wanted, row_sizes, column_sizes, first)
                if len(slots):
                    tiles.store_tile(tile, count, store, slots, first, offset)
                    if is_symmetric and slots[first] < offset:
                        tiles.store_mirrored(tile, count, used, store, slots[first], offset)
                else:
                    tiles.add_weighted(tile, count, used, coef, first, sums)
            tiles.flush_sums(sums, len(coef), out, segment * len(coef), offset, used)
        for line in range(1, lines):
            line_of[feature_of[line]] = 0
            tiles.clear_line(panel, line)


@compiled
def apply_to_stored(
    products: Floats, squares: Floats, formula: int, parameters: Floats, store: Floats, ticket: Indices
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
        # A formula that suits stored products reads no sizes, so other arrays stand in for them.
        formulas.apply_formula(formula, parameters, values, len(values) // PANEL, PANEL, source, source[:0], 0, 0)


@helper
def _regions_within_reach(reach: Indices, rows: Indices, offset: int, used: int) -> int:
    bits = 0
    for lane in range(used):
        bits |= reach[rows[offset + lane]]
    return bits


@helper
def _union(regions: Indices) -> int:
    bits = 0
    for region in regions:
        bits |= region
    return bits


@helper
def _trimmed(column_regions: Indices, within_reach: int, first: int, count: int) -> tuple[int, int]:
    """A tile less the columns at either end that are out of reach. Those that stay keep their even or odd places."""
    start, stop = first, first + count
    while start < stop and not column_regions[stop - 1] & within_reach:
        stop -= 1
    while start < stop and not column_regions[start] & within_reach:
        start += 1
    start -= (start - first) % 2
    return start, stop - start


@helper
def _finish_step(
    step: Indices,
    parameters: Floats,
    tile: Array,
    count: int,
    used: int,
    row_sizes: Array,
    column_sizes: Floats,
    first: int,
) -> None:
    own = tile[step[TARGET] * TILE_ROOM :]
    if step[OPERATION] == ADD:
        formulas.add_tiles(own, tile[step[OPERAND] * TILE_ROOM :], count, used, parameters)
    elif step[OPERATION] == MULTIPLY:
        formulas.multiply_tiles(own, tile[step[OPERAND] * TILE_ROOM :], count, used)
    else:
        formulas.apply_formula(
            step[FORMULA], parameters, own, count, used, row_sizes, column_sizes, first, step[OPERAND]
        )

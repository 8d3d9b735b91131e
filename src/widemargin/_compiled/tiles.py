"""The steps that sum a measure into one tile, and that use the tile once `formulas.py` has made it kernel values.

A *panel* holds PANEL rows of data, transposed so that each row has a vector lane. A *tile* holds their
kernel values against up to TILE columns, as tile[column, lane], and stays in the first-level cache.
A *line* of a panel holds one feature of all its rows, and a *strip* is as many lanes as are summed at once.
Every lane sees the same operations in the same order, so a row's result never depends on its
neighbours or on the number of threads.
"""

from collections.abc import Callable
from typing import Any

from numba import types

from ..kernels._form import MEASURES, PRODUCT, Accumulate
from .vectors import FLOAT32, FLOAT64, INDEX, Code, Memory, Register, Value, bit_width, vectorised

PANEL = 64
TILE = 48
# Sparse columns that share many features are merged this many at a time, to read each line of a panel once.
GROUP = 4
# The most roundings that a term meets in `add_weighted`: line 8 of "The float32 error bound" in docs/solver.md.
SUM_ROUNDINGS = TILE // 2 + 2
_COLUMNS_AT_ONCE = 6
_CACHE_LINE_BITS = 512
# The kernels' own code, in tuples, which the compile cache's digest follows. Each is known by its place.
_TERMS, _OVERLAPS = tuple(one.add_term for one in MEASURES), tuple(one.add_overlap for one in MEASURES)
_ADD_PRODUCT = PRODUCT.add_term


def _strip(code: Code, panel: Memory) -> tuple[int, int]:
    """Lanes per vector, and vectors per strip of a dense panel: as many as the registers can sum."""
    return code.lanes(panel.element), 4 if code.vector_bits == 512 else 2


@vectorised()
def pack_dense(code: Code, X: Memory, row: Value, centre: Memory, scale: Memory, panel: Memory, lane: Value) -> None:
    """Put (X[row] - centre) * scale in a lane of a panel, laid out as [strip, feature, lane in strip]."""
    lanes, vectors = _strip(code, panel)
    width, features, source = lanes * vectors, X.shape[1], X.row(row)
    strip_start = lane / width * width
    target = panel.after(strip_start * features + (lane - strip_start))
    # Unrolled by hand, or LLVM would use scatter instructions, which are slower.
    whole = features / 4 * 4
    for start, stop, step in ((0, whole, 4), (whole, features, 1)):
        with code.loop(start, stop, step) as feature:
            moved = ((source.load(feature, step) - centre.load(feature, step)) * scale.load(feature, step)).to(
                panel.element
            )
            for k in range(step):
                target[(feature + k) * width] = moved.lane(k)


@vectorised()
def pack_sizes(code: Code, sizes: Memory, row: Value, target: Memory, lane: Value) -> None:
    """target[factor, lane] = sizes[row, factor]"""
    with code.loop(0, sizes.shape[1]) as factor:
        target[factor * PANEL + lane] = sizes.row(row)[factor]


def _dense_sums(
    code: Code,
    add_term: Accumulate,
    panel: Memory,
    used: Value,
    columns: Memory,
    first: Value,
    count: Value,
    tile: Memory,
    start: Value | int,
    stop: Value,
    before_column: Callable[[Value, Value, int], None] = lambda *_: None,
) -> None:
    """Sum a term over the features from `start` to `stop`, for each lane and each of some columns."""
    lanes, vectors = _strip(code, panel)
    features, zero = columns.shape[1], code.constant(panel.element, 0, lanes)
    with code.loop(0, used, lanes * vectors) as lane, code.loop(0, count, _COLUMNS_AT_ONCE) as column:
        strip = panel.after(lane * features)
        # Past the end, the last column is repeated into tile rows that are never read.
        numbers = [first + (column + k).at_most(count - 1) for k in range(_COLUMNS_AT_ONCE)]
        for number in numbers:
            before_column(number, lane, lanes * vectors)
        sources = [columns.row(number) for number in numbers]
        sums = [[Register(zero) for _ in range(vectors)] for _ in sources]
        with code.loop(start, stop) as feature:
            parts = [strip.load((feature * vectors + v) * lanes, lanes) for v in range(vectors)]
            for source, totals in zip(sources, sums, strict=True):
                value = source[feature].spread(lanes)
                for part, total in zip(parts, totals, strict=True):
                    total.value = add_term(part, value, total.value)
        for k, totals in enumerate(sums):
            for v, total in enumerate(totals):
                tile[(column + k) * PANEL + lane + v * lanes] = total.value


@vectorised()
def dense_products(
    code: Code,
    panel: Memory,
    used: Value,
    columns: Memory,
    first: Value,
    count: Value,
    tile: Memory,
    store: Memory,
    slots: Memory,
    offset: Value,
) -> None:
    """Meanwhile fetch the memory that `store_tile` will write, for which a cheap kernel would otherwise wait."""

    def prefetch(column: Value, lane: Value, lanes: int) -> None:
        with code.when(slots.shape[0] > 0):
            for step in range(0, lanes, _CACHE_LINE_BITS // bit_width(store.element)):
                store.row(slots[column]).prefetch(offset + lane + step)

    _dense_sums(code, _ADD_PRODUCT, panel, used, columns, first, count, tile, 0, columns.shape[1], prefetch)


@vectorised()
def dense_totals(code: Code, measure: Value, *arguments: Any) -> None:
    """A measure's totals. The other arguments are those of `_dense_sums`."""
    for add_term in code.cases(measure, _TERMS):
        _dense_sums(code, add_term, *arguments)


@vectorised()
def clear_line(code: Code, panel: Memory, line: Value) -> None:
    lanes = code.lanes(panel.element)
    for lane in range(0, PANEL, lanes):
        panel[line * PANEL + lane] = code.constant(panel.element, 0, lanes)


@vectorised(types.int64)
def pack_sparse(
    code: Code,
    starts: Memory,
    features: Memory,
    values: Memory,
    row: Value,
    line_of: Memory,
    feature_of: Memory,
    lines: Value,
    panel: Memory,
    lane: Value,
) -> Value:
    """Put a CSR row in a lane, giving each new feature the next zeroed line. Return how many lines are in use."""
    used = Register(lines)
    with code.loop(starts[row], starts[row + 1]) as entry:
        feature = features[entry]
        known = lines.like(line_of[feature])
        is_new = known < 1
        line = is_new.choose(used.value, known)
        line_of[feature], feature_of[used.value] = line, feature
        used.value = is_new.choose(used.value + 1, used.value)
        panel[line * PANEL + lane] = values[entry]
    return used.value


def _sparse_sums(
    code: Code,
    add_overlap: Accumulate,
    finish: Callable[[Value], Value],
    size: int,
    panel: Memory,
    line_of: Memory,
    used: Value,
    starts: Memory,
    features: Memory,
    values: Memory,
    first: Value,
    count: Value,
    tile: Memory,
) -> None:
    """Sum an overlap over the entries of columns, merged in groups of `size`, against panel[line_of[feature], lane]."""
    lanes = code.lanes(panel.element)
    vectors = min(8, PANEL // lanes) if size == 1 else _strip(code, panel)[1]
    groups = code.loop(first / size, (first + count + (size - 1)) / size)
    with code.when(values.shape[1].equals(size)), code.loop(0, used, lanes * vectors) as lane, groups as group:
        sums = [[Register(code.constant(panel.element, 0, lanes)) for _ in range(vectors)] for _ in range(size)]
        with code.loop(starts[group], starts[group + 1]) as entry:
            line = panel.after(lane + lane.like(line_of[features[entry]]) * PANEL)
            parts = [line.load(v * lanes, lanes) for v in range(vectors)]
            for k, totals in enumerate(sums):
                value = values[entry * size + k].spread(lanes)
                for part, total in zip(parts, totals, strict=True):
                    total.value = add_overlap(part, value, total.value)
        # A group may extend past either end of the tile, so the tile has a margin there.
        for k, totals in enumerate(sums):
            for v, total in enumerate(totals):
                tile[(group * size + k - first) * PANEL + lane + v * lanes] = finish(total.value)


@vectorised()
def sparse_products(code: Code, squared_unit: Value, panel: Memory, *arguments: Any) -> None:
    """The other arguments are those of `_sparse_sums`, after its panel."""

    def scaled(total: Value) -> Value:
        return total.as_float(arguments[-1].element) * squared_unit

    steps = (_ADD_PRODUCT, _unchanged) if panel.element in (FLOAT32, FLOAT64) else (Value.pair_products_plus, scaled)
    for size in (1, GROUP):
        _sparse_sums(code, *steps, size, panel, *arguments)


def _unchanged(total: Value) -> Value:
    return total


@vectorised()
def sparse_overlaps(code: Code, measure: Value, *arguments: Any) -> None:
    for add_overlap in code.cases(measure, _OVERLAPS):
        for size in (1, GROUP):
            _sparse_sums(code, add_overlap, _unchanged, size, *arguments)


@vectorised(types.float64)
def sparse_distance(
    code: Code,
    measure: Value,
    starts: Memory,
    features: Memory,
    values: Memory,
    row: Value,
    column_starts: Memory,
    column_features: Memory,
    column_values: Memory,
    column: Value,
) -> Value:
    """One distance, summed directly over the features of either row."""
    size, past_all, zero = column_values.shape[1], 2**31, code.constant(FLOAT64, 0)
    group, total = column / size, Register(zero)
    own, other = Register(starts[row]), Register(column_starts[group])
    with code.repeat() as leave_unless:
        heads = [Register(code.constant(INDEX, past_all)) for _ in range(2)]
        with code.when(own.value < starts[row + 1]):
            heads[0].value = features[own.value].to(INDEX)
        with code.when(other.value < column_starts[group + 1]):
            heads[1].value = column_features[other.value].to(INDEX)
        lowest, x, z = heads[0].value.at_most(heads[1].value), Register(zero), Register(zero)
        leave_unless(lowest < past_all)
        with code.when(lowest >= heads[0].value):
            x.value, own.value = values[own.value], own.value + 1
        with code.when(lowest >= heads[1].value):
            z.value = column_values[(other.value - group) * size + column].to(FLOAT64)
            other.value = other.value + 1
        for add_term in code.cases(measure, _TERMS):
            total.value = add_term(x.value, z.value, total.value)
    return total.value


@vectorised()
def add_weighted(code: Code, tile: Memory, count: Value, used: Value, coef: Memory, first: Value, sums: Memory) -> None:
    """sums[output, lane] += coef[output, first:first + count] @ tile[:count, lane].

    Even and odd columns are summed separately in the tile's precision, and their total is added in float64.
    """
    lanes = code.lanes(tile.element)
    vectors = min(4, PANEL // lanes)
    whole = (used + (lanes - 1)) / (vectors * lanes) * (vectors * lanes)
    _add_weighted_lanes(code, tile, count, coef, first, sums, 0, whole, vectors)
    _add_weighted_lanes(code, tile, count, coef, first, sums, whole, used, 1)


def _add_weighted_lanes(
    code: Code,
    tile: Memory,
    count: Value,
    coef: Memory,
    first: Value,
    sums: Memory,
    start: Value | int,
    stop: Value,
    vectors: int,
) -> None:
    lanes = code.lanes(tile.element)
    with code.loop(start, stop, vectors * lanes) as lane, code.loop(0, coef.shape[0]) as output:
        weights, target = coef.row(output).after(first), sums.after(output * PANEL + lane)
        even, odd = ([Register(code.constant(tile.element, 0, lanes)) for _ in range(vectors)] for _ in range(2))

        def add(totals: list[Register], column: Value) -> None:
            weight = weights[column].spread(lanes)
            for v, total in enumerate(totals):
                total.value = tile.load(column * PANEL + lane + v * lanes, lanes).times_plus(weight, total.value)

        with code.loop(1, count, 2) as column:
            add(even, column - 1)
            add(odd, column)
        with code.when(count > count / 2 * 2):
            add(even, count - 1)
        for v in range(vectors):
            target[v * lanes] = target.load(v * lanes, lanes) + (even[v].value + odd[v].value)


@vectorised()
def store_tile(
    code: Code, tile: Memory, count: Value, store: Memory, slots: Memory, first: Value, offset: Value
) -> None:
    """store[slots[first + column], offset:offset + PANEL] = tile[column]."""
    lanes = code.lanes(tile.element)
    with code.loop(0, count) as column:
        target = store.row(slots[first + column]).after(offset)
        for lane in range(0, PANEL, lanes):
            target[lane] = tile.load(column * PANEL + lane, lanes)


@vectorised()
def store_mirrored(
    code: Code, tile: Memory, count: Value, used: Value, store: Memory, first_slot: Value, offset: Value
) -> None:
    """store[offset + lane, first_slot + column] = tile[column, lane], in whole vectors of columns."""
    size = code.lanes(tile.element)
    with code.loop(0, used, size) as lane, code.loop(0, count, size) as column:
        square = [tile.load((column + k) * PANEL + lane, size) for k in range(size)]
        # Each perfect shuffle of the square's two halves moves one bit of an entry's row number to its column number.
        for _ in range(size.bit_length() - 1):
            pairs = zip(square[: size // 2], square[size // 2 :], strict=True)
            square = [half for upper, lower in pairs for half in upper.interleaved(lower)]
        # Backwards, so that an unused lane, which goes to the last used one's place, is overwritten.
        for k in reversed(range(size)):
            store.row(offset + (lane + k).at_most(used - 1))[first_slot + column] = square[k]


@vectorised()
def flush_sums(code: Code, sums: Memory, outputs: Value, out: Memory, top: Value, offset: Value, used: Value) -> None:
    """out[top:top + outputs, offset:offset + used] += sums, and clear those sums.

    Only a sweep's last panel has unused lanes, so what they hold is never read.
    """
    lanes = code.lanes(FLOAT64)
    whole, width = used / lanes * lanes, out.shape[1]
    target = out.row(top).after(offset)

    def flush(output: Value, lane: Value, step: int) -> None:
        place, own = output * width + lane, output * PANEL + lane
        target[place] = target.load(place, step) + sums.load(own, step)
        sums[own] = code.constant(FLOAT64, 0, step)

    with code.when(whole > 0), code.loop(0, outputs) as output, code.loop(0, whole, lanes) as lane:
        flush(output, lane, lanes)
    with code.loop(whole, used) as lane, code.loop(0, outputs) as output:
        flush(output, lane, 0)

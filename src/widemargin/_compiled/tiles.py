"""The steps that make one tile of kernel values and use it.

A *panel* holds PANEL rows of data, transposed so that each row has a vector lane. A *tile* holds their
kernel values against up to TILE columns, as tile[column, lane], and stays in the first-level cache.
A *line* of a panel holds one feature of all its rows, and a *strip* is as many lanes as are summed at once.
Every lane sees the same operations in the same order, so a row's result never depends on its
neighbours or on the number of threads.
"""

import math
from collections.abc import Callable

from llvmlite import ir
from numba import types
from numpy.polynomial import Chebyshev, Polynomial

from .vectors import FLOAT32, FLOAT64, Code, Memory, Register, Value, bit_width, vectorised

PANEL = 64
TILE = 48
# Sparse columns that share many features are merged this many at a time, to read each line of a panel once.
GROUP = 4
# The most roundings that a term meets in `add_weighted`: line 8 of "The float32 error bound" in docs/solver.md.
SUM_ROUNDINGS = TILE // 2 + 2
_COLUMNS_AT_ONCE = 6


def _strip(code: Code, panel: Memory) -> tuple[int, int]:
    """Lanes per vector, and vectors per strip of a dense panel: as many as the registers can sum."""
    return code.lanes(panel.element), 4 if code.vector_bits == 512 else 2


@vectorised()
def pack_dense(code: Code, X: Memory, row: Value, centre: Memory, scale: Value, panel: Memory, lane: Value) -> None:
    """Put (X[row] - centre) * scale in a lane of a panel, laid out as [strip, feature, lane in strip]."""
    lanes, vectors = _strip(code, panel)
    width, features, source = lanes * vectors, X.shape[1], X.row(row)
    strip_start = lane / width * width
    target = panel.after(strip_start * features + (lane - strip_start))
    # Unrolled by hand, or LLVM would use scatter instructions, which are slower.
    whole = features / 4 * 4
    for start, stop, step in ((0, whole, 4), (whole, features, 1)):
        with code.loop(start, stop, step) as feature:
            moved = ((source.load(feature, step) - centre.load(feature, step)) * scale).to(panel.element)
            for k in range(step):
                target[(feature + k) * width] = moved.lane(k)


def _dense_sums(add_term: Callable[[Value, Value, Value], Value]) -> Callable[..., None]:
    """Make the step that sums a term over the features, for each lane and each of some columns."""

    def fill_tile(
        code: Code, panel: Memory, used: Value, columns: Memory, first: Value, count: Value, tile: Memory
    ) -> None:
        lanes, vectors = _strip(code, panel)
        features, zero = columns.shape[1], code.constant(panel.element, 0, lanes)
        with code.loop(0, used, lanes * vectors) as lane, code.loop(0, count, _COLUMNS_AT_ONCE) as column:
            strip = panel.after(lane * features)
            # Past the end, the last column is repeated into tile rows that are never read.
            sources = [columns.row(first + (column + k).at_most(count - 1)) for k in range(_COLUMNS_AT_ONCE)]
            sums = [[Register(zero) for _ in range(vectors)] for _ in sources]
            with code.loop(0, features) as feature:
                parts = [strip.load((feature * vectors + v) * lanes, lanes) for v in range(vectors)]
                for source, totals in zip(sources, sums, strict=True):
                    value = source[feature].spread(lanes)
                    for part, total in zip(parts, totals, strict=True):
                        total.value = add_term(part, value, total.value)
            for k, totals in enumerate(sums):
                for v, total in enumerate(totals):
                    tile[(column + k) * PANEL + lane + v * lanes] = total.value

    return vectorised()(fill_tile)


dense_products = _dense_sums(lambda x, z, total: x.times_plus(z, total))
dense_squared_distances = _dense_sums(lambda x, z, total: (x - z).times_plus(x - z, total))
dense_absolute_distances = _dense_sums(lambda x, z, total: total + abs(x - z))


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


def _sparse_products(size: int) -> Callable[..., None]:
    """Make the step that multiplies columns, merged in groups of `size`, with a panel[line_of[feature], lane]."""

    def fill_tile(
        code: Code,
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
        lanes = code.lanes(panel.element)
        vectors = min(8, PANEL // lanes) if size == 1 else _strip(code, panel)[1]
        groups = code.loop(first / size, (first + count + (size - 1)) / size)
        with code.loop(0, used, lanes * vectors) as lane, groups as group:
            sums = [[Register(code.constant(panel.element, 0, lanes)) for _ in range(vectors)] for _ in range(size)]
            with code.loop(starts[group], starts[group + 1]) as entry:
                line = panel.after(lane + lane.like(line_of[features[entry]]) * PANEL)
                parts = [line.load(v * lanes, lanes) for v in range(vectors)]
                for k, totals in enumerate(sums):
                    value = values[entry * size + k].spread(lanes)
                    for part, total in zip(parts, totals, strict=True):
                        total.value = part.times_plus(value, total.value)
            # A group may extend past either end of the tile, so the tile has a margin there.
            for k, totals in enumerate(sums):
                for v, total in enumerate(totals):
                    tile[(group * size + k - first) * PANEL + lane + v * lanes] = total.value

    return vectorised()(fill_tile)


sparse_products = _sparse_products(1)
merged_products = _sparse_products(GROUP)


def _exp2(x: Value) -> Value:
    """2**x for x < 128, to about two units in the last place. Tiny results and NaN become zero."""
    single = x.element == FLOAT32
    # The cut-offs keep later products clear of subnormal numbers, which are slow.
    degree, fraction_bits, cutoff = (6, 23, -60.0) if single else (12, 52, -900.0)
    # Adding this rounds x to a whole number, and leaves that number in the low bits.
    rounder = 1.5 * 2.0**fraction_bits
    shifted = x + rounder
    rest = x - (shifted - rounder)
    power = x.like(0.0)
    for index, coefficient in enumerate(reversed(_exp2_series(degree))):
        power = power.times_plus(rest, coefficient) if index else x.like(coefficient)
    integer = ir.IntType(bit_width(x.element))
    scaled = power.reinterpreted(integer) + (shifted.reinterpreted(integer) << fraction_bits)
    return (x > cutoff).choose(scaled.reinterpreted(x.element), 0.0)


def _exp2_series(degree: int) -> list[float]:
    """Coefficients for 2**x on [-1/2, 1/2]: a Taylor series after Chebyshev economisation, exact at zero."""
    slope = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 18)])
    short = slope.convert(kind=Chebyshev, domain=[-0.5, 0.5]).truncate(degree).convert(kind=Polynomial)
    return [1.0, *map(float, short.coef)]


def _transform(
    code: Code, tile: Memory, count: Value, used: Value, function: Callable[[Value, Value, Value], Value]
) -> None:
    """Replace each vector of the tile that has a used lane by function(vector, column, lane)."""
    lanes = min(PANEL, 4 * code.lanes(tile.element))
    with code.loop(0, count) as column, code.loop(0, used, lanes) as lane:
        index = column * PANEL + lane
        tile[index] = function(tile.load(index, lanes), column, lane)


@vectorised()
def gaussian(
    code: Code, tile: Memory, count: Value, used: Value, row_terms: Memory, column_terms: Memory, first: Value
) -> None:
    """2**(x.z - |x|^2/2 - |z|^2/2), from the dot products and the two halved lengths."""

    def kernel(product: Value, column: Value, lane: Value) -> Value:
        terms = row_terms.load(lane, product.lanes) + column_terms[first + column]
        return _exp2(product + terms)

    _transform(code, tile, count, used, kernel)


@vectorised()
def decay(code: Code, tile: Memory, count: Value, used: Value, rate: Value) -> None:
    _transform(code, tile, count, used, lambda distance, *_: _exp2(distance * (rate * -math.log2(math.e))))


@vectorised()
def hyperbolic_tangent(code: Code, tile: Memory, count: Value, used: Value, gamma: Value, coef0: Value) -> None:
    def kernel(product: Value, *_: Value) -> Value:
        argument = product.times_plus(gamma, coef0)
        tail = _exp2(abs(argument) * (-2 * math.log2(math.e)))
        return ((tail.like(1.0) - tail) / (tail + 1.0)).with_sign_of(argument)

    _transform(code, tile, count, used, kernel)


@vectorised()
def power(code: Code, tile: Memory, count: Value, used: Value, gamma: Value, coef0: Value, degree: Value) -> None:
    lanes = code.lanes(tile.element)
    with code.loop(0, count) as column, code.loop(0, used, 4 * lanes) as lane:
        index = column * PANEL + lane
        bases = [tile.load(index + v * lanes, lanes).times_plus(gamma, coef0) for v in range(4)]
        results = [Register(base.like(1.0)) for base in bases]
        with code.loop(0, degree):
            for base, result in zip(bases, results, strict=True):
                result.value = result.value * base
        for v, result in enumerate(results):
            tile[index + v * lanes] = result.value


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

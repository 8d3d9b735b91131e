"""Loops over stored kernel columns: store[slot, i] is one column's kernel value against active row i."""

from functools import reduce

from numba import types

from .._core.arrays import Array, Floats, Indices
from .algebra import dot
from .jit import compiled
from .vectors import FLOAT64, Code, Memory, Register, Value, next_ticket, vectorised

# Rows per piece of shared work: their sums stay in the first-level cache.
_ROWS_PER_CHUNK = 1024
SLOTS_AT_ONCE = 4
_BAND = 32
_VALUES_PER_LINE = 8  # of the processor's cache


@vectorised()
def add_columns(
    code: Code, store: Memory, slots: Memory, coef: Memory, first: Value, out: Memory, start: Value, stop: Value
) -> None:
    sources = [store.row(slots[first + k]) for k in range(SLOTS_AT_ONCE)]
    lanes = code.lanes(FLOAT64)
    whole = start + (stop - start) / lanes * lanes
    with code.loop(0, coef.shape[0]) as output:
        weights, target = [coef.row(output)[first + k] for k in range(SLOTS_AT_ONCE)], out.row(output)
        for low, high, width in ((start, whole, lanes), (whole, stop, 0)):
            with code.loop(low, high, width or 1) as index:
                total = Register(target.load(index, width))
                for source, weight in zip(sources, weights, strict=True):
                    total.value = source.load(index, width).to(FLOAT64).times_plus(weight, total.value)
                target[index] = total.value


def padded_count(count: int) -> int:
    """The length to which `add_stored` needs its slots and coefficients padded."""
    return -(-count // SLOTS_AT_ONCE) * SLOTS_AT_ONCE


@compiled
def add_stored(store: Array, slots: Indices, coef: Floats, out: Floats, ticket: Indices) -> None:
    """out += coef @ store[slots]. Threads that pass the same ticket share the rows."""
    while True:
        start = next_ticket(ticket) * _ROWS_PER_CHUNK
        if start >= out.shape[1]:
            return
        stop = min(start + _ROWS_PER_CHUNK, out.shape[1])
        for first in range(0, len(slots), SLOTS_AT_ONCE):
            add_columns(store, slots, coef, first, out, start, stop)


@compiled
def gather_stored(
    store: Array, slots: Indices, positions: Indices, target: Array, target_slots: Indices, ticket: Indices
) -> None:
    """target[target_slots[k], :len(positions)] = store[slots[k], positions].

    The two may share memory if one thread runs it and no value moves to a higher address.
    """
    while True:
        k = next_ticket(ticket)
        if k >= len(slots):
            return
        gather(store, slots[k], positions, target, target_slots[k])


@compiled
def largest_asymmetry(matrix: Floats, ticket: Indices) -> float:
    """The largest |matrix[i, j] - matrix[j, i]| in the bands of rows that this thread takes from the ticket."""
    largest, size = 0.0, len(matrix)
    while True:
        top = next_ticket(ticket) * _BAND
        if top >= size:
            return largest
        largest = max(largest, _band_asymmetry(matrix, top, min(top + _BAND, size)))


@vectorised(types.float64)
def _band_asymmetry(code: Code, matrix: Memory, top: Value, bottom: Value) -> Value:
    """Compare rows top to bottom with their mirror image, left of the diagonal block's right edge."""
    size, largest = matrix.shape[0], [Register(code.constant(FLOAT64, 0)) for _ in range(4)]
    whole = top + (bottom - top) / len(largest) * len(largest)
    with code.loop(0, bottom) as j:
        # The processor foresees neither so many rows at once, nor short pieces of rows that lie far apart.
        for k in range(0, _BAND + 1, _VALUES_PER_LINE):
            matrix.prefetch((j + 16) * size + top + k)
        turn = j - j / _VALUES_PER_LINE * _VALUES_PER_LINE
        for k in range(0, _BAND, _VALUES_PER_LINE):
            matrix.prefetch((top + turn + k) * size + j + 24)
        mirrored, column = matrix.row(j), matrix.after(j)
        for start, stop, step in ((top, whole, len(largest)), (whole, bottom, 1)):
            with code.loop(start, stop, step) as i:
                for k, most in enumerate(largest[:step]):
                    most.value = abs(column[(i + k) * size] - mirrored[i + k]).at_least(most.value)
    return reduce(Value.at_least, [most.value for most in largest])


@compiled
def add_picked_products(
    values: Floats,
    places: Indices,
    bounds: Indices,
    coef: Floats,
    out: Floats,
    first_row: int,
    ticket: Indices,
    picked: Floats,
) -> None:
    """The loop of `_gram.blockwise.add_block`. Threads that pass the same ticket share the rows."""
    while True:
        top = next_ticket(ticket) * _BAND
        if top >= len(values):
            return
        for row in range(top, min(top + _BAND, len(values))):
            _pick(values, row, places, picked)
            for output in range(len(coef)):
                line = coef[output]
                for segment in range(len(bounds) - 1):
                    total = dot(picked, line, bounds[segment], bounds[segment + 1])
                    out[segment * len(coef) + output, first_row + row] += total


@vectorised()
def _pick(code: Code, values: Memory, row: Value, places: Memory, picked: Memory) -> None:
    """picked[:] = values[row, places], while the next row is fetched."""
    source, width = values.row(row), values.shape[1]
    with code.loop(0, places.shape[0]) as index:
        source.prefetch(width + places[index])
        picked[index] = source[places[index]]


@vectorised()
def gather(code: Code, store: Memory, slot: Value, positions: Memory, target: Memory, target_slot: Value) -> None:
    source, destination = store.row(slot), target.row(target_slot)
    with code.loop(0, positions.shape[0], widen=True) as index:
        destination[index] = source[positions[index]]

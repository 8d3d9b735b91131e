"""Loops over stored kernel columns: store[slot, i] is one column's kernel value against active row i."""

import numpy as np

from .._core.arrays import Array, Floats, Indices
from .jit import compiled
from .vectors import FLOAT64, Code, Memory, Register, Value, next_ticket, vectorised

# Rows per piece of shared work: their sums stay in the first-level cache.
_ROWS_PER_CHUNK = 1024
SLOTS_AT_ONCE = 4
_BAND = 32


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
        for j in range(np.uint64(top), np.uint64(size)):
            for i in range(np.uint64(top), np.uint64(min(top + _BAND, size))):
                difference = abs(matrix[i, j] - matrix[j, i])
                largest = difference if difference > largest else largest


@vectorised()
def gather(code: Code, store: Memory, slot: Value, positions: Memory, target: Memory, target_slot: Value) -> None:
    source, destination = store.row(slot), target.row(target_slot)
    with code.loop(0, positions.shape[0], widen=True) as index:
        destination[index] = source[positions[index]]

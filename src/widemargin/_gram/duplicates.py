"""Find the rows of a matrix that are equal, bit for bit."""

import numpy as np

from .._compiled.jit import compiled, helper
from .._core.arrays import Array, Indices, Matrix
from .layout import flat_rows

# Odd, with well-mixed bits, so that multiplying by it spreads any bit over all the higher ones.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def first_equal_rows(X: Matrix) -> Indices:
    """For each row, the first row that equals it, which may be itself."""
    starts, features, values = flat_rows(X)
    count = len(starts) - 1
    table, hashes = np.full(2 << count.bit_length(), -1), np.empty(count, np.uint64)
    firsts = np.empty(count, np.intp)
    _find_firsts(starts, features, values.view(np.uint64), table, hashes, firsts)
    return firsts


@compiled
def _find_firsts(starts: Indices, features: Array, bits: Array, table: Indices, hashes: Array, firsts: Indices) -> None:
    """`table` is a hash table of rows, less than half full. Rows with one hash are still compared in full."""
    for row in range(len(firsts)):
        hashes[row] = own = _hash(starts, features, bits, row)
        slot = np.int64(own >> _HALF) & (len(table) - 1)
        while table[slot] >= 0:
            if hashes[table[slot]] == own and _are_equal(starts, features, bits, row, table[slot]):
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = row
        firsts[row] = table[slot]


@helper
def _hash(starts: Indices, features: Array, bits: Array, row: int) -> np.uint64:
    start, total = np.uint64(starts[row]), np.uint64(0)
    for entry in range(start, np.uint64(starts[row + 1])):
        column = np.uint64(features[entry]) if len(features) else np.uint64(entry) - start
        mixed = (bits[entry] ^ (bits[entry] >> _HALF) ^ (column * _MIXER)) * _MIXER
        total += mixed ^ (mixed >> _HALF)
    return total * _MIXER


@helper
def _are_equal(starts: Indices, features: Array, bits: Array, row: int, other: int) -> bool:
    shift = starts[other] - starts[row]
    if starts[other + 1] - starts[row + 1] != shift:
        return False
    for entry in range(starts[row], starts[row + 1]):
        if bits[entry] != bits[entry + shift] or (len(features) and features[entry] != features[entry + shift]):
            return False
    return True

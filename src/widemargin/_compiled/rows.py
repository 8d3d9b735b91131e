"""Single passes over a data matrix that NumPy could only make with large temporaries."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from llvmlite import ir
from numba import types

from .._core.arrays import Array, Floats, Indices
from .jit import compiled
from .tiles import GROUP
from .vectors import INDEX, Code, Memory, Register, Value, bit_width, vectorised

_PAST_ALL_FEATURES = 2**31


@compiled
def compress_rows(X: Floats, first: int, stop: int, starts: Indices, features: Array, values: Floats) -> None:
    """Write X as the CSR entries from `first` up to `stop`, which must be as many as its non-zeros."""
    entry, last = np.uint64(first), np.uint64(stop)
    for row in range(X.shape[0]):
        starts[row] = entry
        for feature in range(X.shape[1]):
            # Every cell is written, and a zero is then overwritten, which avoids an unpredictable branch.
            if entry < last:
                features[entry], values[entry] = feature, X[row, feature]
                entry += np.uint64(X[row, feature] != 0)


def _merger(size: int) -> Callable[..., None]:
    """Make the merge for groups of `size`. Which row has the next feature is unpredictable, so it has no branches."""

    def merge(
        code: Code,
        starts: Memory,
        features: Memory,
        values: Memory,
        chosen: Memory,
        own_starts: Memory,
        own_features: Memory,
        own_values: Memory,
    ) -> None:
        place, count = Register(code.constant(INDEX, 0)), chosen.shape[0]
        with code.loop(0, count, size) as first:
            rows = [chosen[(first + k).at_most(count - 1)] for k in range(size)]
            cursors = [Register(starts[row]) for row in rows]
            stops = [starts[(first + k < count).choose(row + 1, row)] for k, row in enumerate(rows)]
            with code.repeat() as leave_unless:
                # A row that has run out reads the matrix's first entry, and ignores it.
                goes_on = [cursor.value < stop for cursor, stop in zip(cursors, stops, strict=True)]
                entries = [goes.choose(cursor.value, 0) for goes, cursor in zip(goes_on, cursors, strict=True)]
                heads = [
                    goes.choose(features[entry].to(INDEX), _PAST_ALL_FEATURES)
                    for goes, entry in zip(goes_on, entries, strict=True)
                ]
                lowest = reduce(Value.at_most, heads)
                leave_unless(lowest < _PAST_ALL_FEATURES)
                for k, (cursor, entry, head) in enumerate(zip(cursors, entries, heads, strict=True)):
                    own_values[place.value * size + k] = _value_if(lowest >= head, values[entry])
                    cursor.value = cursor.value - (lowest >= head).to(INDEX)
                own_features[place.value], place.value = lowest, place.value + 1
            own_starts[first / size + 1] = place.value

    return vectorised()(merge)


def _value_if(condition: Value, value: Value) -> Value:
    """`value` or zero, chosen as an integer, since LLVM would branch to choose a float."""
    return condition.choose(value.reinterpreted(ir.IntType(bit_width(value.element))), 0).reinterpreted(value.element)


_copy, _merge = _merger(1), _merger(GROUP)


@compiled
def merge_rows(
    starts: Indices,
    features: Array,
    values: Floats,
    chosen: Indices,
    own_starts: Indices,
    own_features: Array,
    own_values: Array,
) -> None:
    """Copy CSR rows in groups. A group has each feature of any of its rows, and a value for each row.

    `own_starts` is zeroed, and `own_values` has a column for each row of a group: 1 or GROUP.
    """
    if not len(own_features):
        return
    if own_values.shape[1] == 1:
        _copy(starts, features, values, chosen, own_starts, own_features, own_values)
    else:
        _merge(starts, features, values, chosen, own_starts, own_features, own_values)


@compiled
def order_for_merging(
    starts: Indices, features: Array, chosen: Indices, window: int, bits: Array, order: Indices
) -> None:
    """Permute `order`, which indexes `chosen`, so that the rows of each group have many features in common.

    A group grows by the row, among the next `window`, that is most like it. `bits` is zeroed, and has a line for each
    row, whose length is a multiple of 8. Features share bits if there are too few, which only makes the order worse.
    """
    words = np.uint64(bits.shape[1])
    for k in range(len(chosen)):
        for entry in range(starts[chosen[k]], starts[chosen[k] + 1]):
            feature = np.uint32(features[entry])
            bits[k, np.uint32(feature >> 6) % np.uint32(words)] |= np.uint64(1) << np.uint64(feature & 63)
    for place in range(len(order)):
        if place % GROUP:
            group, best, least = bits[order[place - place % GROUP]], place, 2**62
            for other in range(place, min(place + window, len(order))):
                cost = _unlikeness(bits[order[other]], group)
                if cost < least:
                    best, least = other, cost
            order[place], order[best] = order[best], order[place]
            for word in range(words):
                group[word] |= bits[order[place], word]


@vectorised(types.int64)
def _unlikeness(code: Code, row: Memory, group: Memory) -> Value:
    """The features that only one of the two has."""
    total = Register(code.constant(INDEX, 0, 8))
    with code.loop(0, row.shape[0], 8) as word:
        total.value = total.value + row.load(word, 8).differing_bits(group.load(word, 8))
    return total.value.folded(Value.__add__)

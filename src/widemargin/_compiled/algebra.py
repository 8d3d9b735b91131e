"""Dot products and sums of multiples, on vectors and on the rows of a matrix.

A matrix arrives as `starts`, `features` and `values`, as in CSR. A dense one has no `features`.
"""

import numpy as np
from numba import types

from .._core.arrays import Array, Floats, Indices
from .jit import compiled
from .vectors import FLOAT64, Code, Memory, Register, Value, vectorised

# A fixed vector length keeps the order of a sum the same on every processor.
_LANES = 16


def _dot(code: Code, x: Memory, z: Memory, start: Value, stop: Value) -> Value:
    total, rest = Register(code.constant(FLOAT64, 0)), start
    for lanes in (_LANES, 4):
        whole = rest + (stop - rest) / lanes * lanes
        with code.when(whole > rest):
            totals = Register(code.constant(FLOAT64, 0, lanes))
            with code.loop(rest, whole, lanes) as k:
                totals.value = x.load(k, lanes).times_plus(z.load(k, lanes), totals.value)
            total.value = total.value + totals.value.folded(Value.__add__)
        rest = whole
    with code.loop(rest, stop) as k:
        total.value = x[k].times_plus(z[k], total.value)
    return total.value


def _add_multiple(code: Code, target: Memory, factor: Value, x: Memory, start: Value, stop: Value) -> None:
    with code.loop(start, stop, widen=True) as k:
        target[k] = x[k].times_plus(factor, target[k])


dot = vectorised(types.float64)(_dot)
add_multiple = vectorised()(_add_multiple)


@vectorised(types.float64)
def dot_row(
    code: Code, starts: Memory, features: Memory, values: Memory, row: Value, weights: Memory, line: Value
) -> Value:
    """X[row] . weights[line]"""
    start, stop, w = starts[row], starts[row + 1], weights.row(line)
    total = Register(code.constant(FLOAT64, 0))
    with code.when(features.shape[0] < 1):
        total.value = _dot(code, values.after(start), w, start.like(0), stop - start)
    with code.when(features.shape[0] > 0):
        # Two sums hide the latency of each other's additions.
        other, pairs_end = Register(total.value), start + (stop - start) / 2 * 2
        with code.loop(start, pairs_end, 2) as entry:
            total.value = values[entry].times_plus(w[features[entry]], total.value)
            other.value = values[entry + 1].times_plus(w[features[entry + 1]], other.value)
        with code.when(stop > pairs_end):
            total.value = values[pairs_end].times_plus(w[features[pairs_end]], total.value)
        total.value = total.value + other.value
    return total.value


@vectorised()
def add_row(
    code: Code,
    starts: Memory,
    features: Memory,
    values: Memory,
    row: Value,
    factor: Value,
    weights: Memory,
    line: Value,
) -> None:
    """weights[line] += factor * X[row]"""
    start, stop, w = starts[row], starts[row + 1], weights.row(line)
    with code.when(features.shape[0] < 1):
        _add_multiple(code, w, factor, values.after(start), start.like(0), stop - start)
    with code.when(features.shape[0] > 0), code.loop(start, stop, widen=True) as entry:
        w[features[entry]] = values[entry].times_plus(factor, w[features[entry]])


@compiled
def add_outer_products(
    starts: Indices, features: Array, values: Floats, rows: Indices, weights: Floats, total: Floats
) -> None:
    """Add the lower triangle of weight * x x' for sorted CSR rows x, each with a last feature of 1."""
    last = len(total) - 1
    for place in range(len(rows)):
        start, stop, weight = np.uint64(starts[rows[place]]), np.uint64(starts[rows[place] + 1]), weights[place]
        total[last, last] += weight
        for entry in range(start, stop):
            feature, scaled = np.uint64(features[entry]), weight * values[entry]
            total[last, feature] += scaled
            for earlier in range(start, entry + np.uint64(1)):
                total[feature, np.uint64(features[earlier])] += scaled * values[earlier]


@compiled
def add_rows(starts: Indices, features: Array, values: Floats, rows: Indices, coef: Floats, total: Floats) -> None:
    """total[0] += coef @ X[rows]"""
    for place in range(len(rows)):
        add_row(starts, features, values, rows[place], coef[place], total, 0)


@compiled
def dot_rows(starts: Indices, features: Array, values: Floats, rows: Indices, weights: Floats, scores: Floats) -> None:
    """scores = X[rows] @ weights[0]"""
    for place in range(len(rows)):
        scores[place] = dot_row(starts, features, values, rows[place], weights, 0)

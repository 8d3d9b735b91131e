"""Dot products and sums of multiples, on vectors and on the rows of a matrix.

A matrix arrives as `starts`, `features` and `values`, as in CSR. A dense one has no `features`.
"""

from functools import reduce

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
    with code.when(features.shape[0] > 0), code.loop(start, stop) as entry:
        w[features[entry]] = values[entry].times_plus(factor, w[features[entry]])


@vectorised()
def prefetch_row(code: Code, starts: Memory, features: Memory, values: Memory, row: Value) -> None:
    """Ask for the first entries of X[row]."""
    start = starts[row]
    for offset in range(0, 32, 8):
        values.prefetch(start + offset)
    with code.when(features.shape[0] > 0):
        for offset in (0, 16):
            features.prefetch(start + offset)


def _size(array: Memory) -> Value:
    return reduce(Value.__mul__, array.shape)


@vectorised()
def clear(code: Code, array: Memory) -> None:
    """As `fill(0)`, which takes far longer to compile."""
    with code.loop(0, _size(array), widen=True) as k:
        array[k] = code.constant(FLOAT64, 0)


@vectorised()
def copy_into(code: Code, target: Memory, source: Memory) -> None:
    with code.loop(0, _size(source)) as k:
        target[k] = source[k]


@vectorised()
def _combine(code: Code, target: Memory, a: Value, x: Memory, b: Value, z: Memory) -> None:
    with code.loop(0, target.shape[0]) as k:
        target[k] = x[k] * a + z[k] * b


@compiled
def inner_product(x: Floats, z: Floats, count: int) -> float:
    """x[:count] . z[:count]"""
    return dot(x, z, 0, count)


@compiled
def linear_combination(target: Floats, a: float, x: Floats, b: float, z: Floats) -> None:
    """target = a * x + b * z"""
    _combine(target, a, x, b, z)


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

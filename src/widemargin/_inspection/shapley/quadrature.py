"""The Shapley values of products, by a quadrature that is exact for them.

Let a kernel value be a product of one factor for each column: u[k] with the explained row's cell, and v[k] with a
background row's. Column j's Shapley value is

    (u[j] - v[j]) * the integral over t from 0 to 1 of the product over k != j of (v[k] + t (u[k] - v[k])),

since the integral of t^s (1 - t)^(m - 1 - s) is Shapley's weight for a subset of s among m columns. A column in which
the two rows agree is a constant factor. If m columns differ, the integrand is a polynomial of degree m - 1, which
ceil(m / 2) Gauss-Legendre nodes integrate exactly. Products from both ends leave out column j with no division.

On wide rows, far fewer nodes are as exact as float64 can tell. Let no factor exceed 1 in size, and let the changes
|u[k] - v[k]| add up to at most S. Then the integrand's derivative of order 2n is at most S^(2n) in size, and so Gauss's
remainder for n nodes is at most S^(2n) n!^4 / ((2n + 1) (2n)!^3). S grows with gamma, and not with the width as such.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from ..._compiled.jit import compiled
from ..._compiled.vectors import FLOAT64, Code, Memory, Register, Value, alignment_gap, vectorised
from ..._core.arrays import EPSILON, Floats, Indices, bounds_of, spans
from ..._core.threads import ThreadGroup

# The most lanes that a processor has. The vectors come in a multiple of it.
LANES = 8
# This many nodes advance together, which hides the latency of their products and fits 16 registers.
_NODES = 6
# Factors that one compiled call multiplies: some tens of milliseconds.
_FACTORS_PER_CALL = 2**27


class Rules(NamedTuple):
    """nodes[starts[m]:stops[m]], with their weights, serve m columns, and the last serve any more."""

    nodes: Floats
    weights: Floats
    starts: Indices
    stops: Indices


@cache
def _rule(size: int) -> Floats:
    nodes, weights = roots_legendre(size)
    return np.array([(1 + nodes) / 2, weights / 2])


def passes_for(columns: int, total_change: Callable[[], float]) -> int:
    """How many times `_NODES` nodes are exact for so many columns, or leave a remainder below one rounding."""
    exact = max(1, math.ceil(columns / (2 * _NODES)))
    log_change = math.log(max(total_change(), 1.0)) if exact > 1 else 0.0

    def log_remainder(n: int) -> float:
        return 2 * n * log_change + 4 * math.lgamma(n + 1) - math.log(2 * n + 1) - 3 * math.lgamma(2 * n + 1)

    return next((passes for passes in range(1, exact) if log_remainder(passes * _NODES) < math.log(EPSILON)), exact)


@lru_cache(maxsize=32)
def _rules(most_passes: int) -> Rules:
    passes = np.maximum(1, -(-np.arange(2 * _NODES * most_passes + 1) // (2 * _NODES)))
    # Large rules are rounded up to four binary digits, so that there are few to compute.
    steps = 2 ** np.maximum(0, np.frexp(passes)[1] - 4)
    sizes, chosen = np.unique(_NODES * steps * -(-passes // steps), return_inverse=True)
    (nodes, weights), bounds = np.hstack([_rule(size) for size in sizes.tolist()]), bounds_of(sizes)
    return Rules(nodes, weights, bounds[chosen], bounds[chosen + 1])


def product_values(
    factors: Floats, coef: Floats, rows: Indices, background: Indices, passes: int, threads: ThreadGroup
) -> Floats:
    """values[row, column], summed over the vectors and the background rows.

    Row i's factors in column k, one for each vector, are factors[rows[i, k]]. Equal cells must share that line.
    """
    count, rules = rows.shape[1], _rules(passes)
    sums, order = np.zeros((*rows.shape, LANES)), np.empty((3, count), np.intp)
    scratch = np.empty((count * _NODES + 1) * LANES)
    cost = len(coef) * count * passes * _NODES
    for pairs in spans(len(rows) * len(background), _FACTORS_PER_CALL // cost):
        threads.check()
        _add_pairs(factors, coef, rows, background, rules, pairs.start, pairs.stop, order, scratch, sums)
    return sums.sum(axis=2)


@vectorised()
def _add_pair(
    code: Code,
    factors: Memory,
    coef: Memory,
    order: Memory,
    differing: Value,
    nodes: Memory,
    weights: Memory,
    scratch: Memory,
    sums: Memory,
) -> None:
    """`order` holds the columns, the row's lines and the background row's. The `differing` columns come first."""
    lanes, count = code.lanes(FLOAT64), order.shape[1]
    columns, own, other = order, order.after(count), order.after(count * 2)

    with code.loop(0, coef.shape[0], lanes) as vector:

        def ends(k: Value) -> tuple[Value, Value]:
            start = factors.row(other[k]).load(vector, lanes)
            return start, factors.row(own[k]).load(vector, lanes) - start

        constant = Register(coef.load(vector, lanes))
        with code.loop(differing, count) as k:
            constant.value = constant.value * factors.row(own[k]).load(vector, lanes)
        with code.loop(0, nodes.shape[0], _NODES) as first:
            points = [nodes[first + node].spread(lanes) for node in range(_NODES)]
            before = [Register(constant.value * weights[first + node]) for node in range(_NODES)]
            with code.loop(0, differing) as k:
                (start, change), kept = ends(k), scratch.after(k * (_NODES * lanes))
                for node, (point, product) in enumerate(zip(points, before, strict=True)):
                    kept[node * lanes] = product.value
                    product.value = product.value * point.times_plus(change, start)
            after = [Register(code.constant(FLOAT64, 1.0, lanes)) for _ in points]
            with code.loop(0, differing) as step:
                k = differing - 1 - step
                (start, change), kept = ends(k), scratch.after(k * (_NODES * lanes))
                integral = code.constant(FLOAT64, 0.0, lanes)
                for node, (point, product) in enumerate(zip(points, after, strict=True)):
                    integral = kept.load(node * lanes, lanes).times_plus(product.value, integral)
                    product.value = product.value * point.times_plus(change, start)
                place = columns[k] * LANES
                sums[place] = integral.times_plus(change, sums.load(place, lanes))


@compiled
def _add_pairs(
    factors: Floats,
    coef: Floats,
    rows: Indices,
    background: Indices,
    rules: Rules,
    first: int,
    last: int,
    order: Indices,
    scratch: Floats,
    sums: Floats,
) -> None:
    count, aligned = rows.shape[1], scratch[alignment_gap(scratch) :]
    for pair in range(first, last):
        row, other, differing = pair // len(background), pair % len(background), 0
        for column in range(count):
            if rows[row, column] != background[other, column]:
                order[0, differing], order[1, differing] = column, rows[row, column]
                order[2, differing] = background[other, column]
                differing += 1
            else:
                order[1, count - 1 - (column - differing)] = rows[row, column]
        rule = min(differing, len(rules.starts) - 1)
        start, stop = rules.starts[rule], rules.stops[rule]
        _add_pair(
            factors, coef, order, differing, rules.nodes[start:stop], rules.weights[start:stop], aligned, sums[row]
        )

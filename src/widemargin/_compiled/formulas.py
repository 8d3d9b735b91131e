"""The steps that turn a tile of totals into kernel values, entry by entry. `tiles.py` defines the terms."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir
from numba import types
from numpy.polynomial import Chebyshev, Polynomial

from ..kernels._form import FORMULAS, PARAMETERS, Formula
from ..kernels._rbf import gaussian as gaussian_formula
from .tiles import PANEL
from .vectors import FLOAT32, INDEX, Code, Memory, Register, Value, bit_width, vectorised

# A sparse distance below this share of the two rows' sizes has lost too many digits, and is summed again directly.
MOST_CANCELLED = 2.0**-9
# The kernels' own code, in a tuple, which the compile cache's digest follows. Each is known by its place.
_FORMULAS = tuple(FORMULAS)


def _exp2(x: Value, is_short: bool) -> Value:
    """2**x for x < 128, to about two units in the last place or, if `is_short`, to 33 bits of float64.

    Tiny results and NaN become zero.
    """
    single = x.element == FLOAT32
    # The cut-offs keep later products clear of subnormal numbers, which are slow.
    degree, fraction_bits, cutoff = (6, 23, -60.0) if single else (7, 52, -60.0) if is_short else (12, 52, -900.0)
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


@dataclass(frozen=True)
class Entries:
    """What a kernel's formula works on: a vector of a tile's entries."""

    code: Code
    total: Value  # of the kernel's measure
    sizes: Value  # the row's plus the column's
    parameters: tuple[Value, ...]
    has_short_series: bool = False

    def exp2(self, x: Value) -> Value:
        return _exp2(x, self.has_short_series)

    def power(self, base: Value, degree: Value) -> Value:
        result = Register(base.like(1.0))
        with self.code.loop(0, degree.whole_part()):
            result.value = result.value * base
        return result.value


def _transform(
    code: Code,
    formula: Formula,
    parameters: tuple[Value, ...],
    tile: Memory,
    count: Value,
    used: Value,
    row_sizes: Memory,
    column_sizes: Memory,
    first: Value,
    factor: Value,
) -> None:
    """Apply a formula to each vector of the tile that has a used lane."""
    lanes = min(PANEL, 4 * code.lanes(tile.element))
    with code.loop(0, count) as column, code.loop(0, used, lanes) as lane:
        index = column * PANEL + lane
        sizes = row_sizes.load(factor * PANEL + lane, lanes) + column_sizes.row(first + column)[factor]
        tile[index] = formula(Entries(code, tile.load(index, lanes), sizes, parameters))


@vectorised()
def gaussian(code: Code, has_short_series: Value, tile: Memory, *arguments: Any) -> None:
    """The other arguments are those of `_transform`, after its tile. Float32 has only one series."""
    choices = (gaussian_formula, gaussian_formula if tile.element == FLOAT32 else _short_gaussian)
    for formula in code.cases(has_short_series.choose(code.constant(INDEX, 1), 0), choices):
        _transform(code, formula, (), tile, *arguments)


def _short_gaussian(entries: Entries) -> Value:
    return gaussian_formula(replace(entries, has_short_series=True))


@vectorised()
def apply_formula(code: Code, number: Value, parameters: Memory, *arguments: Any) -> None:
    """The other arguments are those of `_transform`, from its tile on."""
    own = tuple(parameters[k] for k in range(PARAMETERS))
    for formula in code.cases(number, _FORMULAS):
        _transform(code, formula, own, *arguments)


def _combine(
    code: Code, tile: Memory, other: Memory, count: Value, used: Value, join: Callable[[Value, Value], Value]
) -> None:
    lanes = min(PANEL, 4 * code.lanes(tile.element))
    with code.loop(0, count) as column, code.loop(0, used, lanes) as lane:
        index = column * PANEL + lane
        tile[index] = join(tile.load(index, lanes), other.load(index, lanes))


@vectorised()
def add_tiles(code: Code, tile: Memory, other: Memory, count: Value, used: Value, weights: Memory) -> None:
    """tile = weights[0] * tile + weights[1] * other"""
    own_weight, other_weight = weights[0], weights[1]
    _combine(code, tile, other, count, used, lambda a, b: b.times_plus(other_weight, a * own_weight))


@vectorised()
def multiply_tiles(code: Code, tile: Memory, other: Memory, count: Value, used: Value) -> None:
    _combine(code, tile, other, count, used, Value.__mul__)


@vectorised(types.boolean)
def overlaps_to_distances(
    code: Code,
    tile: Memory,
    count: Value,
    used: Value,
    row_sizes: Memory,
    column_sizes: Memory,
    first: Value,
    factor: Value,
) -> Value:
    """Say whether any distance may be below MOST_CANCELLED of its sizes. Those that are become negative."""
    least = Register(code.constant(tile.element, 0, min(PANEL, 4 * code.lanes(tile.element))))

    def distance(entries: Entries) -> Value:
        found = entries.total.times_plus(-2.0, entries.sizes)
        found = (found < entries.sizes * MOST_CANCELLED).choose(found.like(-1.0), found)
        least.value = found.at_most(least.value)
        return found

    _transform(code, distance, (), tile, count, used, row_sizes, column_sizes, first, factor)
    return least.value.folded(Value.at_most) < 0.0

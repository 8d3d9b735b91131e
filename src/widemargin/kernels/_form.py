"""How a kernel states its compiled form: a *measure* summed over the columns, and a *formula* applied to that total.

Both are functions of `_compiled.vectors.Value`s. They run once, at compile time, and write vector instructions.
A row's *size* is its squared length after centring and scaling. For a distance between sparse rows it is
the row's distance from the origin.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from .._core.arrays import Array, Floats

if TYPE_CHECKING:
    from .._compiled.formulas import Entries
    from .._compiled.vectors import Value

LOG2_E = math.log2(math.e)
PARAMETERS = 3
# The line numbers below refer to "The float32 error bound" in docs/solver.md.
UNIT_ROUNDOFF = 2.0**-24
# Line 6: values below 2**-TINY_EXPONENT get an absolute bound in place of a relative one.
TINY_EXPONENT = 40
# Line 13: past this distance, every kernel that `float32_of_distance` serves is that small.
_TINY_DISTANCE = 34.0

# From a column's two values and the total so far, to the new total.
Accumulate: TypeAlias = "Callable[[Value, Value, Value], Value]"
Formula: TypeAlias = "Callable[[Entries], Value]"


class Measure(NamedTuple):
    """On sparse rows a distance is size(x) + size(z) - 2 * overlap(x, z), and the overlap is zero where either is."""

    add_term: Accumulate
    add_overlap: Accumulate
    size_terms: Callable[[Floats], Floats]
    is_distance: bool
    cost: float  # of one term, in multiply-adds


# The sweeps compile a branch for each of these.
MEASURES: list[Measure] = []
FORMULAS: list[Formula] = []


def register_measure(measure: Measure) -> Measure:
    MEASURES.append(measure)
    return measure


def formula(function: Formula) -> Formula:
    FORMULAS.append(function)
    return function


def _add_product(x: "Value", z: "Value", total: "Value") -> "Value":
    return x.times_plus(z, total)


def _add_squared_difference(x: "Value", z: "Value", total: "Value") -> "Value":
    return (x - z).times_plus(x - z, total)


PRODUCT = register_measure(Measure(_add_product, _add_product, np.square, False, 1.0))
SQUARED_DISTANCE = register_measure(Measure(_add_squared_difference, _add_product, np.square, True, 1.0))


@formula
def unchanged(entries: "Entries") -> "Value":
    return entries.total


@formula
def decay(entries: "Entries") -> "Value":
    """exp(-rate * total)"""
    return entries.exp2(entries.total * (entries.parameters[0] * -LOG2_E))


def at_most_one(sizes: Floats) -> Floats:
    return np.where(np.isfinite(sizes), 1.0, np.inf)


def one_rounding(sizes: Floats) -> Floats:
    return np.ones(len(sizes))


def scaled_differences(sizes: Floats) -> Floats:
    """Scaling rounds each coordinate before the subtraction, which moves a distance by an ulp of the row's length."""
    return 1 + np.sqrt(sizes)


class Float32Bound(NamedTuple):
    """What lets a kernel with values in [0, 1] be computed in float32."""

    # Past this size the bound would be too wide to help.
    largest_size: float
    # From some rows' sizes, the largest size of a column, and the number of terms in each row's total,
    # to a bound on the error of the logarithm of any of the row's values that is not tiny.
    log_errors: Callable[[Floats, float, "Array | int"], Floats]


def float32_of_distance(rate: float, is_euclidean: bool) -> Float32Bound | None:
    """Line 13: for a kernel of D = rate * |x - z| whose logarithm changes no faster than D does."""

    def log_errors(sizes: Floats, largest: float, terms: "Array | int") -> Floats:
        own = rate * np.sqrt(sizes if is_euclidean else terms * sizes)
        first_order = UNIT_ROUNDOFF * (2 * own + (terms + 7) * _TINY_DISTANCE + 10)
        return first_order / np.maximum(1 - (terms + 7) * UNIT_ROUNDOFF, 1e-9)

    # At any other rate, the differences that matter could underflow or overflow when they are squared.
    return Float32Bound((1e3 / rate) ** 2, log_errors) if 1e-7 < rate < 1e7 else None


class CompiledForm(NamedTuple):
    measure: Measure
    formula: Formula
    parameters: tuple[float, ...] = ()  # at most PARAMETERS
    # Columns are multiplied by this first. A column whose scale is zero is left out.
    scale: float | Floats = 1.0
    # Sizes reach the formula multiplied by this.
    size_weight: float = 1.0
    is_centred: bool = False
    has_unit_rows: bool = False
    # Whether the formula stays accurate on a total that is taken from stored dot products. It then reads no sizes,
    # and if its total is the squared distance, its first parameter is what multiplies that.
    suits_stored_products: bool = False
    # The error bound, from the rows' sizes: K(x, z) is at most length(x) * length(z) in magnitude,
    # and is computed to within about `roundings` units in the last place of that.
    lengths: Callable[[Floats], Floats] = at_most_one
    roundings: Callable[[Floats], Floats] = one_rounding
    float32: Float32Bound | None = None

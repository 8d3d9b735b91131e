"""How a kernel states its compiled form: a *measure* summed over the columns, and a *formula* applied to that total.

Both are functions of `_compiled.vectors.Value`s. They run once, at compile time, and write vector instructions.
A row's *size* is its squared length after centring and scaling. For a distance between sparse rows it is
the row's distance from the origin.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from .._core.arrays import Floats

if TYPE_CHECKING:
    from .._compiled.tiles import Entries
    from .._compiled.vectors import Value

LOG2_E = math.log2(math.e)
PARAMETERS = 3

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


@dataclass(frozen=True, eq=False)
class CompiledForm:
    measure: Measure
    formula: Formula
    parameters: tuple[float, ...] = ()  # at most PARAMETERS
    # Columns are multiplied by this first. A column whose scale is zero is left out.
    scale: float | Floats = 1.0
    is_centred: bool = False
    has_unit_rows: bool = False
    # Whether the formula stays accurate on a total that is taken from stored dot products. It then reads no sizes,
    # and if its total is the squared distance, its first parameter is what multiplies that.
    suits_stored_products: bool = False
    # The error bound, from the rows' sizes: K(x, z) is at most length(x) * length(z) in magnitude,
    # and is computed to within about `roundings` units in the last place of that.
    lengths: Callable[[Floats], Floats] = at_most_one
    roundings: Callable[[Floats], Floats] = one_rounding

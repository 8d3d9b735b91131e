"""A built-in kernel taken apart: its elementary kernels, and the sum of weighted products that it multiplies out to.

Its columns must be given by place, as they are in a fitted kernel. Only `elementary_parts` takes any kernel.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from .._core.arrays import Indices
from ._composite import Chain, OnColumns, Product, Sum, is_builtin


class Factor(NamedTuple):
    """An elementary kernel, on these columns of the data, or on all of them if None."""

    kernel: Any
    columns: Indices | None


class Term(NamedTuple):
    weight: float
    factors: tuple[Factor, ...]


def factors_of(kernel: Any, columns: Indices | None = None) -> Iterator[Factor]:
    """Each elementary kernel, from left to right."""
    if isinstance(kernel, OnColumns):
        yield from factors_of(kernel.kernel, kernel._among(columns))
    elif isinstance(kernel, Chain):
        for part in kernel.parts:
            yield from factors_of(part, columns)
    elif not isinstance(kernel, float):
        yield Factor(kernel, columns)


def elementary_parts(kernel: Any) -> list[Any]:
    """Each elementary kernel, from left to right. A kernel that is not built in has none."""
    if type(kernel) is OnColumns:
        return elementary_parts(kernel.kernel)
    if type(kernel) in (Sum, Product):
        return [one for part in kernel.parts for one in elementary_parts(part)]
    return [kernel] if is_builtin(kernel) else []


def normal_form(kernel: Any, columns: Indices | None = None) -> list[Term]:
    """The terms that add up to the kernel. A product of sums has as many as the product of their lengths."""
    if isinstance(kernel, OnColumns):
        return normal_form(kernel.kernel, kernel._among(columns))
    if isinstance(kernel, Sum):
        return [term for part in kernel.parts for term in normal_form(part, columns)]
    if isinstance(kernel, Product):
        return [
            Term(math.prod(term.weight for term in terms), tuple(one for term in terms for one in term.factors))
            for terms in product(*(normal_form(part, columns) for part in kernel.parts))
        ]
    return [Term(kernel, ()) if isinstance(kernel, float) else Term(1.0, (Factor(kernel, columns),))]

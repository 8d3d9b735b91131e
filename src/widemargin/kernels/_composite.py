"""Kernels made of other kernels: sums, products, positive multiples, and a kernel on some of the columns."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from .._core.arrays import Floats, Indices, Matrix
from ._base import BUILTIN, Kernel, short_number, value_text


def is_builtin(kernel: object) -> bool:
    """A subclass may compute anything, so it counts as a user's function."""
    return type(kernel) in BUILTIN.values() or type(kernel) in (Sum, Product, OnColumns)


def _require_builtin(kernel: object, action: str) -> None:
    if is_builtin(kernel):
        return
    remedy = " Write one function of two matrices that computes the whole kernel." if callable(kernel) else ""
    what = f"the Python function {getattr(kernel, '__name__', type(kernel).__name__)}" if remedy else repr(kernel)
    raise TypeError(f"Only the kernels of widemargin.kernels can be {action}; got {what}.{remedy}")


@dataclass(frozen=True, init=False, repr=False)
class Chain(Kernel):
    """``k1`` and ``k2``, joined by an operator. ``a + b + c`` is held flat, so that a long chain needs no recursion."""

    parts: tuple[Any, ...]
    _symbol: ClassVar[str]
    _operator: ClassVar[Callable[[Any, Any], Any]]

    def __init__(self, k1: Any, k2: Any) -> None:
        first = k1.parts if type(k1) is type(self) else (self._checked(k1),)
        object.__setattr__(self, "parts", (*first, self._checked(k2)))
        if not any(isinstance(part, Kernel) for part in self.parts[:2]):
            raise TypeError(f"k1 or k2 must be a kernel; got {k1!r} and {k2!r}.")

    @classmethod
    def of(cls, parts: Sequence[Any]) -> Self:
        start = cls(parts[0], parts[1])
        return start._having((*start.parts, *map(cls._checked, parts[2:])))

    @staticmethod
    def _checked(part: Any) -> Any:
        raise NotImplementedError

    @property
    def k1(self) -> Any:
        return self.parts[0] if len(self.parts) == 2 else self._having(self.parts[:-1])

    @property
    def k2(self) -> Any:
        return self.parts[-1]

    def _having(self, parts: tuple[Any, ...]) -> Self:
        chain = object.__new__(type(self))
        object.__setattr__(chain, "parts", parts)
        return chain

    def _changed(self, change: Callable[[Kernel], Kernel]) -> Self:
        return self._having(tuple(change(part) if isinstance(part, Kernel) else part for part in self.parts))

    def _parameters(self) -> dict[str, Any]:
        return {"k1": self.k1, "k2": self.k2}

    def _text(self, number: Callable[[Any], str]) -> str:
        def text(part: Any) -> str:
            if not isinstance(part, Kernel):
                return short_number(part)
            return f"({part._text(short_number)})" if type(part) in (Sum, type(self)) else part._text(short_number)

        return f" {self._symbol} ".join(map(text, self.parts))

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        values = (part._values(X, Z) if isinstance(part, Kernel) else part for part in self.parts)
        return reduce(type(self)._operator, values)

    def _check_rows(self, X: Matrix, columns: Indices | None) -> None:
        for part in self.parts:
            if isinstance(part, Kernel):
                part._check_rows(X, columns)

    def _for_columns(self, count: int, names: Sequence[Any] | None) -> Self:
        return self._changed(lambda part: part._for_columns(count, names))

    def _with_gamma(self, gamma: float) -> Self:
        return self._changed(lambda part: part._with_gamma(gamma))


class Sum(Chain):
    """``k1 + k2``"""

    _symbol, _operator = "+", operator.add

    @staticmethod
    def _checked(part: Any) -> Any:
        _require_builtin(part, "added")
        return part


class Product(Chain):
    """``k1 * k2``, of which one may be a positive number."""

    _symbol, _operator = "*", operator.mul

    @staticmethod
    def _checked(part: Any) -> Any:
        if not isinstance(part, Real):
            _require_builtin(part, "multiplied, by each other or by a positive number")
            return part
        if not 0 < float(part) < math.inf:
            raise ValueError(f"A kernel's multiple must be a positive, finite number; got {part}.")
        return float(part)


@dataclass(frozen=True, repr=False)
class OnColumns(Kernel):
    """``kernel.on(columns)``. Its parameters are the kernel's own, and ``columns``."""

    kernel: Kernel
    columns: tuple[Any, ...]

    def __post_init__(self) -> None:
        _require_builtin(self.kernel, "put on some columns")
        given: Any = self.columns
        columns = list(given) if np.iterable(given) and not isinstance(given, str | set) else [given]
        if not columns or not all(isinstance(one, str | Integral) and not isinstance(one, bool) for one in columns):
            raise ValueError(f"columns must be a list of one or more places or names; got {given!r}.")
        object.__setattr__(self, "columns", tuple(str(one) if isinstance(one, str) else int(one) for one in columns))

    def _parameters(self) -> dict[str, Any]:
        return {**self.kernel._parameters(), "columns": self.columns}

    def _rebuilt(self, parameters: dict[str, Any]) -> Self:
        # The columns of an inner `on` stay as they are.
        inner = {
            name: value if name == "columns" else parameters[name] for name, value in self.kernel._parameters().items()
        }
        return type(self)(self.kernel._rebuilt(inner), parameters["columns"])

    def _text(self, number: Callable[[Any], str]) -> str:
        inner = self.kernel._text(short_number)
        return f"{f'({inner})' if isinstance(self.kernel, Chain) else inner}.on({value_text(self.columns, repr)})"

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        return self.kernel._values(X[:, list(self.columns)], Z[:, list(self.columns)])

    def _among(self, columns: Indices | None) -> Indices:
        """The data's columns that it reads, when it is itself given only `columns`."""
        own = np.array(self.columns, np.intp)
        return own if columns is None else columns[own]

    def _check_rows(self, X: Matrix, columns: Indices | None) -> None:
        self.kernel._check_rows(X, self._among(columns))

    def _for_columns(self, count: int, names: Sequence[Any] | None) -> Self:
        places = tuple(_place(column, count, names) for column in self.columns)
        own_names = None if names is None else [names[place] for place in places]
        return type(self)(self.kernel._for_columns(len(places), own_names), places)

    def _with_gamma(self, gamma: float) -> Self:
        return type(self)(self.kernel._with_gamma(gamma), self.columns)


def _place(column: int | str, count: int, names: Sequence[Any] | None) -> int:
    if isinstance(column, int):
        if not -count <= column < count:
            raise ValueError(f"The kernel is on column {column}, but it is given {count} columns, counted from 0.")
        return column % count
    if names is None:
        raise ValueError(
            f"The kernel is on the column {column!r}, but X has no column names. "
            "Pass a data frame, or give the column's place."
        )
    if column not in names:
        raise ValueError(f"The kernel is on the unknown column {column!r}. X has {value_text(tuple(names), repr)}.")
    return list(names).index(column)

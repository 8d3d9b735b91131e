"""What all the built-in kernels share, and what a kernel that has a formula of its own must supply."""

import math
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import fields, is_dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Indices, Matrix
from ._form import CompiledForm
from ._graph import Expression, RowPairs

# The kernels that have a formula of their own, by the name that `kernel=` and a model file know them by.
BUILTIN: dict[str, type["Elementary"]] = {}
_MOST_ITEMS_SHOWN = 8


class Kernel:
    """A kernel is called on two matrices, and combines with others by ``+``, ``*`` and `on`."""

    # NumPy's numbers then leave `weight * kernel` to the kernel.
    __array_ufunc__ = None

    def __call__(self, X: Any, Z: Any = None) -> Floats:
        """Return the kernel values of the rows of X against the rows of Z (by default X again)."""
        names = [list(rows.columns) for rows in (X, Z) if hasattr(rows, "columns")]
        X = _as_matrix(X)
        Z = X if Z is None else _as_matrix(Z)
        if X.shape[1] != Z.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features but Z has {Z.shape[1]}; they must be equal.")
        if sp.issparse(X) != sp.issparse(Z):
            X, Z = sp.csr_array(X), sp.csr_array(Z)
        kernel = self._for_columns(X.shape[1], names[0] if names else None)
        if len(names) == 2 and names[0] != names[1] and self._for_columns(X.shape[1], names[1]) != kernel:
            raise ValueError("X and Z have the kernel's columns in different places; give both the same order.")
        kernel._check_rows(X, None)
        kernel._check_rows(Z, None)
        return kernel._values(X, Z)

    def __add__(self, other: "Kernel") -> "Kernel":
        from ._composite import Sum

        return Sum(self, other)

    def __radd__(self, other: Any) -> "Kernel":
        from ._composite import Sum

        # The built-in `sum` starts from zero.
        return self if isinstance(other, int) and other == 0 else Sum(other, self)

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        from ._composite import Product

        return Product(self, other)

    def __rmul__(self, other: float) -> "Kernel":
        from ._composite import Product

        return Product(other, self)

    def on(self, columns: Any) -> "Kernel":
        """This kernel on some of the columns: a list of their places, counted from 0, or of a data frame's names."""
        from ._composite import OnColumns

        return OnColumns(self, columns)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name. With `deep`, those of the parts too, as ``k1__gamma`` and so on."""
        found, waiting = {}, [("", self)]
        while waiting:
            prefix, kernel = waiting.pop()
            for name, value in kernel._parameters().items():
                found[prefix + name] = value
                if deep and isinstance(value, Kernel):
                    waiting.append((f"{prefix}{name}__", value))
        return found

    def set_params(self, **params: Any) -> Self:
        """Change this kernel, and return it. Its parts, and models already fitted with it, stay as they are."""
        own, nested = self._parameters(), dict[str, dict[str, Any]]()
        for key, value in params.items():
            name, _, rest = key.partition("__")
            if name not in own:
                raise ValueError(f"Invalid parameter {name!r} for kernel {self!r}. Valid parameters are: {list(own)}.")
            if rest:
                nested.setdefault(name, {})[rest] = value
            else:
                own[name] = value
        for name, changes in nested.items():
            if not isinstance(own[name], Kernel):
                raise ValueError(f"Invalid parameter '{name}__{next(iter(changes))}': {name} is {own[name]!r}.")
            own[name] = copy(own[name]).set_params(**changes)
        vars(self).update(vars(self._rebuilt(own)))
        return self

    def __sklearn_clone__(self) -> Self:
        return deepcopy(self)

    def __repr__(self) -> str:
        return self._text(repr)

    def _parameters(self) -> dict[str, Any]:
        own: Any = self
        return (
            {field.name: getattr(self, field.name) for field in fields(own) if field.init} if is_dataclass(own) else {}
        )

    def _rebuilt(self, parameters: dict[str, Any]) -> Self:
        return type(self)(**parameters)

    def _text(self, number: Callable[[Any], str]) -> str:
        settings = (f"{name}={value_text(value, number)}" for name, value in self._parameters().items())
        return f"{type(self).__qualname__}({', '.join(settings)})"

    def _values(self, X: Matrix, Z: Matrix) -> Floats:
        """The plain float64 form, on which `certify` rests. It shares no code with the compiled form."""
        raise NotImplementedError

    def _check_rows(self, X: Matrix, columns: Indices | None) -> None:
        """Refuse values in these columns of X for which the kernel is not defined."""

    def _for_columns(self, count: int, names: Sequence[Any] | None) -> Self:
        """This kernel with every column given by its place, once it is checked against the data's columns."""
        return self

    def _with_gamma(self, gamma: float) -> Self:
        """A copy in which `gamma` stands for every gamma that was None."""
        raise NotImplementedError


class Elementary(Kernel):
    """A frozen dataclass of parameters, with a plain form and a compiled one. Its `name` makes it a built-in kernel."""

    # Whether its values fall from 1 as rows move apart. Its matrix on distinct rows is then positive definite.
    _is_radial: ClassVar[bool] = False
    # Whether it is meant for counts and shares, so that the command scales numbers to [0, 1] for it.
    _is_for_counts: ClassVar[bool] = False

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if name is not None:
            BUILTIN[name] = cls

    def _compiled_form(self, may_expand: bool) -> CompiledForm:
        """With `may_expand`, a distance may be taken from dot products."""
        raise TypeError(f"The kernel {type(self).__name__} has no compiled form.")

    def _graph_form(self, pairs: RowPairs) -> Expression:
        raise ValueError(f"The kernel {type(self).__name__} has no graph form, so it cannot be exported to ONNX.")

    @property
    def _is_indefinite(self) -> bool:
        return False

    def _gamma_range(self, X: Matrix, weights: Floats) -> tuple[float, float]:
        """The least and the largest gamma worth a search, on a sample of rows."""
        raise NotImplementedError

    def _for_columns(self, count: int, names: Sequence[Any] | None) -> Self:
        gamma = getattr(self, "gamma", None)
        if isinstance(gamma, tuple) and len(gamma) != count:
            raise ValueError(
                f"gamma has {len(gamma)} values, but {type(self).__name__} is given {count} columns. "
                "Give one gamma for each column, or a single number."
            )
        return self

    def _with_gamma(self, gamma: float) -> Self:
        own: Any = self
        return replace(own, gamma=gamma) if getattr(self, "gamma", 0.0) is None else copy(self)


def short_number(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def value_text(value: Any, number: Callable[[Any], str]) -> str:
    if not isinstance(value, tuple):
        return number(value.item() if isinstance(value, np.generic) else value)
    items = [f"{item:.3g}" if isinstance(item, float) else repr(item) for item in value]
    return f"[{', '.join(items if len(items) <= _MOST_ITEMS_SHOWN else [*items[:3], '...', *items[-3:]])}]"


def _as_matrix(X: Any) -> Matrix:
    X = sp.csr_array(X, dtype=np.float64) if sp.issparse(X) else np.asarray(X, dtype=np.float64)
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, one sample to a row; got {X.ndim}D. Reshape your data.")
    return X


def gamma_for(gamma: float | None, X: Matrix) -> float:
    return 1.0 / X.shape[1] if gamma is None else gamma


def check_gamma(gamma: object) -> None:
    if gamma is not None and not (isinstance(gamma, Real) and 0 <= float(gamma) < math.inf):
        raise ValueError(f"gamma must be a finite number, 0 or more, or None; got {gamma!r}.")


def gamma_or_gammas(gamma: Any) -> Any:
    """A number or None as it is, and one gamma to a column as a tuple, which compares and hashes by value."""
    if not (isinstance(gamma, list | tuple) or getattr(gamma, "ndim", 0) > 0):
        check_gamma(gamma)
        return gamma
    values = np.asarray(gamma)
    if values.ndim != 1 or not values.size or values.dtype.kind not in "biuf":
        raise ValueError(f"gamma must be a number, or a flat list of one number for each column; got {gamma!r}.")
    if len(wrong := np.flatnonzero(~((values >= 0) & (values < math.inf)))):
        raise ValueError(f"gamma must be finite, and 0 or more; got {values[wrong[0]]} for column {wrong[0]}.")
    return tuple(values.astype(np.float64).tolist())


def check_coef0(coef0: object) -> None:
    if not (isinstance(coef0, Real) and math.isfinite(coef0)):
        raise ValueError(f"coef0 must be a finite number; got {coef0!r}.")

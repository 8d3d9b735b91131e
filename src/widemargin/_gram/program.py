"""A built-in kernel as the steps that a sweep takes for each tile, with the error bound of their result."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from .._compiled.sweeps import ADD, FROM_DISTANCE, FROM_PRODUCT, MULTIPLY, TILE_ROOM, Steps
from .._compiled.tiles import PANEL
from .._core.arrays import Array, Floats, Indices
from ..kernels._choice import FittedKernel, is_builtin
from ..kernels._composite import Chain, OnColumns, Sum
from ..kernels._form import FORMULAS, MEASURES, PARAMETERS, UNIT_ROUNDOFF, CompiledForm
from ..kernels._rbf import gaussian

# In float32, a weight must stay within this factor of 1, clear of overflow and of slow subnormal numbers.
_WIDEST_FLOAT32_WEIGHT = 1e6


class CompiledFactor(NamedTuple):
    """An elementary kernel, and the columns that it reads: all of them, if None."""

    kernel: Any
    form: CompiledForm
    columns: Indices | None
    width: int
    scale: Floats  # one number, or one for each column that it reads


def parameters_of(values: tuple[float, ...]) -> list[float]:
    return [*map(float, values), *[0.0] * (PARAMETERS - len(values))]


class Program:
    """The kernel's tree is evaluated as it stands, so a product of sums is never multiplied out.

    The *features* are the columns that the first factor reads, then those of the second, and so on.
    """

    def __init__(self, kernel: FittedKernel, width: int, may_expand: bool) -> None:
        self.kernel, self._width, self._may_expand = kernel, width, may_expand
        self.factors: list[CompiledFactor] = []
        # The operation, the target tile, the operand, and the parameters or weights.
        self.steps: list[tuple[int, int, int, tuple[float, ...]]] = []
        if (weight := self._add(kernel, None, 0)) != 1.0:
            self.steps.append((ADD, 0, 0, (weight, 0.0)))
        factors, self._tiles = self.factors, 1 + max(step[1] for step in self.steps)
        # Of a sweep's workspace, what comes before the panel.
        self.room = len(factors) * PANEL + self._tiles * TILE_ROOM
        self.starts = [0, *accumulate(factor.width for factor in factors)]
        # The factors whose distances are expanded into dot products.
        self.expanded = [k for k, factor in enumerate(factors) if factor.form.formula is gaussian]
        self.is_gaussian = len(self.steps) == len(self.expanded)
        self.has_distances = any(factor.form.measure.is_distance for factor in factors)
        self.is_radial = all(factor.kernel._is_radial for factor in factors)
        self.size_weights = np.array([factor.form.size_weight for factor in factors])
        self.compiled = None if self.is_gaussian else self._tables()

    def _add(self, kernel: Any, columns: Indices | None, tile: int) -> float:
        """Add steps that leave the kernel's values in `tile`, but for a weight, which is returned."""
        if not is_builtin(kernel):
            raise TypeError(f"The kernel {type(kernel).__name__} has no compiled form.")
        if isinstance(kernel, OnColumns):
            return self._add(kernel.kernel, kernel._among(columns), tile)
        if not isinstance(kernel, Chain):
            self._add_factor(kernel, columns, tile)
            return 1.0
        first, *others = (part for part in kernel.parts if not isinstance(part, float))
        weight = self._add(first, columns, tile)
        for part in others:
            other_weight = self._add(part, columns, tile + 1)
            if isinstance(kernel, Sum):
                self.steps.append((ADD, tile, tile + 1, (weight, other_weight)))
                weight = 1.0
            else:
                self.steps.append((MULTIPLY, tile, tile + 1, ()))
                weight *= other_weight
        for part in kernel.parts:
            weight *= part if isinstance(part, float) else 1.0
        return weight

    def _add_factor(self, kernel: Any, columns: Indices | None, tile: int) -> None:
        form = kernel._compiled_form(self._may_expand)
        scale = np.asarray(form.scale, np.float64)
        if scale.ndim and not scale.all():
            kept = np.flatnonzero(scale) if scale.any() else np.zeros(1, np.intp)
            columns, scale = kept if columns is None else columns[kept], scale[kept]
        operation = FROM_DISTANCE if form.measure.is_distance else FROM_PRODUCT
        self.steps.append((operation, tile, len(self.factors), form.parameters))
        self.factors.append(
            CompiledFactor(kernel, form, columns, self._width if columns is None else len(columns), scale)
        )

    def _tables(self) -> Steps:
        table = np.zeros((len(self.steps), 7), np.intp)
        for fields, (operation, tile, operand, _) in zip(table, self.steps, strict=True):
            fields[:3] = operation, tile, operand
            if operation < ADD:
                form = self.factors[operand].form
                fields[3:] = MEASURES.index(form.measure), FORMULAS.index(form.formula), *self.starts[operand:][:2]
        return table, np.array([parameters_of(step[3]) for step in self.steps]), self._tiles

    def feature_columns(self) -> Indices | None:
        """Each feature's column, or None if the features are the columns."""
        if len(self.factors) == 1:
            return self.factors[0].columns
        return np.concatenate([np.arange(one.width) if one.columns is None else one.columns for one in self.factors])

    def feature_scales(self) -> Floats:
        """Each feature's scale."""
        scales = np.empty(self.starts[-1])
        for factor, start in zip(self.factors, self.starts, strict=False):
            scales[start : start + factor.width] = factor.scale
        return scales

    def bounds(self, sizes: Floats, more_roundings: Floats | None = None) -> tuple[Floats, Floats]:
        """Each row's length and roundings, as `CompiledForm` defines them. A factor may have `more_roundings`.

        By Cauchy-Schwarz, a sum's squared length is the sum of its parts'. Its relative error is their largest.
        A product's lengths multiply, and its relative errors add. Each step rounds once more.
        """
        lengths, roundings = dict[int, Floats](), dict[int, Floats]()
        with np.errstate(over="ignore", invalid="ignore"):
            for operation, tile, operand, weights in self.steps:
                if operation == ADD:
                    lengths[tile] = np.sqrt(weights[0] * lengths[tile] ** 2 + weights[1] * lengths[operand] ** 2)
                    roundings[tile] = np.maximum(roundings[tile], roundings[operand]) + 1
                elif operation == MULTIPLY:
                    lengths[tile] = lengths[tile] * lengths[operand]
                    roundings[tile] = roundings[tile] + roundings[operand] + 1
                else:
                    form, own = self.factors[operand].form, sizes[:, operand]
                    lengths[tile], roundings[tile] = form.lengths(own), form.roundings(own)
                    if more_roundings is not None:
                        roundings[tile] = roundings[tile] + more_roundings[operand]
        return lengths[0], roundings[0]

    def suits_float32(self, sizes: Floats) -> bool:
        """A product never does, as its small values would be subnormal."""
        weights = [weight for step in self.steps if step[0] == ADD for weight in step[3] if weight]
        limits = [-1.0 if factor.form.float32 is None else factor.form.float32.largest_size for factor in self.factors]
        return (
            all(step[0] != MULTIPLY for step in self.steps)
            and all(1 / _WIDEST_FLOAT32_WEIGHT <= weight <= _WIDEST_FLOAT32_WEIGHT for weight in weights)
            and bool((sizes <= limits).all())
        )

    def float32_log_errors(self, sizes: Floats, largest: Floats, terms: Sequence[Array | int]) -> Floats:
        """Line 14 of "The float32 error bound" in docs/solver.md. The arguments have an entry for each factor."""
        errors = np.zeros(len(sizes))
        for k, factor in enumerate(self.factors):
            assert factor.form.float32 is not None
            errors = np.maximum(errors, factor.form.float32.log_errors(sizes[:, k], largest[k], terms[k]))
        return errors + 3.001 * UNIT_ROUNDOFF * (len(self.steps) - len(self.factors))

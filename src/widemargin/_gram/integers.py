"""Multiply as integers the data whose values are small whole multiples of one unit, such as pixels over 255.

Two neighbouring features then share 32 bits, and one instruction multiplies and adds both, with no rounding.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._compiled.jit import compiled
from .._core.arrays import EPSILON, Array, Floats, Indices, Matrix
from .._core.threads import ThreadGroup
from ..kernels._choice import FittedKernel
from .features import SparseRows
from .layout import flat_rows, is_very_wide
from .program import Program
from .tiling import Operand, SparseTiling, Tiled, Tiling, group_size

_LARGEST_MULTIPLE = 2**15 - 1
# By Cauchy-Schwarz, no product of two rows overflows if no row's own does.
_LARGEST_PRODUCT = 2**31 - 1
# A value may differ from its multiple by the rounding of the division that made it, and of the unit.
_MOST_ROUNDING = 3 * EPSILON
# With fewer values in a row, the exponential and the packing take most of the time.
_FEWEST_VALUES = 96
# Sparse rows must have few enough pairs for their values.
_MOST_PAIRS_PER_VALUE = 0.75
# Integers are not centred. Past this size, dense rows that are would keep more digits in float32.
_LARGEST_SIZE = 256.0
_SAMPLED_VALUES = 4096


@dataclass(frozen=True)
class IntegerTiling(SparseTiling):
    """For the training rows alone, since new rows need not be such multiples."""

    def _column_data(self, operand: Operand, chosen: Indices, dtype: Any) -> tuple[Array, ...]:
        return super()._column_data(operand, chosen, np.int32)

    def closeness(self, operand: Operand, rows: Indices, centre: Indices, threads: ThreadGroup) -> Floats:
        return Tiling.closeness(self, operand, rows, centre, threads)

    def terms_per_product(self, operand: Operand) -> list[int]:
        """Converting the exact product, and scaling it, round as often as one term does."""
        return [1]


def tile_integers(kernel: FittedKernel, X: Matrix) -> Tiled | None:
    """As `tile`, for an RBF kernel with one gamma. None unless the data allows it, and it pays."""
    values = X.data if sp.issparse(X) else X.reshape(-1)
    if len(values) < _FEWEST_VALUES * X.shape[0] or is_very_wide(X):
        return None
    program = Program(kernel, X.shape[1], may_expand=True)
    is_plain = program.is_gaussian and program.factors[0].columns is None and not program.factors[0].scale.ndim
    if not (is_plain and (unit := _unit_of(values))):
        return None
    width = (X.shape[1] + 1) // 2
    most = min(int(_MOST_PAIRS_PER_VALUE * len(values)), X.shape[0] * width)
    starts, squares = np.zeros(X.shape[0] + 1, np.intp), np.empty((X.shape[0], 1))
    pairs, packed = np.empty(most + 1, np.int32), np.empty(most + 1, np.int32)
    if not _pack_pairs(*flat_rows(X), unit, starts, pairs, packed, squares):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        squared_unit = np.square(unit * program.factors[0].scale)
        sizes = squares * squared_unit
    if not (squared_unit > 1e-30 and sizes.max() <= _LARGEST_SIZE):  # float32 must hold the squared unit too
        return None
    rows = SparseRows(packed[: starts[-1]], pairs[: starts[-1]], starts, (X.shape[0], width))
    tiling = IntegerTiling(program, None, group_size(rows))
    return tiling, tiling.operand_with_sizes(rows, sizes, float(squared_unit))


def _unit_of(values: Floats) -> float:
    """The step between a sample's values, if they are all multiples of it; otherwise zero."""
    levels = np.unique(np.append(np.abs(values[:: 1 + 2 * (len(values) // (2 * _SAMPLED_VALUES))]), 0.0))
    if len(levels) < 2 or not levels[-1] / _LARGEST_MULTIPLE <= (step := np.diff(levels).min()):
        return 0.0
    unit = levels[-1] / round(levels[-1] / step)
    return float(unit) if np.allclose(np.rint(levels / unit) * unit, levels, _MOST_ROUNDING, 0.0) else 0.0


@compiled
def _pack_pairs(
    starts: Indices,
    features: Array,
    values: Floats,
    unit: float,
    own_starts: Indices,
    pairs: Array,
    packed: Array,
    squares: Floats,
) -> bool:
    """Write the rows as CSR over pairs of features, and their multiples' sums of squares. Return whether all fit."""
    place, inverse = np.int64(-1), 1 / unit
    for row in range(len(squares)):
        last_pair, total, fits, cell = np.int64(-1), 0.0, True, np.int64(0)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value, multiple = values[entry], np.rint(values[entry] * inverse)
            if value == 0:
                continue
            feature = np.int64(features[entry]) if len(features) else np.int64(entry) - starts[row]
            fits &= (abs(multiple) <= _LARGEST_MULTIPLE) & (abs(multiple * unit - value) <= _MOST_ROUNDING * abs(value))
            is_new = feature >> 1 != last_pair
            place, last_pair = min(place + is_new, np.int64(len(pairs) - 1)), feature >> 1
            cell = (0 if is_new else cell) | (np.int64(multiple) & 0xFFFF) << 16 * (feature & 1)
            pairs[np.uint64(place)], packed[np.uint64(place)], total = last_pair, cell, total + multiple * multiple
        if not (fits and total <= _LARGEST_PRODUCT and place < len(pairs) - 1):
            return False
        own_starts[row + 1], squares[row, 0] = place + 1, total
    return True

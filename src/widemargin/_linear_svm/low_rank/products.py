"""Products with some rows of a block of kernel values. They are summed in float64, whatever the block's dtype."""

from ..._compiled.jit import compiled
from ..._compiled.vectors import FLOAT64, Code, Memory, Register, Value, vectorised
from ..._core.arrays import Array, Floats, Indices

# A fixed vector length keeps the order of a sum the same on every processor.
_LANES = 16


@vectorised()
def _score_rows(code: Code, block: Memory, rows: Memory, coef: Memory, scores: Memory) -> None:
    count = coef.shape[0]
    whole = count / _LANES * _LANES
    with code.loop(0, rows.shape[0]) as place:
        values, totals = block.row(rows[place]), Register(code.constant(FLOAT64, 0, _LANES))
        with code.loop(0, whole, _LANES) as k:
            totals.value = coef.load(k, _LANES).times_plus(values.load(k, _LANES), totals.value)
        total = Register(totals.value.folded(Value.__add__))
        with code.loop(whole, count) as k:
            total.value = coef[k].times_plus(values[k], total.value)
        scores[place] = total.value


@vectorised()
def _combine_rows(code: Code, block: Memory, rows: Memory, coef: Memory, total: Memory) -> None:
    with code.loop(0, rows.shape[0]) as place:
        values, factor = block.row(rows[place]), coef[place]
        with code.loop(0, total.shape[0], widen=True) as k:
            total[k] = factor.times_plus(values[k], total[k])


@compiled
def score_rows(block: Array, rows: Indices, coef: Floats, scores: Floats) -> None:
    """scores = block[rows, : len(coef)] @ coef"""
    _score_rows(block, rows, coef, scores)


@compiled
def combine_rows(block: Array, rows: Indices, coef: Floats, total: Floats) -> None:
    """total += coef @ block[rows, : len(total)]"""
    _combine_rows(block, rows, coef, total)

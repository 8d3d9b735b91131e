"""The compiled loops over all rows, for a Newton step and a certificate. `newton.py` has the formula for an alpha."""

from collections.abc import Callable, Sequence

import numpy as np
from numba import types

from .._compiled.jit import compiled
from .._compiled.vectors import FLOAT64, Code, Memory, Register, Value, vectorised
from .._core.arrays import Floats
from .certificate import FreshSums
from .problem import LinearProblem

# The fields of `ShardSums` after `dual_w`.
RowSums = tuple[float, float, float, float, float, float]

# A fixed vector length keeps the order of a sum the same on every processor.
_LANES = 4


def _over_rows(
    code: Code, sides: Value | int, rows: Value, terms: Callable[..., Sequence[Value]], sums: int, maxima: int = 0
) -> tuple[Value, ...]:
    """Reduce terms(side, row, lanes) over all sides and rows: add up the first few, and maximise the others."""
    starts, joins = [0.0] * sums + [-np.inf] * maxima, [Value.__add__] * sums + [Value.at_least] * maxima
    wide, narrow = ([Register(code.constant(FLOAT64, start, lanes)) for start in starts] for lanes in (_LANES, 0))
    whole = rows / _LANES * _LANES
    with code.loop(0, sides) as side:
        for totals, lanes, span in ((wide, _LANES, (0, whole, _LANES)), (narrow, 0, (whole, rows, 1))):
            with code.loop(*span) as row:
                for total, join, term in zip(totals, joins, terms(side, row, lanes), strict=True):
                    total.value = join(term, total.value)
    return tuple(join(many.value.folded(join), one.value) for join, many, one in zip(joins, wide, narrow, strict=True))


def _if_unclipped(unclipped: Value, upper: Value, value: Value) -> Value:
    return (unclipped > 0).choose((unclipped < upper).choose(value, 0), 0)


@vectorised(types.UniTuple(types.float64, 6))
def _update_alphas(
    code: Code, signs: Memory, targets: Memory, penalties: Memory, smoothing: Value, diag: Value, upper: Value,
    motion: Memory, length: Value, shortfalls: Memory, previous: Memory, alphas: Memory, beta: Memory, active: Memory,
) -> tuple[Value, ...]:  # fmt: skip
    sides, rows = signs.shape
    rate = diag.like(1) / (diag + smoothing)

    def terms(side: Value, row: Value, lanes: int) -> Sequence[Value]:
        place = side * rows + row
        penalty, sign, old = penalties.load(row, lanes), signs.load(place, lanes), previous.load(place, lanes)
        move = (length > 0).choose(sign * motion.load(row, lanes) * length, 0)
        shortfalls[place] = shortfall = shortfalls.load(place, lanes) - move
        unclipped = (shortfall + old * smoothing) * rate
        alphas[place] = alpha = unclipped.at_least(0).at_most(upper)
        beta[row] = (side > 0).choose(beta.load(row, lanes), 0) + penalty * sign * alpha
        active[row] = (side > 0).choose(active.load(row, lanes), 0) + _if_unclipped(unclipped, upper, penalty)
        excess, change = shortfall.like(0).at_least(shortfall), alpha - old
        loss = penalty * excess * (diag > 0).choose(excess, 1)
        dual_term = penalty * alpha * (sign * targets.load(place, lanes) - alpha * (diag * 0.5))
        return loss, dual_term, penalty * alpha, penalty * change * change, abs(change), shortfall

    return _over_rows(code, sides, rows, terms, sums=4, maxima=2)


@compiled
def update_alphas(
    signs: Floats, targets: Floats, penalties: Floats, smoothing: float, diag: float, upper: float,
    motion: Floats, length: float, shortfalls: Floats, previous: Floats, alphas: Floats, beta: Floats, active: Floats,
) -> RowSums:  # fmt: skip
    """Move the scores by length * motion. Set the alphas, `beta`, and each row's weight in the Newton system."""
    return _update_alphas(
        signs, targets, penalties, smoothing, diag, upper, motion, length, shortfalls, previous, alphas, beta, active
    )


@vectorised(types.UniTuple(types.float64, 2))
def _slope_along(
    code: Code, signs: Memory, penalties: Memory, shortfalls: Memory, previous: Memory, smoothing: Value, diag: Value,
    upper: Value, alphas: Memory, motion: Memory, length: Value,
) -> tuple[Value, ...]:  # fmt: skip
    sides, rows = signs.shape
    rate = diag.like(1) / (diag + smoothing)

    def terms(side: Value, row: Value, lanes: int) -> Sequence[Value]:
        place = side * rows + row
        fall = signs.load(place, lanes) * motion.load(row, lanes)
        unclipped = (shortfalls.load(place, lanes) - fall * length + previous.load(place, lanes) * smoothing) * rate
        weighted = penalties.load(row, lanes) * fall
        growth = weighted * (alphas.load(place, lanes) - unclipped.at_least(0).at_most(upper))
        return growth, _if_unclipped(unclipped, upper, weighted * fall)

    growth, curvature = _over_rows(code, sides, rows, terms, sums=2)
    return growth, curvature * rate


@compiled
def slope_along(
    signs: Floats, penalties: Floats, shortfalls: Floats, previous: Floats, smoothing: float, diag: float,
    upper: float, alphas: Floats, motion: Floats, length: float,
) -> tuple[float, float]:  # fmt: skip
    """When scores move by length * motion: how much the smoothed loss's slope has grown, and its curvature."""
    return _slope_along(signs, penalties, shortfalls, previous, smoothing, diag, upper, alphas, motion, length)


@vectorised(types.UniTuple(types.float64, 3))
def measure_change(code: Code, new: Memory, old: Memory) -> tuple[Value, ...]:
    """How many more rows have changed than are not zero, the summed size of the changes, and the new sum."""

    def terms(_: Value, row: Value, lanes: int) -> Sequence[Value]:
        value = new.load(row, lanes)
        change, one = abs(value - old.load(row, lanes)), value.like(1)
        return (change > 0).choose(one, 0) - (abs(value) > 0).choose(one, 0), change, value

    return _over_rows(code, 1, new.shape[0], terms, sums=3)


def sum_rows(problem: LinearProblem, scores: Floats, beta: Floats) -> FreshSums:
    return sum_batch(problem.pick(None), scores[None], beta[None])[0]


def sum_batch(batch: LinearProblem, scores: Floats, beta: Floats) -> list[FreshSums]:
    terms, sums = np.empty((len(beta), 4, beta.shape[1])), np.empty((len(beta), len(FreshSums._fields)))
    _row_terms(batch.signs, batch.targets, batch.penalties, batch.diag, batch.upper, scores, beta, terms, sums)
    # NumPy adds in pairs, so its rounding hardly grows with the rows.
    sums[:, :4] = terms.sum(axis=2)
    return list(map(FreshSums._make, sums.tolist()))


@compiled
def _row_terms(
    signs: Floats,
    targets: Floats,
    penalties: Floats,
    diag: float,
    upper: float,
    scores: Floats,
    beta: Floats,
    terms: Floats,
    sums: Floats,
) -> None:
    """For each problem, set the rows' `terms` of the first four fields of `FreshSums`, and the others in `sums`."""
    for k in range(len(beta)):
        violation, worst_shortfall, out_of_bounds, score_size = 0.0, -np.inf, 0.0, 0.0
        for row in range(beta.shape[1]):
            penalty, loss, dual_term, allowed = penalties[k, row], 0.0, 0.0, 0.0
            for side in range(signs.shape[1]):
                sign, target = signs[k, side, row], targets[k, side, row]
                shortfall = sign * (target - scores[k, row])
                alpha = max(sign * beta[k, row], 0.0) / (penalty if penalty > 0 else 1.0)
                excess = 0.0 if shortfall < 0 else shortfall  # a NaN is passed on
                loss += excess * (excess if diag else 1.0)
                dual_term += alpha * (sign * target - 0.5 * diag * alpha)
                allowed += sign * min(alpha, upper)
                slope, could_rise = shortfall - diag * alpha, (alpha < upper * (1 - 1e-14)) & (penalty > 0)
                violation = max(violation, max(slope if could_rise else 0.0, -slope if alpha > 0 else 0.0))
                worst_shortfall = max(worst_shortfall, shortfall)
            terms[k, 0, row], terms[k, 1, row] = penalty * loss, penalty * dual_term
            terms[k, 2, row], terms[k, 3, row] = beta[k, row], abs(beta[k, row])
            out_of_bounds = max(out_of_bounds, abs(beta[k, row] - penalty * allowed))
            score_size = max(score_size, abs(scores[k, row]))
        sums[k, 4], sums[k, 5], sums[k, 6], sums[k, 7] = violation, worst_shortfall, out_of_bounds, score_size

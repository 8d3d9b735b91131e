"""The loops of the linear solvers, for the problem in `_linear_svm.problem`."""

import numpy as np

from .._compiled.algebra import add_row, dot_row
from .._compiled.jit import compiled
from .._core.arrays import Array, Floats, Indices


@compiled
def respond(
    signs: Floats,
    targets: Floats,
    penalties: Floats,
    shortfalls: Floats,
    anchors: Floats,
    width: float,
    softness: float,
    cap: float,
    shares: Floats,
    beta: Floats,
    curved: Floats,
) -> tuple[float, float, float, float, float]:
    """Set each share to its best response, and add to each row's `beta` and, if it is not clipped, `curved`.

    Returns the loss, the reward, the sum of multipliers, and the shares' distance from their anchors:
    weighted and squared, and at most.
    """
    loss = reward = mass = distance = farthest = 0.0
    rate = 1 / (softness + width)
    for side in range(len(signs)):
        for row in range(len(penalties)):
            penalty, sign, anchor = penalties[row], signs[side, row], anchors[side, row]
            wish = (shortfalls[side, row] + width * anchor) * rate
            shares[side, row] = share = min(max(wish, 0.0), cap)
            beta[row] += penalty * sign * share
            curved[row] += penalty * ((wish > 0) & (wish < cap))
            excess = max(shortfalls[side, row], 0.0)
            loss += penalty * excess * (excess if softness else 1.0)
            reward += penalty * share * (sign * targets[side, row] - 0.5 * softness * share)
            mass += penalty * share
            distance += penalty * (share - anchor) * (share - anchor)
            farthest = max(farthest, abs(share - anchor))
    return loss, reward, mass, distance, farthest


@compiled
def slope_along(
    signs: Floats,
    penalties: Floats,
    shortfalls: Floats,
    anchors: Floats,
    width: float,
    softness: float,
    cap: float,
    shares: Floats,
    motion: Floats,
    length: float,
) -> tuple[float, float]:
    """When scores move by length * motion: how much the smoothed loss's slope has grown, and its curvature."""
    growth = curvature = 0.0
    rate = 1 / (softness + width)
    for side in range(len(signs)):
        for row in range(len(penalties)):
            change = -signs[side, row] * motion[row]
            wish = (shortfalls[side, row] + length * change + width * anchors[side, row]) * rate
            growth += penalties[row] * change * (min(max(wish, 0.0), cap) - shares[side, row])
            curvature += penalties[row] * change * change * ((wish > 0) & (wish < cap))
    return growth, curvature * rate


@compiled
def add_outer_products(
    starts: Indices, features: Array, values: Floats, rows: Indices, weights: Floats, total: Floats
) -> None:
    """Add the lower triangle of weight * x x' for sorted CSR rows x, each with a last feature of 1."""
    last = len(total) - 1
    for place in range(len(rows)):
        start, stop, weight = np.uint64(starts[rows[place]]), np.uint64(starts[rows[place] + 1]), weights[place]
        total[last, last] += weight
        for entry in range(start, stop):
            feature, scaled = np.uint64(features[entry]), weight * values[entry]
            total[last, feature] += scaled
            for earlier in range(start, entry + np.uint64(1)):
                total[feature, np.uint64(features[earlier])] += scaled * values[earlier]


@compiled
def add_rows(starts: Indices, features: Array, values: Floats, rows: Indices, coef: Floats, total: Floats) -> None:
    """total[0] += coef @ X[rows]"""
    for place in range(len(rows)):
        add_row(starts, features, values, rows[place], coef[place], total, 0)


@compiled
def dot_rows(starts: Indices, features: Array, values: Floats, rows: Indices, weights: Floats, scores: Floats) -> None:
    """scores = X[rows] @ weights[0]"""
    for place in range(len(rows)):
        scores[place] = dot_row(starts, features, values, rows[place], weights, 0)


@compiled
def coordinate_pass(
    starts: Indices,
    features: Array,
    values: Floats,
    lengths: Floats,
    signs: Floats,
    targets: Floats,
    penalties: Floats,
    softness: float,
    cap: float,
    reach: float,
    clearance: float,
    order: Indices,
    shares: Floats,
    weights: Floats,
) -> tuple[int, float]:
    """Maximise the dual over one share at a time, in `order`, which holds flat places in `shares`.

    The last of weights[0] is the intercept. Shares that rest more than `clearance` inside a bound are dropped
    from the front part of `order`. Returns that part's length, and the largest violation met.
    """
    count, last = len(penalties), weights.shape[1] - 1
    kept, worst = 0, 0.0
    for place in order:
        side = np.int64(place >= count)
        row = place - side * count
        sign, share = signs[side, row], shares[side, row]
        score = dot_row(starts, features, values, row, weights, 0) + weights[0, last]
        slope = sign * (targets[side, row] - score) - softness * share
        is_held = (share <= 0 and slope <= 0) or (share >= cap and slope >= 0)
        if is_held and abs(slope) > clearance:
            continue
        order[kept], kept = place, kept + 1
        if not is_held:
            worst = max(worst, abs(slope))
            curvature = max(penalties[row] * (lengths[row] + reach) + softness, 1e-300)
            shares[side, row] = min(max(share + slope / curvature, 0.0), cap)
            change = sign * penalties[row] * (shares[side, row] - share)
            add_row(starts, features, values, row, change, weights, 0)
            weights[0, last] += reach * change
    return kept, worst

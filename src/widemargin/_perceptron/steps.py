"""The perceptron's compiled loops, for several one-against-rest decisions at once.

Row i is on the positive side of decision k if labels[i] == positives[k]. A mistake adds rates[i], with that sign,
to the dual coefficient coef[k, i]. `late` sums each change times the step at which it came, which gives the
average over all steps. `update_norms` sums the norms of all updates, which bounds the rounding in a score.
`losses` sums the size of each mistaken score, which is the perceptron's loss.
"""

import numpy as np

from .._compiled.algebra import add_multiple, add_row, dot_row
from .._compiled.jit import compiled
from .._compiled.vectors import Code, Memory, Value, vectorised
from .._core.arrays import EPSILON, Array, Floats, Indices, Mask

# A score below this times its row's length times `update_norms` is zero but for rounding. Counting it as zero is what
# makes the primal and dual forms, and dense and sparse rows, take the same steps.
ROUNDING = 4 * EPSILON
# In entries: a cache line, and the most that is worth asking for at once.
_LINE, _MOST_PREFETCHED = 8, 256


@vectorised()
def _prefetch(code: Code, values: Memory, start: Value, stop: Value) -> None:
    with code.loop(start, stop.at_most(start + _MOST_PREFETCHED), _LINE) as entry:
        values.prefetch(entry)


@compiled
def primal_steps(
    starts: Indices,
    features: Array,
    values: Floats,
    bias: float,
    lengths: Floats,
    labels: Indices,
    rates: Floats,
    order: Indices,
    positives: Indices,
    decisions: Indices,
    steps: Indices,
    update_norms: Floats,
    losses: Floats,
    weights: Floats,
    late_weights: Floats,
    is_learning: bool,
    wrong: Mask,
) -> None:
    """Present the rows in `order`, and mark each mistake in `wrong`. The last weight is the intercept."""
    last = weights.shape[1] - 1
    for place in range(len(order)):
        row, following = order[place], order[min(place + 1, len(order) - 1)]
        # Shuffled rows come from main memory. Each decision asks for a share of the next, while it works on this one.
        fetched, share = starts[following], (starts[following + 1] - starts[following]) // len(decisions) + 1
        for k in decisions:
            _prefetch(values, fetched, fetched + share)
            fetched += share
            sign = 1.0 if labels[row] == positives[k] else -1.0
            score = dot_row(starts, features, values, row, weights, k) + weights[k, last]
            if sign * score > ROUNDING * lengths[row] * update_norms[k]:
                continue
            wrong[k, place] = True
            if is_learning:
                losses[k] += max(-sign * score, 0.0)
                change = sign * rates[row]
                delay = change * (steps[k] + place)
                add_row(starts, features, values, row, change, weights, k)
                add_row(starts, features, values, row, delay, late_weights, k)
                weights[k, last] += bias * change
                late_weights[k, last] += bias * delay
                update_norms[k] += rates[row] * lengths[row]


@compiled
def dual_steps(
    block: Floats,
    lengths: Floats,
    labels: Indices,
    rates: Floats,
    order: Indices,
    positives: Indices,
    decisions: Indices,
    steps: Indices,
    update_norms: Floats,
    losses: Floats,
    scores: Floats,
    coef: Floats,
    late: Floats,
    queue: Indices,
    queued: int,
    room: int,
    wrong: Mask,
    dropped: Indices,
) -> None:
    """Present a block's rows in `order`, keeping the `scores` of all its rows up to date.

    Once `room` more rows have become support vectors, each further one drops the oldest, which is noted in `dropped`.
    `queue` starts with the `queued` oldest support vectors, and has space for the new ones.
    """
    size, oldest = scores.shape[1], 0
    for place in range(len(order)):
        row, was_stored, is_wrong = order[place], False, False
        for k in range(len(coef)):
            was_stored |= coef[k, row] != 0
        for k in decisions:
            sign = 1.0 if labels[row] == positives[k] else -1.0
            if not sign * scores[k, row] > ROUNDING * lengths[row] * update_norms[k]:
                wrong[k, place] = is_wrong = True
                losses[k] += max(-sign * scores[k, row], 0.0)
                change = sign * rates[row]
                coef[k, row] += change
                late[k, row] += change * (steps[k] + place)
                add_multiple(scores[k], change, block[row], np.int64(0), size)
                update_norms[k] += rates[row] * lengths[row]
        if is_wrong and not was_stored:
            queue[queued] = row
            queued, room = queued + 1, room - 1
            if room < 0:
                dropped[place] = old = queue[oldest]
                oldest += 1
                for k in range(len(coef)):
                    add_multiple(scores[k], -coef[k, old], block[old], np.int64(0), size)
                    coef[k, old] = late[k, old] = 0.0

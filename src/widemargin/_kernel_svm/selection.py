"""Measure each variable's violation of its KKT condition, and mark the largest for a working set.

`engine._select` and `decomposition.WorkingSetSelector` build their working sets from these. SMO's choice of two
variables within a working set is in `smo.py`.
"""

import numpy as np

from .._compiled.jit import compiled
from .._compiled.vectors import FLOAT64, Code, Memory, Register, Value, vectorised
from .._core.arrays import Floats, Indices, Mask


@compiled
def measure_violations(
    target: Floats,
    scores: Floats,
    position: Indices,
    beta: Floats,
    lower: Floats,
    upper: Floats,
    group_bounds: Indices,
    violations: Floats,
    largest: Floats,
) -> float:
    """Return the KKT gap, having measured each variable's violation in both directions.

    violations[0] is the residual and violations[1] its negative, each -inf where a bound forbids that direction.
    largest[group, direction] is the largest of them.
    """
    gap = -np.inf
    for group in range(len(largest)):
        most_up = most_down = -np.inf
        for k in range(np.uint64(group_bounds[group]), np.uint64(group_bounds[group + 1])):
            residual = target[k] - scores[0, np.uint64(position[k])]
            up = residual if beta[k] < upper[k] else -np.inf
            down = -residual if beta[k] > lower[k] else -np.inf
            violations[0, k], violations[1, k] = up, down
            most_up = up if up > most_up else most_up
            most_down = down if down > most_down else most_down
        largest[group, 0], largest[group, 1] = most_up, most_down
        if most_up + most_down > gap:
            gap = most_up + most_down
    return gap


@compiled
def mark_largest(
    violations: Floats, group_bounds: Indices, skipped: int, stride: int, chosen: Mask, keys: Floats, heap: Indices
) -> None:
    """For each group and direction, add to `chosen` as many of the largest other violations as `heap` holds.

    Only every `stride`-th variable is looked at, after the first `skipped`. `keys` and `heap` are scratch space, and
    `keys` is the longer by at least one.
    """
    for group in range(len(group_bounds) - 1):
        for direction in range(2):
            _mark(
                violations,
                direction,
                group_bounds[group] + skipped,
                group_bounds[group + 1],
                stride,
                chosen,
                keys,
                heap,
            )


@vectorised()
def _mark(
    code: Code,
    violations: Memory,
    direction: Value,
    start: Value,
    stop: Value,
    stride: Value,
    chosen: Memory,
    keys: Memory,
    heap: Memory,
) -> None:
    """Keep a min-heap of the largest so far. Most variables fail the first comparison."""
    quota, own = heap.shape[0], violations.row(direction)
    with code.loop(0, quota) as place:
        keys[place], heap[place] = code.constant(FLOAT64, -np.inf), place.like(-1)
    keys[quota] = code.constant(FLOAT64, np.inf)
    with code.loop(start, stop, stride) as k, code.when(own[k] > keys[0]), code.when(chosen[k] < 1):
        node = Register(k.like(0))
        with code.repeat() as leave_unless:
            left = node.value * 2 + 1
            leave_unless(left < quota)
            child = (keys[left + 1] < keys[left]).choose(left + 1, left)
            leave_unless(keys[child] < own[k])
            keys[node.value], heap[node.value] = keys[child], heap[child]
            node.value = child
        keys[node.value], heap[node.value] = own[k], k
    with code.loop(0, quota) as place, code.when(heap[place] >= 0):
        chosen[heap[place]] = place.like(1)

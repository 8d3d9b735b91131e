"""Choose the next working set: the variables that most want to rise, and those that most want to fall."""

import numpy as np

from .._compiled.jit import compiled
from .._compiled.vectors import FLOAT64, Code, Memory, Register, Value, vectorised
from .._core.arrays import Floats, Indices, Mask


@compiled
def measure_pulls(
    target: Floats,
    scores: Floats,
    position: Indices,
    beta: Floats,
    lower: Floats,
    upper: Floats,
    group_bounds: Indices,
    pulls: Floats,
    strongest: Floats,
) -> float:
    """Return the KKT gap, having measured each variable's pull up and down.

    pulls[0] is the residual, pulls[1] its negative, each -inf where a bound forbids that direction.
    strongest[group, direction] is the largest of them.
    """
    gap = -np.inf
    for group in range(len(strongest)):
        most_up = most_down = -np.inf
        for k in range(np.uint64(group_bounds[group]), np.uint64(group_bounds[group + 1])):
            residual = target[k] - scores[0, np.uint64(position[k])]
            up = residual if beta[k] < upper[k] else -np.inf
            down = -residual if beta[k] > lower[k] else -np.inf
            pulls[0, k], pulls[1, k] = up, down
            most_up = up if up > most_up else most_up
            most_down = down if down > most_down else most_down
        strongest[group, 0], strongest[group, 1] = most_up, most_down
        if most_up + most_down > gap:
            gap = most_up + most_down
    return gap


@compiled
def mark_strongest(
    pulls: Floats, group_bounds: Indices, skipped: int, stride: int, chosen: Mask, keys: Floats, heap: Indices
) -> None:
    """For each group and direction, add to `chosen` as many of the strongest other pulls as `heap` holds.

    Only every `stride`-th variable is looked at, after the first `skipped`.
    """
    for group in range(len(group_bounds) - 1):
        for direction in range(2):
            _mark(pulls, direction, group_bounds[group] + skipped, group_bounds[group + 1], stride, chosen, keys, heap)


@vectorised()
def _mark(
    code: Code,
    pulls: Memory,
    direction: Value,
    start: Value,
    stop: Value,
    stride: Value,
    chosen: Memory,
    keys: Memory,
    heap: Memory,
) -> None:
    """Keep a min-heap of the strongest so far. Most variables fail the first comparison."""
    quota, own = heap.shape[0], pulls.row(direction)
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

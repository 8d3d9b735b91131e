"""Choose the next working set: the variables that most want to rise, and those that most want to fall."""

import numpy as np

from .._arrays import Floats, Indices, Mask
from .jit import compiled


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
    quota = len(heap)
    for group in range(len(group_bounds) - 1):
        for direction in range(2):
            # A min-heap of the strongest so far; most variables fail the first comparison.
            for node in range(quota):
                keys[node], heap[node] = -np.inf, -1
            keys[quota] = np.inf
            weakest = -np.inf
            for k in range(
                np.uint64(group_bounds[group] + skipped), np.uint64(group_bounds[group + 1]), np.uint64(stride)
            ):
                key = pulls[direction, k]
                if key > weakest and not chosen[k]:
                    node, child = 0, 1
                    while child < quota:
                        child += keys[child + 1] < keys[child]
                        if keys[child] >= key:
                            break
                        keys[node], heap[node] = keys[child], heap[child]
                        node, child = child, 2 * child + 1
                    keys[node], heap[node] = key, k
                    weakest = keys[0]
            for node in range(quota):
                if heap[node] >= 0:
                    chosen[heap[node]] = True

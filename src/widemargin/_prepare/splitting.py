"""Seeded samples of rows that leave every class something to be learnt from."""

import numpy as np

from .._core.arrays import Array, Indices


def split(count: int, labels: Array | None, share: float, seed: int) -> tuple[Indices, Indices]:
    """The rows that stay, and about `share` of them that go: that share of each class, but never its last row."""
    order = np.random.default_rng(seed).permutation(count)
    classes = np.zeros(count, np.intp) if labels is None else np.unique(labels, return_inverse=True)[1]
    order = order[np.argsort(classes[order], kind="stable")]
    sizes = np.bincount(classes)
    ends = np.cumsum(sizes)
    # Rounding the running total, and not each class, keeps many small classes from all rounding the same way.
    quotas = np.minimum(np.diff(np.floor(ends * share + 0.5), prepend=0), sizes - 1)
    goes = np.arange(count) - np.repeat(ends - sizes, sizes) < np.repeat(quotas, sizes)
    return np.sort(order[~goes]), np.sort(order[goes])


def sample(count: int, labels: Array | None, most: int, seed: int) -> Indices:
    return split(count, labels, max(0.0, 1 - most / count), seed)[0]


def folds(count: int, labels: Array | None, most: int, seed: int) -> list[tuple[Indices, Indices]]:
    """Training and test rows of up to `most` folds, stratified. A class's only row is always trained on."""
    order = np.random.default_rng(seed).permutation(count)
    if labels is not None:
        _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        order = order[np.argsort(classes[order], kind="stable")]
        order = order[sizes[classes[order]] > 1]
    # R^2 needs two rows to a fold.
    number = min(most, len(order) // 2)
    tests = [np.sort(order[fold::number]) for fold in range(number)]
    return [(np.setdiff1d(np.arange(count), test), test) for test in tests]

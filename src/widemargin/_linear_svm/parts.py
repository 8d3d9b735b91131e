"""Partitions of the training rows, which may lie on other machines, and the statistics that a fit takes from them.

Every statistic adds up across partitions, and none depends on how the rows were cut.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Array, Floats, Indices, Samples, as_float64, bytes_of, join_rows, spans, take_rows
from .._core.threads import ThreadGroup
from .._gram.design import Design
from .._gram.layout import as_sparse, variance
from .problem import Task
from .shard import Shard

_MOST_CLASSES = 10_000


@dataclass(frozen=True)
class Partition:
    X: Samples
    y: Array  # targets, or labels as indices into the classes
    weights: Floats
    first_row: int  # its number in the whole data
    design: Design | None = None

    def random_keys(self, seed: int) -> Floats:
        """A pseudo-random key from 0 to 1 for each row, hashed from its row number. A row of weight zero gets 2."""
        mixed = np.arange(self.first_row, self.first_row + len(self.y), dtype=np.uint64) + np.uint64(seed << 32)
        for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed *= np.uint64(factor)
            mixed ^= mixed >> np.uint64(31)
        return np.where(self.weights > 0, mixed * 2.0**-64, 2.0)

    def lowest_keys(self, threads: ThreadGroup, seed: int, count: int) -> list[float]:
        keys = self.random_keys(seed)
        return np.sort(keys[keys <= 1])[:count].tolist()

    def draw(self, threads: ThreadGroup, seed: int, highest_key: float) -> "SampledRows":
        rows = np.flatnonzero(self.random_keys(seed) <= highest_key)
        return SampledRows(take_rows(self.X, rows), self.first_row + rows)

    def sample(self, threads: ThreadGroup, seed: int, fraction: float) -> "Partition":
        rows = np.flatnonzero(self.random_keys(seed) < fraction)
        return Partition(take_rows(self.X, rows), self.y[rows], self.weights[rows], 0)

    def start(self, threads: ThreadGroup, task: Task) -> tuple[Shard, float]:
        assert self.design is not None
        return Shard.start(self.design, task.problem(self.y, self.weights)), 0.0

    def label_totals(self, threads: ThreadGroup) -> list[tuple[Array, Floats]]:
        try:
            labels, places = np.unique(self.y, return_inverse=True)
        except TypeError:
            raise ValueError("y mixes labels of different types, such as numbers and text.") from None
        if len(labels) > _MOST_CLASSES:
            raise ValueError(f"y has over {_MOST_CLASSES} distinct labels. For a continuous target, use a regression.")
        return [(labels, np.bincount(places, self.weights).astype(np.float64))]

    def numbered(self, threads: ThreadGroup, classes: Array) -> "Partition":
        """With labels as indices into the classes. A row of any other label loses its weight."""
        places = np.minimum(classes.searchsorted(self.y), len(classes) - 1)
        return replace(self, y=places, weights=self.weights * (classes[places] == self.y))

    def cell_moments(self, threads: ThreadGroup) -> "Moments":
        total = Moments(0.0, 0.0, 0.0)
        for rows in spans(len(self.y), 2**22 // min(self.X.shape[1], 2**12)):
            block, weights = as_float64(self.X[rows]), self.weights[rows]
            if weight := float(weights.sum()):
                mean = float(weights @ np.ravel(block.sum(axis=1))) / weight / block.shape[1]
                total += Moments(weight, mean, variance(as_sparse(block) if sp.issparse(block) else block, weights))
        return total

    def __sizeof__(self) -> int:
        return bytes_of(self.X) + 2 * self.weights.nbytes

    def totals(self, threads: ThreadGroup) -> Floats:
        """The count and weight of the rows that have any, and the sum and squares of their y."""
        y = self.y[self.weights > 0].astype(np.float64)
        return np.array([len(y), self.weights.sum(), y.sum(), y @ y])


@dataclass(frozen=True)
class SampledRows:
    X: Samples
    numbers: Indices

    def __add__(self, other: "SampledRows") -> "SampledRows":
        return SampledRows(join_rows(self.X, other.X), np.concatenate([self.numbers, other.numbers]))

    def in_order(self) -> "SampledRows":
        """A cluster joins its answers worker by worker, which is not the order of the rows."""
        order = np.argsort(self.numbers)
        return SampledRows(take_rows(self.X, order), self.numbers[order])


@dataclass(frozen=True)
class Moments:
    weight: float
    mean: float
    variance: float

    def __add__(self, other: "Moments") -> "Moments":
        if not other.weight:
            return self
        fraction, step = other.weight / (self.weight + other.weight), other.mean - self.mean
        variance = (1 - fraction) * (self.variance + fraction * step * step) + fraction * other.variance
        return Moments(self.weight + other.weight, self.mean + fraction * step, variance)

"""A kernel matrix whose rows have one more, constant feature, which folds the intercept into the weights."""

import numpy as np

from .._core.arrays import Array, Floats, Indices
from .._core.threads import ThreadGroup
from .base import Gram


class AugmentedGram(Gram):
    """K + constant. It has one extra row, after the others, that is the origin: all its values are zero."""

    def __init__(self, gram: Gram, constant: float) -> None:
        self._gram, self._constant, self._count = gram, constant, len(gram.lengths)
        self.cost, self.is_thread_safe = gram.cost, gram.is_thread_safe
        self.lengths = np.append(np.sqrt(gram.lengths**2 + constant), 0.0)

    def fill(self, rows: Indices, columns: Indices, store: Array, slots: Indices, threads: ThreadGroup) -> None:
        self._gram.fill(rows % self._count, columns % self._count, store, slots, threads)
        for slot in slots.tolist():
            store[slot, : len(rows)] += self._constant
        store[slots[columns == self._count]] = 0.0
        store[np.ix_(slots, np.flatnonzero(rows == self._count))] = 0.0

    def add(self, rows: Indices, columns: Indices, coef: Floats, out: Floats, threads: ThreadGroup) -> None:
        coef, is_origin = coef * (columns < self._count), rows == self._count
        untouched = out[:, is_origin]
        self._gram.add(rows % self._count, columns % self._count, coef, out, threads)
        out += self._constant * coef.sum(axis=1, keepdims=True)
        out[:, is_origin] = untouched

"""Scores the plain way: in float64, a block of rows at a time.

Nothing here uses the solver's kernel code: values come from the definitions in `widemargin.kernels`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Floats, Indices, Matrix, Samples, central_point, recentred, spans, take_rows
from .._core.summation import compensated_sum
from ..kernels._choice import FittedKernel, Precomputed, checked_values
from .training_data import BLOCK


def kernel_values(kernel: FittedKernel, X: Samples, rows: Indices, columns: Indices) -> Floats:
    if isinstance(kernel, Precomputed):
        return X[np.ix_(rows, columns)]
    return checked_values(kernel, take_rows(X, rows), take_rows(X, columns))


def kernel_scores(kernel: FittedKernel, X: Samples, rows: Indices, coef: Floats) -> Floats:
    """K[rows, :] @ coef"""
    scores, support = np.empty(len(rows)), np.flatnonzero(coef)
    parts = [support[across] for across in spans(len(support), BLOCK)]
    for down in spans(len(rows), BLOCK):
        pieces = ((coef[part], kernel_values(kernel, X, rows[down], part).T) for part in parts)
        scores[down] = compensated_sum(pieces, down.stop - down.start)
    return scores


@dataclass(frozen=True)
class Features:
    """A linear model's rows, measured from `centre` so that a far origin costs no digits.

    `block` gives the features of some training rows, so they may be computed and never held all at once.
    """

    block: Callable[[Indices], Matrix]
    centre: Floats

    @classmethod
    def centred(cls, block: Callable[[Indices], Matrix], rows: Indices) -> "Features":
        return cls(block, central_point(block(rows[:: 1 + len(rows) // BLOCK])))

    def scores(self, rows: Indices, w: Floats) -> Floats:
        """(X[rows] - centre) @ w, for w of shape [feature] or [feature, class]."""
        return np.concatenate([self._centred(rows[part]) @ w for part in spans(len(rows), BLOCK)])

    def pull(self, coef: Floats) -> Floats:
        """(X - centre)' coef, for coef of shape [row] or [row, class]."""
        if coef.ndim == 2:
            return np.column_stack([self.pull(line) for line in coef.T])
        support = np.flatnonzero(coef)
        parts = (support[part] for part in spans(len(support), BLOCK))
        return compensated_sum(((coef[part], self._centred(part)) for part in parts), len(self.centre))

    def _centred(self, rows: Indices) -> Matrix:
        return recentred(self.block(rows), self.centre)

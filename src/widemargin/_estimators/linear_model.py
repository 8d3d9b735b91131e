"""A model that predicts from `coef_`, and keeps its dual form beside it for `explain`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._core.arrays import Floats, Indices, Matrix, spans, to_dense
from .._core.threads import ThreadGroup
from .._gram.weights import linear_scores
from .._models.decision_function import DecisionFunction, Expansion
from ..kernels import Linear

_CELLS_PER_THREAD = 2**20


class LinearModel:
    coef_: Floats
    support_: Indices
    support_vectors_: Matrix
    dual_coef_: Floats

    @property
    def _weights(self) -> Floats:
        """`coef_`, which the user may have replaced or made sparse, with a line for each decision."""
        return np.atleast_2d(np.ascontiguousarray(to_dense(self.coef_), np.float64))

    @property
    def _decision(self) -> DecisionFunction:
        coef, bounds = np.atleast_2d(self.dual_coef_), np.array([0, len(self.support_)])
        expansion = Expansion(Linear(), self.support_vectors_, self.support_, coef, bounds, 0.0, 0.0)
        return DecisionFunction(expansion, self._weights)

    def _scorer(self) -> tuple[int, Callable[[Matrix], Floats]]:
        weights = self._weights
        return len(weights), partial(linear_scores, weights=weights)

    def _adopt_dual(self, X: Matrix, coef: Floats, threads: ThreadGroup) -> None:
        """`coef[decision, row]` covers all rows of X."""
        self.support_ = np.flatnonzero(coef.any(axis=0))
        self.support_vectors_, self.dual_coef_ = _copy_rows(X, self.support_, threads), coef[:, self.support_]


def _copy_rows(X: Matrix, rows: Indices, threads: ThreadGroup) -> Matrix:
    """X[rows]. The first touch of that much new memory can be a quarter of a quick fit, so threads share it."""
    if not (isinstance(X, np.ndarray) and X.flags.c_contiguous):
        return X[rows]
    copy = np.empty((len(rows), X.shape[1]), X.dtype)
    parts = spans(len(rows), _CELLS_PER_THREAD // X.shape[1])
    # In its default mode, `take` writes to a buffer first.
    threads.map(lambda part, _: X.take(rows[part], axis=0, out=copy[part], mode="clip"), parts, threads.size)
    return copy

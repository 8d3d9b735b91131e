"""A model that predicts from `coef_`, and keeps its dual form beside it for `explain`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._core.arrays import Floats, Indices, Matrix, to_dense
from .._gram.weights import linear_scores
from .._models.decision_function import DecisionFunction, Expansion
from ..kernels import Linear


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

    def _adopt_dual(self, X: Matrix, coef: Floats) -> None:
        """`coef[decision, row]` covers all rows of X."""
        self.support_ = np.flatnonzero(coef.any(axis=0))
        self.support_vectors_, self.dual_coef_ = X[self.support_], coef[:, self.support_]

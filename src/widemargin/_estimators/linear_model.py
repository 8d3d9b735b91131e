"""A model that predicts from `coef_`, and keeps its dual form beside it for `explain`."""

import numpy as np

from .._arrays import Floats, Indices, Matrix, to_dense
from .._gram.expansion import Expansion
from .._training.machine import Machine
from ..kernels import Linear


class LinearModel:
    coef_: Floats
    support_: Indices
    support_vectors_: Matrix
    dual_coef_: Floats

    @property
    def _machine(self) -> Machine:
        coef, bounds = np.atleast_2d(self.dual_coef_), np.array([0, len(self.support_)])
        expansion = Expansion(Linear(), self.support_vectors_, self.support_, coef, bounds, 0.0, 0.0)
        return Machine(expansion, np.atleast_2d(to_dense(self.coef_)))

    def _adopt_dual(self, X: Matrix, coef: Floats) -> None:
        """`coef[decision, row]` covers all rows of X."""
        self.support_ = np.flatnonzero(coef.any(axis=0))
        self.support_vectors_, self.dual_coef_ = X[self.support_], coef[:, self.support_]

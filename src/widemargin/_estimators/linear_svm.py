"""What the linear SVMs share: the intercept's three kinds, the solver's settings, and the fitted attributes."""

import warnings
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np

from .._core.arrays import Array, Floats, Matrix, to_dense
from .._core.matching import match_rows
from .._core.monitor import Monitor
from .._linear_svm.fit import Hyperplanes, LinearFit, LinearFitContext
from .._linear_svm.intercept import InterceptLoss
from .._linear_svm.problem import LinearGoal, Task
from .._linear_svm.sharded import train_in_parts
from .base import CertifiedEstimator
from .in_parts import PartitionedData
from .kernel_model import sparse_like_sklearn
from .linear_model import LinearModel
from .validation import BOOLEAN, POSITIVE, Rule, option


class LinearSVM(LinearModel, CertifiedEstimator):
    _own_rules: ClassVar[Mapping[str, Rule]] = {
        "C": POSITIVE,
        "dual": BOOLEAN | option("auto"),
        "intercept_scaling": POSITIVE,
        "penalize_intercept": BOOLEAN,
    }
    loss: str
    dual: bool | str
    fit_intercept: bool
    intercept_scaling: float
    penalize_intercept: bool
    warm_start: bool
    shape_fit_: tuple[int, ...]

    def densify(self) -> Self:
        """Store ``coef_`` as an array, as `fit` does."""
        self._require_fit()
        self.coef_ = np.reshape(to_dense(self.coef_), self._coef_shape)
        return self

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse matrix, which is smaller if most of it is zero."""
        self._require_fit()
        self.coef_ = sparse_like_sklearn(self._weights)
        return self

    @property
    def _coef_shape(self) -> tuple[int, ...]:
        return self._weights.shape

    @property
    def _bias_squared(self) -> float:
        if not (self.fit_intercept and self.penalize_intercept):
            return np.inf if self.fit_intercept else 0.0
        if not 1e-75 <= self.intercept_scaling <= 1e75:
            raise ValueError(
                f"intercept_scaling={self.intercept_scaling!r} is outside 1e-75 to 1e75. "
                "Use fit_intercept=False for no intercept, or penalize_intercept=False for a free one."
            )
        return float(self.intercept_scaling) ** 2

    def _check_combination(self, penalty: str) -> None:
        """Refuse what scikit-learn refuses, in its words, so that a search over parameters means the same."""
        is_squared, pair = self.loss.startswith("squared"), f"penalty={penalty!r} and loss={self.loss!r}"
        if penalty == "l1" and not is_squared:
            cause, remedy = "is not supported", "loss='squared_hinge'"
        elif self.dual != "auto" and (penalty == "l1" if self.dual else not is_squared):
            cause, remedy = f"are not supported when dual={self.dual}", "dual='auto'"
        else:
            return
        raise ValueError(
            f"Unsupported set of arguments: The combination of {pair} {cause}, "
            f"Parameters: penalty={penalty!r}, loss={self.loss!r}, dual={self.dual!r}. Use {remedy}."
        )

    def _context(self, monitor: Monitor, formulation: str) -> LinearFitContext:
        intercept = {0.0: "no", np.inf: "a free"}.get(self._bias_squared, "a penalised")
        goal = LinearGoal(float(self.tol), float(self.tol), int(self.max_iter))
        return LinearFitContext(goal, monitor, self._threads(), f"{formulation} and {intercept} intercept")

    def _previous_planes(self, decisions: int, X: Matrix, y: Array, weights: Floats) -> Hyperplanes | None:
        """The last fit as a start, if it has this fit's shape, with its multipliers moved to the rows of X.

        `y` holds targets, or the numbers of classes.
        """
        if not (self.warm_start and self.__sklearn_is_fitted__() and self._weights.shape == (decisions, X.shape[1])):
            return None
        beta = np.zeros((decisions, len(y)))
        if hasattr(self, "dual_coef_") and len(y):
            match = match_rows(self.support_vectors_, self.support_, self.shape_fit_[0], X, weights)
            for k, coef in enumerate(self.dual_coef_):
                beta[k] = match.coefficients(coef, y if decisions == 1 else y == k, weights)
        return Hyperplanes(self._weights.copy(), np.zeros(decisions) + self.intercept_, beta)

    def _adopt(self, X: Matrix, fit: LinearFit) -> None:
        """Set the fitted attributes."""
        self.coef_, self.intercept_ = fit.planes.w, fit.planes.b
        self._adopt_dual(X, fit.planes.beta, self._threads())
        self.n_iter_, self.certificate_, self.shape_fit_ = int(fit.steps), fit.certificate, X.shape

    def _fit_in_parts(self, context: LinearFitContext, tasks: Sequence[Task], found: PartitionedData) -> None:
        """The dual point stays with the rows."""
        no_rows = np.empty((0, found.shape[1]))
        start = self._previous_planes(len(tasks), no_rows, np.empty(0), np.empty(0))
        self._adopt(no_rows, train_in_parts(context, tasks, found.parts, found.shape[1], start))
        self.shape_fit_ = found.shape

    def _warn_of(self, intercept_loss: InterceptLoss | None) -> None:
        if intercept_loss is not None:
            warnings.warn(
                f"{type(self).__name__} penalises the intercept, as scikit-learn's does, and here that spoils the "
                f"model: its training loss is {intercept_loss.penalised:.3g}, where a free intercept gives about "
                f"{intercept_loss.free:.3g}. Set penalize_intercept=False, or centre the data.",
                UserWarning,
                stacklevel=3,
            )

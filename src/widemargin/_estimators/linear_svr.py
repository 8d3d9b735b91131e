"""Linear support vector regression."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from .._core.arrays import Floats, is_dask
from .._core.labels import row_weights
from .._core.monitor import Listener
from .._linear_svm.fit import train_decisions
from .._linear_svm.problem import Objective, RegressionTask
from .in_parts import ScoresCollections, read_collection
from .linear_svm import LinearSVM
from .one_against_rest import first_decision
from .validation import Rule, number, numeric_rows, option, targets


class LinearSVR(ScoresCollections, RegressorMixin, LinearSVM):
    """Linear support vector regression: scikit-learn's ``LinearSVR``, with a certificate.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size cost nothing.
    tol : float, default=1e-4
        The largest duality gap, over the primal objective, that counts as optimal.
    C : float, default=1.0
        The weight of the loss against the penalty.
    loss : "epsilon_insensitive" or "squared_epsilon_insensitive", default="epsilon_insensitive"
        The error beyond ``epsilon``, or its square.
    fit_intercept, intercept_scaling, dual, verbose, random_state, max_iter
        As in `LinearSVC`.
    penalize_intercept : bool, default=True
        False leaves the intercept out of the penalty, as `SVR` does. Targets far from zero need that.
    n_jobs, warm_start, max_time, callback
        As in `LinearSVC`.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (n_features,) and (1,)
        Predictions use only these.
    certificate_ : Certificate
    support_, support_vectors_, dual_coef_ : arrays
        The dual point: the rows with a multiplier, and their coefficients, of shape (1, n_SV).
    n_iter_, shape_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = LinearSVR(C=10, penalize_intercept=False).fit([[0], [1], [2]], [5000, 5003, 5006])
    >>> model.coef_.round(2), model.intercept_.round(2)
    (array([3.]), array([5000.]))
    """

    _own_rules: ClassVar[Mapping[str, Rule]] = {
        **LinearSVM._own_rules,
        "epsilon": number("[)", 0),
        "loss": option("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        penalize_intercept: bool = True,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        callback: Listener | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.penalize_intercept = penalize_intercept
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.max_time = max_time
        self.callback = callback

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X (dense, sparse or a Dask collection) and targets y. A row's weight is a factor on its C."""
        with self._fitting():
            self._check_combination("l2")
            loss, intercept_loss = "linear" if self.loss == "epsilon_insensitive" else "squared", None
            task = RegressionTask(Objective(float(self.C), loss, self._bias_squared), float(self.epsilon))
            with self._monitoring(1) as monitor:
                context = self._context(monitor, f"linear SVR with the {self.loss.replace('_', ' ')} loss")
                if is_dask(X):
                    self._fit_in_parts(context, [task], read_collection(self, X, y, sample_weight))
                else:
                    X = numeric_rows(self, X, reset=True)
                    y, weights = targets(self, y, X.shape[0], np.float64), row_weights(sample_weight, X.shape[0])
                    fit = train_decisions(context, [task], X, y, weights, self._previous_planes(1, X, y, weights))
                    self._adopt(X, fit)
                    intercept_loss = fit.intercept_loss
            self.coef_ = self.coef_[0]
        self._warn_if_unfinished()
        self._warn_of(intercept_loss)
        return self

    def predict(self, X: Any) -> Floats:
        """The predicted target of each row."""
        return self._from_scores(X, first_decision)

    @property
    def _coef_shape(self) -> tuple[int, ...]:
        return (-1,)

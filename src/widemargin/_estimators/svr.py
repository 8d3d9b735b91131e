"""Support vector regression, with the tube's width given or found."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from .._core.arrays import Floats, Indices, count_rows
from .._core.labels import row_weights
from .._core.monitor import Listener
from .._kernel_svm.fit import no_names
from .._kernel_svm.problems import DualProblem, epsilon_regression, nu_regression
from .in_parts import ScoresCollections
from .kernel_model import fit_kernel, kernel_rows
from .kernel_svm import SingleSVM
from .validation import POSITIVE, Rule, targets


class KernelRegressor(ScoresCollections, RegressorMixin, SingleSVM):
    def _formulate(self, rows: Indices, y: Floats, weights: Floats) -> DualProblem:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, and certify it.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            For ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : array of shape (n_samples,)
            The targets.
        sample_weight : array of shape (n_samples,), default=None
            A weight of 2 counts as the row twice. A negative weight counts as zero.
        """
        with self._fitting():
            X = kernel_rows(self, self.kernel, X, reset=True)
            y = targets(self, y, count_rows(X), np.float64)
            weights = row_weights(sample_weight, len(y))
            with self._monitoring(1) as monitor:
                rows = np.flatnonzero(weights)
                context = self._context(*fit_kernel(self, X, weights), monitor).with_stored_matrix(rows, len(rows))
                problem = self._formulate(rows, y[rows], weights[rows])
                self._adopt_fit(context, X, problem, context.fit(problem, self._guess(X, y, weights), no_names))
        self._warn_if_unfinished()
        return self

    def predict(self, X: Any) -> Floats:
        """The predicted target of each row, of shape (n_samples,)."""
        return self._scores(X)


class SVR(KernelRegressor):
    """Epsilon-support vector regression: scikit-learn's ``SVR``, with a certificate.

    Parameters
    ----------
    C : float, default=1.0
        The price of each unit by which a row lies outside the tube. ``inf`` allows no row outside.
    epsilon : float, default=0.1
        The tube's half-width, in the units of y. Smaller errors cost nothing.
    kernel, degree, gamma, coef0
        The kernel, as in `SVC`.
    tol : float, default=1e-3
        The largest KKT violation that counts as optimal, in the units of y.
    shrinking, cache_size, verbose, max_iter, n_jobs, warm_start, max_time, callback
        The solver's controls, as in `SVC`.

    Attributes
    ----------
    certificate_ : Certificate
        ``status``, ``optimal``, ``primal``, ``dual``, ``gap`` and ``kkt_violation``.
    support_ : array of shape (n_SV,)
        The support vectors' row numbers.
    support_vectors_ : array of shape (n_SV, n_features)
    dual_coef_ : array of shape (1, n_SV)
        Positive for rows on or above the tube, negative for those on or below it.
    intercept_, n_support_ : arrays of shape (1,)
    coef_ : array of shape (1, n_features)
        For the linear kernel only.
    n_iter_ : int
    fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> model = SVR(kernel="linear", epsilon=0.5, C=10).fit([[0], [1], [2]], [0, 2, 4])
    >>> model.coef_, model.intercept_, model.certificate_.optimal
    (array([[1.5]]), array([0.5]), True)
    """

    _formulation_name = "epsilon-SVR"

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        callback: Listener | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.max_time = max_time
        self.callback = callback

    def _formulate(self, rows: Indices, y: Floats, weights: Floats) -> DualProblem:
        return epsilon_regression(rows, y, float(self.epsilon), float(self.C) * weights)


class NuSVR(KernelRegressor):
    """Nu-support vector regression: scikit-learn's ``NuSVR``, with a certificate.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]. The tube is made so wide that at most this share of the rows lies outside it.
    C : float, default=1.0
        The price of each unit by which a row lies outside the tube. It must be finite.
    kernel, degree, gamma, coef0
        The kernel, as in `SVC`.
    tol : float, default=1e-3
        The largest KKT violation that counts as optimal, in the units of y.
    shrinking, cache_size, verbose, max_iter, n_jobs, warm_start, max_time, callback
        The solver's controls, as in `SVC`.

    Attributes
    ----------
    certificate_ : Certificate
        ``status``, ``optimal``, ``primal``, ``dual``, ``gap`` and ``kkt_violation``.
    support_ : array of shape (n_SV,)
        The support vectors' row numbers.
    support_vectors_ : array of shape (n_SV, n_features)
    dual_coef_ : array of shape (1, n_SV)
        Positive for rows on or above the tube, negative for those on or below it.
    intercept_, n_support_ : arrays of shape (1,)
    coef_ : array of shape (1, n_features)
        For the linear kernel only.
    n_iter_ : int
    fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> model = NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [0, 2, 4])
    >>> model.predict([[3]]).round(2), model.certificate_.optimal
    (array([6.]), True)
    """

    _formulation_name = "nu-SVR"
    _own_rules: ClassVar[Mapping[str, Rule]] = {"C": POSITIVE}

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        callback: Listener | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.max_time = max_time
        self.callback = callback

    def _formulate(self, rows: Indices, y: Floats, weights: Floats) -> DualProblem:
        return nu_regression(rows, y, float(self.nu), float(self.C) * weights)

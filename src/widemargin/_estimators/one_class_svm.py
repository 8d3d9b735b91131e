"""Novelty detection by the one-class SVM."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from .._core.arrays import EPSILON, Floats, Indices, Samples, count_rows, take_rows
from .._core.labels import row_weights
from .._core.monitor import Listener
from .._kernel_svm.fit import FitContext, no_names
from .._kernel_svm.problems import DualProblem, one_class
from .._kernel_svm.solution import BatchSolution
from .kernel_model import fit_kernel, kernel_rows
from .kernel_svm import SingleSVM, single_terms


class OneClassSVM(OutlierMixin, SingleSVM):
    """Unsupervised outlier detection: scikit-learn's ``OneClassSVM``, with a certificate.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]. At most this share of the training rows is flagged, and at least this share are support vectors.
    kernel, degree, gamma, coef0
        The kernel, as in `SVC`.
    tol : float, default=1e-3
        The largest KKT violation that counts as optimal, in the units of the decision function.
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
        The multipliers, each at most its row's weight.
    intercept_, n_support_ : arrays of shape (1,)
    offset_ : array of shape (1,)
        ``-intercept_``: the `score_samples` of the boundary.
    coef_ : array of shape (1, n_features)
        For the linear kernel only.
    n_iter_ : int
    fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> OneClassSVM(gamma=1, nu=0.1).fit([[0.0], [0.2], [0.3], [0.5]]).predict([[0.0], [0.25], [3.0]])
    array([ 1,  1, -1])
    """

    _formulation_name = "one-class SVM"
    _remedy = "lower the weights"

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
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
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.max_time = max_time
        self.callback = callback

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the boundary of the rows, and certify it.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            For ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : ignored
        sample_weight : array of shape (n_samples,), default=None
            A weight of 2 counts as the row twice. A negative weight counts as zero.
        """
        with self._fitting():
            X = kernel_rows(self, self.kernel, X, reset=True)
            weights = row_weights(sample_weight, count_rows(X))
            rows = np.flatnonzero(weights)
            with self._monitoring(1) as monitor:
                context = self._context(*fit_kernel(self, X, weights), monitor, may_centre=False)
                context = context.with_stored_matrix(rows, len(rows))
                problem = one_class(rows, float(self.nu), weights[rows])
                [solution] = context.solve(problem, self._guess(X, np.zeros(len(weights)), weights), no_names)
                self.offset_ = np.array([self._boundary(context, X, problem, solution)])
                self._adopt_fit(context, X, problem, context.certified_fit(problem, solution, no_names, -self.offset_))
        self._warn_if_unfinished()
        return self

    def _boundary(self, context: FitContext, X: Samples, problem: DualProblem, solution: BatchSolution) -> float:
        """Just under the lowest score that `predict` will compute for a row that belongs inside."""
        beta, scores, tol = solution.beta, solution.scores, context.settings.tol
        lowest, is_inside = -float(problem.offsets(beta, problem.residuals(scores))[0]), beta < problem.upper
        near = (is_inside & (scores <= lowest + tol)) if is_inside.any() else scores >= lowest
        decision_function = self._decision_function(context, X, single_terms(problem, beta))
        lowest = float(decision_function.sums(take_rows(X, problem.rows[near]), context.threads).min())
        lengths = (context.stored or context.gram).lengths[problem.rows]
        return lowest - min(64 * EPSILON * float(lengths.max() * (beta * lengths).sum()), 0.1 * tol)

    def decision_function(self, X: Any) -> Floats:
        """Each row's score less `offset_`, of shape (n_samples,): negative for an outlier."""
        return self._scores(X)

    def score_samples(self, X: Any) -> Floats:
        """Each row's score, of shape (n_samples,): the lower, the more unusual."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Indices:
        """+1 for each row on or inside the boundary, and -1 for each outlier."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

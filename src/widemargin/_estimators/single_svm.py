"""Kernel SVMs that are one problem with one decision function: the regressors and the one-class SVM."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from .._core.arrays import Floats, Indices, Samples, count_rows
from .._core.labels import row_weights
from .._kernel_svm.fit import Fit, Job
from .._kernel_svm.one_vs_one import Terms
from .._kernel_svm.problems import DualProblem
from .in_parts import ScoresCollections
from .kernel_model import fit_kernel, kernel_rows
from .kernel_svm import KernelSVM
from .validation import targets


class SingleSVM(KernelSVM):
    def _guess(self, rows: Indices, row_count: int, previous: Terms | None = None) -> Floats | None:
        previous = previous or self._previous_terms()
        if previous is None:
            return None
        return np.bincount(previous.support, previous.coef[0], row_count).astype(np.float64)[rows]

    def _adopt_fit(self, job: Job, X: Samples, fit: Fit) -> None:
        terms = Terms(fit.rows, fit.coef[None], np.array([0, len(fit.rows)]))
        self._adopt(job, X, terms, np.array([fit.intercept]), [fit])
        self.n_iter_ = fit.steps

    def _scores(self, X: Any) -> Floats:
        return self._from_scores(X, lambda scores: scores[0])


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
            with self._watching(1) as watch:
                self._train(self._job(*fit_kernel(self, X, weights), watch), X, y, weights)
        self._warn_if_unfinished()
        return self

    def _train(self, job: Job, X: Samples, y: Floats, weights: Floats, previous: Terms | None = None) -> None:
        rows = np.flatnonzero(weights)
        problem = self._formulate(rows, y[rows], weights[rows])
        self._adopt_fit(job, X, job.solve(problem, job.team, self._guess(rows, len(y), previous), None))

    def predict(self, X: Any) -> Floats:
        """The predicted target of each row, of shape (n_samples,)."""
        return self._scores(X)

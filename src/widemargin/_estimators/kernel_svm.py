"""What the kernel SVMs share: setting up the fit's context, and the fitted attributes."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import MEGABYTE, Floats, Samples, count_rows, take_rows, to_dense
from .._core.matching import RowMatch, match_rows
from .._core.monitor import Monitor
from .._gram.build import build_gram
from .._kernel_svm.fit import BatchFit, FitContext
from .._kernel_svm.linear_kernel import LinearKernelContext
from .._kernel_svm.problems import DualProblem
from .._kernel_svm.solution import SolverSettings
from .._models.decision_function import DecisionFunction, Expansion
from .._models.pairs import DualCoefficients, first_class_sign
from ..kernels import Linear
from ..kernels._choice import FittedKernel, describe
from .base import CertifiedEstimator
from .kernel_model import KernelModel, is_precomputed, sparse_like_sklearn


class KernelSVM(KernelModel, CertifiedEstimator):
    _formulation_name: str
    shrinking: bool
    cache_size: float
    warm_start: bool
    shape_fit_: tuple[int, ...]

    def _context(
        self, kernel: FittedKernel, arranged: Samples, monitor: Monitor, may_centre: bool = True
    ) -> FitContext:
        options = (float(self.tol), int(self.max_iter), bool(self.shrinking), self.cache_size * MEGABYTE)
        settings = SolverSettings(*options, is_warm=self._starts_warm())
        gram = build_gram(kernel, arranged, settings.cache_bytes, may_centre, self._threads())
        description = f"{self._formulation_name} with {describe(kernel)}"
        kind: type[FitContext] = LinearKernelContext if type(kernel) is Linear else FitContext
        return kind(
            gram,
            count_rows(arranged),
            settings,
            monitor,
            self._threads(),
            description,
            kernel,
            getattr(self, "solver", "auto"),
        )

    def _starts_warm(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    def _previous_terms(self, X: Samples, weights: Floats) -> tuple[DualCoefficients, RowMatch] | None:
        """For a warm start, the last fit's coefficients, and where its support vectors lie in X."""
        if not self._starts_warm():
            return None
        expansion = self._decision.expansion
        vectors = [] if is_precomputed(self.kernel) else expansion.vectors
        match = match_rows(vectors, expansion.support, self.shape_fit_[0], X, weights)
        return DualCoefficients(expansion.support, expansion.coef, expansion.bounds), match

    @staticmethod
    def _decision_function(context: FitContext, X: Samples, terms: DualCoefficients) -> DecisionFunction:
        vectors = np.empty((0, 0)) if is_precomputed(context.kernel) else take_rows(X, terms.support)
        limits = (context.settings.tol, context.settings.cache_bytes)
        return DecisionFunction(Expansion(context.kernel, vectors, terms.support, terms.coef, terms.bounds, *limits))

    def _adopt(self, context: FitContext, X: Samples, terms: DualCoefficients, fit: BatchFit) -> None:
        """Set the fitted attributes."""
        self._decision, sign = self._decision_function(context, X, terms), first_class_sign(len(terms.bounds) - 1)
        vectors = self._decision.expansion.vectors
        if fit.weights:
            weights = to_dense(self._decision.weights).copy()
            weights[list(fit.weights)] = sign * np.array(list(fit.weights.values()))
            self._decision = DecisionFunction(self._decision.expansion, weights)
        self.support_ = terms.support.astype(np.int32)
        self.support_vectors_ = sparse_like_sklearn(vectors) if sp.issparse(X) else vectors
        self.n_support_ = np.diff(terms.bounds).astype(np.int32)
        self.dual_coef_ = sparse_like_sklearn(terms.coef) if sp.issparse(X) else terms.coef
        self.intercept_ = sign * fit.intercepts - context.intercept_shift(self._decision)
        self.shape_fit_ = getattr(X, "shape", (count_rows(X),))
        self.certificate_ = fit.certificates.for_whole_model()
        self.fit_status_ = int(not self.certificate_.status.is_solved)


def single_terms(problem: DualProblem, coef: Floats) -> DualCoefficients:
    support = coef.nonzero()[0]
    return DualCoefficients(problem.rows[support], coef[None, support], np.array([0, len(support)]))


class SingleSVM(KernelSVM):
    def _guess(self, X: Samples, targets: Floats, weights: Floats) -> Floats | None:
        """For a warm start, the last fit's coefficients on the rows that have any weight."""
        if (previous := self._previous_terms(X, weights)) is None:
            return None
        terms, match = previous
        return match.coefficients(terms.coef[0], targets, weights)[weights > 0]

    def _adopt_fit(self, context: FitContext, X: Samples, problem: DualProblem, fit: BatchFit) -> None:
        self._adopt(context, X, single_terms(problem, fit.coef), fit)
        self.n_iter_ = int(fit.steps[0])

    def _scores(self, X: Any) -> Floats:
        return self._from_scores(X, lambda scores: scores[0])

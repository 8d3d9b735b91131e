"""What the kernel SVMs share: setting up the solver's job, the fitted attributes, and scoring."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from .._arrays import Array, Floats, Samples, count_rows, take_rows
from .._certificates.certificate import combine
from .._gram.build import build_gram
from .._gram.expansion import Expansion, batches
from .._solvers.solution import Settings
from .._solvers.watch import Watch
from .._training.job import Fit, Job
from .._training.machine import Machine
from .._training.one_vs_one import Terms
from ..kernels._choice import FittedKernel, describe
from .base import CertifiedEstimator
from .kernel_input import is_precomputed, kernel_rows

_MEGABYTE = 2**20


def _sparse_like_sklearn(matrix: Any) -> Any:
    return (sp.csr_array if get_config().get("sparse_interface") == "sparray" else sp.csr_matrix)(matrix)


class KernelSVM(CertifiedEstimator):
    _formulation_name: str
    kernel: Any
    shrinking: bool
    cache_size: float
    warm_start: bool
    _machine: Machine

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @property
    def coef_(self) -> Any:
        """The weights of the features, for the linear kernel: shape (n_decisions, n_features)."""
        self._require_fit()
        if not self._machine.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights: Any = self._machine.weights.view()
        if sp.issparse(self.support_vectors_):
            weights = _sparse_like_sklearn(weights)
        (weights.data if sp.issparse(weights) else weights).flags.writeable = False
        return weights

    def _job(self, kernel: FittedKernel, arranged: Samples, watch: Watch, may_centre: bool = True) -> Job:
        settings = Settings(float(self.tol), int(self.max_iter), bool(self.shrinking), self.cache_size * _MEGABYTE)
        gram = build_gram(kernel, arranged, settings.cache_bytes, may_centre)
        description = f"{self._formulation_name} with {describe(kernel)}"
        return Job(gram, settings, watch, self._team(), description, kernel)

    def _previous_terms(self) -> Terms | None:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        expansion = self._machine.expansion
        return Terms(expansion.support, expansion.coef, expansion.bounds)

    def _adopt(self, job: Job, X: Samples, terms: Terms, intercept: Floats, fits: list[Fit]) -> None:
        """Set the fitted attributes."""
        kernel = job.kernel
        vectors = np.empty((0, 0)) if is_precomputed(kernel) else take_rows(X, terms.support)
        limits = (job.settings.tol, job.settings.cache_bytes)
        self._machine = Machine(Expansion(kernel, vectors, terms.support, terms.coef, terms.bounds, *limits))
        if job.gram.origin is not None:
            intercept = intercept - (self._machine.weights * job.gram.origin).sum(axis=1)
        self.support_ = terms.support.astype(np.int32)
        self.support_vectors_ = _sparse_like_sklearn(vectors) if sp.issparse(X) else vectors
        self.n_support_ = np.diff(terms.bounds).astype(np.int32)
        self.dual_coef_ = _sparse_like_sklearn(terms.coef) if sp.issparse(X) else terms.coef
        self.intercept_ = intercept
        self.shape_fit_ = getattr(X, "shape", (count_rows(X),))
        self.certificate_ = combine([fit.certificate for fit in fits])
        self.fit_status_ = int(self.certificate_.status not in ("optimal", "stationary"))

    def _from_scores(self, X: Any, answer: Callable[[Floats], Array]) -> Array:
        """Apply `answer` to scores[decision, row], a batch of rows at a time, and join its results."""
        self._require_fit()
        machine, team = self._machine, self._team()
        X = kernel_rows(self, machine.expansion.kernel, X, reset=False)
        parts = batches(X, machine.expansion.height)
        pieces = [X] if len(parts) == 1 else (take_rows(X, np.arange(part.start, part.stop)) for part in parts)
        return np.concatenate([answer(machine.sums(piece, team) + self.intercept_[:, None]) for piece in pieces])

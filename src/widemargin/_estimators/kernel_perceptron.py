"""The kernel perceptron."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import MEGABYTE, Floats, Samples, count_rows, take_rows
from .._models.decision_function import DecisionFunction, Expansion
from .._perceptron.fit import KernelStream, train_kernel
from .._perceptron.passes import PassSettings, TrainingRecord
from .._perceptron.problem import PerceptronProblem
from .._perceptron.trace import Trace
from .kernel_model import KernelModel, fit_kernel, is_precomputed, kernel_rows
from .perceptron_base import BasePerceptron


class KernelPerceptron(KernelModel, BasePerceptron):
    """The dual perceptron with a kernel: ``f(x) = sum of dual_coef_ * K(support vector, x) + intercept_``.

    Parameters
    ----------
    kernel, degree, gamma, coef0, cache_size
        As for `SVC`. A stream fixes its kernel, and so ``gamma="scale"``, on its first batch.
    budget : int, default=None
        The most support vectors. Past it, each new one pushes out the oldest.
    eta0, max_iter, shuffle, random_state, keep, fit_intercept, class_weight, trace, n_jobs, verbose
        As for `Perceptron`.

    Attributes
    ----------
    support_, support_vectors_, dual_coef_, intercept_ : arrays
        The kept state. In a stream, ``support_`` counts rows from its start.
    update_counts_, mistakes_, n_updates_, n_iter_, converged_, trace_, classes_, class_weight_
        As for `Perceptron`. In a stream without a ``budget``, ``update_counts_`` covers every row so far.

    Examples
    --------
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "other", "other"]
    >>> KernelPerceptron().fit(X, y).score(X, y)
    1.0
    """

    _stream: KernelStream

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        eta0: float = 1.0,
        max_iter: int = 1000,
        shuffle: bool = True,
        random_state: Any = 0,
        keep: str = "last",
        budget: int | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        trace: bool = False,
        cache_size: float = 200,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.eta0 = eta0
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.keep = keep
        self.budget = budget
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.trace = trace
        self.cache_size = cache_size
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _takes_streams(self) -> bool:
        if is_precomputed(self._decision.expansion.kernel if self.__sklearn_is_fitted__() else self.kernel):
            raise AttributeError("partial_fit needs the rows themselves, so it cannot take kernel='precomputed'.")
        return True

    def _training_rows(self, X: Any, is_first: bool) -> Samples:
        return kernel_rows(self, self.kernel if is_first else self._decision.expansion.kernel, X, reset=is_first)

    def _train(
        self, X: Samples, problem: PerceptronProblem, settings: PassSettings, sample_weights: Floats, is_first: bool
    ) -> tuple[TrainingRecord, Trace | None]:
        if self.keep == "average" and self.budget is not None:
            raise ValueError(
                "keep='average' needs every row that ever voted, so it cannot have a budget. Use keep='best'."
            )
        kernel = fit_kernel(self, X, sample_weights)[0] if is_first else self._decision.expansion.kernel
        before, cache_bytes = None if is_first else self._stream, self.cache_size * MEGABYTE
        stream, record, trace = train_kernel(
            kernel, X, problem, settings, before, self.budget, cache_bytes, self._threads()
        )
        coef = stream.votes.kept(self.keep, stream.clock.steps)
        support, vectors = np.flatnonzero(coef.any(axis=0)), stream.vectors
        if len(support) < count_rows(vectors):
            vectors = take_rows(vectors, support)
        self._stream, self.support_, self.support_vectors_ = stream, stream.numbers[support], vectors
        self.dual_coef_, self.intercept_ = coef.take(support, axis=1), problem.bias * coef.sum(axis=1)
        # No tolerance: a clean pass must stay clean in prediction, so that is in float64.
        bounds = np.array([0, len(support)])
        self._decision = DecisionFunction(
            Expansion(kernel, vectors, self.support_, self.dual_coef_, bounds, 0.0, cache_bytes)
        )
        if before is not None and self.update_counts_.shape[-1] == before.rows_seen and self.budget is None:
            record = replace(record, counts=np.hstack([np.atleast_2d(self.update_counts_), record.counts]))
        return record, trace

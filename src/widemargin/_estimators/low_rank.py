"""Kernel SVMs on a low-rank approximation, for more rows than an exact solver can take."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from .._core.arrays import MEGABYTE, Array, Floats, Samples, count_rows, is_dask, spans
from .._core.labels import row_weights
from .._core.monitor import Listener
from .._linear_svm.fit import LinearFitContext
from .._linear_svm.low_rank.fit import train_low_rank
from .._linear_svm.parts import Partition
from .._linear_svm.problem import LinearGoal, Objective, RegressionTask, Task, one_against_rest
from .._linear_svm.shard import LocalShards, Shards
from .._models.decision_function import DecisionFunction, Expansion
from ..kernels._choice import is_builtin, is_indefinite, is_user_function
from .base import CertifiedEstimator
from .in_parts import ScoresCollections, read_collection, refuse_on_dask
from .kernel_model import KernelModel, is_precomputed, kernel_for, kernel_rows
from .one_against_rest import OneAgainstRest, first_decision
from .validation import POSITIVE, Rule, integer, labelled, number, targets

MOST_RANK = 16_384
_CELLS_AT_ONCE = 2**22
_POOR = 0.1


def _needs_widening(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "fiub" and X.dtype != np.float64


class LowRankSVM(KernelModel, CertifiedEstimator):
    _own_rules: ClassVar[Mapping[str, Rule]] = {"C": POSITIVE, "rank": integer(1), "epsilon": number("[)", 0)}
    C: float
    rank: int
    cache_size: float
    random_state: Any

    def _training_rows(self, X: Any) -> Samples:
        """Numbers keep their dtype, so that a memory map is read a block at a time and never copied."""
        kernel = self.kernel
        if is_dask(X) and is_precomputed(kernel):
            refuse_on_dask("kernel='precomputed'", "Name the kernel")
        if is_dask(X):
            return X
        if not _needs_widening(X) or is_user_function(kernel) or is_precomputed(kernel):
            return kernel_rows(self, kernel, X, reset=True)
        with np.errstate(over="ignore", invalid="ignore"):
            return validate_data(self, X, dtype=None)

    def _from_scores(self, X: Any, answer: Callable[[Floats], Array], only_votes: bool = False) -> Array:
        whole = super()._from_scores
        if not (_needs_widening(X) and X.ndim == 2 and X.size):
            return whole(X, answer, only_votes)
        parts = spans(len(X), _CELLS_AT_ONCE // X.shape[1])
        return np.concatenate([whole(X[rows], answer, only_votes) for rows in parts])

    def _train(self, name: str, tasks: Sequence[Task], parts: Shards, shape: tuple[int, ...]) -> None:
        if min(self.rank, shape[0]) > MOST_RANK:
            raise ValueError(
                f"rank={self.rank} is past the limit of {MOST_RANK}: its Newton system alone has rank^2 numbers."
            )
        kernel = kernel_for(self, shape[-1], lambda: parts.ask(Partition.cell_moments).variance)
        seed, cache_bytes = int(check_random_state(self.random_state).randint(2**30)), self.cache_size * MEGABYTE
        with self._monitoring(len(tasks)) as monitor:
            goal = LinearGoal(float(self.tol), np.inf, int(self.max_iter))
            context = LinearFitContext(goal, monitor, self._threads(), name)
            fit = train_low_rank(context, tasks, parts, kernel, int(self.rank), seed, cache_bytes)
            self.certificate_ = fit.linear.certificate
        if is_builtin(kernel) and is_indefinite(kernel) and (self.certificate_.approximation_error or 0.0) > _POOR:
            warnings.warn(
                f"This kernel is indefinite, and its approximation misses {self.certificate_.approximation_error:.0%} "
                "of it. A higher rank may not help: try kernel='rbf', or the exact estimator.",
                stacklevel=3,
            )
        self.landmarks_, self.rank_ = fit.landmarks.numbers, len(fit.landmarks.numbers)
        self.landmark_vectors_ = np.empty((0, 0)) if is_precomputed(kernel) else fit.landmarks.vectors
        self.landmark_coef_, self.intercept_, beta = fit.coef, fit.linear.planes.b, fit.linear.planes.beta
        self.support_ = np.flatnonzero(beta.any(axis=0))
        self.dual_coef_, self.n_iter_, self.shape_fit_ = beta.take(self.support_, axis=1), fit.linear.steps, shape
        self._decision = landmark_decision_function(self, kernel, cache_bytes)

    def _one_part(self, X: Samples, y: Any, weights: Floats) -> tuple[Shards, tuple[int, ...]]:
        return LocalShards([Partition(X, y, weights, 0)], self._threads()), getattr(X, "shape", (count_rows(X),))

    @property
    def _objective(self) -> Objective:
        return Objective(float(self.C), "linear", np.inf)


def landmark_decision_function(model: Any, kernel: Any, cache_bytes: float) -> DecisionFunction:
    """No tolerance: the landmarks' coefficients are large and cancel, so they are summed in float64."""
    terms = (model.landmarks_, model.landmark_coef_, np.array([0, len(model.landmarks_)]))
    return DecisionFunction(Expansion(kernel, model.landmark_vectors_, *terms, 0.0, cache_bytes))


class LowRankSVC(OneAgainstRest, LowRankSVM):
    """`SVC`'s problem on a Nystroem approximation of its kernel, in time and memory that grow only as the rows do.

    It takes memory maps and Dask collections. More than two classes are trained one against the rest.

    Parameters
    ----------
    C, kernel, degree, gamma, coef0, class_weight, verbose, n_jobs, max_time, callback
        As for `SVC`. C must be finite.
    rank : int, default=500
        The most landmarks. Fewer are used if they give the kernel, or an indefinite one's positive part, to 8 digits.
    tol : float, default=1e-3
        The largest duality gap, over the primal objective, that counts as optimal for the approximate problem.
    cache_size : float, default=200
        Megabytes, in each process, for the rows' kernel values against the landmarks.
    max_iter : int, default=1000
        The most Newton steps for each decision; -1 for no limit.
    random_state : int, RandomState or None, default=0
        Seeds the choice of landmarks.

    Attributes
    ----------
    certificate_ : Certificate
        For the approximate problem. Its ``approximation_error`` is the fraction of the kernel that is missed.
    landmarks_, landmark_vectors_ : arrays of shape (rank_,) and (rank_, n_features)
        The landmarks' row numbers, and the rows themselves.
    landmark_coef_, intercept_ : arrays of shape (n_decisions, rank_) and (n_decisions,)
        A score is the sum of these coefficients times the kernel's values against the landmarks, plus the intercept.
    support_, dual_coef_ : arrays of shape (n_SV,) and (n_decisions, n_SV)
        The dual point. Empty after a fit on a cluster, where it stays with the rows.
    rank_, classes_, class_weight_, n_iter_, shape_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "other", "other"]
    >>> LowRankSVC(C=10).fit(X, y).score(X, y)
    1.0
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        rank: int = 500,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = 1000,
        random_state: Any = 0,
        n_jobs: int | None = None,
        max_time: float | None = None,
        callback: Listener | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.rank = rank
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.max_time = max_time
        self.callback = callback

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose landmarks, fit and certify. A row's weight is a factor on its C."""
        with self._fitting():
            X = self._training_rows(X)
            if is_dask(X):
                found = read_collection(self, X, y, sample_weight)
                parts, shape, classes, factors = found.parts, found.shape, found.classes, found.factors
            else:
                data, weights, factors = labelled(self, y, count_rows(X), sample_weight)
                (parts, shape), classes = self._one_part(X, data.labels, weights * (data.weights > 0)), data.classes
            self.classes_, self.class_weight_ = classes, factors
            self._train("C-SVC", one_against_rest(self._objective, classes, factors, weighs_all=True), parts, shape)
        self._warn_if_unfinished()
        return self


class LowRankSVR(ScoresCollections, RegressorMixin, LowRankSVM):
    """`SVR`'s problem on a Nystroem approximation of its kernel.

    Parameters
    ----------
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    C, kernel, degree, gamma, coef0, rank, tol, cache_size, verbose, max_iter, random_state, n_jobs, max_time, callback
        As for `LowRankSVC`, whose attributes it also has, but for the classes.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        rank: int = 500,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = 1000,
        random_state: Any = 0,
        n_jobs: int | None = None,
        max_time: float | None = None,
        callback: Listener | None = None,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.rank = rank
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.max_time = max_time
        self.callback = callback

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose landmarks, fit and certify. A row's weight is a factor on its C."""
        with self._fitting():
            X = self._training_rows(X)
            if is_dask(X):
                found = read_collection(self, X, y, sample_weight)
                parts, shape = found.parts, found.shape
            else:
                count = count_rows(X)
                parts, shape = self._one_part(X, targets(self, y, count, np.float64), row_weights(sample_weight, count))
            self._train("epsilon-SVR", [RegressionTask(self._objective, float(self.epsilon))], parts, shape)
        self._warn_if_unfinished()
        return self

    def predict(self, X: Any) -> Floats:
        """The predicted target of each row."""
        return self._from_scores(X, first_decision)

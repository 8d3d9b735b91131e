"""Support vector classification, in the C and the nu formulation, one class against one."""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from .._core.arrays import Array, Floats, Indices, Samples, count_rows
from .._core.certificate import Status
from .._core.labels import ClassLabels
from .._core.monitor import Listener
from .._kernel_svm.calibration import calibrate
from .._kernel_svm.fit import BatchFit, FitContext
from .._kernel_svm.one_vs_one import PairNames, Pairs, assemble, guess_from, renumbered
from .._kernel_svm.problems import DualProblem, c_classification, largest_nu, nu_classification
from .._models.pairs import first_class_sign
from .._models.probabilities import probabilities
from .._models.votes import count_votes, one_against_rest
from .in_parts import ScoresCollections
from .kernel_model import fit_kernel, kernel_rows
from .kernel_svm import KernelSVM
from .validation import labelled


class KernelClassifier(ScoresCollections, ClassifierMixin, KernelSVM):
    probability: bool
    decision_function_shape: str
    break_ties: bool
    random_state: Any
    classes_: Array
    class_weight_: Floats

    def _formulate(self, pairs: Pairs) -> DualProblem:
        raise NotImplementedError

    def _require_feasible(self, data: ClassLabels) -> None:
        """Raise if the parameters allow no model for these classes."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, and certify it.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            For ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : array of shape (n_samples,)
            Labels of any type.
        sample_weight : array of shape (n_samples,), default=None
            A weight of 2 counts as the row twice. A negative weight counts as zero.
        """
        with self._fitting():
            X = kernel_rows(self, self.kernel, X, reset=True)
            data, sample_weights, self.class_weight_ = labelled(self, y, count_rows(X), sample_weight)
            self._require_feasible(data)
            with self._monitoring(data.pair_count) as monitor:
                pairs = Pairs.of(data)
                context = self._context(*fit_kernel(self, X, sample_weights), monitor)
                context = context.with_stored_matrix(data.rows, pairs.largest, reuses=self._wants_probabilities())
                batch, guess = self._formulate(pairs), self._guess(X, data, pairs)
                fit = context.fit(batch, guess, PairNames(data.classes), None if context.stored else pairs.blocks)
                statuses = self._adopt_pairs(context, X, data, pairs, fit)
        self._warn_if_unfinished()
        if not self.fit_status_ and (cut := statuses - {Status.OPTIMAL, Status.STATIONARY}):
            warnings.warn(
                "The model is solved, but the folds that calibrate its probabilities ended early "
                f"({', '.join(sorted(cut))}), so predict_proba may be far off. Raise that limit, or scale the data.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _guess(self, X: Samples, data: ClassLabels, pairs: Pairs) -> Floats | None:
        """For a warm start, the last fit's coefficients on the pairs' rows."""
        if (previous := self._previous_terms(X, data.weights)) is None:
            return None
        terms = renumbered(*previous, self.classes_, data)
        return guess_from(terms, data, pairs) if terms.coef.any() else None

    def _adopt_pairs(
        self, context: FitContext, X: Samples, data: ClassLabels, pairs: Pairs, fit: BatchFit
    ) -> set[Status]:
        """Set the fitted attributes, and calibrate. Returns how the calibration folds ended."""
        terms = assemble(data, pairs, fit.coef)
        self._adopt(context, X, terms, fit)
        self.classes_, self.n_iter_ = data.classes, np.minimum(fit.steps, 2**31 - 1).astype(np.int32)
        self.probA_, self.probB_, statuses = np.empty(0), np.empty(0), set[Status]()
        if self._wants_probabilities():
            sample_weights = data.weights / self.class_weight_[data.labels]
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            self.probA_, self.probB_, statuses = calibrate(
                context, data, sample_weights, self._formulate, pairs, fit, seed
            )
        return statuses

    def decision_function(self, X: Any) -> Floats:
        """Score each row.

        Returns
        -------
        scores : array
            For two classes, of shape (n_samples,) and positive for ``classes_[1]``. Otherwise of shape
            (n_samples, n_classes), or (n_samples, n_pairs) with ``decision_function_shape="ovo"``.
        """
        return self._from_scores(X, lambda scores: self._shaped(scores, len(self.classes_)))

    def _shaped(self, scores: Floats, classes: int) -> Floats:
        if classes == 2:
            return scores[0]
        return (scores if self.decision_function_shape == "ovo" else one_against_rest(scores, classes)).T

    def predict(self, X: Any) -> Array:
        """The class with the most votes, for each row."""
        self._require_fit()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self._from_scores(
            X, lambda scores: self.classes_[self._winners(scores, len(self.classes_))], only_votes=True
        )

    def _winners(self, scores: Floats, count: int) -> Indices:
        if count == 2:
            return (scores[0] >= 0).astype(np.intp)
        return (one_against_rest(scores, count) if self.break_ties else count_votes(scores, count)).argmax(axis=0)

    def _wants_probabilities(self) -> bool:
        # "deprecated" is scikit-learn's default, which arrives with a copy of its get_params().
        return self.probability != "deprecated" and bool(self.probability)

    def _offers_probabilities(self) -> bool:
        if not self._wants_probabilities():
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Class probabilities, of shape (n_samples, n_classes). Needs ``probability=True``."""
        self._require_fit()
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        count = len(self.classes_)
        sign = first_class_sign(count)
        return self._from_scores(X, lambda scores: probabilities(sign * scores, self.probA_, self.probB_, count))

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))


class SVC(KernelClassifier):
    """C-support vector classification: scikit-learn's ``SVC``, with a certificate.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin violation. ``inf`` is the hard margin.
    kernel : str or callable, default="rbf"
        "linear", "poly", "rbf", "sigmoid", "cosine", "laplacian", "matern", "tanimoto", "chi2", "precomputed",
        an object from `widemargin.kernels`, or a function of two matrices that returns their kernel values.
    degree : int, default=3
        The polynomial kernel's degree.
    gamma : "scale", "auto" or float, default="scale"
        The kernel's coefficient. "scale" is ``1 / (n_features * X.var())``, "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Whether settled rows are set aside while solving. It changes the time, not the optimum.
    probability : bool, default=False
        Whether to calibrate `predict_proba`, by five-fold cross-validation.
    tol : float, default=1e-3
        The largest KKT violation that counts as optimal.
    cache_size : float, default=200
        Megabytes for kernel values.
    class_weight : dict or "balanced", default=None
        A factor on C for each class.
    verbose : bool, default=False
        Whether to draw a progress bar on standard error.
    max_iter : int, default=-1
        The most solver steps per pair of classes; -1 for no limit.
    decision_function_shape : "ovr" or "ovo", default="ovr"
        Whether `decision_function` has a column per class or per pair. Training is always by pairs.
    break_ties : bool, default=False
        Whether tied votes go to the class with the higher scores, instead of to the first.
    random_state : int, RandomState or None, default=None
        Seeds the folds of ``probability=True``. Nothing else is random.
    n_jobs : int, default=None
        Threads; None or -1 for all usable cores. The result does not depend on it.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's multipliers. They follow rows that were added, dropped or reordered.
    max_time : float, default=None
        Seconds after which the solver stops, certifies what it has, and warns.
    callback : callable, default=None
        Called after each round with an object that has ``iteration``, ``elapsed``, ``kkt_violation``,
        ``primal``, ``dual`` and ``classes``. A true result stops the fit.
    solver : "auto" or "qp", default="auto"
        "qp" hands the textbook dual to a general solver, for up to 2,000 rows per pair of classes. It is
        slow, has no rounds to report, and starts afresh every time.

    Attributes
    ----------
    certificate_ : Certificate
        ``status``, ``optimal``, ``primal``, ``dual``, ``gap``, ``kkt_violation``, and ``pairs``.
    classes_, class_weight_ : arrays of shape (n_classes,)
    support_ : array of shape (n_SV,)
        The support vectors' row numbers, grouped by class.
    support_vectors_ : array of shape (n_SV, n_features)
    n_support_ : array of shape (n_classes,)
    dual_coef_ : array of shape (n_classes - 1, n_SV)
        The multipliers times their labels' signs, in scikit-learn's layout.
    intercept_, n_iter_ : arrays of shape (n_pairs,)
    coef_ : array of shape (n_pairs, n_features)
        For the linear kernel only.
    probA_, probB_ : arrays of shape (n_pairs,)
        Platt's parameters; empty without ``probability=True``.
    fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> model = SVC(kernel="linear", C=float("inf")).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_, model.certificate_.optimal
    (array([[0.5, 0.5]]), True)
    """

    _formulation_name = "C-SVC"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        callback: Listener | None = None,
        solver: str = "auto",
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.max_time = max_time
        self.callback = callback
        self.solver = solver

    def _formulate(self, pairs: Pairs) -> DualProblem:
        return c_classification(pairs.rows, pairs.signs, float(self.C) * pairs.weights, pairs.bounds)


class NuSVC(KernelClassifier):
    """Nu-support vector classification: scikit-learn's ``NuSVC``, with a certificate.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]. For each pair of classes, at most this share of the weight violates the margin, and at least
        this share is in support vectors. It cannot exceed twice the share of the pair's lighter class.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.
    probability, decision_function_shape, break_ties, random_state
        As in `SVC`.
    kernel, degree, gamma, coef0
        The kernel, as in `SVC`.
    tol : float, default=1e-3
        The largest KKT violation that counts as optimal, in the units of the decision function.
    shrinking, cache_size, verbose, max_iter, n_jobs, warm_start, max_time, callback
        The solver's controls, as in `SVC`.

    Attributes
    ----------
    certificate_ : Certificate
        ``status``, ``optimal``, ``primal``, ``dual``, ``gap``, ``kkt_violation``, and ``pairs``.
    dual_coef_ : array of shape (n_classes - 1, n_SV)
        Scaled so that the margin lies at scores of 1 and -1.
    classes_, class_weight_, support_, support_vectors_, n_support_, intercept_, coef_, probA_, probB_
        As in `SVC`.
    n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> model = NuSVC(kernel="linear").fit([[3, 3], [4, 3], [1, 1], [0, 1]], [1, 1, -1, -1])
    >>> model.predict([[4, 4]]), model.certificate_.optimal
    (array([1]), True)
    """

    _formulation_name = "nu-SVC"
    _remedy = "raise nu"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        callback: Listener | None = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.max_time = max_time
        self.callback = callback

    def _why_stalled(self) -> str:
        if self.certificate_.kkt_violation < 1:  # its unit is the margin
            return super()._why_stalled()
        return (
            f"Solver stalled: nu={self.nu} is too low for classes that overlap this much, so the margin vanishes and "
            "the scores are noise. You should raise nu, to above the share of rows that must be misclassified."
        )

    def _require_feasible(self, data: ClassLabels) -> None:
        totals = np.bincount(data.labels, data.weights)
        lightest, heaviest = int(totals.argmin()), int(totals.argmax())
        limit = largest_nu(totals[lightest], totals[heaviest]) * (1 + 1e-12)
        if self.nu > limit:
            light, heavy = data.names(lightest, heaviest)
            digits = 3 - math.floor(math.log10(limit))  # rounded down, so that the advice can be followed
            raise ValueError(
                f"specified nu is infeasible: nu={self.nu}, but the classes {light!r} and {heavy!r}, of weights "
                f"{totals[lightest]:g} and {totals[heaviest]:g}, allow at most "
                f"nu={math.floor(limit * 10**digits) / 10**digits:g}. Lower nu, or use class_weight='balanced'."
            )

    def _formulate(self, pairs: Pairs) -> DualProblem:
        return nu_classification(pairs.rows, pairs.signs, float(self.nu), pairs.weights, pairs.bounds)

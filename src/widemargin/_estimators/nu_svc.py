"""Nu-support vector classification."""

import math
from typing import Any

import numpy as np

from .._core.arrays import Floats, Indices
from .._core.monitor import Listener
from .._kernel_svm.classification import largest_nu, nu_classification
from .._kernel_svm.one_vs_one import Labelled
from .._kernel_svm.problems import DualProblem
from .kernel_classifier import KernelClassifier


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

    def _require_feasible(self, data: Labelled) -> None:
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

    def _formulate(self, rows: Indices, signs: Floats, weights: Floats) -> DualProblem:
        return nu_classification(rows, signs, float(self.nu), weights)

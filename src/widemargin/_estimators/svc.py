"""C-support vector classification."""

from typing import Any

from .._core.arrays import Floats, Indices
from .._core.monitor import Listener
from .._kernel_svm.classification import c_classification
from .._kernel_svm.problems import DualProblem
from .kernel_classifier import KernelClassifier


class SVC(KernelClassifier):
    """C-support vector classification: scikit-learn's ``SVC``, with a certificate.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin violation. ``inf`` is the hard margin.
    kernel : str or callable, default="rbf"
        "linear", "poly", "rbf", "sigmoid", "cosine", "laplacian", "precomputed", an object from
        `widemargin.kernels`, or a function of two matrices that returns their kernel values.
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
        Whether `fit` starts from the last fit's multipliers, matched by row number.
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
    _stacks_pairs = True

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

    def _formulate(self, rows: Indices, signs: Floats, weights: Floats) -> DualProblem:
        return c_classification(rows, signs, float(self.C) * weights)

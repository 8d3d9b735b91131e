"""Linear support vector classification."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from .._core.arrays import Array, Floats, is_dask
from .._core.monitor import Listener
from .._linear_svm.crammer_singer.fit import train_jointly
from .._linear_svm.fit import train_decisions
from .._linear_svm.intercept import InterceptLoss
from .._linear_svm.problem import BinaryTask, Objective, one_against_rest
from .in_parts import read_collection, refuse_on_dask
from .linear_svm import LinearSVM
from .one_against_rest import OneAgainstRest
from .validation import Rule, labelled, numeric_rows, option


class LinearSVC(OneAgainstRest, LinearSVM):
    """Linear support vector classification: scikit-learn's ``LinearSVC``, with a certificate.

    Parameters
    ----------
    penalty : "l2" or "l1", default="l2"
        Half the squared length of w, or the sum of its absolute values, which sets many weights to exactly zero.
    loss : "squared_hinge" or "hinge", default="squared_hinge"
        "hinge" needs ``penalty="l2"``.
    dual : "auto" or bool, default="auto"
        Checked as scikit-learn checks it. The solver is chosen by the data's shape, whatever this says.
    tol : float, default=1e-4
        The largest duality gap, over the primal objective, that counts as optimal.
    C : float, default=1.0
        The weight of the loss against the penalty.
    multi_class : "ovr" or "crammer_singer", default="ovr"
        A problem for each class against the rest, or one joint problem, which ignores ``penalty``, ``loss``
        and ``dual``.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        A penalised intercept is the weight of a constant column of this value, so a larger one penalises it less.
    class_weight : dict or "balanced", default=None
        A factor on C for each class. With more than two classes and "ovr", it applies in that class's own
        problem only.
    verbose : bool or int, default=0
        Whether to draw a progress bar on standard error.
    random_state : int, RandomState or None, default=None
        Accepted and unused: the fit is the same every time.
    max_iter : int, default=1000
        The most Newton steps and passes for each problem; -1 for no limit.
    penalize_intercept : bool, default=True
        False leaves the intercept out of the penalty, as `SVC` does.
    n_jobs : int, default=None
        Threads; None or -1 for all usable cores. The result does not depend on it.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit.
    max_time : float, default=None
        Seconds after which the solver stops, certifies what it has, and warns.
    callback : callable, default=None
        Called after each step, as in `SVC`. A true result stops the fit.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (n_decisions, n_features) and (n_decisions,)
        Two classes are one decision; more are one each. Predictions use only these and ``classes_``.
    certificate_ : Certificate
        ``pairs`` holds each problem's own.
    support_, support_vectors_, dual_coef_ : arrays
        The dual point: the rows with a multiplier, and those times their signs, of shape (n_decisions, n_SV).
    n_iter_ : int
        The most steps that any problem took.
    classes_, class_weight_, shape_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = LinearSVC(loss="hinge", penalize_intercept=False).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_.round(3), model.certificate_.optimal
    (array([[0.5, 0.5]]), True)
    """

    _own_rules: ClassVar[Mapping[str, Rule]] = {
        **LinearSVM._own_rules,
        "penalty": option("l1", "l2"),
        "loss": option("hinge", "squared_hinge"),
        "multi_class": option("ovr", "crammer_singer"),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        penalize_intercept: bool = True,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        callback: Listener | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.penalize_intercept = penalize_intercept
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.max_time = max_time
        self.callback = callback

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X (dense, sparse or a Dask collection) and labels y. A row's weight is a factor on its C."""
        with self._fitting():
            if self.multi_class != "crammer_singer":
                self._check_combination(self.penalty)
            intercept_loss = (self._fit_collection if is_dask(X) else self._fit_matrix)(X, y, sample_weight)
        self._warn_if_unfinished()
        self._warn_of(intercept_loss)
        return self

    def _tasks(self, classes: Array, factors: Floats) -> list[BinaryTask]:
        loss = "linear" if self.loss == "hinge" else "squared"
        return one_against_rest(Objective(float(self.C), loss, self._bias_squared, self.penalty), classes, factors)

    @property
    def _formulation(self) -> str:
        return f"linear SVC with the {self.loss.replace('_', ' ')} loss, the {self.penalty.upper()} penalty"

    def _fit_matrix(self, X: Any, y: Any, sample_weight: Any) -> InterceptLoss | None:
        X, is_joint = numeric_rows(self, X, reset=True), self.multi_class == "crammer_singer"
        data, weights, factors = labelled(self, y, X.shape[0], sample_weight, against_rest=not is_joint)
        tasks = self._tasks(data.classes, factors)
        previous = self._previous_planes(len(tasks), X, data.labels, weights)
        with self._monitoring(1 if is_joint else len(tasks)) as monitor:
            if is_joint:
                context = self._context(monitor, "Crammer-Singer SVC with the L2 penalty")
                fit = train_jointly(context, float(self.C), self._bias_squared, X, data, previous)
            else:
                context = self._context(monitor, self._formulation)
                fit = train_decisions(context, tasks, X, data.labels, weights, previous)
            self._adopt(X, fit)
        self.classes_, self.class_weight_ = data.classes, factors
        return fit.intercept_loss

    def _fit_collection(self, X: Any, y: Any, sample_weight: Any) -> None:
        if self.multi_class == "crammer_singer":
            refuse_on_dask("multi_class='crammer_singer'", "Use multi_class='ovr'")
        if self.penalty == "l1":
            refuse_on_dask("penalty='l1'", "Use penalty='l2'")
        found = read_collection(self, X, y, sample_weight, against_rest=True)
        self.classes_, self.class_weight_ = found.classes, found.factors
        tasks = self._tasks(found.classes, found.factors)
        with self._monitoring(len(tasks)) as monitor:
            self._fit_in_parts(self._context(monitor, self._formulation), tasks, found)

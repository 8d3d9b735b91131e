"""C-support vector classification, with C and gamma chosen by cross-validation."""

from typing import Any

from sklearn.base import ClassifierMixin

from .._core.arrays import Array, Floats
from .._estimators.svc import SVC
from .folds import ClassifierFolds, FoldSVC
from .refitted import RefittedClassifierMixin
from .search import KernelSearch


class SVCCV(RefittedClassifierMixin, ClassifierMixin, KernelSearch):
    """An `SVC` that chooses C and gamma by cross-validation, and refits with the best.

    Given a grid, its scores and its choice are those of ``GridSearchCV(SVC())``.

    Parameters
    ----------
    Cs, gammas : int or list of floats, default=6
        The values to try, or how many to spread over a range that suits the data. For a kernel that has no
        gamma, or a kernel object that fixes its own, ``gammas`` is ignored with a warning.
    cv : int, splitter or iterable of (train, test), default=None
        As in scikit-learn. None is five stratified folds, not shuffled.
    scoring : str or callable, default=None
        One scikit-learn scorer, or its name. None is accuracy.
    kernel, degree, coef0, class_weight, probability, decision_function_shape, break_ties, random_state
        The model, as in `SVC`.
    tol, shrinking, max_iter, n_jobs
        The solver's controls, as in `SVC`. The result does not depend on ``n_jobs``.
    cache_size : float, default=200
        Megabytes for the kernel values and dot products that the fits share.
    max_time : float, default=None
        Seconds after which the search stops, takes the best candidate so far, and warns. The refit may take
        as long again.
    verbose : bool, default=False
        Whether to draw a progress bar on standard error.

    Attributes
    ----------
    C_, gamma_ : float
        The chosen values. ``gamma_`` is None where gamma was not searched.
    Cs_, gammas_ : arrays
        The values tried. ``gammas_`` is empty where gamma was not searched.
    best_estimator_ : SVC
        The model refitted on all the rows.
    cv_scores_, cv_predictions_ : arrays
        Each row's out-of-fold `decision_function` and `predict` at the chosen values. A row that is held out twice has
        its first; one that is never held out has NaN scores and a masked prediction.
    best_score_, best_params_, best_index_, cv_results_, n_splits_
        As in ``GridSearchCV``.
    certificate_, classes_, coef_, n_iter_, n_features_in_, feature_names_in_
        Those of ``best_estimator_``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> search = SVCCV(Cs=[0.01, 1], gammas=[0.001, 0.1]).fit(*load_iris(return_X_y=True))
    >>> search.C_, search.gamma_, round(search.best_score_, 2)
    (1.0, 0.1, 0.98)
    """

    _model_type, _fold_model_type, _folds_type = SVC, FoldSVC, ClassifierFolds

    def __init__(
        self,
        *,
        Cs: Any = 6,
        gammas: Any = 6,
        cv: Any = None,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
        probability: bool = False,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.probability = probability
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    score = KernelSearch.score

    def _c_range(self, y: Array, weights: Floats) -> tuple[float, float]:
        return 0.25, 256.0

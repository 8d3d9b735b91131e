"""Support vector regression, with C and gamma chosen by cross-validation."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from .._core.arrays import Array, Floats
from .._estimators.svr import SVR
from .._gram.layout import variance
from .folds import FoldSVR, RegressorFolds
from .refitted import RefittedRegressorMixin
from .search import KernelSearch


class SVRCV(RegressorMixin, RefittedRegressorMixin, KernelSearch):
    """An `SVR` that chooses C and gamma by cross-validation, and refits with the best.

    Given a grid, its scores and its choice are those of ``GridSearchCV(SVR())``. `predict_interval` says how far off
    a prediction may be.

    Parameters
    ----------
    Cs, gammas : int or list of floats, default=6
        As in `SVCCV`. The default range of C follows the spread of y.
    cv : int, splitter or iterable of (train, test), default=None
        As in scikit-learn. None is five folds, not shuffled.
    scoring : str or callable, default=None
        One scikit-learn scorer, or its name. None is R^2.
    kernel, degree, coef0, epsilon
        The model, as in `SVR`. ``epsilon`` is in the units of y, and is not searched.
    tol, shrinking, cache_size, max_iter, max_time, n_jobs, verbose
        As in `SVCCV`.

    Attributes
    ----------
    best_estimator_ : SVR
        The model refitted on all the rows.
    C_, gamma_, Cs_, gammas_, best_score_, best_params_, best_index_, cv_results_, n_splits_
        As in `SVCCV`.
    cv_scores_, cv_predictions_ : arrays of shape (n_samples,)
        Both are each row's out-of-fold prediction at the chosen values, as in `SVCCV`.
    certificate_, coef_, n_iter_, n_features_in_, feature_names_in_
        Those of ``best_estimator_``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> search = SVRCV().fit(*load_diabetes(return_X_y=True))
    >>> round(search.best_score_, 1), search.certificate_.optimal
    (0.5, True)
    """

    _model_type, _fold_model_type, _folds_type = SVR, FoldSVR, RegressorFolds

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
        epsilon: float = 0.1,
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
        self.epsilon = epsilon
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    score = KernelSearch.score

    def _c_range(self, y: Array, weights: Floats) -> tuple[float, float]:
        spread = float(np.sqrt(variance(y[:, None], weights))) or 1.0
        return spread / 8, 32 * spread

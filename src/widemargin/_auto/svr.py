"""A support vector regression that prepares its table and chooses its own kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from .._core.arrays import Array, Floats, Indices
from .._gram.layout import variance
from .._tuning.refitted import RefittedRegressorMixin
from .._tuning.svr_cv import SVRCV
from .base import AutoSVM
from .kernel_learning import LearntKernel, regression_targets
from .ridge_loss import Targets

# Factors on the C at which a typical error pulls on the model as it does in the ridge regression.
_C_FACTORS = np.array([0.6, 1.5])
# As shares of a typical error. A wide tube suits Gaussian noise, and a narrow one heavy tails.
_WIDE_TUBE, _NARROW_TUBE, _FOLD_TOL = 0.6, 0.15, 0.05
# As shares of the target's deviation: the typical error if no kernel was learnt, and the least that counts.
_UNLEARNT_ERROR, _LEAST_ERROR = 0.2, 1e-3
_LAST_TOL_FACTOR = 0.05


class AutoSVR(RegressorMixin, RefittedRegressorMixin, AutoSVM):
    """One `SVR` for a table as it is. It prepares the columns, learns a kernel, and cross-validates C and epsilon.

    The target may be in any units: C, epsilon and the solver's tolerance follow its spread.
    `predict_interval` says how far off a prediction may be.

    Parameters
    ----------
    scoring : str or callable, default=None
        One scikit-learn scorer, or its name, by which C and epsilon are chosen. None is R^2.
    cv, max_time, n_jobs, random_state, verbose
        As in `AutoSVC`.

    Attributes
    ----------
    kernel_ : kernel
    C_, epsilon_ : float
        In the target's units.
    best_estimator_ : SVR
        The model, on the prepared features of all the rows.
    best_score_, feature_importances_, cv_scores_, cv_predictions_
        As in `AutoSVC`.
    certificate_, n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> model = AutoSVR(random_state=0).fit(*make_friedman1(300, n_features=8, noise=1, random_state=0))
    >>> (model.feature_importances_ > 0.05).tolist()
    [True, True, True, True, True, False, False, False]
    """

    def __init__(
        self,
        *,
        scoring: Any = None,
        cv: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.scoring = scoring
        self.cv = cv
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    score = AutoSVM.score

    @property
    def epsilon_(self) -> float:
        return self._best.epsilon

    def _row_weights(self, y: Array, weights: Floats) -> tuple[None, Floats]:
        return None, weights

    def _learning_targets(self, y: Array, weights: Floats, groups: Indices | None) -> tuple[Targets, Floats]:
        return regression_targets((y - np.average(y, weights=weights)) / _deviation(y, weights), weights, groups)

    def _searches(self, learnt: LearntKernel | None, y: Array, weights: Floats) -> Iterator[SVRCV]:
        error = _deviation(y, weights) * (_UNLEARNT_ERROR if learnt is None else max(learnt.error, _LEAST_ERROR))
        wide = SVRCV(epsilon=_WIDE_TUBE * error, tol=_FOLD_TOL * error)
        if learnt is not None:
            wide.set_params(kernel=learnt.kernel, Cs=_C_FACTORS * learnt.ridge_C * error / weights.mean())
        yield wide
        gammas = wide.gammas if wide.gamma_ is None else [wide.gamma_]
        yield SVRCV(kernel=wide.kernel, Cs=[wide.C_], gammas=gammas, epsilon=_NARROW_TUBE * error, tol=wide.tol)

    def _last_settings(self, search: Any) -> dict[str, Any]:
        return {"tol": _LAST_TOL_FACTOR * search.tol}


def _deviation(y: Floats, weights: Floats) -> float:
    return float(np.sqrt(variance(y[:, None], weights))) or 1.0

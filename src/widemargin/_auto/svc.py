"""A support vector classifier that prepares its table and chooses its own kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from .._core.arrays import Array, Floats, Indices
from .._estimators.validation import labelled
from .._tuning.refitted import RefittedClassifierMixin
from .._tuning.svc_cv import SVCCV
from .base import AutoSVM
from .kernel_learning import LearntKernel, class_targets
from .ridge_loss import Targets

# Factors on the C that the kernel was learnt at.
_C_FACTORS = np.array([0.4, 1.0, 2.5])
_TOL, _FOLD_TOL = 1e-3, 1e-2


class AutoSVC(RefittedClassifierMixin, ClassifierMixin, AutoSVM):
    """One `SVC` for a table as it is. It prepares the columns, learns a kernel, and chooses C by cross-validation.

    Parameters
    ----------
    scoring : str or callable, default=None
        One scikit-learn scorer, or its name, by which C is chosen. None is accuracy.
    cv : int, splitter or iterable of (train, test), default=None
        A number of folds, which are shuffled and stratified, or made of whole ``groups``. None is five.
    class_weight, probability
        As in `SVC`.
    max_time : float, default=None
        Seconds after which the search stops, keeps its best so far, and warns. The last fit may take as long again,
        and always has five seconds.
    n_jobs : int, default=None
        Threads, as in `SVC`. The result does not depend on them.
    random_state : int or RandomState, default=None
        Draws the rows that the kernel is learnt from, and the folds.
    verbose : bool, default=False
        Whether to draw progress bars on standard error.

    Attributes
    ----------
    kernel_ : kernel
    C_ : float
    best_score_ : float
        The folds' mean score. The kernel has seen their rows, so it is a little optimistic.
    feature_importances_ : array of shape (n_features_in_,)
        One to an input column, adding up to 1.
    best_estimator_ : SVC
        The model, on the prepared features of all the rows.
    cv_scores_, cv_predictions_ : arrays
        As in `SVCCV`. Of more than 5,000 rows, only a sample is held out.
    certificate_, classes_, n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> model = AutoSVC(random_state=0).fit(*load_wine(return_X_y=True, as_frame=True))
    >>> print(model.certificate_.status, model.best_score_ > 0.97)
    optimal True
    """

    def __init__(
        self,
        *,
        scoring: Any = None,
        cv: Any = None,
        class_weight: Any = None,
        probability: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.scoring = scoring
        self.cv = cv
        self.class_weight = class_weight
        self.probability = probability
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    score = AutoSVM.score

    def _row_weights(self, y: Array, weights: Floats) -> tuple[Indices, Floats]:
        data = labelled(self, y, len(y), weights)[0]
        return data.labels, data.weights

    def _learning_targets(self, y: Array, weights: Floats, groups: Indices | None) -> tuple[Targets, Floats]:
        return class_targets(np.unique(y, return_inverse=True)[1], weights, groups)

    def _searches(self, learnt: LearntKernel | None, y: Array, weights: Floats) -> Iterator[SVCCV]:
        # Most scorers need no probabilities, which would take five more fits for each.
        needs_probabilities = self.probability and self.scoring is not None
        class_weight = self.class_weight
        if isinstance(class_weight, dict):  # a class that weighs nothing has no rows here
            class_weight = {label: class_weight.get(label, 1.0) for label in np.unique(y).tolist()}
        search = SVCCV(class_weight=class_weight, probability=needs_probabilities, random_state=0, tol=_FOLD_TOL)
        if learnt is not None:
            search.set_params(kernel=learnt.kernel, Cs=_C_FACTORS * learnt.ridge_C / weights.mean())
        yield search

    def _last_settings(self, search: Any) -> dict[str, Any]:
        return {"tol": _TOL, "probability": self.probability, "class_weight": self.class_weight}

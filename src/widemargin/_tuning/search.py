"""What SVCCV and SVRCV share: the search from checked input to the refitted best model."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import LeaveOneOut, check_cv

from .._core.arrays import Array, Floats, Indices, count_rows
from .._core.labels import row_weights
from .._core.monitor import Monitor
from .._core.progress import ProgressBar
from .._estimators.kernel_model import KernelModel, fit_kernel, kernel_rows, open_kernel, require_one_process
from .._estimators.validation import Rule, number, targets
from .._models.intervals import Residuals
from ..kernels._choice import has_free_gamma
from .folds import Folds, Split
from .grids import c_grid, gamma_grid, grid_rule
from .leave_one_out import LeaveOneOutSweep, row_scorer
from .refitted import Refitted
from .results import best_candidate, search_warnings, tabulate
from .scoring import FoldScorer
from .spreading import is_on_a_cluster, run_spread
from .sweep import Sweep

_SEARCH_ONLY = ("Cs", "gammas", "cv", "scoring", "verbose")
_DEFAULT_GAMMAS = 6


def _row_numbers(chosen: Any, count: int) -> Indices:
    try:
        return np.arange(count)[np.asarray(chosen) if len(chosen) else []]
    except IndexError as error:
        raise ValueError(f"cv must give row numbers or masks for the {count} rows of X: {error}") from None


def splits_of(estimator: Any, X: Any, y: Array, groups: Any) -> list[Split]:
    """The folds that an estimator's `cv` names."""
    splitter = check_cv(estimator.cv, y, classifier=is_classifier(estimator))
    splits = [
        Split(_row_numbers(train, len(y)), _row_numbers(test, len(y))) for train, test in splitter.split(X, y, groups)
    ]
    if not splits:
        raise ValueError("cv gave no splits. If it is a generator, it may have been used up: pass a list.")
    return splits


class KernelSearch(Refitted, KernelModel):
    _own_rules: ClassVar[Mapping[str, Rule]] = {
        "Cs": grid_rule("positive numbers", number("(]", 0)),
        "gammas": grid_rule("finite numbers, 0 or more", number("[)", 0, math.inf)),
        **Refitted._own_rules,
    }
    _model_type: ClassVar[type]
    _fold_model_type: ClassVar[type]
    _folds_type: ClassVar[type[Folds]]
    Cs: Any
    gammas: Any
    max_time: float | None
    verbose: bool | int

    def _c_range(self, y: Array, weights: Floats) -> tuple[float, float]:
        """The ends of the default grid, for kernel values of about 1."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Score every candidate by cross-validation, and refit the best on all the rows.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            For ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), default=None
            Weighs the rows in training and in scoring.
        groups : array of shape (n_samples,), default=None
            For a splitter such as ``GroupKFold``.
        """
        with self._fitting():
            bar = ProgressBar(type(self).__name__) if self.verbose else None
            cautions = self._cross_validate(X, y, sample_weight, groups, Monitor(self.max_time, None, None), bar)
            self.best_estimator_ = self._best_unfitted().fit(X, y, sample_weight)
        self._warn(cautions)
        return self

    def _model_parameters(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params(deep=False).items() if name not in _SEARCH_ONLY}

    def _best_unfitted(self) -> Any:
        return self._model_type(**self._model_parameters(), **self.best_params_)

    def _cross_validate(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, monitor: Monitor, bar: ProgressBar | None
    ) -> list[tuple[str, type[Warning]]]:
        """Set every fitted attribute but `best_estimator_`, and return the warnings that are due."""
        sweep = self._sweep(X, y, sample_weight, groups, monitor, bar)
        results = self.cv_results_ = tabulate(sweep, self.Cs_, self.gammas_)
        self.best_index_ = best_candidate(results, sweep)
        self.best_params_ = dict(results["params"][self.best_index_])
        self.best_score_ = float(results["mean_test_score"][self.best_index_])
        self.C_, self.gamma_ = self.best_params_["C"], self.best_params_.get("gamma")
        self.cv_scores_, self.cv_predictions_ = sweep.held_out_answers(self.best_index_)
        if not is_classifier(self):
            self._residuals: Residuals | None = sweep.residuals(self.cv_scores_)
        cautions = list(search_warnings(results, sweep, self.max_time))
        if not (len(self.gammas_) or (isinstance(self.gammas, Integral) and self.gammas == _DEFAULT_GAMMAS)):
            message = (
                f"gammas={self.gammas!r} is ignored, and only C was searched: this kernel has no gamma, or fixes its "
                "own. Leave gammas out, or give a kernel whose gamma is free, such as kernel='rbf'."
            )
            cautions.insert(0, (message, UserWarning))
        return cautions

    def _sweep(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, monitor: Monitor, bar: ProgressBar | None
    ) -> Sweep:
        blank = self._fold_model_type(**self._model_parameters())
        require_one_process(self, X)
        rows = kernel_rows(blank, self.kernel, X, reset=True)
        count = count_rows(rows)
        weights = row_weights(sample_weight, count)
        target = targets(self, y, count, None if is_classifier(self) else np.float64)
        folds = self._folds_type(blank, rows, target, weights)
        # Accuracy by name is a classifier's default score, which is much quicker to compute.
        scoring = (
            None
            if is_classifier(self) and isinstance(self.scoring, str) and self.scoring == "accuracy"
            else self.scoring
        )
        scorer = FoldScorer(scoring, X, y, None if sample_weight is None else weights)
        kernel, arranged = fit_kernel(blank, rows, weights)
        searched = open_kernel(blank, getattr(rows, "shape", (0,))[-1])
        has_gamma = has_free_gamma(searched)
        kernel = searched if has_gamma else kernel
        self.gammas_ = gamma_grid(self.gammas, kernel, arranged, weights) if has_gamma else np.empty(0)
        self.Cs_ = c_grid(self.Cs, self._c_range(target, weights), None if has_gamma else kernel, arranged, weights)
        of_rows = row_scorer(scoring, scorer, folds, self.Cs_) if type(self.cv) is LeaveOneOut else None
        if of_rows is None:
            splits = splits_of(self, X if hasattr(X, "shape") else rows, target, groups)
            sweep = Sweep(self.Cs_, self.gammas_, folds, splits, scorer, bar)
        else:
            sweep = LeaveOneOutSweep(self.Cs_, self.gammas_, folds, scorer, of_rows, bar)
        self.n_splits_ = sweep.scores.shape[2]
        if of_rows is None and is_on_a_cluster():
            blank.n_jobs = 1  # a worker's own threads already run tasks side by side
            run_spread(sweep, kernel, arranged, self.max_time)
        else:
            sweep.run(kernel, arranged, monitor)
        return sweep

    @property
    def coef_(self) -> Any:
        """The refitted model's weights, for the linear kernel."""
        return self._best.coef_

    @property
    def n_features_in_(self) -> int:
        return self._best.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self._best.feature_names_in_

"""What SVCCV and SVRCV share: the search from checked input to the refitted best model."""

import math
import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from .._cluster.together import in_memory
from .._core.arrays import Array, Floats, Indices, count_rows
from .._core.labels import row_weights
from .._core.monitor import Monitor
from .._core.progress import ProgressBar
from .._estimators.kernel_model import KernelModel, fit_kernel, kernel_rows, open_kernel, require_one_process
from .._estimators.validation import CALLABLE, NONE, Rule, number, targets
from ..kernels._choice import has_free_gamma
from .folds import Folds, Split
from .grids import c_grid, gamma_grid, grid_rule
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


class KernelSearch(KernelModel):
    _own_rules: ClassVar[Mapping[str, Rule]] = {
        "Cs": grid_rule("positive numbers", number("(]", 0)),
        "gammas": grid_rule("finite numbers, 0 or more", number("[)", 0, math.inf)),
        "scoring": Rule("one scorer's name", lambda x: isinstance(x, str)) | CALLABLE | NONE,
    }
    _model_type: ClassVar[type]
    _fold_model_type: ClassVar[type]
    _folds_type: ClassVar[type[Folds]]
    Cs: Any
    gammas: Any
    cv: Any
    scoring: Any
    max_time: float | None
    verbose: bool | int

    def _c_range(self, y: Array, weights: Floats) -> tuple[float, float]:
        """The ends of the default grid, for kernel values of about 1."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return "best_estimator_" in vars(self)

    def get_metadata_routing(self) -> Any:
        """Ask for `groups` if the splitter does, as GridSearchCV would, unless `set_fit_request` has said otherwise."""
        routing = get_routing_for_object(super().get_metadata_routing())
        if routing.fit.requests.get("groups") is None:
            asked = get_routing_for_object(self.cv).split.requests.get("groups")
            routing.fit.add_request(param="groups", alias=asked or False)
        return routing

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
            shared = {name: value for name, value in self.get_params(deep=False).items() if name not in _SEARCH_ONLY}
            sweep, scorer = self._search(self._fold_model_type(**shared), X, y, sample_weight, groups)
            results = self.cv_results_ = tabulate(sweep, self.Cs_, self.gammas_)
            self.best_index_ = best_candidate(results, sweep)
            self.best_params_ = dict(results["params"][self.best_index_])
            self.best_score_ = float(results["mean_test_score"][self.best_index_])
            self.C_, self.gamma_ = self.best_params_["C"], self.best_params_.get("gamma")
            self.best_estimator_ = self._model_type(**shared, **self.best_params_).fit(X, y, sample_weight)
            self.cv_scores_, self.cv_predictions_ = sweep.held_out_answers(self.best_index_)
        if not (len(self.gammas_) or (isinstance(self.gammas, Integral) and self.gammas == _DEFAULT_GAMMAS)):
            warnings.warn(
                f"gammas={self.gammas!r} is ignored, and only C was searched: this kernel has no gamma, or fixes its "
                "own. Leave gammas out, or give a kernel whose gamma is free, such as kernel='rbf'.",
                stacklevel=2,
            )
        if scorer.ignored_weights:
            warnings.warn("The scoring does not support sample_weight, so the scores are unweighted.", stacklevel=2)
        for message, category in search_warnings(results, sweep, self.max_time):
            warnings.warn(message, category, stacklevel=2)
        return self

    def _search(self, blank: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> tuple[Sweep, FoldScorer]:
        monitor = Monitor(self.max_time, None, None)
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
        splitter = check_cv(self.cv, target, classifier=is_classifier(self))
        splits = [
            Split(_row_numbers(train, count), _row_numbers(test, count))
            for train, test in splitter.split(X if hasattr(X, "shape") else rows, target, groups)
        ]
        if not splits:
            raise ValueError("cv gave no splits. If it is a generator, it may have been used up: pass a list.")
        self.n_splits_ = len(splits)

        kernel, arranged = fit_kernel(blank, rows, weights)
        searched = open_kernel(blank, getattr(rows, "shape", (0,))[-1])
        has_gamma = has_free_gamma(searched)
        kernel = searched if has_gamma else kernel
        self.gammas_ = gamma_grid(self.gammas, kernel, arranged, weights) if has_gamma else np.empty(0)
        self.Cs_ = c_grid(self.Cs, self._c_range(target, weights), None if has_gamma else kernel, arranged, weights)
        sweep = Sweep(
            self.Cs_, self.gammas_, folds, splits, scorer, ProgressBar(type(self).__name__) if self.verbose else None
        )
        if is_on_a_cluster():
            blank.n_jobs = 1  # a worker's own threads already run tasks side by side
            run_spread(sweep, kernel, arranged, self.max_time)
        else:
            sweep.run(kernel, arranged, monitor)
        return sweep, scorer

    @property
    def _best(self) -> Any:
        self._require_fit()
        return self.best_estimator_

    @property
    def certificate_(self) -> Any:
        """The refitted model's certificate."""
        return self._best.certificate_

    @property
    def coef_(self) -> Any:
        """The refitted model's weights, for the linear kernel."""
        return self._best.coef_

    @property
    def n_iter_(self) -> Any:
        return self._best.n_iter_

    @property
    def n_features_in_(self) -> int:
        return self._best.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self._best.feature_names_in_

    def predict(self, X: Any) -> Array:
        """The refitted model's prediction for each row."""
        return self._best.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The refitted model's score by `scoring`, as in GridSearchCV."""
        if self.scoring is None:
            return self._best.score(X, y, sample_weight)
        X, y, sample_weight = in_memory(X, y, sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return get_scorer(self.scoring)(self._best, X, y, **weights)

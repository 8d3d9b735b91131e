"""What AutoSVC and AutoSVR share: prepare the columns, learn a kernel, cross-validate C, and fit one SVM."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, LeaveOneOut
from sklearn.utils import check_random_state

from .._cluster.together import in_memory
from .._core.arrays import Array, Floats, Indices, Samples, take_rows, to_dense
from .._core.labels import row_weights
from .._core.monitor import Monitor
from .._core.progress import ProgressBar
from .._core.threads import cached_property
from .._estimators.kernel_model import require_one_process
from .._estimators.validation import Rule, targets
from .._models.intervals import Residuals
from .._prepare.preparation import Preparation
from .._prepare.splitting import folds, sample
from .._tuning.refitted import Refitted
from .._tuning.search import KernelSearch, splits_of
from .columns import checked_table, column_names, feature_owners, fit_preparation, prepared
from .importances import column_importances
from .kernel_learning import LearntKernel, learn_kernel
from .ridge_loss import Targets
from .warps import Warps

# With more features, the kernel is a plain RBF, whose gamma is cross-validated with C.
MOST_LEARNT_FEATURES = 256
# The kernel is learnt from a sample of this many rows, and C from one whose matrix fits the default cache.
_MOST_LEARNING_ROWS, _MOST_SEARCHED_ROWS = 100_000, 5000
_FOLDS = 5
# However short `max_time` is, the last fit has this many seconds, since the model is of no use without it.
_LEAST_SECONDS_TO_REFIT = 5.0
_KERNEL_ENDED_EARLY = "Learning the kernel ended early (max_time={}), at the best so far. Raise max_time."


class AutoSVM(Refitted):
    _own_rules: ClassVar[Mapping[str, Rule]] = {
        "cv": Rule(
            "2 or more folds, a splitter or a list of splits", lambda x: not isinstance(x, Integral) or int(x) > 1
        ),
        **Refitted._own_rules,
    }
    max_time: float | None
    random_state: Any
    verbose: bool | int
    _preparation: Preparation
    _warps: Warps | None

    def _row_weights(self, y: Array, weights: Floats) -> tuple[Indices | None, Floats]:
        """Each row's class as a number, if there are classes, and its weight with its class's."""
        raise NotImplementedError

    def _learning_targets(self, y: Array, weights: Floats, groups: Indices | None) -> tuple[Targets, Floats]:
        raise NotImplementedError

    def _searches(self, learnt: LearntKernel | None, y: Array, weights: Floats) -> Iterator[KernelSearch]:
        """The searches to compare, for a learnt kernel or else a plain RBF. Each has run before the next is made."""
        raise NotImplementedError

    def _last_settings(self, search: Any) -> dict[str, Any]:
        """Where the fit on all the rows differs from those of the best search's folds."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose the kernel and its parameters, and fit one SVM to all the rows.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            A frame may hold numbers, categories, text, dates and gaps.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), default=None
            Weighs the rows in every choice and in the fit.
        groups : array of shape (n_samples,), default=None
            Rows of one group are held out together, both in learning the kernel and in the folds.
        """
        with self._fitting():
            monitor = Monitor(self.max_time, None, None)
            seed = int(check_random_state(self.random_state).randint(2**31))
            self._check_scoring()
            require_one_process(self, X)
            table = checked_table(self, X, reset=True)
            count = table.shape[0]
            y = targets(self, y, count, None if is_classifier(self) else np.float64)
            weights = row_weights(sample_weight, count)
            labels, total_weights = self._row_weights(y, weights)
            used = np.flatnonzero(total_weights)

            def drawn(most: int) -> Indices:
                return used[sample(len(used), None if labels is None else labels[used], most, seed)]

            searched, numbered = drawn(_MOST_SEARCHED_ROWS), _numbered(groups, count)
            splits = self._splits(X, y, labels, groups if self._has_splitter else numbered, searched, seed)
            self._preparation = fit_preparation(take_rows(table, used), hasattr(self, "feature_names_in_"))
            features, learnt, cautions = prepared(self._preparation, table, None), None, []
            if features.shape[1] <= MOST_LEARNT_FEATURES:
                features, rows = to_dense(features), drawn(_MOST_LEARNING_ROWS)
                own = (y[rows], total_weights[rows], None if numbered is None else numbered[rows])
                halfway = Monitor(self.max_time and self.max_time / 2, None, None)
                learnt = self._learn(features[rows], *self._learning_targets(*own), seed, halfway)
                features = learnt.warps.transform(features)
                if halfway.reason_to_stop():
                    cautions.append((_KERNEL_ENDED_EARLY.format(self.max_time), ConvergenceWarning))
            self._warps = None if learnt is None else learnt.warps
            given = None if sample_weight is None else weights[searched]
            search, later = self._best_search(learnt, features[searched], y[searched], given, splits, monitor)
            self._refit(search, features, y, sample_weight, seed)
            self.best_score_ = search.best_score_
            self.cv_scores_, self.cv_predictions_ = _for_all_rows(search, searched, count)
            if not is_classifier(self):
                self._residuals: Residuals | None = search._residuals
            self.__dict__.pop("feature_importances_", None)
        self._warn([*cautions, *later])
        return self

    def _check_scoring(self) -> None:
        """Refuse a scorer that cannot work, before the kernel takes its time."""
        needs = getattr(get_scorer(self.scoring), "_response_method", None)
        if is_classifier(self) and needs == "predict_proba" and not hasattr(self, "predict_proba"):
            raise ValueError(f"scoring={self.scoring!r} needs probabilities. Set probability=True.")

    @property
    def _has_splitter(self) -> bool:
        return not (self.cv is None or isinstance(self.cv, Integral))

    def _splits(self, X: Any, y: Array, labels: Indices | None, groups: Any, rows: Indices, seed: int) -> Any:
        """The folds, as places in the searched `rows`."""
        if type(self.cv) is LeaveOneOut:  # which the search answers without folds
            return self.cv
        if self._has_splitter:
            places = np.full(len(y), -1)
            places[rows] = np.arange(len(rows))
            own = [(places[split.train], places[split.test]) for split in splits_of(self, X, y, groups)]
            return [(train[train >= 0], test[test >= 0]) for train, test in own if (test >= 0).any()]
        most = _FOLDS if self.cv is None else self.cv
        if groups is not None:
            if (group_count := len(np.unique(groups[rows]))) < 2:
                raise ValueError("groups must hold at least two groups, so that one can be held out.")
            return list(GroupKFold(min(most, group_count)).split(rows, groups=groups[rows]))
        if len(splits := folds(len(rows), None if labels is None else labels[rows], most, seed)) < 2:
            raise ValueError(
                f"{type(self).__name__} needs four rows to cross-validate, not counting a class's only row; "
                f"got n_samples={len(rows)}."
            )
        return splits

    def _bar(self) -> ProgressBar | None:
        return ProgressBar(type(self).__name__) if self.verbose else None

    def _learn(self, features: Floats, targets: Targets, chances: Floats, seed: int, monitor: Monitor) -> LearntKernel:
        bar, outcome = self._bar(), "interrupted"
        try:
            learnt = learn_kernel(features, targets, chances, seed, monitor, bar)
            outcome = "kernel learnt"
        finally:
            if bar is not None:
                bar.close(outcome)
        return learnt

    def _best_search(
        self, learnt: LearntKernel | None, X: Samples, y: Array, weights: Floats | None, splits: Any, monitor: Monitor
    ) -> tuple[KernelSearch, list[tuple[str, type[Warning]]]]:
        """The search with the best score, and what it warns of."""
        finished = []
        for search in self._searches(learnt, y, np.ones(len(y)) if weights is None else weights):
            search.set_params(cv=splits, scoring=self.scoring, n_jobs=self.n_jobs, max_time=self.max_time)
            finished.append((search, search._cross_validate(X, y, weights, None, monitor, self._bar())))
            if monitor.reason_to_stop():
                break
        return max(finished, key=lambda found: np.nan_to_num(found[0].best_score_, nan=-np.inf))

    def _refit(self, search: KernelSearch, features: Samples, y: Array, sample_weight: Any, seed: int) -> None:
        max_time = None if self.max_time is None else max(self.max_time, _LEAST_SECONDS_TO_REFIT)
        model = search._best_unfitted()
        model.set_params(max_time=max_time, verbose=self.verbose, **self._last_settings(search))
        if is_classifier(self):
            model.set_params(random_state=seed)
        self.best_estimator_ = model.fit(features, y, sample_weight)

    def _inputs(self, X: Any) -> Samples:
        self._require_fit()
        table = checked_table(self, in_memory(X)[0], reset=False)
        needs_names = sp.issparse(table) and bool(self._preparation.schema)
        features = prepared(self._preparation, table, column_names(self) if needs_names else None)
        return features if self._warps is None else self._warps.transform(to_dense(features))

    @property
    def _transformers(self) -> list[Any]:
        """What stands before `best_estimator_`, in the form of a pipeline's step."""

        def names(_: Any) -> Array:
            return np.array(self._preparation.feature_names, object)

        def columns() -> tuple[list[str], Indices]:
            return column_names(self), feature_owners(self._preparation, self)

        return [SimpleNamespace(transform=self._inputs, get_feature_names_out=names, _input_columns=columns)]

    @property
    def kernel_(self) -> Any:
        """The chosen kernel, on the prepared features."""
        return self._best._decision.expansion.kernel

    @property
    def C_(self) -> float:
        return self._best.C

    @cached_property
    def feature_importances_(self) -> Floats:
        """For each input column, its share of how far the scores move when a column is shuffled."""
        return column_importances(self._best, feature_owners(self._preparation, self), self.n_features_in_)


def _numbered(groups: Any, count: int) -> Indices | None:
    if groups is None:
        return None
    if np.shape(groups) != (count,):
        raise ValueError(f"groups must name a group for each of the {count} rows; it has the shape {np.shape(groups)}.")
    return pd.factorize(pd.Series(groups), use_na_sentinel=False)[0]


def _for_all_rows(search: KernelSearch, rows: Indices, count: int) -> tuple[Floats, Array]:
    """The search's out-of-fold scores and predictions. Rows outside its sample were never held out."""
    if len(rows) == count:
        return search.cv_scores_, search.cv_predictions_
    scores = np.full((count, *search.cv_scores_.shape[1:]), np.nan)
    predictions = np.ma.MaskedArray(np.zeros(count, search.cv_predictions_.dtype), mask=True)
    scores[rows], predictions[rows] = search.cv_scores_, search.cv_predictions_
    return scores, predictions

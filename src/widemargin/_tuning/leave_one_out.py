"""A search with ``cv=LeaveOneOut()``, which takes every row's answers from one fit of each candidate."""

import time
import warnings
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import get_scorer

from .._core.arrays import Array, Floats, Indices, Samples
from .._core.monitor import Monitor
from .._core.progress import ProgressBar
from .._core.threads import one_blas_thread
from .._estimators.left_out import LeftOutAnswers
from .._kernel_svm.fit import FitContext
from ..kernels._choice import FittedKernel
from .folds import Folds
from .scoring import NO_WEIGHT, FoldScorer
from .sweep import Sweep

# The common scorers' values on one row, from its target and prediction, without a call for each row.
_OF_EACH_ROW: dict[str, Callable[[Array, Array], Array]] = {
    "accuracy": np.equal,
    "neg_mean_squared_error": lambda y, predicted: -((y - predicted) ** 2),
    "neg_mean_absolute_error": lambda y, predicted: -np.abs(y - predicted),
    "neg_root_mean_squared_error": lambda y, predicted: -np.abs(y - predicted),
}


class _KnownAnswers(BaseEstimator):
    """Stands for a model before a scorer, which is given row numbers as X."""

    def __init__(self, scores: Floats, predictions: Array) -> None:
        self.scores, self.predictions = scores, predictions

    def predict(self, rows: Indices) -> Array:
        return self.predictions[rows]


class _KnownTargets(RegressorMixin, _KnownAnswers):
    pass


class _KnownClasses(ClassifierMixin, _KnownAnswers):
    classes_: Array
    were_scores_read = False

    def decision_function(self, rows: Indices) -> Floats:
        self.were_scores_read = True
        return self.scores[rows]


class RowScorer:
    """Scores each row alone or, if the scoring says nothing about one row, gives each the score of all together."""

    def __init__(self, scoring: Any, scorer: FoldScorer, folds: Folds) -> None:
        """Raises AttributeError if the scoring needs more of a model than its scores and predictions."""
        self._classes = folds.classes if is_classifier(folds.blank) else None
        scoring = scoring or ("r2" if self._classes is None else "accuracy")
        self._formula = _OF_EACH_ROW.get(scoring) if isinstance(scoring, str) else None
        self._scoring, self._scorer, self._y = get_scorer(scoring), scorer, folds.y
        self._weights, self._reads_scores = scorer.weights(np.arange(len(folds.y))), False
        self._known: dict[tuple[Any, ...], float] = {}
        self.is_pooled = self._formula is None and not self._tells_right_from_wrong(folds.answer_form[0])

    def _score(self, scores: Floats, predictions: Array, rows: Indices, weights: Floats) -> float:
        model: Any = (_KnownTargets if self._classes is None else _KnownClasses)(scores, predictions)
        model.classes_ = self._classes
        try:
            return float(self._scorer.call(self._scoring, model, rows, self._y[rows], weights))
        finally:
            self._reads_scores |= getattr(model, "were_scores_read", False)

    def _tells_right_from_wrong(self, score_shape: tuple[int, ...]) -> bool:
        """Whether some single row's score depends on its answer, and no class's score is undefined."""
        used, y = np.flatnonzero(self._weights), self._y
        if self._classes is None:
            # A loss may be one-sided, forgive small errors, or refuse some predictions.
            answers = (y + step * (1 + np.abs(y)) for step in (0, 1, -1, 1e6, -1e6))
            found = np.array([self._trial_score(answer, answer, used[0]) for answer in answers])
            return len(np.unique(found[~np.isnan(found)])) > 1
        rows = used[np.unique(y[used], return_index=True)[1]]
        # The two trials' scores differ in sign, in size and in their order among the classes.
        scores = np.ones((len(y), *score_shape)).cumsum(axis=-1) if score_shape else np.ones(len(y))
        right, wrong = (
            np.array([self._trial_score(values, answer, row) for row in rows])
            for values, answer in ((scores, y), (-2 * scores, self._classes[self._classes.searchsorted(y) - 1]))
        )
        return bool((right != wrong).any()) and not np.isnan([right, wrong]).any()

    def _trial_score(self, scores: Floats, predictions: Array, row: int) -> float:
        """NaN if the scorer refuses. At any other weight than 1, rounding may give one row a variance."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._score(scores, predictions, np.array([row]), np.ones(1))
        except ValueError:
            return np.nan

    def __call__(self, answers: LeftOutAnswers) -> tuple[Floats, dict[int, str]]:
        """Each row's score, and the causes of NaN: a refusal by the scorer or, unless it is pooled, no weight."""
        rows, found = np.flatnonzero(self._weights), np.full(len(self._y), np.nan)
        if self.is_pooled:
            try:
                found[:] = self._score(answers.scores, answers.predictions, rows, self._weights[rows])
            except ValueError as error:
                return found, {0: str(error)}
            return found, {}
        failures = dict.fromkeys(np.flatnonzero(self._weights == 0).tolist(), NO_WEIGHT)
        if self._formula is not None:
            found[rows] = self._formula(self._y[rows], answers.predictions[rows])
            return found, failures
        for row in rows.tolist():
            try:
                found[row] = self._of_row(answers, row)
            except ValueError as error:
                failures[row] = str(error)
        return found, failures

    def _of_row(self, answers: LeftOutAnswers, row: int) -> float:
        score = partial(self._score, answers.scores, answers.predictions, np.array([row]), self._weights[[row]])
        if self._classes is None or self._reads_scores:
            return score()
        if (key := (self._y[row], answers.predictions[row], self._weights[row])) not in self._known:
            self._known[key] = score()
        return self._known[key]


def row_scorer(scoring: Any, scorer: FoldScorer, folds: Folds, Cs: Floats) -> RowScorer | None:
    """None where only a fit for each fold gives what ``GridSearchCV`` would."""
    blank = folds.blank
    # A user's own function may read X, or anything of the fold's model.
    if callable(scoring) and not type(scoring).__module__.startswith("sklearn."):
        return None
    try:
        found = RowScorer(scoring, scorer, folds)
    except AttributeError:
        return None
    if found.is_pooled:
        return found
    depends_on_the_fold = getattr(blank, "class_weight", None) == "balanced" or folds.has_class_of_one_row
    return None if depends_on_the_fold or blank.max_iter >= 0 or np.isinf(Cs).any() else found


class LeaveOneOutSweep(Sweep):
    """A fold is a row."""

    def __init__(
        self, Cs: Floats, gammas: Floats, folds: Folds, scorer: FoldScorer, of_rows: RowScorer, bar: ProgressBar | None
    ) -> None:
        super().__init__(Cs, gammas, folds, [], scorer, bar)
        self._allocate(len(folds.y))
        self._of_rows, self._best = of_rows, dict[int, LeftOutAnswers]()

    def held_out_answers(self, candidate: int) -> tuple[Floats, Array]:
        if (best := self._best.get(candidate % self.scores.shape[1])) is None:
            return super().held_out_answers(candidate)
        return best.scores, best.predictions

    def run(self, kernel: FittedKernel, arranged: Samples, monitor: Monitor, is_whole: bool = True) -> None:
        with self.closing_progress_bar(), one_blas_thread():
            for contexts in self._rounds(kernel, arranged, monitor, 1):
                for gamma_index, context in contexts.items():
                    self._along_C(context, gamma_index)

    def _along_C(self, context: FitContext, gamma_index: int) -> None:
        problems, best = self._folds.left_out(copy(self._folds.blank)), (0, -np.inf, 0)
        for c_index in np.argsort(self._Cs).tolist():
            problems.model.C, cell, started = float(self._Cs[c_index]), (c_index, gamma_index), time.perf_counter()
            if (answers := problems.answers(context, lambda _: None)) is None:
                return
            solved, (scores, failures) = time.perf_counter(), self._of_rows(answers)
            self.scores[cell], self.is_done[cell], self.is_unsolved[cell] = scores, True, not answers.is_solved
            self.fit_times[cell] = (solved - started) / len(scores)
            self.score_times[cell] = (time.perf_counter() - solved) / len(scores)
            if failures:
                self.failures[(*cell, min(failures))] = failures[min(failures)]
            # A candidate loses if it lacks a score that another has. Of equal scores, the first in the grid wins.
            scored = scores[~np.isnan(scores)]
            if len(scored) and (rank := (len(scored), scored.mean(), -c_index)) > best:
                best, self._best[gamma_index] = rank, answers
            self._report_progress()

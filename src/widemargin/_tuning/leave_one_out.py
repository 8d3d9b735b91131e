"""A search with ``cv=LeaveOneOut()``, which takes every row's answers from one fit of each candidate."""

import time
import warnings
from collections.abc import Callable
from copy import copy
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

    def _score(self, scores: Floats, predictions: Array, rows: Indices) -> float:
        model: Any = (_KnownTargets if self._classes is None else _KnownClasses)(scores, predictions)
        model.classes_ = self._classes
        try:
            return float(self._scorer.call(self._scoring, model, rows, self._y[rows], self._weights[rows]))
        finally:
            self._reads_scores |= getattr(model, "were_scores_read", False)

    def _tells_right_from_wrong(self, score_shape: tuple[int, ...]) -> bool:
        """Whether some single row's score depends on its answer, and none is undefined."""
        used = np.flatnonzero(self._weights)
        if self._classes is None:
            rows, answers = used[:1], [self._y, self._y + 1 + np.abs(self._y)]
        else:
            rows = used[np.unique(self._y[used], return_index=True)[1]]
            answers = [self._y, self._classes[self._classes.searchsorted(self._y) - 1]]
        scores = [np.broadcast_to(sign, (len(self._y), *score_shape)) for sign in (1.0, -1.0)]
        try:
            with warnings.catch_warnings(action="ignore"):
                right, wrong = (
                    np.array([self._score(*answer, row) for row in rows[:, None]])
                    for answer in zip(scores, answers, strict=True)
                )
        except ValueError:
            return False
        return bool((right != wrong).any()) and not np.isnan([right, wrong]).any()

    def __call__(self, answers: LeftOutAnswers) -> Floats:
        """NaN for a row without weight, unless the score is pooled."""
        rows, found = np.flatnonzero(self._weights), np.full(len(self._y), np.nan)
        if self.is_pooled:
            found[:] = self._score(answers.scores, answers.predictions, rows)
        elif self._formula is not None:
            found[rows] = self._formula(self._y[rows], answers.predictions[rows])
        else:
            found[rows] = [self._of_row(answers, row) for row in rows.tolist()]
        return found

    def _of_row(self, answers: LeftOutAnswers, row: int) -> float:
        if self._classes is None or self._reads_scores:
            return self._score(answers.scores, answers.predictions, np.array([row]))
        if (key := (self._y[row], answers.predictions[row], self._weights[row])) not in self._known:
            self._known[key] = self._score(answers.scores, answers.predictions, np.array([row]))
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
        problems, best = self._folds.left_out(copy(self._folds.blank)), (-np.inf, 0)
        for c_index in np.argsort(self._Cs).tolist():
            problems.model.C, cell, started = float(self._Cs[c_index]), (c_index, gamma_index), time.perf_counter()
            if (answers := problems.answers(context, lambda _: None)) is None:
                return
            solved, scores = time.perf_counter(), self._of_rows(answers)
            self.scores[cell], self.is_done[cell], self.is_unsolved[cell] = scores, True, not answers.is_solved
            self.fit_times[cell] = (solved - started) / len(scores)
            self.score_times[cell] = (time.perf_counter() - solved) / len(scores)
            if (weightless := np.isnan(scores)).any():
                self.failures[(*cell, int(weightless.argmax()))] = NO_WEIGHT
            # Of equal scores the search takes the first in the grid.
            if not weightless.all() and (rank := (scores[~weightless].mean(), -c_index)) > best:
                best, self._best[gamma_index] = rank, answers
            self._report_progress()

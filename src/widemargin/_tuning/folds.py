"""A search's folds as batches of duals, and the answers and models that their solutions give.

Every fold trains on all the rows, with weight zero on those that it leaves out. So row numbers mean the same in
every fold, and one kernel matrix serves them all. A fold's *answers* are the decision values and predictions on its
held-out rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats, Indices, Samples, bounds_of
from .._core.labels import row_weights
from .._estimators.left_out import LeftOutPairs, LeftOutProblems, LeftOutSingle
from .._estimators.svc import SVC
from .._estimators.svr import SVR
from .._estimators.validation import labelled
from .._kernel_svm.fit import FitContext, no_names
from .._kernel_svm.one_vs_one import PairNames, Pairs
from .._kernel_svm.problems import DualProblem, c_classification, epsilon_regression
from .._kernel_svm.solution import BatchSolution
from .._models.pairs import first_class_sign


class _HeldOutScoresMixin:
    """Predicts from scores that the search supplies, if X is the very object that holds the held-out rows."""

    _held_out: tuple[Any, Floats] | None = None

    def _from_scores(self, X: Any, answer: Callable[[Floats], Array], only_votes: bool = False) -> Array:
        if self._held_out is not None and X is self._held_out[0]:
            return answer(self._held_out[1].copy())
        return super()._from_scores(X, answer, only_votes)  # type: ignore[misc]


class FoldSVC(_HeldOutScoresMixin, SVC):
    pass


class FoldSVR(_HeldOutScoresMixin, SVR):
    pass


@dataclass(frozen=True)
class Split:
    train: Indices
    test: Indices


@dataclass(frozen=True)
class FoldBatch:
    """The problems of some folds, at C=1."""

    problem: DualProblem
    bounds: Indices  # fold f has the problems from bounds[f] up to bounds[f + 1]
    pairs: Pairs | None = None


class Folds(ABC):
    """X and y are checked. `blank` is the unfitted model, which has recorded X's columns."""

    rows: Indices  # all of them, in the order that suits a stored kernel matrix
    problem_rows: int  # of the largest problem that a model solves
    problem_count: int  # in one model
    classes: Array
    has_class_of_one_row = False
    # The shape of a row's decision values, and the predictions' type.
    answer_form: tuple[tuple[int, ...], Any] = ((), np.float64)

    def __init__(self, blank: Any, X: Samples, y: Array, weights: Floats) -> None:
        self.blank, self._X, self.y, self.weights = blank, X, y, weights

    def training_weights(self, split: Split) -> Floats:
        """Raises a ValueError if no model can be fitted to this fold."""
        return row_weights(self.weights * np.bincount(split.train, minlength=len(self.y)), len(self.y))

    @abstractmethod
    def batch(self, weights: Floats) -> FoldBatch:
        """From each fold's `training_weights`."""

    @abstractmethod
    def answers(self, batch: FoldBatch, fold: int, scores: Floats) -> tuple[Floats, Array]:
        """What `decision_function` and `predict` would give, from the fold's scores[problem, row]."""

    @abstractmethod
    def model(
        self,
        context: FitContext,
        split: Split,
        problem: DualProblem,
        solution: BatchSolution,
        parameters: dict[str, float],
    ) -> tuple[Any, float]:
        """A fold's fitted estimator, and the factor from its problems' scores to its own."""

    @abstractmethod
    def left_out(self, model: Any) -> LeftOutProblems:
        """The problems of a copy of `blank`, on all the rows."""

    @staticmethod
    @abstractmethod
    def default_scores(y: Array, predicted: Array, weights: Floats) -> Floats:
        """What the estimator's `score` gives for each line of predictions, without its checks of the input."""

    def _unfitted(self, parameters: dict[str, float]) -> Any:
        model = copy(self.blank)
        vars(model).update(parameters)
        return model


class ClassifierFolds(Folds):
    def __init__(self, blank: Any, X: Samples, y: Array, weights: Floats) -> None:
        super().__init__(blank, X, y, weights)
        self._data = data = labelled(blank, y, len(y), weights)[0]
        self.rows, self.problem_count = np.argsort(data.labels, kind="stable"), data.pair_count
        self._pairs, self.classes = Pairs.of(data), data.classes
        self.has_class_of_one_row = bool(self._pairs.side_sizes.min() == 1)
        self.problem_rows = self._pairs.largest
        self.answer_form = (
            blank._shaped(np.zeros((data.pair_count, 1)), len(data.classes)).shape[1:],
            data.classes.dtype,
        )

    def _labelled(self, split: Split) -> Any:
        return labelled(self.blank, self.y, len(self.y), super().training_weights(split))

    def training_weights(self, split: Split) -> Floats:
        return self._labelled(split)[0].weights

    def batch(self, weights: Floats) -> FoldBatch:
        pairs = self._pairs.in_folds(weights)[0]
        bounds = pairs.numbers.searchsorted(self.problem_count * np.arange(len(weights) + 1))
        return FoldBatch(c_classification(pairs.rows, pairs.signs, pairs.weights, pairs.bounds), bounds, pairs)

    def answers(self, batch: FoldBatch, fold: int, scores: Floats) -> tuple[Floats, Array]:
        """A class that the fold lacks loses each of its pairs by a score of 1."""
        classes, pairs = self._data.classes, batch.pairs
        assert pairs is not None
        if len(scores) < self.problem_count:
            own, scores = scores, pairs.absent_scores()[fold, :, None].repeat(scores.shape[1], axis=1)
            scores[pairs.numbers[batch.bounds[fold] : batch.bounds[fold + 1]] % self.problem_count] = own
        scores = -scores if len(classes) == 2 else scores
        return self.blank._shaped(scores, len(classes)), classes[self.blank._winners(scores, len(classes))]

    def model(
        self,
        context: FitContext,
        split: Split,
        problem: DualProblem,
        solution: BatchSolution,
        parameters: dict[str, float],
    ) -> tuple[Any, float]:
        model = self._unfitted(parameters)
        data, _, model.class_weight_ = self._labelled(split)
        fit = context.certified_fit(problem, solution, PairNames(data.classes))
        model._adopt_pairs(context, self._X, data, Pairs.of(data), fit)
        return model, first_class_sign(len(data.classes))

    def left_out(self, model: Any) -> LeftOutProblems:
        return LeftOutPairs(model, self._data, self.y)

    @staticmethod
    def default_scores(y: Array, predicted: Array, weights: Floats) -> Floats:
        return ((y == predicted) * weights).sum(axis=1) / weights.sum()


class RegressorFolds(Folds):
    def __init__(self, blank: Any, X: Samples, y: Array, weights: Floats) -> None:
        super().__init__(blank, X, y, weights)
        self.rows, self.problem_count, self.problem_rows = np.arange(len(y)), 1, int(np.count_nonzero(weights))

    def batch(self, weights: Floats) -> FoldBatch:
        folds, rows = np.nonzero(weights)
        bounds = bounds_of(np.bincount(folds))
        problem = epsilon_regression(rows, self.y[rows], float(self.blank.epsilon), weights[folds, rows], bounds)
        return FoldBatch(problem, np.arange(len(weights) + 1))

    def answers(self, batch: FoldBatch, fold: int, scores: Floats) -> tuple[Floats, Array]:
        return scores[0], scores[0]

    def model(
        self,
        context: FitContext,
        split: Split,
        problem: DualProblem,
        solution: BatchSolution,
        parameters: dict[str, float],
    ) -> tuple[Any, float]:
        model = self._unfitted(parameters)
        model._adopt_fit(context, self._X, problem, context.certified_fit(problem, solution, no_names))
        return model, 1.0

    def left_out(self, model: Any) -> LeftOutProblems:
        return LeftOutSingle(model, self.y, self.weights)

    @staticmethod
    def default_scores(y: Array, predicted: Array, weights: Floats) -> Floats:
        if len(y) < 2:
            raise ValueError("R^2 is not defined for one held-out row. Use larger folds, or another scoring.")
        errors = (weights * (y - predicted) ** 2).sum(axis=1)
        spread = float((weights * (y - np.average(y, weights=weights)) ** 2).sum())
        return 1 - errors / spread if spread else (errors == 0) * 1.0

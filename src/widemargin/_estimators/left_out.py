"""What a kernel SVM would answer for each training row, had it been fitted without that row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats, Indices, spans
from .._core.labels import ClassLabels, class_pair_arrays
from .._kernel_svm.fit import FitContext
from .._kernel_svm.held_out import MOST_VALUES_AT_ONCE, HeldOutScorer
from .._kernel_svm.leave_one_out import LeftOutScorer
from .._kernel_svm.one_vs_one import Pairs, guess_from
from .._kernel_svm.problems import DualProblem, one_class
from .._models.pairs import DualCoefficients, first_class_sign

# Of the targets' spread. The paths carry any error of their starting point along.
_TOL = 1e-7


@dataclass(frozen=True)
class LeftOutAnswers:
    scores: Floats  # as `decision_function` shapes them
    predictions: Array
    errors: Floats  # how surely a prediction is wrong; -inf where it is right
    is_solved: bool  # to the model's own tolerance at least


class LeftOutProblems(ABC):
    """A model's duals. Its parameters may change between calls, and each solve starts from the last."""

    _spread = 1.0
    size: int  # the rows of all the problems together
    largest: int

    def __init__(self, model: Any) -> None:
        self.model = model
        self._guess: Floats | None = None

    @abstractmethod
    def start_from(self, terms: DualCoefficients) -> None: ...

    @abstractmethod
    def _whole(self) -> DualProblem: ...

    @abstractmethod
    def _without(self, problem: int, place: int) -> DualProblem: ...

    @abstractmethod
    def _answers(self, rows: Indices, scores: Floats) -> tuple[Floats, Array, Floats]:
        """From scores[problem, row]."""

    def answers(self, context: FitContext, advance: Callable[[float], None]) -> LeftOutAnswers | None:
        """None if the monitor stops the work. `advance` hears of each part of `size` that is done."""
        tol = context.settings.tol
        settings = replace(context.settings, tol=min(tol, _TOL * self._spread), max_iter=-1)
        context, batch = replace(context, settings=settings, solver="auto"), self._whole()
        [solution] = context.solve(batch, self._guess, None)
        self._guess = batch.row_coefficients(solution.beta)
        scorer = LeftOutScorer(context, advance)
        left_out = scorer.scores(batch, solution, self._without)
        if context.monitor.reason_to_stop():
            return None
        # A row keeps its score in every problem that it takes no part in.
        others, parts = HeldOutScorer(context, batch, [solution], [1.0]), []
        problems, is_everywhere = (
            np.arange(batch.count).repeat(batch.row_counts),
            self.size == batch.count * context.row_count,
        )
        for part in spans(context.row_count, MOST_VALUES_AT_ONCE // batch.count):
            rows, scores = np.arange(part.start, part.stop), np.empty((batch.count, part.stop - part.start))
            if not is_everywhere:
                spanned = (np.zeros(batch.count, np.intp), np.full(batch.count, len(rows)))
                scores = others.scores(rows, *spanned).reshape(scores.shape)
            is_here = (batch.rows >= part.start) & (batch.rows < part.stop)
            scores[problems[is_here], batch.rows[is_here] - part.start] = left_out[is_here]
            parts.append(self._answers(rows, scores))
        scores, predictions, errors = map(np.concatenate, zip(*parts, strict=True))
        return LeftOutAnswers(scores, predictions, errors, all(gap <= tol for gap in scorer.kkt_gaps))


def _require_feasible_without_any_row(model: Any, data: ClassLabels) -> None:
    """The limit on nu is lowest without the heaviest row of some class."""
    for label in range(len(data.classes)):
        row, weights = int(np.argmax(data.weights * (data.labels == label))), data.weights.copy()
        weights[row] = 0.0
        try:
            model._require_feasible(replace(data, weights=weights))
        except ValueError as error:
            raise ValueError(f"Without row {row}, the {error}") from None


class LeftOutPairs(LeftOutProblems):
    def __init__(self, model: Any, data: ClassLabels, y: Array) -> None:
        super().__init__(model)
        sizes = np.bincount(data.labels[data.rows])
        if sizes.min() < 2:
            raise ValueError(
                f"The class {data.classes.item(sizes.argmin())!r} has only one row, so the model without that row "
                "would lack the class. Drop the row, or merge its class with another."
            )
        _require_feasible_without_any_row(model, data)
        self._data, self._y, self._pairs = data, y, Pairs.of(data)
        self.size, self.largest = len(self._pairs.rows), self._pairs.largest

    def start_from(self, terms: DualCoefficients) -> None:
        self._guess = guess_from(terms, self._data, self._pairs)

    def _whole(self) -> DualProblem:
        return self.model._formulate(self._pairs)

    def _without(self, problem: int, place: int) -> DualProblem:
        pairs = self._pairs
        kept = np.delete(np.arange(*pairs.bounds[problem : problem + 2]), place)
        own = {name: getattr(pairs, name)[kept] for name in ("rows", "signs", "weights")}
        return self.model._formulate(replace(pairs, **own, bounds=np.array([0, len(kept)])))

    def _answers(self, rows: Indices, scores: Floats) -> tuple[Floats, Array, Floats]:
        """An error is the score by which the predicted class beats the row's own."""
        classes, labels = self._data.classes, self._data.labels[rows]
        signed = first_class_sign(len(classes)) * scores
        winners, pair_of = self.model._winners(signed, len(classes)), np.zeros((len(classes),) * 2, np.intp)
        pair_of[*class_pair_arrays(len(classes))] = np.arange(len(scores))
        leads = np.sign(labels - winners) * scores[(pair_of + pair_of.T)[winners, labels], np.arange(len(rows))]
        errors = np.where(classes[winners] == self._y[rows], -np.inf, leads)
        return self.model._shaped(signed, len(classes)), classes[winners], errors


class LeftOutSingle(LeftOutProblems):
    """A regression or, without `y`, a one-class SVM."""

    def __init__(self, model: Any, y: Floats | None, weights: Floats) -> None:
        super().__init__(model)
        self._y, self._weights, self._rows = y, weights, np.flatnonzero(weights)
        self.size = self.largest = len(self._rows)
        if self.size < 2:
            raise ValueError("Leaving one row out needs two rows that have any weight.")
        if y is not None:
            self._spread = float(y[self._rows].std()) or 1.0

    def start_from(self, terms: DualCoefficients) -> None:
        self._guess = np.bincount(terms.support, terms.coef[0], len(self._weights)).astype(np.float64)[self._rows]

    def _on(self, rows: Indices) -> DualProblem:
        if self._y is None:
            return one_class(rows, float(self.model.nu), self._weights[rows])
        return self.model._formulate(rows, self._y[rows], self._weights[rows])

    def _whole(self) -> DualProblem:
        return self._on(self._rows)

    def _without(self, problem: int, place: int) -> DualProblem:
        return self._on(np.delete(self._rows, place))

    def _answers(self, rows: Indices, scores: Floats) -> tuple[Floats, Array, Floats]:
        """An error is the distance outside the tube, or outside the boundary."""
        [scores] = scores
        if self._y is None:
            return scores, np.where(scores >= 0, 1, -1), np.where(scores < 0, -scores, -np.inf)
        errors = np.abs(scores - self._y[rows]) - getattr(self.model, "epsilon", 0.0)
        return scores, scores.copy(), np.where(errors > 0, errors, -np.inf)

"""One fold's models, along C.

Every fold trains on all the rows, with weight zero on those that it leaves out. So row numbers mean the same in
every fold, and one kernel matrix serves them all.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats, Indices, Samples
from .._core.labels import ClassLabels, row_weights
from .._core.threads import cached_property
from .._estimators.svc import SVC
from .._estimators.svr import SVR
from .._estimators.validation import labelled
from .._kernel_svm.fit import FitContext
from .._models.pairs import DualCoefficients, sum_places


class _KnowsHeldOut:
    """Answers for the held-out rows, and only for that very object, from scores that the search supplies."""

    _held_out: tuple[Any, Floats] | None = None

    def _from_scores(self, X: Any, answer: Callable[[Floats], Array], only_votes: bool = False) -> Array:
        if self._held_out is not None and X is self._held_out[0]:
            return answer(self._held_out[1].copy())
        return super()._from_scores(X, answer, only_votes)  # type: ignore[misc]


class FoldSVC(_KnowsHeldOut, SVC):
    pass


class FoldSVR(_KnowsHeldOut, SVR):
    pass


class Fold(ABC):
    """X and y are checked. `blank` is the unfitted model, which has recorded X's columns."""

    def __init__(self, blank: Any, X: Samples, y: Array, weights: Floats, train: Indices, test: Indices) -> None:
        self._blank, self._X, self._y, self._all_weights = blank, X, y, weights
        self._train, self.test = train, test

    @property
    def _sample_weights(self) -> Floats:
        return row_weights(self._all_weights * np.bincount(self._train, minlength=len(self._y)), len(self._y))

    @abstractmethod
    def _learn(self, model: Any, context: FitContext, start: DualCoefficients | None) -> None: ...

    @abstractmethod
    def _box_weights(self) -> Floats:
        """Each row's limit on its multiplier, for C=1."""

    @staticmethod
    @abstractmethod
    def default_score(y: Array, predicted: Array, weights: Floats) -> float:
        """What the estimator's `score` gives, without its checks of the input."""

    def fit(self, context: FitContext, parameters: dict[str, float], previous: Any) -> Any:
        """A new model, started from this fold's `previous` one at a smaller C."""
        model, start = copy(self._blank), None
        if previous is not None:
            terms, C = previous._decision.expansion, parameters["C"]
            is_bound = np.abs(terms.coef) >= (1 - 1e-12) * previous.C * self._box_weights()[terms.support]
            # A limit that nothing reaches can rise without changing the optimum, and the two scores must then tie.
            # Calibration has folds of its own, whose multipliers may reach it.
            if not (is_bound.any() or previous.fit_status_ or hasattr(previous, "predict_proba")):
                return copy(previous).set_params(C=C)
            # Multipliers at their limit tend to stay there as it rises, while the free ones barely move.
            growth = C / previous.C if np.isfinite(C) else 1.0
            start = DualCoefficients(terms.support, np.where(is_bound, growth * terms.coef, terms.coef), terms.bounds)
        vars(model).update(parameters)
        self._learn(model, context, start)
        return model

    def held_out_scores(self, model: Any, context: FitContext) -> Floats:
        """scores[decision, held-out row], from the kernel matrix that the model was trained on."""
        decision_function, intercepts = model._decision, model.intercept_[:, None]
        if decision_function.is_linear:
            return decision_function.sums(self._X[self.test], context.threads) + intercepts
        terms = decision_function.expansion
        sums = np.zeros((len(terms.bounds) - 1, len(terms.coef), len(self.test)))
        for out, start, stop in zip(sums, terms.bounds[:-1], terms.bounds[1:], strict=True):
            context.gram.add(self.test, terms.support[start:stop], terms.coef[:, start:stop], out, context.threads)
        if len(sums) == 1:
            return sums[0] + intercepts
        first, second = sum_places(len(sums))
        flat = sums.reshape(-1, len(self.test))
        return flat[first] + flat[second] + intercepts


class ClassifierFold(Fold):
    @cached_property
    def _labelled(self) -> tuple[ClassLabels, Array, Array]:
        return labelled(self._blank, self._y, len(self._y), self._sample_weights)

    def _learn(self, model: Any, context: FitContext, start: DualCoefficients | None) -> None:
        data, _, model.class_weight_ = self._labelled
        model._train(context, self._X, data, start)

    def _box_weights(self) -> Floats:
        return self._labelled[0].weights

    @staticmethod
    def default_score(y: Array, predicted: Array, weights: Floats) -> float:
        return float(np.average(y == predicted, weights=weights))


class RegressorFold(Fold):
    def _learn(self, model: Any, context: FitContext, start: DualCoefficients | None) -> None:
        model._train(context, self._X, self._y, self._sample_weights, start)

    def _box_weights(self) -> Floats:
        return self._sample_weights

    @staticmethod
    def default_score(y: Array, predicted: Array, weights: Floats) -> float:
        if len(y) < 2:
            raise ValueError("R^2 is not defined for one held-out row. Use larger folds, or another scoring.")
        error = float((weights * (y - predicted) ** 2).sum())
        spread = float((weights * (y - np.average(y, weights=weights)) ** 2).sum())
        return 1 - error / spread if spread else float(error == 0)

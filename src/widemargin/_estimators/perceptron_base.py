"""What the linear and the kernel perceptron share: `fit`, `partial_fit`, and the record of training."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from .._core.arrays import Floats, Samples, count_rows
from .._core.progress import ProgressBar
from .._perceptron.passes import EarlyStop, PassSettings, TrainingRecord
from .._perceptron.problem import OVERFLOW, PerceptronProblem
from .._perceptron.trace import Trace
from .one_against_rest import OneAgainstRest
from .validation import Rule, integer, labelled, streamed_labels


class BasePerceptron(OneAgainstRest):
    _own_rules: ClassVar[Mapping[str, Rule]] = {"max_iter": integer(1)}
    _remedy_for_overlap = "use keep='average' or keep='best'"
    eta0: float
    max_iter: int
    shuffle: bool
    random_state: Any
    keep: str
    fit_intercept: bool
    trace: bool
    verbose: bool | int
    n_updates_: int

    def _training_rows(self, X: Any, is_first: bool) -> Samples:
        raise NotImplementedError

    def _train(
        self, X: Samples, problem: PerceptronProblem, settings: PassSettings, sample_weights: Floats, is_first: bool
    ) -> tuple[TrainingRecord, Trace | None]:
        """Train, and set the attributes that hold the model."""
        raise NotImplementedError

    def _takes_streams(self) -> bool:
        return True

    def _early_stop(self) -> EarlyStop | None:
        return None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start from zero, and make passes over the rows until one is clean or another limit is met.

        A row's weight scales its updates. A row of weight zero, or less, is left out.
        """
        with self._fitting():
            X = self._training_rows(X, is_first=True)
            data, sample_weights, self.class_weight_ = labelled(self, y, count_rows(X), sample_weight)
            self.classes_ = data.classes
            bar = ProgressBar(type(self).__name__) if self.verbose else None

            def report(passes: int, mistakes: int) -> None:
                if bar is not None:
                    bar.update(passes / self.max_iter, f"pass {passes}: {mistakes} mistakes")

            random = check_random_state(self.random_state) if self.shuffle else None
            settings = PassSettings(self.max_iter, random, self.keep, self.trace, report, early_stop=self._early_stop())
            outcome = "interrupted"
            try:
                record = self._learn(X, data.labels, data.weights, settings, sample_weights, is_first=True)
                outcome = f"{'a' if self.converged_ else 'no'} clean pass after {self.n_updates_} updates"
            finally:
                if bar is not None:
                    bar.close(outcome)
        if record.ran_out:
            warnings.warn(
                f"Maximum number of iterations reached: no pass of max_iter={self.max_iter} was free of mistakes. "
                "That does not show the data inseparable; widemargin.diagnose decides that. Raise max_iter, "
                f"or for overlapping classes {self._remedy_for_overlap}.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    @available_if(lambda self: self._takes_streams())
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on training with one pass over a batch, in the order given.

        The first call needs ``classes``, every label that the stream will bring. A batch that is refused
        leaves the model as it was.
        """
        with self._fitting():
            is_first = not self.__sklearn_is_fitted__()
            X = self._training_rows(X, is_first)
            data, sample_weights, self.class_weight_ = streamed_labels(self, y, count_rows(X), sample_weight, classes)
            self.classes_ = data.classes
            settings = PassSettings(1, None, self.keep, self.trace, lambda *_: None, is_streamed=True)
            self._learn(X, data.labels, data.weights, settings, sample_weights, is_first)
        return self

    def _learn(
        self, X: Samples, labels: Any, weights: Floats, settings: PassSettings, sample_weights: Floats, is_first: bool
    ) -> TrainingRecord:
        if is_first:
            self._bias = float(self.fit_intercept)
        elif self._bias != self.fit_intercept:
            raise ValueError("fit_intercept cannot change in the middle of a stream. Call fit, or clone the model.")
        with np.errstate(over="ignore", invalid="ignore"):
            problem = PerceptronProblem(labels, float(self.eta0) * weights, len(self.classes_), self._bias)
            record, trace = self._train(X, problem, settings, sample_weights, is_first)
        function = self._decision
        coef = function.weights if function.is_linear else function.expansion.coef
        if not (np.isfinite(self.intercept_).all() and np.isfinite(coef).all()):
            raise ValueError(OVERFLOW)
        line = 0 if len(self.classes_) == 2 else slice(None)
        self.update_counts_, self.mistakes_ = record.counts[line], record.mistakes[line]
        self.n_updates_ = int(record.mistakes.sum()) + (0 if is_first else self.n_updates_)
        self.n_iter_, self.converged_ = record.mistakes.shape[1], record.converged
        self.trace_ = trace
        return record

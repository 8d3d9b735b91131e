"""One-against-one classification, for either formulation of the binary problem."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from .._core.arrays import Array, Floats, Indices, Samples, count_rows
from .._kernel_svm.calibration import calibrate, probabilities
from .._kernel_svm.fit import Job
from .._kernel_svm.one_vs_one import Labelled, Terms, assemble, train_pairs
from .._kernel_svm.problems import DualProblem
from .._kernel_svm.small_pairs import train_small_pairs
from .._models.pairs import count_votes, first_class_sign, one_against_rest
from .in_parts import ScoresCollections
from .kernel_model import fit_kernel, kernel_rows
from .kernel_svm import KernelSVM
from .validation import labelled


class KernelClassifier(ScoresCollections, ClassifierMixin, KernelSVM):
    probability: bool
    decision_function_shape: str
    break_ties: bool
    random_state: Any
    classes_: Array
    class_weight_: Floats
    # Whether `_formulate` treats each row by itself, so that it can state many pairs at once.
    _stacks_pairs = False

    def _formulate(self, rows: Indices, signs: Floats, weights: Floats) -> DualProblem:
        raise NotImplementedError

    def _require_feasible(self, data: Labelled) -> None:
        """Raise if the parameters allow no model for these classes."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, and certify it.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            For ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : array of shape (n_samples,)
            Labels of any type.
        sample_weight : array of shape (n_samples,), default=None
            A weight of 2 counts as the row twice. A negative weight counts as zero.
        """
        with self._fitting():
            X = kernel_rows(self, self.kernel, X, reset=True)
            data, sample_weights, self.class_weight_ = labelled(self, y, count_rows(X), sample_weight)
            self._require_feasible(data)
            previous = self._previous_terms()
            if previous is not None and not np.array_equal(self.classes_, data.classes):
                previous = None
            with self._watching(len(data.pairs)) as watch:
                statuses = self._train(self._job(*fit_kernel(self, X, sample_weights), watch), X, data, previous)
        self._warn_if_unfinished()
        if not self.fit_status_ and (cut := statuses - {"optimal", "stationary"}):
            warnings.warn(
                "The model is solved, but the folds that calibrate its probabilities ended early "
                f"({', '.join(sorted(cut))}), so predict_proba may be far off. Raise that limit, or scale the data.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _train(self, job: Job, X: Samples, data: Labelled, previous: Terms | None) -> set[str]:
        """Solve every pair and set the fitted attributes. Returns how the calibration folds ended."""
        solved = train_small_pairs(job, data, self._formulate) if self._stacks_pairs and previous is None else {}
        fits = train_pairs(job, data, self._formulate, previous, solved)
        self._adopt(job, X, *assemble(data, fits), fits)
        self.classes_ = data.classes
        self.n_iter_ = np.array([min(fit.steps, 2**31 - 1) for fit in fits], np.int32)
        self.probA_, self.probB_, statuses = np.empty(0), np.empty(0), set[str]()
        if self._wants_probabilities():
            sample_weights = data.weights / self.class_weight_[data.labels]
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            self.probA_, self.probB_, statuses = calibrate(job, data, sample_weights, self._formulate, fits, seed)
        return statuses

    def decision_function(self, X: Any) -> Floats:
        """Score each row.

        Returns
        -------
        scores : array
            For two classes, of shape (n_samples,) and positive for ``classes_[1]``. Otherwise of shape
            (n_samples, n_classes), or (n_samples, n_pairs) with ``decision_function_shape="ovo"``.
        """

        def answer(scores: Floats) -> Floats:
            if len(self.classes_) == 2:
                return scores[0]
            return (scores if self.decision_function_shape == "ovo" else one_against_rest(scores, len(self.classes_))).T

        return self._from_scores(X, answer)

    def predict(self, X: Any) -> Array:
        """The class with the most votes, for each row."""
        self._require_fit()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self._from_scores(X, lambda scores: self.classes_[self._winners(scores)], only_votes=True)

    def _winners(self, scores: Floats) -> Indices:
        count = len(self.classes_)
        if count == 2:
            return (scores[0] >= 0).astype(np.intp)
        return (one_against_rest(scores, count) if self.break_ties else count_votes(scores > 0, count)).argmax(axis=0)

    def _wants_probabilities(self) -> bool:
        # "deprecated" is scikit-learn's default, which arrives with a copy of its get_params().
        return self.probability != "deprecated" and bool(self.probability)

    def _offers_probabilities(self) -> bool:
        if not self._wants_probabilities():
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Class probabilities, of shape (n_samples, n_classes). Needs ``probability=True``."""
        self._require_fit()
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        count = len(self.classes_)
        sign = first_class_sign(count)
        return self._from_scores(X, lambda scores: probabilities(sign * scores, self.probA_, self.probB_, count))

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

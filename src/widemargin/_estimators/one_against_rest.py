"""Prediction for classifiers that have one decision per class, or a single one for two classes."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from .._core.arrays import Array, Floats
from .base import Estimator
from .in_parts import ScoresCollections


def first_decision(scores: Floats) -> Floats:
    return scores[0]


def _by_row(scores: Floats) -> Floats:
    return scores[0] if len(scores) == 1 else scores.T


def _winners(classes: Array, scores: Floats) -> Array:
    return classes[(scores[0] > 0).astype(np.intp) if len(scores) == 1 else scores.argmax(axis=0)]


class OneAgainstRest(ScoresCollections, ClassifierMixin, Estimator):
    classes_: Array

    def decision_function(self, X: Any) -> Floats:
        """Scores of shape (n_samples, n_classes); for two classes (n_samples,), positive for ``classes_[1]``."""
        return self._from_scores(X, _by_row)

    def predict(self, X: Any) -> Array:
        """The class with the highest score, for each row."""
        self._require_fit()
        return self._from_scores(X, partial(_winners, self.classes_))

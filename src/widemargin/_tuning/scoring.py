"""Score a fold's model on its held-out rows, as GridSearchCV would."""

import os
import threading
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing, indexable

from .._core.arrays import Floats, Indices

NO_WEIGHT = "The fold holds out no row that has any weight."
# Nothing says that a user's scorer may be called from two threads.
_scoring = threading.RLock()


def _renew_lock() -> None:
    """In the child of a fork, the thread that held it is gone."""
    global _scoring
    _scoring = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class FoldScorer:
    """X and y are the user's own, since a scorer may count on their types. `weights` is None if none were given."""

    def __init__(self, scoring: Any, X: Any, y: Any, weights: Floats | None) -> None:
        self._scorer = None if scoring is None else get_scorer(scoring)
        self._given = () if scoring is None else indexable(X, y)
        self._weights = weights
        self.ignored_weights = False

    @property
    def is_default(self) -> bool:
        """Whether the score follows from the predictions alone, with no model."""
        return self._scorer is None

    def without_rows(self) -> "FoldScorer":
        bare = FoldScorer(None, None, None, None)
        bare.ignored_weights = self.ignored_weights
        return bare

    def weights(self, test: Indices) -> Floats:
        weights = np.ones(len(test)) if self._weights is None else self._weights[test]
        if not weights.any():
            raise ValueError(NO_WEIGHT)
        return weights

    def on(self, test: Indices) -> Callable[[Any, Floats | None], float]:
        """The scorer of a model that has the given scores[decision, row] on these rows. With None, it computes them."""
        weights, (X, y) = self.weights(test), (_safe_indexing(part, test) for part in self._given)

        def score(model: Any, scores: Floats | None) -> float:
            model._held_out = None if scores is None else (X, scores)
            with _scoring:
                value = self.call(self._scorer, model, X, y, weights)
            value = value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value
            if not isinstance(value, Real):
                raise TypeError(f"scoring must return one number, got {value!r} ({type(value).__name__}) instead.")
            return float(value)

        return score

    def call(self, scorer: Any, model: Any, X: Any, y: Any, weights: Floats) -> Any:
        if self._weights is not None and not self.ignored_weights:
            try:
                return scorer(model, X, y, sample_weight=weights)
            except TypeError as error:  # a scorer does not say in public whether its metric takes weights
                if "sample_weight" not in str(error):
                    raise
                self.ignored_weights = True
        return scorer(model, X, y)

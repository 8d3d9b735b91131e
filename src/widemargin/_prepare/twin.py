"""A quiet copy of an estimator, fitted on a sample to learn something about the whole."""

import warnings
from typing import Any

from sklearn.base import clone

from .._core.arrays import Array, Samples


def fit_twin(estimator: Any, X: Samples, y: Array | None, **settings: Any) -> Any | None:
    """None if the sample allows no fit, as with a nu or a hard margin that all the rows may still allow."""
    settings |= {"probability": False, "verbose": False}
    twin = clone(estimator).set_params(**{name: settings[name] for name in settings.keys() & estimator.get_params()})
    with warnings.catch_warnings(action="ignore"):
        try:
            return twin.fit(X, y)
        except ValueError:
            return None

"""A fitted model together with rows that can be drawn in a plane."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._core.arrays import Indices, Samples, count_rows, take_rows, to_dense
from .._inspection.families import is_regression
from .._inspection.pipelines import unwrap
from ._plane import Plane


class Scene:
    """The plane is that of X or, if a pipeline reduces X to two columns, that of its last step's input.

    A regression may have one column instead.
    """

    def __init__(self, model: Any, X: Any) -> None:
        check_is_fitted(model)
        self.estimator, self.inputs = unwrap(model, X)
        if getattr(self.estimator, "kernel", None) == "precomputed":
            raise ValueError(
                "A model with kernel='precomputed' cannot score the points between the rows, so its boundary "
                "cannot be drawn. Give the kernel as a function."
            )
        widths = [(1,), (2,)] if is_regression(self.estimator) else [(2,)]
        if np.shape(X)[1:] in widths and (self.estimator is model or _is_finite_table(X)):
            self.model, self.plane = model, Plane(X)
        elif np.shape(self.inputs)[1:] in widths:
            self.model, self.plane = self.estimator, Plane(self.inputs, "transformed feature")
        else:
            wanted, name = "one or two" if len(widths) > 1 else "two", type(self.estimator).__name__
            raise ValueError(
                f"X must have {wanted} columns of numbers to be drawn; got shape {np.shape(X)}. Fit the model on "
                f"{wanted} columns, or in a pipeline that ends with two, such as make_pipeline(PCA(2), {name}())."
            )

    def transform(self, rows: Samples) -> Samples:
        """Points of the plane, as the estimator sees them."""
        return unwrap(self.model, rows)[1]

    def support(self) -> Indices | None:
        """The support vectors' row numbers, or None if these are not the rows that the model was fitted on."""
        estimator, count = self.estimator, count_rows(self.inputs)
        support = getattr(estimator, "support_", None)
        if support is None or support.max(initial=0) >= count or getattr(estimator, "shape_fit_", [count])[0] != count:
            return None
        kept = estimator.landmark_vectors_ if hasattr(estimator, "landmarks_") else estimator.support_vectors_
        given = take_rows(self.inputs, getattr(estimator, "landmarks_", support))
        found, stored = (np.asarray(to_dense(rows), np.float64) for rows in (given, kept))
        # A transformer's transform and fit_transform may round differently.
        allowance = 1e-6 * np.abs(stored - stored[:1]).max(initial=0.0)
        return support if found.shape == stored.shape and np.allclose(found, stored, 1e-12, allowance) else None


def _is_finite_table(X: Any) -> bool:
    try:
        return bool(np.isfinite(np.asarray(to_dense(X), np.float64)).all())
    except (TypeError, ValueError):
        return False

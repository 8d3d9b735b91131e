"""What the kernel and the linear audits share: the checked training data, plain float64 scores, and the result.

An audit tests a fitted model against its problem. It uses none of the solver's kernel code: kernel values come from
the definitions in `widemargin.kernels`, a block of rows at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array, column_or_1d

from .._core.arrays import (
    Array,
    Floats,
    Indices,
    Mask,
    Matrix,
    Samples,
    are_equal,
    central_point,
    count_rows,
    recentred,
    spans,
    take_rows,
)
from .._core.certificate import Certificate, Status
from .._core.labels import class_weights, row_weights
from .._core.summation import compensated_sum
from ..kernels import Linear
from ..kernels._choice import FittedKernel, Precomputed, checked_values, choose_kernel, is_builtin, is_user_function
from ..qp._conditions import Conditions
from .families import LINEAR_SVMS, LOW_RANK_SVMS, family, is_one_class, is_ours, is_regression

# A multiplier this close to its bound, relatively, is at it: the audit computes the bound with different rounding.
AT_BOUND_WITHIN = 1e-12


@dataclass(frozen=True)
class ProblemAudit:
    """The audit of one of a model's problems. The arrays cover `rows`, in the units of the fitted model."""

    certificate: Certificate
    kkt: Conditions
    rows: Indices
    alpha: Floats
    is_bound: Mask
    # A classifier's functional margin, a regression's residual, or a one-class model's decision value.
    measure: Floats
    slack: Floats
    squared_norm: float
    epsilon: float | None = None


def check_excluded_rows(certificate: Certificate, coef: Floats, rows: Indices) -> tuple[Certificate, float]:
    """A row outside the problem's `rows` must have no coefficient. Also returns the largest that one has."""
    excluded = float(np.abs(np.delete(coef, rows, axis=0)).max(initial=0.0))
    if excluded:
        violation = max(certificate.kkt_violation, excluded)
        certificate = replace(certificate, status=Status.INFEASIBLE, kkt_violation=violation)
    return certificate, excluded


BLOCK = 1024
_OTHER_DATA = "X, y and sample_weight must be the ones that the model was fitted on"


class AuditData:
    """The training data, checked against the model. `y` holds targets, or labels as indices into `classes_`."""

    def __init__(self, model: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self.X = _training_rows(model, X)
        self.kernel = _fitted_kernel(model, self.X)
        self.y = _targets(model, y, count_rows(self.X))
        self.weights = row_weights(sample_weight, len(self.y))
        self.support = self._support(model) if hasattr(model, "support_") else np.empty(0, np.intp)
        self.class_factors = np.empty(0)
        if hasattr(model, "classes_"):
            self._number_classes(model)
        self.rows = np.flatnonzero(self.weights)

    def by_row(self, coef: Floats, places: Indices | slice = slice(None)) -> Floats:
        """Spread the coefficients of some of the support vectors over all the training rows."""
        return np.bincount(self.support[places], coef, len(self.y)).astype(np.float64)

    def _support(self, model: Any) -> Indices:
        support = np.asarray(model.support_, np.intp)
        if family(model) in LOW_RANK_SVMS:
            if is_builtin(self.kernel) and not are_equal(self.X[model.landmarks_], model.landmark_vectors_):
                raise ValueError(f"The model's landmarks are not rows of X: {_OTHER_DATA}.")
            return support
        vectors = model.support_vectors_
        if not is_ours(model) and support.max(initial=-1) < np.count_nonzero(self.weights):
            support = np.flatnonzero(self.weights)[support]  # scikit-learn numbers only the rows with weight
        parts = spans(len(support), BLOCK) if is_builtin(self.kernel) else []
        if not all(are_equal(self.X[support[part]], vectors[part]) for part in parts):
            raise ValueError(f"The model's support vectors are not rows of X: {_OTHER_DATA}.")
        return support

    def _number_classes(self, model: Any) -> None:
        classes, labels = model.classes_.tolist(), np.full(len(self.y), -1)
        for place, name in enumerate(model.classes_):
            labels[self.y == name] = place
        # scikit-learn's LinearSVC keeps a class whose rows have no weight.
        needed = labels[self.weights > 0] if hasattr(model, "support_") else labels
        if not np.isin(np.arange(len(classes)), needed).all():
            raise ValueError(f"y lacks one of the model's classes {classes}: {_OTHER_DATA}.")
        factors = model.class_weight if isinstance(model.class_weight, dict) else {}
        if any(factors.get(name, 1) for name in set(self.y[(labels < 0) & (self.weights > 0)].tolist())):
            raise ValueError(f"y holds labels that are not among the model's classes {classes}: {_OTHER_DATA}.")
        self.y, self.weights = np.maximum(labels, 0), np.where(labels < 0, 0.0, self.weights)
        if not hasattr(model, "class_weight_"):
            self.class_factors = class_weights(model.class_weight, model.classes_, self.y, self.weights)
        elif family(model) == "NuSVC" and not is_ours(model):
            self.class_factors = np.ones(len(classes))  # scikit-learn's takes class_weight, and ignores it
        else:
            self.class_factors = model.class_weight_


def _targets(model: Any, y: Any, count: int) -> Array:
    if is_one_class(model):
        return np.zeros(count)
    if y is None:
        raise ValueError(f"y is required to audit a {type(model).__name__}: {_OTHER_DATA}.")
    y = column_or_1d(y)
    if len(y) != count:
        raise ValueError(f"X has {count} rows but y has {len(y)}: {_OTHER_DATA}.")
    return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y") if is_regression(model) else y


def _training_rows(model: Any, X: Any) -> Samples:
    if family(model) in LINEAR_SVMS or not is_user_function(
        _fitted_kernel(model, X) if is_ours(model) else model.kernel
    ):
        X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
    elif sp.issparse(X):
        X = X.tocsr()
    elif not hasattr(X, "shape") and len(model.shape_fit_) == 2:
        X = np.asarray(X)
    shape = getattr(X, "shape", (count_rows(X),))
    fitted = tuple(model.shape_fit_) if hasattr(model, "shape_fit_") else (shape[0], model.n_features_in_)
    if shape[: len(fitted)] != fitted:
        raise ValueError(f"X has shape {shape}, not {fitted}: {_OTHER_DATA}.")
    return X


def _fitted_kernel(model: Any, X: Matrix) -> FittedKernel:
    if family(model) in LINEAR_SVMS:
        return Linear()
    if is_ours(model):
        return model._decision.expansion.kernel
    if is_builtin(model.kernel):  # To scikit-learn it is a function like any other.
        return model.kernel.__call__

    def gamma() -> float:
        if model.gamma != "scale":
            return 1.0 / X.shape[1] if model.gamma == "auto" else float(model.gamma)
        spread = X.multiply(X).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
        return 1.0 / (X.shape[1] * spread) if spread else 1.0

    return choose_kernel(model.kernel, model.degree, model.coef0, gamma)


def kernel_values(kernel: FittedKernel, X: Samples, rows: Indices, columns: Indices) -> Floats:
    if isinstance(kernel, Precomputed):
        return X[np.ix_(rows, columns)]
    return checked_values(kernel, take_rows(X, rows), take_rows(X, columns))


def kernel_scores(kernel: FittedKernel, X: Samples, rows: Indices, coef: Floats) -> Floats:
    """K[rows, :] @ coef"""
    scores, support = np.empty(len(rows)), np.flatnonzero(coef)
    parts = [support[across] for across in spans(len(support), BLOCK)]
    for down in spans(len(rows), BLOCK):
        pieces = ((coef[part], kernel_values(kernel, X, rows[down], part).T) for part in parts)
        scores[down] = compensated_sum(pieces, down.stop - down.start)
    return scores


@dataclass(frozen=True)
class Features:
    """A linear model's rows, measured from `centre` so that a large offset loses no precision.

    `block` gives the features of some training rows, so they may be computed and never held all at once.
    """

    block: Callable[[Indices], Matrix]
    centre: Floats

    @classmethod
    def centred(cls, X: Matrix, rows: Indices) -> "Features":
        return cls(X.__getitem__, central_point(X[rows[:: 1 + len(rows) // BLOCK]]))

    def scores(self, rows: Indices, w: Floats) -> Floats:
        """(X[rows] - centre) @ w, for w of shape [feature] or [feature, class]."""
        return np.concatenate([self._centred(rows[part]) @ w for part in spans(len(rows), BLOCK)])

    def weighted_sum(self, coef: Floats) -> Floats:
        """(X - centre)' coef, for coef of shape [row] or [row, class]."""
        if coef.ndim == 2:
            return np.column_stack([self.weighted_sum(line) for line in coef.T])
        support = np.flatnonzero(coef)
        parts = (support[part] for part in spans(len(support), BLOCK))
        return compensated_sum(((coef[part], self._centred(part)) for part in parts), len(self.centre))

    def _centred(self, rows: Indices) -> Matrix:
        return recentred(self.block(rows), self.centre)

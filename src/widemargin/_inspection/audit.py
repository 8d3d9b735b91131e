"""Read a fitted kernel SVM, ours or scikit-learn's, back into its problems, and score it the plain way.

Nothing here uses the solver's kernel code: values come from the definitions in `widemargin.kernels`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from .._arrays import (
    Floats,
    Indices,
    Matrix,
    Samples,
    are_equal,
    central_point,
    count_rows,
    recentred,
    spans,
    take_rows,
    to_dense,
)
from .._certificates.kernel import curvature_sample, has_negative_curvature
from .._problems.classification import c_classification
from .._problems.dual import DualProblem
from .._problems.linear import weight_vector
from .._problems.pairs import class_pairs, first_class_sign, pair_terms
from .._problems.weights import row_weights
from ..kernels import Linear
from ..kernels._choice import FittedKernel, Precomputed, checked_values, choose_kernel, is_builtin, is_user_function

_BLOCK = 1024
_OTHER_DATA = "X, y and sample_weight must be the ones that the model was fitted on"


@dataclass(frozen=True)
class Reading:
    """One of a model's problems, with the model's answer to it."""

    problem: DualProblem
    beta: Floats
    scores: Floats
    offsets: Floats
    classes: tuple[Any, ...] | None
    # The largest multiplier on a row that has no part in the problem.
    stray: float


class Audit:
    def __init__(self, model: Any, X: Any, y: Any, sample_weight: Any) -> None:
        check_is_fitted(model)
        if hasattr(model, "eta0"):
            raise TypeError("A perceptron minimises no objective, so it has no certificate. Use diagnose.")
        if (
            not all(hasattr(model, name) for name in ("dual_coef_", "support_", "kernel", "C", "classes_"))
            or "nu" in model.get_params()
        ):
            raise TypeError(f"Expected a fitted SVC, from widemargin or scikit-learn; got {type(model).__name__}.")
        self.model, self.name = model, "C-SVC"
        self.X = _training_rows(model, X)
        self.kernel = _fitted_kernel(model, self.X)
        if y is None:
            raise ValueError(f"y is required to audit a {type(model).__name__}: {_OTHER_DATA}.")
        self.y = column_or_1d(y)
        if len(self.y) != count_rows(self.X):
            raise ValueError(f"X has {count_rows(self.X)} rows but y has {len(self.y)}: {_OTHER_DATA}.")
        self.weights = row_weights(sample_weight, len(self.y))
        self.support = self._support()

    def _support(self) -> Indices:
        support, vectors = np.asarray(self.model.support_, np.intp), self.model.support_vectors_
        if not _is_ours(self.model) and support.max(initial=-1) < np.count_nonzero(self.weights):
            support = np.flatnonzero(self.weights)[support]  # scikit-learn numbers only the rows with weight
        if is_builtin(self.kernel) and len(support) and not are_equal(self.X[support], vectors):
            raise ValueError(f"The model's support vectors are not rows of X: {_OTHER_DATA}.")
        return support

    def readings(self) -> Iterator[Reading]:
        model = self.model
        classes, bounds = model.classes_.tolist(), np.concatenate([[0], np.cumsum(model.n_support_)])
        members = [np.flatnonzero((self.y == name) & (self.weights > 0)) for name in model.classes_]
        if not all(len(rows) for rows in members):
            raise ValueError(f"y lacks one of the model's classes {classes}: {_OTHER_DATA}.")
        factors = model.class_weight if isinstance(model.class_weight, dict) else {}
        strangers = set(self.y[self.weights > 0].tolist()) - {*classes}
        if any(factors.get(name, 1) for name in strangers):
            raise ValueError(f"y holds labels that are not among the model's classes {classes}: {_OTHER_DATA}.")
        dual_coef, sign = np.asarray(to_dense(model.dual_coef_), np.float64), first_class_sign(len(classes))
        for (i, j), intercept in zip(class_pairs(len(classes)), model.intercept_, strict=True):
            rows, sizes = np.concatenate([members[i], members[j]]), [len(members[i]), len(members[j])]
            weights = self.weights[rows] * np.repeat(model.class_weight_[[i, j]], sizes)
            problem = c_classification(rows, np.repeat([sign, -sign], sizes), float(model.C) * weights)
            places, coef = pair_terms(dual_coef, bounds, i, j)
            yield self._reading(problem, self.support[places], coef, float(intercept), (classes[i], classes[j]))

    def _reading(
        self, problem: DualProblem, support: Indices, coef: Floats, intercept: float, classes: tuple[Any, ...] | None
    ) -> Reading:
        by_row = np.bincount(support, coef, count_rows(self.X)).astype(np.float64)
        beta = by_row[problem.rows]
        by_row[problem.rows] = 0.0
        # C times two weights rounds differently in another order.
        for bound in (problem.lower, problem.upper):
            beta = np.where(np.isfinite(bound) & (np.abs(beta - bound) <= 1e-14 * np.abs(bound)), bound, beta)
        scores, shift = self._scores(problem.rows, support[coef != 0], coef[coef != 0])
        return Reading(problem, beta, scores, np.array([intercept + shift]), classes, float(np.abs(by_row).max()))

    def _scores(self, rows: Indices, support: Indices, coef: Floats) -> tuple[Floats, float]:
        """K[rows, support] @ coef less a constant, and that constant, which belongs with the intercept."""
        scores = np.zeros(len(rows))
        if type(self.kernel) is Linear and len(support):
            vectors = self.X[support]
            w, origin = weight_vector(vectors, coef), central_point(vectors)
            for down in spans(len(rows), _BLOCK):
                scores[down] = recentred(self.X[rows[down]], origin) @ w
            return scores, float(origin @ w)
        for across in spans(len(support), _BLOCK):
            for down in spans(len(rows), _BLOCK):
                scores[down] += self._values(rows[down], support[across]) @ coef[across]
        return scores, 0.0

    def shows_negative_curvature(self, reading: Reading) -> bool:
        """Whether a user's kernel is plainly indefinite on a sample of the support vectors."""
        if is_builtin(self.kernel):
            return False
        sample = curvature_sample(reading.problem, reading.beta)
        return has_negative_curvature(self._values(sample, sample))

    def _values(self, rows: Indices, columns: Indices) -> Floats:
        if isinstance(self.kernel, Precomputed):
            return self.X[np.ix_(rows, columns)]
        return checked_values(self.kernel, take_rows(self.X, rows), take_rows(self.X, columns))


def _is_ours(model: Any) -> bool:
    return hasattr(model, "_machine")


def _training_rows(model: Any, X: Any) -> Samples:
    kernel = model._machine.expansion.kernel if _is_ours(model) else model.kernel
    if not is_user_function(kernel):
        X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
    elif sp.issparse(X):
        X = X.tocsr()
    elif not hasattr(X, "shape") and len(model.shape_fit_) == 2:
        X = np.asarray(X)
    shape = getattr(X, "shape", (count_rows(X),))
    if shape[: len(model.shape_fit_)] != tuple(model.shape_fit_):
        raise ValueError(f"X has shape {shape}, not {tuple(model.shape_fit_)}: {_OTHER_DATA}.")
    return X


def _fitted_kernel(model: Any, X: Matrix) -> FittedKernel:
    if _is_ours(model):
        return model._machine.expansion.kernel

    def gamma() -> float:
        if model.gamma != "scale":
            return 1.0 / X.shape[1] if model.gamma == "auto" else float(model.gamma)
        spread = X.multiply(X).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
        return 1.0 / (X.shape[1] * spread) if spread else 1.0

    return choose_kernel(model.kernel, model.degree, model.coef0, gamma)

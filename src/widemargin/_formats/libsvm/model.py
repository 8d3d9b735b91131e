"""A model as LIBSVM holds it, and its predictions.

Classes keep the order of `labels`. A decision is the kernel sum less rho, and is positive for the first class of its
pair. With a precomputed kernel, feature 0 of a training row is its serial number, and feature j of any row is its
kernel value against the training row of serial number j.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import MEGABYTE, Floats, Indices, Matrix, spans, squared_lengths
from ..._core.threads import ThreadGroup, cached_property, thread_count
from ..._gram.layout import arrange
from ..._models.decision_function import DecisionFunction, Expansion
from ..._models.pairs import count_votes, probabilities
from ..._tables.libsvm_text import Rows, select, spell, used_indices
from ...kernels import Linear, Polynomial
from ...kernels._choice import choose_kernel
from .density import one_class_probabilities

# In the order of their numbers under -s and -t. Each kernel has its name in the estimators, and its parameters.
SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
CLASSIFIERS, REGRESSORS = SVM_TYPES[:2], SVM_TYPES[3:]
KERNELS = {
    "linear": ("linear", ()),
    "polynomial": ("poly", ("degree", "gamma", "coef0")),
    "rbf": ("rbf", ("gamma",)),
    "sigmoid": ("sigmoid", ("gamma", "coef0")),
    "precomputed": ("precomputed", ()),
}
MOST_CLASSES = 2000
_MOST_WEIGHTS, _BATCH_NUMBERS = 2**24, 2**21


def _nothing() -> Floats:
    return np.empty(0)


@dataclass(frozen=True)
class LibsvmModel:
    svm_type: str
    kernel_type: str
    parameters: dict[str, float]  # those that the kernel has
    vectors: Matrix  # as `Rows.features`
    coef: Floats  # as `dual_coef_`
    rho: Floats
    counts: Indices  # of the vectors in each class; a single count where there are no classes
    labels: Floats = field(default_factory=_nothing)
    prob_a: Floats = field(default_factory=_nothing)  # for a regressor, the scale of its Laplace noise
    prob_b: Floats = field(default_factory=_nothing)
    density_marks: Floats = field(default_factory=_nothing)  # for a one-class model's probabilities

    @property
    def has_probabilities(self) -> bool:
        return len(self.prob_a) > 0 or len(self.density_marks) > 0 or len(self.labels) == 1

    def predict(self, rows: Rows, name: str, with_probabilities: bool = False) -> Floats:
        """A line for each row: its prediction and then, if asked, each class's probability."""
        with_probabilities &= self.has_probabilities
        if len(self.labels) == 1:
            return np.tile([self.labels[0], 1.0][: 1 + with_probabilities], (len(rows.lines), 1))
        return np.concatenate([self._answer(scores, with_probabilities) for scores in self.scores(rows, name)])

    def scores(self, rows: Rows, name: str) -> Iterator[Floats]:
        """The decisions, a batch at a time: a line for each binary problem, and a column for each row."""
        X, classes = self._inputs(rows, name), len(self.labels)
        is_sparse = sp.issparse(self._decision.expansion.vectors)
        size = _BATCH_NUMBERS // (1 + classes**2 + (min(X.shape[1], 2**12) if is_sparse else X.shape[1]))
        for part in spans(X.shape[0], size):
            with np.errstate(over="ignore", invalid="ignore"):
                scores = self._sums(X[part]) - self.rho[:, None]
            if not (is_finite := np.isfinite(scores).all(axis=0)).all():
                line = rows.lines[part][is_finite.argmin()]
                raise ValueError(f"{name}, line {line}: the kernel overflows on this row. Scale the data.")
            yield scores

    def _sums(self, X: Matrix) -> Floats:
        if not self.vectors.shape[0]:
            return np.zeros((len(self.rho), X.shape[0]))
        return self._decision.sums(X, ThreadGroup(thread_count(None)))

    def _answer(self, scores: Floats, with_probabilities: bool) -> Floats:
        if self.svm_type in REGRESSORS:
            return scores.T
        if self.svm_type == "one_class":
            sides = np.where(scores.T > 0, 1.0, -1.0)
            if not with_probabilities:
                return sides
            return np.column_stack([sides, one_class_probabilities(scores[0], self.density_marks)])
        if not with_probabilities:
            return self.labels[count_votes(scores > 0, len(self.labels)).argmax(axis=0), None]
        chances = probabilities(scores, self.prob_a, self.prob_b, len(self.labels))
        return np.column_stack([self.labels[chances.argmax(axis=1)], chances])

    @cached_property
    def _indices(self) -> Indices:
        """The features that the model reads."""
        if self.kernel_type == "precomputed":
            return np.unique(self.vectors.data).astype(np.intp)
        return used_indices(self.vectors)

    def _inputs(self, rows: Rows, name: str) -> Matrix:
        if self.kernel_type == "precomputed":
            return kernel_values(rows, self._indices, name)
        return self._narrowed(rows.features)

    def _narrowed(self, features: Matrix) -> Matrix:
        """The model's features, and a last column with the length of all others, which the RBF kernel needs."""
        rest = features.copy()
        rest.data[np.isin(rest.indices, self._indices) | (self.kernel_type != "rbf")] = 0.0
        with np.errstate(over="ignore"):
            lengths = np.minimum(np.sqrt(squared_lengths(rest)), 1e100)
        return sp.hstack([select(features, self._indices), sp.csr_array(lengths[:, None])], format="csr")

    @cached_property
    def _decision(self) -> DecisionFunction:
        given = {"degree": 0, "gamma": 0.0, "coef0": 0.0} | self.parameters
        name = KERNELS[self.kernel_type][0]
        kernel = choose_kernel(name, int(given["degree"]), given["coef0"], lambda: given["gamma"])
        if self.kernel_type == "precomputed":
            vectors, support = np.empty((0, 0)), self._indices.searchsorted(self.vectors.data)
        else:
            vectors, support = arrange(self._narrowed(self.vectors)), np.arange(self.vectors.shape[0])
        if kernel == Linear() and len(self.rho) * len(self._indices) > _MOST_WEIGHTS:
            kernel = Polynomial(1, 1.0)  # the same values, without a dense w for each pair
        bounds = np.concatenate([[0], np.cumsum(self.counts)])
        return DecisionFunction(
            Expansion(kernel, vectors, support, np.ascontiguousarray(self.coef), bounds, 0.0, 32 * MEGABYTE)
        )


def serial_numbers(rows: Rows, name: str) -> Indices:
    """Feature 0 of each training row or support vector, for a precomputed kernel."""
    serials = select(rows.features, np.array([0])).toarray()[:, 0]
    if (is_bad := (serials < 1) | (serials >= 2**31) | (serials != serials.round())).any():
        row = is_bad.argmax()
        raise ValueError(
            f"{name}, line {rows.lines[row]}: with a precomputed kernel, a row's first feature must be 0:n, where n is "
            f"its serial number from 1 up; here it is {spell(serials[row]) if serials[row] else 'missing or 0'}."
        )
    return serials.astype(np.intp)


def kernel_values(rows: Rows, serials: Indices, name: str) -> Floats:
    """Each row's precomputed values against these rising serial numbers."""
    values = select(rows.features, serials)
    if (is_short := np.diff(values.indptr) < len(serials)).any():
        row = is_short.argmax()
        missing = np.delete(serials, values[[row]].indices)[0]
        raise ValueError(
            f"{name}, line {rows.lines[row]}: the kernel value {missing}:K is missing. With a precomputed kernel, "
            "a row holds its value against every training row, zeros included."
        )
    return values.toarray()

"""LIBSVM's model: its predictions, and its file.

Classes keep the order of `labels`. A decision is the kernel sum less rho, and is positive for the first class of its
pair. With a precomputed kernel, feature 0 of a training row is its serial number, and feature j of any row is its
kernel value against the training row of serial number j.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import MEGABYTE, Array, Floats, Indices, Matrix, spans, squared_lengths
from ..._core.threads import ThreadGroup, cached_property, thread_count
from ..._gram.layout import arrange
from ..._models.decision_function import DecisionFunction, Expansion
from ..._models.probabilities import probabilities
from ..._models.votes import count_votes
from ..._tables.libsvm_text import (
    LibsvmRows,
    Line,
    Source,
    join,
    name_of,
    numbered_lines,
    parse_lines,
    quoted,
    read_number,
    read_whole,
    select,
    to_lines,
    to_text,
    used_indices,
)
from ...kernels import Linear, Polynomial
from ...kernels._choice import choose_kernel

# LIBSVM's probabilities for a one-class model, which rank a score among the training rows' scores.
#
# The scores on each side of the boundary are cut into five groups of equal size. Of the eleven cuts the middle one is
# the boundary, and they stand for the probabilities 0, 0.1 .. 1. A score gets that of the nearest cut, so a model holds
# the ten midpoints between the cuts, which LIBSVM calls density marks.


MARKS = 10
FEWEST_ON_A_SIDE = MARKS // 2
_LEVELS = np.clip(np.arange(MARKS + 1) / MARKS, 0.001, 0.999)


def density_marks(outside: Floats, inside: Floats) -> Floats:
    """From the training rows' sorted scores on each side. Those on the boundary may be on either."""
    steps = np.arange(FEWEST_ON_A_SIDE)
    below = np.minimum(outside[steps * len(outside) // FEWEST_ON_A_SIDE], 0.0)
    above = inside[(steps + 1) * len(inside) // FEWEST_ON_A_SIDE - 1]
    cuts = np.concatenate([below, [0.0], above])
    return (cuts[:-1] + cuts[1:]) / 2


def one_class_probabilities(scores: Floats, marks: Floats) -> Floats:
    """A line for each score: the probabilities that its row is normal, and that it is an outlier."""
    level = marks.searchsorted(scores, side="right")
    return np.column_stack([_LEVELS[level], _LEVELS[MARKS - level]])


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


def _empty() -> Floats:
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
    labels: Floats = field(default_factory=_empty)
    prob_a: Floats = field(default_factory=_empty)  # for a regressor, the scale of its Laplace noise
    prob_b: Floats = field(default_factory=_empty)
    density_marks: Floats = field(default_factory=_empty)  # for a one-class model's probabilities

    @property
    def has_probabilities(self) -> bool:
        return len(self.prob_a) > 0 or len(self.density_marks) > 0 or len(self.labels) == 1

    def predict(self, rows: LibsvmRows, name: str, with_probabilities: bool = False) -> Floats:
        """A line for each row: its prediction and then, if asked, each class's probability."""
        with_probabilities &= self.has_probabilities
        if len(self.labels) == 1:
            return np.tile([self.labels[0], 1.0][: 1 + with_probabilities], (len(rows.lines), 1))
        return np.concatenate([self._predictions(scores, with_probabilities) for scores in self.scores(rows, name)])

    def scores(self, rows: LibsvmRows, name: str) -> Iterator[Floats]:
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

    def _predictions(self, scores: Floats, with_probabilities: bool) -> Floats:
        if self.svm_type in REGRESSORS:
            return scores.T
        if self.svm_type == "one_class":
            sides = np.where(scores.T > 0, 1.0, -1.0)
            if not with_probabilities:
                return sides
            return np.column_stack([sides, one_class_probabilities(scores[0], self.density_marks)])
        if not with_probabilities:
            return self.labels[count_votes(scores, len(self.labels)).argmax(axis=0), None]
        estimates = probabilities(scores, self.prob_a, self.prob_b, len(self.labels))
        return np.column_stack([self.labels[estimates.argmax(axis=1)], estimates])

    @cached_property
    def _indices(self) -> Indices:
        """The features that the model reads."""
        if self.kernel_type == "precomputed":
            return np.unique(self.vectors.data).astype(np.intp)
        return used_indices(self.vectors)

    def _inputs(self, rows: LibsvmRows, name: str) -> Matrix:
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


def serial_numbers(rows: LibsvmRows, name: str) -> Indices:
    """Feature 0 of each training row or support vector, for a precomputed kernel."""
    serials = select(rows.features, np.array([0])).toarray()[:, 0]
    if (is_bad := (serials < 1) | (serials >= 2**31) | (serials != serials.round())).any():
        row = is_bad.argmax()
        raise ValueError(
            f"{name}, line {rows.lines[row]}: with a precomputed kernel, a row's first feature must be 0:n, where n is "
            f"its serial number from 1 up; here it is {to_text(serials[row]) if serials[row] else 'missing or 0'}."
        )
    return serials.astype(np.intp)


def kernel_values(rows: LibsvmRows, serials: Indices, name: str) -> Floats:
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


# LIBSVM's model file: lines of `key values`, then `SV`, then a line for each support vector.
#
# No count in the header sizes an array. Each is compared with what the file really holds, since the compiled loops
# that will use the model check no bounds.


_KEYS = {"svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv"}
_KEYS |= {"probA", "probB", "prob_density_marks"}


def write_model(model: LibsvmModel, file: IO[str]) -> None:
    has_classes = model.svm_type in CLASSIFIERS
    header: dict[str, Any] = {name: [value] for name, value in model.parameters.items()}
    header |= {"nr_class": [len(model.labels) or 2], "total_sv": [model.vectors.shape[0]], "rho": model.rho}
    optional = {"label": model.labels, "probA": model.prob_a, "probB": model.prob_b}
    optional |= {"prob_density_marks": model.density_marks}
    header |= {key: values for key, values in optional.items() if len(values)}
    header |= {"nr_sv": model.counts} if has_classes else {}
    file.write(f"svm_type {model.svm_type}\nkernel_type {model.kernel_type}\n")
    file.writelines(" ".join([key, *map(to_text, values)]) + "\n" for key, values in header.items())
    file.write("SV\n")
    file.writelines(to_lines(model.coef.T, model.vectors))


class _Header:
    def __init__(self, lines: Iterator[Line], name: str) -> None:
        self._name = name
        self._entries: dict[str, tuple[int, list[str]]] = {}
        for number, text in lines:
            key, *words = text.split()
            if key == "SV" and not words:
                return
            if key in self._entries:
                raise ValueError(f"{name}, line {number}: {key} is given twice.")
            if key not in _KEYS:
                raise ValueError(
                    f"{name}, line {number}: {quoted(text)} does not belong in a LIBSVM model's header. "
                    "Is this a model from svm-train or `widemargin libsvm train`, and are the files in the right order?"
                )
            self._entries[key] = number, words
        raise ValueError(f"{name} is not a whole LIBSVM model: it ends before the line 'SV'.")

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def fault(self, key: str, cause: object) -> ValueError:
        return ValueError(f"{self._name}, line {self._entries[key][0]}: {cause}")

    def values(self, key: str, count: int, read: Callable[[str, str], Any] = read_number) -> Array:
        if key not in self:
            raise ValueError(f"{self._name} is not a whole LIBSVM model: it has no {key} line.")
        words = self._entries[key][1]
        if len(words) != count:
            raise self.fault(key, f"{key} has {len(words):,} values, where this model needs {count:,}.")
        try:
            return np.array([read(word, key) for word in words])
        except ValueError as error:
            raise self.fault(key, error) from None

    def choice(self, key: str, choices: Collection[str]) -> str:
        word = str(self.values(key, 1, lambda word, _: word)[0])
        if word not in choices:
            raise self.fault(key, f"{key} must be one of {', '.join(choices)}, but is {quoted(word)}.")
        return word

    def whole(self, key: str) -> int:
        return int(self.values(key, 1, read_whole)[0])


def read_model(source: Source) -> LibsvmModel:
    name = name_of(source)
    lines = numbered_lines(source, name, warn_if_unterminated=True)
    header = _Header(lines, name)
    svm_type, kernel_type = header.choice("svm_type", SVM_TYPES), header.choice("kernel_type", KERNELS)
    keys = KERNELS[kernel_type][1]
    parameters = {key: header.whole(key) if key == "degree" else float(header.values(key, 1)[0]) for key in keys}
    if parameters.get("gamma", 0.0) < 0:
        raise header.fault("gamma", f"gamma must be 0 or more, but is {to_text(parameters['gamma'])}.")
    classes, total = header.whole("nr_class"), header.whole("total_sv")
    if not (1 <= classes <= MOST_CLASSES if svm_type in CLASSIFIERS else classes == 2):
        allowed = f"from 1 to {MOST_CLASSES:,}" if svm_type in CLASSIFIERS else "2"
        raise header.fault("nr_class", f"nr_class must be {allowed} for {svm_type}, but is {classes:,}.")
    rho = header.values("rho", classes * (classes - 1) // 2)
    extras = _class_entries(header, classes, total) if svm_type in CLASSIFIERS else {"counts": np.array([total])}
    if svm_type in REGRESSORS and "probA" in header:
        extras["prob_a"] = header.values("probA", 1)
    if svm_type == "one_class" and "prob_density_marks" in header:
        extras["density_marks"] = marks = header.values("prob_density_marks", MARKS)
        if (marks[1:] < marks[:-1]).any():
            raise header.fault("prob_density_marks", "prob_density_marks must be in rising order.")
    none = LibsvmRows(np.empty((0, classes - 1)), sp.csr_array((0, 1)), np.empty(0, np.intp))
    rows = join([none, *parse_lines(lines, name, classes - 1)])
    if len(rows.lines) != total:
        cause = f"total_sv is {total:,}, but the file holds {len(rows.lines):,} support vectors. Is it whole?"
        raise header.fault("total_sv", cause)
    vectors = rows.features
    if kernel_type == "precomputed":
        serial_numbers(rows, name)
        vectors = select(vectors, np.array([0]))
    return LibsvmModel(svm_type, kernel_type, parameters, vectors, rows.labels.T, rho, **extras)


def _class_entries(header: _Header, classes: int, total: int) -> dict[str, Array]:
    labels, counts = header.values("label", classes), header.values("nr_sv", classes, read_whole)
    if len(np.unique(labels)) < classes or (labels != labels.round()).any():
        raise header.fault("label", "the labels must be whole numbers, all different.")
    if counts.sum() != total:
        raise header.fault("nr_sv", f"nr_sv adds up to {counts.sum():,}, but total_sv is {total:,}.")
    entries, pairs = {"labels": labels, "counts": counts}, classes * (classes - 1) // 2
    if "probA" in header or "probB" in header:
        entries |= {"prob_a": header.values("probA", pairs), "prob_b": header.values("probB", pairs)}
    return entries

"""From svm-train's flags and rows to a fitted estimator, and from that to LIBSVM's model."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Floats, Indices, Matrix, to_dense
from ..._estimators.one_class_svm import OneClassSVM
from ..._estimators.svc import SVC, NuSVC
from ..._estimators.svr import SVR, NuSVR
from ..._formats.libsvm.model import (
    CLASSIFIERS,
    KERNELS,
    MOST_CLASSES,
    SVM_TYPES,
    LibsvmModel,
    kernel_values,
    serial_numbers,
)
from ..._kernel_svm.problems import largest_nu
from ..._models.pairs import first_class_sign
from ..._tables.libsvm_text import LARGEST_INDEX, LibsvmRows, name_of, read_libsvm, select, to_text, used_indices


@dataclass(frozen=True)
class TrainFlags:
    """svm-train's flags, under the estimators' names for them."""

    svm_type: int
    kernel_type: int
    degree: int
    gamma: float
    coef0: float
    C: float
    nu: float
    epsilon: float
    cache_size: float
    tol: float
    shrinking: bool
    probability: bool
    weights: dict[float, float]
    verbose: bool


_ESTIMATORS = (SVC, NuSVC, OneClassSVM, SVR, NuSVR)
_MOST_REPEATING_ROWS = 5000


@dataclass(frozen=True)
class TrainingSet:
    """Training rows, and the flags, with the default gamma filled in."""

    rows: LibsvmRows
    name: str
    flags: TrainFlags

    @property
    def svm_type(self) -> str:
        return SVM_TYPES[self.flags.svm_type]

    @property
    def kernel_type(self) -> str:
        return list(KERNELS)[self.flags.kernel_type]

    def subset(self, chosen: Indices) -> "TrainingSet":
        return replace(
            self, rows=LibsvmRows(self.rows.labels[chosen], self.rows.features[chosen], self.rows.lines[chosen])
        )


def read_training_set(source: str, flags: TrainFlags) -> TrainingSet:
    rows, name = read_libsvm(source), name_of(source)
    if not rows.features.nnz:
        raise ValueError(f"{name}, line {rows.lines[0]}: no row has a feature. Write each as index:value, like 1:0.5.")
    features = int(rows.features.indices.max()) + int(rows.features.indices.min() == 0)
    data = TrainingSet(rows, name, replace(flags, gamma=flags.gamma or 1 / features))
    if data.svm_type in CLASSIFIERS:
        _check_classes(data)
    if flags.weights and data.svm_type != "c_svc":
        warnings.warn("-w is for C-SVC (-s 0) only, and has no effect here.", stacklevel=1)
    elif unknown := sorted(set(flags.weights) - set(rows.labels.tolist())):
        warnings.warn(f"-w names classes that are not in {name}: {', '.join(map(to_text, unknown))}.", stacklevel=1)
    return data


def _check_classes(data: TrainingSet) -> None:
    labels, remedy = data.rows.labels, "For regression, use -s 3 or -s 4."
    if (is_bad := (labels != labels.round()) | (np.abs(labels) > LARGEST_INDEX)).any():
        row = is_bad.argmax()
        raise ValueError(
            f"{data.name}, line {data.rows.lines[row]}: the label {to_text(labels[row])} cannot be a class, which is a "
            f"whole number within {LARGEST_INDEX:,} of zero. {remedy}"
        )
    classes = len(np.unique(labels))
    if classes > MOST_CLASSES:
        raise ValueError(f"{data.name} has {classes:,} different labels, and the limit is {MOST_CLASSES:,}. {remedy}")
    if classes == 1:
        warnings.warn(
            f"Every label in {data.name} is {to_text(labels[0])}: the model can say nothing else.", stacklevel=1
        )


def class_order(labels: Floats) -> tuple[Floats, Indices]:
    """The classes as they first appear, but +1 before -1 if those are the only two; and each row's place among them."""
    classes, first_rows, which = np.unique(labels, return_index=True, return_inverse=True)
    order = np.array([1, 0]) if classes.tolist() == [-1, 1] else first_rows.argsort()
    return classes[order], order.argsort()[which]


def fit(data: TrainingSet) -> tuple[LibsvmModel, Any]:
    """The model, without a regressor's noise scale; and the estimator behind it, or None for a single class."""
    flags, (kernel, keys) = data.flags, KERNELS[data.kernel_type]
    kind = (data.svm_type, data.kernel_type, {key: getattr(flags, key) for key in keys})
    settings = {"kernel": kernel, "random_state": 0} | vars(flags)
    labels, y = class_order(data.rows.labels) if data.svm_type in CLASSIFIERS else (np.empty(0), data.rows.labels)
    if len(labels) == 1:
        return LibsvmModel(*kind, sp.csr_array((0, 1)), np.empty((0, 0)), np.empty(0), np.array([0]), labels), None
    if data.svm_type == "c_svc":
        settings["class_weight"] = {place: flags.weights.get(label, 1.0) for place, label in enumerate(labels.tolist())}
    if data.svm_type == "nu_svc":
        _check_nu(flags.nu, labels, np.bincount(y))
    estimator = _ESTIMATORS[flags.svm_type]()
    estimator.set_params(**{key: settings[key] for key in estimator.get_params().keys() & settings.keys()})
    X, vectors = _matrices(data)
    estimator.fit(X, y)
    sign = first_class_sign(len(labels))
    coef, rho = sign * to_dense(estimator.dual_coef_), -sign * estimator.intercept_
    sigmoids = (estimator.probA_, estimator.probB_) if len(labels) else ()
    counts = estimator.n_support_.astype(np.intp)
    return LibsvmModel(*kind, vectors[estimator.support_], coef, rho, counts, labels, *sigmoids), estimator


def _matrices(data: TrainingSet) -> tuple[Matrix, Matrix]:
    """What the estimator is fitted on, and the rows as a model file would hold them."""
    features = data.rows.features
    if data.kernel_type != "precomputed":
        return select(features, used_indices(features) if features.nnz else np.array([0])), features
    serials, places = np.unique(serial_numbers(data.rows, data.name), return_inverse=True)
    if len(places) > max(_MOST_REPEATING_ROWS, 4 * len(serials)):  # the square matrix would be far larger than the file
        raise ValueError(f"{data.name} has {len(places):,} rows but only {len(serials):,} serial numbers (0:n).")
    return kernel_values(data.rows, serials, data.name)[:, places], select(features, np.array([0]))


def _check_nu(nu: float, labels: Floats, sizes: Indices) -> None:
    """The estimator would refuse too, but it knows the classes only by their places."""
    limit = largest_nu(sizes.min(), sizes.max())
    if nu > limit * (1 + 1e-12):
        smallest, largest = map(to_text, labels[[sizes.argmin(), sizes.argmax()]])
        raise ValueError(
            f"specified nu is infeasible: class {smallest} has {sizes.min()} rows and class {largest} has "
            f"{sizes.max()}, so -n can be at most {to_text(limit)}; got {to_text(nu)}."
        )

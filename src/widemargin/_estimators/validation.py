"""Check parameters, X and y at fit time, in the words that scikit-learn uses.

Plain, finite arrays skip scikit-learn's checks, which cost more than a small fit.
"""

import math
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from .._core.arrays import Array, Matrix, Samples, count_rows, is_dask, spans
from .._core.labels import ClassLabels, class_weights, row_weights
from .._core.threads import ThreadGroup, thread_count
from ..kernels._choice import KERNEL_NAMES


class InvalidParameterError(ValueError, TypeError):
    """Both, as scikit-learn's own is, so that either `except` catches it."""


@dataclass(frozen=True)
class Rule:
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.description} or {other.description}", lambda x: self.accepts(x) or other.accepts(x))


def number(brackets: str, low: float, high: float = math.inf) -> Rule:
    """`brackets` is "()", "[)", "(]" or "[]"."""

    def accepts(x: Any) -> bool:
        if not isinstance(x, Real):
            return False
        return low < float(x) < high or (x == low and brackets[0] == "[") or (x == high and brackets[1] == "]")

    return Rule(f"a float in the range {brackets[0]}{float(low)}, {float(high)}{brackets[1]}", accepts)


def integer(least: int) -> Rule:
    return Rule(f"an int in the range [{least}, inf)", lambda x: isinstance(x, Integral) and int(x) >= least)


def option(*names: str) -> Rule:
    return Rule(f"a str among {{{', '.join(map(repr, names))}}}", lambda x: isinstance(x, str) and x in names)


NONE = Rule("None", lambda x: x is None)
BOOLEAN = Rule("an instance of 'bool'", lambda x: isinstance(x, bool | np.bool_))
CALLABLE = Rule("a callable", callable)
POSITIVE = number("()", 0)

# What a parameter of this name accepts, unless an estimator says otherwise.
_RULES = {
    "C": number("(]", 0),
    "nu": number("(]", 0, 1),
    "epsilon": number("[)", 0),
    "kernel": option(*KERNEL_NAMES) | CALLABLE,
    "degree": integer(0),
    "gamma": option("scale", "auto") | number("[)", 0),
    "coef0": number("()", -math.inf),
    "shrinking": BOOLEAN,
    "probability": BOOLEAN | option("deprecated"),
    "tol": POSITIVE,
    "cache_size": POSITIVE,
    "class_weight": option("balanced") | Rule("an instance of 'dict'", lambda x: isinstance(x, dict)) | NONE,
    "verbose": BOOLEAN | integer(0),
    "max_iter": integer(-1),
    "decision_function_shape": option("ovo", "ovr"),
    "break_ties": BOOLEAN,
    "random_state": Rule(
        "an int in the range [0, 4294967295]", lambda x: isinstance(x, Integral) and 0 <= int(x) < 2**32
    )
    | Rule("an instance of 'numpy.random.RandomState'", lambda x: isinstance(x, np.random.RandomState))
    | NONE,
    "n_jobs": Rule("an int other than 0", lambda x: isinstance(x, Integral) and x != 0) | NONE,
    "warm_start": BOOLEAN,
    "max_time": number("[]", 0) | NONE,
    "callback": CALLABLE | NONE,
    "solver": option("auto", "qp"),
    "eta0": POSITIVE,
    "shuffle": BOOLEAN,
    "keep": option("last", "best", "average"),
    "form": option("auto", "primal", "dual"),
    "fit_intercept": BOOLEAN,
    "trace": BOOLEAN,
    "budget": integer(1) | NONE,
}


def check_parameters(estimator: Any, own_rules: Mapping[str, Rule]) -> None:
    defaults = type(estimator).__init__.__kwdefaults__ or {}
    for name, value in vars(estimator).items():
        is_default = name in defaults and value is defaults[name]  # checking them all would slow a small fit
        if not is_default and (rule := own_rules.get(name) or _RULES.get(name)):
            check_parameter(type(estimator).__name__, name, value, rule)


def check_parameter(owner: str, name: str, value: Any, rule: Rule) -> None:
    if not rule.accepts(value):
        raise InvalidParameterError(
            f"The {name!r} parameter of {owner} must be {rule.description}. Got {value!r} instead."
        )


# Beyond this many values, scikit-learn's checks add little to the cost of a conversion.
_MOST_CONVERTED = 2**16
_VALUES_PER_THREAD = 2**19


def _plain_rows(estimator: Any, X: Any, reset: bool) -> Matrix | None:
    """X as a matrix of numbers, if its columns are surely the right ones. `reset` records how many they are."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None:
        if reset or not (hasattr(X, "iloc") and X.ndim == 2 and X.size <= _MOST_CONVERTED):
            return None
        X = X.to_numpy() if X.columns.tolist() == names.tolist() else None
    elif type(X) is list:
        X = _table_of_numbers(X)
    if type(X) not in (np.ndarray, sp.csr_matrix, sp.csr_array) or X.ndim != 2 or X.size == 0:
        return None
    if X.dtype.kind not in "biuf":
        return None
    if reset:
        estimator.n_features_in_ = X.shape[1]
    return X if X.shape[1] == getattr(estimator, "n_features_in_", None) else None


def _is_finite_float64(values: Array) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return values.dtype == np.float64 and math.isfinite(values.sum())


def _is_finite_matrix(X: Matrix, n_jobs: Any) -> bool:
    values = X if type(X) is np.ndarray else X.data
    if values.size < 2 * _VALUES_PER_THREAD:
        return _is_finite_float64(values)
    values = values.T if values.flags.f_contiguous else values
    threads = ThreadGroup(thread_count(n_jobs))
    parts = spans(len(values), _VALUES_PER_THREAD * len(values) // values.size)
    return all(threads.map(lambda part, _: _is_finite_float64(values[part]), parts, threads.size))


def _converted(X: Matrix) -> Matrix:
    if type(X) is np.ndarray:
        return X.astype(np.float64)
    X = copy(X)  # Building a sparse matrix anew costs as much as predicting a row.
    X.data, X.indices, X.indptr = X.data.astype(np.float64), X.indices.copy(), X.indptr.copy()
    return X


def numeric_rows(estimator: Any, X: Any, reset: bool) -> Matrix:
    """A finite float64 array or CSR matrix. `reset` records its columns; otherwise they must match."""
    if reset and is_dask(X):
        raise ValueError(
            f"{type(estimator).__name__} cannot be fitted on a Dask collection; LinearSVC, LinearSVR, LowRankSVC and "
            "LowRankSVR can. Or call X.compute() first."
        )
    if (plain := _plain_rows(estimator, X, reset)) is not None:
        if plain.dtype != np.float64 and plain.dtype.itemsize <= 8:
            plain = _converted(plain)
        if _is_finite_matrix(plain, getattr(estimator, "n_jobs", None)):
            return plain
    if sp.issparse(X):
        X = X.tocsr() if X.ndim == 2 else X  # some formats cannot be checked for NaN
    with np.errstate(over="ignore", invalid="ignore"):
        return validate_data(estimator, X, accept_sparse="csr", dtype=np.float64, reset=reset)


def kernel_function_rows(estimator: Any, X: Any, reset: bool) -> Samples:
    """What a user's kernel is handed: numbers as a matrix, and frames or other objects as they came."""
    if not (hasattr(X, "shape") or hasattr(X, "__len__")) or isinstance(X, str):
        raise TypeError(f"X must be an array, a data frame or a sequence of samples; got {type(X).__name__}.")
    if hasattr(X, "iloc"):
        samples = validate_data(estimator, X, skip_check_array=True, reset=reset) if X.ndim == 2 else X
    elif (plain := _plain_rows(estimator, X, reset)) is not None:
        samples = plain
    elif sp.issparse(X) or _table_of_numbers(X) is not None:
        samples = validate_data(estimator, X, accept_sparse="csr", dtype=None, ensure_all_finite=False, reset=reset)
    else:
        samples = X if isinstance(X, np.ndarray) else list(X)
    if count_rows(samples) == 0:
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    return samples


def _table_of_numbers(X: Any) -> Array | None:
    try:
        array = np.asarray(X)
    except ValueError:  # ragged
        return None
    return array if array.ndim == 2 and array.dtype.kind in "biuf" else None


def targets(estimator: Any, y: Any, rows: int, dtype: Any = None) -> Array:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    is_vector = type(y) is np.ndarray and y.ndim == 1
    if is_vector and dtype in (None, np.float64) and _is_finite_float64(y):
        y = np.ascontiguousarray(y)
    elif not (is_vector and dtype is None and y.dtype.kind in "biuU"):
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y", ensure_min_samples=0)
    if len(y) != rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[rows, len(y)]}. "
            "X and y have incompatible shapes."
        )
    return y


def labelled(
    estimator: Any, y: Any, rows: int, sample_weight: Any, against_rest: bool = False
) -> tuple[ClassLabels, Array, Array]:
    """The classes and total weights, the sample weights alone, and each class's factor.

    A class with no weight is left out, as it would be if its rows were. But `against_rest`, a class whose factor
    is zero stays, since its rows still count in the other classes' problems.
    """
    y = targets(estimator, y, rows)
    if y.dtype.kind not in "biuUf":
        check_classification_targets(y)
    classes = np.unique(y)
    if y.dtype.kind == "f" and (2 * len(classes) > len(y) or (classes != classes.round()).any()):
        check_classification_targets(y)
    labels = classes.searchsorted(y)
    if len(classes) < 2:
        raise ValueError(f"The number of classes has to be greater than one; got {len(classes)} class")
    weights = row_weights(sample_weight, rows)
    factors = class_weights(estimator.class_weight, classes, labels, weights)
    total = weights * factors[labels]
    is_present = np.bincount(labels, total, len(classes)) > 0
    if np.count_nonzero(is_present) < 2:
        result = ", so the specified nu is infeasible" if hasattr(estimator, "nu") else ""
        raise ValueError(f"Invalid input - all samples with positive weights belong to the same class{result}.")
    if against_rest:
        is_present = np.bincount(labels, weights, len(classes)) > 0
    labels = labels if is_present.all() else np.maximum(is_present.cumsum() - 1, 0)[labels]
    return ClassLabels(classes[is_present], labels, total), weights, factors[is_present]


def streamed_labels(
    estimator: Any, y: Any, rows: int, sample_weight: Any, classes: Any
) -> tuple[ClassLabels, Array, Array]:
    """As `labelled`, for a batch of a stream, which may lack some of the classes."""
    known = getattr(estimator, "classes_", None)
    if classes is None and known is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    if classes is not None:
        classes = np.unique(targets(estimator, classes, len(classes)))
        if known is not None and not np.array_equal(classes, known):
            raise ValueError(f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}")
        check_classification_targets(classes)
    classes = classes if known is None else known
    if len(classes) < 2:
        raise ValueError(f"The number of classes has to be greater than one; got {len(classes)} class")
    if isinstance(estimator.class_weight, str):
        raise ValueError(
            "class_weight 'balanced' is not supported for partial_fit, which never sees all of y. Give a dict."
        )
    seen, which = np.unique(targets(estimator, y, rows), return_inverse=True)
    places = {name: place for place, name in enumerate(classes.tolist())}
    if strangers := [name for name in seen.tolist() if name not in places]:
        raise ValueError(f"y holds the labels {strangers[:10]}, which are not among classes={list(places)}.")
    labels = np.array([places[name] for name in seen.tolist()], np.intp)[which]
    weights = row_weights(sample_weight, rows)
    factors = class_weights(estimator.class_weight, classes, labels, weights)
    if not factors[labels][weights > 0].any():
        raise ValueError("Invalid input - class_weight gives every row of this batch a weight of zero.")
    return ClassLabels(classes, labels, weights * factors[labels]), weights, factors

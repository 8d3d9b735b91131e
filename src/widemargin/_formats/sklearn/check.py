"""Check a converted estimator against the model's plain float64 scores, and that it holds nothing of ours."""

import io
import pickle
import warnings
from copy import copy
from types import FunctionType
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ..._core.arrays import Floats, Samples, count_rows, take_rows, to_dense
from ..._estimators.linear_model import LinearModel
from ...kernels._choice import Precomputed
from .kernels import InexpressibleError

_TOLERANCE, _MOST_ROWS = 1e-6, 256
# LIBSVM stops coupling the pairs' probabilities at an error of 0.005, where we solve for them exactly.
_PROBABILITY_TOLERANCE = 0.05


def require_same_answers(model: Any, result: Any) -> None:
    rows = _probe_rows(model)
    expected = _plain_scores(model, rows) + model.intercept_
    *steps, last = [step for _, step in result.steps] if isinstance(result, Pipeline) else [result]
    last = copy(last)
    if hasattr(last, "decision_function_shape"):
        last.decision_function_shape = "ovo"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        inputs = rows
        for step in steps:
            inputs = step.transform(inputs)
        scores = (last.decision_function if hasattr(last, "decision_function") else last.predict)(inputs)
        error = np.abs(scores.reshape(expected.shape) - expected).max()
        if not error <= _TOLERANCE * max(1.0, np.abs(expected).max()):
            raise InexpressibleError(
                f"scikit-learn's scores on the support vectors differ by {error:.2g}. It loses digits on rows far "
                "from the origin: put a StandardScaler before the model, or use to_onnx"
            )
        if hasattr(model, "predict_proba") and len(model.probA_):
            if not hasattr(last, "predict_proba"):
                raise InexpressibleError("this scikit-learn's SVMs have no probabilities. Use CalibratedClassifierCV")
            error = np.abs(last.predict_proba(inputs) - model.predict_proba(rows)).max()
            if not error <= _PROBABILITY_TOLERANCE:
                raise InexpressibleError(f"scikit-learn's probabilities differ by {error:.2g}. Use to_onnx")


def _probe_rows(model: Any) -> Samples:
    """Evenly spaced support vectors, or made-up rows for a model that holds none."""
    is_linear = isinstance(model, LinearModel)
    vectors = getattr(model, "support_vectors_", []) if is_linear else model._decision.expansion.vectors
    if (count := count_rows(vectors)) and (is_linear or not isinstance(model._decision.expansion.kernel, Precomputed)):
        return take_rows(vectors, np.linspace(0, count - 1, min(count, _MOST_ROWS)).astype(np.intp))
    return np.random.default_rng(0).random((4, model.n_features_in_))


def _plain_scores(model: Any, rows: Samples) -> Floats:
    """scores[row, decision], less the intercepts."""
    if isinstance(model, LinearModel):
        return to_dense(rows @ model._weights.T)
    decision = model._decision
    if decision.is_linear:
        return to_dense(rows @ decision.weights.T)
    if not (count := len(decision.expansion.support)):
        return np.zeros((count_rows(rows), len(model.intercept_)))
    values = decision.expansion.values(rows, np.arange(count))
    terms = map(decision.terms, range(len(model.intercept_)))
    return np.column_stack([values[:, places] @ coef for places, coef in terms])


class _OwnObjectFinder(pickle.Pickler):
    """Pickling reaches everything that an object holds."""

    def persistent_id(self, value: Any) -> Any:
        named = value if isinstance(value, type | FunctionType) else type(value)
        if str(named.__module__).partition(".")[0] == "widemargin":
            raise InexpressibleError(f"it holds widemargin's {named.__name__}, which scikit-learn lacks. Use joblib")
        # Classes and functions are not looked up, so a lambda passes. Numbers need not be copied.
        return 0 if named is value or (isinstance(value, np.ndarray) and value.dtype != object) else None


def require_nothing_of_ours(result: Any) -> None:
    _OwnObjectFinder(io.BytesIO()).dump(result)

"""Latency in ONNX Runtime: our export of our model, against skl2onnx's export of scikit-learn's."""

import lzma
import statistics
import time
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import StandardScaler

import widemargin

from .measure import heading, row

# The data, the estimator, and its parameters.
CASES = (
    ("heart_scale", "SVC", {}),
    ("svmguide1", "SVC", {}),
    ("svmguide2", "SVC", {"probability": True, "random_state": 0}),
    ("a9a", "SVC", {}),
    ("letter", "SVC", {}),
    ("abalone", "SVR", {}),
    ("a9a", "LinearSVC", {}),
)
MOST_ROWS, CALLS = 4000, 500


def session_of(graph: Any) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)


def microseconds(session: Any, X: np.ndarray) -> float:
    """The median call, each on another row, for all the outputs."""
    seconds = []
    for call in range(CALLS):
        feed = {"X": X[[call % len(X)]]}
        started = time.perf_counter()
        session.run(None, feed)
        seconds.append(time.perf_counter() - started)
    return 1e6 * statistics.median(seconds)


def plain_error(model: Any, session: Any, X: np.ndarray) -> float:
    """The largest difference from scores that NumPy sums from the kernel's plain form."""
    decision = model._decision
    if decision.is_linear:
        plain = X @ decision.weights.T
    else:
        values = decision.expansion.kernel(X, decision.expansion.vectors)
        terms = map(decision.terms, range(len(model.intercept_)))
        plain = np.column_stack([values[:, places] @ coef for places, coef in terms])
    found = session.run(None, {"X": X})[int(hasattr(model, "classes_"))]
    return float(np.abs(found.reshape(plain.shape) - plain - model.intercept_).max())


def run(options: Namespace) -> list[dict[str, Any]]:
    import skl2onnx

    heading("One row in ONNX Runtime", "Data", "Model", "Vectors", "Ours, µs", "skl2onnx, µs", "Our largest error")
    results = []
    for name, kind, settings in CASES:
        X, y = _load(options, name)
        ours, theirs = (getattr(module, kind)(**settings).fit(X, y) for module in (widemargin, svm))
        peer_options = {"zipmap": False} if kind == "SVC" else None
        peer = session_of(skl2onnx.to_onnx(theirs, X[:1].astype(np.float32), options=peer_options))
        times = microseconds(session_of(widemargin.to_onnx(ours)), X), microseconds(peer, X.astype(np.float32))
        if kind == "SVC":
            ours.set_params(decision_function_shape="ovo")
        error = plain_error(ours, session_of(widemargin.to_onnx(ours)), X[:CALLS])
        title = f"`{kind}`" + " with probabilities" * bool(settings)
        row(name, title, "-" if kind == "LinearSVC" else f"{len(ours.support_):,}", *times, f"{error:.0e}")
        results.append({"data": name, "model": title, "ours": times[0], "skl2onnx": times[1], "error": error})
    return results


def _load(options: Namespace, name: str) -> tuple[np.ndarray, np.ndarray]:
    with lzma.open(options.data / f"{name}.train.libsvm.xz") as file:
        X, y = load_svmlight_file(file)
    return StandardScaler().fit_transform(X[:MOST_ROWS].toarray()), y[:MOST_ROWS].astype(np.int64)

"""Exact Shapley values, against SHAP's KernelExplainer on scikit-learn's model."""

import time
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn import svm

from widemargin import SVC, explain

from .cases import load
from .measure import heading, row, timed, times

_ROWS, _BACKGROUND_ROWS, _PEER_ROWS = 100, 100, 2
_PARAMETERS = {"C": 1, "gamma": 0.1}


def run(options: Namespace) -> dict[str, Any]:
    import shap

    data, random = load(options.data, "magic", "z"), np.random.default_rng(0)
    X, background = random.permutation(data.X_test)[:_ROWS], random.permutation(data.X)[:_BACKGROUND_ROWS]
    model, peer = (kind(**_PARAMETERS).fit(data.X, data.y) for kind in (SVC, svm.SVC))
    explain(model, X[:1], background=background)
    seconds, values = timed(lambda: [one.feature_contributions for one in explain(model, X, background=background)])

    explainer, started = shap.KernelExplainer(peer.decision_function, background), time.perf_counter()
    sampled = explainer.shap_values(X[:_PEER_ROWS], silent=True)
    peer_seconds = (time.perf_counter() - started) * _ROWS / _PEER_ROWS
    difference = float(np.abs(sampled - values[:_PEER_ROWS]).max())

    columns = ("Support vectors", "widemargin", "`KernelExplainer`", "Speed-up", "Largest difference")
    heading(f"{_ROWS} rows of magic against {_BACKGROUND_ROWS} background rows, in seconds", *columns)
    row(f"{len(model.support_):,}", seconds, peer_seconds, times(peer_seconds / seconds), difference)
    return {"seconds": seconds, "peer_seconds": peer_seconds, "difference": difference}

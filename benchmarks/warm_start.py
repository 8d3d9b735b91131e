"""A warm refit against a cold fit, after a hundredth of the rows has changed."""

from argparse import Namespace
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

import widemargin

from .cases import CASES
from .measure import heading, row, timed, times

_CASES = ("magic-stiff", "covtype", "a9a", "ijcnn1", "letter", "cadata", "magic-nu")
_CHANGED_SHARE = 0.01


def before_and_after(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Two sets of row numbers. The second drops some of the first, has as many new ones, and is shuffled."""
    random = np.random.default_rng(seed)
    order, changed = random.permutation(count), round(_CHANGED_SHARE * count)
    return np.sort(order[changed:]), random.permutation(order[:-changed])


def refit(folder: Path, name: str) -> dict[str, float]:
    case = CASES[name]
    data = case.load(folder)
    before, after = before_and_after(len(data.y))
    first = getattr(widemargin, case.estimator)(cache_size=2000, warm_start=True, **case.parameters)
    first.fit(data.X[before], data.y[before])
    X, y = data.X[after], data.y[after]
    cold_seconds, cold = timed(lambda: clone(first).fit(X, y))
    warm_seconds, warm = timed(lambda: deepcopy(first).fit(X, y))
    assert cold.certificate_.optimal and warm.certificate_.optimal
    steps = {"cold steps": int(np.sum(cold.n_iter_)), "warm steps": int(np.sum(warm.n_iter_))}
    return {"cold": cold_seconds, "warm": warm_seconds, **steps}


def run(options: Namespace) -> dict[str, Any]:
    heading("After 1% of the rows change", "Case", "Cold, s", "Warm, s", "Speed-up", "Cold steps", "Warm steps")
    results = {}
    for name in options.cases or _CASES:
        found = results[name] = refit(options.data, name)
        steps = (f"{found[kind]:,}" for kind in ("cold steps", "warm steps"))
        row(name, found["cold"], found["warm"], times(found["cold"] / found["warm"]), *steps)
    return results

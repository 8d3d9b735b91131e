"""Trial fits on a sample: for advice at a bounded cost, and for an estimate of how long the full fit will take."""

import time
import warnings
from typing import Any

from sklearn.base import clone, is_classifier

from .._core.arrays import Array, Samples
from .._inspection.diagnose import diagnose
from .._inspection.families import KERNEL_SVMS, family, lacks_dual_point
from .splitting import sample


def fit_twin(estimator: Any, X: Samples, y: Array | None, **settings: Any) -> Any | None:
    """None if the sample allows no fit, as with a nu or a hard margin that all the rows may still allow."""
    settings |= {"probability": False, "verbose": False}
    twin = clone(estimator).set_params(**{name: settings[name] for name in settings.keys() & estimator.get_params()})
    with warnings.catch_warnings(action="ignore"):
        try:
            return twin.fit(X, y)
        except ValueError:
            return None


# `diagnose` recomputes every kernel value, slowly. This counts one for each value, and more for wide rows.
_MOST_WORK = 3e7
_FEATURES_PER_UNIT = 100
_SAMPLE_ROWS, _PERCEPTRON_ROWS = 2000, 500
# The command has scaled the columns, so what is left of uneven ranges is outliers and rare words.
_BESIDE_THE_POINT = "The columns are on very different scales"


def advise(estimator: Any, X: Samples, y: Array | None, seed: int) -> list[str]:
    count = X.shape[0]
    if family(estimator) is None:
        # A perceptron is diagnosed by solving for its widest separator.
        most = _PERCEPTRON_ROWS
    else:
        partners = len(estimator.support_) if family(estimator) in KERNEL_SVMS else getattr(estimator, "rank_", 1)
        work = count * partners * (1 + X.size / count / _FEATURES_PER_UNIT)
        most = count if work <= _MOST_WORK else _SAMPLE_ROWS
    scope = ""
    if count > most or (family(estimator) not in KERNEL_SVMS and lacks_dual_point(estimator)):
        rows = sample(count, y if is_classifier(estimator) else None, most, seed)
        X, y, scope = X[rows], None if y is None else y[rows], f"Judged on a sample of {len(rows):,} rows: "
        estimator = fit_twin(estimator, X, y)
        if estimator is None:
            return []
    return [scope + text for text in diagnose(estimator, X, y).advice if not text.startswith(_BESIDE_THE_POINT)]


FEWEST_ROWS = 50_000
WORTH_A_WARNING = 600.0
_TIMED_ROWS, _TIMED_SECONDS = 4000, 20.0
# A fit takes some times as long as it takes to compute rows x support vectors kernel values once.
_PASSES = 5.0


def warn_if_long(estimator: Any, X: Samples, y: Array | None, whole_rows: int, seed: int) -> None:
    """`X` and `y` are the rows of the first fit, and `whole_rows` counts those of the last."""
    if family(estimator) not in KERNEL_SVMS or estimator.kernel == "linear" or whole_rows < FEWEST_ROWS:
        return
    sizes = {X.shape[0], whole_rows}
    seconds = min(
        _seconds_per_pair(estimator, X, y, seed) * sum(size**2 for size in sizes), estimator.max_time or 1e300
    )
    if seconds >= WORTH_A_WARNING:
        length = f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:,.0f} hours"
        other = "Train on a sample." if y is None else "--model low-rank takes a time that grows only as the rows do."
        warnings.warn(
            f"Exact training on {whole_rows:,} rows may take hours: a rough estimate is {length}. {other}", stacklevel=1
        )


def _seconds_per_pair(estimator: Any, X: Samples, y: Array | None, seed: int) -> float:
    """Predicting a sample computes rows x support vectors kernel values, at this machine's own rate."""
    rows = sample(X.shape[0], y if is_classifier(estimator) else None, _TIMED_ROWS, seed)
    twin = fit_twin(estimator, X[rows], None if y is None else y[rows], max_time=_TIMED_SECONDS)
    if twin is None:
        return 0.0
    times = []
    for _ in range(3):
        started = time.perf_counter()
        twin.predict(X[rows])
        times.append(time.perf_counter() - started)
    return _PASSES * min(times) / len(rows) ** 2

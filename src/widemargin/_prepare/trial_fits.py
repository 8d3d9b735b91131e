"""Trial fits on a sample: for advice at a bounded cost, and for an estimate of how long the full fit will take."""

import timeit
import warnings
from typing import Any

from sklearn.base import clone, is_classifier

from .._core.arrays import Array, Floats, Samples
from .._inspection.diagnose import diagnose
from .._inspection.families import KERNEL_SVMS, family, lacks_dual_point, unwrap
from .splitting import sample


def _fit_on_sample(
    estimator: Any, X: Samples, y: Array | None, weights: Floats | None, most: int, seed: int, **settings: Any
) -> tuple[Any, Samples, Array | None, Floats | None]:
    """A quietly fitted copy, and its sample. The copy is None if the sample makes nu or a hard margin infeasible."""
    rows = sample(X.shape[0], y if is_classifier(estimator) else None, most, seed)
    X, y, settings = X[rows], None if y is None else y[rows], settings | {"probability": False, "verbose": False}
    weights = None if weights is None else weights[rows]
    copy = clone(estimator).set_params(**{name: settings[name] for name in settings.keys() & estimator.get_params()})
    with warnings.catch_warnings(action="ignore"):
        try:
            return copy.fit(X, y, weights), X, y, weights
        except ValueError:
            return None, X, y, weights


# `diagnose` recomputes every kernel value, which is slow. Work counts one for each value, and more for wide rows.
_MOST_WORK = 3e7
_FEATURES_PER_UNIT = 100
_SAMPLE_ROWS, _PERCEPTRON_ROWS = 2000, 500
# The command has scaled the columns, so any uneven ranges come from outliers and rare words.
_IRRELEVANT_ADVICE = "The columns are on very different scales"


def advise(estimator: Any, X: Samples, y: Array | None, seed: int, weights: Floats | None = None) -> list[str]:
    """The advice of `diagnose`, from a sample if all the rows would take too long."""
    estimator, X = unwrap(estimator, X)
    count = X.shape[0]
    if family(estimator) is None:
        # A perceptron is diagnosed by solving for its widest separator.
        most = _PERCEPTRON_ROWS
    else:
        kernel_columns = len(estimator.support_) if family(estimator) in KERNEL_SVMS else getattr(estimator, "rank_", 1)
        work = count * kernel_columns * (1 + X.size / count / _FEATURES_PER_UNIT)
        most = count if work <= _MOST_WORK else _SAMPLE_ROWS
    scope = ""
    if count > most or (family(estimator) not in KERNEL_SVMS and lacks_dual_point(estimator)):
        estimator, X, y, weights = _fit_on_sample(estimator, X, y, weights, most, seed)
        if estimator is None:
            return []
        scope = f"Judged on a sample of {X.shape[0]:,} rows: "
    return [
        scope + text for text in diagnose(estimator, X, y, weights).advice if not text.startswith(_IRRELEVANT_ADVICE)
    ]


FEWEST_ROWS = 50_000
_LEAST_SECONDS_TO_WARN = 600.0
_TIMED_ROWS, _TIMED_SECONDS = 4000, 20.0
# A fit takes about this many times as long as it takes to compute rows x support vectors kernel values once.
_PASSES = 5.0


def warn_if_long(estimator: Any, X: Samples, y: Array | None, whole_rows: int, seed: int) -> None:
    """`X` and `y` are the rows of the first fit, and `whole_rows` counts those of the last."""
    if family(estimator) not in KERNEL_SVMS or estimator.kernel == "linear" or whole_rows < FEWEST_ROWS:
        return
    sizes = {X.shape[0], whole_rows}
    seconds = min(
        _seconds_per_pair(estimator, X, y, seed) * sum(size**2 for size in sizes), estimator.max_time or 1e300
    )
    if seconds >= _LEAST_SECONDS_TO_WARN:
        length = f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:,.0f} hours"
        other = "Train on a sample." if y is None else "--model low-rank takes a time that grows only as the rows do."
        warnings.warn(
            f"Exact training on {whole_rows:,} rows may take hours: a rough estimate is {length}. {other}", stacklevel=1
        )


def _seconds_per_pair(estimator: Any, X: Samples, y: Array | None, seed: int) -> float:
    """Predicting a sample computes rows x support vectors kernel values, at this machine's own rate."""
    copy, X, *_ = _fit_on_sample(estimator, X, y, None, _TIMED_ROWS, seed, max_time=_TIMED_SECONDS)
    if copy is None:
        return 0.0
    return _PASSES * min(timeit.repeat(lambda: copy.predict(X), repeat=3, number=1)) / X.shape[0] ** 2

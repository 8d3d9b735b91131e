"""A rough idea of how long an exact kernel fit will take, before it starts."""

import time
import warnings
from typing import Any

from sklearn.base import is_classifier

from .._core.arrays import Array, Samples
from .._inspection.families import KERNEL_SVMS, family
from .splitting import sample
from .twin import fit_twin

FEWEST_ROWS = 50_000
WORTH_A_WARNING = 600.0
_SAMPLE_ROWS, _SAMPLE_SECONDS = 4000, 20.0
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
    rows = sample(X.shape[0], y if is_classifier(estimator) else None, _SAMPLE_ROWS, seed)
    twin = fit_twin(estimator, X[rows], None if y is None else y[rows], max_time=_SAMPLE_SECONDS)
    if twin is None:
        return 0.0
    times = []
    for _ in range(3):
        started = time.perf_counter()
        twin.predict(X[rows])
        times.append(time.perf_counter() - started)
    return _PASSES * min(times) / len(rows) ** 2

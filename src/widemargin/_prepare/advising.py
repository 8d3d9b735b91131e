"""The advice of `diagnose`, at a cost that does not grow with the table."""

from typing import Any

from sklearn.base import is_classifier

from .._core.arrays import Array, Samples
from .._inspection.diagnose import diagnose
from .._inspection.families import KERNEL_SVMS, family, lacks_dual_point
from .splitting import sample
from .twin import fit_twin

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

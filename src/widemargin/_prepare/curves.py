"""How one class's scores rank the rows: its ROC, precision-recall and calibration curves, in a bounded size."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._core.arrays import Floats, Mask

_MOST_POINTS, _CALIBRATION_BINS = 200, 10


@dataclass(frozen=True, eq=False)
class Ranking:
    """For each distinct score, from the highest down, what the rows that score at least that much add up to."""

    thresholds: Floats
    rows: Any
    true_weight: Floats
    false_weight: Floats

    @classmethod
    def of(cls, is_positive: Mask, scores: Floats, weights: Floats) -> Self | None:
        """None unless both sides have some weight."""
        if not (weights[is_positive].any() and weights[~is_positive].any()):
            return None
        order = np.argsort(-scores, kind="stable")
        order = order[weights[order] > 0]
        ends = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
        true, false = ((weights * side)[order].cumsum()[ends] for side in (is_positive, ~is_positive))
        return cls(scores[order][ends], ends + 1, true, false)

    @property
    def recall(self) -> Floats:
        return self.true_weight / self.true_weight[-1]

    @property
    def precision(self) -> Floats:
        return self.true_weight / (self.true_weight + self.false_weight)

    @property
    def false_positive_rate(self) -> Floats:
        return self.false_weight / self.false_weight[-1]

    @property
    def roc_auc(self) -> float:
        middles = self.recall - np.diff(self.recall, prepend=0) / 2
        return float((np.diff(self.false_positive_rate, prepend=0) * middles).sum())

    @property
    def average_precision(self) -> float:
        return float((np.diff(self.recall, prepend=0) * self.precision).sum())


def curves_of(
    label: str, is_positive: Mask, scores: Floats, chances: Floats | None, weights: Floats
) -> dict[str, Any] | None:
    """One class against the rest, as JSON values. The areas are exact, and the points are spread along the curve."""
    if (ranking := Ranking.of(is_positive, scores, weights)) is None:
        return None
    length = ranking.recall + ranking.false_positive_rate
    kept = np.unique(length.searchsorted(np.linspace(0, 2, _MOST_POINTS)))
    points = ("thresholds", "recall", "precision", "false_positive_rate")
    return {
        "label": label,
        "share": float(ranking.precision[-1]),
        "roc_auc": ranking.roc_auc,
        "average_precision": ranking.average_precision,
        **{name: getattr(ranking, name)[kept].tolist() for name in points},
        "calibration": None if chances is None else _calibration(is_positive, chances, weights),
    }


def _calibration(is_positive: Mask, chances: Floats, weights: Floats) -> dict[str, Any]:
    bins = np.minimum((chances * _CALIBRATION_BINS).astype(np.intp), _CALIBRATION_BINS - 1)
    totals = np.bincount(bins, weights)
    used = totals > 0
    return {
        "predicted": (np.bincount(bins, weights * chances)[used] / totals[used]).tolist(),
        "observed": (np.bincount(bins, weights * is_positive)[used] / totals[used]).tolist(),
        "rows": np.bincount(bins)[used].tolist(),
    }

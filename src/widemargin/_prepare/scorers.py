"""The scorer that a search maximises, for each of the command's metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from .._core.arrays import Array, Floats
from .curves import Ranking
from .goal import METRICS_OF_A_CLASS, Goal

_ERRORS = {"mae": "neg_mean_absolute_error", "rmse": "neg_root_mean_squared_error"}


def searched_metric(goal: Goal) -> str | None:
    """Where a threshold is to be chosen, what counts is how well the scores rank the rows."""
    return goal.metric or ("average-precision" if goal.has_demand else None)


def scoring_name(metric: str) -> str:
    """As scikit-learn spells it."""
    return _ERRORS.get(metric, metric.replace("-", "_"))


def scorer_for(metric: str, positive: str | None) -> Any:
    return ClassScorer(scoring_name(metric), positive) if metric in METRICS_OF_A_CLASS else scoring_name(metric)


def scorable(splits: list[Any], y: Array, scorer: Any) -> list[Any]:
    """The folds on which the score is defined."""
    if not isinstance(scorer, ClassScorer):
        return splits
    kept = [(train, test) for train, test in splits if scorer.classes_in(y[test], y[train])]
    if not kept:
        raise ValueError(
            f"No fold holds rows both of a class and of the rest, which {scorer.name.replace('_', '-')} needs. "
            "Add rows, or choose another --metric."
        )
    return kept


@dataclass(frozen=True)
class ClassScorer:
    """F1 or an area, of the `positive` class against the rest or, with none, the mean over the classes."""

    name: str
    positive: str | None

    def classes_in(self, y: Array, learnt: Array) -> list[str]:
        present = np.unique(y)
        if self.name != "f1" and len(present) < 2:
            return []
        return [label for label in np.intersect1d(present, learnt).tolist() if self.positive in (None, label)]

    def __call__(self, estimator: Any, X: Any, y: Array, sample_weight: Floats | None = None) -> float:
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        labels, values = self.classes_in(y[weights > 0], estimator.classes_), []
        if self.name == "f1":
            predictions = estimator.predict(X)
            for label in labels:
                is_actual, is_predicted = y == label, predictions == label
                total = weights[is_actual].sum() + weights[is_predicted].sum()
                values.append(2 * weights[is_actual & is_predicted].sum() / total)
        else:
            scores, classes = estimator.decision_function(X), estimator.classes_.tolist()
            scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
            for label in labels:
                values.append(getattr(Ranking.of(y == label, scores[:, classes.index(label)], weights), self.name))
        return float(np.mean(values)) if values else 0.0

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request

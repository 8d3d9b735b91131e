"""What a model was trained for: its metric, the class that matters, its threshold, and the columns about the rows."""

from dataclasses import dataclass

CLASS_METRICS = ("accuracy", "balanced-accuracy", "f1", "roc-auc", "average-precision")
REGRESSION_METRICS = ("r2", "mae", "rmse")
# These are of one class against the rest.
METRICS_OF_A_CLASS = ("f1", "roc-auc", "average-precision")
METRICS = CLASS_METRICS + REGRESSION_METRICS


@dataclass(frozen=True)
class Goal:
    """Each field is None unless a flag of `train` set it.

    A row is `positive` if its score for that class is at least `threshold`, which only a model of two classes has.
    The threshold was chosen to meet `min_recall` and `min_precision`, and reached `cv_recall` and `cv_precision` on
    out-of-fold scores. `group`, `time` and `weight` name columns.
    """

    metric: str | None = None
    positive: str | None = None
    min_recall: float | None = None
    min_precision: float | None = None
    threshold: float | None = None
    cv_recall: float | None = None
    cv_precision: float | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None

    @property
    def has_demand(self) -> bool:
        return self.min_recall is not None or self.min_precision is not None

    @property
    def leads_with_recall(self) -> bool:
        """A threshold gives up accuracy on purpose, so accuracy comes first only if it was asked for."""
        return self.threshold is not None and self.metric is None

    @property
    def demand(self) -> str:
        """As its flags."""
        shares = {"--min-recall": self.min_recall, "--min-precision": self.min_precision}
        return " ".join(f"{flag} {share:g}" for flag, share in shares.items() if share is not None)

    @property
    def columns(self) -> dict[str, str]:
        """The columns that were named, by their flags."""
        named = {"group": self.group, "time": self.time, "weight": self.weight}
        return {flag: column for flag, column in named.items() if column is not None}


NO_GOAL = Goal()


def check_metric(metric: str | None, task: str) -> None:
    suited = {"classification": CLASS_METRICS, "regression": REGRESSION_METRICS}.get(task, ())
    if metric is not None and metric not in suited:
        remedy = f"Use one of {', '.join(suited)}." if suited else "It has no target to score against."
        raise ValueError(f"--metric {metric} does not suit a {task} model. {remedy}")

"""`--metric`, `--positive` and the demands: checked before any work starts, and then against the target."""

from collections import Counter
from dataclasses import replace
from typing import Annotated, Any

import typer

from .._prepare.goal import METRICS, METRICS_OF_A_CLASS, Goal, check_metric

MetricFlag = Annotated[
    str | None, typer.Option("--metric", metavar="NAME", help=f"The score that counts: {', '.join(METRICS)}.")
]


def metric_named(name: str | None) -> str | None:
    metric = None if name is None else name.strip().lower().replace("_", "-")
    if metric not in (None, *METRICS):
        raise ValueError(f"--metric must be one of {', '.join(METRICS)}, not {name!r}.")
    return metric


def check_demand(goal: Goal) -> None:
    for flag, share in (("--min-recall", goal.min_recall), ("--min-precision", goal.min_precision)):
        if share is not None and not 0 < share <= 1:
            raise ValueError(f"{flag} is a share above 0 and up to 1, such as 0.8, not {share:g}.")
    if goal.has_demand and goal.positive is None:
        raise ValueError(f"{goal.demand} needs --positive LABEL, to say which class is to be found.")


def for_target(goal: Goal, target: Any, y: Any) -> Goal:
    """The goal with its positive class as the target spells it. A metric of one class takes the rarer of two."""
    import pandas as pd

    from .._tables.names import listed

    check_metric(goal.metric, target.kind)
    if goal.positive is None:
        if goal.metric in METRICS_OF_A_CLASS and len(target.labels) == 2:
            return replace(goal, positive=min(reversed(target.labels), key=Counter(y).__getitem__))
        return goal
    if target.kind != "classification":
        raise ValueError(f"--positive names a class, and the task is {target.kind}. Leave it out, or change --task.")
    positive = target.read(pd.Series([goal.positive], dtype=object))[0]
    if positive not in target.labels:
        raise ValueError(f"--positive {goal.positive!r} is no class of {target.name!r}: use {listed(target.labels)}.")
    if goal.has_demand and len(target.labels) > 2:
        raise ValueError(
            f"{goal.demand} sets a threshold between two classes, and {target.name!r} has {len(target.labels)}. "
            f"Make a column that is {positive!r} or not, or favour the rare classes with --balanced."
        )
    return replace(goal, positive=positive)

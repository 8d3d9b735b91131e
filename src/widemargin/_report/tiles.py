"""The figures at the top of the page, the model's own metric first."""

from typing import NamedTuple

from .._prepare.goal import Goal
from .._prepare.scoring import Assessment, number, percent, positive_class
from .text import quoted


class Tile(NamedTuple):
    name: str
    figure: str
    note: str


def score_tiles(scores: Assessment, goal: Goal) -> list[Tile]:
    if scores["task"] == "one-class":
        share, flagged, rows = scores["share_flagged"], scores["flagged"], scores["rows"]
        return [
            Tile("Flagged as outliers", percent(share), f"{flagged:,} of {rows:,} rows"),
            Tile("Like the training rows", percent(1 - share), f"{rows - flagged:,} of {rows:,} rows"),
        ]
    tiles = _of_errors(scores) if scores["task"] == "regression" else _of_classes(scores)
    first = [] if goal.leads_with_recall else [tiles.pop(scores["metric"])]
    return [*first, *([] if goal.threshold is None else _of_threshold(scores)), *tiles.values()]


def _of_threshold(scores: Assessment) -> list[Tile]:
    line = positive_class(scores)
    return [
        Tile("Recall", percent(line["recall"]), f"of the {quoted(line['label'])} rows are found"),
        Tile("Precision", percent(line["precision"]), "of the rows that it flags are right"),
    ]


def _three_places(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def _of_errors(scores: Assessment) -> dict[str, Tile]:
    # An older assessment has its only metric under "score" alone.
    r2, guessing = scores.get("r2", scores["score"]), "{} if always guessing the average"
    return {
        "r2": Tile("R²", _three_places(r2), "1 is perfect; 0 is no better than guessing the average"),
        **{
            key: Tile(name, number(scores[key]), guessing.format(number(scores["baseline"][key])))
            for key, name in (("mae", "Average error (MAE)"), ("rmse", "Root mean square error"))
        },
    }


def _of_classes(scores: Assessment) -> dict[str, Tile]:
    metric, score, positive, baseline = scores["metric"], scores["score"], scores.get("positive"), scores["baseline"]
    right = "by weight" if scores.get("weighted_by") else f"{scores['correct']:,} of {scores['rows']:,} right"
    whose = "the mean of the classes" if positive is None else f"for {quoted(positive)}"
    own = {
        "f1": Tile("F1", "undefined" if score is None else percent(score), f"{whose}; blends precision and recall"),
        "roc-auc": Tile("ROC AUC", _three_places(score), f"{whose}; 1 is perfect, and guessing gives 0.5"),
        "average-precision": Tile("Average precision", _three_places(score), f"{whose}; 1 is perfect"),
    }
    return {
        **({metric: own[metric]} if metric in own else {}),
        "accuracy": Tile("Accuracy", percent(scores.get("accuracy", score)), right),
        "balanced-accuracy": Tile(
            "Balanced accuracy", percent(scores["balanced_accuracy"]), "with every class counting equally"
        ),
        "baseline": Tile(
            "Accuracy without a model", percent(baseline["score"]), f"always guessing {quoted(baseline['label'])}"
        ),
    }

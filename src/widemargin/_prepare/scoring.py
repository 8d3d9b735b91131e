"""How well a model predicts some rows: the score and its details, as JSON values and as text.

An assessment is stored with the model, so it holds counts and summaries, and no row's own values.
"""

from collections import Counter
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats
from .._core.text import printable, table
from .curves import curves_of
from .goal import METRICS_OF_A_CLASS, check_metric
from .target import OUTLIER

Assessment = dict[str, Any]

_BINS = 48
# The share of errors at each end that the histogram leaves out, so that one outlier does not set its scale.
_TAIL = 0.002
_Z_95 = 1.959964
_WIDEST_PRINTED_CONFUSION = 12
_NAMED = 10
_RANKING_METRICS = ("roc-auc", "average-precision")
METRIC_TITLES = {
    "accuracy": "Accuracy",
    "balanced-accuracy": "Balanced accuracy",
    "f1": "F1",
    "roc-auc": "ROC AUC",
    "average-precision": "Average precision",
    "r2": "R^2",
    "mae": "MAE",
    "rmse": "RMSE",
}


def assess(
    model: Any,
    frame: Any,
    y: Any = None,
    weights: Floats | None = None,
    metric: str | None = None,
    with_curves: bool = True,
) -> Assessment:
    """Score a prepared model's predictions against `y`, which is from `Target.read` and has no gaps.

    Always there: `task`, `rows`, `metric` (by default the model's own) and `score`. A one-class model needs no `y`,
    and its `metric` and `score` are None. So is any ratio that is undefined. `weights` count in every share and
    error, and not in counts of rows. A classifier's `curves` are its `positive` class's or, if it has none, each one's.
    """
    if not frame.shape[0]:
        raise ValueError("There are no rows to score.")
    task, metric, features = model.task, metric or model._goal.metric, model._features_of(frame)
    check_metric(metric, task)
    predictions = model._predictions_of(features)
    details: Assessment = {"task": task, "rows": len(predictions)}
    if weights is None:
        weights = np.ones(len(predictions))
    elif weights.any():
        details["weighted_by"], weights = model._goal.weight, weights / weights.max()
    else:
        raise ValueError(f"Every row to be scored has the weight 0 in {model._goal.weight!r}, so there is no score.")
    if task == "one-class":
        is_flagged = predictions == OUTLIER
        flagged = {"flagged": int(is_flagged.sum()), "share_flagged": float(np.average(is_flagged, weights=weights))}
        return details | {"metric": None, "score": None} | flagged
    if task == "regression":
        metric, found = metric or "r2", _regression(np.asarray(y, float), predictions.astype(float), weights)
        return details | {"metric": metric, "score": found[metric]} | found
    metric, y = metric or "accuracy", np.asarray(y, object)
    found = _classification(y, predictions, model.classes_.tolist(), weights)
    found["positive"] = model._goal.positive or _rarer_of_two((model.assessment or found)["classes"])
    if model._goal.positive is not None:
        found["threshold"] = model._goal.threshold
    if with_curves or metric in _RANKING_METRICS:
        found["curves"] = _curves(model, features, y, weights, found["positive"])
    return details | {"metric": metric, "score": _class_score(found, metric)} | found


def without_curves(assessment: Assessment) -> Assessment:
    return {name: value for name, value in assessment.items() if name != "curves"}


def _rarer_of_two(classes: list[dict[str, Any]]) -> str | None:
    return min(reversed(classes), key=lambda line: line["rows"])["label"] if len(classes) == 2 else None


def _curves(model: Any, features: Any, y: Array, weights: Floats, positive: str | None) -> list[dict[str, Any]]:
    scores = model._scores_of(features)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    chances = model._probabilities_of(features) if hasattr(model, "predict_proba") else None
    found = (
        curves_of(label, y == label, scores[:, k], None if chances is None else chances[:, k], weights)
        for k, label in enumerate(model.target.labels)
        if positive in (None, label)
    )
    return [curves for curves in found if curves is not None]


def _class_score(found: Assessment, metric: str) -> float | None:
    """F1 and the areas are the positive class's or, with none, the mean over the classes."""
    key = metric.replace("-", "_")
    if key in found:
        return found[key]
    lines = found["curves" if metric in _RANKING_METRICS else "classes"]
    values = [line[key] for line in lines if found["positive"] in (None, line["label"]) and line[key] is not None]
    return sum(values) / len(values) if values else None


def _classification(y: Array, predictions: Array, classes: list[Any], weights: Floats) -> Assessment:
    place, size = {label: k for k, label in enumerate(classes)}, len(classes)
    labels = y.tolist()
    actual = np.array([place.get(label, size) for label in labels])
    predicted = np.array([place[label] for label in predictions.tolist()])
    # A last line holds the rows whose label the model never saw.
    counts, sums = (
        np.bincount(actual * size + predicted, each, (size + 1) * size).reshape(size + 1, size)
        for each in (None, weights)
    )
    right, actual_sums, predicted_sums = np.diag(sums).tolist(), sums.sum(axis=1).tolist(), sums.sum(axis=0).tolist()
    per_class = [
        {
            "label": label,
            "rows": int(counts[k].sum()),
            "precision": _ratio(right[k], predicted_sums[k]),
            "recall": _ratio(right[k], actual_sums[k]),
            "f1": _ratio(2 * right[k], actual_sums[k] + predicted_sums[k]),
        }
        for k, label in enumerate(classes)
    ]
    unseen = Counter(label for label in labels if label not in place)
    recalls = [line["recall"] for line in per_class if line["recall"] is not None]
    recalls += [0.0] * len(set(y[(actual == size) & (weights > 0)]))
    commonest, total = int(np.argmax(actual_sums[:size])), sum(actual_sums)
    # Unequal weights tell as much as this many equal ones (Kish).
    effective = total**2 / float(np.square(weights).sum())
    return {
        "accuracy": sum(right) / total,
        "correct": int(np.trace(counts)),
        "interval": _wilson(sum(right) / total, effective),
        "balanced_accuracy": sum(recalls) / len(recalls),
        "baseline": {"label": classes[commonest], "score": actual_sums[commonest] / total},
        "classes": per_class,
        "confusion": counts[: size + bool(unseen)].tolist(),
        "unseen_labels": [{"label": label, "rows": count} for label, count in unseen.most_common()],
    }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _wilson(share: float, count: float) -> list[float]:
    """Wilson's 95% interval for a share, which stays sensible at 0% and 100%."""
    right = share * count
    centre, half_width = right + _Z_95**2 / 2, _Z_95 * (right * max(0, 1 - share) + _Z_95**2 / 4) ** 0.5
    low, high = ((centre + side * half_width) / (count + _Z_95**2) for side in (-1, 1))
    # At 0% and 100%, rounding would leave the share outside its own interval.
    return [max(0.0, min(low, share)), min(1.0, max(high, share))]


def _regression(y: Floats, predictions: Floats, weights: Floats) -> Assessment:
    def mean(values: Floats) -> float:
        return float(np.average(values, weights=weights))

    errors, deviations, factors = y - predictions, y - mean(y), np.sqrt(weights / weights.mean())
    sizes, rmse, spread = np.abs(errors), _root_mean_square(factors * errors), _root_mean_square(factors * deviations)
    half_width = float(np.quantile(sizes, 1 - 2 * _TAIL, method="higher")) or 1.0
    counts, edges = np.histogram(errors, _BINS, (-half_width, half_width))
    both = np.histogram_bin_edges(np.concatenate([y, predictions]), _BINS)
    grid = np.histogram2d(predictions, y, (both, both))[0].astype(int)
    return {
        "r2": 1 - (rmse / spread) ** 2 if np.ptp(y[weights > 0]) else None,
        "mae": mean(sizes),
        "rmse": rmse,
        "median_error": _quantile(sizes, weights, 0.5),
        "error_90": _quantile(sizes, weights, 0.9),
        "mean_residual": mean(errors),
        "baseline": {"mean": mean(y), "mae": mean(np.abs(deviations)), "rmse": spread},
        "residuals": {"low": float(edges[0]), "high": float(edges[-1]), "counts": counts.tolist()},
        # Each cell is [predicted bin, actual bin, rows].
        "density": {
            "low": float(both[0]),
            "high": float(both[-1]),
            "bins": _BINS,
            "cells": np.column_stack([np.argwhere(grid), grid[grid > 0]]).tolist(),
        },
    }


def _quantile(values: Floats, weights: Floats, share: float) -> float:
    if not np.ptp(weights):
        return float(np.quantile(values, share))
    order = np.argsort(values)
    return float(values[order][weights[order].cumsum().searchsorted(share * weights.sum())])


def _root_mean_square(values: Floats) -> float:
    return float(np.hypot.reduce(values, initial=0.0)) / len(values) ** 0.5


def number(value: float | None, digits: int = 4) -> str:
    """A figure as a spreadsheet would show it: thousands grouped, and an exponent only at the extremes."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:,.{digits}g}"


def percent(share: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if share is None:
        return "-"
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def headline(assessment: Assessment, rows: str = "rows", leads_with_recall: bool = False) -> str:
    """The score in one line. `rows` says which they are: "held-out rows", say."""
    where = f"{assessment['rows']:,} {rows.replace('rows', 'row', 1) if assessment['rows'] == 1 else rows}"
    if column := assessment.get("weighted_by"):
        where += f", weighted by '{printable(column)}'"
    if assessment["task"] == "one-class":
        return f"Flagged as outliers: {percent(assessment['share_flagged'])} ({assessment['flagged']:,} of {where})"
    if leads_with_recall:
        line = positive_class(assessment)
        shares = f"Recall {percent(line['recall'])} and precision {percent(line['precision'])}"
        return f"{shares} for '{printable(line['label'])}' on {where}"
    if assessment["metric"] == "accuracy" and not column:
        return f"Accuracy {percent(assessment['score'])} ({assessment['correct']:,} of {where})"
    return f"{metric_title(assessment)} {score_text(assessment)} on {where}"


def metric_title(assessment: Assessment) -> str:
    """The metric, and the class that it is of, safe to print."""
    title, positive = METRIC_TITLES[assessment["metric"]], assessment.get("positive")
    if assessment["metric"] not in METRICS_OF_A_CLASS:
        return title
    return f"{title} (mean of the classes)" if positive is None else f"{title} for '{printable(positive)}'"


def score_text(assessment: Assessment) -> str:
    metric, score = assessment["metric"], assessment["score"]
    if score is None:
        return f"undefined ({'the target does not vary' if metric == 'r2' else 'the rows lack a class'})"
    if metric in ("r2", *_RANKING_METRICS):
        return f"{score:.4f}"
    return number(score) if metric in ("mae", "rmse") else percent(score)


def describe(assessment: Assessment, rows: str = "rows", leads_with_recall: bool = False) -> str:
    """The headline and the details, safe to print."""
    lines = [headline(assessment, rows, leads_with_recall)]
    if assessment["task"] == "classification":
        lines += _about_classes(assessment, leads_with_recall)
    elif assessment["task"] == "regression":
        lines += _about_errors(assessment)
    return "\n".join(lines)


def _about_errors(assessment: Assessment) -> list[str]:
    baseline = assessment["baseline"]
    lines = [
        ("", "model", "always the mean"),
        ("mean absolute error (MAE)", number(assessment["mae"]), number(baseline["mae"])),
        ("root mean square error (RMSE)", number(assessment["rmse"]), number(baseline["rmse"])),
        ("half of the errors are within", number(assessment["median_error"]), ""),
        ("nine in ten are within", number(assessment["error_90"]), ""),
    ]
    return [table(lines)]


def _about_classes(assessment: Assessment, leads_with_recall: bool) -> list[str]:
    baseline, (low, high), classes = assessment["baseline"], assessment["interval"], assessment["classes"]
    per_class = [
        (line["label"], f"{line['rows']:,}", *(percent(line[name]) for name in ("precision", "recall", "f1")))
        for line in classes
    ]
    is_accuracy_told = assessment["metric"] == "accuracy" and not leads_with_recall
    lead = "" if is_accuracy_told else f"accuracy {percent(assessment['accuracy'])}, "
    lines = [
        f"  {lead}95% interval {percent(low)} to {percent(high)}; balanced accuracy "
        f"{percent(assessment['balanced_accuracy'])}; always guessing {printable(baseline['label'])} would give "
        f"{percent(baseline['score'])}",
        *([f"  {_about_positive(assessment)}"] if "threshold" in assessment and not leads_with_recall else []),
        *([f"  {about_unseen(assessment)}"] if assessment["unseen_labels"] else []),
        "",
        table([("class", "rows", "precision", "recall", "F1"), *per_class]),
    ]
    names = confusion_names(assessment)
    if len(classes) <= _WIDEST_PRINTED_CONFUSION:
        grid = [(name, *counts) for name, counts in zip(names, assessment["confusion"], strict=True)]
        return [*lines, "", table([("actual \\ predicted", *names[: len(classes)]), *grid])]
    mistakes = commonest_mistakes(assessment, _NAMED)
    return [*lines, "", table([("commonest mistakes: actual", "predicted", "rows"), *mistakes])] if mistakes else lines


def positive_class(assessment: Assessment) -> dict[str, Any]:
    """The figures of the class that `--positive` named."""
    return next(line for line in assessment["classes"] if line["label"] == assessment["positive"])


def _about_positive(assessment: Assessment) -> str:
    line = positive_class(assessment)
    return (
        f"It finds {percent(line['recall'])} of the {line['rows']:,} '{printable(line['label'])}' rows (recall), "
        f"at a precision of {percent(line['precision'])}."
    )


def confusion_names(assessment: Assessment) -> list[str]:
    """The name of each line of the confusion table."""
    return [str(line["label"]) for line in assessment["classes"]] + ["(never seen)"] * bool(assessment["unseen_labels"])


def commonest_mistakes(assessment: Assessment, count: int) -> list[tuple[str, str, int]]:
    """The actual class, the predicted one, and how many rows."""
    names, wrong = confusion_names(assessment), np.array(assessment["confusion"])
    np.fill_diagonal(wrong[: wrong.shape[1]], 0)
    order = np.argsort(-wrong, axis=None, kind="stable")[: min(count, np.count_nonzero(wrong))]
    places = zip(*np.unravel_index(order, wrong.shape), strict=True)
    return [(names[actual], names[predicted], int(wrong[actual, predicted])) for actual, predicted in places]


def about_unseen(assessment: Assessment) -> str:
    unseen = assessment["unseen_labels"]
    named = [f"'{printable(line['label'])}' ({line['rows']:,})" for line in unseen[:_NAMED]]
    more = f" and {len(unseen) - _NAMED:,} more" if len(unseen) > _NAMED else ""
    return f"Counted as wrong, since the model never saw their labels: {', '.join(named)}{more}."

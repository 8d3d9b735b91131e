"""How well a model predicts some rows: the score and its details, as JSON values and as text.

An assessment is stored with the model, so it holds counts and summaries, and no row's own values.
"""

from collections import Counter
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats
from .._core.text import printable, table
from .target import OUTLIER

Assessment = dict[str, Any]

_BINS = 48
# The share of errors at each end that the histogram leaves out, so that one outlier does not set its scale.
_TAIL = 0.002
_Z_95 = 1.959964
_WIDEST_PRINTED_CONFUSION = 12
_NAMED = 10


def assess(model: Any, frame: Any, y: Any = None) -> Assessment:
    """Score a prepared model's predictions against `y`, which is from `Target.read` and has no gaps.

    Always there: `task`, `rows`, `metric` ("accuracy" or "r2") and `score`. A one-class model needs no `y`,
    and its `metric` and `score` are None. So is any ratio that is undefined.
    """
    if not frame.shape[0]:
        raise ValueError("There are no rows to score.")
    task, predictions = model.task, model._predictions_of(model._features_of(frame))
    if task == "regression":
        details = _regression(np.asarray(y, float), predictions.astype(float))
    elif task == "one-class":
        flagged = int(np.count_nonzero(predictions == OUTLIER))
        details = {"metric": None, "score": None, "flagged": flagged, "share_flagged": flagged / len(predictions)}
    else:
        details = _classification(np.asarray(y, object), predictions, model.classes_.tolist())
    return {"task": task, "rows": len(predictions), **details}


def _classification(y: Array, predictions: Array, classes: list[Any]) -> Assessment:
    place, size = {label: k for k, label in enumerate(classes)}, len(classes)
    labels = y.tolist()
    actual = np.array([place.get(label, size) for label in labels])
    predicted = np.array([place[label] for label in predictions.tolist()])
    # A last line holds the rows whose label the model never saw.
    counts = np.bincount(actual * size + predicted, minlength=(size + 1) * size).reshape(size + 1, size)
    right, actual_counts, predicted_counts = (
        np.diag(counts).tolist(),
        counts.sum(axis=1).tolist(),
        counts.sum(axis=0).tolist(),
    )
    per_class = [
        {
            "label": label,
            "rows": actual_counts[k],
            "precision": _ratio(right[k], predicted_counts[k]),
            "recall": _ratio(right[k], actual_counts[k]),
            "f1": _ratio(2 * right[k], actual_counts[k] + predicted_counts[k]),
        }
        for k, label in enumerate(classes)
    ]
    unseen = Counter(label for label in labels if label not in place)
    recalls = [line["recall"] for line in per_class if line["rows"]] + [0.0] * len(unseen)
    commonest = int(np.argmax(actual_counts[:size]))
    return {
        "metric": "accuracy",
        "score": sum(right) / len(y),
        "correct": sum(right),
        "interval": _wilson(sum(right), len(y)),
        "balanced_accuracy": sum(recalls) / len(recalls),
        "baseline": {"label": classes[commonest], "score": actual_counts[commonest] / len(y)},
        "classes": per_class,
        "confusion": counts[: size + bool(unseen)].tolist(),
        "unseen_labels": [{"label": label, "rows": count} for label, count in unseen.most_common()],
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _wilson(right: int, count: int) -> list[float]:
    """Wilson's 95% interval for a share, which stays sensible at 0% and 100%."""
    centre, half_width = right + _Z_95**2 / 2, _Z_95 * (right * (count - right) / count + _Z_95**2 / 4) ** 0.5
    return [min(1.0, max(0.0, (centre + side * half_width) / (count + _Z_95**2))) for side in (-1, 1)]


def _regression(y: Floats, predictions: Floats) -> Assessment:
    errors, deviations = y - predictions, y - y.mean()
    sizes, rmse, spread = np.abs(errors), _root_mean_square(errors), _root_mean_square(deviations)
    half_width = float(np.quantile(sizes, 1 - 2 * _TAIL, method="higher")) or 1.0
    counts, edges = np.histogram(errors, _BINS, (-half_width, half_width))
    both = np.histogram_bin_edges(np.concatenate([y, predictions]), _BINS)
    grid = np.histogram2d(predictions, y, (both, both))[0].astype(int)
    return {
        "metric": "r2",
        "score": 1 - (rmse / spread) ** 2 if np.ptp(y) else None,
        "mae": float(sizes.mean()),
        "rmse": rmse,
        "median_error": float(np.median(sizes)),
        "error_90": float(np.quantile(sizes, 0.9)),
        "mean_residual": float(errors.mean()),
        "baseline": {"mean": float(y.mean()), "mae": float(np.abs(deviations).mean()), "rmse": spread},
        "residuals": {"low": float(edges[0]), "high": float(edges[-1]), "counts": counts.tolist()},
        # Each cell is [predicted bin, actual bin, rows].
        "density": {
            "low": float(both[0]),
            "high": float(both[-1]),
            "bins": _BINS,
            "cells": np.column_stack([np.argwhere(grid), grid[grid > 0]]).tolist(),
        },
    }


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


def headline(assessment: Assessment, rows: str = "rows") -> str:
    """The score in one line. `rows` says which they are: "held-out rows", say."""
    where = f"{assessment['rows']:,} {rows.replace('rows', 'row', 1) if assessment['rows'] == 1 else rows}"
    if assessment["task"] == "one-class":
        return f"Flagged as outliers: {percent(assessment['share_flagged'])} ({assessment['flagged']:,} of {where})"
    if assessment["task"] == "regression":
        score = assessment["score"]
        return f"R^2 {'undefined (the target does not vary)' if score is None else f'{score:.4f}'} on {where}"
    return f"Accuracy {percent(assessment['score'])} ({assessment['correct']:,} of {where})"


def describe(assessment: Assessment, rows: str = "rows") -> str:
    """The headline and the details, safe to print."""
    details = {"classification": _about_classes, "regression": _about_errors}.get(assessment["task"])
    return "\n".join([headline(assessment, rows), *(details(assessment) if details else [])])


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


def _about_classes(assessment: Assessment) -> list[str]:
    baseline, (low, high), classes = assessment["baseline"], assessment["interval"], assessment["classes"]
    per_class = [
        (line["label"], f"{line['rows']:,}", *(percent(line[name]) for name in ("precision", "recall", "f1")))
        for line in classes
    ]
    lines = [
        f"  95% interval {percent(low)} to {percent(high)}; balanced accuracy "
        f"{percent(assessment['balanced_accuracy'])}; always guessing {printable(baseline['label'])} would give "
        f"{percent(baseline['score'])}",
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

"""The ROC, precision-recall and calibration figures, from the points that an assessment holds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._prepare.scoring import Assessment, percent
from .figures import Dot, Figure, Line, axes

# The style sheet has a colour and a dash for each.
_MOST_CLASSES = 6
_HEIGHT = 340
# A band of probability with fewer rows is mostly noise, so the calibration line passes it by.
_FEWEST_JOINED_ROWS = 20


@dataclass(frozen=True)
class CurveFigures:
    """`classes` holds the curves that are drawn, of `count`. `point` is where a model of two classes works."""

    classes: list[dict[str, Any]]
    count: int
    point: dict[str, Any] | None
    roc: Figure
    precision_recall: Figure
    calibration: Figure | None


def curve_figures(assessment: Assessment) -> CurveFigures | None:
    """Of many classes, those with the lowest average precision are drawn."""
    if not (classes := assessment.get("curves")):
        return None
    count = len(classes)
    if count > _MOST_CLASSES:
        classes = sorted(classes, key=lambda curves: curves["average_precision"])[:_MOST_CLASSES]
    # Among more classes, a row goes to the best of them, which is no threshold on one class's score.
    point = _operating_point(assessment, classes[0]) if len(assessment["classes"]) == 2 else None
    has_chances = classes[0]["calibration"] is not None
    return CurveFigures(
        classes,
        count,
        point,
        _roc(classes, point),
        _precision_recall(classes, point),
        _calibration(classes) if has_chances else None,
    )


def _operating_point(assessment: Assessment, curves: dict[str, Any]) -> dict[str, Any]:
    own, other = sorted(assessment["classes"], key=lambda line: line["label"] != curves["label"])
    recall, precision, share = own["recall"], own["precision"], curves["share"]
    if precision:  # This way counts the rows of a label that the model never saw, as the curve does.
        false_rate = recall * share * (1 / precision - 1) / (1 - share)
    else:
        false_rate = 0.0 if other["recall"] is None else 1 - other["recall"]
    return {"recall": recall, "precision": precision, "false_positive_rate": false_rate}


def _roc(classes: list[dict[str, Any]], point: dict[str, Any] | None) -> Figure:
    lines = [_line([0, *curves["false_positive_rate"]], [0, *curves["recall"]]) for curves in classes]
    figure = _square("Other rows flagged (false positive rate)", "Found (recall)", lines, (0, 1))
    return replace(figure, dots=[_threshold(point["false_positive_rate"], point["recall"])]) if point else figure


def _precision_recall(classes: list[dict[str, Any]], point: dict[str, Any] | None) -> Figure:
    lines = [_steps(np.array(curves["recall"]), np.array(curves["precision"])) for curves in classes]
    chance = (classes[0]["share"],) * 2 if len(classes) == 1 else None
    figure = _square("Found (recall)", "Right when flagged (precision)", lines, chance)
    if point is None or point["precision"] is None:
        return figure
    return replace(figure, dots=[_threshold(point["recall"], point["precision"])])


def _steps(recall: Any, precision: Any) -> Line:
    """As average precision counts it: a slope between two points would promise what no threshold gives."""
    rises = np.diff(recall, prepend=0) > 0
    return _line([0, *np.repeat(recall[rises], 2)[:-1]], np.repeat(precision[rises], 2))


def _calibration(classes: list[dict[str, Any]]) -> Figure:
    bins = [curves["calibration"] for curves in classes]
    fullest = max(max(each["rows"]) for each in bins)
    dots = [
        Dot(
            *_at(predicted, observed),
            2.5 + 4.5 * (rows / fullest) ** 0.5,
            f"Given about {percent(predicted)}, and true of {percent(observed)}. Rows: {rows:,}",
            f"series-{place}" + " few" * (rows < _FEWEST_JOINED_ROWS),
        )
        for place, each in enumerate(bins)
        for predicted, observed, rows in zip(each["predicted"], each["observed"], each["rows"], strict=True)
    ]
    lines = [
        _line(*np.array([each["predicted"], each["observed"]])[:, np.array(each["rows"]) >= _FEWEST_JOINED_ROWS])
        for each in bins
    ]
    return replace(_square("Probability given", "Share that really are", lines, (0, 1)), dots=dots)


def _square(x_label: str, y_label: str, lines: list[Line], guide: tuple[float, float] | None) -> Figure:
    """Both axes run from 0 to 100%. `guide` holds a straight line's heights at the two sides."""
    ticks = [(_at(share, share), f"{share:.0%}") for share in np.linspace(0, 1, 6).tolist()]
    across, up = ([(place[axis], text) for place, text in ticks] for axis in (0, 1))
    ends = None if guide is None else (*_at(0, guide[0]), *_at(1, guide[1]))
    return Figure(_HEIGHT, x_label, y_label, across, up, guide=ends, lines=lines)


def _threshold(across: float, up: float) -> Dot:
    return Dot(*_at(across, up), 6, f"The model's threshold: {percent(across)} across, {percent(up)} up", "threshold")


def _line(across: Any, up: Any) -> Line:
    return [_at(x, y) for x, y in zip(across, up, strict=True)]


def _at(across: float, up: float) -> tuple[float, float]:
    x, y = axes(_HEIGHT, (0, 1.01), (0, 1.01))
    return round(float(x.at(across)), 1), round(float(y.at(up)), 1)

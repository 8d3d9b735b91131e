"""Where the marks of each figure go. The template draws them, so it alone escapes text and chooses colours."""

import math
from dataclasses import dataclass, field
from typing import Any

from .._prepare.scoring import Assessment, number, percent

# In the units of the view box, which are about a pixel each on a phone.
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 380, 58, 14, 10, 44
_MOST_TICKS = 5
_NARROWEST_NUMBERED_CELL = 25
# A search's scores are shaded over this share of their range, so that the worst ones do not hide the differences.
_SHADED_SHARE = 0.75


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float
    shade: float
    hint: str
    text: str = ""
    is_chosen: bool = False


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    radius: float
    hint: str
    style: str  # a class of the style sheet


Line = list[tuple[float, float]]


@dataclass(frozen=True)
class Figure:
    height: int
    x_label: str
    y_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    boxes: list[Box] = field(default_factory=list)
    guide: tuple[float, float, float, float] | None = None
    has_grid: bool = True
    lines: list[Line] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: float
    end: float

    def at(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self, least_step: float = 0.0) -> list[tuple[float, str]]:
        least = max((self.high - self.low) / _MOST_TICKS, least_step)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= least)
        values = [k * step for k in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        unit, suffix = next((pair for pair in ((1e9, "bn"), (1e6, "M"), (1e3, "k")) if step >= pair[0] / 2), (1, ""))
        return [(self.at(value), f"{value / unit:,.8g}{suffix}" if value else "0") for value in values]


def axes(height: int, across: tuple[float, float], up: tuple[float, float]) -> tuple[_Axis, _Axis]:
    return _Axis(*across, LEFT, WIDTH - RIGHT), _Axis(*up, height - BOTTOM, TOP)


def actual_against_predicted(assessment: Assessment, height: int = 330) -> Figure:
    low, high, bins, cells = (assessment["density"][name] for name in ("low", "high", "bins", "cells"))
    (x, y), step = axes(height, (low, high), (low, high)), (high - low) / bins
    width, tall, fullest = (x.end - x.start) / bins, (y.start - y.end) / bins, max(rows for *_, rows in cells)
    boxes = [
        Box(
            x.start + across * width,
            y.start - (up + 1) * tall,
            width,
            tall,
            0.3 + 0.7 * math.sqrt(rows / fullest),
            f"Predicted about {number(low + (across + 0.5) * step)}, actually about "
            f"{number(low + (up + 0.5) * step)}: {rows:,}",
        )
        for across, up, rows in cells
    ]
    return Figure(height, "Predicted", "Actual", x.ticks(), y.ticks(), boxes, (x.start, y.start, x.end, y.end))


def residuals(assessment: Assessment, height: int = 330) -> Figure:
    low, high, counts = (assessment["residuals"][name] for name in ("low", "high", "counts"))
    if assessment["rows"] < 10 * len(counts):  # fewer, wider bars for few rows
        counts = [sum(counts[k : k + 3]) for k in range(0, len(counts), 3)]
    (x, y), step = axes(height, (low, high), (0, 1.05 * max(counts))), (high - low) / len(counts)
    width = (x.end - x.start) / len(counts)
    boxes = [
        Box(
            x.start + k * width + 0.4,
            y.at(rows),
            width - 0.8,
            y.start - y.at(rows),
            0.85,
            f"{number(low + k * step)} to {number(low + (k + 1) * step)}: {rows:,}",
        )
        for k, rows in enumerate(counts)
        if rows
    ]
    guide = (x.at(0), y.start, x.at(0), y.end)
    return Figure(height, "Actual minus predicted", "Rows", x.ticks(), y.ticks(least_step=1), boxes, guide)


def tuning_metric(name: str) -> str:
    """The title of a search's scoring, which is named as in scikit-learn."""
    titles = {"r2": "R²", "f1": "F1", "roc_auc": "ROC AUC"}
    return titles.get(name) or name.removeprefix("neg_").replace("_", " ").capitalize()


def tuning_score(name: str, score: float | None) -> str:
    """A search maximises the negative of an error, and the page shows the error."""
    if name.endswith("accuracy"):
        return percent(score)
    return number(-score if score and name.startswith("neg_") else score)


def _brief_score(name: str, score: float) -> str:
    if name.startswith("neg_"):
        return f"{-score / 1000:.3g}k" if 1e4 <= -score < 1e6 else number(-score, 3)
    return f"{100 * score:.1f}" if name.endswith("accuracy") else f"{score:.3f}"


def tuning_map(tuning: dict[str, Any]) -> Figure:
    """The first parameter of `best` goes across, and any second one up. A point that failed has no score."""
    best, points, metric = tuning["best"], tuning["points"], tuning["metric"]
    across, up = [*best, ""][:2]
    columns, lines = (sorted({point.get(name, 0.0) for point in points}) for name in (across, up))
    height = TOP + BOTTOM + min(28 * len(lines), 360)
    x, y = axes(height, (-0.5, len(columns) - 0.5), (-0.5, len(lines) - 0.5))
    width, tall = (x.end - x.start) / len(columns), (y.start - y.end) / len(lines)
    scores = sorted(point["score"] for point in points if point["score"] is not None) or [0.0]
    floor, has_room = scores[int((1 - _SHADED_SHARE) * len(scores))], width >= _NARROWEST_NUMBERED_CELL and tall >= 14
    boxes = []
    for point in points:
        score, settings = point["score"], ", ".join(f"{name} {number(point[name], 3)}" for name in best)
        closeness = 0 if score is None or score < floor else 1 - (scores[-1] - score) / (scores[-1] - floor or 1.0)
        brief = "" if score is None else _brief_score(metric, score)
        boxes.append(
            Box(
                x.at(columns.index(point[across]) - 0.5) + 0.5,
                y.at(lines.index(point.get(up, 0.0)) + 0.5) + 0.5,
                width - 1,
                tall - 1,
                0.05 + 0.55 * closeness**2,
                f"{settings}: {tuning_score(metric, score)}",
                brief if has_room and len(brief) <= 6 else "",
                all(point[name] == value for name, value in best.items()),
            )
        )
    boxes.sort(key=lambda box: box.is_chosen)  # its outline is drawn last
    y_ticks = _grid_ticks(y, lines, 14) if up else []
    return Figure(height, across, up, _grid_ticks(x, columns, 34), y_ticks, boxes, has_grid=False)


def _grid_ticks(axis: _Axis, values: list[float], room: float) -> list[tuple[float, str]]:
    every = math.ceil(room * len(values) / abs(axis.end - axis.start))
    return [(axis.at(k), _short(values[k])) for k in range(0, len(values), every)]


def _short(value: float) -> str:
    return f"{value:.0f}" if 10 <= value < 1e5 else f"{value:.2g}".replace("e-0", "e-").replace("e+0", "e")

"""The columns' parts of a score: a waterfall for one row, and a swarm of points for many."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from scipy.stats import rankdata

from .._core.arrays import Array, Floats
from .._inspection.explanation import Explanation, largest_first
from ._explanation import direction, side_colours, signed
from ._style import BLUE, GREY, INK, VERMILION, axes, check_count, counted, literal

_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#B9A7C9", VERMILION])
_LONGEST_CELL = 20
_SWARM_BINS = 80
_MOST_VECTOR_POINTS = 5000


def waterfall(explanation: Explanation, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """Draw the steps from the base score to one row's score, a column at a time, the largest first.

    Parameters
    ----------
    explanation : Explanation
        One item of what ``explain(model, X, background=rows)`` returns. A linear model needs no background, and
        then starts from its intercept.
    top : int, default=10
        How many columns get a step of their own.
    ax : Axes, default=None

    Returns
    -------
    ax : Axes
    """
    if not isinstance(explanation, Explanation):
        raise TypeError(
            "explanation must be one explanation, such as explain(model, X, background=rows)[0]; "
            f"got {type(explanation).__name__}."
        )
    check_count("top", top)
    (names, parts), (start_name, start) = explanation._all_features(), explanation._start
    order, cells = largest_first(parts), explanation._column_cells
    shown, others = order[:top], order[top:]
    labels = [literal(names[column]) + ("" if cells is None else f" = {_cell(cells[column])}") for column in shown]
    steps, (up, down) = parts[shown].tolist(), side_colours(explanation)
    colours = [up if step > 0 else down for step in steps]
    if len(others):
        labels.append(counted(len(others), "other column"))
        steps.append(parts[others].sum())
        colours.append(GREY)
    levels, places = start + np.cumsum([0.0, *steps]), np.arange(len(steps) + 2)

    ax = axes(ax, height=min(1.3 + 0.3 * len(places), 40.0))
    ax.barh(places[1:-1], steps, 0.7, levels[:-1], color=colours)
    ax.vlines(levels, places[:-1], places[1:], color=GREY, linewidth=0.8, zorder=0)
    ax.plot([start, explanation.score], places[[0, -1]], "D", color=INK, markersize=5)
    ends = [start, *np.maximum(levels[:-1], levels[1:]), explanation.score]
    texts = [_level(start), *map(signed, steps), _level(explanation.score)]
    for place, end, text in zip(places, ends, texts, strict=True):
        ax.annotate(text, (end, place), (6, 0), textcoords="offset points", size="small", va="center")
    span = np.ptp(levels) or abs(start) or 1.0
    ax.set_yticks(places, [start_name, *labels, "prediction" if explanation._task == "regression" else "score"])
    ax.locator_params(axis="x", nbins=4)
    ax.set(xlim=(levels.min() - 0.06 * span, levels.max() + 0.4 * span), ylim=(places[-1] + 0.6, -0.6))
    ax.set(xlabel=direction(explanation, "{}"), title=f"Predicted: {literal(explanation._outcome)}")
    return ax


def summary(explanations: Iterable[Explanation], *, top: int = 10, ax: Axes | None = None) -> Axes:
    """Draw each row's value in each column as a point, coloured by how high the row's cell is among these rows.

    Parameters
    ----------
    explanations : sequence of Explanation
        What ``explain(model, X, background=rows)`` returns. If they explain different decisions, each row's values
        are signed toward its predicted class.
    top : int, default=10
        How many columns to draw: those with the largest mean absolute value.
    ax : Axes, default=None

    Returns
    -------
    ax : Axes
    """
    every: list[Any] = list(explanations) if isinstance(explanations, Iterable) else []
    if not every or not all(isinstance(one, Explanation) for one in every):
        raise TypeError("explanations must be what explain(model, X, background=rows) returns, for one row or more.")
    check_count("top", top)
    names = every[0]._all_features()[0]
    if not all(one.feature_names is names or np.array_equal(one.feature_names, names) for one in every):
        raise ValueError("The explanations have different columns. Draw one model's at a time, all with a background.")
    sizes = sum(np.abs(one.feature_contributions) for one in every)
    shown = np.argsort(-sizes, kind="stable")[:top]
    is_mixed = len({one.classes for one in every}) > 1
    signs = [-1 if is_mixed and one.classes and one.prediction == one.classes[1] else 1 for one in every]
    values = np.array([sign * one.feature_contributions[shown] for one, sign in zip(every, signs, strict=True)])
    cells = np.full(values.shape, None)
    for line, one in zip(cells, every, strict=True):
        if (own := one._column_cells) is not None:
            line[:] = own[shown]

    ax = axes(ax, height=min(1.5 + 0.36 * len(shown), 40.0))
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    bins = np.rint(values * (_SWARM_BINS / (np.ptp(values) or 1.0)))
    ranks = np.array([_ranks(column) for column in cells.T])
    for place, own_ranks in enumerate(ranks):
        colours = _LOW_TO_HIGH.with_extremes(bad=GREY)(own_ranks)
        heights = place + _swarm(bins[:, place])
        ax.scatter(values[:, place], heights, 10, colours, linewidths=0, rasterized=values.size > _MOST_VECTOR_POINTS)
    if not np.isnan(ranks).all():
        bar = ax.figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=ax, aspect=40)
        bar.set_ticks([0, 1], labels=["low", "high"])
        bar.set_label("the column's value", labelpad=-12)
    ax.set_yticks(range(len(shown)), [literal(name) for name in names[shown]])
    ax.locator_params(axis="x", nbins=5)
    label = "part of the score for the predicted class" if is_mixed else direction(every[0])
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlabel=label, title=f"What moved {counted(len(every), 'prediction')}")
    return ax


def _level(value: float) -> str:
    return (f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.5g}").replace("-", "\N{MINUS SIGN}")


def _cell(value: Any) -> str:
    if value is None or str(value) in ("nan", "NaT", "<NA>"):
        return "(missing)"
    if isinstance(value, float | np.floating):
        return f"{value:.{6 if abs(float(value)) < 1e6 else 12}g}".replace("-", "\N{MINUS SIGN}")
    text = str(value)
    return literal(text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…").strip()


def _ranks(cells: Array) -> Floats:
    """From 0 to 1. Categories, text and gaps have none."""
    numbers = np.array([cell if isinstance(cell, Real | np.bool_) else np.nan for cell in cells], np.float64)
    if np.isnan(numbers).all():
        return numbers
    ranks = rankdata(numbers, nan_policy="omit")
    span = np.nanmax(ranks) - np.nanmin(ranks)
    return (ranks - np.nanmin(ranks)) / span if span else 0 * ranks + 0.5


def _swarm(bins: Floats) -> Floats:
    """Offsets that stack the points of one bin alternately above and below their line."""
    order = np.argsort(bins, kind="stable")
    depths = np.empty(len(bins))
    depths[order] = np.arange(len(bins)) - bins[order].searchsorted(bins[order])
    offsets = np.ceil(depths / 2) * (-1) ** depths
    return offsets * min(0.08, 0.4 / max(1.0, np.abs(offsets).max()))

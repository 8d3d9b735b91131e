"""The look that all figures share. Colour never carries a meaning alone: a shape or a position repeats it."""

from numbers import Integral
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from .._core.text import printable

# Okabe and Ito's palette. The number of shapes is coprime to its length, so 77 series all differ.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#F0E442")
_SHAPES = "o^DvPX<>p*h"
BLUE, ORANGE, VERMILION, GREY, INK = _COLOURS[0], _COLOURS[1], _COLOURS[4], "#999999", "#222222"

_LONGEST_LABEL = 40
_MOST_MARKERS = 30
_MOST_LEGEND_ENTRIES = 24


def colour(series: int) -> str:
    return _COLOURS[series % len(_COLOURS)]


def shape(series: int) -> str:
    return _SHAPES[series % len(_SHAPES)]


def marker_step(points: int) -> int:
    return -(-points // _MOST_MARKERS)


def literal(value: object) -> str:
    """A user's text as a label. Matplotlib would read $...$ as mathematics, and hide a label that starts with _."""
    text = printable(value)
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL // 2]}…{text[1 - _LONGEST_LABEL // 2 :]}"
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def check_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number, 1 or more; got {value!r}.")


def axes(ax: Axes | None, height: float = 4.4) -> Axes:
    if ax is None:
        return plt.subplots(figsize=(6.0, height), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, or None for a new figure; got {type(ax).__name__}.")
    return ax


def whole_ticks() -> MaxNLocator:
    return MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def add_legend(ax: Axes) -> None:
    """Below the axes if the figure lays itself out, and so will make room. Otherwise inside them."""
    handles, labels = ax.get_legend_handles_labels()
    if not 0 < len(handles) <= _MOST_LEGEND_ENTRIES:
        return
    place: dict[str, Any] = {}
    if ax.figure.get_layout_engine() is not None:
        inches = ax.get_position(original=True).width * ax.figure.bbox.width / ax.figure.dpi
        # A column is as wide as its longest label, which lies between the mean and the longest of all.
        letters = (max(map(len, labels)) + sum(map(len, labels)) / len(labels)) / 2
        below_label = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below_label, "frameon": False}
        place["ncols"] = max(1, int(1.1 * inches / (0.45 + 0.06 * letters)))
    # The key stays legible even when many rows have made the markers small.
    for key in ax.legend(fontsize="small", columnspacing=1.2, handletextpad=0.5, **place).legend_handles:
        if isinstance(key, PathCollection):
            key.set(sizes=[55], linewidth=max(0.8, key.get_linewidth()[0]))

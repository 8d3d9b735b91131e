"""One score's contributions, as bars."""

import numpy as np
from matplotlib.axes import Axes

from .._inspection.explanation import Explanation
from ._style import BLUE, GREY, INK, ORANGE, axes, check_count, literal

Bar = tuple[str, float]


def explanation(e: Explanation, *, features: bool = False, top: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw one explanation as bars that add up to its score, which is the last bar.

    Parameters
    ----------
    e : Explanation
        One item of what `widemargin.explain` returns.
    features : bool, default=False
        Whether to draw the features' parts of the score, instead of the training rows' parts. They need a linear
        model or a background. A model with the L1 penalty has only those.
    top : int, default=None
        How many parts get a bar of their own. By default, all the rows that ``e`` lists, or ten features.
    ax : Axes, default=None

    Returns
    -------
    ax : Axes
    """
    if not isinstance(e, Explanation):
        raise TypeError(f"e must be one explanation, such as explain(model, X)[0]; got {type(e).__name__}.")
    if top is not None:
        check_count("top", top)
    if features or not e._has_rows:
        (parts, rest), start = _feature_bars(e, top or 10), e._start
    else:
        (parts, rest), start = _row_bars(e, top), ("intercept", e.intercept)
    extras = [rest, start] if rest[1] else [start]
    names, values = zip(*parts, *extras, ("score", e.score), strict=True)
    up, down = side_colours(e)
    colours = [*(up if value > 0 else down for _, value in parts), *[GREY] * len(extras), INK]
    places = np.append(np.arange(len(names) - 1), len(names) - 0.5)

    ax = axes(ax, height=min(1.3 + 0.28 * len(names), 40.0))
    ax.barh(places, values, color=colours)
    # Each figure stands across the axis from its bar, where its line is empty.
    for place, value in zip(places, values, strict=True):
        text, side = signed(value), -1 if value > 0 else 1
        alignment = {"ha": "right" if value > 0 else "left", "va": "center"}
        ax.annotate(text, (0, place), (4 * side, 0), textcoords="offset points", size="small", **alignment)
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.axhline(places[-1] - 0.75, color=GREY, linewidth=0.8)
    ax.set_yticks(places, names)
    low, high = min(0.0, *values), max(0.0, *values)
    span = high - low or 1.0
    ax.set_xlim(min(low - 0.04 * span, -0.35 * span), max(high + 0.04 * span, 0.35 * span))
    ax.locator_params(axis="x", nbins=4)
    ax.set(ylim=(places[-1] + 0.7, -0.7), xlabel=direction(e), title=f"Predicted: {literal(e._outcome)}")
    return ax


def _row_bars(e: Explanation, top: int | None) -> tuple[list[Bar], Bar]:
    classes = [""] * len(e.rows) if e.labels is None else [f" ({literal(label)})" for label in e.labels]
    bars = [(f"row {row}{name}", part) for row, name, part in zip(e.rows, classes, e.contributions, strict=True)]
    shown = bars[:top]
    return shown, ("other rows", e.remainder + np.sum(e.contributions[len(shown) :]))


def _feature_bars(e: Explanation, top: int) -> tuple[list[Bar], Bar]:
    names, parts = e._features()
    return list(zip(map(literal, names[:top]), parts[:top], strict=True)), ("other features", parts[top:].sum())


def side_colours(e: Explanation) -> tuple[str, str]:
    """Of a positive and a negative part. The two classes have the colours that they have in decision_boundary."""
    return (BLUE, ORANGE) if e._task == "one-class" else (ORANGE, BLUE)


def signed(value: float) -> str:
    return (f"{value:+,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:+.3g}").replace("-", "\N{MINUS SIGN}")


def direction(e: Explanation, pattern: str = "part of the {}") -> str:
    """An axis's label, between the outcomes that its two ends favour."""
    if e._task == "regression":
        return pattern.format("prediction")
    positive, negative = e.classes or ("inlier", "outlier")
    left = "the rest" if negative is None else literal(negative)
    return f"← {left}     {pattern.format('score')}     {literal(positive)} →"

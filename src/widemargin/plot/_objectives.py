"""The primal and the dual objective, converging to the optimum from both sides."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._core.arrays import Floats
from .._core.monitor import Progress
from ._style import BLUE, GREY, VERMILION, add_legend, axes, counted, marker_step, whole_ticks

_HOW = "Make it with history = [] and SVC(callback=history.append).fit(X, y)."
_WIDEST_LINEAR_RATIO = 30


def objectives(history: Sequence[Progress], *, ax: Axes | None = None) -> Axes:
    """Draw the primal and dual objectives after each round of a fit, with the gap between them.

    Parameters
    ----------
    history : list
        Filled by one fit of ``SVC(callback=history.append)``. Pairs of classes are summed round by round, as
        in ``certificate_``; a pair that has finished keeps its last values. Rounds with an infinite primal,
        which a hard margin has until it separates the classes, are shaded.
    ax : Axes, default=None

    Returns
    -------
    ax : Axes
    """
    pairs = _by_pair(history)
    count = max(len(pair) for pair in pairs)
    primal, dual = np.sum([np.pad(pair, [(0, count - len(pair)), (0, 0)], "edge") for pair in pairs], axis=0).T
    rounds, is_finite = np.arange(1, count + 1), np.isfinite(primal)
    title = f"Gap {primal[-1] - dual[-1]:.2g} after {counted(count, 'round')}"
    primal = np.where(is_finite, primal, np.nan)

    ax = axes(ax)
    look = {"markersize": 5, "markevery": marker_step(count)}
    ax.plot(rounds, primal, color=VERMILION, marker="v", label="primal", **look)
    ax.plot(rounds, dual, color=BLUE, marker="^", label="dual", **look)
    if is_finite.any():
        ax.fill_between(rounds, dual, primal, color=GREY, alpha=0.25, linewidth=0, label="gap")
    if not is_finite.all():
        edges, shade = np.ravel([rounds - 0.5, rounds + 0.5], "F"), {"color": VERMILION, "alpha": 0.1, "linewidth": 0}
        full_height = ax.get_xaxis_transform()
        ax.fill_between(edges, 0, 1, np.repeat(~is_finite, 2), transform=full_height, label="primal infinite", **shade)
    if 0 < _WIDEST_LINEAR_RATIO * dual.min() < np.nanmax([primal, dual]):
        ax.set_yscale("log")
    summed = f", summed over {len(pairs)} pairs" if len(pairs) > 1 else ""
    ax.set(xlabel="round", ylabel=f"objective{summed}", title=title)
    ax.xaxis.set_major_locator(whole_ticks())
    add_legend(ax)
    return ax


def _by_pair(history: Any) -> list[Floats]:
    """For each pair of classes, the primal and dual of each round."""
    if not isinstance(history, Sequence) or not all(isinstance(step, Progress) for step in history):
        raise TypeError(f"history must be a list of what a callback was given; got {type(history).__name__}. {_HOW}")
    if not history:
        raise ValueError(f"history is empty. {_HOW} With solver='qp' there are no rounds to report.")
    pairs: dict[Any, list[Progress]] = {}
    for step in history:
        pair = pairs.setdefault(step.classes, [])
        if pair and step.iteration < pair[-1].iteration:
            raise ValueError("history holds more than one fit. Call history.clear() before fitting again.")
        pair.append(step)
    return [np.array([(step.primal, step.dual) for step in pair]) for pair in pairs.values()]

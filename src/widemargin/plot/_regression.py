"""A regression: its curve and tube over one column, or its level lines over two."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from sklearn.utils.validation import check_array

from ._plane import name_levels
from ._scene import Scene
from ._style import BLUE, GREY, INK, axes, literal

_STEPS_FOR_A_CURVE, _STEPS_FOR_LEVELS = 600, 160
_LEVELS = 8


def draw_regression(scene: Scene, y: Any, epsilon: float | None, ax: Axes | None) -> Axes:
    name, targets = getattr(y, "name", None), None
    if y is not None:
        targets = check_array(scene.plane.column(y), ensure_2d=False, dtype=np.float64, input_name="y")
    if scene.plane.points.shape[1] == 2:
        return _draw_levels(scene, targets, "target" if name is None else name, ax)
    if targets is None:
        raise ValueError("y is required to draw a regression on one column, since it gives each row its height.")
    scene.plane.add_target(targets, "target" if name is None else name)
    return _draw_curve(scene, epsilon, ax)


def _draw_curve(scene: Scene, epsilon: float | None, ax: Axes | None) -> Axes:
    across, rows = scene.plane.line(_STEPS_FOR_A_CURVE)
    curve = scene.model.predict(rows)
    ax = axes(ax, height=5.0)
    scene.plane.dot(ax, slice(None), "rows", c=BLUE)
    ax.plot(across, curve, color=INK, linewidth=1.4, zorder=4, label="prediction")
    if epsilon:
        ax.fill_between(across, curve - epsilon, curve + epsilon, color=GREY, alpha=0.25, linewidth=0)
        for wall, label in ((curve - epsilon, None), (curve + epsilon, f"tube (±{epsilon:.3g})")):
            ax.plot(across, wall, color=INK, linestyle="dashed", linewidth=0.9, zorder=4, label=label)
    return ax


def _draw_levels(scene: Scene, targets: Any, name: Any, ax: Axes | None) -> Axes:
    """Rows and predictions share one scale of colour, so a row that is fitted badly stands out from its ground."""
    plane, grid = scene.plane, scene.plane.grid(_STEPS_FOR_LEVELS)
    heights = scene.model.predict(grid.rows)
    scale = heights if targets is None else targets
    colours = {"cmap": "viridis", "norm": Normalize(scale.min(), scale.max())}
    ax = axes(ax, height=5.4)
    ground = ax.pcolormesh(*grid.surface(heights), alpha=0.45, rasterized=True, **colours)
    if heights.min() < heights.max():
        lines = ax.contour(*grid.surface(heights), _LEVELS, colors=INK, linestyles="solid", linewidths=0.9, zorder=4)
        ax.clabel(lines, fontsize="small")
        name_levels(ax, "prediction", "solid")
    if targets is None:
        plane.dot(ax, slice(None), "rows", c=GREY)
        ax.figure.colorbar(ground, ax=ax, label="prediction")
    else:
        ax.figure.colorbar(plane.dot(ax, slice(None), None, c=targets, **colours), ax=ax, label=literal(name))
    return ax

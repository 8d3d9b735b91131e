"""A model's decisions over a plane, in three layers: the decisions, the rows, and marks on the support vectors."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from sklearn.utils.validation import check_array

from .._cluster.together import in_memory
from .._inspection.diagnose import diagnose
from .._inspection.diagnosis import Diagnosis
from .._inspection.families import family, has_squared_loss, is_one_class, is_prepared, is_regression
from ._plane import Scene, draw_levels, draw_regions, name_levels, score_leads
from ._style import BLUE, GREY, INK, add_legend, axes, literal

# Scores are interpolated between grid points. Votes cannot be, so they need a finer grid.
_STEPS_FOR_SCORES, _STEPS_FOR_VOTES = 160, 500


def decision_boundary(model: Any, X: Any, y: Any = None, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """Draw what a model predicts, and the rows on top.

    A classifier shows its classes' regions and, if it is an SVM of two classes, its margins. A one-class model
    shows its boundary. A regression shows its curve and tube over one column, or its level lines over two.
    If the rows are the training rows, support vectors are marked: for an SVM, free ones by a ring and bound
    ones by a square.

    Parameters
    ----------
    model : fitted SVM or perceptron, or a Pipeline that ends in one
    X : array, sparse matrix or data frame of shape (n_samples, 2)
        It may have more columns if the pipeline reduces them to two, and a regression may have one.
    y : array of shape (n_samples,), default=None
        Without it the rows are grey, and free and bound support vectors look alike. A regression on one
        column needs it, and a one-class model ignores it.
    sample_weight : array of shape (n_samples,), default=None
        As given to ``fit``, since a weight moves its row's bound.
    ax : Axes, default=None

    Returns
    -------
    ax : Axes
    """
    if is_prepared(model):
        raise TypeError("To draw the command's model, pass model.estimator and model.transform(frame).")
    X, y, sample_weight = in_memory(X, y, sample_weight)
    scene = Scene(model, X)
    estimator, plane = scene.estimator, scene.plane
    if not (family(estimator) or (hasattr(estimator, "classes_") and hasattr(estimator, "decision_function"))):
        raise TypeError(f"model must be an SVM or a perceptron; got {type(estimator).__name__}.")
    places = np.full(len(plane.points), -1)
    if y is not None and hasattr(estimator, "classes_"):
        places = plane.class_places(y, estimator.classes_)
    marks, diagnosis = _marks(scene, y, sample_weight)
    if is_regression(estimator):
        ax = draw_regression(scene, y, _epsilon(estimator, diagnosis), ax)
    else:
        ax = _draw_inliers(scene, ax) if is_one_class(estimator) else _draw_classes(scene, places, ax)
    for rows, marker, name in marks:
        if len(rows):
            plane.mark(ax, rows, marker, f"{name} ({len(rows):,})")
    plane.label(ax)
    ax.set_title(type(estimator).__name__)
    add_legend(ax)
    return ax


def _draw_classes(scene: Scene, places: Any, ax: Axes | None) -> Axes:
    classes = scene.estimator.classes_
    grid = scene.plane.grid(_STEPS_FOR_SCORES if len(classes) == 2 else _STEPS_FOR_VOTES)
    if len(classes) == 2:
        leads = score_leads(scene.model.decision_function(grid.rows))
    else:
        leads = np.where(scene.model.predict(grid.rows) == classes[:, None], 1.0, -1.0)
    ax = axes(ax, height=5.4)
    scene.plane.draw_rows(ax, places, classes)
    draw_regions(ax, grid, leads)
    name_levels(ax, "boundary", "solid")
    if len(classes) == 2 and family(scene.estimator) and draw_levels(ax, grid, leads[1], [-1.0, 1.0], "dashed"):
        name_levels(ax, "margins", "dashed")
    return ax


def _draw_inliers(scene: Scene, ax: Axes | None) -> Axes:
    grid = scene.plane.grid(_STEPS_FOR_SCORES)
    scores, is_outlier = scene.model.decision_function(grid.rows), scene.estimator.predict(scene.inputs) < 0
    names = [f"inliers ({np.count_nonzero(~is_outlier):,})", f"outliers ({np.count_nonzero(is_outlier):,})"]
    ax = axes(ax, height=5.4)
    scene.plane.draw_rows(ax, is_outlier.astype(np.intp), np.array(names))
    draw_regions(ax, grid, np.array([scores, np.zeros(len(scores))]))
    name_levels(ax, "boundary", "solid")
    return ax


def _marks(scene: Scene, y: Any, sample_weight: Any) -> tuple[list[tuple[Any, str, str]], Diagnosis | None]:
    support = scene.support()
    if support is None:
        return [], None
    if not family(scene.estimator):
        return [(support, "o", "has a vote")], None
    if has_squared_loss(scene.estimator) or (y is None and not is_one_class(scene.estimator)):
        return [(support, "o", "support vector")], None
    diagnosis = diagnose(scene.estimator, scene.inputs, y, sample_weight)
    return [(diagnosis.free, "o", "free SV"), (diagnosis.bound, "s", "bound SV")], diagnosis


def _epsilon(estimator: Any, diagnosis: Diagnosis | None) -> float | None:
    """A NuSVR finds its own, which only its training rows reveal."""
    if diagnosis is not None:
        return diagnosis.epsilon
    return None if family(estimator) == "NuSVR" else float(estimator.epsilon)


_STEPS_FOR_A_CURVE, _STEPS_FOR_LEVELS = 600, 160
_LEVELS = 8


def draw_regression(scene: Scene, y: Any, epsilon: float | None, ax: Axes | None) -> Axes:
    name, targets = getattr(y, "name", None), None
    if y is not None:
        targets = check_array(scene.plane.column(y), ensure_2d=False, dtype=np.float64, input_name="y")
    if scene.plane.points.shape[1] == 2:
        return _draw_contours(scene, targets, "target" if name is None else name, ax)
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


def _draw_contours(scene: Scene, targets: Any, name: Any, ax: Axes | None) -> Axes:
    """Rows and predictions share one scale of colour, so a row that is fitted badly stands out from its background."""
    plane, grid = scene.plane, scene.plane.grid(_STEPS_FOR_LEVELS)
    heights = scene.model.predict(grid.rows)
    scale = heights if targets is None else targets
    colours = {"cmap": "viridis", "norm": Normalize(scale.min(), scale.max())}
    ax = axes(ax, height=5.4)
    background = ax.pcolormesh(*grid.surface(heights), alpha=0.45, rasterized=True, **colours)
    if heights.min() < heights.max():
        lines = ax.contour(*grid.surface(heights), _LEVELS, colors=INK, linestyles="solid", linewidths=0.9, zorder=4)
        ax.clabel(lines, fontsize="small")
        name_levels(ax, "prediction", "solid")
    if targets is None:
        plane.dot(ax, slice(None), "rows", c=GREY)
        ax.figure.colorbar(background, ax=ax, label="prediction")
    else:
        ax.figure.colorbar(plane.dot(ax, slice(None), None, c=targets, **colours), ax=ax, label=literal(name))
    return ax

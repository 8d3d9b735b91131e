"""A model's decisions over a plane, in three layers: the decisions, the rows, and marks on the rows that count."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._inspection.diagnose import diagnose
from ._plane import draw_levels, draw_regions, name_levels, score_leads
from ._scene import Scene
from ._style import add_legend, axes

# Scores are interpolated between grid points. Votes cannot be, so they need a finer grid.
_STEPS_FOR_SCORES, _STEPS_FOR_VOTES = 160, 500


def decision_boundary(model: Any, X: Any, y: Any = None, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the regions that a classifier gives its classes, and the rows on top.

    An SVM of two classes also gets its margins. If the rows are the training rows, support vectors are
    marked: for an SVM, free ones by a ring and bound ones by a square.

    Parameters
    ----------
    model : fitted SVM or perceptron, or a Pipeline that ends in one
    X : array, sparse matrix or data frame of shape (n_samples, 2)
        It may have more columns if the pipeline reduces them to two.
    y : array of shape (n_samples,), default=None
        Without it the rows are grey, and free and bound support vectors look alike.
    sample_weight : array of shape (n_samples,), default=None
        As given to ``fit``, since a weight moves its row's bound.
    ax : Axes, default=None

    Returns
    -------
    ax : Axes
    """
    scene = Scene(model, X)
    estimator, plane = scene.estimator, scene.plane
    if not (hasattr(estimator, "classes_") and hasattr(estimator, "decision_function")):
        raise TypeError(f"model must be an SVM classifier or a perceptron; got {type(estimator).__name__}.")
    places = np.full(len(plane.points), -1) if y is None else plane.class_places(y, estimator.classes_)
    marks = _marks(scene, y, sample_weight)
    is_binary = len(estimator.classes_) == 2
    grid = plane.grid(_STEPS_FOR_SCORES if is_binary else _STEPS_FOR_VOTES)
    if is_binary:
        leads = score_leads(scene.model.decision_function(grid.rows))
    else:
        leads = np.where(scene.model.predict(grid.rows) == estimator.classes_[:, None], 1.0, -1.0)

    ax = axes(ax, height=5.4)
    plane.draw_rows(ax, places, estimator.classes_)
    draw_regions(ax, grid, leads)
    name_levels(ax, "boundary", "solid")
    if is_binary and _is_svm(estimator) and draw_levels(ax, grid, leads[1], [-1.0, 1.0], "dashed"):
        name_levels(ax, "margins", "dashed")
    for rows, marker, name in marks:
        if len(rows):
            plane.mark(ax, rows, marker, f"{name} ({len(rows):,})")
    plane.label(ax)
    ax.set_title(type(estimator).__name__)
    add_legend(ax)
    return ax


def _is_svm(estimator: Any) -> bool:
    return hasattr(estimator, "n_support_")


def _marks(scene: Scene, y: Any, sample_weight: Any) -> list[tuple[Any, str, str]]:
    support = scene.support()
    if support is None:
        return []
    if not _is_svm(scene.estimator):
        return [(support, "o", "has a vote")]
    if y is None:
        return [(support, "o", "support vector")]
    diagnosis = diagnose(scene.estimator, scene.inputs, y, sample_weight)
    return [(diagnosis.free, "o", "free SV"), (diagnosis.bound, "s", "bound SV")]

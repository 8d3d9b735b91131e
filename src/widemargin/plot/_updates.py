"""A perceptron's training over time: its mistakes, its alphas, and an animation of its updates."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from .._cluster.together import in_memory
from .._core.arrays import Floats, Indices, spans, take_rows
from .._inspection.families import innermost
from .._perceptron.trace import State, Trace
from ..kernels._choice import checked_values
from ._plane import Grid, Scene, draw_regions, name_levels, score_leads
from ._style import VERMILION, add_legend, axes, check_count, colour, counted, literal, marker_step, shape, whole_ticks


def mistakes(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a fitted perceptron's mistakes in each pass: one line, or for several classes one for each.

    Returns
    -------
    ax : Axes
    """
    model = _fitted_perceptron(model)
    lines = np.atleast_2d(model.mistakes_)
    passes = np.arange(1, lines.shape[1] + 1)
    ax = axes(ax)
    for place, counts in enumerate(lines):
        label = literal(model.classes_[place]) if len(lines) > 1 else None
        look = {"color": colour(place), "marker": shape(place), "markevery": marker_step(len(passes))}
        ax.plot(passes, counts, label=label, linewidth=1.2, markersize=5, clip_on=False, **look)
    ending = "A clean pass" if model.converged_ else "No clean pass"
    title = f"{ending} after {counted(model.n_updates_, 'update')}"
    ax.set(xlabel="pass", ylabel="mistakes", title=title, ylim=(0, 1.08 * max(1, lines.max())))
    ax.xaxis.set_major_locator(whole_ticks())
    ax.yaxis.set_major_locator(whole_ticks())
    add_legend(ax)
    return ax


def alphas(model: Any, top: int = 6, *, ax: Axes | None = None) -> Axes:
    """Draw alpha after each update, for the ``top`` rows whose alpha grew most. Needs ``trace=True``.

    With several classes a row has an alpha in each class's decision, and each counts as a line.

    Returns
    -------
    ax : Axes
    """
    check_count("top", top)
    model = _fitted_perceptron(model)
    trace = _trace_of(model)
    start = np.atleast_2d(trace.replay(0).alpha)
    growth = np.zeros(start.shape)
    np.add.at(growth, (trace.decisions, trace.rows), np.abs(trace.changes))
    updated = int(np.count_nonzero(growth))
    chosen = np.argsort(-growth, axis=None, kind="stable")[: min(top, updated)]
    ax = axes(ax)
    for series, (decision, row) in enumerate(zip(*np.unravel_index(chosen, growth.shape), strict=True)):
        steps, values = _history(trace, decision, row, start[decision, row])
        label = f"row {row}" + (f" for class {literal(model.classes_[decision])}" if len(start) > 1 else "")
        # Marks on the updates themselves tell apart lines that run together.
        marked = slice(1, -1, max(1, len(steps) // 8))
        look = {"color": colour(series), "marker": shape(series), "markevery": marked, "markersize": 5}
        ax.plot(steps, values, drawstyle="steps-post", label=label, linewidth=1.4, **look)
    title = (
        "Every alpha that grew" if len(chosen) == updated else f"The top {len(chosen)} of {updated:,} alphas that grew"
    )
    ax.set(xlabel="updates made", ylabel="alpha", title=title)
    ax.xaxis.set_major_locator(whole_ticks())
    add_legend(ax)
    return ax


def _history(trace: Trace, decision: Any, row: Any, start: float) -> tuple[Indices, Floats]:
    """The steps at which one alpha changes, between the first and the last step, and its value at each."""
    is_dropped = trace.dropped == row
    events = np.flatnonzero(is_dropped | ((trace.rows == row) & (trace.decisions == decision)))
    totals = np.cumsum([start, *np.abs(trace.changes[events])])
    # A row that is pushed out of the budget starts again from zero.
    values = totals - np.maximum.accumulate(totals * np.append(False, is_dropped[events]))
    return np.concatenate([[0], events + 1, [len(trace)]]), np.append(values, values[-1])


def _fitted_perceptron(model: Any) -> Any:
    model = innermost(model)
    check_is_fitted(model)
    if not hasattr(model, "mistakes_"):
        raise TypeError(
            f"model must be widemargin's Perceptron or KernelPerceptron; got {type(model).__name__}. "
            "To watch an SVM train, use plot.objectives."
        )
    return model


def _trace_of(perceptron: Any) -> Trace:
    if perceptron.trace_ is None:
        raise ValueError(f"The model has no trace of its updates. Fit it as {type(perceptron).__name__}(trace=True).")
    return perceptron.trace_


_GRID_STEPS = 100
_ROWS_PER_BLOCK = 256
_MILLISECONDS_A_FRAME = 400


def animate(model: Any, X: Any, y: Any, *, max_frames: int = 60, ax: Axes | None = None) -> FuncAnimation:
    """Replay a perceptron's training: each frame shows the boundary after an update, and the row that caused it.

    A ring's area grows with its row's alpha. The frames show the running state, whatever ``keep`` is.

    Parameters
    ----------
    model : Perceptron or KernelPerceptron fitted with ``trace=True``, or a Pipeline that ends in one
    X, y
        The training rows, with two columns, and their labels.
    max_frames : int, default=60
        With more updates than this, the frames are spread evenly over them, and end with the last.
    ax : Axes, default=None

    Returns
    -------
    animation : FuncAnimation
        Keep it in a variable while it plays. ``save("updates.gif")`` writes it, and ``to_jshtml()`` embeds it.
    """
    check_count("max_frames", max_frames)
    perceptron = _fitted_perceptron(model)
    X, y = in_memory(X, y)
    trace, scene = _trace_of(perceptron), Scene(model, X)
    plane = scene.plane
    places = plane.class_places(y, perceptron.classes_)
    signs = _signs(scene, trace, places)
    # Whether w and b describe a line in this very plane. If so, the first ones pass near the origin.
    is_line = scene.model is perceptron and np.asarray(trace.replay(0).w).shape == (2,)
    if is_line:
        plane.include_origin()
    grid = plane.grid(_GRID_STEPS)
    score = _scorer(scene, grid, signs)
    steps = np.linspace(len(trace), 1, min(max_frames, len(trace))).round().astype(int)[::-1].tolist() or [0]
    largest = max(_row_alphas(trace.replay(step)).max() for step in steps) or 1.0

    ax = axes(ax, height=5.4)
    plane.draw_rows(ax, places, perceptron.classes_)
    name_levels(ax, "boundary", "solid")
    rings = plane.mark(ax, np.arange(1), "o", "alpha")
    latest = plane.mark(ax, np.arange(1), "s", "latest mistake", edgecolors=VERMILION, linewidths=2.0, zorder=5)
    least_area = rings.get_sizes()[0]
    plane.label(ax)
    add_legend(ax)
    regions: list[Artist] = []

    def draw(step: int) -> None:
        for artist in regions:
            artist.remove()
        state = trace.replay(step)
        regions[:] = draw_regions(ax, grid, score_leads(score(state)))
        alpha, last = _row_alphas(state), slice(max(0, step - 1), step)
        rings.set(offsets=plane.points[alpha > 0], sizes=least_area * (0.8 + 4 * alpha[alpha > 0] / largest))
        latest.set_offsets(plane.points[trace.rows[last]])
        cause = f": row {trace.rows[step - 1]}, pass {trace.passes[step - 1] + 1}" if step else ""
        ax.set_title(f"Update {step:,} of {len(trace):,}{cause}" + (_equation(state) if is_line else ""))

    draw(steps[0])
    return FuncAnimation(ax.figure.figure, draw, steps, interval=_MILLISECONDS_A_FRAME)


def _equation(state: State) -> str:
    across, up = np.ravel(np.asarray(state.w)) + 0.0
    return f"\nw = ({across:.3g}, {up:.3g}), b = {state.b + 0.0:.3g}"


def _row_alphas(state: State) -> Floats:
    return np.atleast_2d(state.alpha).sum(axis=0)


def _signs(scene: Scene, trace: Trace, places: Indices) -> Floats:
    """signs[decision, row], once the rows and labels have been checked against the trace."""
    classes, rows = len(scene.estimator.classes_), trace.replay(0).alpha.shape[-1]
    signs = np.where(places == (np.arange(classes)[:, None] if classes > 2 else [[1]]), 1.0, -1.0)
    if rows != len(places) or scene.support() is None or (signs[trace.decisions, trace.rows] * trace.changes < 0).any():
        raise ValueError(
            f"X and y must be the {rows} rows and labels that the model was fitted on, in the same order. After "
            "partial_fit, that is a Perceptron's last batch, or a KernelPerceptron's whole stream."
        )
    return signs


def _scorer(scene: Scene, grid: Grid, signs: Floats) -> Callable[[State], Floats]:
    """A function from a state to its scores on the grid."""
    points, rows = (scene.estimator._new_rows(part) for part in (scene.transform(grid.rows), scene.inputs))
    kernel = scene.estimator._decision.expansion.kernel

    def score(state: State) -> Floats:
        if state.w is not None:
            sums = np.atleast_2d(state.w) @ points.T
        else:
            votes = signs * state.alpha
            sums, support = np.zeros((len(votes), _GRID_STEPS**2)), np.flatnonzero(votes.any(axis=0))
            for part in spans(len(support), _ROWS_PER_BLOCK):
                sums += votes[:, support[part]] @ checked_values(kernel, take_rows(rows, support[part]), points)
        scores = sums + np.reshape(state.b, (-1, 1))
        return scores[0] if len(scores) == 1 else scores

    return score

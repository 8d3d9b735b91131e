"""A perceptron's training over time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from .._core.arrays import Floats, Indices
from .._inspection.pipelines import innermost
from .._perceptron.trace import Trace
from ._style import add_legend, axes, check_count, colour, counted, literal, shape, whole_ticks

_MOST_MARKERS = 30


def mistakes(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a fitted perceptron's mistakes in each pass: one line, or for several classes one for each.

    Returns
    -------
    ax : Axes
    """
    model = fitted_perceptron(model)
    lines = np.atleast_2d(model.mistakes_)
    passes = np.arange(1, lines.shape[1] + 1)
    ax = axes(ax)
    for place, counts in enumerate(lines):
        label = literal(model.classes_[place]) if len(lines) > 1 else None
        look = {"color": colour(place), "marker": shape(place), "markevery": -(-len(passes) // _MOST_MARKERS)}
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
    model = fitted_perceptron(model)
    trace = trace_of(model)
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


def fitted_perceptron(model: Any) -> Any:
    model = innermost(model)
    check_is_fitted(model)
    if not hasattr(model, "mistakes_"):
        raise TypeError(
            f"model must be widemargin's Perceptron or KernelPerceptron; got {type(model).__name__}. "
            "To watch an SVM train, use plot.objectives."
        )
    return model


def trace_of(perceptron: Any) -> Trace:
    if perceptron.trace_ is None:
        raise ValueError(f"The model has no trace of its updates. Fit it as {type(perceptron).__name__}(trace=True).")
    return perceptron.trace_

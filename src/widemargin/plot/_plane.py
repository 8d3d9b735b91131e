"""A model and its rows in a plane, and what is drawn there: rows, marks, regions and level lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from .._core.arrays import Array, Floats, Indices, Samples, count_rows, take_rows, to_dense
from .._inspection.families import is_regression, unwrap
from ._style import GREY, INK, colour, literal, shape

_PADDING = 0.12


@dataclass(frozen=True)
class Grid:
    across: Floats
    up: Floats
    # Its points, in the kind of table that the model was given.
    rows: Samples

    def surface(self, values: Array) -> tuple[Floats, Floats, Array]:
        return self.across, self.up, np.reshape(values, (len(self.up), len(self.across)))


class Plane:
    """Its axes are the two columns of X, or one column and the target."""

    def __init__(self, X: Samples, unnamed: str = "feature") -> None:
        self.points = to_dense(check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X"))
        self._frame = X if hasattr(X, "columns") else None
        self._names = [f"{unnamed} {k}" for k in range(self.points.shape[1])] if self._frame is None else [*X.columns]
        self._limits = _limits(self.points)
        # The area of a row's marker, in square points.
        self._area = float(np.clip(400 / len(self.points) ** 0.5, 6, 60))

    def include_origin(self) -> None:
        """Widen the view to the origin, unless that would leave the rows less than half of it."""
        wider = _limits(np.vstack([self.points, [0.0, 0.0]]))
        if (np.diff(wider) <= 2 * np.diff(self._limits)).all():
            self._limits = wider

    def add_target(self, targets: Floats, name: Any) -> None:
        self.points, self._names = np.column_stack([self.points, targets]), [*self._names, name]
        self._limits = _limits(self.points)

    def line(self, steps: int) -> tuple[Floats, Samples]:
        """Evenly spaced values of the first column, as numbers and as rows for the model."""
        low, high = self._limits[0]
        across = np.linspace(low, high, steps)
        return across, self._as_given(across[:, None])

    def grid(self, steps: int) -> Grid:
        across, up = (np.linspace(low, high, steps) for low, high in self._limits)
        rows = np.column_stack([part.ravel() for part in np.meshgrid(across, up)])
        return Grid(across, up, self._as_given(rows))

    def _as_given(self, rows: Floats) -> Samples:
        return rows if self._frame is None else type(self._frame)(dict(zip(self._frame.columns, rows.T, strict=True)))

    def label(self, ax: Axes) -> None:
        across, up = map(literal, self._names)
        ax.set(xlim=self._limits[0], ylim=self._limits[1], xlabel=across, ylabel=up)

    def column(self, y: Any) -> Array:
        column = column_or_1d(y)
        if len(column) != len(self.points):
            raise ValueError(f"X has {len(self.points)} rows but y has {len(column)}.")
        return column

    def class_places(self, y: Any, classes: Array) -> Indices:
        """Each row's place in `classes`, or -1 for a label that the model does not know."""
        labels = self.column(y).tolist()
        known = {name: place for place, name in enumerate(classes.tolist())}
        places = np.array([known.get(name, -1) for name in labels], np.intp)
        if (places < 0).all():
            raise ValueError(f"y holds none of the model's classes {list(known)}; it starts {labels[:3]}.")
        return places

    def draw_rows(self, ax: Axes, places: Indices, classes: Array) -> None:
        """Rows at place -1 have no class. The rarer a class, the higher it lies, so that no crowd hides it."""
        looks = [(place, literal(name), colour(place), shape(place)) for place, name in enumerate(classes)]
        for place, name, fill, marker in [*looks, (-1, "other rows" if (places >= 0).any() else "rows", GREY, "o")]:
            if count := np.count_nonzero(places == place):
                dots = self.dot(ax, places == place, name, c=fill, marker=marker)
                # Under the level lines, at 4. The order of drawing stays, since it is the legend's.
                dots.set_zorder(3 + 0.5 * (place >= 0) * (1 - count / len(places)))

    def dot(self, ax: Axes, rows: Array | slice, label: str | None, **style: Any) -> Artist:
        return ax.scatter(*self.points[rows].T, self._area, ec="white", lw=0.4, zorder=3, label=label, **style)

    def mark(self, ax: Axes, rows: Array, marker: str, label: str, **style: Any) -> Artist:
        """Outline some of the rows: the more there are, the more thinly, so that they hide nothing."""
        area, width = (2.0 if marker == "s" else 2.8) * self._area + 15, float(np.clip(5 / len(rows) ** 0.5, 0.15, 1))
        look = {"s": area, "facecolors": "none", "edgecolors": INK, "linewidths": width, "zorder": 2.5, **style}
        return ax.scatter(*self.points[rows].T, marker=marker, label=label, **look)


def _limits(points: Floats) -> Floats:
    low, high = points.min(axis=0), points.max(axis=0)
    padding = _PADDING * np.where(high > low, high - low, np.maximum(np.abs(high), 1.0))
    return np.column_stack([low - padding, high + padding])


def draw_regions(ax: Axes, grid: Grid, leads: Floats) -> list[Artist]:
    """Tint and outline each class's region, which is where its line of `leads` is positive."""
    drawn = [
        ax.contourf(*grid.surface(lead), [0, lead.max()], colors=[colour(place)], alpha=0.16)
        for place, lead in enumerate(leads)
        if lead.max() > 0
    ]
    # The last region's edge is made of the others' edges.
    return drawn + [lines for lead in leads[:-1] for lines in draw_levels(ax, grid, lead, [0.0], "solid")]


def draw_levels(ax: Axes, grid: Grid, values: Floats, levels: Sequence[float], style: str) -> list[Artist]:
    """The lines on which `values` equals one of the levels, if there are any in view."""
    crossed = [level for level in levels if values.min() < level < values.max()]
    if not crossed:
        return []
    look = {"colors": INK, "linestyles": style, "linewidths": _width(style), "zorder": 4}
    return [ax.contour(*grid.surface(values), crossed, **look)]


def name_levels(ax: Axes, label: str, style: str) -> None:
    """Give level lines an entry in the legend, which they cannot make themselves."""
    ax.plot([], [], color=INK, linestyle=style, linewidth=_width(style), label=label)


def _width(style: str) -> float:
    return 1.4 if style == "solid" else 0.9


def score_leads(scores: Floats) -> Floats:
    """By how much each class beats the best of the others, from one score per row, or one per class and row."""
    if scores.ndim == 1:
        return np.array([-scores, scores])
    second, best = np.sort(scores, axis=0)[-2:]
    return scores - np.where(scores == best, second, best)


class Scene:
    """The plane is that of X or, if a pipeline reduces X to two columns, that of its last step's input.

    A regression may have one column instead.
    """

    def __init__(self, model: Any, X: Any) -> None:
        check_is_fitted(model)
        self.estimator, self.inputs = unwrap(model, X)
        if getattr(self.estimator, "kernel", None) == "precomputed":
            raise ValueError(
                "A model with kernel='precomputed' cannot score the points between the rows, so its boundary "
                "cannot be drawn. Give the kernel as a function."
            )
        widths = [(1,), (2,)] if is_regression(self.estimator) else [(2,)]
        if np.shape(X)[1:] in widths and (self.estimator is model or _is_finite_table(X)):
            self.model, self.plane = model, Plane(X)
        elif np.shape(self.inputs)[1:] in widths:
            self.model, self.plane = self.estimator, Plane(self.inputs, "transformed feature")
        else:
            wanted, name = "one or two" if len(widths) > 1 else "two", type(self.estimator).__name__
            raise ValueError(
                f"X must have {wanted} columns of numbers to be drawn; got shape {np.shape(X)}. Fit the model on "
                f"{wanted} columns, or in a pipeline that ends with two, such as make_pipeline(PCA(2), {name}())."
            )

    def transform(self, rows: Samples) -> Samples:
        """Points of the plane, as the estimator sees them."""
        return unwrap(self.model, rows)[1]

    def support(self) -> Indices | None:
        """The support vectors' row numbers, or None if these are not the rows that the model was fitted on."""
        estimator, count = self.estimator, count_rows(self.inputs)
        support = getattr(estimator, "support_", None)
        if support is None or support.max(initial=0) >= count or getattr(estimator, "shape_fit_", [count])[0] != count:
            return None
        kept = estimator.landmark_vectors_ if hasattr(estimator, "landmarks_") else estimator.support_vectors_
        given = take_rows(self.inputs, getattr(estimator, "landmarks_", support))
        found, stored = (np.asarray(to_dense(rows), np.float64) for rows in (given, kept))
        # A transformer's transform and fit_transform may round differently.
        allowance = 1e-6 * np.abs(stored - stored[:1]).max(initial=0.0)
        return support if found.shape == stored.shape and np.allclose(found, stored, 1e-12, allowance) else None


def _is_finite_table(X: Any) -> bool:
    try:
        return bool(np.isfinite(np.asarray(to_dense(X), np.float64)).all())
    except (TypeError, ValueError):
        return False

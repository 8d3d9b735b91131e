"""A search's cross-validated score for each C and gamma."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._core.arrays import Floats
from .._tuning.search import KernelSearch
from ._style import INK, VERMILION, axes, literal

_MOST_LABELLED = 12


def heat_map(search: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a search's mean score for each C and gamma, with a frame around the chosen pair.

    The colours span the better three quarters of the scores, so that a few very poor candidates do not hide the
    differences among the rest. A candidate without a score is left blank.

    Parameters
    ----------
    search : fitted SVCCV or SVRCV
        Or a Pipeline that ends in one.
    ax : Axes, default=None

    Returns
    -------
    ax : Axes
    """
    while isinstance(search, Pipeline):
        search = search[-1]
    if not isinstance(search, KernelSearch):
        raise TypeError(f"search must be a fitted SVCCV or SVRCV; got {type(search).__name__}.")
    check_is_fitted(search)
    Cs, gammas = search.Cs_, search.gammas_
    across, up = np.argsort(Cs), np.argsort(gammas) if len(gammas) else np.zeros(1, np.intp)
    scores = np.reshape(search.cv_results_["mean_test_score"], (len(Cs), -1))[np.ix_(across, up)].T
    known = scores[np.isfinite(scores)] if np.isfinite(scores).any() else np.zeros(1)
    low = np.quantile(known, 0.25) if np.quantile(known, 0.25) < known.max() else known.min()

    ax = axes(ax, 4.4 if len(up) > 1 else 2.2)
    look = {"cmap": matplotlib.colormaps["Blues"], "vmin": low, "vmax": known.max()}
    image = ax.imshow(scores, origin="lower", aspect="auto", **look)
    ax.figure.colorbar(image, ax=ax, label=_score_name(search), extend="min" if low > known.min() else "neither")
    if max(scores.shape) <= _MOST_LABELLED:
        for (line, column), score in np.ndenumerate(scores):
            if np.isfinite(score):
                ink = "white" if image.norm(score) > 0.6 else INK
                text = f"{score:.3f}" if abs(score) < 10 else f"{score:.3g}"
                ax.text(column, line, text, ha="center", va="center", color=ink, size=min(9, 68 / len(Cs)))
    best_C, best_gamma = divmod(search.best_index_, len(up))
    corner = (across.tolist().index(best_C) - 0.5, up.tolist().index(best_gamma) - 0.5)
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=VERMILION, linewidth=2.5, clip_on=False, zorder=3))
    ax.set_xticks(*_ticks(Cs[across]), rotation=45 if len(Cs) > 7 else 0)
    ax.set_yticks(*_ticks(np.sort(gammas)))
    chosen = ", ".join(f"{name} = {value:.3g}" for name, value in search.best_params_.items())
    title = f"Best {search.best_score_:.4g} at {chosen}" if np.isfinite(search.best_score_) else "No candidate scored"
    ax.set(xlabel="C", ylabel="gamma" if len(gammas) else "", title=title)
    return ax


def _ticks(values: Floats) -> tuple[list[int], list[str]]:
    places = list(range(0, len(values), max(1, -(-len(values) // _MOST_LABELLED))))
    return places, [f"{value:,.0f}" if 1e3 <= value < 1e6 else f"{value:.3g}" for value in values[places]]


def _score_name(search: KernelSearch) -> str:
    if search.scoring is None:
        return "mean accuracy" if hasattr(search, "classes_") else "mean R²"
    return literal(f"mean {search.scoring}") if isinstance(search.scoring, str) else "mean score"

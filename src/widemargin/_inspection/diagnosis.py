"""What `diagnose` returns, for an SVM and for a perceptron."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, Floats, Indices
from .._text import printable, table
from ..qp._conditions import Conditions

KINDS = ("non-support", "free", "bound")


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Where each training row stands in a fitted SVM.

    Attributes
    ----------
    rows : array of int
        The training rows that the other arrays cover: all of them or, for one of ``pairs``, that pair's.
    kind : array of str
        "non-support" (alpha is 0), "free" (on the margin) or "bound" (alpha is at its limit).
    non_support, free, bound : arrays of int
        The row numbers of each kind.
    alpha, slack, functional_margin : arrays
        The functional margin is ``y * f(x)``, and slack is how far it falls short of 1. Both are NaN for a
        row of weight zero.
    margin_width : float
        ``2 / |w|``, in the kernel's feature space.
    kkt : Conditions
        ``stationarity``, ``primal_feasibility``, ``dual_feasibility``, ``complementary_slackness``, ``failed``.
    advice : tuple of str
    classes : tuple or None
        The classes of a binary problem.
    pairs : tuple of Diagnosis
        Each binary problem's own. The whole has the narrowest margin, and each row's worst standing.
    """

    rows: Indices
    kind: Array
    alpha: Floats
    slack: Floats
    functional_margin: Floats
    margin_width: float
    kkt: Conditions
    advice: tuple[str, ...]
    classes: tuple[Any, ...] | None
    _parts: tuple["Diagnosis", ...] = ()

    @property
    def non_support(self) -> Indices:
        return self.rows[self.kind == "non-support"]

    @property
    def free(self) -> Indices:
        return self.rows[self.kind == "free"]

    @property
    def bound(self) -> Indices:
        return self.rows[self.kind == "bound"]

    @property
    def pairs(self) -> tuple["Diagnosis", ...]:
        return self._parts or (self,)

    def to_frame(self) -> Any:
        """``kind``, ``alpha``, ``slack`` and ``functional_margin``, indexed by training row."""
        import pandas

        columns = {name: getattr(self, name) for name in ("kind", "alpha", "slack", "functional_margin")}
        return pandas.DataFrame(columns, index=pandas.Index(self.rows, name="row"))

    def __repr__(self) -> str:
        meanings = ("alpha = 0, clear of the margin", "on the margin", "alpha at its limit, in or past the margin")
        counts = [
            (f"{kind}: {meaning}", int(np.count_nonzero(self.kind == kind)))
            for kind, meaning in zip(KINDS, meanings, strict=True)
        ]
        scope = f" (the narrowest of {len(self._parts)} binary problems)" if self._parts else ""
        heading = f"{len(self.rows)} rows; margin width {self.margin_width:.6g}{scope}"
        return "\n".join([heading, table(counts), str(self.kkt), *_advice_lines(self.advice)])


@dataclass(frozen=True, eq=False, repr=False)
class PerceptronDiagnosis:
    """Whether a perceptron could converge on the data, and how soon it had to.

    Attributes
    ----------
    separable : bool or None
        Found by solving for the widest separator. None if float64, or an indefinite kernel, cannot tell.
    margin, radius : float
        That separator's margin (0 if none was found) and the longest row, both with the intercept folded in.
    novikoff_bound : float
        The most updates that training from zero can take, ``(radius / margin) ** 2``, times the largest
        weight over the smallest. Infinite without a separator, or under a ``budget``.
    n_updates : int
    alpha, functional_margin : arrays
        Each row's vote in the kept state (NaN if X is not the data that voted), and ``y * f(x)``.
    advice : tuple of str
    classes : tuple or None
        The positive class and the negative one (None for the rest) of a single decision.
    pairs : tuple of PerceptronDiagnosis
        Each decision's own. The whole has their summed bounds and updates, and each row's worst standing.
    """

    separable: bool | None
    margin: float
    radius: float
    novikoff_bound: float
    n_updates: int
    alpha: Floats
    functional_margin: Floats
    advice: tuple[str, ...]
    classes: tuple[Any, ...] | None
    _parts: tuple["PerceptronDiagnosis", ...] = ()

    @property
    def pairs(self) -> tuple["PerceptronDiagnosis", ...]:
        return self._parts or (self,)

    def to_frame(self) -> Any:
        """``alpha`` and ``functional_margin``, indexed by training row."""
        import pandas

        return pandas.DataFrame({"alpha": self.alpha, "functional_margin": self.functional_margin}).rename_axis("row")

    def __repr__(self) -> str:
        lines: list[tuple[Any, ...]] = [("decision", "separable", "margin", "radius", "updates", "Novikoff's bound")]
        for part in self.pairs:
            positive, negative = part.classes or ("", "")
            name = f"{printable(positive)} against {'the rest' if negative is None else printable(negative)}"
            verdict = {True: "yes", False: "no", None: "undecided"}[part.separable]
            lines.append((name, verdict, part.margin, part.radius, part.n_updates, part.novikoff_bound))
        wrong = int(np.count_nonzero(self.functional_margin <= 0))
        heading = f"{len(self.alpha)} rows, of which {wrong} are on the wrong side of a decision"
        return "\n".join([heading, table(lines), *_advice_lines(self.advice)])


def _advice_lines(advice: tuple[str, ...]) -> list[str]:
    lines = [textwrap.fill(text, 100, initial_indent="  - ", subsequent_indent="    ") for text in advice]
    return ["Advice", *lines] if lines else []

"""What `diagnose` returns, for an SVM and for a perceptron."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats, Indices
from .._core.notebook import html_block, html_paragraphs, html_table
from .._core.text import printable, table
from ..qp._conditions import Conditions

KINDS = ("non-support", "free", "bound")
# For each task, these are the public name of `_standing`, and where rows of each kind lie.
_WORDS = {
    "classification": ("functional_margin", "clear of the margin", "on the margin", "in or past the margin"),
    "regression": ("residual", "inside the tube", "on the tube's wall", "on or outside the tube"),
    "one-class": ("decision_value", "inside the boundary", "on the boundary", "on or outside the boundary"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Each training row's multiplier, slack and position in a fitted SVM.

    Attributes
    ----------
    rows : array of int
        The training rows that the other arrays cover: all of them or, for one of ``pairs``, that pair's.
    kind : array of str
        "non-support" (alpha is 0), "free" (on the margin) or "bound" (alpha is at its limit). A squared loss
        sets no limit, so there every row with slack is "free".
    non_support, free, bound : arrays of int
        The row numbers of each kind.
    alpha, slack : arrays
        Alpha is the size of the row's coefficient. Slack is how far the row lies past its margin, outside the tube
        or outside the boundary; it is NaN for a row of weight zero, as are the next three.
    functional_margin, residual, decision_value : array or None
        ``y * f(x)`` for a classifier, ``y - f(x)`` for a regression, and ``f(x)`` for a one-class model.
    margin_width : float or None
        A classifier's ``2 / |w|``, in the kernel's feature space.
    epsilon : float or None
        Half the width of a regression's tube. For a NuSVR, the one that the fit found.
    kkt : Conditions
        ``stationarity``, ``primal_feasibility``, ``dual_feasibility``, ``complementary_slackness``, ``failed``.
    advice : tuple of str
    classes : tuple or None
        The classes of a binary problem.
    pairs : tuple of Diagnosis
        Each binary problem's own. The whole has the narrowest margin, and each row's worst values.
    """

    rows: Indices
    kind: Array
    alpha: Floats
    slack: Floats
    margin_width: float | None
    epsilon: float | None
    kkt: Conditions
    advice: tuple[str, ...]
    classes: tuple[Any, ...] | None
    # The functional margin, the residual or the decision value, by task. Pickles fix this name.
    _standing: Floats
    _task: str
    _has_limit: bool
    _parts: tuple["Diagnosis", ...] = ()

    @property
    def functional_margin(self) -> Floats | None:
        return self._standing if self._task == "classification" else None

    @property
    def residual(self) -> Floats | None:
        return self._standing if self._task == "regression" else None

    @property
    def decision_value(self) -> Floats | None:
        return self._standing if self._task == "one-class" else None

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
        """``kind``, ``alpha``, ``slack`` and ``functional_margin``, ``residual`` or ``decision_value``, by row."""
        import pandas

        columns = {name: getattr(self, name) for name in ("kind", "alpha", "slack", _WORDS[self._task][0])}
        return pandas.DataFrame(columns, index=pandas.Index(self.rows, name="row"))

    def __repr__(self) -> str:
        return "\n".join([self._heading, table(self._counts()), str(self.kkt), *_advice_lines(self.advice)])

    def _repr_html_(self) -> str:
        counts = html_table([("kind", "rows"), *self._counts()])
        return html_block(self._heading, counts, self.kkt._repr_html_(), _advice_html(self.advice))

    @property
    def _heading(self) -> str:
        return f"{len(self.rows)} rows; {self._summary()}"

    def _counts(self) -> list[tuple[str, int]]:
        _, clear, on, past = _WORDS[self._task]
        meanings = [f"alpha = 0, {clear}", on, f"alpha at its limit, {past}"]
        if not self._has_limit:
            meanings[1:] = [f"{past}; a squared loss has no bound"]
        return [
            (f"{kind}: {meaning}", int(np.count_nonzero(self.kind == kind)))
            for kind, meaning in zip(KINDS, meanings, strict=False)
        ]

    def _summary(self) -> str:
        if self._task == "regression":
            return f"epsilon {self.epsilon:.6g}; mean absolute residual {np.nanmean(np.abs(self._standing)):.6g}"
        if self._task == "one-class":
            return f"{np.count_nonzero(self._standing < 0)} are outliers"
        scope = f" (the narrowest of {len(self._parts)} binary problems)" if self._parts else ""
        return f"margin width {self.margin_width:.6g}{scope}"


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
        Each row's coefficient in the kept state (NaN if X is not the training data), and ``y * f(x)``.
    advice : tuple of str
    classes : tuple or None
        The positive class and the negative one (None for the rest) of a single decision.
    pairs : tuple of PerceptronDiagnosis
        Each decision's own. The whole has their summed bounds and updates, and each row's lowest margin.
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
        return "\n".join([self._heading, table(self._lines()), *_advice_lines(self.advice)])

    def _repr_html_(self) -> str:
        return html_block(self._heading, html_table(self._lines()), _advice_html(self.advice))

    @property
    def _heading(self) -> str:
        wrong = int(np.count_nonzero(self.functional_margin <= 0))
        return f"{len(self.alpha)} rows, of which {wrong} are on the wrong side of a decision"

    def _lines(self) -> list[tuple[Any, ...]]:
        lines: list[tuple[Any, ...]] = [("decision", "separable", "margin", "radius", "updates", "Novikoff's bound")]
        for part in self.pairs:
            positive, negative = part.classes or ("", "")
            name = f"{printable(positive)} against {'the rest' if negative is None else printable(negative)}"
            verdict = {True: "yes", False: "no", None: "undecided"}[part.separable]
            lines.append((name, verdict, part.margin, part.radius, part.n_updates, part.novikoff_bound))
        return lines


def _advice_html(advice: tuple[str, ...]) -> str:
    return html_block("Advice", html_paragraphs(advice)) if advice else ""


def _advice_lines(advice: tuple[str, ...]) -> list[str]:
    lines = [textwrap.fill(text, 100, initial_indent="  - ", subsequent_indent="    ") for text in advice]
    return ["Advice", *lines] if lines else []

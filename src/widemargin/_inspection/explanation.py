"""One prediction, taken apart."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats, Indices, Matrix, to_dense
from .._core.text import printable, table

_PRINTED_FEATURES = 10
_PRINTED_EXPLANATIONS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """``score = intercept + contributions.sum() + remainder``

    Attributes
    ----------
    score, intercept, remainder : float
        The remainder is what all the other training rows add.
    rows : array of int
        The training rows that count most, the largest in size first. Empty under the L1 penalty, whose
        weights are no sum of rows: see ``feature_contributions``.
    contributions : array
        Each one's coefficient times its kernel value against the explained row.
    labels : array or None
        Each one's side of the decision: its class, or "rest". None without classes, and for landmarks.
    prediction
        What the model predicts for the explained row.
    decision : int
        Which decision is explained, as a place in ``intercept_``.
    classes : tuple or None
        The class that a positive score favours, and the one that a negative score does (None for the rest).
    feature_contributions, feature_names : arrays or None
        For a linear model, each feature's weight times its value. With the intercept they add up to the score.
    """

    score: float
    intercept: float
    rows: Indices
    contributions: Floats
    remainder: float
    labels: Array | None
    prediction: Any
    decision: int
    classes: tuple[Any, Any] | None
    feature_names: Array | None
    # Multiplied only on request, so that wide sparse rows stay sparse.
    _weights: Floats | None = field(default=None)
    _row: Matrix = field(default=None)
    _has_rows: bool = True
    _task: str = "classification"

    @property
    def feature_contributions(self) -> Floats | None:
        return None if self._weights is None else self._weights * to_dense(self._row).ravel()

    def to_frame(self) -> Any:
        """A line for each row, then the remainder and the intercept. ``contribution`` adds up to the score.

        Under the L1 penalty, a line for each feature that counts, then the intercept.
        """
        import pandas

        if not self._has_rows:
            names, parts = self._features()
            kinds = ["feature"] * len(names) + ["intercept"]
            return pandas.DataFrame(
                {"part": kinds, "feature": [*names, None], "contribution": [*parts, self.intercept]}
            )
        columns = {
            "part": ["row"] * len(self.rows) + ["remainder", "intercept"],
            "row": pandas.array([*self.rows.tolist(), None, None], "Int64"),
            "label": pandas.array([*([] if self.labels is None else self.labels), None, None], object),
            "contribution": [*self.contributions, self.remainder, self.intercept],
        }
        return pandas.DataFrame(
            {name: cells for name, cells in columns.items() if name != "label" or self.labels is not None}
        )

    def __repr__(self) -> str:
        heading = f"Predicted {self._outcome}" + (
            "" if self._task == "regression" else f", with score {self.score:.6g}"
        )
        if self.classes is not None:
            positive, negative = self.classes
            heading += f" for {_shown(positive)} (+) against {'the rest' if negative is None else _shown(negative)} (-)"
        if not self._has_rows:
            note = "With the L1 penalty the weights are no sum of training rows, so the score is split by feature only"
            return "\n".join([heading, note, self._feature_table()])
        labels = [""] * len(self.rows) if self.labels is None else map(_shown, self.labels)
        lines = [
            ("training row", "" if self.labels is None else "class", "contribution"),
            *zip(self.rows.tolist(), labels, self.contributions.tolist(), strict=True),
            ("all other rows", "", self.remainder),
            ("intercept", "", self.intercept),
        ]
        by_feature = [] if self.feature_names is None else ["The same score, by feature", self._feature_table()]
        return "\n".join([heading, table(lines), *by_feature])

    @property
    def _outcome(self) -> str:
        if self._task == "one-class":
            return "inlier (+1)" if self.prediction > 0 else "outlier (-1)"
        return _shown(self.prediction)

    def _features(self) -> tuple[Array, Floats]:
        """The names and the parts of the features that count, the largest in size first."""
        parts = self.feature_contributions
        if parts is None or self.feature_names is None:
            raise ValueError("features=True needs a linear model: a kernel's score has no part for each feature.")
        order = np.argsort(-np.abs(parts), kind="stable")[: np.count_nonzero(parts)]
        return self.feature_names[order], parts[order]

    def _feature_table(self) -> str:
        (names, parts), shown = self._features(), slice(_PRINTED_FEATURES)
        lines = [("feature", "contribution"), *zip(names[shown], parts[shown].tolist(), strict=True)]
        if len(parts) > _PRINTED_FEATURES:
            lines.append(("all other features", float(parts[_PRINTED_FEATURES:].sum())))
        return table([*lines, ("intercept", self.intercept)])


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else printable(value)


class Explanations(tuple[Explanation, ...]):
    """One `Explanation` for each row."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Explanations(found) if isinstance(found, Iterable) else found

    def to_frame(self) -> Any:
        """Every explanation's frame, with its place in ``sample``, and its ``score`` and ``decision``."""
        import pandas

        frames = [one.to_frame().assign(score=one.score, decision=one.decision) for one in self]
        return pandas.concat(frames, keys=range(len(self)), names=["sample"]).reset_index(0).reset_index(drop=True)

    def __repr__(self) -> str:
        parts = [f"Sample {place}: {one}" for place, one in enumerate(self[:_PRINTED_EXPLANATIONS])]
        if len(self) > len(parts):
            parts.append(f"... and {len(self) - len(parts)} more samples")
        return "\n\n".join(parts)

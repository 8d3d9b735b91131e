"""Prediction intervals, whose half-width is a quantile of a regression's absolute out-of-fold residuals."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from .._core.arrays import Floats

# Absorbs rounding, so that 9 rows are enough for a coverage of 0.9, which is a little over 9 / 10 in float64.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Residuals:
    """One for each row that was held out and has a weight."""

    sizes: Floats  # absolute values, in rising order
    weights: Floats  # positive; only their ratios count

    @classmethod
    def of(cls, errors: Floats, weights: Floats) -> Self:
        """An error is NaN where its row was never held out."""
        counts = np.isfinite(errors) & (weights > 0)
        sizes = np.abs(errors[counts])
        order = np.argsort(sizes, kind="stable")
        return cls(sizes[order], weights[counts][order])

    def times(self, factor: float) -> Self:
        return replace(self, sizes=self.sizes * factor)

    def half_width(self, coverage: Any) -> float:
        """The least residual at which the weights, scaled to a mean of 1, add up to coverage * (n + 1).

        The 1 stands for the new row, whose residual may be the largest of all.
        """
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise ValueError(f"coverage must be a number above 0 and below 1, such as 0.9 for 90%; got {coverage!r}.")
        share, count = float(coverage) * (1 - _ROUNDING), len(self.sizes)
        if count < (needed := math.ceil(share / (1 - share))):
            remedy = "Fit on more rows, or ask for less coverage" if count else "Fit again, with folds that finish"
            raise ValueError(
                f"coverage={coverage} needs at least {needed:,} held-out {'row' if needed == 1 else 'rows'}, "
                f"and this model's cross-validation scored {count:,}. {remedy}."
            )
        totals = np.cumsum(self.weights / self.weights.max())
        return float(self.sizes[np.searchsorted(totals, totals[-1] * min(1.0, share * (count + 1) / count))])

    def intervals(self, predictions: Floats, coverage: Any) -> Floats:
        """Of shape (n, 2): each prediction's low and high end."""
        return predictions[:, None] + self.half_width(coverage) * np.array([-1.0, 1.0])

"""A rising, piecewise linear function for each feature, which decides where along it distances count.

A steep piece acts as a tree's threshold does, and a flat one hides a long tail. New values are clipped to the range of
the training rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.arrays import Floats

PIECES = 32
# The least width of a piece, as a share of the spread of its feature's middle knots.
LEAST_PIECE = 1e-9
_FARTHEST_DEVIATION = 4.0


@dataclass(frozen=True, eq=False)
class Warps:
    """Feature j's function passes through (knots[j, k], values[j, k]). One with fewer knots repeats its last."""

    knots: Floats
    values: Floats

    @classmethod
    def start(cls, X: Floats) -> Self:
        """Halfway between standardising each feature and ranking it."""
        knots, values = np.array([_starting_points(np.sort(column)) for column in X.T]).transpose(1, 0, 2).copy()
        return cls(knots, values)

    @property
    def piece_counts(self) -> Floats:
        return np.count_nonzero(np.diff(self.knots), axis=1)

    def places(self, X: Floats) -> Floats:
        """places[feature, row] in float32: the number of the row's piece, plus the share of it that lies below."""
        places = np.empty(X.shape[::-1], np.float32)
        for line, column, knots, count in zip(places, X.T, self.knots, self.piece_counts, strict=True):
            line[:] = np.interp(column, knots[: count + 1], np.arange(count + 1))
        return np.minimum(places, np.nextafter(np.float32(PIECES), np.float32(0)), out=places)

    def transform(self, X: Floats) -> Floats:
        warped = np.empty(X.shape)
        for feature, (knots, values) in enumerate(zip(self.knots, self.values, strict=True)):
            warped[:, feature] = np.interp(X[:, feature], knots, values)
        return warped


def _starting_points(ordered: Floats) -> tuple[Floats, Floats]:
    # Every other knot is a quantile of the distinct values, so that one common value does not use them all up.
    shares, distinct = np.linspace(0, 1, PIECES + 1), np.unique(ordered)
    picks = [
        pool[np.rint(some * (len(pool) - 1)).astype(np.intp)]
        for pool, some in ((ordered, shares[::2]), (distinct, shares[1::2]))
    ]
    knots = np.unique(np.concatenate(picks))
    # Values that differ only by rounding, as one weekday's sines do, must not have a step between them.
    knots = knots[np.diff(knots, prepend=-np.inf) > LEAST_PIECE * np.ptp(np.quantile(knots, [0.25, 0.75]))]
    if len(knots) <= 2:  # standardising would make a rare flag very large
        values = np.array([-1.0, 1.0])[: len(knots)]
    else:
        deviations = np.clip((knots - ordered.mean()) / ordered.std(), -_FARTHEST_DEVIATION, _FARTHEST_DEVIATION)
        ranks = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / (2 * len(ordered))
        values = (deviations + np.sqrt(12) * (ranks - 0.5)) / 2
    padding = (0, PIECES + 1 - len(knots))
    return np.pad(knots, padding, "edge"), np.pad(values, padding, "edge")

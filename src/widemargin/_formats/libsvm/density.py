"""LIBSVM's probabilities for a one-class model, which rank a score among the training rows' scores.

The scores on each side of the boundary are cut into five groups of equal size. Of the eleven cuts the middle one is
the boundary, and they stand for the probabilities 0, 0.1 .. 1. A score gets that of the nearest cut, so a model holds
the ten midpoints between the cuts, which LIBSVM calls density marks.
"""

import numpy as np

from ..._core.arrays import Floats

MARKS = 10
FEWEST_ON_A_SIDE = MARKS // 2
_LEVELS = np.clip(np.arange(MARKS + 1) / MARKS, 0.001, 0.999)


def density_marks(outside: Floats, inside: Floats) -> Floats:
    """From the training rows' sorted scores on each side. Those on the boundary may be on either."""
    steps = np.arange(FEWEST_ON_A_SIDE)
    below = np.minimum(outside[steps * len(outside) // FEWEST_ON_A_SIDE], 0.0)
    above = inside[(steps + 1) * len(inside) // FEWEST_ON_A_SIDE - 1]
    cuts = np.concatenate([below, [0.0], above])
    return (cuts[:-1] + cuts[1:]) / 2


def one_class_probabilities(scores: Floats, marks: Floats) -> Floats:
    """A line for each score: the probabilities that its row is normal, and that it is an outlier."""
    level = marks.searchsorted(scores, side="right")
    return np.column_stack([_LEVELS[level], _LEVELS[MARKS - level]])

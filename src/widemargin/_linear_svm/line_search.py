"""Find the minimum of a convex, piecewise quadratic function of a step's length."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._compiled.compilable import compilable

_MOST_TRIALS = 60


@compilable
def best_length(
    derivatives: Callable[..., tuple[float, float]], first_slope: float, longest: float, *line: Any
) -> float:
    """Safeguarded Newton steps on the slope. derivatives(length, *line) is the slope and curvature, first at 1."""
    low, high, length, last_slope = 0.0, np.inf, 1.0, np.inf
    for _ in range(_MOST_TRIALS):
        slope, curvature = derivatives(length, *line)
        # A small positive slope with little curvature may have been positive for nearly the whole length.
        is_near = (
            0.05 * first_slope <= slope <= min(-0.05 * first_slope, 0.25 * curvature * length - 1e-14 * first_slope)
        )
        if is_near or (slope < 0 and length == longest):
            return length
        low, high = (length, high) if slope < 0 else (low, length)
        length = length - slope / curvature if curvature > 0 else np.inf
        if high == np.inf:
            length = min(length, longest)
        elif not low < length < high or abs(slope) > 0.5 * last_slope:
            length = np.sqrt(low * high) if low else high / 8
        last_slope = abs(slope)
    return low

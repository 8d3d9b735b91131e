"""Matplotlib figures of a model, its training and its decisions.

Each function draws on ``ax``, or on a new figure, and never calls ``show``.
"""

from ._boundary import decision_boundary
from ._explanation import explanation
from ._heat_map import heat_map
from ._objectives import objectives
from ._shapley import summary, waterfall
from ._updates import alphas, animate, mistakes

__all__ = [
    "alphas",
    "animate",
    "decision_boundary",
    "explanation",
    "heat_map",
    "mistakes",
    "objectives",
    "summary",
    "waterfall",
]

"""C-support vector classification as the one dual.

    minimise |w|^2 / 2 + sum of penalty[i] * max(0, 1 - y[i] * f(x[i]))

has the dual with target y, and beta = y * alpha for 0 <= alpha <= penalty, summing to zero.
"""

import numpy as np

from .._arrays import Floats, Indices
from .dual import DualProblem


def c_classification(rows: Indices, signs: Floats, penalties: Floats) -> DualProblem:
    """`signs` are the rows' labels as +1 and -1; `penalties` are C times each row's weights."""
    count, limit = len(rows), signs * penalties
    return DualProblem(
        rows=rows,
        position=np.arange(count),
        target=signs,
        lower=np.minimum(limit, 0.0),
        upper=np.maximum(limit, 0.0),
        group_bounds=np.array([0, count]),
        start=np.zeros(count),
    )

"""When the dual form of a linear perceptron repays its Gram matrix.

A primal pass reads all of X, while a dual pass over few rows is nearly free. Shape alone cannot tell how many passes
the data will take, so a doubtful case starts in primal form and changes if its mistakes fall slowly.
"""

import math

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Indices, Matrix
from .dual import MOST_ROWS_IN_ONE_BLOCK

# A primal pass takes as long as this many rows of the Gram matrix.
_DENSE_GRAM_ROWS_PER_PASS, _SPARSE_GRAM_ROWS_PER_PASS = 25, 8
# Few fits end sooner, and fewer passes show no trend.
_FEWEST_PASSES = 4


def gram_fits(X: Matrix, cache_bytes: float) -> bool:
    return 16 * X.shape[0] ** 2 <= cache_bytes


def gram_price(X: Matrix, cache_bytes: float) -> float:
    """The cost of the Gram matrix in primal passes; infinite where dual passes would save little."""
    rows = X.shape[0]
    row_length = X.nnz / rows if sp.issparse(X) else X.shape[1]
    if rows > MOST_ROWS_IN_ONE_BLOCK or row_length < rows or not gram_fits(X, cache_bytes):
        return math.inf
    return rows / (_SPARSE_GRAM_ROWS_PER_PASS if sp.issparse(X) else _DENSE_GRAM_ROWS_PER_PASS)


def dual_pays(price: float, mistakes: list[Indices], most_passes: int) -> bool:
    """`mistakes` has each decision's count, for every pass so far."""
    done = len(mistakes)
    if price >= most_passes - done:
        return False
    if done < _FEWEST_PASSES:
        return price <= _FEWEST_PASSES
    earlier, latest = int(mistakes[done // 2 - 1].sum()), int(mistakes[-1].sum())
    # Suppose that mistakes go on falling by the same factor. A handful can stall and still end soon.
    decay = math.log(earlier / latest) / (done - done // 2)
    to_come = min(math.log(latest + 1) / decay if decay > 0 else math.inf, latest + done)
    # Decisions share the reading of a row, which is most of the cost of one.
    return to_come * (2 + int(np.count_nonzero(mistakes[-1]))) / 3 > price

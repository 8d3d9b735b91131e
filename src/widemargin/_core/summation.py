"""Sums whose rounding does not depend on the order of their terms.

A model's multipliers are ordered by class, so the partial sums of a plain sum grow far larger than its result.
"""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

from .arrays import Floats, Matrix


def compensated_sum(pieces: Iterable[tuple[Floats, Matrix]], width: int) -> Floats:
    """The sum of coef @ rows over the pieces, in which only each product and the result are noticeably rounded."""
    high, low = np.zeros((2, width))
    for coef, rows in pieces:
        exact, rest = _in_two_parts(coef, rows)
        total = high + exact
        added = total - high
        low += rest + ((high - (total - added)) + (exact - added))  # Knuth's two-sum gives what `total` lost.
        high = total
    return high + low


def _in_two_parts(coef: Floats, rows: Matrix) -> list[Floats]:
    """Round the terms to a grid so coarse that they add up exactly, and add the tiny remainders separately."""
    terms = rows.data * coef.repeat(np.diff(rows.indptr)) if sp.issparse(rows) else rows * coef[:, None]
    shift = 2.0 * len(coef) * max(terms.max(initial=0.0), -terms.min(initial=0.0))
    coarse = terms + shift
    coarse -= shift
    terms -= coarse
    if sp.issparse(rows):
        return [np.bincount(rows.indices, part, rows.shape[1]).astype(np.float64) for part in (coarse, terms)]
    return [coarse.sum(axis=0), terms.sum(axis=0)]

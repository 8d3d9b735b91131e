"""Find a fitted model's support vectors among the rows of its next fit.

Rows are compared by a 64-bit hash of their values. Two rows that share one by chance cost a warm start a few steps,
and never change its result.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from .arrays import Array, Floats, Indices, Mask, Samples, count_rows, slice_rows, spans, take_rows

# A block of rows should stay in the processor's cache while it is hashed.
_CELLS_PER_BLOCK = 2**16
# Rows count as rescaled in place if more than this share of the vectors is missing, and next to none has moved.
_MOST_MISSING, _MISSING_PER_MOVED = 0.1, 20


@dataclass(frozen=True)
class RowMatch:
    rows: Indices  # for each vector, a row that has its values, or -1
    duplicates: Indices = field(default_factory=lambda: np.empty(0, np.intp))  # where a vector has several: all those
    originals: Indices = field(default_factory=lambda: np.empty(0, np.intp))  # for each duplicate, its entry in `rows`

    def assign(self, vectors: Indices, sizes: Floats, is_eligible: Mask, *ranks: Array) -> Indices:
        """An eligible row for each of these vectors, or -1.

        Among duplicates, the vector of the largest size gets the row that is highest by `ranks`, of which the first
        counts most, and so on down. Vectors that are left over share the last row.
        """
        rows, kept = self.rows[vectors], is_eligible[self.duplicates]
        if kept.any():
            duplicates, originals = self.duplicates[kept], self.originals[kept]
            order = np.lexsort((duplicates, *(-rank[duplicates] for rank in reversed(ranks)), originals))
            duplicates, originals = duplicates[order], originals[order]
            counts = np.bincount(originals, minlength=len(is_eligible))
            shared = np.flatnonzero((rows >= 0) & (counts[rows] > 0))
            shared = shared[np.lexsort((-sizes[shared], rows[shared]))]
            own = rows[shared]
            turns = np.arange(len(own)) - own.searchsorted(own)
            rows[shared] = duplicates[originals.searchsorted(own) + np.minimum(turns, counts[own] - 1)]
        return np.where((rows >= 0) & is_eligible[rows], rows, -1)

    def coefficients(self, coef: Floats, targets: Array, weights: Floats) -> Floats:
        """One decision's coefficients, moved from the vectors to the rows.

        Of two equal rows, the one with the higher target has the higher coefficient. So the positive coefficients go
        to the highest targets, and the negative ones to the lowest.
        """
        by_row, has_weight = np.zeros(len(weights) + 1), weights > 0  # the last place takes the missing vectors
        for sign in (1.0, -1.0):
            vectors = np.flatnonzero(sign * coef > 0)
            rows = self.assign(vectors, sign * coef[vectors], has_weight, sign * targets, weights)
            np.add.at(by_row, rows, coef[vectors])
        return by_row[:-1]


def match_rows(vectors: Samples, support: Indices, rows_before: int, X: Samples, weights: Floats) -> RowMatch:
    """Where in X the vectors lie, which were the rows `support` of an earlier table with `rows_before` rows.

    They keep their row numbers if they cannot be compared, or if the rows seem to have been rescaled in place.
    """
    count = count_rows(X)
    by_number = RowMatch(np.where(support < count, support, -1).astype(np.intp))
    if not (count_rows(vectors) == len(support) > 0 and _holds_numbers(vectors) and _holds_numbers(X)):
        return by_number
    wanted, present = _hashes(vectors), np.flatnonzero(by_number.rows >= 0)
    in_place = int(np.count_nonzero(_hashes(X, support[present]) == wanted[present]))
    if in_place == len(support) and weights[support].all():
        return by_number
    by_value = _match_hashes(wanted, _hashes(X))
    found = int(np.count_nonzero(by_value.rows >= 0))
    is_rescaled = len(support) - found > max(_MOST_MISSING * len(support), _MISSING_PER_MOVED * (found - in_place))
    # Rows that are added at the end leave the others their numbers, while dropping one seldom does.
    return by_number if is_rescaled and count >= rows_before else by_value


def _match_hashes(wanted: Array, hashes: Array) -> RowMatch:
    order, turns = hashes.argsort(), wanted.argsort()
    ordered, places = hashes[order], np.empty(len(wanted), np.intp)
    places[turns] = np.minimum(ordered.searchsorted(wanted[turns]), len(order) - 1)  # sorted, for the cache's sake
    is_found = ordered[places] == wanted
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    sizes, is_wanted = np.diff(starts, append=len(order)), np.zeros(len(order), bool)
    is_wanted[places[is_found]] = True
    is_repeated = is_wanted[starts] & (sizes > 1)
    originals = order[starts[is_repeated]].repeat(sizes[is_repeated])
    return RowMatch(np.where(is_found, order[places], -1), order[is_repeated.repeat(sizes)], originals)


def _holds_numbers(X: Samples) -> bool:
    dtypes = X.dtypes if hasattr(X, "columns") and hasattr(X, "iloc") else [getattr(X, "dtype", None)]
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)


def _hashes(X: Samples, rows: Indices | None = None) -> Array:
    """Of these rows, or of all. A zero adds nothing, so dense and sparse rows hash alike."""
    count, is_sparse = count_rows(X) if rows is None else len(rows), sp.issparse(X)
    # Slicing a sparse matrix has a high fixed cost, so its blocks are larger.
    width = X.nnz // (4 * X.shape[0]) if is_sparse else math.prod(X.shape[1:])
    hashes, factors = np.empty(count, np.uint64), _column_factors(np.arange(0 if is_sparse else width))
    for part in spans(count, _CELLS_PER_BLOCK // max(1, width)):
        block = slice_rows(X, part) if rows is None else take_rows(X, rows[part])
        if is_sparse:
            block.sum_duplicates()  # the block is a copy
            sums = np.zeros(block.nnz + 1, np.uint64)
            np.cumsum(_bits(block.data) * _column_factors(block.indices), out=sums[1:])
            hashes[part] = np.diff(sums[block.indptr])
        else:
            hashes[part] = np.einsum("ij,j->i", _bits(block).reshape(part.stop - part.start, width), factors)
    return hashes


def _bits(values: Samples) -> Array:
    # Adding zero turns -0.0 into 0.0. Round numbers differ only in their high bits, which a product would lose.
    bits = (np.asarray(values, np.float64) + 0.0).view(np.uint64)
    bits ^= bits >> np.uint64(37)
    return bits


def _column_factors(columns: Array) -> Array:
    """An odd number that looks random, for each column. A table of them could outgrow a wide sparse matrix."""
    factors = columns.astype(np.uint64) + np.uint64(1)
    for _ in range(2):
        factors *= np.uint64(0x9E3779B97F4A7C15)
        factors ^= factors >> np.uint64(32)
    return factors | np.uint64(1)

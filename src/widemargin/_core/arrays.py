"""The array types that the whole package uses, and row access that works on all of them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
# A float64 array or a CSR matrix, one sample to a row.
Matrix: TypeAlias = Any
# A Matrix or, for a user's own kernel, a data frame or a sequence of objects.
Samples: TypeAlias = Any

EPSILON = float(np.finfo(np.float64).eps)
MEGABYTE = 2**20


def is_dask(X: object) -> bool:
    return hasattr(X, "__dask_graph__")


def is_remote(rows: object) -> bool:
    """Whether these rows were read by the command on a Dask cluster, and are still held there."""
    return hasattr(rows, "pieces") and not hasattr(rows, "iloc")


def bytes_of(X: Samples) -> int:
    return int(X.data.nbytes + X.indices.nbytes if sp.issparse(X) else getattr(X, "nbytes", 0))


def count_rows(X: Samples) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Samples, rows: Indices) -> Samples:
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X[rows]


def slice_rows(X: Samples, rows: slice) -> Samples:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def as_float64(X: Matrix) -> Matrix:
    return X.astype(np.float64, copy=False) if sp.issparse(X) else np.asarray(X, np.float64)


def to_dense(X: Matrix) -> Floats:
    return X.toarray() if sp.issparse(X) else X


def squared_lengths(X: Matrix) -> Floats:
    if sp.issparse(X):
        if not (X.format == "csr" and X.has_canonical_format):
            return np.asarray(X.multiply(X).sum(axis=1)).ravel()
        lengths, is_used = np.zeros(X.shape[0]), np.diff(X.indptr) > 0
        lengths[is_used] = np.add.reduceat(X.data * X.data, X.indptr[:-1][is_used])
        return lengths
    return np.einsum("ij,ij->i", X, X)


def unit_rows(X: Matrix) -> Matrix:
    """Scale each row to length one. A row of zeros stays as it is."""
    lengths = np.sqrt(squared_lengths(X))
    lengths[lengths == 0] = 1.0
    if not sp.issparse(X):
        return X / lengths[:, None]
    return sp.csr_array((X.data / np.repeat(lengths, np.diff(X.indptr)), X.indices, X.indptr), shape=X.shape)


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into consecutive slices of at most `size`."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def joined_ranges(starts: Indices, sizes: Indices) -> Indices:
    """range(starts[k], starts[k] + sizes[k]) for every k, end to end."""
    ends = sizes.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + (starts + sizes - ends).repeat(sizes)


def bounds_of(sizes: Indices) -> Indices:
    """Where each of several stretches of these sizes begins, end to end, and where the last one ends."""
    bounds = np.zeros(len(sizes) + 1, np.intp)
    sizes.cumsum(out=bounds[1:])
    return bounds


def join_rows(first: Samples, second: Samples) -> Samples:
    if sp.issparse(first) or sp.issparse(second):
        return sp.vstack([sp.csr_array(first), sp.csr_array(second)], format="csr")
    if hasattr(first, "iloc"):
        import pandas

        return pandas.concat([first, second])
    return np.concatenate([first, second]) if isinstance(first, np.ndarray) else [*first, *second]


def stack_widened(pieces: Sequence[Matrix]) -> Matrix:
    """CSR matrices one below the other, as wide as the widest."""
    width = max(piece.shape[1] for piece in pieces)
    widened = [type(piece)((piece.data, piece.indices, piece.indptr), (piece.shape[0], width)) for piece in pieces]
    return sp.vstack(widened, format="csr")


def central_point(X: Matrix) -> Floats:
    """The mean row; for a sparse matrix only in its full columns, so that `recentred` stays sparse."""
    mean = np.asarray(X.sum(axis=0)).ravel() / X.shape[0]
    if sp.issparse(X):
        mean[np.bincount(X.indices, X.data != 0, X.shape[1]) < X.shape[0]] = 0.0
    return mean


def recentred(X: Matrix, centre: Floats) -> Matrix:
    if not sp.issparse(X):
        return X - centre
    return X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(centre[None]) if centre.any() else X


def are_equal(rows: Matrix, vectors: Matrix) -> bool:
    if rows.shape != vectors.shape:
        return False
    if sp.issparse(rows) or sp.issparse(vectors):
        return (sp.csr_array(rows) != sp.csr_array(vectors)).nnz == 0
    return np.array_equal(rows, vectors)

"""Hold data dense or sparse according to its density, never according to the type it came in.

The same numbers therefore take the same path, and give the same model, however they were stored.
"""

from itertools import accumulate

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Array, Floats, Indices, Matrix, spans, to_dense
from .._core.threads import ONE_THREAD, ThreadGroup

# Below this share of non-zeros, sparse tiles beat dense ones.
_SPARSE_BELOW = 0.33
_FEWEST_SPARSE_COLUMNS = 24
_FEWEST_SPARSE_CELLS = 2**15
_CELLS_PER_BAND = 2**18


def arrange(X: Matrix, threads: ThreadGroup = ONE_THREAD) -> Matrix:
    cells = X.shape[0] * X.shape[1]
    if X.shape[1] < _FEWEST_SPARSE_COLUMNS or cells < _FEWEST_SPARSE_CELLS:
        return as_dense(X)
    if sp.issparse(X):
        return as_sparse(X) if np.count_nonzero(X.data) < _SPARSE_BELOW * cells else as_dense(X)
    X = as_dense(X)
    counts = _nonzeros_by_band(X, threads)
    return _compressed(X, counts, threads) if sum(counts) < _SPARSE_BELOW * cells else X


def is_very_wide(X: Matrix) -> bool:
    """Whether anything with an entry for each column would dwarf the matrix itself."""
    return sp.issparse(X) and X.shape[1] > max(X.nnz, 2**16)


def narrowed(X: Matrix) -> tuple[Array, Matrix]:
    """The columns in which a CSR matrix has entries, and the matrix of those alone. There is always at least one."""
    columns, places = np.unique(X.indices if X.nnz else np.zeros(1, np.int32), return_inverse=True)
    return columns, sp.csr_array((X.data, places[: X.nnz], X.indptr), (X.shape[0], len(columns)))


def as_dense(X: Matrix) -> Floats:
    return np.ascontiguousarray(to_dense(X))


def as_sparse(X: Matrix, threads: ThreadGroup = ONE_THREAD) -> Matrix:
    """CSR with sorted indices, no duplicates and no stored zeros. X itself is never changed."""
    if sp.issparse(X):
        if not (X.has_canonical_format and X.data.all()):
            X = X.copy()
            X.sum_duplicates()
            X.eliminate_zeros()
        return X
    X = as_dense(X)
    return _compressed(X, _nonzeros_by_band(X, threads), threads)


def _bands(X: Floats) -> list[slice]:
    return spans(len(X), _CELLS_PER_BAND // X.shape[1])


def _nonzeros_by_band(X: Floats, threads: ThreadGroup) -> list[int]:
    # Counting booleans is several times quicker than counting floats.
    return threads.map(lambda band, _: int(np.count_nonzero(X[band] != 0)), _bands(X), threads.size)


def _compressed(X: Floats, counts: list[int], threads: ThreadGroup) -> Matrix:
    from .._compiled.rows import compress_rows

    bands, ends, X = _bands(X), [0, *accumulate(counts)], read_only(X)
    starts, features, values = np.full(len(X) + 1, ends[-1]), np.empty(ends[-1], np.int32), np.empty(ends[-1])

    def compress(k: int, _: ThreadGroup) -> None:
        compress_rows(X[bands[k]], ends[k], ends[k + 1], starts[bands[k]], features, values)

    threads.map(compress, range(len(bands)), threads.size)
    return sp.csr_array((values, features, starts.astype(np.int32 if ends[-1] < 2**31 else np.int64)), shape=X.shape)


def read_only(array: Array) -> Array:
    """Numba compiles anew for read-only arrays, so user data always goes in as one."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def variance(X: Matrix, weights: Floats) -> float:
    """The variance of all cells, with each row counted `weights` times."""
    cells = weights.sum() * X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        if sp.issparse(X):
            counts = np.repeat(weights, np.diff(X.indptr))
            mean = (counts * X.data).sum() / cells
            return float(((counts * (X.data - mean) ** 2).sum() + (cells - counts.sum()) * mean**2) / cells)
        mean = (weights * X.sum(axis=1)).sum() / cells
        total = 0.0
        for part in spans(len(X), 2**16 // X.shape[1]):
            deviations = X[part] - mean
            total += (weights[part] * np.einsum("ij,ij->i", deviations, deviations)).sum()
        return float(total / cells)


def flat_rows(X: Matrix) -> tuple[Indices, Array, Floats]:
    """X in the form that `_compiled.algebra` takes."""
    if sp.issparse(X):
        X = as_sparse(X)
        features = np.ascontiguousarray(X.indices, np.int32)
        return X.indptr.astype(np.intp), read_only(features), read_only(np.ascontiguousarray(X.data))
    starts = np.arange(len(X) + 1) * X.shape[1]
    return starts, read_only(np.empty(0, np.int32)), read_only(as_dense(X).reshape(-1))

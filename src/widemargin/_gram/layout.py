"""Hold data dense or sparse according to its density, never according to the type it came in.

The same numbers therefore take the same path, and give the same model, however they were stored.
"""

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Array, Floats, Indices, Matrix, spans, to_dense

# Below this share of non-zeros, sparse tiles beat dense ones.
_SPARSE_BELOW = 0.33
_FEWEST_SPARSE_COLUMNS = 24
_FEWEST_SPARSE_CELLS = 2**15


def arrange(X: Matrix) -> Matrix:
    cells = X.shape[0] * X.shape[1]
    if X.shape[1] >= _FEWEST_SPARSE_COLUMNS and cells >= _FEWEST_SPARSE_CELLS:
        nonzeros = _count_nonzeros(X)
        if nonzeros < _SPARSE_BELOW * cells:
            return as_sparse(X, nonzeros)
    return as_dense(X)


def is_very_wide(X: Matrix) -> bool:
    """Whether anything with an entry for each column would dwarf the matrix itself."""
    return sp.issparse(X) and X.shape[1] > max(X.nnz, 2**16)


def narrowed(X: Matrix) -> tuple[Array, Matrix]:
    """The columns in which a CSR matrix has entries, and the matrix of those alone. There is always at least one."""
    columns, places = np.unique(X.indices if X.nnz else np.zeros(1, np.int32), return_inverse=True)
    return columns, sp.csr_array((X.data, places[: X.nnz], X.indptr), (X.shape[0], len(columns)))


def _count_nonzeros(X: Matrix) -> int:
    if sp.issparse(X):
        return int(np.count_nonzero(X.data))
    # Counting booleans is several times quicker than counting floats.
    return sum(int(np.count_nonzero(X[part] != 0)) for part in spans(len(X), 2**16 // X.shape[1]))


def as_dense(X: Matrix) -> Floats:
    return np.ascontiguousarray(to_dense(X))


def as_sparse(X: Matrix, nonzeros: int | None = None) -> Matrix:
    """CSR with sorted indices, no duplicates and no stored zeros. X itself is never changed."""
    if sp.issparse(X):
        if not (X.has_canonical_format and X.data.all()):
            X = X.copy()
            X.sum_duplicates()
            X.eliminate_zeros()
        return X
    from .._compiled.rows import compress_rows

    nonzeros = _count_nonzeros(X) if nonzeros is None else nonzeros
    starts, features, values = (np.empty(len(X) + 1, np.intp), np.empty(nonzeros + 1, np.int32), np.empty(nonzeros + 1))
    compress_rows(read_only(as_dense(X)), starts, features, values)
    index = np.int32 if nonzeros < 2**31 else np.int64
    return sp.csr_array((values[:-1], features[:-1], starts.astype(index)), shape=X.shape)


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

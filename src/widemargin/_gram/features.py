"""The features that a program's factors read, picked from the columns of the data."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Array, Floats, Matrix, bounds_of, unit_rows
from .layout import as_dense, as_sparse
from .program import Program


class SparseRows(NamedTuple):
    """A CSR matrix's arrays. SciPy's own checks would take as long as predicting a row."""

    data: Floats
    indices: Array
    indptr: Array
    shape: tuple[int, int]


def dense_features(program: Program, X: Matrix) -> Floats:
    """The columns that each factor reads, side by side."""
    program.kernel._check_rows(X, None)
    if (columns := program.feature_columns()) is not None:
        X = X[:, columns] if sp.issparse(X) else X.take(columns, axis=1)
    if not any(factor.form.has_unit_rows for factor in program.factors):
        return as_dense(X)
    X = as_dense(X)
    parts = zip(program.factors, np.split(X, program.starts[1:-1], axis=1), strict=True)
    return np.hstack([unit_rows(part) if factor.form.has_unit_rows else part for factor, part in parts])


def sparse_features(program: Program, X: Matrix) -> SparseRows:
    """Each factor's scaled columns, along the diagonal of a matrix with a block of rows for each factor."""
    X, blocks = as_sparse(X), []
    program.kernel._check_rows(X, None)
    for factor in program.factors:
        own = X if factor.columns is None else as_sparse(X[:, factor.columns])
        own = unit_rows(own) if factor.form.has_unit_rows else own
        with np.errstate(over="ignore"):
            values = own.data * (factor.scale[own.indices] if factor.scale.ndim else factor.scale)
        blocks.append(SparseRows(values, own.indices, own.indptr, own.shape))
    return blocks[0] if len(blocks) == 1 else _along_diagonal(blocks)


def _along_diagonal(blocks: list[SparseRows]) -> SparseRows:
    lefts = bounds_of(np.array([block.shape[1] for block in blocks]))
    indices = np.concatenate([block.indices.astype(np.intp) + left for block, left in zip(blocks, lefts, strict=False)])
    starts = bounds_of(np.concatenate([np.diff(block.indptr) for block in blocks]).astype(np.intp))
    values = np.concatenate([block.data for block in blocks])
    return SparseRows(values, indices, starts, (len(starts) - 1, int(lefts[-1])))

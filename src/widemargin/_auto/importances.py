"""How far a kernel model's scores move when one column takes its values from other rows."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Indices, spans, to_dense

# About this many altered rows are scored, though never those of fewer rows than the least.
_MOST_ALTERED, _FEWEST_ROWS, _MOST_ROWS = 20_000, 32, 1000
_VALUES_PER_BATCH = 2**21


def column_importances(model: Any, owners: Indices, column_count: int, most_rows: int = _MOST_ROWS) -> Floats:
    """Each column's share of the root mean square moves, at a sample of the support vectors.

    `owners` gives each feature's column. Only the cells that change are scored, so sparse rows cost little.
    """
    vectors = model._decision.expansion.vectors
    if not vectors.shape[0]:
        return np.zeros(column_count)
    count = int(np.clip(_MOST_ALTERED * vectors.shape[0] // max(1, vectors.size), _FEWEST_ROWS, most_rows))
    rows = vectors[np.random.default_rng(0).permutation(vectors.shape[0])[:count]]
    changes = sp.coo_array(rows[np.roll(np.arange(rows.shape[0]), 1)] - rows)
    cells, places = np.unique(changes.row.astype(np.intp) * column_count + owners[changes.col], return_inverse=True)
    by_cell = sp.csr_array((changes.data, (places, changes.col)), (len(cells), rows.shape[1]))
    altered_rows, columns = np.divmod(cells, column_count)
    before, squares = model._from_scores(rows, np.transpose), np.zeros(column_count)
    for part in spans(len(cells), _VALUES_PER_BATCH // max(before.shape[1], rows.size // rows.shape[0])):
        own = altered_rows[part]
        altered = rows[own] + (by_cell[part] if sp.issparse(rows) else to_dense(by_cell[part]))
        np.add.at(squares, columns[part], ((model._from_scores(altered, np.transpose) - before[own]) ** 2).sum(axis=1))
    moves = np.sqrt(squares)
    return moves / (moves.sum() or 1.0)

"""A linear kernel's model as a weight vector."""

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Matrix, central_point, recentred, spans
from .._core.summation import careful_sum

_CELLS_PER_PIECE = 2**18


def weight_vector(vectors: Matrix, coef: Floats) -> Floats:
    """The sum of coef[j] * vectors[j].

    Coefficients that sum to zero do so only to rounding, and far from the origin that residue would
    swamp the weights. So they are applied to the vectors' distances from their mean.
    """
    if not coef.all():  # these would move the mean, and leave rounding in columns that no other vector has
        vectors, coef = vectors[np.flatnonzero(coef)], coef[coef != 0]
    total = coef.sum()
    is_balanced = len(coef) > 0 and abs(total) <= 1e-10 * np.abs(coef).sum()
    if is_balanced:
        vectors = recentred(vectors, central_point(vectors))
    parts = spans(len(coef), _CELLS_PER_PIECE * len(coef) // max(1, vectors.size))
    return careful_sum(((coef[part], vectors[part]) for part in parts), vectors.shape[1])


def linear_scores(X: Matrix, weights: Floats) -> Floats:
    """scores[decision, row]. Without BLAS, whose rounding would make a row's score depend on its batch."""
    if sp.issparse(X):
        return np.array([X @ line for line in weights])
    return np.einsum("dk,ik->di", weights, np.ascontiguousarray(X))

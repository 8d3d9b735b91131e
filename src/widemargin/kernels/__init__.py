"""Kernels as objects, for an estimator's ``kernel=`` or on their own.

Each is callable on two matrices, dense or sparse, and returns their kernel values in float64.
A ``gamma`` left as None is taken from the estimator, or is ``1 / n_features`` in a direct call.
"""

from ._builtin import RBF, Cosine, Laplacian, Linear, Polynomial, Sigmoid
from ._pairwise import pairwise

__all__ = ["RBF", "Cosine", "Laplacian", "Linear", "Polynomial", "Sigmoid", "pairwise"]

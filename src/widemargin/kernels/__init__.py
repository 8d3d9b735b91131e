"""Kernels as objects, for an estimator's ``kernel=`` or on their own.

Each is callable on two matrices, dense or sparse, and returns their kernel values in float64.
A ``gamma`` left as None is taken from the estimator, or is ``1 / n_features`` in a direct call.
``a + b``, ``a * b``, ``2.0 * a`` and ``a.on(columns)`` are kernels too.
"""

from ._chi2 import Chi2
from ._cosine import Cosine
from ._laplacian import Laplacian
from ._linear import Linear
from ._matern import Matern
from ._pairwise import pairwise
from ._polynomial import Polynomial
from ._rbf import RBF
from ._sigmoid import Sigmoid
from ._tanimoto import Tanimoto

__all__ = ["RBF", "Chi2", "Cosine", "Laplacian", "Linear", "Matern", "Polynomial", "Sigmoid", "Tanimoto", "pairwise"]

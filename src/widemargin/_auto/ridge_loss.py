"""The leave-one-out loss of kernel ridge regression on a few hundred rows, and its gradient.

It stands in for an SVM's error, because it is smooth and has a closed form. The kernel has two *terms*,

    K = weights[0] * exp(-sum of gammas[0, j] * (x_j - z_j)^2) + weights[1] * exp(-sum of gammas[1, j] * |x_j - z_j|).

With P the inverse of K + 1 + I, where the 1 serves as an intercept, and A = P Y, the model fitted without row i misses
its target by R[i] = A[i] / P[i, i] (Rasmussen and Williams, section 5.4.2). If whole groups are left out, P's block for
the group takes the place of P[i, i]. The loss is half the number of rows times the logarithm of the mean square of R.
For classes, a row that lies beyond its target counts as no error, as in the hinge loss.

Everything is in float32, since the result only steers a search.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._compiled.jit import compiled
from .._core.arrays import Floats, Indices, Mask

# Smaller kernel values would become subnormal numbers, which are slow.
_LEAST_EXPONENT = -30.0
# Keeps the gradient of the logarithm bounded where the rows are fitted perfectly.
_LEAST_LOSS = 1e-3


class Gradient(NamedTuple):
    mean_square: float
    features: Floats  # [feature, row]
    log_gammas: Floats  # [term, feature]
    log_weights: Floats  # [term]


class Targets(NamedTuple):
    values: Floats  # [row, output], centred, with a mean square of 1
    weights: Floats  # in float64, since they may be of any size
    groups: Indices | None
    are_classes: bool

    def take(self, rows: Indices) -> "Targets":
        groups = None if self.groups is None else self.groups[rows]
        return Targets(self.values[rows], self.weights[rows], groups, self.are_classes)


def loss_gradient(features: Floats, gammas: Floats, weights: Floats, targets: Targets) -> Gradient | None:
    """At features[feature, row]. None if rounding has made the matrix indefinite."""
    features, gammas = features.astype(np.float32, order="C"), gammas.astype(np.float32)
    terms = np.zeros((2, len(targets.values), len(targets.values)), np.float32)
    _subtract_distances(features, gammas, terms)
    np.exp(np.maximum(terms, _LEAST_EXPONENT, out=terms), out=terms)
    terms *= weights.astype(np.float32)[:, None, None]
    if (found := _matrix_gradient(terms[0] + terms[1], targets)) is None:
        return None
    mean_square, by_value = found
    terms *= by_value
    by_term = np.zeros((2, *features.shape), np.float32)
    _add_differences(features, terms, by_term)
    # Each pair counts twice, and the derivative of a square has another factor of two.
    by_term *= gammas[:, :, None] * np.array([-4, -2], np.float32)[:, None, None]
    log_gammas = np.einsum("tfr,fr->tf", by_term, features) / np.array([[2.0], [1.0]])
    return Gradient(mean_square, by_term[0] + by_term[1], log_gammas, terms.sum(axis=(1, 2)))


def _matrix_gradient(kernel: Floats, targets: Targets) -> tuple[float, Floats] | None:
    """The mean square of the errors, and the loss's derivative by each of the kernel's values."""
    kernel += 1
    kernel.flat[:: len(kernel) + 1] += 1
    if (inverse := _inverse(kernel)) is None:
        return None
    coef = inverse @ targets.values
    is_together: Mask | None = None if targets.groups is None else targets.groups[:, None] == targets.groups
    blocks = 1 / inverse.diagonal()[:, None] if is_together is None else _inverse(inverse * is_together)
    if blocks is None:
        return None
    misses = blocks * coef if is_together is None else blocks @ coef
    errors = np.where(misses * targets.values > 0, misses, 0) if targets.are_classes else misses
    errors = errors * (targets.weights / targets.weights.mean()).astype(np.float32)[:, None]
    mean_square = float((errors * misses).mean())
    errors /= (mean_square + _LEAST_LOSS) * errors.shape[1]
    if is_together is None:
        by_coef = blocks * errors
        through_blocks = inverse * (by_coef * misses).sum(axis=1)
    else:
        by_coef = blocks @ errors
        through_blocks = inverse @ (by_coef @ misses.T * is_together)
    gradient = through_blocks @ inverse - (inverse @ by_coef) @ coef.T
    return mean_square, (gradient + gradient.T) / 2


def _inverse(matrix: Floats) -> Floats | None:
    """Of a symmetric matrix, which is overwritten. None unless it is positive definite."""
    factor, failure = lapack.spotrf(matrix.T, lower=True, overwrite_a=True)
    if failure:
        return None
    half = lapack.spotri(factor, lower=True, overwrite_c=True)[0].T
    inverse = half + half.T
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse


@compiled
def _subtract_distances(features: Floats, gammas: Floats, exponents: Floats) -> None:
    for row in range(features.shape[1]):
        squared, plain = exponents[0, row], exponents[1, row]
        for feature in range(len(features)):
            line, own, first, second = features[feature], features[feature, row], gammas[0, feature], gammas[1, feature]
            for other in range(len(line)):
                distance = abs(line[other] - own)
                squared[other] -= first * distance * distance
                plain[other] -= second * distance


@compiled
def _add_differences(features: Floats, factors: Floats, sums: Floats) -> None:
    """For each feature and row: its differences from the other rows, and their signs, weighed by symmetric factors."""
    zero = np.float32(0)
    for feature in range(len(features)):
        line, differences, signs = features[feature], sums[0, feature], sums[1, feature]
        for other in range(len(line)):
            own, first, second = line[other], factors[0, other], factors[1, other]
            for row in range(len(line)):
                difference, factor = line[row] - own, second[row]
                differences[row] += first[row] * difference
                signs[row] += (factor if difference > 0 else zero) - (factor if difference < 0 else zero)

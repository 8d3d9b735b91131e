"""Solve the Newton system of `crammer_singer_newton`.

A row whose unit is spread over a set of classes *ties* them: it adds rate * x x' times the matrix that takes the
mean over that set from each of its classes. Rows x have a last feature, the intercept's, which is scaled so that the
regulariser adds the identity. The system is factorised over the weights or over the ties, whichever are fewer.
"""

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Floats, Indices, Mask, Matrix, to_dense
from ..._core.threads import ThreadGroup
from ..._gram.design import MatrixDesign
from ..newton_system import MOST_FACTORISED, Solver, conjugate_gradients, factorise

# Free intercepts are damped as if a row that was this many times as heavy as a typical one had been the origin.
_FREE_REACH = 1e3
_MOST_GRADIENT_WORK = 1e10


def solve_tied(
    design: MatrixDesign, held: Mask, rates: Floats, reach: float, downhill: Floats, threads: ThreadGroup
) -> Floats:
    """`held` is [row, class]; `downhill` and the step are [class, feature], with the intercepts last."""
    if reach == np.inf:
        reach = _FREE_REACH * (design.mean_squared_length + 1 / float(rates.mean()))
    counts, units = np.einsum("ik->i", held, dtype=np.intp), np.append(np.ones(len(design.centre)), reach**0.5)
    rows = np.flatnonzero(counts > 1)
    held, rates, ties = held[rows], rates[rows], int(counts.sum()) - len(counts)
    if not len(rows):
        return downhill * units**2
    if downhill.size <= min(MOST_FACTORISED, max(256, 2 * ties)):
        solve = _over_weights(design, rows, held, rates, units, threads)
    else:
        X, last = design.X[rows], np.full((len(rows), 1), units[-1])
        X = sp.hstack([X, last], format="csr") if sp.issparse(X) else np.hstack([X, last])
        solve = _over_ties(X, held, rates) if ties <= MOST_FACTORISED else _iteratively(X, held, rates, threads)
    step = solve((downhill * units).ravel()).reshape(downhill.shape) * units
    # Adding one vector to every class changes no shortfall, so only rounding asks for it.
    return step - step.mean(axis=0)


def _over_weights(
    design: MatrixDesign, rows: Indices, held: Mask, rates: Floats, units: Floats, threads: ThreadGroup
) -> Solver:
    classes, size = held.shape[1], len(units)
    system, weights = np.zeros((classes, size, classes, size)), rates / np.einsum("ik->i", held, dtype=np.intp)
    for first in range(classes - 1):
        holders = np.flatnonzero(held[:, first])
        partners = held[holders].T
        for second in first + 1 + np.flatnonzero(partners[first + 1 :].any(axis=1)):
            both = holders[partners[second]]
            system[first, :, second] = system[second, :, first] = -design.outer(rows[both], weights[both], threads)
    every = np.arange(classes)
    system[every, :, every] = -system.sum(axis=2)
    system *= units[:, None, None] * units
    matrix = system.reshape(classes * size, -1)
    return factorise(matrix, matrix.diagonal().copy())


def _over_ties(X: Matrix, held: Mask, rates: Floats) -> Solver:
    """By Woodbury's identity, on Helmert's contrasts: each class of a set against those before it."""
    places = held.cumsum(axis=1) - 1
    rows, classes = np.nonzero(held & (places > 0))
    before = places[rows, classes]
    contrasts = (held[rows] & (np.arange(held.shape[1]) < classes[:, None])).astype(np.float64)
    contrasts[np.arange(len(rows)), classes] = -before
    contrasts *= np.sqrt(rates[rows] / (before * (before + 1)))[:, None]
    gram = to_dense(X @ X.T)[np.ix_(rows, rows)] * (contrasts @ contrasts.T)
    inner, X = factorise(gram, gram.diagonal().copy()), X[rows]

    def solve(pull: Floats) -> Floats:
        along = np.einsum("ik,ik->i", X @ pull.reshape(held.shape[1], -1).T, contrasts)
        return pull - ((inner(along)[:, None] * contrasts).T @ X).ravel()

    return solve


def _iteratively(X: Matrix, held: Mask, rates: Floats, threads: ThreadGroup) -> Solver:
    counts = held.sum(axis=1, keepdims=True)
    weights = rates[:, None] * held

    def multiply(step: Floats) -> Floats:
        threads.check()
        scores = X @ step.reshape(held.shape[1], -1).T
        scores -= np.einsum("ik,ik->i", scores, held)[:, None] / counts
        return step + ((weights * scores).T @ X).ravel()

    diagonal = 1 + (weights * (1 - 1 / counts)).T @ (X.multiply(X) if sp.issparse(X) else X * X)
    steps = int(np.clip(_MOST_GRADIENT_WORK / (X.size * held.shape[1] * (8 if sp.issparse(X) else 1)), 20, 1000))
    return conjugate_gradients(multiply, diagonal.ravel(), steps)

"""Seeded cases for the tests of the L1 and Crammer-Singer solvers."""

import numpy as np
import scipy.sparse as sp

from widemargin._core.certificate import CertificateSpec
from widemargin._core.monitor import Monitor, Reporter
from widemargin._core.threads import ThreadGroup, one_blas_thread
from widemargin._gram.design import MatrixDesign
from widemargin._gram.layout import arrange
from widemargin._linear_svm.problem import LinearGoal

BIASES_SQUARED = (1.0, 0.0, np.inf, 100.0)


def run(solver, problem, X, tol=1e-7, max_iter=1000, guess=None, max_time=None, callback=None):
    reporter = Reporter(Monitor(max_time, callback, None))
    with one_blas_thread():
        return solver(
            problem, MatrixDesign(arrange(X)), LinearGoal(tol, tol, max_iter), reporter, ThreadGroup(1), guess
        )


def certificate_of(certify, problem, X, found, tol=1e-6):
    return certify(
        problem,
        found.w,
        found.b,
        X @ found.w.T + found.b,
        found.beta,
        found.beta.T @ X,
        CertificateSpec("", tol, False),
    )


def noisy_classes(seed, classes):
    """Rows, labels and penalties: tall or wide, with a repeated row and column, and some far from the origin."""
    random = np.random.default_rng(seed)
    rows, columns = (25, 40) if seed % 3 == 0 else (80, 6)
    X = random.normal(size=(rows, columns))
    labels = (X @ random.normal(size=(columns, classes)) + random.normal(size=(rows, classes))).argmax(axis=1)
    labels[:classes] = np.arange(classes)
    X[-1], X[:, -1] = X[-2], X[:, -2]
    return X + 50 * (seed % 5 == 1), labels, 10 ** random.uniform(-1.5, 1.5) * random.uniform(0.2, 3, rows)


def text_like(rows, columns, classes):
    random = np.random.default_rng(0)
    words = (columns ** random.random((rows, 15))).astype(np.int32) - 1
    X = sp.csr_array(
        (np.full(words.size, 0.25), words.ravel(), 15 * np.arange(rows + 1, dtype=np.int32)), (rows, columns)
    )
    X.sum_duplicates()
    return X, (X @ random.normal(size=(columns, classes))).argmax(axis=1)

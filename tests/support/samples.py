"""Small seeded data sets, and an independent solver for the textbook dual."""

import clarabel
import numpy as np
import scipy.sparse as sp


def blobs(rows=120, columns=4, classes=2, seed=0, spread=1.0):
    """Overlapping classes, each with at least one row."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(rows) % classes)
    centres = random.normal(size=(classes, columns)) * 2 / np.sqrt(columns)
    return centres[y] + spread * random.normal(size=(rows, columns)), y


def mostly_zeros(rows=900, columns=120, density=0.08, seed=0):
    """Large and empty enough for the sparse tiles, with a row that is all zeros."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns)) * (random.random((rows, columns)) < density)
    X[3] = 0
    return X, (X @ random.normal(size=columns) + random.normal(size=rows) > 0).astype(int)


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


def clarabel_solution(P, q, lower, upper, A, b):
    """Minimise x'Px/2 + q'x within a box, subject to Ax = b."""
    n = len(q)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    constraints = sp.vstack([sp.csr_matrix(np.reshape(A, (-1, n))), sp.eye(n), -sp.eye(n)], format="csc")
    cones = [clarabel.ZeroConeT(len(b)), clarabel.NonnegativeConeT(2 * n)]
    limits = np.concatenate([b, upper, -lower])
    solution = clarabel.DefaultSolver(sp.csc_matrix(np.triu(P)), q, constraints, limits, cones, settings).solve()
    assert str(solution.status) in ("Solved", "AlmostSolved")
    return solution


def clarabel_minimum(*problem):
    """Its x and its minimum."""
    solution = clarabel_solution(*problem)
    return np.array(solution.x), solution.obj_val


def svc_optimum(K, y, penalties):
    signs = np.where(y == y.max(), 1.0, -1.0)
    zeros = np.zeros(len(y))
    return -clarabel_minimum(K * np.outer(signs, signs), zeros - 1, zeros, zeros + penalties, signs, [0.0])[1]


def islands(rows=6000, count=12, seed=0):
    """Two numbers and a one-hot category, whose rows a narrow kernel does not connect; and a noisy wave as target."""
    random = np.random.default_rng(seed)
    X = np.hstack([random.random((rows, 2)), np.eye(count)[random.integers(count, size=rows)]])
    return X, np.sin(9 * X[:, 0] + X[:, 2:].argmax(axis=1)) + X[:, 1] - 0.5 + 0.4 * random.normal(size=rows)

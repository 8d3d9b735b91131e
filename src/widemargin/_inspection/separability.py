"""Decide whether a perceptron could separate its rows, by solving for the widest separator.

The intercept is a constant extra feature, so the problem is: minimise |v|^2 subject to sign * (v . row) >= 1.
A verdict rests on evidence: for "yes" a separator whose margin is then measured, and for "no" a weighted
mean of the signed rows that is zero but for rounding.
"""

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Indices, Matrix, Samples, central_point, recentred, to_dense
from .._core.monitor import Monitor, Reporter
from .._core.threads import ThreadGroup, cached_property, one_blas_thread
from .._gram.augmented import AugmentedGram
from .._gram.build import build_gram
from .._gram.design import MatrixDesign
from .._gram.layout import arrange, as_sparse
from .._kernel_svm.problems import DualProblem
from .._kernel_svm.solution import SolverSettings
from .._kernel_svm.solver import solve
from .._linear_svm.problem import linear_classification
from .._linear_svm.solution import LinearGoal, LinearSolution
from .._linear_svm.solver import solve_linear
from ..kernels import RBF, Laplacian, Linear
from ..kernels._choice import FittedKernel, is_builtin, is_indefinite

# Whether a separator exists (None if unknown), and the margin of the one that was found.
Verdict = tuple[bool | None, float]

_TOL = 1e-6
_ZERO_MEAN = 1e-11
# Kernel values carry squared lengths, so float64 resolves a margin only down to about this share of the radius.
_THINNEST = 1e-7
_STEPS_PER_ROW, _FEWEST_STEPS = 100, 300_000


class Separator:
    def __init__(
        self, kernel: FittedKernel, X: Samples, rows: Indices, bias: float, cache_bytes: float, threads: ThreadGroup
    ) -> None:
        self._kernel, self._X, self._rows, self._bias, self._threads = kernel, X, rows, bias, threads
        self._gram = AugmentedGram(
            build_gram(kernel, arrange(X) if is_builtin(kernel) else X, cache_bytes, False), bias
        )
        self._settings = SolverSettings(_TOL, _FEWEST_STEPS + _STEPS_PER_ROW * len(rows), True, cache_bytes)
        self.radius = float(self._gram.lengths[rows].max())

    def widest(self, signs: Floats) -> Verdict:
        if self._bias and signs.min() == signs.max():
            return True, 1.0  # the intercept alone
        if is_builtin(self._kernel) and self._has_contradiction(signs):
            return False, 0.0
        if is_indefinite(self._kernel):
            return None, 0.0
        if type(self._kernel) is Linear:
            return self._in_primal(signs)
        separable, margin = self._in_dual(signs)
        # These kernels separate any distinct rows, however thin the margin.
        return (True if type(self._kernel) in (RBF, Laplacian) and self._kernel.gamma else separable), margin

    @cached_property
    def _first_copy(self) -> Indices:
        """For each row, the place of the first that equals it."""
        X, first = self._X[self._rows], dict[bytes, int]()
        if sp.issparse(X):
            X = as_sparse(X)
            parts = map(slice, X.indptr[:-1], X.indptr[1:])
            keys = (X.indices[part].tobytes() + X.data[part].tobytes() for part in parts)
        else:
            keys = ((row + 0.0).tobytes() for row in X)  # adding zero turns -0.0 into 0.0
        return np.array([first.setdefault(key, place) for place, key in enumerate(keys)])

    def _has_contradiction(self, signs: Floats) -> bool:
        return bool((signs != signs[self._first_copy]).any())

    def _in_primal(self, signs: Floats) -> Verdict:
        """The verdict is made on scaled columns, centred if there is an intercept, since neither can change it."""
        X = arrange(self._X[self._rows])
        centre = central_point(X) if self._bias else np.zeros(X.shape[1])
        moved = recentred(X, centre)
        spans = np.ravel(to_dense(abs(moved).max(axis=0)))
        spans[spans == 0] = 1.0
        plain = arrange(moved @ sp.diags_array(1 / spans, format="csr"))
        found = self._hard_margin(plain, signs, np.inf if self._bias else 0.0)
        worst = float((signs * (plain @ found.w + found.b)).min())
        if not worst > 0:
            is_zero = np.abs(plain.T @ found.beta).max() < _ZERO_MEAN * np.abs(found.beta).sum()
            return (False if is_zero else None), 0.0
        w = found.w / spans
        margin = worst / float(np.hypot(np.linalg.norm(w), found.b - w @ centre))
        widest = self._hard_margin(X, signs, self._bias)
        worst = float((signs * (X @ widest.w + widest.b)).min())
        return True, max(margin, worst / float(np.hypot(np.linalg.norm(widest.w), widest.b)) if worst > 0 else 0.0)

    def _hard_margin(self, X: Matrix, signs: Floats, reach: float) -> LinearSolution:
        problem, goal = linear_classification(signs, np.ones(len(signs)), "hard", reach), LinearGoal(_TOL, _TOL, 2000)
        with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
            return solve_linear(problem, MatrixDesign(X), goal, Reporter(Monitor(None, None, None)), self._threads)

    def _in_dual(self, signs: Floats) -> Verdict:
        """The hard-margin dual. A free variable on the origin absorbs its equality, which is not wanted here."""
        rows, count = np.append(self._rows, len(self._gram.lengths) - 1), len(signs) + 1
        target = np.append(signs, 0.0)
        lower, upper = np.where(target > 0, 0.0, -np.inf), np.where(target < 0, 0.0, np.inf)
        problem = DualProblem(rows, np.arange(count), target, lower, upper, np.array([0, count]), np.zeros(count))
        with np.errstate(over="ignore", invalid="ignore"):
            solution = solve(problem, self._gram, self._settings, Reporter(Monitor(None, None, None)), self._threads)
        beta, scores = solution.beta[:-1], solution.scores[:-1]
        squared_norm, worst, total = float(beta @ scores), float((signs * scores).min()), float(np.abs(beta).sum())
        if solution.met_negative_curvature and not is_builtin(self._kernel):
            return None, 0.0
        if worst > 1e-15 * total * self.radius**2 and squared_norm > 0:
            return True, worst / squared_norm**0.5
        return (False if squared_norm <= (_THINNEST * self.radius * total) ** 2 else None), 0.0

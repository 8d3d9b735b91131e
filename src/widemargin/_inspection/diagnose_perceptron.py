"""Compare a perceptron's updates with Novikoff's bound, and decide whether its data is separable.

Both need the widest separator. The intercept is a constant extra feature, so the problem is: minimise |v|^2 subject
to sign * (v . row) >= 1. "Separable" is proved by a separator whose margin is then measured, and "inseparable" by a
weighted mean of the signed rows that is zero but for rounding.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import (
    MEGABYTE,
    Floats,
    Indices,
    Matrix,
    Samples,
    are_equal,
    central_point,
    count_rows,
    recentred,
    to_dense,
)
from .._core.labels import row_weights
from .._core.monitor import Monitor, Reporter
from .._core.threads import ThreadGroup, cached_property, one_blas_thread
from .._estimators.validation import targets
from .._gram.augmented import AugmentedGram
from .._gram.build import build_gram
from .._gram.design import MatrixDesign
from .._gram.layout import arrange, as_sparse
from .._kernel_svm.problems import DualProblem
from .._kernel_svm.solution import SolverSettings
from .._kernel_svm.solver import solve
from .._linear_svm.problem import LinearGoal, LinearSolution, linear_classification
from .._linear_svm.solver import solve_linear
from ..kernels import Linear
from ..kernels._choice import FittedKernel, Precomputed, is_builtin, is_indefinite, is_radial
from ..kernels._normal_form import factors_of
from .advice import about_overfitting, about_scales
from .diagnosis import PerceptronDiagnosis


def diagnose_perceptron(model: Any, X: Any, y: Any, sample_weight: Any, names: Any) -> PerceptronDiagnosis:
    scores, X = model._from_scores(X, np.transpose).T, model._new_rows(X)
    count, classes, kernel = count_rows(X), model.classes_.tolist(), model._decision.expansion.kernel
    if isinstance(kernel, Precomputed) and X.shape[0] != X.shape[1]:
        raise ValueError(f"X must be the square matrix that the model was fitted on; got shape {X.shape}.")
    y, weights = targets(model, y, count), row_weights(sample_weight, count)
    membership = np.array([y == name for name in model.classes_])
    if unknown := set(y[~membership.any(axis=0) & (weights > 0)].tolist()) - _weightless(model):
        raise ValueError(f"y holds the labels {list(unknown)[:10]}, which are not among the model's {classes}.")
    weights = weights * (model.class_weight_ @ membership)
    rows, alpha = np.flatnonzero(weights), np.zeros(scores.shape)
    if _is_training_data(model, X):
        alpha[:, model.support_] = np.abs(model.dual_coef_)
    else:
        alpha[:] = np.nan
    separator = HardMarginSolver(kernel, X, rows, model._bias, model.cache_size * MEGABYTE, model._threads())
    updates = np.atleast_2d(model.mistakes_).sum(axis=1).tolist()

    parts = []
    for decision, positive in enumerate([1] if len(classes) == 2 else range(len(classes))):
        signs = np.where(membership[positive], 1.0, -1.0)
        margins = signs * scores[decision]
        separable, margin = separator.widest(signs[rows])
        separable = True if (margins[rows] > 0).all() else separable
        parts.append(
            PerceptronDiagnosis(
                separable,
                margin,
                separator.radius,
                np.inf if _has_budget(model) else _novikoff_bound(separator.radius, margin, weights[rows]),
                model.n_updates_ if len(classes) == 2 else updates[decision],
                alpha[decision],
                margins,
                (),
                (classes[positive], classes[0] if len(classes) == 2 else None),
            )
        )
    whole = parts[0] if len(parts) == 1 else _combine(parts, model.n_updates_)
    advice = (*_about_training(model, whole), *about_overfitting(kernel, X), *about_scales(kernel, X, names))
    return replace(whole, advice=advice)


def _is_training_data(model: Any, X: Samples) -> bool:
    """Whether `support_` indexes X: it does for the training data, or for a linear stream's last batch."""
    if model.support_.max(initial=-1) >= count_rows(X):
        return False
    return not is_builtin(model._decision.expansion.kernel) or are_equal(X[model.support_], model.support_vectors_)


def _weightless(model: Any) -> set[Any]:
    factors = model.class_weight if isinstance(model.class_weight, dict) else {}
    return {name for name, factor in factors.items() if factor == 0}


def _has_budget(model: Any) -> bool:
    return getattr(model, "budget", None) is not None


def _novikoff_bound(radius: float, margin: float, weights: Floats) -> float:
    # With steps r, (margin * sum r)^2 <= |w|^2 <= radius^2 * max r * sum r, and each step adds min r or more.
    return float((radius / margin) ** 2 * weights.max() / weights.min()) if margin > 0 else np.inf


def _combine(parts: list[PerceptronDiagnosis], updates: int) -> PerceptronDiagnosis:
    verdicts = {part.separable for part in parts}
    return PerceptronDiagnosis(
        False if False in verdicts else None if None in verdicts else True,
        min(part.margin for part in parts),
        parts[0].radius,
        sum(part.novikoff_bound for part in parts),
        updates,
        np.max([part.alpha for part in parts], axis=0),
        np.min([part.functional_margin for part in parts], axis=0),
        (),
        None,
        tuple(parts),
    )


def _about_training(model: Any, whole: PerceptronDiagnosis) -> list[str]:
    if whole.separable is False:
        remedy = "Use keep='average' or keep='best'" if model.keep == "last" else "Try a richer kernel"
        return [
            f"No separator exists, so no number of passes would end in a clean one. {remedy}, or a soft-margin SVC."
        ]
    if whole.separable is None:
        return ["Neither a separator nor a proof against one was found. A soft-margin SVC needs neither."]
    if model.converged_ and model.keep == "average" and (whole.functional_margin <= 0).any():
        return ["The last pass was clean, but the average still remembers earlier mistakes. Use keep='last'."]
    if model.converged_:
        return []
    if _has_budget(model):
        return ["The data is separable, but a budget forgets rows, so a clean pass may never come. Raise budget."]
    if not whole.margin:
        return ["The data is separable in theory, by a margin too thin for float64. Use a soft-margin SVC."]
    remedy = "Raise max_iter" if getattr(model, "tol", None) is None else "Set tol=None and raise max_iter"
    return [
        f"The data is separable, so more passes would end in a clean one, within {whole.novikoff_bound:.3g} updates. "
        f"{remedy}, or let SVC(C=float('inf')) find the widest separator directly."
    ]


# Whether a separator exists (None if unknown), and the margin of the one that was found.
Separability = tuple[bool | None, float]

_TOL = 1e-6
_ZERO_MEAN = 1e-11
# Kernel values carry squared lengths, so float64 resolves a margin only down to about this share of the radius.
_LEAST_RELATIVE_MARGIN = 1e-7
_STEPS_PER_ROW, _FEWEST_STEPS = 100, 300_000


class HardMarginSolver:
    """Solves for the widest separator of the same rows, under one labelling after another."""

    def __init__(
        self, kernel: FittedKernel, X: Samples, rows: Indices, bias: float, cache_bytes: float, threads: ThreadGroup
    ) -> None:
        self._kernel, self._X, self._rows, self._bias, self._threads = kernel, X, rows, bias, threads
        self._gram = AugmentedGram(
            build_gram(kernel, arrange(X) if is_builtin(kernel) else X, cache_bytes, False), bias
        )
        self._settings = SolverSettings(_TOL, _FEWEST_STEPS + _STEPS_PER_ROW * len(rows), True, cache_bytes)
        self.radius = float(self._gram.lengths[rows].max())

    def widest(self, signs: Floats) -> Separability:
        if self._bias and signs.min() == signs.max():
            return True, 1.0  # the intercept alone
        if is_builtin(self._kernel) and self._has_conflicting_labels(signs):
            return False, 0.0
        if is_indefinite(self._kernel):
            return None, 0.0
        if type(self._kernel) is Linear:
            return self._in_primal(signs)
        separable, margin = self._in_dual(signs)
        # A radial kernel on every column separates any distinct rows, however thin the margin.
        reads_all = (columns is None and np.all(part.gamma) for part, columns in factors_of(self._kernel))
        return (True if is_radial(self._kernel) and any(reads_all) else separable), margin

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

    def _has_conflicting_labels(self, signs: Floats) -> bool:
        return bool((signs != signs[self._first_copy]).any())

    def _in_primal(self, signs: Floats) -> Separability:
        """Columns are scaled, and centred if there is an intercept, since neither changes separability."""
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

    def _in_dual(self, signs: Floats) -> Separability:
        """Solve the hard-margin dual. A free variable for an extra row of zeros cancels the equality constraint."""
        rows, count = np.append(self._rows, len(self._gram.lengths) - 1), len(signs) + 1
        target = np.append(signs, 0.0)
        lower, upper = np.where(target > 0, 0.0, -np.inf), np.where(target < 0, 0.0, np.inf)
        bounds = np.array([0, count])
        problem = DualProblem(rows, bounds, np.arange(count), target, lower, upper, bounds, np.zeros(count))
        with np.errstate(over="ignore", invalid="ignore"):
            solution = solve(problem, self._gram, self._settings, Reporter(Monitor(None, None, None)), self._threads)
        beta, scores = solution.beta[:-1], solution.scores[:-1]
        squared_norm, worst, total = float(beta @ scores), float((signs * scores).min()), float(np.abs(beta).sum())
        if solution.met_negative_curvature and not is_builtin(self._kernel):
            return None, 0.0
        if worst > 1e-15 * total * self.radius**2 and squared_norm > 0:
            return True, worst / squared_norm**0.5
        return (False if squared_norm <= (_LEAST_RELATIVE_MARGIN * self.radius * total) ** 2 else None), 0.0

"""Set a perceptron's record beside what its data allowed."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import MEGABYTE, Floats, Samples, are_equal, count_rows
from .._core.labels import row_weights
from .._estimators.validation import targets
from ..kernels._choice import Precomputed, is_builtin
from .advice import about_memorising, about_scales
from .diagnosis import PerceptronDiagnosis
from .separability import Separator


def diagnose_perceptron(model: Any, X: Any, y: Any, sample_weight: Any, names: Any) -> PerceptronDiagnosis:
    scores, X = model._from_scores(X, np.transpose).T, model._new_rows(X)
    count, classes, kernel = count_rows(X), model.classes_.tolist(), model._decision.expansion.kernel
    if isinstance(kernel, Precomputed) and X.shape[0] != X.shape[1]:
        raise ValueError(f"X must be the square matrix that the model was fitted on; got shape {X.shape}.")
    y, weights = targets(model, y, count), row_weights(sample_weight, count)
    membership = np.array([y == name for name in model.classes_])
    if strangers := set(y[~membership.any(axis=0) & (weights > 0)].tolist()) - _weightless(model):
        raise ValueError(f"y holds the labels {list(strangers)[:10]}, which are not among the model's {classes}.")
    weights = weights * (model.class_weight_ @ membership)
    rows, alpha = np.flatnonzero(weights), np.zeros(scores.shape)
    if _holds_the_voters(model, X):
        alpha[:, model.support_] = np.abs(model.dual_coef_)
    else:
        alpha[:] = np.nan
    separator = Separator(kernel, X, rows, model._bias, model.cache_size * MEGABYTE, model._threads())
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
                np.inf if _forgets(model) else _novikoff_bound(separator.radius, margin, weights[rows]),
                model.n_updates_ if len(classes) == 2 else updates[decision],
                alpha[decision],
                margins,
                (),
                (classes[positive], classes[0] if len(classes) == 2 else None),
            )
        )
    whole = parts[0] if len(parts) == 1 else _combine(parts, model.n_updates_)
    advice = (*_about_training(model, whole), *about_memorising(kernel, X), *about_scales(kernel, X, names))
    return replace(whole, advice=advice)


def _holds_the_voters(model: Any, X: Samples) -> bool:
    """False for other data than the model's own, or than a linear stream's last batch."""
    if model.support_.max(initial=-1) >= count_rows(X):
        return False
    return not is_builtin(model._decision.expansion.kernel) or are_equal(X[model.support_], model.support_vectors_)


def _weightless(model: Any) -> set[Any]:
    factors = model.class_weight if isinstance(model.class_weight, dict) else {}
    return {name for name, factor in factors.items() if factor == 0}


def _forgets(model: Any) -> bool:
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
    if _forgets(model):
        return ["The data is separable, but a budget forgets rows, so a clean pass may never come. Raise budget."]
    if not whole.margin:
        return ["The data is separable in theory, by a margin too thin for float64. Use a soft-margin SVC."]
    return [
        f"The data is separable, so more passes would end in a clean one, within {whole.novikoff_bound:.3g} updates. "
        "Raise max_iter, or let SVC(C=float('inf')) find the widest separator directly."
    ]

"""The usual reasons for a poor model, in plain words."""

from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Floats, Samples, count_rows, to_dense
from .._core.text import printable
from ..kernels import Linear
from ..kernels._choice import FittedKernel, is_builtin, is_for_counts, is_radial
from ..kernels._normal_form import factors_of
from .audit import AuditData
from .diagnosis import Diagnosis
from .families import family, has_l1_penalty, has_squared_loss, is_one_class, is_regression

_NEARLY_ALL = 0.9
# Below this many rows, shares of them say little.
_FEWEST_ROWS = 20
_WIDEST_SCALE_RATIO = 50.0
_SAMPLE_ROWS, _SAMPLE_NEIGHBOURS = 200, 20_000
# A model overfits if a typical row's kernel values against the others sum to less than this. The second limit
# applies when at least half of the rows are free support vectors.
_LEAST_KERNEL_SUM, _LEAST_KERNEL_SUM_IF_MOST_FREE = 0.1, 2.0
# A regression underfits if the slope of its targets against its predictions exceeds this.
_UNDERFIT_SLOPE = 1.5
# A model of fewer rows is quick to use, however many of them it keeps.
_FEWEST_ROWS_TO_BE_SLOW = 1000
# The share of a one-class model's weight that may lie on its boundary.
_MOST_ON_BOUNDARY = 0.2


def advise_svm(model: Any, data: AuditData, whole: Diagnosis, names: Any) -> tuple[str, ...]:
    rows, bound, free = (sum(len(getattr(part, name)) for part in whole.pairs) for name in ("rows", "bound", "free"))
    # Overfitting is tested first: a gamma that is too large also puts multipliers at C, and raising C would not help.
    fit = about_overfitting(
        data.kernel, data.X, _LEAST_KERNEL_SUM if free < 0.5 * rows else _LEAST_KERNEL_SUM_IF_MOST_FREE
    )
    if has_l1_penalty(model) and not to_dense(model.coef_).any():
        fit = ["The L1 penalty has set every weight to zero, so the model is a constant. Raise C above l1_min_c(X, y)."]
    if not fit and rows >= _FEWEST_ROWS:
        if is_regression(model):
            fit = _about_regression(model, data, whole)
        elif is_one_class(model):
            fit = _about_one_class(model, data, whole)
        elif bound >= _NEARLY_ALL * (bound + free) and _fills_a_class(data, whole):
            limit, remedy = ("their limit", "Lower nu") if family(model) == "NuSVC" else ("C", "Raise C")
            fit = [
                f"Nearly all multipliers are at {limit} ({bound} of {bound + free}), so the model is little more than "
                f"a difference of class means and probably underfits. {remedy}; if that does not help, the classes "
                "overlap too much for this kernel."
            ]
    return (*_about_conditions(model, whole), *fit, *about_scales(data.kernel, data.X, names))


def _about_conditions(model: Any, whole: Diagnosis) -> list[str]:
    if not whole.kkt.failed:
        return []
    failed = ", ".join(name.replace("_", " ") for name in whole.kkt.failed)
    # Multipliers that were made from the residuals may be at fault themselves.
    verdict = "is not" if hasattr(model, "dual_coef_") else "is not shown to be"
    return [
        f"The model {verdict} the optimum for this data: it fails {failed}. Check that X, y and sample_weight are "
        "those that it was fitted on, and that the fit was not stopped early."
    ]


def _fills_a_class(data: AuditData, whole: Diagnosis) -> bool:
    """Whether some class is nearly all bound. With uneven classes, only the smaller one can be."""
    takes_part = ~np.isnan(whole.slack)
    return bool((np.bincount(data.y, whole.kind == "bound") > 0.7 * np.bincount(data.y, takes_part)).any())


def _about_regression(model: Any, data: AuditData, whole: Diagnosis) -> list[str]:
    y, epsilon, name = data.y[data.rows], whole.epsilon or 0.0, family(model)
    residual, spread, support = whole._standing[data.rows], float(y.std()), len(whole.free) + len(whole.bound)
    if epsilon > spread > 0:
        return [
            f"The tube is wider than the targets: epsilon is {epsilon:.3g} and their standard deviation {spread:.3g}, "
            f"so only {support} of {len(y)} rows shape the model. "
            + ("Raise nu or C." if name == "NuSVR" else "Lower epsilon, or scale y.")
        ]
    if (has_squared_loss(model) or len(whole.bound) >= _NEARLY_ALL * support) and _underfits(y, y - residual):
        return [
            f"C holds the model back: its predictions have a standard deviation of {np.std(y - residual):.3g}, and the "
            f"targets {spread:.3g}, so it probably underfits. Raise C, or scale y: C and epsilon are in its units."
        ]
    is_large = len(y) >= _FEWEST_ROWS_TO_BE_SLOW and type(data.kernel) is not Linear
    typical = float(np.median(np.abs(residual)))
    if name == "SVR" and is_large and support >= _NEARLY_ALL * len(y) and epsilon < typical:
        return [
            f"Nearly all rows are support vectors ({support} of {len(y)}), because epsilon={epsilon:.3g} is far below "
            f"the typical residual, {typical:.3g}. Raise epsilon toward that for a smaller and quicker model."
        ]
    return []


def _underfits(y: Floats, predictions: Floats) -> bool:
    """Whether scaling the predictions up would fit much better, by more than chance."""
    (variance, shared), (_, target_variance) = np.cov(predictions, y)
    return bool(shared > _UNDERFIT_SLOPE * variance and shared**2 * len(y) > 9 * variance * target_variance > 0)


def _about_one_class(model: Any, data: AuditData, whole: Diagnosis) -> list[str]:
    if np.abs(whole._standing[data.rows]).max() <= 10 * model.tol:
        return [
            "Every row's decision value is close to zero, so tol decides which rows are outliers. Raise nu or lower "
            "tol. A linear or polynomial kernel separates the rows from the origin, and fails on centred data."
        ]
    share = float(data.weights[whole.free].sum() / data.weights.sum())
    if share <= _MOST_ON_BOUNDARY or len(whole.free) < _FEWEST_ROWS:
        return []
    return [
        f"{share:.0%} of the rows lie on the boundary, which therefore hugs them: new rows of the same kind will be "
        f"flagged far more often than nu={model.nu:g} suggests. Lower gamma, or fit on more rows."
    ]


def about_overfitting(kernel: FittedKernel, X: Samples, least_sum: float = _LEAST_KERNEL_SUM) -> list[str]:
    count = count_rows(X)
    if not is_radial(kernel) or count < _FEWEST_ROWS:
        return []
    neighbours = X[:: 1 + count // _SAMPLE_NEIGHBOURS]
    values = kernel(neighbours[:: 1 + neighbours.shape[0] // _SAMPLE_ROWS], neighbours) / kernel(X[:1])
    # A row's copies, itself among them, tell nothing of how the model treats a new row.
    kernel_sum = float(np.median(np.where(values < 1 - 1e-9, values, 0.0).sum(axis=1))) * count / neighbours.shape[0]
    if kernel_sum >= least_sum or (values >= 1 - 1e-9).sum(axis=1).mean() > 5:
        return []
    gamma = getattr(kernel, "gamma", None)
    cause = f"gamma={gamma:.3g} is" if isinstance(gamma, Real) else "The kernel's gammas are"
    return [
        f"{cause} so large that the model memorises: a typical row's kernel values against all "
        f"the others add up to {kernel_sum:.2g}, so a new row gets little but the intercept. Lower gamma, or use "
        "gamma='scale'."
    ]


def about_scales(kernel: FittedKernel, X: Samples, names: Any) -> list[str]:
    """Only columns that one kernel reads together can drown each other, and not if each has its own gamma."""
    if not is_builtin(kernel):
        return []
    spreads = _spreads(X)
    for part, columns in factors_of(kernel):
        varying = np.flatnonzero(spreads > 0) if columns is None else columns[spreads[columns] > 0]
        if len(varying) < 2 or isinstance(getattr(part, "gamma", None), tuple):
            continue
        widest, typical = varying[spreads[varying].argmax()], np.quantile(spreads[varying], 0.25, method="lower")
        if spreads[widest] > _WIDEST_SCALE_RATIO * typical:
            name = f"column {widest}" if names is None else f"column '{printable(names[widest])}'"
            scaler = "MinMaxScaler" if is_for_counts(kernel) else "StandardScaler"
            return [
                f"The columns are on very different scales: {name} spans {spreads[widest]:.3g}, while a quarter of "
                f"them span {typical:.3g} or less, and hardly count. Scale them first, with {scaler} in a Pipeline."
            ]
    return []


def _spreads(X: Samples) -> Floats:
    """Ranges, not deviations: a rare word or category has a tiny deviation and is not badly scaled."""
    spreads = X.max(axis=0) - X.min(axis=0)
    return np.ravel(spreads.toarray() if sp.issparse(spreads) else spreads)

"""The usual reasons for a poor model, in plain words."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._arrays import Floats, Samples, count_rows
from .._text import printable
from ..kernels import RBF, Laplacian
from ..kernels._choice import FittedKernel, is_builtin
from .audit import Audit
from .diagnosis import Diagnosis

_NEARLY_ALL = 0.9
# Below this many rows, shares of them say little.
_FEWEST_ROWS = 20
_WIDEST_SCALE_RATIO = 50.0
_SAMPLE_ROWS, _SAMPLE_NEIGHBOURS = 200, 20_000
# A row's summed kernel values against the others. The higher limit holds once most rows are on the margin.
_ALONE, _LONELY = 0.1, 2.0


def advise_svm(audit: Audit, whole: Diagnosis, parts: list[Diagnosis], names: Any) -> tuple[str, ...]:
    advice = []
    if whole.kkt.failed:
        failed = ", ".join(name.replace("_", " ") for name in whole.kkt.failed)
        advice.append(
            f"The model is not the optimum for this data: it fails {failed}. Check that X, y and sample_weight are "
            "those that it was fitted on, and that the fit was not stopped early."
        )
    rows, bound, free = (sum(len(getattr(part, name)) for part in parts) for name in ("rows", "bound", "free"))
    memorises = about_memorising(audit.kernel, audit.X, _ALONE if free < 0.5 * rows else _LONELY)
    # A kernel that sees no neighbours also puts multipliers at C, and raising C would not help there.
    if (
        not memorises
        and rows >= _FEWEST_ROWS
        and bound >= _NEARLY_ALL * (bound + free)
        and _fills_a_class(audit, whole)
    ):
        advice.append(
            f"Nearly all multipliers are at C ({bound} of {bound + free}), so the model is little more than a "
            "difference of class means and probably underfits. Raise C; if that does not help, the classes "
            "overlap too much for this kernel."
        )
    return (*advice, *memorises, *about_scales(audit.kernel, audit.X, names))


def _fills_a_class(audit: Audit, whole: Diagnosis) -> bool:
    """Whether some class is nearly all bound. With uneven classes, only the smaller one can be."""
    _, labels = np.unique(audit.y, return_inverse=True)
    takes_part = ~np.isnan(whole.slack)
    return bool((np.bincount(labels, whole.kind == "bound") > 0.7 * np.bincount(labels, takes_part)).any())


def about_memorising(kernel: FittedKernel, X: Samples, least_company: float = _ALONE) -> list[str]:
    count = count_rows(X)
    if type(kernel) not in (RBF, Laplacian) or count < _FEWEST_ROWS:
        return []
    neighbours = X[:: 1 + count // _SAMPLE_NEIGHBOURS]
    values = kernel(neighbours[:: 1 + neighbours.shape[0] // _SAMPLE_ROWS], neighbours)
    # A row's copies, itself among them, tell nothing of how the model treats a new row.
    company = float(np.median(np.where(values < 1 - 1e-9, values, 0.0).sum(axis=1))) * count / neighbours.shape[0]
    if company >= least_company or (values >= 1 - 1e-9).sum(axis=1).mean() > 5:
        return []
    return [
        f"gamma={kernel.gamma:.3g} is so large that the model memorises: a typical row's kernel values against all "
        f"the others add up to {company:.2g}, so a new row gets little but the intercept. Lower gamma, or use "
        "gamma='scale'."
    ]


def about_scales(kernel: FittedKernel, X: Samples, names: Any) -> list[str]:
    if not is_builtin(kernel):
        return []
    spreads = _spreads(X)
    varying = np.flatnonzero(spreads > 0)
    if len(varying) < 2:
        return []
    widest, typical = varying[spreads[varying].argmax()], np.quantile(spreads[varying], 0.25, method="lower")
    if spreads[widest] <= _WIDEST_SCALE_RATIO * typical:
        return []
    name = f"column {widest}" if names is None else f"column '{printable(names[widest])}'"
    return [
        f"The columns are on very different scales: {name} spans {spreads[widest]:.3g}, while a quarter of them span "
        f"{typical:.3g} or less, and hardly count. Scale them first, with StandardScaler in a Pipeline."
    ]


def _spreads(X: Samples) -> Floats:
    """Ranges, not deviations: a rare word or category has a tiny deviation and is not badly scaled."""
    spreads = X.max(axis=0) - X.min(axis=0)
    return np.ravel(spreads.toarray() if sp.issparse(spreads) else spreads)

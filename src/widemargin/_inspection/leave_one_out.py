"""Exact leave-one-out answers of a fitted kernel SVM."""

import threading
import warnings
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._cluster.together import in_memory
from .._core.arrays import Array, Floats, Indices
from .._core.certificate import Status, combine
from .._core.labels import ClassLabels
from .._core.monitor import Monitor
from .._core.notebook import html_block, html_table
from .._core.progress import ProgressBar
from .._estimators.kernel_model import fit_kernel
from .._estimators.kernel_svm import KernelSVM
from .._estimators.left_out import LeftOutPairs, LeftOutProblems, LeftOutSingle
from .._estimators.validation import check_parameters
from .._gram.stored import StoredGram, matrices_that_fit
from .._kernel_svm.fit import FitContext
from .._models.pairs import DualCoefficients
from .audit import AuditData
from .certify import audit
from .families import LINEAR_SVMS, family, is_one_class, is_prepared, task_of, unwrap

_SHOWN_SUSPECTS = 10


@dataclass(frozen=True, eq=False, repr=False)
class LeftOut:
    """What each row gets from the model that is fitted without it.

    Attributes
    ----------
    scores, predictions : arrays
        Shaped as ``decision_function`` and ``predict`` give them. A regression's scores are its predictions.
    suspects : array of int
        The wrongly predicted rows, the most surely wrong first. For a regression, those outside the tube; for a
        one-class model, the outliers.
    """

    scores: Floats
    predictions: Array
    suspects: Indices
    _task: str

    def __repr__(self) -> str:
        worst = f"\nThe worst: rows {', '.join(map(str, self.suspects[:_SHOWN_SUSPECTS]))}"
        return self._heading + worst * (len(self.suspects) > 0)

    def _repr_html_(self) -> str:
        worst = self.suspects[:_SHOWN_SUSPECTS]
        columns = {"worst rows": worst, "prediction": self.predictions[worst]}
        if self._task != "regression" and self.scores.ndim == 1:
            columns["score"] = self.scores[worst]
        lines = [list(columns), *zip(*(column.tolist() for column in columns.values()), strict=True)]
        return html_block(self._heading, html_table(lines) if len(worst) else "")

    @property
    def _heading(self) -> str:
        count, wrong = len(self.predictions), len(self.suspects)
        fault = {"classification": "predicted wrongly", "regression": "outside the tube", "one-class": "outliers"}
        return f"Leave-one-out: {wrong:,} of {count:,} rows ({wrong / count:.2%}) are {fault[self._task]}"


def leave_one_out(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, n_jobs: int | None = None, verbose: bool = False
) -> LeftOut:
    """Give each training row's score and prediction from the model fitted without it, exactly and without n fits.

    Every such model has this one's C, numeric gamma and class weights.

    Parameters
    ----------
    model : fitted kernel SVM, or a Pipeline or search that ends in one, or a model that the command saved
        `SVC` and `SVR` are quick. The other formulations are refitted for each row, from this model's solution.
    X, y, sample_weight
        As they were given to ``fit``. y is None for a one-class model.
    n_jobs : int, default=None
        Threads; None or -1 for all usable cores. The result does not depend on it.
    verbose : bool, default=False
        Whether to draw a progress bar on standard error.

    Returns
    -------
    result : LeftOut
        With ``scores``, ``predictions`` and ``suspects``.

    Examples
    --------
    >>> from widemargin import SVC
    >>> X, y = [[0], [1], [2], [3], [7], [8], [9], [10]], [0, 1, 0, 0, 1, 1, 1, 1]
    >>> leave_one_out(SVC(kernel="linear").fit(X, y), X, y).suspects
    array([1])
    """
    if is_prepared(model):
        return model._leave_one_out(X, y, sample_weight, n_jobs=n_jobs, verbose=verbose)
    X, y, sample_weight = in_memory(X, y, sample_weight)
    model, X = unwrap(model, X)
    if not isinstance(model, KernelSVM):
        name = family(model) or ""
        hint = f" For a linear model, use {name.removeprefix('Linear')}(kernel='linear')." * (name in LINEAR_SVMS)
        raise TypeError(
            "leave_one_out needs a fitted widemargin SVC, SVR, NuSVC, NuSVR or OneClassSVM, or a search or Pipeline "
            f"that ends in one; got {type(model).__name__}.{hint}"
        )
    data = _training_data(model, X, y, sample_weight)
    model, expansion = copy(model), model._decision.expansion
    model.n_jobs = n_jobs
    check_parameters(model, model._own_rules)
    problems = _problems(model, data, y)
    problems.start_from(DualCoefficients(expansion.support, expansion.coef, expansion.bounds))
    arranged = fit_kernel(model, data.X, data.weights)[1]
    context = model._context(expansion.kernel, arranged, Monitor(None, None, None), not is_one_class(model))
    context = _with_stored_matrix(context, problems)
    progress, outcome = _Progress(problems.size, verbose), "interrupted"
    try:
        answers, outcome = problems.answers(context, progress.advance), "done"
    finally:
        progress.close(outcome)
    assert answers is not None
    if not answers.is_solved:
        message = (
            "Some leave-one-out fits stalled short of tol, so their scores are inexact. Scale the data, or lower C."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    suspects = np.argsort(-answers.errors, kind="stable")[: np.count_nonzero(answers.errors > -np.inf)]
    return LeftOut(answers.scores, answers.predictions, suspects, task_of(model))


def _training_data(model: Any, X: Any, y: Any, sample_weight: Any) -> AuditData:
    """Refuses data on which the model is clearly farther from the optimum than its own certificate says."""
    data, audits = audit(model, X, y, sample_weight)
    with np.errstate(over="ignore", invalid="ignore"):
        found, own = combine([audited.certificate for audited in audits]), model.certificate_
    if (found.status == Status.INFEASIBLE and own.status.is_solved) or found.kkt_violation > 2 * max(
        own.kkt_violation, own.tol
    ):
        raise ValueError(
            f"The model is not the optimum for this data (its KKT violation there is {found.kkt_violation:.3g}). "
            "Pass the X, y and sample_weight that it was fitted on, and change no parameter after the fit."
        )
    return data


def _problems(model: Any, data: AuditData, y: Any) -> LeftOutProblems:
    if not hasattr(model, "classes_"):
        return LeftOutSingle(model, None if is_one_class(model) else data.y, data.weights)
    labels = ClassLabels(model.classes_, data.y, data.weights * data.class_factors[data.y])
    return LeftOutPairs(model, labels, np.ravel(y))


def _with_stored_matrix(context: FitContext, problems: LeftOutProblems) -> FitContext:
    """Every value is needed, so the matrix pays whenever it fits in the cache."""
    rows, cache_bytes = np.arange(context.row_count), context.settings.cache_bytes
    if isinstance(context.gram, StoredGram):
        return replace(context, stored=context.gram)
    if problems.largest > context.largest_stored_problem or not matrices_that_fit(len(rows), cache_bytes):
        return context
    return replace(context, stored=StoredGram.of(context.gram, rows, context.row_count, context.threads))


class _Progress:
    def __init__(self, total: int, is_shown: bool) -> None:
        self._total, self._done, self._lock = total, 0.0, threading.Lock()
        self._bar = ProgressBar("Leave-one-out") if is_shown else None

    def advance(self, count: float) -> None:
        if self._bar is not None:
            with self._lock:
                self._done += count
            self._bar.update(self._done / self._total, "")

    def close(self, outcome: str) -> None:
        if self._bar is not None:
            self._bar.close(outcome, round(self._done / self._total, 9))

"""What every estimator does around a fit: check parameters, report progress, warn, and fail cleanly."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from functools import partial
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from .._core.arrays import Array, Floats, Samples, is_dask, slice_rows
from .._core.certificate import Certificate, Status
from .._core.monitor import Listener, Monitor, Progress
from .._core.progress import ConvergenceBar
from .._core.threads import ThreadGroup, thread_count
from .._legacy import current_attributes
from .._models.decision_function import batches
from .validation import Rule, check_parameters, numeric_rows

_SCALE = "Consider pre-processing your data with StandardScaler or MinMaxScaler"


def _one_row_like(X: Any) -> Any:
    if not hasattr(X, "columns"):
        return np.zeros((1, *X.shape[1:]))
    import pandas

    return pandas.DataFrame(0.0, [0], X.columns)


def _skl2onnx_hook(name: str) -> Any:
    """Only skl2onnx asks for these, so the exporter, which stands above the estimators, is loaded only then."""
    return getattr(import_module("widemargin._formats.onnx.converter"), name)


class Estimator(BaseEstimator):
    _own_rules: ClassVar[Mapping[str, Rule]] = {}
    n_jobs: int | None
    intercept_: Any
    _decision: Any  # a DecisionFunction, or a property that makes one

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(current_attributes(state))

    def __sklearn_is_fitted__(self) -> bool:
        return "intercept_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def onnx_parser(self) -> Any:
        """For skl2onnx, which finds by this method and the next two how to convert an estimator."""
        return partial(_skl2onnx_hook("declare_outputs"), self)

    def onnx_shape_calculator(self) -> Any:
        return _skl2onnx_hook("keep_shapes")

    def onnx_converter(self) -> Any:
        return _skl2onnx_hook("convert")

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. "
                "Call 'fit' with appropriate arguments before using this estimator."
            )

    def _threads(self) -> ThreadGroup:
        return ThreadGroup(thread_count(self.n_jobs))

    def _new_rows(self, X: Any) -> Samples:
        return numeric_rows(self, X, reset=False)

    def _scorer(self) -> tuple[int, Callable[[Samples], Floats]]:
        """How many sums a row needs at once, and the function from rows to their scores less the intercepts."""
        return self._decision.expansion.height, partial(self._decision.sums, threads=self._threads())

    def _from_scores(self, X: Any, answer: Callable[[Floats], Array], only_votes: bool = False) -> Array:
        """Apply `answer` to scores[decision, row], a batch of rows at a time, and join its results.

        With `only_votes`, the scores need only elect the right class, one against one.
        """
        self._require_fit()
        if is_dask(X):
            from .._cluster.lazy import map_rows

            self._new_rows(_one_row_like(X))  # so that wrong columns are refused now
            example = answer(np.zeros((np.size(self.intercept_), 1)))[:0]
            return map_rows(partial(copy(self)._from_scores, answer=answer, only_votes=only_votes), X, example)
        X, intercepts = self._new_rows(X), np.asarray(self.intercept_).reshape(-1, 1)
        if only_votes:
            height = self._decision.expansion.height
            sums: Callable[[Samples], Floats] = partial(
                self._decision.sums_for_voting, intercepts=intercepts, threads=self._threads()
            )
        else:
            height, sums = self._scorer()
        parts = batches(X, height)
        pieces = [X] if len(parts) == 1 else (slice_rows(X, part) for part in parts)
        return np.concatenate([answer(sums(piece) + intercepts) for piece in pieces])

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the parameters. If the fit then fails or is interrupted, the model stays as it was."""
        check_parameters(self, self._own_rules)
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise


class CertifiedEstimator(Estimator):
    _remedy = "lower C"
    tol: float
    max_iter: int
    max_time: float | None
    callback: Listener | None
    verbose: bool | int
    certificate_: Certificate

    @contextmanager
    def _monitoring(self, problems: int) -> Iterator[Monitor]:
        """The monitor for a fit, which must set `certificate_` before it leaves."""
        if not self.verbose:
            yield Monitor(self.max_time, self.callback, None)
            return
        bar = ConvergenceBar(type(self).__name__, problems, self.tol)

        def draw(progress: Progress) -> None:
            bar.update(progress.classes, progress.kkt_violation, f"KKT violation {progress.kkt_violation:.2g}")

        outcome = "interrupted"
        try:
            yield Monitor(self.max_time, self.callback, draw)
            outcome = self.certificate_.status
        finally:
            bar.close(outcome, outcome in (Status.OPTIMAL, Status.STATIONARY))

    def _why_stalled(self) -> str:
        return f"Solver stalled: float64 cannot reach tol on this problem. {_SCALE}, or {self._remedy}, or raise tol."

    def _warn_if_unfinished(self) -> None:
        certificate = self.certificate_
        if certificate.status.is_solved:
            return
        cause = {
            # The two spaces are scikit-learn's, so that a filter written for its message still matches.
            Status.MAX_ITER: f"Solver terminated early (max_iter={self.max_iter}).  {_SCALE}, or raise max_iter.",
            Status.MAX_TIME: f"Solver terminated early (max_time={self.max_time}). {_SCALE}, or raise max_time.",
            Status.CALLBACK: "Solver terminated early, because the callback asked it to.",
        }.get(certificate.status, self._why_stalled())
        warnings.warn(
            f"{cause} The model is not certified optimal: its KKT violation is {certificate.kkt_violation:.3g} "
            f"and its duality gap {certificate.gap:.3g}, for tol={self.tol:g}.",
            ConvergenceWarning,
            stacklevel=3,
        )

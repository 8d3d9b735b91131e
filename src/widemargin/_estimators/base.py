"""What every estimator does around a fit: check parameters, report progress, warn, and fail cleanly."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from .._core.arrays import Array, Floats, Samples, is_dask, slice_rows
from .._core.certificate import Certificate
from .._core.monitor import Listener, Progress, Watch
from .._core.progress import ConvergenceBar
from .._core.threads import Team, thread_count
from .._models.decision_function import batches
from .validation import Rule, check_parameters, numeric_rows

_SCALE = "Consider pre-processing your data with StandardScaler or MinMaxScaler"


def _one_row_like(X: Any) -> Any:
    if not hasattr(X, "columns"):
        return np.zeros((1, *X.shape[1:]))
    import pandas

    return pandas.DataFrame(0.0, [0], X.columns)


class Estimator(BaseEstimator):
    _own_rules: ClassVar[Mapping[str, Rule]] = {}
    n_jobs: int | None
    intercept_: Any
    _machine: Any  # a Machine, or a property that makes one

    def __sklearn_is_fitted__(self) -> bool:
        return "intercept_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. "
                "Call 'fit' with appropriate arguments before using this estimator."
            )

    def _team(self) -> Team:
        return Team(thread_count(self.n_jobs))

    def _new_rows(self, X: Any) -> Samples:
        return numeric_rows(self, X, reset=False)

    def _scorer(self) -> tuple[int, Callable[[Samples], Floats]]:
        """How many sums a row needs at once, and the function from rows to their scores less the intercepts."""
        return self._machine.expansion.height, partial(self._machine.sums, team=self._team())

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
        height, sums = self._scorer()
        X, intercepts = self._new_rows(X), np.reshape(self.intercept_, (-1, 1))
        if only_votes:
            sums = partial(self._machine.sums_for_voting, intercepts=intercepts, team=self._team())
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
    def _watching(self, problems: int) -> Iterator[Watch]:
        """The watch for a fit, which must set `certificate_` before it leaves."""
        if not self.verbose:
            yield Watch(self.max_time, self.callback, None)
            return
        bar = ConvergenceBar(type(self).__name__, problems, self.tol)

        def draw(progress: Progress) -> None:
            bar.update(progress.classes, progress.kkt_violation, f"KKT violation {progress.kkt_violation:.2g}")

        outcome = "interrupted"
        try:
            yield Watch(self.max_time, self.callback, draw)
            outcome = self.certificate_.status
        finally:
            bar.close(outcome, outcome in ("optimal", "stationary"))

    def _why_stalled(self) -> str:
        return f"Solver stalled: float64 cannot reach tol on this problem. {_SCALE}, or {self._remedy}, or raise tol."

    def _warn_if_unfinished(self) -> None:
        certificate = self.certificate_
        if certificate.status in ("optimal", "stationary"):
            return
        cause = {
            # The two spaces are scikit-learn's, so that a filter written for its message still matches.
            "max_iter": f"Solver terminated early (max_iter={self.max_iter}).  {_SCALE}, or raise max_iter.",
            "max_time": f"Solver terminated early (max_time={self.max_time}). {_SCALE}, or raise max_time.",
            "callback": "Solver terminated early, because the callback asked it to.",
        }.get(certificate.status, self._why_stalled())
        warnings.warn(
            f"{cause} The model is not certified optimal: its KKT violation is {certificate.kkt_violation:.3g} "
            f"and its duality gap {certificate.gap:.3g}, for tol={self.tol:g}.",
            ConvergenceWarning,
            stacklevel=3,
        )

"""The linear perceptron, in primal and dual form."""

from collections.abc import Mapping
from typing import Any, ClassVar

from .._core.arrays import MEGABYTE, Floats, Matrix
from .._perceptron.fit import LinearStream, train_linear
from .._perceptron.passes import EarlyStop, PassSettings, TrainingRecord
from .._perceptron.problem import PerceptronProblem
from .._perceptron.trace import Trace
from .linear_model import LinearModel
from .perceptron_base import BasePerceptron
from .validation import NONE, Rule, integer, number, numeric_rows


class Perceptron(LinearModel, BasePerceptron):
    """Rosenblatt's perceptron. A row with ``y * f(x) <= 0`` is a mistake, and moves the model toward it.

    Parameters
    ----------
    eta0 : float, default=1.0
        The size of an update. From a zero start it scales the model and changes nothing else.
    max_iter : int, default=1000
        The most passes over the rows.
    shuffle : bool, default=True
        Whether each pass of `fit` takes the rows in a new random order.
    random_state : int, RandomState or None, default=0
    keep : "last", "best" or "average", default="last"
        Which state predicts: the final one, the one with the fewest training errors at the end of a pass
        (the pocket), or the mean over all steps.
    form : "auto", "primal" or "dual", default="auto"
        Whether to update w, or each row's alpha on the Gram matrix. Both make the same updates. "auto"
        takes the dual for few, long rows, unless the first passes promise an early end.
        `partial_fit` is always primal.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", default=None
        A factor on each class's updates.
    trace : bool, default=False
        Whether to keep every update in ``trace_``.
    cache_size : float, default=200
        Megabytes for the dual form's Gram rows.
    n_jobs : int, default=None
        Threads; None or -1 for all usable cores. The result does not depend on it.
    verbose : bool, default=False
        Whether to draw a progress bar on standard error.
    tol : float, default=None
        If given, a decision also stops once its mean loss over a pass, ``max(0, -y * f(x))``, has stopped
        falling by this much. That gives no warning. scikit-learn's default is 1e-3.
    n_iter_no_change : int, default=5
        How many passes in a row must fail to beat the least loss so far by ``tol``.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (n_decisions, n_features) and (n_decisions,)
        Two classes are one decision; more are one each, against the rest.
    update_counts_ : array of shape (n_samples,), or (n_classes, n_samples) for more than two classes
    mistakes_ : array of shape (n_iter_,), or (n_classes, n_iter_)
    n_updates_, n_iter_ : int
    converged_ : bool
        Whether every decision ended at a clean pass. It is false after a stop by ``tol``.
    support_, support_vectors_, dual_coef_ : arrays
        The support vectors of the kept state, and alpha times their sign, of shape (n_decisions, n_SV).
    form_ : "primal" or "dual"
        The form in which training ended.
    trace_ : Trace or None
        ``trace_.replay(step)`` gives ``alpha``, ``w`` and ``b`` after that many updates.
    classes_, class_weight_, n_features_in_, feature_names_in_

    After `partial_fit`, whatever is per row or per pass covers the last batch only, so memory stays constant.

    Examples
    --------
    >>> model = Perceptron(shuffle=False).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_, model.intercept_, model.update_counts_
    (array([[1., 1.]]), array([-3.]), array([2, 0, 5]))
    """

    _own_rules: ClassVar[Mapping[str, Rule]] = {
        **BasePerceptron._own_rules,
        "tol": number("[)", 0) | NONE,
        "n_iter_no_change": integer(1),
    }
    _remedy_for_overlap = (
        "use keep='average' or keep='best', and set tol (such as 1e-3) to stop once the loss has not fallen for "
        "n_iter_no_change passes"
    )
    _stream: LinearStream
    # Pickles of the first release lack these.
    tol: float | None = None
    n_iter_no_change: int = 5

    def __init__(
        self,
        *,
        eta0: float = 1.0,
        max_iter: int = 1000,
        shuffle: bool = True,
        random_state: Any = 0,
        keep: str = "last",
        form: str = "auto",
        fit_intercept: bool = True,
        class_weight: Any = None,
        trace: bool = False,
        cache_size: float = 200,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        tol: float | None = None,
        n_iter_no_change: int = 5,
    ) -> None:
        self.eta0 = eta0
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.keep = keep
        self.form = form
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.trace = trace
        self.cache_size = cache_size
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change

    def _early_stop(self) -> EarlyStop | None:
        return None if self.tol is None else EarlyStop(float(self.tol), int(self.n_iter_no_change))

    def _training_rows(self, X: Any, is_first: bool) -> Matrix:
        return numeric_rows(self, X, reset=is_first)

    def _train(
        self, X: Matrix, problem: PerceptronProblem, settings: PassSettings, sample_weights: Floats, is_first: bool
    ) -> tuple[TrainingRecord, Trace | None]:
        form, before = "primal" if settings.is_streamed else self.form, None if is_first else self._stream
        result = train_linear(X, problem, settings, form, before, self.cache_size * MEGABYTE, self._threads())
        self._stream, self.form_ = result.stream, result.form
        weights = result.stream.weights.kept(self.keep, result.stream.clock.steps)
        self.coef_, self.intercept_ = weights[:, :-1].copy(), weights[:, -1].copy()
        self._adopt_dual(X, result.coef, self._threads())
        return result.record, result.trace

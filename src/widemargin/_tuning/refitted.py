"""An estimator that chooses its parameters by cross-validation, and answers with the model that it then fits."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if

from .._cluster.together import in_memory
from .._core.arrays import Array, Floats
from .._estimators.base import Estimator
from .._estimators.svc import SVC
from .._estimators.validation import CALLABLE, NONE, Rule
from .._models.intervals import Residuals


class Refitted(Estimator):
    _own_rules: ClassVar[Mapping[str, Rule]] = {
        "scoring": Rule("one scorer's name", lambda x: isinstance(x, str)) | CALLABLE | NONE
    }
    cv: Any
    scoring: Any
    best_estimator_: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "best_estimator_" in vars(self)

    def get_metadata_routing(self) -> Any:
        """Ask for `groups` if the splitter does, as GridSearchCV would, unless `set_fit_request` has said otherwise."""
        routing = get_routing_for_object(super().get_metadata_routing())
        if routing.fit.requests.get("groups") is None:
            asked = get_routing_for_object(self.cv).split.requests.get("groups")
            routing.fit.add_request(param="groups", alias=asked or False)
        return routing

    def _inputs(self, X: Any) -> Any:
        """The user's rows, as the refitted model takes them."""
        return X

    @staticmethod
    def _warn(cautions: Iterable[tuple[str, type[Warning]]]) -> None:
        for message, category in cautions:
            warnings.warn(message, category, stacklevel=3)

    @property
    def _best(self) -> Any:
        self._require_fit()
        return self.best_estimator_

    @property
    def certificate_(self) -> Any:
        """The refitted model's certificate."""
        return self._best.certificate_

    @property
    def n_iter_(self) -> Any:
        return self._best.n_iter_

    def predict(self, X: Any) -> Array:
        """The refitted model's prediction for each row."""
        return self._best.predict(self._inputs(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The refitted model's score by `scoring`, as in GridSearchCV."""
        if self.scoring is None:
            return self._best.score(self._inputs(X), y, sample_weight)
        X, y, sample_weight = in_memory(X, y, sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return get_scorer(self.scoring)(self._best, self._inputs(X), y, **weights)


class RefittedClassifierMixin:
    probability: Any
    _best: Any
    _inputs: Any

    @property
    def classes_(self) -> Array:
        return self._best.classes_

    def decision_function(self, X: Any) -> Floats:
        """The refitted model's scores, as in `SVC`."""
        return self._best.decision_function(self._inputs(X))

    def _offers_probabilities(self) -> bool:
        return SVC(probability=self.probability)._offers_probabilities()

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Class probabilities, of shape (n_samples, n_classes). Needs ``probability=True``."""
        return self._best.predict_proba(self._inputs(X))

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return self._best.predict_log_proba(self._inputs(X))


class RefittedRegressorMixin:
    _residuals: Residuals | None = None  # a model from release 0.1.0 has none
    _require_fit: Any
    predict: Any

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """An interval around each prediction, as wide as the out-of-fold residuals suggest.

        The coverage is approximate, and holds on average over rows like the training rows. All the intervals have
        one width, so they cover less where the noise is greater.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        coverage : float, default=0.9
            The share of new rows whose target is to lie in its interval: above 0 and below 1.

        Returns
        -------
        intervals : array of shape (n_samples, 2)
            Each row's low and high end, in the target's units.

        Raises
        ------
        ValueError
            If fewer than ``coverage / (1 - coverage)`` rows were held out in the fit.
        """
        self._require_fit()
        if self._residuals is None:
            raise ValueError(
                f"This {type(self).__name__} was stored by an earlier release, without the out-of-fold residuals "
                "that predict_interval needs. Fit it again."
            )
        return self._residuals.intervals(self.predict(X), coverage)

"""What `widemargin train` makes: a preparation, an estimator, and a record of how they came about."""

import hashlib
from collections.abc import Mapping
from copy import copy
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags
from sklearn.utils.metaestimators import available_if

from .._core.arrays import Array, Floats, Indices, Samples, is_remote, take_rows
from .._models.intervals import Residuals
from .._tables.names import listed
from .frames import read_frame, read_target
from .goal import NO_GOAL, Goal
from .preparation import Preparation, float_bytes, preparation_from_state
from .target import Target

_MOST_FINGERPRINTED = 100_000
_ESTIMATOR_TYPES = {"classification": "classifier", "regression": "regressor", "one-class": "outlier_detector"}


@dataclass(frozen=True, eq=False)
class Tuning:
    """What a search found, under the names that a fitted search uses. `cv_results_` has only arrays of numbers.

    `Cs_` or `gammas_` is empty, and `C_` or `gamma_` None, if that parameter was not searched.
    """

    best_params_: dict[str, float]
    best_score_: float
    cv_results_: dict[str, Floats]
    scoring: str
    folds: int
    rows: int

    @property
    def C_(self) -> float | None:
        return self.best_params_.get("C")

    @property
    def gamma_(self) -> float | None:
        return self.best_params_.get("gamma")

    @property
    def Cs_(self) -> Floats:
        return np.unique(self.cv_results_.get("param_C", []))

    @property
    def gammas_(self) -> Floats:
        return np.unique(self.cv_results_.get("param_gamma", []))


@dataclass(eq=False, repr=False)
class PreparedModel:
    """A model that takes a table's rows as they are, and answers in the user's own labels or units.

    It is a fitted scikit-learn estimator that cannot be fitted again. Wherever a method takes `frame`, that is a
    DataFrame with the training file's columns, in any order, whose cells are read as ``widemargin predict`` reads a
    file's. For a model that was trained on a LIBSVM file, it is a sparse matrix.

    Attributes
    ----------
    estimator : fitted estimator
        It sees ``transform(frame)`` and ``target.encode(y)``. A classifier's ``classes_`` are the user's labels.
    target : Target
        ``name``, ``kind``, ``labels``, and a regression's ``centre`` and ``scale``.
    roles : dict
        Each column's role: "number", "category", "date", "text" or "ignored".
    rows : array of int
        For each row that the estimator was fitted on, its line in the training file.
    fingerprint : str
        Of the values of those rows, or of 100,000 of them at even steps; see `locate`.
    source : str
        The training file's name, without its folder.
    reading : dict
        The options that the training file was read with, where they were not the defaults.
    assessment : dict or None
        The score on rows that were not fitted, and its details.
    assessed_on : str
        Which rows those were, in words, or why there is no score.
    advice : list of str
    tuning : Tuning or None
    """

    preparation: Preparation
    estimator: Any
    target: Target
    roles: dict[str, str] = field(default_factory=dict)
    rows: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    fingerprint: str = ""
    source: str = ""
    reading: dict[str, Any] = field(default_factory=dict)
    assessment: dict[str, Any] | None = None
    assessed_on: str = ""
    advice: list[str] = field(default_factory=list)
    tuning: Tuning | None = None
    # Those of a tuned regression, in the target's units. An estimator that tunes itself holds its own.
    _residuals: Residuals | None = None
    _goal: Goal = NO_GOAL

    @property
    def task(self) -> str:
        return self.target.kind

    @property
    def classes_(self) -> Array:
        """A classifier's labels, with numbers in numerical order. The estimator sorts its own as text."""
        return np.array(self.target.labels, dtype=object)

    @property
    def schema(self) -> dict[str, str]:
        """The columns that `predict` needs, each with its kind: "number", "date" or "text"."""
        return self.preparation.schema

    @property
    def labelled_schema(self) -> dict[str, str]:
        """`schema` and the target. Labels are read as text, which keeps their spelling."""
        if self.target.name is None:
            return self.schema
        return {**self.schema, self.target.name: "number" if self.task == "regression" else "text"}

    @property
    def feature_names(self) -> list[str]:
        return self.preparation.feature_names

    @property
    def feature_columns(self) -> list[str]:
        """The column that each feature comes from."""
        return self.preparation.feature_columns

    @property
    def certificate_(self) -> Any:
        """None for a perceptron."""
        return getattr(self.estimator, "certificate_", None)

    @property
    def feature_names_in_(self) -> Array:
        """The columns that `predict` needs."""
        if not self.schema:
            raise AttributeError("A model of a LIBSVM file has no named columns.")
        return np.array(list(self.schema), object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def transform(self, frame: Any) -> Samples:
        """The features that `estimator` sees."""
        return self._features_of(read_frame(self, frame))

    def predict(self, frame: Any) -> Array:
        """Labels as the training file wrote them, numbers in the target's units, or "inlier" and "outlier"."""
        return self._predictions_of(self.transform(frame))

    @available_if(lambda self: self.task != "regression")
    def decision_function(self, frame: Any) -> Floats:
        """A score for each of `classes_`. With two, one that is positive for the last; or negative for an outlier.

        A threshold from ``--min-recall`` or ``--min-precision`` moves `predict`, and leaves these scores as they are.
        """
        return self._scores_of(self.transform(frame))

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, frame: Any) -> Floats:
        """A probability for each of `classes_`. For a classifier that was trained with ``--probability``."""
        return self._probabilities_of(self.transform(frame))

    @available_if(lambda self: self.task != "one-class")
    def score(self, frame: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy, or R^2, on the rows that have a target. `y` is by default the frame's own target column."""
        predictions, y = self.predict(frame), read_target(self, frame, y)
        if not (known := self.target.is_known(y)).any():
            raise ValueError(f"No row has a value of {self.target.name!r}, so there is nothing to score against.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        metric = r2_score if self.task == "regression" else accuracy_score
        return float(metric(y[known], predictions[known], sample_weight=weights))

    def explain(self, frame: Any, top: int | None = 10, *, decision: int | None = None, background: Any = None) -> Any:
        """As `widemargin.explain`, in the target's units. Training rows go by their lines in the training file."""
        from .explanations import explain_table

        return explain_table(self, frame, top, decision, background)

    def fit(self, *_: Any, **__: Any) -> NoReturn:
        """Always refused. scikit-learn's tools take only what has this method."""
        raise TypeError(
            "A model from `widemargin train` cannot be fitted again. Run the command again, or fit AutoSVC or AutoSVR "
            "to the frame. To use it as it is inside another estimator, wrap it in sklearn.frozen.FrozenEstimator."
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        """So that cross-validation gets as far as `fit`, which says why it cannot go on."""
        return self

    def __sklearn_tags__(self) -> Any:
        has_columns = bool(self.schema)
        return Tags(
            estimator_type=_ESTIMATOR_TYPES[self.task],
            target_tags=TargetTags(required=self.task != "one-class"),
            classifier_tags=ClassifierTags() if self.task == "classification" else None,
            regressor_tags=RegressorTags() if self.task == "regression" else None,
            input_tags=InputTags(
                sparse=not has_columns, categorical=has_columns, string=has_columns, allow_nan=has_columns
            ),
        )

    def __repr__(self) -> str:
        target = "" if self.target.name is None else f" of {self.target.name!r}"
        inputs = f"columns {listed(self.schema, 8)}" if self.schema else f"{len(self.feature_names):,} features"
        return f"<{type(self).__name__}: {self.task}{target} by {self.estimator!r}, from {inputs}>"

    def _features_of(self, typed: Any) -> Samples:
        """The command starts here, since its reader has typed the rows under the flags that it was given."""
        transform = self.preparation.transform
        return typed.features(transform, len(self.feature_names)) if is_remote(typed) else transform(typed)

    def _predictions_of(self, features: Samples) -> Array:
        """The one place where a new row's label is chosen, for Python and for the command."""
        if self._goal.threshold is not None:
            return self._labels_at_threshold(self._scores_of(features))
        return self.target.decode(np.asarray(self.estimator.predict(features)))

    def _labels_at_threshold(self, scores: Floats) -> Array:
        """From `decision_function`'s scores, for a model that has a threshold."""
        place = self.target.labels.index(str(self._goal.positive))
        is_positive = np.greater_equal(scores if place else -scores, np.float64(self._goal.threshold))
        return self.classes_[np.where(is_positive, place, 1 - place)]

    def _scores_of(self, features: Samples) -> Floats:
        return self._in_class_order(np.asarray(self._scoring_estimator.decision_function(features)))

    def _probabilities_of(self, features: Samples) -> Floats:
        return self._in_class_order(np.asarray(self.estimator.predict_proba(features)))

    @property
    def _scoring_estimator(self) -> Any:
        """The estimator, set to give a score for each class and not for each pair."""
        if getattr(self.estimator, "decision_function_shape", "ovr") == "ovr":
            return self.estimator
        return copy(self.estimator).set_params(decision_function_shape="ovr")

    def _in_class_order(self, values: Floats) -> Floats:
        """From the order of the estimator's classes, which puts "10" before "9", to that of `classes_`."""
        if self.task != "classification":
            return values
        own = self.target.decode(self.estimator.classes_).tolist()
        places = [own.index(label) for label in self.target.labels]
        return values[:, places] if values.ndim == 2 else values if places[-1] == 1 else -values

    def _certify(self, *training_data: Any) -> Any:
        from .inspecting import certify_table

        return certify_table(self, *training_data)

    def _diagnose(self, *training_data: Any) -> Any:
        from .inspecting import diagnose_table

        return diagnose_table(self, *training_data)

    def _leave_one_out(self, *training_data: Any, **options: Any) -> Any:
        from .inspecting import leave_one_out_of_table

        return leave_one_out_of_table(self, *training_data, **options)

    def predict_interval(self, frame: Any, coverage: float = 0.9) -> Floats:
        """Each row's low and high end in the target's units, as in `SVRCV`. For a tuned or auto regression."""
        return self._interval_residuals().intervals(self.predict(frame), coverage)

    def _interval_residuals(self) -> Residuals:
        if self.task != "regression":
            raise ValueError(f"Intervals are for a regression, and this is a {self.task} model.")
        if self._residuals is not None:
            return self._residuals
        if (encoded := getattr(self.estimator, "_residuals", None)) is None:
            raise ValueError(
                "This model has no out-of-fold residuals, which intervals need. "
                "Train it again, with --tune or --model auto."
            )
        return encoded.times(self.target.scale)

    def fingerprint_of(self, frame: Any, y: Array | None) -> str:
        rows = np.arange(0, frame.shape[0], -(-frame.shape[0] // _MOST_FINGERPRINTED))
        frame, y = take_rows(frame, rows), None if y is None else y[rows]
        digest = hashlib.sha256(self.preparation.digest(frame.gather() if is_remote(frame) else frame))
        if y is not None and self.task != "one-class":
            digest.update(float_bytes(y) if self.task == "regression" else "\0".join(y).encode(errors="replace"))
        return digest.hexdigest()

    def locate(self, frame: Any, y: Array | None, lines: Any) -> Indices | None:
        """Where each fitted row is in a table, or None if that is not the training table. `y` is from `target.read`."""
        places = np.flatnonzero(np.isin(lines, self.rows))
        if len(places) != len(self.rows):
            return None
        found = self.fingerprint_of(take_rows(frame, places), None if y is None else y[places])
        return places if found == self.fingerprint else None

    def to_state(self) -> dict[str, Any]:
        """A tree of JSON values, arrays and the estimator."""
        return {each.name.lstrip("_"): getattr(self, each.name) for each in fields(self)} | {
            "preparation": self.preparation.to_state(),
            "target": asdict(self.target),
            "tuning": self.tuning and asdict(self.tuning),
            "residuals": self._residuals and asdict(self._residuals),
            "goal": asdict(self._goal),
        }

    @classmethod
    def from_state(cls, tree: Mapping[str, Any]) -> Self:
        tree = dict(tree)
        residuals, goal = tree.pop("residuals", None), tree.pop("goal", None)
        rebuilt: dict[str, Any] = {
            "preparation": preparation_from_state(tree["preparation"]),
            "target": Target(**tree["target"]),
            "tuning": tree["tuning"] and Tuning(**tree["tuning"]),
            "_residuals": residuals and Residuals(**residuals),
            "_goal": Goal(**goal or {}),
        }
        return cls(**{**tree, **rebuilt})

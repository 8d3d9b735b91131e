"""What `widemargin train` makes: a preparation, an estimator, and a record of how they came about."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import numpy as np

from .._core.arrays import Array, Floats, Indices, Samples, is_remote, take_rows
from .._models.intervals import Residuals
from .preparation import Preparation, float_bytes, preparation_from_state
from .target import Target

_MOST_FINGERPRINTED = 100_000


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


@dataclass(eq=False)
class PreparedModel:
    """A model that takes a table's rows as they are, and answers in the user's own labels or units.

    Wherever a method takes `frame`, that is a DataFrame typed by `schema` or, for a model that was trained on a
    LIBSVM file, a sparse matrix.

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

    def transform(self, frame: Any) -> Samples:
        transform = self.preparation.transform
        return frame.features(transform, len(self.feature_names)) if is_remote(frame) else transform(frame)

    def predict(self, frame: Any) -> Array:
        """Labels as the training file wrote them, numbers in the target's units, or "inlier" and "outlier"."""
        return self.target.decode(np.asarray(self.estimator.predict(self.transform(frame))))

    def _explain(self, frame: Any, top: int | None, decision: int | None, background: Any) -> Any:
        """What `widemargin.explain` returns for this model."""
        from .explanations import explain_table

        return explain_table(self, frame, top, decision, background)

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
        }

    @classmethod
    def from_state(cls, tree: Mapping[str, Any]) -> Self:
        tree = dict(tree)
        residuals = tree.pop("residuals", None)
        rebuilt: dict[str, Any] = {
            "preparation": preparation_from_state(tree["preparation"]),
            "target": Target(**tree["target"]),
            "tuning": tree["tuning"] and Tuning(**tree["tuning"]),
            "_residuals": residuals and Residuals(**residuals),
        }
        return cls(**{**tree, **rebuilt})

"""An estimator that was fitted in Python, wrapped as a prepared model that takes a table's numbers as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.arrays import Array, Indices, to_dense
from .._inspection.families import innermost, task_of, unwrap
from ..kernels._choice import Precomputed
from .encoders import Numbers
from .model import PreparedModel, Tuning
from .preparation import ColumnPreparation
from .target import Target


@dataclass(frozen=True)
class _TargetOfAnyType(Target):
    """The estimator's classes may be numbers, and a file's labels are text."""

    classes: list[Any] = field(default_factory=list)

    def decode(self, predictions: Array) -> Array:
        if self.kind != "classification":
            return super().decode(predictions)
        spelt = dict(zip(self.classes, self.labels, strict=True))
        return np.array([spelt[label] for label in predictions.tolist()], object)


class BareModel(PreparedModel):
    """Its `rows` count the rows that `fit` was given, from 1."""

    @classmethod
    def of(cls, model: Any, columns: Sequence[str] | None = None, target_name: str | None = None) -> "BareModel":
        """`columns` name the features, in order, where the estimator does not."""
        estimator = innermost(model)
        expansion = estimator._decision.expansion
        if isinstance(expansion.kernel, Precomputed):
            raise ValueError("This model has a precomputed kernel, so it takes no table. Use it from Python.")
        numbered = [f"column {k + 1}" for k in range(model.n_features_in_)]
        names = list(getattr(model, "feature_names_in_", columns or numbered))
        classes = getattr(estimator, "classes_", np.empty(0)).tolist()
        labels = [f"{label:.15g}" if isinstance(label, float) else str(label) for label in classes]
        kind = _SelfPreparingModel if hasattr(model, "_preparation") else cls
        return kind(
            ColumnPreparation([Numbers(name, np.nan, 0.0, 1.0, False) for name in names]),
            model,
            _TargetOfAnyType(target_name, task_of(estimator), labels, classes=classes),
            rows=np.arange(1, expansion.support.max(initial=-1) + 2),
            assessed_on="it was fitted in Python",
            tuning=_tuning(model) if hasattr(model, "cv_results_") else None,
        )

    def _features_of(self, frame: Any) -> Any:
        X = super()._features_of(frame)
        for name, has_gaps in zip(self.schema, np.isnan(X).any(axis=0), strict=True):
            if has_gaps:
                raise ValueError(f"Column {name!r} has gaps, which a model fitted in Python cannot fill. Fill them.")
        if hasattr(self.estimator, "feature_names_in_"):
            return frame[list(self.schema)]
        return X

    def _solver_features(self, frame: Any) -> Any:
        return super()._features_of(frame)

    def locate(self, frame: Any, y: Array | None, lines: Any) -> Indices | None:
        """It has no fingerprint, so the table is compared with its support vectors."""
        expansion = innermost(self.estimator)._decision.expansion
        if sp.issparse(frame) or not 0 < len(self.rows) <= len(frame):
            return None
        found = to_dense(self._solver_features(frame.iloc[expansion.support]))
        return self.rows - 1 if np.allclose(found, to_dense(expansion.vectors), rtol=1e-6, atol=0) else None


class _SelfPreparingModel(BareModel):
    """An AutoSVC or AutoSVR, which takes categories, dates, text and gaps as they are."""

    @property
    def schema(self) -> dict[str, str]:
        names, kinds = list(super().schema), self.estimator._preparation.schema
        own = getattr(self.estimator, "feature_names_in_", [f"x{place}" for place in range(len(names))])
        return {name: kinds.get(key, "text") for name, key in zip(names, own, strict=True)}

    def _features_of(self, frame: Any) -> Any:
        columns = frame[list(self.schema)]
        return columns if hasattr(self.estimator, "feature_names_in_") else columns.to_numpy(object)

    def _solver_features(self, frame: Any) -> Any:
        return unwrap(self.estimator, self._features_of(frame))[1]


def _tuning(search: Any) -> Tuning:
    results = search.cv_results_
    best = {name: float(value) for name, value in search.best_params_.items() if isinstance(value, int | float)}
    kept = {key: np.array(results[key], float) for key in ("mean_test_score", *(f"param_{name}" for name in best))}
    usual = "accuracy" if hasattr(search, "classes_") else "r2"
    scoring = usual if search.scoring is None else search.scoring if isinstance(search.scoring, str) else "score"
    return Tuning(best, float(search.best_score_), kept, scoring, search.n_splits_, 0)

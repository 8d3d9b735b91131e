"""From labelled rows to a finished model: hold rows out, tune, score, fit everything, and advise."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from .._core.arrays import Array, Indices, Samples, is_remote, take_rows
from .._core.threads import cached_property
from .._estimators.perceptron_base import BasePerceptron
from ..kernels._choice import is_for_counts
from .model import PreparedModel
from .preparation import ColumnPreparation, MatrixPreparation
from .scoring import assess
from .searching import searchable, tune
from .splitting import sample, split
from .target import Target
from .trial_fits import advise, warn_if_long

_FEWEST_ROWS_TO_HOLD_OUT = 8
MOST_GATHERED = 100_000


@dataclass(frozen=True, eq=False)
class Examples:
    """`frame` is a DataFrame, a sparse matrix or RemoteRows. `y`, from `Target.read`, has no gaps. `lines` ascend."""

    frame: Any
    y: Array | None
    lines: Indices

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Indices) -> "Examples":
        return Examples(take_rows(self.frame, rows), None if self.y is None else self.y[rows], self.lines[rows])

    @cached_property
    def in_memory(self) -> "Examples":
        """These examples or, if they are on a cluster, a sample of them in memory."""
        if not is_remote(self.frame):
            return self
        labels = self.y if self.y is not None and self.y.dtype == object else None
        drawn = self.take(sample(len(self), labels, MOST_GATHERED, 0))
        return replace(drawn, frame=drawn.frame.gather())


@dataclass(frozen=True)
class TrainingPlan:
    """`estimator` is not yet fitted. `fixed` names the parameters that the user set, which a search leaves alone."""

    estimator: Any
    target: Target
    roles: dict[str, str]
    fixed: Collection[str] = ()
    holdout: float = 0.25
    tune_rows: int | None = None
    seed: int = 0


def train(
    plan: TrainingPlan,
    examples: Examples,
    test: Examples | None = None,
    announce: Callable[[str], object] = lambda _: None,
) -> PreparedModel:
    """The model of all the examples. Its score is on `test` or, failing that, a first model's on held-out rows."""
    if plan.tune_rows:
        if plan.target.kind == "one-class":
            raise ValueError("--tune needs a target to score against, and a one-class model has none.")
        searchable(plan.estimator, plan.fixed)
    kept, held = _hold_out(plan, examples) if test is None else (examples, test)
    model, X = _fit(plan, kept, None, announce, len(examples))
    assessment = None
    if held is not None:
        announce(f"Scoring {len(held):,} rows")
        assessment = assess(model, held.frame, held.y)
    if kept is not examples:
        model, X = _fit(plan, examples, model, announce)
    announce("Looking for advice")
    return replace(
        model,
        rows=examples.lines,
        fingerprint=model.fingerprint_of(examples.frame, examples.y),
        assessment=assessment,
        assessed_on=_about_score(plan, examples, held, test),
        advice=advise(model.estimator, X, _encoded(model.target, examples.in_memory), plan.seed),
    )


def _hold_out(plan: TrainingPlan, examples: Examples) -> tuple[Examples, Examples | None]:
    labels = examples.y if plan.target.kind == "classification" else None
    kept, held = split(len(examples), labels, plan.holdout, plan.seed)
    if len(examples) < _FEWEST_ROWS_TO_HOLD_OUT or not len(held):
        return examples, None
    return examples.take(kept), examples.take(held)


def _about_score(plan: TrainingPlan, examples: Examples, held: Examples | None, test: Examples | None) -> str:
    if held is not None:
        return "held-out rows" if test is None else "rows of the test file"
    return f"{len(examples)} rows are too few to hold any out" if plan.holdout else "no rows were held out"


def _fit(
    plan: TrainingPlan,
    examples: Examples,
    earlier: PreparedModel | None,
    announce: Callable[[str], object],
    whole_rows: int = 0,
) -> tuple[PreparedModel, Samples]:
    """All but an `earlier` model's tuning is learnt from `examples`. Also returns the features of those in memory."""
    announce(f"Preparing {len(examples):,} rows")
    frame = examples.in_memory.frame
    preparation = MatrixPreparation.fit(frame) if sp.issparse(frame) else ColumnPreparation.fit(frame, plan.roles)
    if is_for_counts(getattr(plan.estimator, "kernel", None)):
        preparation = preparation.in_unit_range(frame)
    target = plan.target if examples.y is None else plan.target.scaled_to(examples.y)
    X, y, estimator = preparation.transform(frame), _encoded(target, examples.in_memory), clone(plan.estimator)
    warn_if_long(estimator, X, y, whole_rows, plan.seed)
    tuning, residuals = (None, None) if earlier is None else (earlier.tuning, earlier._residuals)
    if plan.tune_rows and tuning is None:
        announce(f"Tuning on {min(len(examples), plan.tune_rows):,} rows")
        tuning, encoded = tune(estimator, X, np.asarray(y), plan.fixed, plan.tune_rows, plan.seed)
        residuals = encoded and encoded.times(target.scale)
    if tuning is not None:
        estimator.set_params(**tuning.best_params_)
    announce(f"Fitting {len(examples):,} rows")
    model = PreparedModel(preparation, estimator, target, plan.roles, tuning=tuning, _residuals=residuals)
    with warnings.catch_warnings():
        if isinstance(estimator, BasePerceptron):  # tables are seldom separable, and the summary says how it ended
            warnings.simplefilter("ignore", ConvergenceWarning)
        features = model._features_of(examples.frame) if is_remote(examples.frame) else X
        estimator.fit(features, _encoded(target, examples))
    return model, X


def _encoded(target: Target, examples: Examples) -> Array | None:
    return None if examples.y is None else target.encode(examples.y)

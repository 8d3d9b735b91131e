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
from .advice import advise_on_decision
from .goal import NO_GOAL, Goal
from .model import PreparedModel
from .out_of_fold import calibrate_on, with_threshold
from .preparation import ColumnPreparation, MatrixPreparation
from .scorers import scorable, scorer_for, scoring_name, searched_metric
from .scoring import assess
from .searching import searchable, tune
from .splitting import sample
from .structure import FOLDS, UNSTRUCTURED, RowStructure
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
    structure: RowStructure = UNSTRUCTURED

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Indices) -> "Examples":
        y = None if self.y is None else self.y[rows]
        return Examples(take_rows(self.frame, rows), y, self.lines[rows], self.structure.take(rows))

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
    goal: Goal = NO_GOAL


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
        assessment = assess(model, held.frame, held.y, held.structure.weights) | {"fitted_rows": len(kept)}
    if kept is not examples:
        model, X = _fit(plan, examples, model, announce)
    announce("Looking for advice")
    model = replace(
        model,
        rows=examples.lines,
        fingerprint=model.fingerprint_of(examples.frame, examples.y),
        assessment=assessment,
        assessed_on=_about_score(plan, examples, held, test),
    )
    own = examples.in_memory
    on_solver = advise(model.estimator, X, _encoded(model.target, own), plan.seed, own.structure.fitting_weights)
    return replace(model, advice=advise_on_decision(model, own.frame, own.y, plan.seed) + on_solver)


def _hold_out(plan: TrainingPlan, examples: Examples) -> tuple[Examples, Examples | None]:
    labels = examples.y if plan.target.kind == "classification" else None
    share = plan.holdout if len(examples) >= _FEWEST_ROWS_TO_HOLD_OUT else 0.0
    kept, held = examples.structure.hold_out(len(examples), labels, share, plan.seed)
    if not len(held):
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
    target = _target_of(plan, examples)
    X, y, estimator = preparation.transform(frame), _encoded(target, examples.in_memory), clone(plan.estimator)
    warn_if_long(estimator, X, y, whole_rows, plan.seed)
    tuning, residuals = (None, None) if earlier is None else (earlier.tuning, earlier._residuals)
    if plan.tune_rows and tuning is None:
        announce(f"Tuning on {min(len(examples), plan.tune_rows):,} rows")
        rows = (X, np.asarray(y), examples.in_memory.structure)
        tuning, residuals = tune(estimator, *rows, plan.goal, plan.fixed, plan.tune_rows, plan.seed, target.scale)
    if tuning is not None:
        estimator.set_params(**tuning.best_params_)
    announce(f"Fitting {len(examples):,} rows")
    model = PreparedModel(
        preparation, estimator, target, plan.roles, tuning=tuning, _residuals=residuals, _goal=plan.goal
    )
    with warnings.catch_warnings():
        if isinstance(estimator, BasePerceptron):  # tables are seldom separable, and the summary says how it ended
            warnings.simplefilter("ignore", ConvergenceWarning)
        features = model._features_of(examples.frame) if is_remote(examples.frame) else X
        _fit_estimator(plan, estimator, features, _encoded(target, examples), examples.structure)
    if plan.goal.has_demand:
        announce("Choosing the threshold")
        structure, labels = examples.structure, np.asarray(y)
        splits = structure.folds(len(examples), labels, plan.seed, plan.goal.demand)
        model._goal = with_threshold(plan.goal, estimator, X, labels, structure.fitting_weights, splits)
    return model, X


def _target_of(plan: TrainingPlan, examples: Examples) -> Target:
    """A split by group or time may leave a first model without some class."""
    if examples.y is None:
        return plan.target
    if plan.target.kind == "regression" or not examples.structure.constrains_splits:
        return plan.target.scaled_to(examples.y)
    present = set(examples.y)
    if plan.goal.positive not in {None, *present}:
        raise ValueError(
            f"With {examples.structure.flags}, every row of {plan.goal.positive!r} is held out, so it cannot be "
            "learnt. Add rows of it, or change --holdout."
        )
    return replace(plan.target, labels=[label for label in plan.target.labels if label in present])


def _fit_estimator(plan: TrainingPlan, estimator: Any, X: Samples, y: Any, structure: RowStructure) -> None:
    """The splits that an estimator would make at random, for its search or its probabilities, follow `structure`."""
    given, weights = estimator.get_params(), structure.fitting_weights
    labels = y if plan.target.kind == "classification" else None
    is_calibrated_here = given.get("probability") is True and structure.constrains_splits
    if is_calibrated_here:
        estimator.set_params(probability=False)
    if "cv" not in given:
        estimator.fit(X, y, weights)
    else:
        if (metric := searched_metric(plan.goal)) and given["scoring"] is None:
            estimator.scoring, given["scoring"] = scorer_for(metric, plan.goal.positive), scoring_name(metric)
        if structure.constrains_splits:
            most = given["cv"] if isinstance(given["cv"], int) else FOLDS
            splits = structure.folds(len(y), labels, plan.seed, "--model auto", most)
            estimator.cv = scorable(splits, y, estimator.scoring)
        estimator.fit(X, y, weights, groups=structure.blocks)
        # A model file holds no function, and has no use for the folds.
        estimator.set_params(cv=given["cv"], scoring=given["scoring"])
    if is_calibrated_here:
        calibrate_on(estimator, X, y, weights, structure.folds(len(y), labels, plan.seed, "--probability"))


def _encoded(target: Target, examples: Examples) -> Array | None:
    return None if examples.y is None else target.encode(examples.y)

"""`certify`, `diagnose` and `leave_one_out` of a prepared model, on its training table and in the target's units."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.certificate import Certificate
from .._estimators.kernel_svm import KernelSVM
from .._inspection.certify import certify
from .._inspection.diagnose import diagnose
from .._inspection.families import innermost
from .._inspection.leave_one_out import LeftOut, leave_one_out
from .frames import read_fitting_weights, read_target
from .model import PreparedModel


def certify_table(model: PreparedModel, frame: Any, y: Any, sample_weight: Any) -> Certificate:
    sample_weight = read_fitting_weights(model, frame, sample_weight)
    return certify(model.estimator, *_training_data(model, frame, y), sample_weight)


def diagnose_table(model: PreparedModel, frame: Any, y: Any, sample_weight: Any) -> Any:
    sample_weight = read_fitting_weights(model, frame, sample_weight)
    found, scale = diagnose(model.estimator, *_training_data(model, frame, y), sample_weight), model.target.scale
    if model.task != "regression":
        return found
    return replace(found, slack=scale * found.slack, epsilon=scale * found.epsilon, _standing=scale * found._standing)


def leave_one_out_of_table(model: PreparedModel, frame: Any, y: Any, sample_weight: Any, **options: Any) -> LeftOut:
    if not isinstance(estimator := innermost(model.estimator), KernelSVM):
        raise TypeError(
            f"leave_one_out needs an exact kernel SVM, and this model holds a {type(estimator).__name__}. "
            "Train one with --model svm."
        )
    sample_weight = read_fitting_weights(model, frame, sample_weight)
    found = leave_one_out(model._scoring_estimator, *_training_data(model, frame, y), sample_weight, **options)
    predictions = model.target.decode(found.predictions)
    scores = predictions if model.task == "regression" else model._in_class_order(found.scores)
    if model._goal.threshold is not None:
        predictions = model._labels_at_threshold(scores)
        is_wrong = predictions != read_target(model, frame, y)
        wrong = np.flatnonzero(is_wrong if sample_weight is None else is_wrong & (np.asarray(sample_weight) > 0))
        for_positive = scores if model._goal.positive == model.target.labels[1] else -scores
        distances = np.abs(for_positive[wrong] - model._goal.threshold)
        found = replace(found, suspects=wrong[np.argsort(-distances, kind="stable")])
    return replace(found, scores=scores, predictions=predictions)


def _training_data(model: PreparedModel, frame: Any, y: Any) -> tuple[Any, Any]:
    """No row is dropped here, so that row numbers in a result are places in the frame."""
    features = model.transform(frame)
    values = None if model.task == "one-class" else read_target(model, frame, y)
    if values is not None and (gaps := np.count_nonzero(~model.target.is_known(values))):
        raise ValueError(f"Training left out the rows with no {model.target.name!r}. Drop these {gaps:,} too.")
    if frame.shape[0] != len(model.rows):
        raise ValueError(
            f"The model was fitted on {len(model.rows):,} rows, and these are {frame.shape[0]:,}. "
            f"Pass the whole of {model.source or 'the training table'}, in its order."
        )
    return features, None if values is None else model.target.encode(values)

"""From features to a model's outputs: its prediction, then its scores, then its probabilities."""

from typing import Any, NamedTuple

import numpy as np
from onnx import helper
from sklearn.base import is_classifier, is_outlier_detector

from ..._core.arrays import Array
from ..._estimators.svc import KernelClassifier
from ..._models.pairs import first_class_sign
from ..._prepare.goal import NO_GOAL, Goal
from ..._prepare.target import INLIER, OUTLIER, Target
from ..libsvm.model import REGRESSORS, LibsvmModel, one_class_probabilities
from . import class_pairs
from .graph import DOUBLE, INT64, Tensor
from .scores import decision_scores


class Output(NamedTuple):
    name: str
    tensor: Tensor
    shape: tuple[int, ...] = ()  # of one row's part
    type: int = DOUBLE
    classes: Array | None = None  # of a prediction, in the order of the scores and probabilities


def estimator_outputs(X: Tensor, model: Any, target: Target | None = None, goal: Goal = NO_GOAL) -> list[Output]:
    """With a `target`, they are in its units, or its labels and their order. A `goal` may hold a threshold."""
    scores = decision_scores(X, model._decision, model.intercept_)
    if is_classifier(model):
        return _classifier_outputs(scores, model, target, goal)
    score = scores.take(0)
    if not is_outlier_detector(model):
        return [Output("prediction", score if target is None else score * target.scale + target.centre)]
    sides = np.array([-1, 1] if target is None else [OUTLIER, INLIER])
    return [_label(sides, score >= 0.0, score), Output("scores", score)]


def _classifier_outputs(scores: Tensor, model: Any, target: Target | None, goal: Goal) -> list[Output]:
    classes, by_pairs, first = model.classes_, isinstance(model, KernelClassifier), scores.take(0)
    count, is_ovo = len(classes), by_pairs and model.decision_function_shape == "ovo" and target is None
    order = np.arange(count) if target is None else np.array([classes.tolist().index(one) for one in target.labels])

    def ordered(by_class: Tensor) -> Tensor:
        return by_class if target is None else by_class.take(order)

    if by_pairs and model.break_ties and is_ovo:
        raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
    if count == 2:
        merits, shown = first >= 0.0 if by_pairs else first > 0.0, Output("scores", first if order[1] else -first)
        if goal.threshold is not None:
            merits = first >= goal.threshold if goal.positive == classes[1] else first > -goal.threshold
    elif is_ovo:
        merits, shown = class_pairs.votes(scores > 0.0, count), Output("scores", scores, (len(model.intercept_),))
    else:
        by_class = class_pairs.one_against_rest(scores, count) if by_pairs else scores
        merits = class_pairs.votes(scores > 0.0, count) if by_pairs and not model.break_ties else by_class
        shown = Output("scores", ordered(by_class), (count,))
    outputs = [_label(classes, merits, first)._replace(classes=classes[order]), shown]
    if hasattr(model, "predict_proba") and len(model.probA_):
        chances = class_pairs.probabilities(scores, first_class_sign(count) * model.probA_, model.probB_, count)
        outputs.append(Output("probabilities", ordered(chances), (count,)))
    return outputs


def libsvm_outputs(X: Tensor, model: LibsvmModel) -> list[Output]:
    """As svm-predict without -b 1, and with LIBSVM's own decision values: positive for a pair's first class."""
    if (count := len(model.labels)) == 1:
        raise ValueError("This LIBSVM model has one class, so there is nothing to export. Train it on two or more.")
    scores = decision_scores(X, model._decision, -model.rho)
    first = scores.take(0)
    if model.svm_type in REGRESSORS:
        return [Output("prediction", first)]
    if model.svm_type == "one_class":
        outputs = [_label(np.array([-1, 1]), first > 0.0, first), Output("scores", first)]
        if len(marks := model.density_marks):
            # A score's probabilities change only at the marks.
            table = one_class_probabilities(np.concatenate([[-np.inf], marks]), marks)
            passed = (scores >= marks).apply("Cast", to=INT64).sum(1)
            outputs.append(Output("probabilities", X.graph.apply("Gather", table, passed), (2,)))
        return outputs
    labels = model.labels if (model.labels % 1).any() else model.labels.astype(np.int64)
    if count == 2:
        outputs = [_label(labels, -first >= 0.0, first), Output("scores", first)]
    else:
        merits = class_pairs.votes(scores > 0.0, count)
        outputs = [_label(labels, merits, first), Output("scores", scores, (len(model.rho),))]
    if len(model.prob_a):
        chances = class_pairs.probabilities(scores, model.prob_a, model.prob_b, count)
        outputs.append(Output("probabilities", chances, (count,)))
    return outputs


def _label(classes: Array, merits: Tensor, any_score: Tensor) -> Output:
    """The one place where a label is chosen: the first class of the highest merit or, of two, the second if true."""
    graph, labels = merits.graph, _as_labels(classes)
    place = merits.apply("Cast", to=INT64) if len(labels) == 2 else merits.apply("ArgMax", axis=1, keepdims=0)
    # No label is right for a score of NaN. A place past the end stops the run, with this node's name in the error.
    place = any_score.is_nan().apply("Where", len(labels), place)
    label = graph.apply("Gather", labels, place, name="label_needs_input_without_NaN_or_infinity")
    return Output("prediction", label, (), helper.np_dtype_to_tensor_dtype(labels.dtype), classes)


def _as_labels(classes: Array) -> Array:
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    kinds = {"b": np.bool_, "i": np.int64, "u": np.uint64, "f": np.float64, "U": object}
    if labels.dtype.kind not in kinds:
        raise ValueError(f"Labels of dtype {classes.dtype} cannot be exported to ONNX. Fit on text, numbers or bools.")
    return labels.astype(kinds[labels.dtype.kind])

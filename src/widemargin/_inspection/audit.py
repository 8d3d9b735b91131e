"""Judge each problem of a fitted SVM afresh, from its public attributes and its training data."""

from collections.abc import Iterator
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .families import KERNEL_SVMS, LINEAR_SVMS, family
from .kernel_audit import read_kernel_svm
from .linear_audit import read_linear_svm
from .plain import Features
from .reading import Reading
from .training_data import TrainingData


def audit(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[TrainingData, Iterator[Reading]]:
    """The checked data, and a reading for each problem, made as it is asked for."""
    check_is_fitted(model)
    if hasattr(model, "mistakes_"):
        raise TypeError("A perceptron minimises no objective, so it has no certificate. Use diagnose.")
    if family(model) is None:
        raise TypeError(
            f"Expected a fitted SVM ({', '.join(KERNEL_SVMS + LINEAR_SVMS)}), from widemargin or scikit-learn; "
            f"got {type(model).__name__}."
        )
    data = TrainingData(model, X, y, sample_weight)
    return data, _readings(model, data)


def _readings(model: Any, data: TrainingData) -> Iterator[Reading]:
    if family(model) in KERNEL_SVMS:
        return read_kernel_svm(model, data)
    return read_linear_svm(model, data, Features.centred(data.X.__getitem__, data.rows))

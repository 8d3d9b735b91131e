"""Judge each problem of a fitted SVM afresh, from its public attributes and its training data."""

from collections.abc import Iterator
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .families import KERNEL_SVMS, LOW_RANK_SVMS, SVMS, family, lacks_dual_point
from .kernel_audit import read_kernel_svm
from .linear_audit import read_linear_svm, read_low_rank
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
            f"Expected a fitted SVM ({', '.join(SVMS)}), from widemargin or scikit-learn; got {type(model).__name__}."
        )
    if family(model) not in KERNEL_SVMS and lacks_dual_point(model):
        raise ValueError(
            "This model was fitted on a Dask collection, and its multipliers stayed with the rows, so it cannot be "
            "audited here. Its certificate_ was made from fresh sums over all of them."
        )
    data = TrainingData(model, X, y, sample_weight)
    return data, _readings(model, data)


def _readings(model: Any, data: TrainingData) -> Iterator[Reading]:
    if family(model) in KERNEL_SVMS:
        return read_kernel_svm(model, data)
    if family(model) in LOW_RANK_SVMS:
        return read_low_rank(model, data)
    return read_linear_svm(model, data, Features.centred(data.X.__getitem__, data.rows))

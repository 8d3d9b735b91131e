"""Recompute a fitted SVM's certificate from its public attributes and its training data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._cluster.together import in_memory
from .._core.certificate import Certificate, combine
from .audit import Features, Reading, TrainingData
from .families import KERNEL_SVMS, LOW_RANK_SVMS, SVMS, family, lacks_dual_point, unwrap
from .kernel_audit import read_kernel_svm
from .linear_audit import read_linear_svm, read_low_rank


def certify(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Certificate:
    """Recompute a model's certificate from its fitted attributes, in plain float64 and bounded memory.

    It shares no kernel code with the solver and recomputes every score, so it can take longer than the fit.

    Parameters
    ----------
    model : fitted SVM
        From widemargin or from scikit-learn, or a Pipeline or search that ends in one. It is judged by its
        own parameters and ``tol``. scikit-learn's linear models keep no multipliers, so they need a squared loss.
    X, y, sample_weight
        As they were given to ``fit``.

    Returns
    -------
    certificate : Certificate
        Its status is "optimal", "stationary", "not_optimal" or "infeasible".
    """
    X, y, sample_weight = in_memory(X, y, sample_weight)
    _, readings = audit(*unwrap(model, X), y, sample_weight)
    with np.errstate(over="ignore", invalid="ignore"):
        return combine([reading.certificate for reading in readings])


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

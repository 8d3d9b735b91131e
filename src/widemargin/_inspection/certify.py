"""Recompute a fitted SVM's certificate from its public attributes and its training data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._cluster.together import in_memory
from .._core.certificate import Certificate, combine
from .audit import AuditData, ProblemAudit
from .families import KERNEL_SVMS, SVMS, family, is_prepared, lacks_dual_point, unwrap
from .kernel_audit import audit_kernel_svm
from .linear_audit import audit_linear_svm


def certify(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Certificate:
    """Recompute a model's certificate from its fitted attributes, in plain float64 and bounded memory.

    It shares no kernel code with the solver and recomputes every score, so it can take longer than the fit.

    Parameters
    ----------
    model : fitted SVM
        From widemargin or from scikit-learn, or a Pipeline or search that ends in one. It is judged by its
        own parameters and ``tol``. scikit-learn's linear models keep no multipliers, so they need a squared loss.
    X, y, sample_weight
        As they were given to ``fit``. For a model that the command saved, X is the training table, and may hold y.

    Returns
    -------
    certificate : Certificate
        Its status is "optimal", "stationary", "not_optimal" or "infeasible".
    """
    if is_prepared(model):
        return model._certify(X, y, sample_weight)
    X, y, sample_weight = in_memory(X, y, sample_weight)
    _, audits = audit(*unwrap(model, X), y, sample_weight)
    with np.errstate(over="ignore", invalid="ignore"):
        return combine([audited.certificate for audited in audits])


def audit(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[AuditData, Iterator[ProblemAudit]]:
    """The checked data, and a lazy iterator over the audits of the model's problems."""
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
    data = AuditData(model, X, y, sample_weight)
    return data, (audit_kernel_svm if family(model) in KERNEL_SVMS else audit_linear_svm)(model, data)

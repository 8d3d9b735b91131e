"""Where a path over C begins, for the L1 penalty."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from .._cluster.together import in_memory
from .validation import BOOLEAN, POSITIVE, check_parameter, option

# How fast each loss falls as the margin grows from zero.
_SLOPES = {"squared_hinge": 2.0, "log": 0.5}


def l1_min_c(
    X: Any, y: Any, *, loss: str = "squared_hinge", fit_intercept: bool = True, intercept_scaling: float = 1.0
) -> float:
    """The largest C at which an L1-penalised classifier is still all zeros, without weights.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    loss : "squared_hinge" or "log", default="squared_hinge"
        That of `LinearSVC`, or of logistic regression.
    fit_intercept, intercept_scaling
        As they will be given to the classifier. The intercept is taken to be penalised.

    Returns
    -------
    C : float
    """
    check_parameter("l1_min_c", "loss", loss, option(*_SLOPES))
    check_parameter("l1_min_c", "fit_intercept", fit_intercept, BOOLEAN)
    check_parameter("l1_min_c", "intercept_scaling", intercept_scaling, POSITIVE)
    X, y = in_memory(X, y)
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    check_consistent_length(X, y)
    check_classification_targets(y)
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:  # several labels to a row
        members = check_array(y).T > 0
    else:
        classes, labels = np.unique(column_or_1d(y), return_inverse=True)
        members = np.arange(len(classes))[:, None] == labels
    # Zero is optimal until the loss's slope along some column outweighs that column's penalty, of 1.
    steepest = 0.0
    for is_member in members:
        signs = 2.0 * is_member - 1.0
        steepest = max(steepest, np.abs(signs @ X).max(), fit_intercept * intercept_scaling * abs(signs.sum()))
    if steepest == 0:
        raise ValueError("Ill-posed l1_min_c calculation: on this data every C gives a model of all zeros.")
    return float(1 / (_SLOPES[loss] * steepest))

"""An independent certificate for a fitted model."""

from typing import Any

import numpy as np

from .._cluster.together import in_memory
from .._core.certificate import Certificate, combine
from .audit import audit
from .pipelines import unwrap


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

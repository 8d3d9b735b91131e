"""An independent certificate for a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._certificates.certificate import Certificate, combine
from .._certificates.kernel import Claim, judge
from ..kernels._choice import describe, is_indefinite
from .audit import Audit, Reading
from .pipelines import unwrap


def certify(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Certificate:
    """Recompute a model's certificate from its fitted attributes, in plain float64 and bounded memory.

    It shares no kernel code with the solver and recomputes every score, so it can take longer than the fit.

    Parameters
    ----------
    model : fitted SVM
        From widemargin or from scikit-learn, or a Pipeline or search that ends in one. It is judged by its
        own ``C`` and ``tol``.
    X, y, sample_weight
        As they were given to ``fit``.

    Returns
    -------
    certificate : Certificate
        Its status is "optimal", "stationary", "not_optimal" or "infeasible".
    """
    audit = Audit(*unwrap(model, X), y, sample_weight)
    return combine([judge_reading(audit, reading) for reading in audit.readings()])


def judge_reading(audit: Audit, reading: Reading) -> Certificate:
    description = f"{audit.name} with {describe(audit.kernel)}"
    is_concave = is_indefinite(audit.kernel) or audit.shows_negative_curvature(reading)
    claim = Claim(description, float(audit.model.tol), is_concave, reading.classes)
    with np.errstate(over="ignore", invalid="ignore"):
        certificate = judge(reading.problem, reading.beta, reading.scores, reading.offsets, claim)
    if reading.stray:
        return replace(certificate, status="infeasible", kkt_violation=max(certificate.kkt_violation, reading.stray))
    return certificate

"""What an audit finds in one of a model's problems."""

from dataclasses import dataclass

from .._core.arrays import Floats, Indices, Mask
from .._core.certificate import Certificate
from ..qp._conditions import Conditions

# C times two weights rounds differently in another order, and so does a nu-classifier's scale.
AT_BOUND_WITHIN = 1e-12


@dataclass(frozen=True)
class Reading:
    """The arrays cover `rows`, in the units of the fitted model."""

    certificate: Certificate
    kkt: Conditions
    rows: Indices
    alpha: Floats
    is_bound: Mask
    # A classifier's functional margin, a regression's residual, or a one-class model's decision value.
    standing: Floats
    slack: Floats
    squared_norm: float
    epsilon: float | None = None

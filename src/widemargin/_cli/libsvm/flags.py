"""svm-train's flags, once they are parsed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainFlags:
    svm_type: int
    kernel_type: int
    degree: int
    gamma: float
    coef0: float
    C: float
    nu: float
    epsilon: float
    cache_size: float
    tol: float
    shrinking: bool
    probability: bool
    weights: dict[float, float]
    verbose: bool

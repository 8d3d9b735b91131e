"""Which SVM a model is. Ours and scikit-learn's go by the same names."""

from typing import Any

KERNEL_SVMS = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
LINEAR_SVMS = ("LinearSVC", "LinearSVR")
LOW_RANK_SVMS = ("LowRankSVC", "LowRankSVR")
SVMS = KERNEL_SVMS + LINEAR_SVMS + LOW_RANK_SVMS


def family(model: Any) -> str | None:
    """The name of the SVM that the model is, or derives from."""
    return next((kind.__name__ for kind in type(model).__mro__ if kind.__name__ in SVMS), None)


def is_regression(model: Any) -> bool:
    return family(model) in ("SVR", "NuSVR", "LinearSVR", "LowRankSVR")


def is_one_class(model: Any) -> bool:
    return family(model) == "OneClassSVM"


def task_of(model: Any) -> str:
    return "regression" if is_regression(model) else "one-class" if is_one_class(model) else "classification"


def is_crammer_singer(model: Any) -> bool:
    return family(model) == "LinearSVC" and model.multi_class == "crammer_singer"


def has_squared_loss(model: Any) -> bool:
    """Such a loss puts no limit on a multiplier."""
    return family(model) in LINEAR_SVMS and model.loss.startswith("squared") and not is_crammer_singer(model)


def has_l1_penalty(model: Any) -> bool:
    return family(model) == "LinearSVC" and model.penalty == "l1" and not is_crammer_singer(model)


def is_ours(model: Any) -> bool:
    return hasattr(model, "certificate_")


def lacks_dual_point(model: Any) -> bool:
    """A dual objective above zero takes multipliers, so a model that has one but none of those has left them behind."""
    return is_ours(model) and hasattr(model, "support_") and not len(model.support_) and model.certificate_.dual > 0

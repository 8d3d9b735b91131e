"""The estimators that the command offers, and their parameters as a command line gives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import pandas as pd

from .._auto.svc import AutoSVC
from .._auto.svr import AutoSVR
from .._estimators.kernel_perceptron import KernelPerceptron
from .._estimators.linear_svc import LinearSVC
from .._estimators.linear_svr import LinearSVR
from .._estimators.low_rank import LowRankSVC, LowRankSVR
from .._estimators.one_class_svm import OneClassSVM
from .._estimators.perceptron import Perceptron
from .._estimators.svc import SVC, NuSVC
from .._estimators.svr import SVR, NuSVR
from .._prepare.searching import feasible_nus
from .._prepare.target import Target

# What `--model` takes: a family, which has an estimator for each task that it can do, or an estimator's own name.
FAMILIES: dict[str, dict[str, type]] = {
    "svm": {"classification": SVC, "regression": SVR, "one-class": OneClassSVM},
    "auto": {"classification": AutoSVC, "regression": AutoSVR},
    "nu": {"classification": NuSVC, "regression": NuSVR},
    "linear": {"classification": LinearSVC, "regression": LinearSVR},
    "low-rank": {"classification": LowRankSVC, "regression": LowRankSVR},
    "perceptron": {"classification": Perceptron},
    "kernel-perceptron": {"classification": KernelPerceptron},
    "one-class": {"one-class": OneClassSVM},
}
# Where the library's default would surprise someone with a table. Its nu calls half of the rows outliers, and a
# perceptron's last state is arbitrary unless the classes are separable.
_DEFAULTS: dict[type, dict[str, Any]] = {
    OneClassSVM: {"nu": 0.05},
    Perceptron: {"keep": "average"},
    KernelPerceptron: {"keep": "average"},
}
_NOT_SETTABLE = ("callback",)


@dataclass(frozen=True)
class Choice:
    name: str
    estimators: Mapping[str, type]

    @property
    def can_be_distributed(self) -> bool:
        return set(self.estimators.values()) <= {LinearSVC, LinearSVR, LowRankSVC, LowRankSVR}

    @property
    def only_task(self) -> str | None:
        return next(iter(self.estimators)) if len(self.estimators) == 1 else None

    def build(self, target: Target, y: Any, parameters: Mapping[str, Any], seed: int) -> Any:
        if target.kind not in self.estimators:
            raise ValueError(
                f"--model {self.name} does {' and '.join(self.estimators)}, and the task is {target.kind}. "
                "Change --model or --task."
            )
        estimator = self.estimators[target.kind]()
        settings = _DEFAULTS.get(type(estimator), {}) | named_for(estimator, parameters)
        if isinstance(estimator, NuSVC) and "class_weight" not in settings:
            settings.setdefault("nu", float(feasible_nus(y, [0.5])[0]))
        if "random_state" in estimator.get_params():
            settings.setdefault("random_state", seed)
        if settings.get("kernel") == "precomputed":
            raise ValueError("--kernel precomputed cannot follow scaling. Use `widemargin libsvm train -t 4`.")
        if isinstance(weights := settings.get("class_weight"), dict):
            settings["class_weight"] = _by_label(weights, target)
        return estimator.set_params(**settings)


def choose(name: str) -> Choice:
    singles = {kind.__name__: {task: kind} for family in FAMILIES.values() for task, kind in family.items()}
    for known, estimators in (FAMILIES | singles).items():
        if _bare(known) == _bare(name):
            return Choice(known, estimators)
    raise ValueError(f"--model {name!r} is unknown. Use one of {', '.join(FAMILIES)}; or {', '.join(singles)}.")


def named_for(estimator: Any, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters under the estimator's own spelling of their names."""
    known = {_bare(name): name for name in estimator.get_params() if name not in _NOT_SETTABLE}
    for name in parameters:
        if _bare(name) not in known:
            close = get_close_matches(_bare(name), known, 1, 0.75)
            hint = f"Did you mean {known[close[0]]}?" if close else f"It has {', '.join(known.values())}."
            raise ValueError(f"{type(estimator).__name__} has no parameter {name!r} to set. {hint}")
    return {known[_bare(name)]: value for name, value in parameters.items()}


def _by_label(weights: Mapping[str, Any], target: Target) -> dict[str, Any]:
    labels = target.read(pd.Series(list(weights), dtype=object))
    if strays := [label for label in labels if label not in target.labels]:
        raise ValueError(f"class_weight names {strays[0]!r}, and the classes are {', '.join(target.labels[:20])}.")
    return dict(zip(labels, weights.values(), strict=True))


def _bare(name: str) -> str:
    return name.strip().lower().replace("-", "").replace("_", "")

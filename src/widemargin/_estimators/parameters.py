"""Check constructor parameters at fit time, in the words that scikit-learn uses."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..kernels._choice import KERNEL_NAMES


class InvalidParameterError(ValueError, TypeError):
    """Both, as scikit-learn's own is, so that either `except` catches it."""


@dataclass(frozen=True)
class Rule:
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.description} or {other.description}", lambda x: self.accepts(x) or other.accepts(x))


def number(brackets: str, low: float, high: float = math.inf) -> Rule:
    """`brackets` is "()", "[)", "(]" or "[]"."""

    def accepts(x: Any) -> bool:
        if not isinstance(x, Real):
            return False
        return low < float(x) < high or (x == low and brackets[0] == "[") or (x == high and brackets[1] == "]")

    return Rule(f"a float in the range {brackets[0]}{float(low)}, {float(high)}{brackets[1]}", accepts)


def integer(least: int) -> Rule:
    return Rule(f"an int in the range [{least}, inf)", lambda x: isinstance(x, Integral) and int(x) >= least)


def option(*names: str) -> Rule:
    return Rule(f"a str among {{{', '.join(map(repr, names))}}}", lambda x: isinstance(x, str) and x in names)


NONE = Rule("None", lambda x: x is None)
BOOLEAN = Rule("an instance of 'bool'", lambda x: isinstance(x, bool | np.bool_))
CALLABLE = Rule("a callable", callable)
POSITIVE = number("()", 0)

# What a parameter of this name accepts, unless an estimator says otherwise.
_RULES = {
    "C": number("(]", 0),
    "nu": number("(]", 0, 1),
    "epsilon": number("[)", 0),
    "kernel": option(*KERNEL_NAMES) | CALLABLE,
    "degree": integer(0),
    "gamma": option("scale", "auto") | number("[)", 0),
    "coef0": number("()", -math.inf),
    "shrinking": BOOLEAN,
    "probability": BOOLEAN | option("deprecated"),
    "tol": POSITIVE,
    "cache_size": POSITIVE,
    "class_weight": option("balanced") | Rule("an instance of 'dict'", lambda x: isinstance(x, dict)) | NONE,
    "verbose": BOOLEAN | integer(0),
    "max_iter": integer(-1),
    "decision_function_shape": option("ovo", "ovr"),
    "break_ties": BOOLEAN,
    "random_state": Rule(
        "an int in the range [0, 4294967295]", lambda x: isinstance(x, Integral) and 0 <= int(x) < 2**32
    )
    | Rule("an instance of 'numpy.random.RandomState'", lambda x: isinstance(x, np.random.RandomState))
    | NONE,
    "n_jobs": Rule("an int other than 0", lambda x: isinstance(x, Integral) and x != 0) | NONE,
    "warm_start": BOOLEAN,
    "max_time": number("[]", 0) | NONE,
    "callback": CALLABLE | NONE,
    "solver": option("auto", "qp"),
    "eta0": POSITIVE,
    "shuffle": BOOLEAN,
    "keep": option("last", "best", "average"),
    "form": option("auto", "primal", "dual"),
    "fit_intercept": BOOLEAN,
    "trace": BOOLEAN,
    "budget": integer(1) | NONE,
}


def check_parameters(estimator: object, own_rules: Mapping[str, Rule]) -> None:
    for name, value in vars(estimator).items():
        if rule := own_rules.get(name) or _RULES.get(name):
            check_parameter(type(estimator).__name__, name, value, rule)


def check_parameter(owner: str, name: str, value: Any, rule: Rule) -> None:
    if not rule.accepts(value):
        raise InvalidParameterError(
            f"The {name!r} parameter of {owner} must be {rule.description}. Got {value!r} instead."
        )

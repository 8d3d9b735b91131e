"""From features to scores[row, decision]: the kernel's values, their weighted sums, and the intercepts."""

import math
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from ..._core.arrays import Floats
from ..._models.decision_function import DecisionFunction, Expansion
from ..._models.pairs import sum_places
from ...kernels._choice import Precomputed, is_builtin
from ...kernels._composite import Chain, OnColumns, Product
from .graph import Tensor
from .row_pairs import Pairs

# Up to this many coefficients, zeros included, one product for all pairs of classes beats one for each class.
_MOST_PADDED = 2**14
_MOST_ZEROS = 1024


def require_builtin(kernel: Any) -> None:
    if isinstance(kernel, Precomputed):
        raise ValueError("kernel='precomputed' cannot be exported to ONNX. Fit with a kernel of widemargin.kernels.")
    if not is_builtin(kernel):
        raise ValueError(
            f"The Python kernel {getattr(kernel, '__name__', type(kernel).__name__)} cannot be exported to ONNX, "
            "which holds no Python code. Build it from the kernels of widemargin.kernels, with +, * and .on."
        )


def decision_scores(X: Tensor, decision: DecisionFunction, intercepts: Floats) -> Tensor:
    """All of a row's scores are NaN if any of its features is not finite, even one that the kernel ignores."""
    expansion, intercepts = decision.expansion, np.ravel(intercepts)
    width = (expansion.vectors if decision.given_weights is None else decision.given_weights).shape[1]
    # Both ways give the intercepts, or NaN. The product is one step where the other is three.
    if len(intercepts) * width <= _MOST_ZEROS:
        offsets = X.dot(np.zeros((len(intercepts), width)), intercepts)
    else:
        offsets = (X - X).sum(1, keepdims=True) + intercepts
    if decision.given_weights is None and not len(expansion.support):
        return offsets
    if decision.is_linear:
        return Pairs(X, decision.weights).products(1.0, offsets)
    gain = float(np.abs(expansion.coef).sum(axis=1).max())
    values = _kernel_values(expansion.kernel, Pairs(X, expansion.vectors, gain))
    count, decisions = len(expansion.support), np.size(intercepts)
    if len(expansion.bounds) > 3 and count * decisions > _MOST_PADDED and np.diff(expansion.bounds).all():
        return _sums_by_class(values, expansion) + offsets
    X.graph.require_room(8 * count * decisions)
    coef = np.zeros((decisions, count))
    for place, line in enumerate(coef):
        positions, own = decision.terms(place)
        line[positions] = own
    return values.dot(coef, offsets)


def _kernel_values(kernel: Any, pairs: Pairs) -> Tensor:
    if isinstance(kernel, OnColumns):
        return _kernel_values(kernel.kernel, pairs.on(kernel.columns))
    if not isinstance(kernel, Chain):
        return kernel._graph_form(pairs)
    parts, numbers = ([one for one in kernel.parts if isinstance(one, float) == wanted] for wanted in (False, True))
    if isinstance(kernel, Product):
        # A factor's rounding is multiplied by the other factors, which are largest on the longest stored row.
        longest = pairs.Z[[int(abs(pairs.Z).sum(axis=1).argmax())]]
        peaks = [max(1.0, abs(part._values(longest, longest).item())) for part in parts]
        pairs = replace(pairs, gain=pairs.gain * math.prod([*numbers, *peaks]))
    return reduce(type(kernel)._operator, [*(_kernel_values(part, pairs) for part in parts), *numbers])


def _sums_by_class(values: Tensor, expansion: Expansion) -> Tensor:
    spans = pairwise(expansion.bounds.tolist())
    blocks = [values.apply("Slice", [start], [end], [1]).dot(expansion.coef[:, start:end]) for start, end in spans]
    sums, (first, second) = values.graph.side_by_side(blocks), sum_places(len(blocks))
    return sums.take(first) + sums.take(second)

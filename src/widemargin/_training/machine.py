"""A fitted kernel machine's decision values, less its intercepts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arrays import Floats, Samples
from .._gram.expansion import Expansion
from .._problems.linear import linear_scores, weight_vector
from .._problems.pairs import class_pairs, pair_terms, sum_places
from .._threads import Team
from ..kernels import Linear


@dataclass(frozen=True)
class Machine:
    """One decision if the expansion has one segment; otherwise a segment per class and a decision per pair."""

    expansion: Expansion

    @property
    def is_linear(self) -> bool:
        return type(self.expansion.kernel) is Linear

    def sums(self, X: Samples, team: Team) -> Floats:
        """sums[decision, row]"""
        if self.is_linear:
            return linear_scores(X, self.weights)
        sums, classes = self.expansion.sums(X, team), len(self.expansion.bounds) - 1
        if classes == 1:
            return sums
        first, second = sum_places(classes)
        return sums[first] + sums[second]

    @cached_property
    def weights(self) -> Floats:
        """A linear machine's w, for each decision."""
        vectors, coef, bounds = self.expansion.vectors, self.expansion.coef, self.expansion.bounds
        terms = [pair_terms(coef, bounds, *pair) for pair in class_pairs(len(bounds) - 1)]
        return np.array(
            [weight_vector(vectors[places], part) for places, part in terms or [(np.arange(bounds[1]), coef[0])]]
        )

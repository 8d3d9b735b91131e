"""A fitted kernel machine's decision values, less its intercepts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arrays import Floats, Indices, Samples
from .._gram.expansion import Expansion
from .._problems.linear import linear_scores, weight_vector
from .._problems.pairs import class_pairs, pair_terms, sum_places
from .._threads import Team
from ..kernels import Linear


@dataclass(frozen=True)
class Machine:
    """With one segment, a decision per line of coefficients; with a segment per class, a decision per pair."""

    expansion: Expansion
    # For a linear machine that was trained as w, which its vectors need not add up to.
    given_weights: Floats | None = None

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

    def terms(self, decision: int) -> tuple[Indices, Floats]:
        """The vectors that take part in a decision, as places among all of them, and their coefficients."""
        coef, bounds = self.expansion.coef, self.expansion.bounds
        if len(bounds) == 2:
            return np.arange(bounds[1]), coef[decision]
        return pair_terms(coef, bounds, *class_pairs(len(bounds) - 1)[decision])

    @cached_property
    def weights(self) -> Floats:
        """A linear machine's w, for each decision."""
        if self.given_weights is not None:
            return self.given_weights
        decisions = len(class_pairs(len(self.expansion.bounds) - 1)) or len(self.expansion.coef)
        terms = map(self.terms, range(decisions))
        return np.array([weight_vector(self.expansion.vectors[places], coef) for places, coef in terms])

"""A fitted kernel machine's decision values, less its intercepts."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Floats, Indices, Samples, count_rows, take_rows
from .._core.cached import cached_property
from .._core.threads import Team
from .._gram.weight_vector import linear_scores, weight_vector
from ..kernels import Linear
from .expansion import Expansion
from .pairs import class_pairs, has_clear_winner, pair_terms, sum_places

# On fewer rows, estimates save less than their bookkeeping costs.
_FEWEST_ROWS_TO_ESTIMATE = 256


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
        return self._by_decision(self.expansion.sums(X, team))

    def sums_for_voting(self, X: Samples, intercepts: Floats, team: Team) -> Floats:
        """A classifier's sums, just precise enough that each row's vote elects the same class as with `sums`."""
        if self.is_linear or count_rows(X) < _FEWEST_ROWS_TO_ESTIMATE or self.expansion.estimates is None:
            return self.sums(X, team)
        halves, errors = self.expansion.estimates(X, team)
        sums = self._by_decision(halves)
        doubtful = np.flatnonzero(~has_clear_winner(sums + intercepts, errors))
        if len(doubtful):
            sums[:, doubtful] = self.sums(take_rows(X, doubtful), team)
        return sums

    def _by_decision(self, sums: Floats) -> Floats:
        classes = len(self.expansion.bounds) - 1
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

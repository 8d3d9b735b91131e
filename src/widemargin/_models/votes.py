"""From scores[pair, row] to each class's votes. `pairs.py` gives the order and the signs of the pairs."""

import numpy as np

from .._compiled.jit import compiled
from .._core.arrays import Floats

# A pair's first class wins at this score or above, if a score of zero goes to its second.
_LEAST_POSITIVE = float(np.nextafter(0.0, 1.0))
# Rows are counted this many at a time, so that their counts stay in the cache.
_ROWS_AT_ONCE = 512


def count_votes(scores: Floats, classes: int) -> Floats:
    """votes[class, row]. A score of zero is a vote for the pair's second class."""
    return _votes_and_totals(scores, classes, _LEAST_POSITIVE)[0]


def one_against_rest(scores: Floats, classes: int) -> Floats:
    """Each class's votes, plus less than a third of a vote for its summed scores, which breaks ties."""
    votes, totals = _votes_and_totals(scores, classes, 0.0)
    return votes + totals / (3 * (np.abs(totals) + 1))


def _votes_and_totals(scores: Floats, classes: int, least_win: float) -> Floats:
    tallies = np.zeros((2, classes, scores.shape[1]))
    _tally(np.ascontiguousarray(scores), least_win, tallies, np.empty(min(_ROWS_AT_ONCE, scores.shape[1])))
    return tallies


@compiled
def _tally(scores: Floats, least_win: float, tallies: Floats, own: Floats) -> None:
    """Add the votes to tallies[0] and the scores to tallies[1]. `own` sums the pairs that one class leads."""
    classes, rows = tallies.shape[1], tallies.shape[2]
    for start in range(0, rows, _ROWS_AT_ONCE):
        # Unsigned indices spare the checks for negative ones, which would keep the loops scalar.
        first, count, pair = np.uint64(start), np.uint64(min(_ROWS_AT_ONCE, rows - start)), 0
        for i in range(classes - 1):
            for k in range(count):
                own[k] = 0.0
            for j in range(i + 1, classes):
                for k in range(count):
                    score = scores[pair, first + k]
                    win = 1.0 if score >= least_win else 0.0
                    tallies[0, i, first + k] += win
                    tallies[0, j, first + k] += 1.0 - win
                    tallies[1, j, first + k] -= score
                    own[k] += score
                pair += 1
            for k in range(count):
                tallies[1, i, first + k] += own[k]

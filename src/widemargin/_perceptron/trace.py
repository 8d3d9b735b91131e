"""A perceptron's updates, from which its state at any step can be replayed."""

from dataclasses import dataclass, field
from operator import index

import numpy as np

from .._core.arrays import Floats, Indices, Matrix


@dataclass(frozen=True)
class State:
    """A perceptron after some updates. With several classes, each has a first axis for the class."""

    alpha: Floats
    w: Floats | None  # None for a kernel perceptron
    b: Floats | float


@dataclass(frozen=True)
class Trace:
    """Every update of the last `fit` or `partial_fit`, in order.

    Attributes
    ----------
    passes, rows : arrays of shape (n_updates,)
        The pass, from 0, and the training row of each update.
    decisions : array of shape (n_updates,)
        The class whose decision it updated, as an index into ``classes_``; 0 if there is one decision.
    changes : array of shape (n_updates,)
        What it added to the row's ``dual_coef_``: eta0 times the row's weight and sign.
    dropped : array of shape (n_updates,)
        The row that it pushed out of the ``budget``, or -1.
    """

    passes: Indices
    rows: Indices
    decisions: Indices
    changes: Floats
    dropped: Indices
    _row_count: int = field(repr=False)
    _bias: float = field(repr=False)
    # The rows that are support vectors at some time, and their dual coefficients at the start.
    _voters: Indices = field(repr=False)
    _start_votes: Floats = field(repr=False)
    # For a linear perceptron, those rows themselves, and w and b at the start.
    _vectors: Matrix | None = field(default=None, repr=False)
    _start_weights: Floats | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def replay(self, step: int | None = None) -> State:
        """Alpha, w and b after `step` updates, by default all. These are the running state, whatever is kept."""
        coef = self._coef(len(self) if step is None else index(step))
        alpha, w, b = np.zeros((len(coef), self._row_count)), None, self._bias * coef.sum(axis=1)
        alpha[:, self._voters] = np.abs(coef)
        if self._vectors is not None and self._start_weights is not None:
            w, b = self._start_weights[:, :-1] + coef @ self._vectors, b + self._start_weights[:, -1]
        if len(coef) > 1:
            return State(alpha, w, b)
        return State(alpha[0], None if w is None else w[0], float(b[0]))

    def _coef(self, step: int) -> Floats:
        if not 0 <= step <= len(self):
            raise IndexError(f"step must be from 0 to {len(self)}, the number of updates; got {step}.")
        places, drops = self._voters.searchsorted(self.rows[:step]), np.flatnonzero(self.dropped[:step] >= 0)
        last_drop = np.full(len(self._voters), -1)
        np.maximum.at(last_drop, self._voters.searchsorted(self.dropped[drops]), drops)
        coef, stands = self._start_votes * (last_drop < 0), np.arange(step) > last_drop[places]
        np.add.at(coef, (self.decisions[:step], places), self.changes[:step] * stands)
        return coef

"""Each row's group, time and weight, and the splits that respect them.

No group has rows on both sides of a split, and every row that is scored is later than every row that is fitted.
Where both hold, a group that spans the cut gives either its past to the fit or its future to the score.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats, Indices, Mask
from . import splitting

Split = tuple[Indices, Indices]
FOLDS = 5
_PERIODS = 20


@dataclass(frozen=True, eq=False)
class RowStructure:
    """`flags` has the flags that gave the groups and the times, as they are to appear in an error."""

    groups: Array | None = None
    times: Floats | None = None
    weights: Floats | None = None
    flags: str = ""

    @property
    def constrains_splits(self) -> bool:
        return self.groups is not None or self.times is not None

    @property
    def fitting_weights(self) -> Floats | None:
        return None if self.weights is None else with_mean_one(self.weights)

    @property
    def blocks(self) -> Array | None:
        """What to leave out together where the order cannot be kept: the groups, or else short periods."""
        if self.groups is not None or self.times is None:
            return self.groups
        return _cuts(self.times, np.arange(1, _PERIODS) / _PERIODS).searchsorted(self.times, "right")

    def take(self, rows: Indices) -> "RowStructure":
        groups, times, weights = (None if own is None else own[rows] for own in (self.groups, self.times, self.weights))
        return RowStructure(groups, times, weights, self.flags)

    def hold_out(self, count: int, labels: Array | None, share: float, seed: int) -> Split:
        """The rows to fit, and those to score: about `share` of the rows, or of the groups."""
        if not (self.constrains_splits and share):
            return splitting.split(count, labels, share, seed)

        def is_chosen(ranks: Indices) -> Mask:
            chosen = np.floor((ranks + 1) * share + 0.5) > np.floor(ranks * share + 0.5)
            return ranks == 0 if chosen.all() or not chosen.any() else chosen

        cuts = [None] if self.times is None else _cuts(self.times, np.array([1 - share]))
        splits = [self._split(labels, seed, is_chosen, cut, np.inf) for cut in cuts]
        if not (splits and self._is_usable(splits[0], labels)):
            raise ValueError(
                f"With {self.flags}, holding out {share:.0%} leaves no rows to score, or too few rows or classes to "
                "learn from. Add groups or times, change --holdout, or score on a --test file."
            )
        return splits[0]

    def folds(self, count: int, labels: Array | None, seed: int, purpose: str, most: int = FOLDS) -> list[Split]:
        """Two or more. In time, each scores a period by all those before it, so the first is never scored."""
        if not self.constrains_splits:
            splits = splitting.folds(count, labels, most, seed)
        else:
            cuts = [None] * most if self.times is None else [*_cuts(self.times, np.arange(1, most + 1) / (most + 1))]
            splits = [
                self._split(labels, seed, lambda ranks, fold=fold: ranks % len(cuts) == fold, cut, end)
                for fold, (cut, end) in enumerate(zip(cuts, [*cuts[1:], np.inf], strict=False))
            ]
        if self.constrains_splits or self.weights is not None:
            # R^2 needs two rows to a fold.
            splits = [own for own in splits if self._is_usable(own, labels) and len(own[1]) > (labels is None)]
        if len(splits) >= 2:
            return splits
        if self.constrains_splits:
            raise ValueError(
                f"{purpose} needs two folds to cross-validate, and with {self.flags} the {count:,} rows to be fitted "
                f"give {len(splits)}. Add groups or times, or leave {purpose} out."
            )
        raise ValueError(f"{purpose} needs more rows than these {count}, to cross-validate. Leave it out.")

    def _split(self, labels: Array | None, seed: int, is_chosen: Any, cut: Any, end: Any) -> Split:
        """Score the times from `cut` up to `end`. `is_chosen` picks groups to score, from their ranks."""
        if self.times is None:
            assert self.groups is not None
            is_past = is_future = np.ones(len(self.groups), bool)
        else:
            is_past, is_future = self.times < cut, (self.times >= cut) & (self.times < end)
        if self.groups is None:
            return np.flatnonzero(is_past), np.flatnonzero(is_future)
        groups = np.unique(self.groups, return_inverse=True)[1]
        has_past, is_scored = (np.bincount(groups, side) > 0 for side in (is_past, is_future))
        spanning = _stratified_order(groups, labels, seed)
        spanning = spanning[(has_past & is_scored)[spanning]]
        is_scored[spanning] = is_chosen(np.arange(len(spanning)))
        return np.flatnonzero(is_past & ~is_scored[groups]), np.flatnonzero(is_future & is_scored[groups])

    def _is_usable(self, split: Split, labels: Array | None) -> bool:
        train, test = (rows if self.weights is None else rows[self.weights[rows] > 0] for rows in split)
        return len(train) > 1 and len(test) > 0 and (labels is None or bool((labels[train] != labels[train[0]]).any()))


UNSTRUCTURED = RowStructure()


def with_mean_one(weights: Floats) -> Floats:
    """So that the weights' unit does not change what C means."""
    shares = weights / (weights.max() or 1.0)
    return shares / (shares.mean() or 1.0)


def _cuts(times: Floats, shares: Floats) -> Floats:
    """The distinct times that have nearest to these shares of the rows before them. The first time is never one."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < 2:
        return distinct[:0]
    before = counts.cumsum()[:-1] / len(times)
    return distinct[1:][np.unique([np.abs(before - share).argmin() for share in shares])]


def _stratified_order(groups: Indices, labels: Array | None, seed: int) -> Indices:
    """The groups, shuffled and then sorted by the rarest class in each. Every k-th of them is a stratified sample."""
    order = np.random.default_rng(seed).permutation(groups.max() + 1)
    if labels is None:
        return order
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    rarest = np.full(len(order), len(sizes))
    np.minimum.at(rarest, groups, np.argsort(np.argsort(sizes, kind="stable"))[classes])
    return order[np.argsort(rarest[order], kind="stable")]

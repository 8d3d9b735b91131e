"""Divide the rows into regions, so that a sweep can skip the tiles in which a narrow Gaussian kernel vanishes.

A small decision tree assigns each row to a *region*. The rows of a region lie in a box, and two regions are within
*reach* of each other unless their boxes show all the kernel values between them to be below LARGEST_SKIPPED.
"Skipped tiles" in docs/solver.md says why no result suffers.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._compiled.jit import compiled, helper
from .._core.arrays import Floats, Indices, Matrix, spans
from .layout import as_dense, read_only
from .program import CompiledFactor, Program
from .tiling import Operand

LARGEST_SKIPPED = 2.0**-64
# Between scaled rows, the kernel is 2 ** (-distance**2 / 2).
_SQUARED_REACH = 128.0
# A set of regions is the bits of one integer.
_MOST_REGIONS = 63
# With fewer rows there is little to save, and with more features boxes seldom lie apart.
_FEWEST_ROWS, _MOST_FEATURES = 4096, 256
_SAMPLED_ROWS, _SAMPLED_PAIRS = 4096, 128
# Regions are used if at most this share of all pairs of rows stays within reach.
_MOST_WITHIN_REACH = 0.6


class Placement(NamedTuple):
    """Where some rows lie."""

    regions: Indices  # of each row
    boxes: Floats  # [least or greatest, region, feature], infinite and inside out for a region with no rows


@dataclass(frozen=True)
class Regions:
    factor: CompiledFactor
    # Node k sends a row to children[k, row[features[k]] > thresholds[k]]. A child of -1 - r is region r.
    features: Indices
    thresholds: Floats
    children: Indices

    def place(self, X: Matrix) -> Placement:
        regions, boxes = np.empty(X.shape[0], np.intp), np.full((2, len(self.features) + 1, self.factor.width), np.inf)
        boxes[1] = -np.inf
        for part in spans(len(regions), 2**18 // self.factor.width):
            rows = read_only(_features(self.factor, X[part]))
            _place_rows(rows, self.features, self.thresholds, self.children, regions[part], boxes)
        return Placement(regions, boxes)

    def are_within_reach(self, rows: Placement, columns: Placement) -> Indices:
        """[region of the rows, region of the columns], as 1 or 0."""
        with np.errstate(over="ignore"):
            gaps = np.maximum(rows.boxes[0][:, None] - columns.boxes[1], columns.boxes[0] - rows.boxes[1][:, None])
            gaps = np.maximum(gaps, 0.0, out=gaps) * self.factor.scale
            return 1 - (np.einsum("rcf,rcf->rc", gaps, gaps) > _SQUARED_REACH)

    def marked(self, operand: Operand, rows: Placement, columns: Placement) -> Operand:
        """The operand of some rows, with what lets it skip the columns that are out of its reach."""
        reach = self.are_within_reach(rows, columns) @ (1 << np.arange(len(self.features) + 1))
        return replace(operand, regions=1 << rows.regions, reach=reach[rows.regions])


class Division(NamedTuple):
    """The rows from which the regions were made."""

    regions: Regions
    placement: Placement
    within_reach: float  # the share of all their pairs


def find_regions(program: Program, X: Matrix) -> Division | None:
    """None unless regions would save enough."""
    factor, count = program.factors[0], X.shape[0]
    if not program.is_gaussian or count < _FEWEST_ROWS or factor.width > _MOST_FEATURES:
        return None
    chosen = np.random.default_rng(0).integers(count, size=_SAMPLED_ROWS)
    differences = np.diff(_features(factor, X[chosen[: _SAMPLED_PAIRS + 1]]), axis=0) * factor.scale
    if np.mean(np.square(differences).sum(axis=1) <= _SQUARED_REACH) > _MOST_WITHIN_REACH:
        return None
    regions = _grow_tree(factor, _features(factor, X[chosen]))
    placement = regions.place(X)
    shares = np.bincount(placement.regions, minlength=_MOST_REGIONS) / count
    within_reach = float(shares @ regions.are_within_reach(placement, placement) @ shares)
    return Division(regions, placement, within_reach) if within_reach <= _MOST_WITHIN_REACH else None


def _features(factor: CompiledFactor, X: Matrix) -> Floats:
    return as_dense(X if factor.columns is None else X[:, factor.columns])


def _grow_tree(factor: CompiledFactor, sample: Floats) -> Regions:
    """Always split the region, and at the mean of the feature, that parts the most pairs of rows that lie far apart."""

    def gains(rows: Floats) -> Floats:
        # The sample is in random order, so its neighbours are random pairs. A high power favours the widest gaps.
        squares = np.minimum(np.square(np.diff(rows, axis=0) * factor.scale), _SQUARED_REACH)
        return len(rows) * np.square(squares * squares).sum(axis=0)

    splits = _MOST_REGIONS - 1
    features, thresholds, children = np.empty(splits, np.intp), np.empty(splits), np.empty((splits, 2), np.intp)
    members, all_gains = [sample], [gains(sample)]
    for node in range(splits):
        region, features[node] = divmod(int(np.argmax(all_gains)), factor.width)
        rows = members[region]
        thresholds[node] = rows[:, features[node]].sum() / max(1, len(rows))
        is_above = rows[:, features[node]] > thresholds[node]
        # The halves get neighbouring numbers, since they are the likeliest to be within each other's reach.
        members[region : region + 1] = halves = [rows[~is_above], rows[is_above]]
        all_gains[region : region + 1] = map(gains, halves)
        earlier = children[:node]
        earlier[earlier < -1 - region] -= 1
        earlier[earlier == -1 - region] = node
        children[node] = -1 - region, -2 - region
    return Regions(factor, features, thresholds, children)


@compiled
def _place_rows(
    X: Floats, features: Indices, thresholds: Floats, children: Indices, regions: Indices, boxes: Floats
) -> None:
    for row in range(len(X)):
        node = 0
        while node >= 0:
            node = children[node, 1] if X[row, features[node]] > thresholds[node] else children[node, 0]
        regions[row] = region = -1 - node
        _widen(boxes[0, region], boxes[1, region], X[row])


@helper
def _widen(least: Floats, greatest: Floats, values: Floats) -> None:
    for k in range(len(values)):
        least[k] = values[k] if values[k] < least[k] else least[k]
        greatest[k] = values[k] if values[k] > greatest[k] else greatest[k]

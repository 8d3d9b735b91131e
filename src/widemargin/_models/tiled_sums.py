"""A model's kernel sums on new rows, by compiled sweeps against its support vectors."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from .._core.arrays import Floats, Indices, Matrix, spans
from .._core.threads import ThreadGroup
from .._gram.duplicates import first_equal_rows
from .._gram.regions import Division, find_regions
from .._gram.tiling import Columns, Operand, Tiling

# On fewer rows, placing them in regions costs more than it saves.
_FEWEST_ROWS_TO_PLACE = 256
# Columns are put in order once, for any number of rows to come.
_MANY_ROWS = 2**20


@dataclass(frozen=True)
class TiledSums:
    """Column j holds the vector chosen[j], and the segments of columns are marked by `bounds`."""

    tiling: Tiling
    columns: Columns
    chosen: Indices
    bounds: Indices
    places: Indices | None = None  # each vector's column, unless that is its own number
    division: Division | None = None  # of the vectors into regions

    @classmethod
    def in_order(cls, tiling: Tiling, operand: Operand, bounds: Indices) -> Self:
        chosen = np.arange(bounds[-1])
        return cls(tiling, tiling.columns(operand, chosen, np.float64), chosen, bounds)

    @classmethod
    def rearranged(cls, tiling: Tiling, operand: Operand, bounds: Indices, vectors: Matrix) -> Self:
        """With equal vectors as one column, in the order that is quickest. Two segments come as their sum, and zero."""
        count, division = int(bounds[-1]), find_regions(tiling.program, vectors)
        if len(bounds) > 3:  # each of three or more classes keeps its own sums
            firsts, segments = np.arange(count), [np.arange(start, stop) for start, stop in pairwise(bounds)]
        else:
            # In random order, terms of either sign cancel as they come, and a sum in float32 keeps more digits.
            firsts = first_equal_rows(vectors)
            segments = [np.random.default_rng(0).permutation(np.unique(firsts)), firsts[:0]][: len(bounds) - 1]
        if division:
            segments = [own[np.argsort(division.placement.regions[own], kind="stable")] for own in segments]
        chosen = np.concatenate([own[tiling.quickest_order(operand, own, _MANY_ROWS)] for own in segments])
        places = np.empty(count, np.intp)
        places[chosen] = np.arange(len(chosen))
        own_bounds, is_in_order = np.cumsum([0, *map(len, segments)]), np.array_equal(chosen, np.arange(count))
        columns = tiling.columns(operand, chosen, np.float64)
        return cls(tiling, columns, chosen, own_bounds, None if is_in_order else places[firsts], division)

    def shortened(self, operand: Operand, dtype: Any) -> Self:
        """In float32, or to 33 bits of float64. Values out of reach are then zero, so skipping changes no bit."""
        columns = self.columns if dtype == np.float64 else self.tiling.columns(operand, self.chosen, dtype)
        regions = self.division and 1 << self.division.placement.regions[self.chosen]
        return replace(self, columns=replace(columns, regions=regions, has_short_series=dtype == np.float64))

    def by_column(self, coef: Floats) -> Floats:
        """coef[output, vector] as [output, column]."""
        return coef if self.places is None else np.array([np.bincount(self.places, line) for line in coef])

    def __call__(self, X: Matrix, coef: Floats, threads: ThreadGroup) -> Floats:
        """The sums, laid out as an expansion's, for coef[output, vector]."""
        # A kernel of many parts holds a copy of the rows' columns for each part, and its cost counts those.
        if len(self.tiling.program.factors) > 1 and len(parts := spans(X.shape[0], int(2**23 / self.columns.cost))) > 1:
            return np.hstack([self(X[part], coef, threads) for part in parts])
        return self.sweep(X, self.tiling.operand(X, threads), self.by_column(coef), threads)

    def sweep(self, X: Matrix, operand: Operand, coef: Floats, threads: ThreadGroup) -> Floats:
        """The same from X's operand and coef[output, column]."""
        rows, out = np.arange(X.shape[0]), np.zeros(((len(self.bounds) - 1) * len(coef), X.shape[0]))
        if self.division is None or self.columns.regions is None or len(rows) < _FEWEST_ROWS_TO_PLACE:
            self.tiling.add(operand, rows, self.columns, self.bounds, coef, out, threads)
            return out
        regions, of_vectors, _ = self.division
        placement = regions.place(X)
        rows = np.argsort(placement.regions.astype(np.int8), kind="stable")
        operand = regions.marked(operand, placement, of_vectors)
        self.tiling.add(operand, rows, self.columns, self.bounds, coef, out, threads)
        out[:, rows] = out.copy()
        return out

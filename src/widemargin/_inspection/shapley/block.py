"""One term's Shapley values, for a block of explained rows against a block of background rows.

A *column* is one player, and owns one feature or several. A *cell* is a distinct value of a feature in the block, and
a *line* a distinct value of a column. The factors have a row for each line, so that zeros and categories cost little.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Floats, Indices, Matrix, spans, to_dense
from ..._core.threads import ThreadGroup
from .quadrature import LANES, passes_for, product_values
from .terms import FeatureTerm

# A tile of vectors has about this many factors, and a width that is no power of two, at which lines would collide in
# the cache. Neither depends on the threads, and so no sum's order does.
_FACTORS_PER_TILE, _WIDEST_TILE = 2**18, 15 * LANES
_TILES_AT_ONCE = 64
# What all the threads may hold together, and what each holds for a factor, in temporaries and sums.
_MOST_BYTES, _BYTES_PER_FACTOR = 2**27, 48


class TermBlock:
    def __init__(self, term: FeatureTerm, values: Floats, explained: int, features: Indices, owners: Indices) -> None:
        """`values` holds some `features` of the explained rows, then of the background rows. The others are zero."""
        self._term, self._explained, self._features = term, explained, features
        self.columns, firsts, own = np.unique(owners[features], return_index=True, return_inverse=True)
        cells, places, cell_of = np.unique(np.arange(len(features)) + 1j * values, True, True)
        self._cell_features, self._cell_values = cells.real.astype(np.intp), cells.imag[:, None].copy()
        cell_of = cell_of.reshape(values.shape)

        # The first row with the same value in a column stands for all of them.
        leaders = (places // len(features))[cell_of[:, firsts]]
        for column in np.flatnonzero(np.bincount(own) > 1):
            _, places, groups = np.unique(cell_of[:, own == column], True, True, axis=0)
            leaders[:, column] = places[groups.ravel()]
        keys, lines = np.unique(np.arange(len(firsts)) * len(values) + leaders, return_inverse=True)
        self._lines = lines.reshape(leaders.shape)
        self._bounds = keys.searchsorted(np.arange(len(firsts) + 1) * len(values))

        rows, held = np.nonzero(leaders[:, own] == np.arange(len(values))[:, None])
        entries = (self._lines[rows, own[held]], cell_of[rows, held])

        def summing(scales: Floats) -> Matrix:
            """Sums each line's cells, times their features' scales."""
            matrix = sp.csr_array((scales[features[held]], entries), (len(keys), len(cells)))
            matrix.eliminate_zeros()
            return matrix

        def readers(scales: Floats) -> set[int]:
            return set(own[scales[features] != 0].tolist())

        self._decays = [(distance, summing(-gammas)) for distance, gammas in term.decays]
        self._decaying = set[int]().union(*(readers(gammas) for _, gammas in term.decays))
        self._linears = [(summing(counts), sorted(readers(counts))) for counts in term.linears]
        differences = (np.count_nonzero(row != self._lines[explained:], axis=1) for row in self._lines[:explained])
        self._most_differing = int(max(map(np.max, differences)))
        starts = np.arange(len(values) + 1) * len(firsts)
        self._summing_rows = sp.csr_array((np.ones(self._lines.size), self._lines.ravel(), starts))

    def values(self, vectors: Matrix, places: Indices, coef: Floats, threads: ThreadGroup) -> Floats:
        """values[row, place in `columns`] of the vectors at `places`, summed over the background rows."""
        coef, features = self._term.weight * coef, self._features
        if sp.issparse(vectors):
            coef *= self._factor_of_other_features(vectors)[places]
            vectors, features = vectors[:, features], np.arange(len(features))
        height = max(len(self._cell_values), self._explained * len(self.columns) // LANES)
        width = int(np.clip(_FACTORS_PER_TILE // height // LANES * LANES, LANES, _WIDEST_TILE))

        def tile_values(tile: slice, threads: ThreadGroup) -> Floats:
            # The last lanes repeat a vector, with no coefficient.
            padding = (0, -len(coef[tile]) % LANES)
            by_feature = np.pad(to_dense(vectors[places[tile]])[:, features].T, ((0, 0), padding), "edge")
            return self._tile_values(by_feature[self._cell_features], np.pad(coef[tile], padding), threads)

        tiles, total = spans(len(places), width), np.zeros((self._explained, len(self.columns)))
        at_once = _MOST_BYTES // (_BYTES_PER_FACTOR * height * width)
        for some in spans(len(tiles), _TILES_AT_ONCE):
            total += sum(threads.map(tile_values, tiles[some], at_once))
        return total

    def _factor_of_other_features(self, vectors: Matrix) -> Floats:
        exponents = np.zeros(vectors.shape[0])
        for distance, gammas in self._term.decays:
            others = gammas.copy()
            others[self._features] = 0.0
            distances = sp.csr_array((distance(0.0, vectors.data), vectors.indices, vectors.indptr), vectors.shape)
            exponents -= distances @ others
        return np.exp(exponents)

    def _tile_values(self, vectors: Floats, coef: Floats, threads: ThreadGroup) -> Floats:
        """`vectors[cell]` holds the vectors' values of that cell's feature."""
        factors = np.zeros((self._bounds[-1], len(coef)))
        with np.errstate(over="ignore"):  # an infinite distance is a factor of zero
            for distance, summing in self._decays:
                factors += summing @ distance(self._cell_values, vectors)
        np.exp(factors, out=factors)
        passes = passes_for(self._most_differing, lambda: self._total_change(factors))
        values = np.zeros((self._explained, len(self.columns)))
        for columns in self._products(factors, vectors):
            rows, background = np.split(self._lines.take(columns, axis=1), [self._explained])
            values[:, columns] += product_values(factors, coef, rows, background, passes, threads)
        return values

    def _total_change(self, factors: Floats) -> float:
        """A bound on the sum of |u - v| over the columns, for any two rows and any vector.

        In [0, 1], |u - v| is at most (1 - u) + (1 - v). A linear factor, in units of its largest size, adds at most 2.
        """
        rows, background = np.split(self._summing_rows @ (1 - factors), [self._explained])
        return float((rows.max(axis=0) + background.max(axis=0)).max()) + 2 * len(self._linears)

    def _products(self, factors: Floats, vectors: Floats) -> Iterator[list[int]]:
        """Put each product in `factors` in turn, and yield its columns.

        A linear kernel is a sum over the columns, so there is a product for each choice of one column from each.
        """
        sums = [summing @ (self._cell_values * vectors) for summing, _ in self._linears]
        for chosen in product(*(columns for _, columns in self._linears)):
            lines = [slice(*self._bounds[column : column + 2]) for column in chosen]
            saved = [factors[own].copy() for own in lines]
            for own, linear in zip(lines, sums, strict=True):
                factors[own] *= linear[own]
            yield sorted(self._decaying.union(chosen))
            for own, plain in zip(lines, saved, strict=True):
                factors[own] = plain

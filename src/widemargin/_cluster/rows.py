"""The rows of a table, or of a sparse matrix, in pieces that stay on a cluster's workers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add, getitem
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._core.arrays import Indices, stack_widened, take_rows


@dataclass(frozen=True)
class RemoteRows:
    client: Any
    pieces: list[Any]  # futures, none of them empty
    lengths: list[int]

    @property
    def shape(self) -> tuple[int]:
        return (sum(self.lengths),)

    def __getitem__(self, key: str | Indices) -> Any:
        """A column, which is brought here; or some rising rows, which are not."""
        if isinstance(key, str):
            return pd.concat(self._answers(getitem, key))
        starts = np.cumsum([0, *self.lengths])
        chosen = zip(self.pieces, np.split(key, key.searchsorted(starts[1:-1])), starts, strict=False)
        kept = [(piece, rows - start) for piece, rows, start in chosen if len(rows)]
        pieces = [self.client.submit(take_rows, piece, rows, pure=False) for piece, rows in kept]
        return RemoteRows(self.client, pieces, [len(rows) for _, rows in kept])

    def gather(self) -> Any:
        pieces = self.client.gather(self.pieces)
        return stack_widened(pieces) if sp.issparse(pieces[0]) else pd.concat(pieces)

    def total(self, measure: Callable[[Any], Any]) -> Any:
        return reduce(add, self._answers(measure))

    def features(self, transform: Callable[[Any], Any], width: int) -> Any:
        """A Dask array of what `transform` makes of each piece."""
        shared = dask.delayed(transform, traverse=False)
        blocks = zip(self.pieces, self.lengths, strict=True)
        return da.concatenate([da.from_delayed(shared(piece), (rows, width), np.float64) for piece, rows in blocks])

    def _answers(self, question: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.client.gather([self.client.submit(question, one, *arguments, pure=False) for one in self.pieces])

"""From all the columns of a table, or the numbered features of a LIBSVM file, to the matrix that an estimator sees."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from itertools import groupby
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import MaxAbsScaler

from .._core.arrays import Floats, Indices, Samples, to_dense
from .._core.threads import cached_property
from .encoders import ENCODERS, Categories, Encoder, Numbers, Words, as_days, as_floats
from .spelling import keys_of
from .unit_range import into_unit_range, ranges_of

# How the reader must type a column for each role.
KIND_OF_ROLE = {"number": "number", "category": "text", "date": "date", "text": "text"}
# Features that are mostly zero are kept sparse when there are more than this many.
_MOST_DENSE = 200
_LEAST_DENSITY = 0.25


@dataclass(frozen=True, eq=False)
class ColumnPreparation:
    encoders: list[Encoder]
    ranges: Floats | None = None  # from `ranges_of`, if the features are put in [0, 1]

    @classmethod
    def fit(cls, frame: Any, roles: Mapping[str, str]) -> Self:
        names = [name for name, role in roles.items() if role == Numbers.role]
        numbers = dict(zip(names, Numbers.fit_all(names, as_floats(frame[names])), strict=True))
        fitted = (
            numbers.get(name) or ENCODERS[role].fit(name, frame[name])
            for name, role in roles.items()
            if role in ENCODERS
        )
        encoders = [encoder for encoder in fitted if encoder.names]
        if not encoders:
            raise ValueError("No column is left to learn from: no category or word occurs twice. Add rows or columns.")
        return cls(encoders)

    def in_unit_range(self, frame: Any) -> Self:
        is_number = [not isinstance(encoder, Categories | Words) for encoder in self.encoders for _ in encoder.names]
        return replace(self, ranges=ranges_of(self.transform(frame), np.array(is_number)))

    @property
    def schema(self) -> dict[str, str]:
        return {encoder.column: KIND_OF_ROLE[encoder.role] for encoder in self.encoders}

    @property
    def feature_names(self) -> list[str]:
        return [name for encoder in self.encoders for name in encoder.names]

    @property
    def feature_columns(self) -> list[str]:
        return [encoder.column for encoder in self.encoders for _ in encoder.names]

    @cached_property
    def _is_sparse(self) -> bool:
        scattered = sum(len(encoder.names) for encoder in self.encoders if isinstance(encoder, Categories | Words))
        return scattered > max(_MOST_DENSE, (1 - _LEAST_DENSITY) * len(self.feature_names))

    def _runs(self, frame: Any) -> Iterator[tuple[Any, Any]]:
        """Each encoder and its column, except that neighbouring numbers come as a list and one matrix."""
        for is_number, run in groupby(self.encoders, lambda encoder: isinstance(encoder, Numbers)):
            if is_number:
                numbers = list(run)
                yield numbers, as_floats(frame[[encoder.column for encoder in numbers]])
            else:
                yield from ((encoder, frame[encoder.column]) for encoder in run)

    def transform(self, frame: Any) -> Samples:
        if sp.issparse(frame):
            raise ValueError("The model was trained on a table with named columns, and this is a LIBSVM file.")
        if absent := [encoder.column for encoder in self.encoders if encoder.column not in frame]:
            raise ValueError(f"The model needs columns that the table lacks: {', '.join(map(repr, absent))}.")
        blocks = [
            Numbers.transform_all(run, values) if isinstance(run, list) else run.transform(values)
            for run, values in self._runs(frame)
        ]
        if self._is_sparse:
            return into_unit_range(sp.hstack([sp.csr_matrix(block) for block in blocks], format="csr"), self.ranges)
        return into_unit_range(np.hstack([to_dense(block) for block in blocks]), self.ranges)

    def digest(self, frame: Any) -> bytes:
        """Of the values and not the features, whose last digits may differ between machines."""
        digest = hashlib.sha256()
        for run, values in self._runs(frame):
            if isinstance(run, Categories | Words):
                digest.update("\0".join(keys_of(values)).encode(errors="replace"))
            else:
                digest.update(float_bytes(values.T if isinstance(run, list) else as_days(values)))
        return digest.digest()

    def to_state(self) -> dict[str, Any]:
        encoders = [{"role": encoder.role, **_fields_of(encoder)} for encoder in self.encoders]
        return {"encoders": encoders, "ranges": self.ranges}


@dataclass(frozen=True, eq=False)
class MatrixPreparation:
    """Keeps the features that the training rows use. Sparse ones are only shrunk into [-1, 1], so zeros stay zeros."""

    kept: Indices
    centres: Floats | None
    scales: Floats
    ranges: Floats | None = None

    @classmethod
    def fit(cls, matrix: Any) -> Self:
        matrix = sp.csr_matrix(matrix)
        kept = np.unique(matrix.indices[matrix.data != 0]).astype(np.intp)
        if not len(kept):
            raise ValueError("Every feature is zero in every row, so there is nothing to learn from.")
        used = select_columns(matrix, kept)
        if used.nnz < _LEAST_DENSITY * used.shape[0] * used.shape[1]:
            return cls(kept, None, np.maximum(MaxAbsScaler().fit(used).scale_, 1.0))
        numbers = Numbers.fit_all([""] * len(kept), used.toarray())
        centres, scales = np.array([(each.centre, each.scale) for each in numbers]).T.copy()
        return cls(kept, centres, scales)

    def in_unit_range(self, matrix: Any) -> Self:
        return replace(self, ranges=ranges_of(self.transform(matrix), np.ones(len(self.kept), bool)))

    @property
    def schema(self) -> dict[str, str]:
        return {}

    @property
    def feature_names(self) -> list[str]:
        return [f"feature {index}" for index in self.kept]

    @property
    def feature_columns(self) -> list[str]:
        return self.feature_names

    def transform(self, matrix: Any) -> Samples:
        if not sp.issparse(matrix):
            raise ValueError("The model was trained on a LIBSVM file, and this is a table with named columns.")
        used = select_columns(sp.csr_matrix(matrix), self.kept)
        if self.centres is not None:
            return into_unit_range((used.toarray() - self.centres) / self.scales, self.ranges)
        used.data /= self.scales[used.indices]
        return into_unit_range(used, self.ranges)

    def digest(self, matrix: Any) -> bytes:
        used = select_columns(sp.csr_matrix(matrix), self.kept)
        return hashlib.sha256(b"".join(map(float_bytes, (used.data, used.indices, used.indptr)))).digest()

    def to_state(self) -> dict[str, Any]:
        return _fields_of(self)


def _fields_of(instance: Any) -> dict[str, Any]:
    """As `asdict`, whose deep copies are slow for thousands of encoders."""
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def select_columns(matrix: Any, kept: Indices) -> Any:
    """The kept columns, whatever the matrix's own width, and in memory that does not depend on it."""
    places = np.minimum(np.searchsorted(kept, matrix.indices), len(kept) - 1)
    is_kept = (kept[places] == matrix.indices) & (matrix.data != 0)
    starts = np.concatenate([[0], np.cumsum(is_kept)])[matrix.indptr]
    shape = (matrix.shape[0], len(kept))
    return sp.csr_matrix((matrix.data[is_kept].astype(np.float64), places[is_kept], starts), shape)


def float_bytes(values: Any) -> bytes:
    """The same bytes for every kind of NaN, and for both zeros."""
    return (np.where(np.isnan(values), np.inf, values) + 0.0).astype("<f8").tobytes()


Preparation = ColumnPreparation | MatrixPreparation


def preparation_from_state(tree: Mapping[str, Any]) -> Preparation:
    if "encoders" not in tree:
        return MatrixPreparation(**tree)
    states = [dict(state) for state in tree["encoders"]]
    return ColumnPreparation([ENCODERS[state.pop("role")](**state) for state in states], tree.get("ranges"))

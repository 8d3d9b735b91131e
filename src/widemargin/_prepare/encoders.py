"""Turn a column into features. scikit-learn's transformers learn the statistics, and an encoder keeps just those.

Every column ends with about the same spread, so that none dominates a kernel's distances.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, get_args

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .._core.arrays import Floats, spans
from .._core.threads import cached_property
from .spelling import keys_of

MOST_CATEGORIES = 1000
MOST_WORDS = 50_000
# With no more categories than this, even one that occurs once gets its own feature.
_FEW_CATEGORIES = 12
_FEWEST_TEXTS_TO_DROP_RARE_WORDS = 100
# Numeric columns are fitted about this many cells at a time, which bounds the copies that a long table needs.
_CELLS_FITTED_TOGETHER = 1_000_000
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
WORD = f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+"


@dataclass(frozen=True)
class Numbers:
    """Standardised, or 0 and 1 if there are two values. A gap takes the median, and a feature of its own marks it."""

    role: ClassVar[str] = "number"
    column: str
    fill: float
    centre: float
    scale: float
    marks_gaps: bool

    @classmethod
    def fit(cls, name: str, column: Any) -> Self:
        return cls.fit_all([name], as_floats(column).reshape(-1, 1))[0]

    @classmethod
    def fit_all(cls, names: Sequence[str], values: Floats) -> list[Self]:
        """An encoder for each column of `values`."""
        groups = spans(len(names), 1 + _CELLS_FITTED_TOGETHER // len(values))
        statistics = (own for group in groups for own in _statistics(values[:, group]))
        return [cls(name, *own) for name, own in zip(names, statistics, strict=True)]

    @property
    def names(self) -> list[str]:
        return [self.column, f"{self.column} is missing"][: 1 + self.marks_gaps]

    def transform(self, column: Any) -> Floats:
        return self.transform_all([self], as_floats(column).reshape(-1, 1))

    @classmethod
    def transform_all(cls, encoders: Sequence[Self], values: Floats) -> Floats:
        """The features of each encoder in turn, from its column of `values`."""
        fills, centres, scales = np.array([(each.fill, each.centre, each.scale) for each in encoders]).T
        gaps, marked = np.isnan(values), np.flatnonzero([each.marks_gaps for each in encoders])
        scaled = np.where(gaps, fills, values)
        scaled -= centres
        scaled /= scales
        return np.ascontiguousarray(np.insert(scaled, marked + 1, gaps[:, marked], axis=1))


def _statistics(values: Floats) -> Iterator[tuple[float, float, float, bool]]:
    """Each column's fill, centre and scale, and whether it has gaps."""
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    # In this layout a column is summed in the same order whatever stands beside it.
    filled = np.asfortranarray(imputer.fit_transform(values))
    low, high = filled.min(axis=0), filled.max(axis=0)
    # A column of two values is not standardised, since that would make a rare value very large.
    is_flag = ((filled == low) | (filled == high)).all(axis=0)
    size = np.where(low == high, np.maximum(np.abs(low), 1.0), np.maximum(-low, high))
    scaler = StandardScaler().fit(filled / size)  # divided first, so that no square overflows
    centres, scales = np.where(is_flag, low, scaler.mean_ * size), np.where(is_flag, size, scaler.scale_ * size)
    has_two = is_flag & (low < high)
    scales[has_two] = high[has_two] - low[has_two]
    has_gaps = np.isnan(values).sum(axis=0) > 0
    return zip(imputer.statistics_.tolist(), centres.tolist(), scales.tolist(), has_gaps.tolist(), strict=True)


@dataclass(frozen=True)
class Categories:
    """One feature to a category, a gap being one. A rare or unseen category sets none."""

    role: ClassVar[str] = "category"
    column: str
    levels: list[str]

    @classmethod
    def fit(cls, name: str, column: Any) -> Self:
        levels, counts = np.unique(keys_of(column), return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        if len(levels) > _FEW_CATEGORIES:
            commonest = commonest[counts[commonest] > 1]
        return cls(name, levels[np.sort(commonest)].tolist())

    @property
    def names(self) -> list[str]:
        return [f"{self.column} = {level}" if level else f"{self.column} is missing" for level in self.levels]

    @cached_property
    def _encoder(self) -> Any:
        levels = np.array(self.levels, dtype=object)
        return OneHotEncoder(categories=[levels], handle_unknown="ignore").fit(levels[:1, None])

    def transform(self, column: Any) -> Any:
        return self._encoder.transform(keys_of(column)[:, None])

    def unknown(self, column: Any) -> Any:
        """The cells, gaps aside, that set no feature."""
        return column[~pd.Index(keys_of(column)).isin([*self.levels, ""])]


_CYCLES = ("time of year", "day of week", "time of day")


@dataclass(frozen=True)
class Dates:
    """The moment as a number, and its place on each circle (year, week, day) that the training dates go round."""

    role: ClassVar[str] = "date"
    column: str
    fill: float
    centre: float
    scale: float
    marks_gaps: bool
    cycles: list[str]

    @classmethod
    def fit(cls, name: str, column: Any) -> Self:
        days = as_days(column)
        trend, known = Numbers.fit(name, days), days[~np.isnan(days)]
        cycles = [cycle for cycle in _CYCLES if len(np.unique(_phase(known, cycle).round(6))) > 1]
        return cls(name, trend.fill, trend.centre, trend.scale, trend.marks_gaps, cycles)

    @property
    def years(self) -> tuple[float, float]:
        """About the first and the last year of the training dates: two standard deviations around their mean."""
        middle, reach = 1970 + self.centre / 365.2425, 2 * self.scale / 365.2425
        return middle - reach, middle + reach

    @property
    def _trend(self) -> Numbers:
        return Numbers(self.column, self.fill, self.centre, self.scale, self.marks_gaps)

    @property
    def names(self) -> list[str]:
        waves = [f"{self.column}: {cycle} ({wave})" for cycle in self.cycles for wave in ("sine", "cosine")]
        return self._trend.names + waves

    def transform(self, column: Any) -> Floats:
        days = as_days(column)
        waves = [wave(2 * np.pi * _phase(days, cycle)) for cycle in self.cycles for wave in (np.sin, np.cos)]
        return np.column_stack([self._trend.transform(days), *map(np.nan_to_num, waves)])


def _phase(days: Floats, cycle: str) -> Floats:
    if cycle == "time of day":
        return days % 1
    return np.floor(days) / (7 if cycle == "day of week" else 365.2425) % 1


@dataclass(frozen=True, eq=False)
class Words:
    """Tf-idf of the words, each row of length one."""

    role: ClassVar[str] = "text"
    column: str
    words: list[str]
    idf: Floats

    @classmethod
    def fit(cls, name: str, column: Any) -> Self:
        texts = _texts(column)
        if not any(map(CountVectorizer(token_pattern=WORD).build_analyzer(), texts)):
            return cls(name, [], np.empty(0))
        vectorizer = TfidfVectorizer(token_pattern=WORD)
        counts = np.bincount(vectorizer.fit_transform(texts).indices)
        commonest = np.argsort(-counts, kind="stable")[:MOST_WORDS]
        if len(texts) >= _FEWEST_TEXTS_TO_DROP_RARE_WORDS:
            commonest = commonest[counts[commonest] > 1]
        kept = np.sort(commonest)
        return cls(name, vectorizer.get_feature_names_out()[kept].tolist(), vectorizer.idf_[kept])

    @property
    def names(self) -> list[str]:
        return [f"{self.column} has '{word}'" for word in self.words]

    @cached_property
    def _vectorizer(self) -> Any:
        vectorizer = TfidfVectorizer(token_pattern=WORD, vocabulary=self.words, sublinear_tf=True)
        vectorizer.idf_ = self.idf
        return vectorizer

    def transform(self, column: Any) -> Any:
        return sp.csr_matrix(self._vectorizer.transform(_texts(column)))


def as_floats(column: Any) -> Floats:
    """Of one column, or of a frame of them. Gaps, and infinities, are NaN."""
    values = (column if isinstance(column, pd.DataFrame) else pd.Series(column)).to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def as_days(column: Any) -> Floats:
    return (column.to_numpy("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _texts(column: Any) -> list[str]:
    return keys_of(column, str).tolist()


Encoder = Numbers | Categories | Dates | Words
ENCODERS: dict[str, type[Encoder]] = {kind.role: kind for kind in get_args(Encoder)}

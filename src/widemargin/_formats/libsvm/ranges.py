"""svm-scale's linear maps, and its range file.

The file has an optional part for the labels (`y`, their limits, their range), and then one for the features (`x`,
their limits, and a line of `index min max` for each feature that varies).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, TypeAlias

import numpy as np
import scipy.sparse as sp

from ..._core.arrays import Floats, Indices, Matrix, spans
from ..._tables.libsvm_text import (
    Line,
    Source,
    name_of,
    numbered_lines,
    quoted,
    read_number,
    read_whole,
    select,
    to_text,
    used_indices,
)

Interval: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Ranges:
    limits: Interval
    indices: Indices  # rising
    lows: Floats
    highs: Floats
    label_map: tuple[Interval, Interval] | None = None  # the labels' limits, and their range

    def scale_labels(self, labels: Floats) -> Floats:
        if self.label_map is None:
            return labels
        limits, (low, high) = self.label_map
        return _rescale(labels, np.array(low), np.array(high), limits)

    def scale_features(self, features: Matrix) -> Iterator[tuple[slice, Matrix]]:
        """A few rows at a time, because the zeros that a row leaves out may all turn into something else."""
        zeros = sp.csr_array(_rescale(np.zeros(len(self.indices)), self.lows, self.highs, self.limits)[None])
        chosen = select(features, self.indices)
        for part in spans(features.shape[0], 2**18 // (1 + zeros.nnz)):
            given = chosen[part]
            is_given = sp.csr_array((np.ones(given.nnz), given.indices, given.indptr), given.shape)
            filled = sp.csr_array(np.ones((given.shape[0], 1))) @ zeros
            given.data = _rescale(given.data, self.lows[given.indices], self.highs[given.indices], self.limits)
            scaled = (filled - filled.multiply(is_given) + given).sorted_indices()
            shape = (given.shape[0], self.indices.max(initial=0) + 1)
            yield part, sp.csr_array((scaled.data, self.indices[scaled.indices], scaled.indptr), shape)


def _rescale(values: Floats, lows: Floats, highs: Floats, limits: Interval) -> Floats:
    lower, upper = limits
    with np.errstate(all="ignore"):
        scaled = lower + (upper - lower) * (values - lows) / (highs - lows)
    return np.where(values == lows, lower, np.where(values == highs, upper, scaled))


def measure_ranges(features: Matrix, limits: Interval) -> Ranges:
    """A feature that a row leaves out is 0 there. A constant feature gets no range."""
    indices = used_indices(features)
    if not len(indices):
        return Ranges(limits, indices, np.empty(0), np.empty(0))
    columns = select(features, indices).tocsc()
    lows, highs = columns.min(axis=0).toarray().ravel(), columns.max(axis=0).toarray().ravel()
    varies = lows < highs
    return Ranges(limits, indices[varies], lows[varies], highs[varies])


def write_ranges(ranges: Ranges, file: IO[str]) -> None:
    def write(heading: str, *lines: tuple[float, ...]) -> None:
        print(heading, *(" ".join(map(to_text, line)) for line in lines), sep="\n", file=file)

    if ranges.label_map is not None:
        write("y", *ranges.label_map)
    write("x", ranges.limits, *zip(ranges.indices, ranges.lows, ranges.highs, strict=True))


def read_ranges(source: Source) -> Ranges:
    name = name_of(source)
    lines = iter(list(numbered_lines(source, name, warn_if_unterminated=True)))
    line: Line = (0, "")

    def advance(wanted: str) -> list[str]:
        nonlocal line
        if (following := next(lines, None)) is None:
            raise ValueError(f"the file ends here, before {wanted}. Is it a whole range file?")
        line = following
        return line[1].split()

    def limits() -> Interval:
        lower, upper = _interval(advance("the lower and upper limits"), "the limits, 'lower upper'")
        if lower == upper:
            raise ValueError(f"the lower limit must be below the upper, but both are {to_text(lower)}.")
        return lower, upper

    label_map, found = None, dict[int, Interval]()
    try:
        if (mark := advance("the line 'x'")) == ["y"]:
            label_map = limits(), _interval(advance("the labels' range"), "the labels' range, 'min max'")
            mark = advance("the line 'x'")
        if mark != ["x"]:
            raise ValueError(f"expected 'x', as in a range file saved with -s, but found {quoted(line[1])}.")
        feature_limits = limits()
        for line in lines:
            first, *rest = line[1].split()
            if (index := read_whole(first, "a feature index")) in found:
                raise ValueError(f"feature {index} is given twice.")
            found[index] = _interval(rest, f"the range of feature {index}, 'min max'")
    except ValueError as error:
        raise ValueError(f"{name}, line {max(line[0], 1)}: {error}") from None
    indices = sorted(index for index, (low, high) in found.items() if low < high)
    lows, highs = np.array([found[index] for index in indices]).reshape(-1, 2).T
    return Ranges(feature_limits, np.array(indices, np.intp), lows, highs, label_map)


def _interval(words: list[str], what: str) -> Interval:
    if len(words) != 2:
        raise ValueError(f"expected {what}, but found {quoted(' '.join(words))}.")
    low, high = (read_number(word, "each end of a range") for word in words)
    if low > high:
        raise ValueError(f"expected {what}, but {to_text(low)} is above {to_text(high)}.")
    return low, high

"""Scale rows to standard output, as svm-scale does."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..._core.atomic import STANDARD_OUTPUT, naming, written_atomically
from ..._formats.libsvm.ranges import Interval, Ranges, measure_ranges, read_ranges, write_ranges
from ..._tables.libsvm_text import LibsvmRows, name_of, read_libsvm, stream_libsvm, to_lines
from ..output import emit


def scale_file(
    source: str, limits: Interval, label_limits: Interval | None, save: str | None, restore: str | None, as_json: bool
) -> None:
    ranges = read_ranges(restore) if restore else None
    pieces: Iterable[LibsvmRows] = stream_libsvm(source)
    if ranges is None or (label_limits and not ranges.label_map):
        rows = read_libsvm(source)
        pieces, ranges = [rows], ranges or measure_ranges(rows.features, limits)
        if label_limits:
            ranges = replace(ranges, label_map=(label_limits, (rows.labels.min(), rows.labels.max())))
    if save:
        with written_atomically(save, "w") as file:
            write_ranges(ranges, file)
    lines = _scaled_lines(pieces, ranges, name_of(source), restore)
    if not as_json:
        with naming(STANDARD_OUTPUT):
            sys.stdout.writelines(lines)
        return
    y_limits, y_range = ranges.label_map or (None, None)
    features = dict(zip(ranges.indices, zip(ranges.lows, ranges.highs, strict=True), strict=True))
    facts = {"limits": ranges.limits, "ranges": features, "y_limits": y_limits, "y_range": y_range}
    emit(as_json, {**facts, "lines": [line.rstrip() for line in lines]}, "")


def _scaled_lines(pieces: Iterable[LibsvmRows], ranges: Ranges, name: str, restore: str | None) -> Iterator[str]:
    before, after, unranged = 0, 0, set[int]()
    for rows in pieces:
        labels, features = ranges.scale_labels(rows.labels), rows.features
        before += features.nnz
        if restore:
            unranged.update(np.setdiff1d(features.indices[features.data != 0], ranges.indices).tolist())
        for part, scaled in ranges.scale_features(features):
            is_bad = ~np.isfinite(labels[part])
            is_bad[scaled.tocoo().row[~np.isfinite(scaled.data)]] = True
            if is_bad.any():
                line = rows.lines[part][is_bad.argmax()]
                raise ValueError(f"{name}, line {line}: a value cannot be scaled: its range is too wide or too narrow.")
            after += scaled.nnz
            yield from to_lines(labels[part, None], scaled)
    if unranged:
        listed = ", ".join(map(str, sorted(unranged)[:10])) + (" and others" if len(unranged) > 10 else "")
        warnings.warn(f"{restore} has no range for these features of {name}, which become 0: {listed}.", stacklevel=1)
    if after > before:
        advice = " If the values are sparse and never negative, use -l 0." if ranges.limits[0] else ""
        warnings.warn(f"Scaling took the non-zero values from {before:,} to {after:,}.{advice}", stacklevel=1)

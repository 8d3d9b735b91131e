"""From a graph's inputs to features, as `_prepare`, the warps of `_auto` and a LIBSVM model make them."""

import shlex
import warnings
from collections.abc import Callable
from itertools import groupby

import numpy as np

from ..._auto.warps import LEAST_PIECE, Warps
from ..._core.arrays import Floats, Indices
from ..._prepare.encoders import Categories, Dates, Numbers, Words
from ..._prepare.preparation import ColumnPreparation, MatrixPreparation, Preparation
from .graph import DOUBLE, STRING, Tensor
from .spellings import pattern_of

_SECONDS_IN_DAY = 86400
_DAYS_IN_CYCLE = {"day of week": 7, "time of year": 365.2425}


def column_features(preparation: ColumnPreparation, columns: Callable[[list[str], int], Tensor]) -> Tensor:
    """`columns` gives the named columns side by side, in an ONNX type."""
    if texts := [encoder.column for encoder in preparation.encoders if isinstance(encoder, Words)]:
        raise ValueError(
            f"The free text in {', '.join(map(repr, texts))} cannot be exported: ONNX's standard operators cannot "
            "split words as the model does. Train again with "
            f"{' '.join(f'--ignore {shlex.quote(text)}' for text in texts)} (in Python, drop it from the frame), "
            "or serve the model file itself."
        )
    blocks = []
    for is_number, run in groupby(preparation.encoders, lambda encoder: isinstance(encoder, Numbers)):
        encoders: list = list(run)
        if is_number:
            blocks.append(_numbers(columns([encoder.column for encoder in encoders], DOUBLE), encoders))
            continue
        for encoder in encoders:
            if isinstance(encoder, Categories):
                blocks.append(_categories(columns([encoder.column], STRING), encoder))
            else:
                blocks += _dates(columns([encoder.column], DOUBLE), encoder)
    return _in_unit_range(blocks[0].graph.side_by_side(blocks), preparation.ranges)


def matrix_features(preparation: MatrixPreparation, X: Tensor) -> Tensor:
    kept = X.take(preparation.kept)
    centred = kept if preparation.centres is None else kept - preparation.centres
    return _in_unit_range(centred / preparation.scales, preparation.ranges)


def libsvm_features(X: Tensor, used: Indices, counts_others: bool) -> Tensor:
    """The features that a LIBSVM model uses, and then the length of the rest, or zero."""
    if not counts_others:
        return X.take(used).apply("Pad", [0, 0, 0, 1])
    ones = X.graph.apply("Expand", 1.0, X.apply("Shape", start=1))
    others = X * ones.apply("ScatterElements", used.astype(np.int64), np.zeros(len(used)))
    return X.graph.side_by_side([X.take(used), (others**2).sum(1, keepdims=True).square_root()])


def warped(X: Tensor, warps: Warps) -> Tensor:
    """Each piece adds its rise, times the share of it that lies below the value."""
    widths = np.diff(warps.knots)
    shares = (X.apply("Unsqueeze", [2]) - warps.knots[:, :-1]) / np.where(widths > 0, widths, 1.0)
    return (shares.clipped(0.0, 1.0) * np.diff(warps.values)).sum(2) + warps.values[:, 0]


def warn_of_steep_waves(preparation: Preparation, warps: Warps) -> None:
    """A runtime's sine may differ from NumPy's in its last digit, which a narrow enough piece would magnify."""
    widths, end = np.diff(warps.knots), 0
    for encoder in getattr(preparation, "encoders", ()):
        end += len(encoder.names)
        own = widths[end - 2 * len(getattr(encoder, "cycles", ())) : end]
        if ((own > 0) & (own < LEAST_PIECE / 10)).any():
            warnings.warn(
                f"The model depends on the last digits of the cycles of {encoder.column!r}, so its scores in ONNX may "
                "differ from its own. Compare them, or give that column as a number.",
                stacklevel=2,
            )


def _in_unit_range(X: Tensor, ranges: Floats | None) -> Tensor:
    # X - X keeps an infinity from being clipped into a plausible value.
    return X if ranges is None else ((X - ranges[0]) / ranges[1]).clipped(0.0, 1.0) + (X - X)


def _numbers(values: Tensor, encoders: list[Numbers]) -> Tensor:
    fills, centres, scales = np.array([(each.fill, each.centre, each.scale) for each in encoders]).T
    gaps = (values - values).is_nan()  # an infinity is a gap too
    scaled = (gaps.choose(fills, values) - centres) / scales
    if not len(marked := np.flatnonzero([each.marks_gaps for each in encoders])):
        return scaled
    order = np.insert(np.arange(len(encoders)), marked + 1, len(encoders) + marked)
    return values.graph.side_by_side([scaled, gaps.as_float()]).take(order)


def _categories(cells: Tensor, encoder: Categories) -> Tensor:
    matches = [cells.apply("RegexFullMatch", pattern=pattern_of(level)) for level in encoder.levels]
    return cells.graph.side_by_side(matches).as_float()


def _dates(seconds: Tensor, encoder: Dates) -> list[Tensor]:
    days = seconds.floor() / _SECONDS_IN_DAY
    blocks = [_numbers(days, [encoder._trend])]
    for cycle in encoder.cycles:
        turns = days.floor() / _DAYS_IN_CYCLE[cycle] if cycle in _DAYS_IN_CYCLE else days
        # The cosine is a shifted sine, since older runtimes have no Cos for float64.
        waves = ((turns - turns.floor()) * (2 * np.pi) + [0.0, np.pi / 2]).sin()
        blocks.append(waves.is_nan().choose(0.0, waves))
    return blocks

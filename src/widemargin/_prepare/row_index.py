"""Find the row index that pandas or R wrote into a table. Where rows are sorted by label, it gives the label away."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from .encoders import as_floats

_NAMELESS = re.compile(r"column \d+")
# What pandas, readr and Spark call a nameless first column when they read it back. A merge adds a suffix.
_READ_BACK = re.compile(r"Unnamed: 0(\D.*)?|\.\.\.1|_c0")
_INDEX_NAME = re.compile(r"Unnamed: \d+|level_\d+|index|idx|obs|row[ ._]?(names?|number|num|no|nr)", re.IGNORECASE)
_CHANCE, _LEAST_DENSITY, _FEWEST_ROWS = 1e-3, 0.05, 10


def index_columns(frame: Any, kinds: Mapping[str, str]) -> list[str]:
    """The leading columns without a name of their own, unless they hold dates or fractions."""
    has_header = not all(map(_NAMELESS.fullmatch, kinds))
    found, is_leading = [], True
    for name, kind in kinds.items():
        is_read_back = bool(_READ_BACK.fullmatch(name))
        is_leading &= is_read_back or bool(_INDEX_NAME.fullmatch(name) or (has_header and _NAMELESS.fullmatch(name)))
        if (is_leading or is_read_back) and (kind == "text" or (kind == "number" and _is_whole(frame[name]))):
            found.append(name)
    return found


def numbers_rows(column: Any) -> bool:
    """Whether these are row numbers with gaps, in any order: measurements that lie so close together would repeat."""
    if len(column) < _FEWEST_ROWS or not _is_whole(column):
        return False
    values = np.sort(as_floats(column))
    steps, span = np.diff(values), values[-1] - values[0] + 1
    if values[0] < 0 or steps.min() != 1 or len(values) < _LEAST_DENSITY * span:
        return False
    # This is the chance that as many even draws from the span all differ.
    return bool(np.log1p(-np.arange(len(values)) / span).sum() < np.log(_CHANCE))


def _is_whole(column: Any) -> bool:
    return bool((as_floats(column) % 1 == 0).all())

"""When two cells mean the same category: `Male` and ` male`, `1` and `1.0`, or `0.5` and `0,5`."""

import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from .._core.arrays import Array

NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_COMMA_NUMERAL = re.compile(r"-?\d+,\d*[1-9]", re.ASCII)
# Longer numerals are codes, and Decimal would round them.
_LONGEST_NUMERAL = 25


def key_of(cell: object) -> str:
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split())
    if _COMMA_NUMERAL.fullmatch(text):
        text = text.replace(",", ".")
    if len(text) <= _LONGEST_NUMERAL and NUMERAL.fullmatch(text):
        return f"{Decimal(text).normalize() + 0:f}"
    return text


def keys_of(column: Any, key: Any = key_of) -> Array:
    """Each cell's key, and "" for a gap."""
    codes, distinct = pd.factorize(column)
    return np.array([*map(key, distinct), ""], dtype=object)[codes]

"""Every way in which each distinct cell of a block can be read. Which way is right is for its column to say."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .block import STORED_NUMBER
from .dates import read_dates
from .numbers import matches, read_numbers
from .options import TableOptions

_EXCEL_ERRORS = "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #NV #WERT! #BEZUG! #ZAHL!"
_MISSING = ["", *f"? NA na N/A N/a n/a n.a. N.A. n.a NaN NAN nan NaT NULL Null null <NA> \\N {_EXCEL_ERRORS}".split()]
# These may be somebody's label, so they are missing only among numbers or dates. Any letter case will do.
_MISSING_AMONG_VALUES = [
    word.lower() for word in _MISSING
] + "- -- --- . .. ... none nil missing unknown n.d. k.a.".split()  # noqa: SIM905
_SPACES = "".join(letter for letter in map(chr, range(0x3001)) if letter.isspace()) + "\u200b\ufeff"
_PLAIN_SIGNS = str.maketrans("\u2212\u2013\u2014\u2019", "---'")


class Cells:
    def __init__(self, values: pa.Array, options: TableOptions) -> None:
        is_stored = pc.starts_with(values, STORED_NUMBER).to_numpy(zero_copy_only=False)
        self.as_written = pc.utf8_ltrim(values, STORED_NUMBER)
        self.text = pc.utf8_trim(self.as_written, _SPACES)
        plain = self.text
        is_foreign = ~pc.string_is_ascii(plain).to_numpy(zero_copy_only=False)
        if is_foreign.any():
            composed = [unicodedata.normalize("NFC", cell) for cell in plain.filter(is_foreign).to_pylist()]
            folded = [_fold(cell) for cell in composed]
            self.text = pc.replace_with_mask(plain, is_foreign, pa.array(composed, plain.type))
            plain = pc.replace_with_mask(plain, is_foreign, pa.array(folded, plain.type))

        self.numbers = read_numbers(plain, is_stored)
        point, comma = self.numbers.by_mark["."], self.numbers.by_mark[","]
        is_other = np.isnan(point) & np.isnan(comma)
        # No number means a gap, unless the user says that it does.
        places = np.flatnonzero(is_other | bool(options.missing))
        text, lowered = self.text.take(places), pc.utf8_lower(plain.take(places))
        is_real = _among(text, list(options.not_missing))
        is_named = _among(lowered, [_fold(word).strip().lower() for word in options.missing])
        self.is_blank, self.is_missing, self.is_gap = np.zeros((3, len(values)), bool)
        self.is_blank[places] = _among(text, [""])
        self.is_missing[places] = (_among(text, _MISSING) | is_named) & ~is_real
        self.is_gap[places] = self.is_missing[places] | (_among(lowered, _MISSING_AMONG_VALUES) & ~is_real)
        point[self.is_gap] = comma[self.is_gap] = np.nan
        self.is_number = ~is_other & ~self.is_gap

        # Of numbers, only such as 20240131 are dates.
        is_compact = (point > 19_000_000) & (point < 21_000_000)
        self.dates, self.has_short_year = read_dates(plain, (is_other | is_compact) & ~self.is_gap)
        self.is_date = np.any([~np.isnat(dates) for dates in self.dates.values()], axis=0)
        self.is_word = ~(self.is_gap | self.is_number | self.is_date)
        self._plain = plain

    def dates_like(self, pattern: str) -> np.ndarray:
        return matches(self._plain, pattern, self.is_date)


def _fold(cell: str) -> str:
    """Full-width digits, typeset signs and unbreakable spaces as ASCII. 10² must not become 102."""
    if len(cell) > 60 or any(letter.isdigit() and not letter.isdecimal() for letter in cell.replace("m²", "")):
        return cell
    return unicodedata.normalize("NFKC", cell).translate(_PLAIN_SIGNS)


def _among(cells: pa.Array, words: list[str]) -> np.ndarray:
    return pc.is_in(cells, pa.array(words, cells.type)).to_numpy(zero_copy_only=False)

"""Every way in which each distinct cell of a block can be read. Which way is right is for its column to say."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .table_block import STORED_NUMBER
from .table_dates import read_dates
from .table_numbers import matches, read_numbers
from .table_options import TableOptions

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

        is_real = _among(self.text, list(options.not_missing))
        lowered = pc.utf8_lower(plain)
        is_named = _among(lowered, [_fold(word).strip().lower() for word in options.missing])
        self.is_blank = _among(self.text, [""])
        self.is_missing = (_among(self.text, _MISSING) | is_named) & ~is_real
        self.is_gap = self.is_missing | (_among(lowered, _MISSING_AMONG_VALUES) & ~is_real)

        self.numbers = read_numbers(plain, is_stored)
        for numbers in self.numbers.by_mark.values():
            numbers[self.is_gap] = np.nan
        self.is_number = ~np.isnan(self.numbers.by_mark["."]) | ~np.isnan(self.numbers.by_mark[","])
        self.dates = read_dates(plain, self.is_number)
        for dates in self.dates.values():
            dates[self.is_gap] = np.datetime64("NaT")
        self.is_date = np.any([~np.isnat(dates) for dates in self.dates.values()], axis=0)
        self.is_word = ~(self.is_gap | self.is_number | self.is_date)
        self._plain = plain

    def dates_like(self, pattern: str) -> np.ndarray:
        found = self.is_date.copy()
        found[self.is_date] = matches(self._plain.filter(self.is_date), pattern)
        return found


def _fold(cell: str) -> str:
    """Full-width digits, typeset signs and unbreakable spaces as ASCII. 10² must not become 102."""
    if len(cell) > 60 or any(letter.isdigit() and not letter.isdecimal() for letter in cell.replace("m²", "")):
        return cell
    return unicodedata.normalize("NFKC", cell).translate(_PLAIN_SIGNS)


def _among(cells: pa.Array, words: list[str]) -> np.ndarray:
    return pc.is_in(cells, pa.array(words, cells.type)).to_numpy(zero_copy_only=False)

"""Parse each distinct cell of a block in every possible way: as a missing value, a number and a date.

A number is parsed under both decimal marks, and a date under each order of day, month and year. `columns.py` then
chooses one way for each column.
"""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .block import DURATION_GAP, STORED_NUMBER
from .options import TableOptions

DURATION = "duration"  # the unit of a sheet's durations, which are read as seconds
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_CURRENCY = r"\p{Sc}|US\$|R\$|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|kr\.?|zł|Kč"
_UNIT = r"%|[kcmμ]?m[23]?|[kmμ]?g|[mc]?[lL]|lbs?|oz|ft|in|m?s|sec|min|h|days?|years?|km/h|mph|°[CF]?|kWh?|[kMG]B"
_FORMATTED = (
    rf"^(?P<open>\(?)(?P<sign>[-+]?) ?(?P<before>{_CURRENCY}|) ?(?P<open_late>\(?)(?P<sign_late>[-+]?)"
    r"(?P<digits>[\d.,' ]*\d\.?)(?P<power>[eE][-+]?\d+|)"
    rf"(?P<minus>-?) ?(?P<after>{_CURRENCY}|{_UNIT}|)(?P<close>\)?)$"
)


@dataclass(frozen=True)
class ParsedNumbers:
    by_mark: dict[str, np.ndarray]  # NaN where a cell is no number with that decimal mark
    units: np.ndarray  # into unit_names
    unit_names: list[str]  # the first is "", for none
    is_code: np.ndarray  # as a number it would lose something: leading zeros, or digits past a float's


def matches(cells: pa.Array, pattern: str, among: np.ndarray | None = None) -> np.ndarray:
    """Only the cells that `among` marks are tried, since a pattern costs more than parsing a number does."""
    if among is None:
        return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)
    found = among.copy()
    found[among] = matches(cells.filter(among), pattern)
    return found


def named_groups(cells: pa.Array, pattern: str) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """The places of the cells that match, and their groups."""
    places = np.flatnonzero(matches(cells, pattern))
    found = pc.extract_regex(cells.take(places), pattern)
    return places, {field.name: found.field(field.name) for field in found.type}


def joined(*parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar("", parts[0].type))


def read_numbers(cells: pa.Array, is_stored: np.ndarray) -> ParsedNumbers:
    """`is_stored` marks what a workbook or Parquet file holds as a number, which no decimal mark can change."""
    by_mark = {mark: np.full(len(cells), np.nan) for mark in ".,"}
    is_plain = matches(cells, _PLAIN)
    by_mark["."][is_plain] = cells.filter(is_plain).cast(pa.float64()).to_numpy()
    point, length = pc.find_substring(cells, ".").to_numpy(), pc.binary_length(cells).to_numpy()
    by_mark[","] = np.where(is_stored | (point < 0), by_mark["."], np.nan)
    # With a decimal comma, 1.234 means 1234.
    is_grouped = matches(cells, r"^[-+]?[1-9]\d{0,2}\.\d{3}$", ~is_stored & (length == point + 4))
    by_mark[","][is_grouped] = np.rint(1000 * by_mark["."][is_grouped])
    is_code = matches(cells, r"^(0\d+|\d{17,})$", ~is_stored & (point < 0))

    rest = np.flatnonzero(~is_stored & ~is_plain)
    places, part = named_groups(cells.take(rest), _FORMATTED)
    places = rest[places]
    signs = joined(*(part[name] for name in ("open", "open_late", "sign", "sign_late", "minus", "close")))
    sign = np.select([matches(signs, r"^\+?$"), matches(signs, r"^(-|\(\))$")], [1.0, -1.0], np.nan)
    units = joined(part["before"], part["after"])
    divisor = np.where(matches(units, "%"), 100, 1)
    for mark, other in (".,", ",."):
        grouped = "|".join(rf"[1-9]\d{{0,2}}([{gap}]\d{{3}})+" for gap in (other, " ", "'"))
        lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == "." else ""
        fits = matches(part["digits"], rf"^((\d+|{grouped}{lakhs})([{mark}]\d*)?|[{mark}]\d+)$")
        digits = pc.replace_substring_regex(part["digits"].filter(fits), f"[{other} ']", "")
        strings = joined(pc.replace_substring(digits, mark, "."), part["power"].filter(fits))
        by_mark[mark][places[fits]] = sign[fits] * strings.cast(pa.float64()).to_numpy() / divisor[fits]
        by_mark[mark][np.isinf(by_mark[mark])] = np.nan

    encoded = units.dictionary_encode()
    names = ["", *(name for name in encoded.dictionary.to_pylist() if name)]
    unit_of = np.zeros(len(cells), np.intp)
    renumbered = np.array([names.index(name) for name in encoded.dictionary.to_pylist()], np.intp)
    unit_of[places] = renumbered[encoded.indices.to_numpy()]
    return ParsedNumbers(by_mark, unit_of, names, is_code)


ORDERS = ("dmy", "mdy", "ymd")
NO_DATE = np.datetime64("NaT", "us")
# Two digits stand for one of the hundred years from this one on, as in POSIX.
FIRST_SHORT_YEAR = 1969

# The months are in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_WORDS = (
    "jan january januar jän jänner janv janvier ene enero gen gennaio janeiro januari",
    "feb february februar févr février febrero febbraio fev fevereiro februari",
    "mar march mär mrz märz mars marzo março mrt maart",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio maio mei",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juillet julio lug luglio julho",
    "aug august août ago agosto augustus",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
)
_MONTHS = {word: number for number, words in enumerate(_MONTH_WORDS, 1) for word in words.split()}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:t|,? +| at )(?P<hour>\d\d?)(?::(?P<minute>\d\d))(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<side>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?)?"
)
_DAY, _WORD = r"(?P<d>\d\d?)(?:st|nd|rd|th|er)?", r"(?P<m>\pL{3,10})"
_GAP, _YEAR = r"(?:[-/., ]+| de )", r"(?P<y>[12]\d{3}|\d\d)"
_UNAMBIGUOUS_FORMS = (
    r"(?P<y>[12]\d{3}|9999)(?:[-/年]|\. ?)(?P<m>\d\d?)(?:[-/月]|\. ?)(?P<d>\d\d?)[.日]?",
    r"(?P<y>(?:19|20)\d\d)-(?P<m>\d\d)",
    r"(?P<m>\d\d?)/(?P<y>(?:19|20)\d\d)",
    rf"{_DAY}{_GAP}?{_WORD}{_GAP}?{_YEAR}",
    rf"{_WORD}{_GAP}{_DAY}{_GAP}{_YEAR}",
    rf"(?P<y>[12]\d{{3}}){_GAP}{_WORD}{_GAP}{_DAY}",
    rf"{_WORD}{_GAP}(?P<y>[12]\d{{3}})",
)
# With points and a short year, every part has two digits: 1.2.10 is a version.
_AMBIGUOUS_FORMS = (
    rf"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/]{_YEAR}",
    r"(?P<a>\d\d?)\. ?(?P<b>\d\d?)\. ?(?P<y>[12]\d{3})",
    r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<y>\d\d)",
)
_COMPACT = r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)"


def read_dates(cells: pa.Array, may_be_date: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """For each order, the moments in UTC, with NaT for what is no date; and the cells whose year has two digits."""
    by_order = {order: np.full(len(cells), NO_DATE) for order in ORDERS}
    lengths, has_short_year = pc.binary_length(cells).to_numpy(), np.zeros(len(cells), bool)
    unmatched = np.flatnonzero(may_be_date & (lengths >= 6) & (lengths <= 60))
    unmatched = unmatched[matches(cells.take(unmatched), r"\d\d[^.]|\d\d$|\d\d\.\d\d?\.")]
    for form in (_COMPACT, *_UNAMBIGUOUS_FORMS, *_AMBIGUOUS_FORMS):
        if not len(unmatched):
            break
        lowered, pattern = pc.utf8_lower(cells.take(unmatched)), f"^{_WEEKDAY}{form}{_TIME}$"
        # Each call compiles its pattern, which takes milliseconds with the class of all letters. A wider one is quick.
        if not matches(lowered, pattern.replace(r"\pL", r"\D")).any():
            continue
        found, part = named_groups(lowered, pattern)
        places, unmatched = unmatched[found], np.delete(unmatched, found)
        year, time = _values(part["y"]), _time_of_day(part)
        has_short_year[places] = year < 100
        if "a" in part:
            first, second = _values(part["a"]), _values(part["b"])
            days = [_day(year, second, first), _day(year, first, second), _day(first, second, year)]
        else:
            days = [_day(year, _months(part["m"]), _values(part["d"]) if "d" in part else np.ones(len(year)))] * 3
        for order, day in zip(ORDERS, days, strict=True):
            by_order[order][places] = day + time
    return by_order, has_short_year


def _values(digits: pa.Array) -> np.ndarray:
    digits = pc.replace_substring(pc.utf8_lpad(digits, 1, "0"), ",", ".")
    return digits.cast(pa.float64()).to_numpy()


def _months(words: pa.Array) -> np.ndarray:
    encoded = words.dictionary_encode()
    numbers = [int(word) if word.isdecimal() else _MONTHS.get(word, 0) for word in encoded.dictionary.to_pylist()]
    return np.array(numbers, np.intp)[encoded.indices.to_numpy()]


def _day(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    year = np.where(year < 100, FIRST_SHORT_YEAR + (year - FIRST_SHORT_YEAR) % 100, year)
    start = (12 * (year - 1970) + month - 1).astype(np.int64).astype("datetime64[M]")
    date = start + (day - 1).astype(np.int64).astype("timedelta64[D]")
    return np.where((month >= 1) & (month <= 12) & (date.astype("datetime64[M]") == start), date, NO_DATE)


def _time_of_day(part: dict[str, pa.Array]) -> np.ndarray:
    hour, minute, second = (_values(part[name]) for name in ("hour", "minute", "second"))
    is_valid = (hour <= 24) & (minute < 60) & (second < 61)
    hour = np.where(matches(part["half"], "."), hour % 12 + 12 * matches(part["half"], "p"), hour)
    zone = (60 * _values(part["zone_hour"]) + _values(part["zone_minute"])) * (1 - 2 * matches(part["side"], "-"))
    microseconds = np.rint((3600 * hour + 60 * (minute - zone) + second) * 1e6).astype(np.int64)
    return np.where(is_valid, microseconds.astype("timedelta64[us]"), np.timedelta64("NaT", "us"))


_EXCEL_ERRORS = "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #NV #WERT! #BEZUG! #ZAHL!"
_MISSING = ["", *f"? NA na N/A N/a n/a n.a. N.A. n.a NaN NAN nan NaT NULL Null null <NA> \\N {_EXCEL_ERRORS}".split()]
# These may be class labels, so they are missing only among numbers or dates. Any letter case will do.
_PLACEHOLDERS = "- -- --- . .. ... none nil missing unknown n.d. k.a."
MISSING_NUMBER = [*map(str.lower, _MISSING), *_PLACEHOLDERS.split()]
_SPACES = "".join(letter for letter in map(chr, range(0x3001)) if letter.isspace()) + "\u200b\ufeff"
_PLAIN_SIGNS = str.maketrans("\u2212\u2013\u2014\u2019", "---'")


class Cells:
    """Arrays with an entry for each distinct cell.

    `is_missing` holds in any column, and `is_missing_number` in a column of numbers or dates.
    """

    def __init__(self, values: pa.Array, options: TableOptions) -> None:
        is_stored = pc.starts_with(values, STORED_NUMBER).to_numpy(zero_copy_only=False)
        self.as_written = pc.utf8_ltrim(values, STORED_NUMBER)
        self.text = pc.utf8_trim(self.as_written, _SPACES)
        plain = self.text
        is_non_ascii = ~pc.string_is_ascii(plain).to_numpy(zero_copy_only=False)
        if is_non_ascii.any():
            composed = [unicodedata.normalize("NFC", cell) for cell in plain.filter(is_non_ascii).to_pylist()]
            folded = [_fold(cell) for cell in composed]
            self.text = pc.replace_with_mask(plain, is_non_ascii, pa.array(composed, plain.type))
            plain = pc.replace_with_mask(plain, is_non_ascii, pa.array(folded, plain.type))

        is_duration = is_stored & pc.match_substring(values, DURATION_GAP).to_numpy(zero_copy_only=False)
        if is_duration.any():
            parts = pc.split_pattern(self.as_written.filter(is_duration), DURATION_GAP)
            shown, seconds, printed = (pc.list_element(parts, place) for place in range(3))
            # A model of a workbook from release 0.1.0 has no such unit, and knows durations as Python prints them.
            habits = options.habits or {}
            is_printed = habits.get("delimiter", "") is None and DURATION not in habits.get("units", {}).values()
            self.as_written = pc.replace_with_mask(self.as_written, is_duration, shown)
            self.text = pc.replace_with_mask(self.text, is_duration, printed if is_printed else shown)
            plain = pc.replace_with_mask(plain, is_duration, seconds)

        self.numbers = read_numbers(plain, is_stored)
        if is_duration.any():
            self.numbers.units[is_duration] = len(self.numbers.unit_names)
            self.numbers.unit_names.append(DURATION)
        point, comma = self.numbers.by_mark["."], self.numbers.by_mark[","]
        is_other = np.isnan(point) & np.isnan(comma)
        # A number means a missing value only if --missing names it.
        places = np.flatnonzero(is_other | bool(options.missing))
        text, lowered = self.text.take(places), pc.utf8_lower(plain.take(places))
        is_real = _among(text, list(options.not_missing))
        is_named = _among(lowered, [_fold(word).strip().lower() for word in options.missing])
        self.is_blank, self.is_missing, self.is_missing_number = np.zeros((3, len(values)), bool)
        self.is_blank[places] = _among(text, [""])
        self.is_missing[places] = (_among(text, _MISSING) | is_named) & ~is_real
        self.is_missing_number[places] = self.is_missing[places] | (_among(lowered, MISSING_NUMBER) & ~is_real)
        point[self.is_missing_number] = comma[self.is_missing_number] = np.nan
        self.is_number = ~is_other & ~self.is_missing_number

        # The only numbers that can be dates are those like 20240131.
        is_compact = (point > 19_000_000) & (point < 21_000_000)
        self.dates, self.has_short_year = read_dates(plain, (is_other | is_compact) & ~self.is_missing_number)
        self.is_date = np.any([~np.isnat(dates) for dates in self.dates.values()], axis=0)
        self.is_word = ~(self.is_missing_number | self.is_number | self.is_date)
        self._plain = plain

    def dates_like(self, pattern: str) -> np.ndarray:
        return matches(self._plain, pattern, self.is_date)


def is_read_as_written(cell: object, options: TableOptions) -> bool:
    """Whether a column of text surely keeps this cell as it is. Far quicker than making `Cells`."""
    is_plain = isinstance(cell, str) and cell.isascii() and cell == cell.strip()
    return is_plain and cell not in _MISSING and not options.missing


def _fold(cell: str) -> str:
    """Full-width digits, typeset signs and unbreakable spaces as ASCII. 10² must not become 102."""
    if len(cell) > 60 or any(letter.isdigit() and not letter.isdecimal() for letter in cell.replace("m²", "")):
        return cell
    return unicodedata.normalize("NFKC", cell).translate(_PLAIN_SIGNS)


def _among(cells: pa.Array, words: list[str]) -> np.ndarray:
    return pc.is_in(cells, pa.array(words, cells.type)).to_numpy(zero_copy_only=False)

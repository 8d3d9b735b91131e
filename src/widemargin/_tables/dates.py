"""What cells are worth as dates, under each order of day, month and year."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .numbers import matches, named_groups

ORDERS = ("dmy", "mdy", "ymd")
NO_DATE = np.datetime64("NaT", "us")
# Two digits stand for one of the hundred years from this one on, as in POSIX.
FIRST_SHORT_YEAR = 1969

# English, German, French, Spanish, Italian, Portuguese and Dutch.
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
_CLEAR_FORMS = (
    r"(?P<y>[12]\d{3}|9999)(?:[-/年]|\. ?)(?P<m>\d\d?)(?:[-/月]|\. ?)(?P<d>\d\d?)[.日]?",
    r"(?P<y>(?:19|20)\d\d)-(?P<m>\d\d)",
    r"(?P<m>\d\d?)/(?P<y>(?:19|20)\d\d)",
    rf"{_DAY}{_GAP}?{_WORD}{_GAP}?{_YEAR}",
    rf"{_WORD}{_GAP}{_DAY}{_GAP}{_YEAR}",
    rf"(?P<y>[12]\d{{3}}){_GAP}{_WORD}{_GAP}{_DAY}",
    rf"{_WORD}{_GAP}(?P<y>[12]\d{{3}})",
)
# With points and a short year, every part has two digits: 1.2.10 is a version.
_OPEN_FORMS = (
    rf"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/]{_YEAR}",
    r"(?P<a>\d\d?)\. ?(?P<b>\d\d?)\. ?(?P<y>[12]\d{3})",
    r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<y>\d\d)",
)
_COMPACT = r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)"


def read_dates(cells: pa.Array, may_be_date: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """For each order, the moments in UTC, with NaT for what is no date; and the cells whose year has two digits."""
    by_order = {order: np.full(len(cells), NO_DATE) for order in ORDERS}
    lengths, has_short_year = pc.binary_length(cells).to_numpy(), np.zeros(len(cells), bool)
    open_places = np.flatnonzero(may_be_date & (lengths >= 6) & (lengths <= 60))
    open_places = open_places[matches(cells.take(open_places), r"\d\d[^.]|\d\d$|\d\d\.\d\d?\.")]
    for form in (_COMPACT, *_CLEAR_FORMS, *_OPEN_FORMS):
        if not len(open_places):
            break
        found, part = named_groups(pc.utf8_lower(cells.take(open_places)), f"^{_WEEKDAY}{form}{_TIME}$")
        places, open_places = open_places[found], np.delete(open_places, found)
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

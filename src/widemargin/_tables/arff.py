"""ARFF, the format of Weka and OpenML: a header that declares each column, and then dense or sparse rows."""

import datetime
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from .block import STORED_NUMBER, Row, check_width, quoted
from .layout import SkippableLineError
from .options import Kind, TableOptions

# Commas and spaces only separate words. A quotation mark that is never closed comes out alone.
_WORD = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|['"{}]|[^\s,{}]+""")
_MOST_OPENING_LINES = 10_000
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# The fields of Java's date patterns, by their length where that matters.
_DATE_FIELDS = {
    **{"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j", "EEEE": "%A", "E": "%a"},
    **{"H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f", "z": "%z", "Z": "%z", "X": "%z"},
}


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Kind
    cell_of: Callable[[str], str]
    omitted: str  # the cell where a sparse row gives none
    categories: Sequence[str] = ()


def is_arff(lines: Iterable[str]) -> bool:
    """Whether @relation follows the opening comment. The rows of a CSV file may start with a % too."""
    stripped = map(str.strip, itertools.islice(lines, _MOST_OPENING_LINES))
    first = next((line for line in stripped if line and not line.startswith("%")), "")
    return bool(re.match(r"@relation(\s|$)", first, re.IGNORECASE))


def read_arff(lines: Iterable[str], options: TableOptions, notes: list[str]) -> tuple[list[Attribute], Iterator[Row]]:
    statements, attributes = _statements(lines, set(options.skip_line)), list[Attribute]()
    for line, words in statements:
        keyword = words[0].lower()
        if keyword == "@data" and attributes:
            return attributes, _rows(statements, attributes, notes)
        if keyword == "@attribute" and len(words) > 2:
            attributes.append(_attribute(line, _unquoted(words[1]), words[2:]))
            check_width(len(attributes))
        elif keyword not in ("@relation", "@inputs", "@outputs", "@output"):  # KEEL adds the last three
            raise ValueError(
                f"line {line} should be '@attribute NAME TYPE' or, after those, '@data', but is "
                f"{quoted(' '.join(words))}."
            )
    raise ValueError("it starts as ARFF does, but has no @data line.")


def _statements(lines: Iterable[str], skipped: set[int]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        words = [] if number in skipped else _WORD.findall(line)
        if words and words[-1].startswith("%"):
            words.pop()
        if "'" in words or '"' in words:
            raise ValueError(f"line {number} opens a quotation that is not closed: {quoted(line.strip())}.")
        if words:
            yield number, words


def _unquoted(word: str) -> str:
    if word[0] not in "'\"":
        return word
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])


def _attribute(line: int, name: str, words: list[str]) -> Attribute:
    declared = words[0].lower().partition("[")[0]
    if declared in ("numeric", "real", "integer"):
        return Attribute(name, "number", STORED_NUMBER.__add__, STORED_NUMBER + "0")
    if declared == "string":
        return Attribute(name, "text", str, "")
    if declared == "date":
        # Without a pattern the dates are ISO 8601, which every table may hold.
        pattern = " ".join(map(_unquoted, words[1:]))
        return Attribute(name, "date", partial(_iso_date, _date_format(pattern)) if pattern else str, "1970-01-01")
    if declared == "{" and words[-1] == "}":
        categories = [_unquoted(word) for word in words[1:-1]]
        cell_of = {category: category for category in categories}.__getitem__
        return Attribute(name, "text", cell_of, "".join(categories[:1]), categories)
    raise ValueError(
        f"line {line} gives {quoted(name)} the type {quoted(' '.join(words))}, and only numeric, string, date and "
        "{a,b,c} can be read. Flatten a relational attribute in Weka first."
    )


def _date_format(pattern: str) -> str:
    """A Java date pattern, for `strptime`."""

    def field(found: re.Match[str]) -> str:
        if not found[2]:
            return found[1] or "'"
        return _DATE_FIELDS.get(found[0]) or _DATE_FIELDS.get(found[2], found[0])

    return re.sub(r"'([^']*)'|([a-zA-Z])\2*", field, pattern.replace("%", "%%"))


def _iso_date(format: str, value: str) -> str:
    if "%z" in format:
        value = re.sub(r"(?:GMT|UTC)([-+]?)", lambda zone: zone[1] or "Z", value)
    moment = datetime.datetime.strptime(value, format)
    if "%y" in format:
        # As in Java, a two-digit year lies in the century that ends 20 years from today.
        last = datetime.date.today().year + 20
        moment = moment.replace(year=last - (last - moment.year) % 100)
    return moment.isoformat()


def _rows(statements: Iterator[Row], attributes: list[Attribute], notes: list[str]) -> Iterator[Row]:
    omitted, has_weights = [attribute.omitted for attribute in attributes], False
    for line, words in statements:
        if len(words) > 3 and words[-3] == "{" and words[-1] == "}":
            words, has_weights = words[:-3], True
        cells = omitted.copy()
        for place, word in _placed(line, words, len(attributes)):
            attribute = attributes[place]
            try:
                cells[place] = "" if word == "?" else attribute.cell_of(_unquoted(word))
            except (KeyError, ValueError, re.error):
                raise SkippableLineError(
                    f"line {line} has {quoted(_unquoted(word))}, which does not fit the @attribute line of "
                    f"{quoted(attribute.name)}. Correct one of them, or pass --skip-line {line}."
                ) from None
        yield line, cells
    if has_weights:
        notes.append("The weights in braces at the ends of rows are not used.")


def _placed(line: int, words: list[str], width: int) -> Iterable[tuple[int, str]]:
    """A row's values, each after its column's place."""
    if words[0] != "{":
        if len(words) != width:
            raise SkippableLineError(
                f"line {line} has {len(words)} values for {width} attributes. Quote any value that holds a space or "
                f"a comma, write ? for a missing one, or pass --skip-line {line}."
            )
        return enumerate(words)
    places = [int(word) if word.isdecimal() and len(word) < 10 else width for word in words[1:-1:2]]
    if words[-1] != "}" or len(words) % 2 or max(places, default=0) >= width or len(set(places)) < len(places):
        raise SkippableLineError(
            f"line {line} should be a sparse row such as {{0 1.5, 3 yes}}, with distinct indices from 0 to "
            f"{width - 1}. Correct it, or pass --skip-line {line}."
        )
    return zip(places, words[2:-1:2], strict=True)

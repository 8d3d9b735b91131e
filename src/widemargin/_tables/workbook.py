"""A workbook's sheet, as the cells that a text file would hold, so that one set of rules reads them both."""

import datetime
import itertools
import re
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any
from xml.etree.ElementTree import iterparse

from .block import DURATION_GAP, STORED_NUMBER, Row
from .names import match_names
from .options import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, TableOptions
from .source import failing_as

_WORKBOOK = "an xlsx workbook"
_MAX_EMPTY_CELLS = 20_000_000
_XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_CODE_FORMAT = re.compile(r"0+(-0+)*")
# Colours, locales, quotation marks and padding, none of which shows a character of its own.
_FORMAT_MARKUP = re.compile(r'\[(?![hms]+\])[^]]*\]|[_*].|["\\]', re.IGNORECASE)
_TIME_PART = re.compile(r"\[(h+|m+|s+)\]|\b(h+|m+|s+)\b|(?<=[s\]])\.(0+)", re.IGNORECASE)


def sheet_rows(file: IO[bytes], options: TableOptions, notes: list[str]) -> Iterator[Row]:
    book, awaits_calculation = _open(file)
    with closing(book):
        sheet = _choose_sheet(book, options.sheet)
        if len(book.worksheets) > 1:
            notes.append(f"Read the sheet {sheet.title!r}.")
        for line, cells in _stored_rows(sheet):
            yield line, [_cell_text(cell) for cell in cells]
        with failing_as(_WORKBOOK):
            uncomputed = _first_uncomputed(sheet, awaits_calculation)
    if uncomputed:
        raise ValueError(
            f"line {uncomputed[0]} has a formula with no stored result, in {uncomputed[1]}. "
            "Open the workbook in a spreadsheet, recalculate it and save it again."
        )


def _open(file: IO[bytes]) -> tuple[Any, bool]:
    """The workbook, and whether its writer left the formulas for a spreadsheet to compute."""
    from openpyxl.cell.text import Text
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS

    class Reader(ExcelReader):
        def read_strings(self) -> None:
            """openpyxl's own drops the escape that tells the text "_x000D_" from a carriage return."""
            if (part := self.package.find(SHARED_STRINGS)) is not None:
                with self.archive.open(part.PartName[1:]) as source:
                    self.shared_strings = [Text.from_tree(node).content for node in _elements(source, "si")]

    with failing_as(_WORKBOOK):
        reader = Reader(file, read_only=True, data_only=True, keep_links=False)
        reader.read()
        settings = reader.archive.read(reader.parser.workbook_part_name)
    return reader.wb, bool(re.search(rb'fullCalcOnLoad="(1|true)"', settings))


def _elements(source: IO[bytes], tag: str) -> Iterator[Any]:
    for _, node in iterparse(source):
        if node.tag == _XML + tag:
            yield node
            node.clear()


def _stored_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """The rows that hold something, up to their last cell that does."""
    sheet.reset_dimensions()  # the range that a sheet claims is often wrong, and may be huge
    rows, empty, filled = enumerate(sheet.iter_rows(), 1), 0, 0
    while True:
        with failing_as(_WORKBOOK):
            batch = list(itertools.islice(rows, 100))
        if not batch:
            return
        for line, cells in batch:
            places = [place for place, cell in enumerate(cells) if cell.value is not None]
            empty, filled = empty + len(cells) - len(places), filled + len(places)
            if line > MAX_SHEET_ROWS or len(cells) > MAX_SHEET_COLUMNS or empty > _MAX_EMPTY_CELLS + 100 * filled:
                raise ValueError(
                    f"by line {line} the sheet {sheet.title!r} is past the limit of {MAX_SHEET_ROWS:,} rows, "
                    f"{MAX_SHEET_COLUMNS:,} columns or {_MAX_EMPTY_CELLS:,} empty cells. Copy the data to a new sheet."
                )
            if places:
                yield line, list(cells[: places[-1] + 1])


def _choose_sheet(book: Any, wanted: str | None) -> Any:
    titles = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        for title in match_names(titles, [wanted]):
            return book[title]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(titles):
            return book.worksheets[int(wanted) - 1]
        raise ValueError(f"it has no sheet {wanted!r}. --sheet takes one of {titles}, or a number from 1.")
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    starts = [(sheet, list(itertools.islice(_stored_rows(sheet), 20))) for sheet in visible]
    filled = [(sheet, rows) for sheet, rows in starts if rows]
    # A sheet of notes is a few lines of one cell each.
    tables = [sheet for sheet, rows in filled if len(rows) == 20 or sum(len(cells) > 1 for _, cells in rows) > 1]
    candidates = tables or [sheet for sheet, _ in filled]
    if len(candidates) > 1:
        raise ValueError(f"it has data on the sheets {[sheet.title for sheet in candidates]}. Choose one with --sheet.")
    if not candidates:
        raise ValueError("it has no rows.")
    return candidates[0]


def _first_uncomputed(sheet: Any, awaits_calculation: bool) -> tuple[str, str] | None:
    """The line and cell of a formula that would be read as missing or, if XlsxWriter wrote it, as zero."""
    first, are_all_zero = None, awaits_calculation
    with sheet._get_source() as source:  # openpyxl gives either formulas or results, and never both
        for count, row in enumerate(_elements(source, "row"), 1):
            for column, cell in enumerate(row, 1):
                if cell.find(_XML + "f") is not None:
                    place = row.get("r", str(count)), cell.get("r", f"cell {column}")
                    result = cell.findtext(_XML + "v")
                    if result is None or (not result and cell.get("t") != "str"):
                        return place
                    first, are_all_zero = first or place, are_all_zero and result == "0"
    return first if are_all_zero else None


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return _unescaped(value or "")
    if isinstance(value, bool):
        return str(value).upper()
    form = _FORMAT_MARKUP.sub("", (cell.number_format or "").partition(";")[0])
    if isinstance(value, int | float):
        return _number_text(value, form)
    if isinstance(value, datetime.time) and re.fullmatch(r"m+:s+(\.0+)?", form, re.IGNORECASE):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        shown = _duration_text(value, form if _TIME_PART.search(form) else "[h]:mm:ss")
        return STORED_NUMBER + DURATION_GAP.join([shown, repr(value.total_seconds()), str(cell.value)])
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)


def _unescaped(text: str) -> str:
    """A workbook writes what XML cannot hold as _xHHHH_, in UTF-16. Line ends become those of a text file."""
    if "_x" not in text:
        return text
    text = re.sub("_x([0-9A-Fa-f]{4})_", lambda code: chr(int(code[1], 16)), text)
    return re.sub("\r\n?", "\n", text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _number_text(value: float, form: str) -> str:
    """With every digit that is stored, and with the leading zeros that are shown."""
    if form == "0" or not _CODE_FORMAT.fullmatch(form) or value % 1:
        return STORED_NUMBER + repr(value).removesuffix(".0")
    digits, groups = str(abs(int(value))).zfill(form.count("0")), list[str]()
    for group in reversed(form.split("-")[1:]):
        digits, groups = digits[: -len(group)], [digits[-len(group) :], *groups]
    # Two places align hours, months or counts, which stay numbers. More make a code, such as a postal one.
    return STORED_NUMBER * (form == "00") + "-" * (value < 0) + "-".join([digits, *groups])


def _duration_text(value: datetime.timedelta, form: str) -> str:
    """As [h]:mm shows 26:30. The first part takes all that is larger, so that no two durations are confused."""
    places = max(len(decimals) for *_, decimals in _TIME_PART.findall(form))
    rest, fraction = divmod(round(abs(value.total_seconds()) * 10**places), 10**places)

    def shown(part: re.Match[str]) -> str:
        nonlocal rest
        if part[3]:
            return f".{fraction:0{places}}"
        letters = (part[1] or part[2]).lower()
        count, rest = divmod(rest, {"h": 3600, "m": 60, "s": 1}[letters[0]])
        return str(count).zfill(len(letters))

    return "-" * (value.days < 0) + _TIME_PART.sub(shown, form)

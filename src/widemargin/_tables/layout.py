"""Find the table among a file's rows: its header, and the titles, totals and footers that are no part of it."""

import itertools
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from .block import BLOCK_CELLS, Block, Row, as_shown, check_width, quoted
from .cells import Cells
from .names import name_key
from .options import MAX_SHEET_ROWS, TableOptions

_HEAD_ROWS = 200
_FOOTER_ROWS = 20
_RULE = re.compile(r"[-=_*+:\s]*(?:---|===|___|\*\*\*)[-=_*+:\s]*")
TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal|average|mean):?", re.I)


class SkippableLineError(ValueError):
    """Its message offers --skip-line."""


class Layout:
    """`header` has a cell for each column, blank where it has no name. `rows()` gives the data, all that wide."""

    def __init__(
        self, rows: Iterable[Row], options: TableOptions, known: Collection[str], is_sheet: bool, notes: list[str]
    ) -> None:
        """`known` are the names that a model expects. A sheet's rows may stop short, since each cell has an address."""
        self._options, self._is_sheet, self._notes = options, is_sheet, notes
        self._left_out: dict[str, tuple[int, Row]] = {}
        self._empty: list[int] = []  # where the first few runs of empty rows start, if a row follows
        self._rest = self._content(rows)
        head: list[Row] = []
        for row in self._rest:
            check_width(len(row[1]))
            head.append(row)
            if len(head) >= _HEAD_ROWS or (len(head) >= 20 and len(head) * len(row[1]) > BLOCK_CELLS):
                break
        if not head:
            raise ValueError("it has no rows" + (" from --header-row on." if options.header_row else "."))
        keys = set(map(name_key, known))
        start = 0 if options.header_row else _table_start(head, keys, options.no_header)
        for row in head[:start]:
            self._leave_out("above the table", row)
        self._head = head = head[start:]
        if options.header_row and head[0][0] != options.header_row:
            raise ValueError(f"--header-row is {options.header_row}, but no row of cells starts on that line.")

        named = keys & {name_key(as_shown(cell)) for cell in head[0][1] if keys}
        had_no_header = bool(known) and all(re.fullmatch(r"column \d+", name) for name in known)
        self.has_header = bool(options.header_row) or not (options.no_header or (had_no_header and not named))
        if self.has_header:
            _check_header(head, options, is_sure=bool(options.header_row) or 2 * len(named) > len(keys))
            self._header_line, self._header_cells = head.pop(0)
        else:
            width = Counter(len(cells) for _, cells in head).most_common(1)[0][0]
            self._header_line, self._header_cells = next(
                (line, [""] * width) for line, row in head if len(row) == width
            )
        self.header = [as_shown(cell).strip() for cell in self._header_cells]
        if is_sheet:
            self.header += [""] * (max((len(cells) for _, cells in head), default=0) - len(self.header))

    def rows(self) -> Iterator[Row]:
        width = len(self.header)
        needed = _extent(self.header) if self.has_header else width
        held: deque[Row] = deque()
        for row in itertools.chain(self._head, self._rest):
            if self.has_header and row[1] == self._header_cells and width > 1:
                self._leave_out("repeating the header", row)
                continue
            if self._is_sheet and _is_sheet_comment(row[1], needed):
                self._leave_out("of comment", row)
                continue
            held.append(row)
            if len(held) > _FOOTER_ROWS:
                yield self._fitted(held.popleft(), width, needed)
        while len(held) > 1 and (reason := self._footer_kind(held, needed)):
            self._leave_out(reason, held.pop())
        for row in held:
            yield self._fitted(row, width, needed)
        if self._options.habits is not None and (empty := [n for n in self._empty if n > self._header_line]):
            self._notes.append(f"Empty rows among the others are left out, starting with line {empty[0]}.")
        for reason, (count, (line, cells)) in self._left_out.items():
            lines = f"line {line}" if count == 1 else f"{count:,} lines"
            self._notes.append(f"Left out {lines} {reason}: {quoted(_filled(cells)[0].strip())}.")

    def _leave_out(self, reason: str, row: Row) -> None:
        count, first = self._left_out.get(reason, (0, row))
        self._left_out[reason] = count + 1, first

    def _content(self, rows: Iterable[Row]) -> Iterator[Row]:
        skipped, last = set(self._options.skip_line), 0
        first, empty = self._options.header_row or 1, 0
        for row in rows:
            text = "".join(row[1]).strip()
            if not text or row[0] < first or row[0] in skipped:
                empty = empty or (0 if text else row[0])
                if row[0] - last > MAX_SHEET_ROWS:
                    raise ValueError(
                        f"line {last} is followed by more than the limit of {MAX_SHEET_ROWS:,} empty rows."
                    )
            elif text[0] in "-=_*+:" and _RULE.fullmatch(text) and any(map(_RULE.fullmatch, row[1])):
                self._leave_out("of dashes", row)
            else:
                self._empty += [empty] * (empty > 0 and len(self._empty) < _HEAD_ROWS)
                last, empty = row[0], 0
                yield row

    def _fitted(self, row: Row, width: int, needed: int) -> Row:
        line, cells = row
        if len(cells) == width:
            return row
        if _extent(cells) > width:
            remedy = "Give that column a name" if self._is_sheet else "Quote any cell that holds the delimiter"
            raise SkippableLineError(
                f"line {line} has {_extent(cells)} cells where line {self._header_line} has {width}, and "
                f"{quoted(cells[_extent(cells) - 1])} is left over. {remedy}, or pass --skip-line {line}. "
                "If the columns were found wrongly, pass --header-row or --delimiter."
            )
        if len(cells) < needed and not (self._is_sheet or self._options.pad_rows):
            raise SkippableLineError(
                f"line {line} has only {len(cells)} of {needed} cells, starting with {quoted(cells[0])}. "
                f"Pass --pad-rows if it is the last ones that are missing, or --skip-line {line}."
            )
        return line, cells[:width] + [""] * (width - len(cells))

    def _footer_kind(self, held: deque[Row], needed: int) -> str | None:
        """The reason to leave the last row out, or None if it is data."""
        *above, (line, cells) = held
        filled = _filled(cells)
        word = filled[0].strip()
        place = cells.index(filled[0])
        full = [row for _, row in above + self._head if len(_filled(row)) > 1 and row is not cells and place < len(row)]
        is_new = all(row[place].strip().lower() != word.lower() for row in full)
        is_category = word.lower() in (self._options.habits or {}).get("words", ())
        has_only_figures = len(filled) > 1 and not any(map(_has_letters, filled[1:]))
        if TOTAL.fullmatch(word) and is_new and not is_category and has_only_figures:
            return "of totals"
        if len(filled) > 1 or needed < 2 or not _has_letters(word) or not is_new:
            return None
        # One cell alone may also be a row with many missing values, unless it is set apart or unlike its column.
        last_full = max((number for number, row in above if len(_filled(row)) > 1), default=line)
        is_apart = line - last_full > sum(number > last_full for number, _ in above) + 1
        is_short = len(cells) < needed and not (self._is_sheet or self._options.pad_rows)
        is_unlike = " " in word and not any(" " in row[place].strip() for row in full)
        return "below the table" if is_apart or is_short or is_unlike else None


def _is_sheet_comment(cells: list[str], width: int) -> bool:
    """Text has lost its comments before it is split, and a sheet holds each in a cell of its own."""
    return len(cells) == 1 < width and cells[0].startswith("#")


def _filled(cells: list[str]) -> list[str]:
    return list(filter(str.strip, cells))


def _extent(cells: list[str]) -> int:
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1].strip()), 0)


def _has_letters(cell: str) -> bool:
    return bool(re.search(r"[^\W\d]{2}", cell))


def _table_start(head: list[Row], keys: set[str], no_header: bool) -> int:
    """Titles, comments and lines such as "Exported:, Monday" fill fewer cells than the rows of the table."""
    counts = [len(_filled(cells)) for _, cells in head]
    usual = sorted(counts[len(counts) // 2 :])[(len(counts) - 1) // 4]
    for index, (count, (_, cells)) in enumerate(zip(counts, head, strict=True)):
        first = _filled(cells)[0].strip()
        if keys and 2 * len(keys.intersection(map(name_key, cells))) > len(keys):
            return index
        is_remark = first.endswith(":") and count <= 2 <= usual and index + 2 < len(head)
        is_narrow = count < usual and (first.startswith("#") or count == 1 or (not no_header and count <= 2))
        # pandas leaves the name of its index blank.
        is_indexed = not cells[0].strip() and count == usual - 1 and not no_header
        if not (is_remark or (is_narrow and not is_indexed and _has_letters("".join(cells)))):
            return index
    return 0


def _check_header(head: list[Row], options: TableOptions, is_sure: bool) -> None:
    """Refuse a first row that looks like data, and a second that looks like names or units."""
    line, names = head[0]
    width = len(names)
    head = [
        head[0],
        *(row for row in head[1:] if width == 1 or not (row[1] == names or _is_sheet_comment(row[1], width))),
    ]
    block = Block.of_rows([(number, cells[:width] + [""] * (width - len(cells))) for number, cells in head])
    cells, codes = Cells(block.values, options), block.codes
    is_value, is_word = (cells.is_number | cells.is_date)[codes], cells.is_word[codes]
    below = slice(2 if len(head) > 2 else 1, None)
    holds_values = is_value[below].sum(axis=0) > 4 * is_word[below].sum(axis=0)
    if len(head) == 1:
        return

    if not is_sure:
        if holds_values.any():
            is_data = is_value[0] & holds_values
            if (is_word[0] & holds_values).any() or _is_numbering(cells.numbers.by_mark["."][codes[0]][is_data]):
                is_data[:] = False
        else:
            is_data = (codes[1:] == codes[0]).sum(axis=0) > 1
            is_data &= is_word[0]
        if is_data.any():
            raise ValueError(
                f"line {line} should name the columns, but {quoted(names[is_data.argmax()])} looks like data. "
                f"Pass --no-header if it is data, or --header-row {line} if these are the names."
            )

    second, words = head[1][0], is_word[1] & holds_values
    if words.any() and not (is_value[1] & holds_values).any():
        shown = quoted(head[1][1][words.argmax()])
        raise SkippableLineError(
            f"line {second} has words, such as {shown}, above columns of numbers. Pass --header-row {second} if it "
            f"holds the names, --skip-line {second} if it holds units or remarks, or --missing {shown}."
        )


def _is_numbering(numbers: np.ndarray) -> bool:
    """Columns may be called 0, 1, 2, or after years or wavelengths."""
    steps = np.diff(numbers)
    if not len(steps) or not steps[0] > 0 or not np.allclose(steps, steps[0]):
        return False
    return len(numbers) >= 5 or (len(numbers) >= 3 and (numbers[0] == 0 or 1900 <= numbers[0] <= 2100))

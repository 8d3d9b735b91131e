"""Find a text file's delimiter and comments, and split its lines into rows of cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from .block import Row, quoted
from .decoding import SAMPLE_BYTES
from .options import MAX_CELL_LENGTH, TableOptions, WarningNote

_SAMPLE_LINES = 200
# On a tie the earlier wins, because a comma may be a decimal mark.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_LABELS = r"(?:[-+.\deE]+|\d+(?:, ?\d+)+)"
_PAIRS = r"(?:qid:\S+\s+)?\d+:[^\s,;:]+(?:\s+\d+:[^\s,;:]+)*"
_NUMBER = re.compile(r"[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)?")
# Two numbers and nothing else, or more, unless the spaces only group thousands.
_SEVERAL_NUMBERS = re.compile(
    rf"(?![-+]?\d{{1,3}}( \d{{3}})+([.,]\d*)?$){_NUMBER.pattern}(\s+({_NUMBER.pattern}|\?|NA))+"
)
_QUOTED_WORD = re.compile(r'(?<!\S)"(?:[^"\\]|\\.)*+"(?!\S)')
_SPACED_CELL = re.compile(r'(?:"[^"]*")+|\S+')
_NUMBERS_TAB_PHRASE = re.compile(r"""^([-+.,\deE?]++(?: ++[-+.,\deE?]++)++) *\t('?[^\W\d][^\t"]*)$""")


def first_lines(lines: Iterator[str]) -> list[str]:
    """The sample is split once for each possible delimiter, so a long line counts as up to ten."""
    sample, size, count = [], 0, 0
    for line in lines:
        sample.append(line)
        size, count = size + len(line), count + min(1 + len(line) // 2000, 10)
        if count >= _SAMPLE_LINES or (size > SAMPLE_BYTES and len(sample) > 3):
            break
    return sample


def is_libsvm(sample: Sequence[str]) -> bool:
    """Whether it starts as LIBSVM text does. A row of zeros has no pairs, and a multi-label row may have no label."""
    rows = [line.partition("#")[0].strip() for line in sample]
    if rows and re.fullmatch(r"\d+ \d+ \d+", rows[0]):  # A multi-label file may count its rows, features and labels.
        del rows[0]
    first = next((row for row in rows if row and not re.fullmatch(f"{_LABELS}|{_PAIRS}", row)), "")
    return bool(re.fullmatch(rf"{_LABELS}\s+{_PAIRS}", first))


def delimited_rows(
    sample: list[str], rest: Iterator[str], options: TableOptions, notes: list[str]
) -> tuple[Iterator[Row], str]:
    """The rows, and their delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    declared = re.match(r'"?sep=(.)"?[,;\t]*$', sample[0], re.IGNORECASE) if sample else None
    if declared:
        sample = ["\n", *sample[1:]]
    start = (options.header_row or 1) - 1
    plain = [line for line in sample[start:] if line.strip() and not _may_be_comment(line)] or sample[start:]
    delimiter = options.delimiter or (declared and declared[1]) or ("\t" if options.format == "tsv" else None)
    if not delimiter:
        delimiter = _find_delimiter(plain, options)
        if delimiter != ",":
            notes.append(f"Cells are separated by {_DELIMITERS.get(delimiter, 'spaces')}.")
    comments = _Comments(sample, plain, delimiter, options)
    rows = _rows(itertools.chain(sample, rest), delimiter, options, comments, notes)
    if short := _short_header(sample, delimiter, options, comments, notes):
        rows = ((line, ["", *cells] if line == short else cells) for line, cells in rows)
    return rows, delimiter


def _may_be_comment(line: str) -> bool:
    return line.lstrip(" ").startswith("#")


class _Comments:
    """A # starts a comment unless it fits the table, as a colour or the name "# of rooms" does."""

    def __init__(self, sample: list[str], plain: list[str], delimiter: str, options: TableOptions) -> None:
        self._delimiter, self._options = delimiter, options
        rows = _split(plain, delimiter, options)
        self._width = _usual_width(rows)
        shapes = [_numbers_in(row) for row in rows]
        self._has_numbers = any(map(any, shapes))
        # The last line of comment holds the names if data follows it at once, as NumPy's savetxt writes.
        is_headless = len(rows) > 1 and any(shapes[0]) and shapes[0] == shapes[1] and not options.no_header
        self._header = options.header_row or (sample.index(plain[0]) if is_headless else 0)

    def strip(self, number: int, line: str) -> str | None:
        """The line without its comment, or None if that is all of it."""
        is_spaced = self._delimiter == " "
        if self._width < 2 or not _may_be_comment(line):
            return _before_comment(line, self._width) if is_spaced else line
        cells = line.split() if is_spaced else next(iter(_split([line], self._delimiter, self._options)), [line])
        is_prose = line.lstrip(" ").lstrip("#").startswith(" ")
        if not is_spaced:
            fits = len(cells) > 1 and (len(cells) == self._width or not is_prose or number == self._header)
        elif number == self._header and is_prose and len(cells) == self._width + 1:
            return line.lstrip(" #")
        else:
            is_like_rows = not is_prose and any(_numbers_in(cells)) == self._has_numbers
            fits = len(cells) == self._width and (is_like_rows or number == self._header)
        return line if fits or number == self._options.header_row else None


def _before_comment(line: str, width: int) -> str:
    """Among spaced cells, a comment starts at a # that stands alone or past the last column."""
    for place, cell in enumerate(_SPACED_CELL.finditer(line) if "#" in line else ()):
        if place and (cell[0] == "#" or (cell[0][0] == "#" and place >= width)):
            return line[: cell.start()] + "\n"
    return line


def _usual_width(rows: list[list[str]]) -> int:
    sure = [row for row in rows if not any(cell.startswith("#") for cell in row)]
    widths = Counter(map(len, reversed(sure if len(sure) > 1 else rows)))
    return max(widths, key=widths.__getitem__, default=0)


def _numbers_in(cells: list[str]) -> list[bool]:
    return [bool(_NUMBER.fullmatch(cell)) or cell == "NA" for cell in cells]


def _short_header(
    sample: list[str], delimiter: str, options: TableOptions, comments: _Comments, notes: list[str]
) -> int | None:
    """The line of a header that is one name short, above rows of data whose first cells could name them."""
    rows: list[Row] = []
    with suppress(ValueError):  # the sample may end inside a quotation
        for line, cells in _rows(sample, delimiter, options, comments, []):
            if any(cells) and line >= (options.header_row or 1) and line not in options.skip_line:
                rows.append((line, cells))
    width = _usual_width([cells for _, cells in rows[1:]])
    start = next((place for place, (_, cells) in enumerate(rows) if len(cells) == width), 0)
    if options.no_header or not start or len(rows[start - 1][1]) != width - 1:
        return None
    (line, header), body = rows[start - 1], [cells for _, cells in rows[start:] if len(cells) == width]
    names, is_quoted = [cells[0] for cells in body], all(sample[n - 1][0] == '"' for n in (line, rows[start][0]))
    # Below a title comes a row of names, which has words above numbers.
    shapes = [_numbers_in([cell or "NA" for cell in cells]) for cells in body]
    is_data = any(_numbers_in(body[0])) and all(top or not all(rest) for top, *rest in zip(*shapes, strict=True))
    is_title = (width < 3 and not is_quoted) or header[0].endswith(":") or not is_data
    are_names = len(set(names)) == len(names) and (is_quoted or not any(map(_is_fraction, names)))
    # A decimal comma, or a delimiter at the end, also makes each row a cell longer.
    splits_number = not is_quoted and all(re.search(r",-?\d+,\d+(,|$)", delimiter.join(cells)) for cells in body)
    if is_title or not are_names or splits_number or not any(cells[-1].strip() for cells in body):
        return None
    note = f"Line {line} is one name short, so the first column is taken for row names, as R writes them."
    is_sure = (is_quoted or _are_numbered(names)) and header[0].lower() not in ("id", "no", "nr", "index")
    doubt = " If it is another name that is missing, every name is on the wrong column: add it to that line."
    notes.append(note if is_sure else WarningNote(note + doubt))
    return line


def _is_fraction(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) and not cell.isdecimal()


def _are_numbered(names: list[str]) -> bool:
    """Whether they count the rows, perhaps with gaps, or are one word and a number, as s1 and s2 are."""
    if all(map(str.isdecimal, names)):
        return max(map(float, names)) <= 3 * len(names)
    return len({name.rstrip("0123456789") for name in names}) == 1


def _reader(lines: Iterable[str], delimiter: str, options: TableOptions, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = map(_plainly_spaced, lines)
    quoting = csv.QUOTE_NONE if options.no_quotes else csv.QUOTE_MINIMAL
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=strict)  # type: ignore[arg-type]


def _split(lines: list[str], delimiter: str, options: TableOptions) -> list[list[str]]:
    try:
        return list(_reader((line[:MAX_CELL_LENGTH] for line in lines), delimiter, options))
    except csv.Error:
        return []


def _plainly_spaced(line: str) -> str:
    """Between spaced cells a tab is one more space, except that it sets a last phrase apart from numbers."""
    if '\\"' in line:  # as R writes a quotation mark inside a cell
        line = _QUOTED_WORD.sub(lambda found: found[0].replace('\\"', '""'), line)
    if "\t" in line:
        line = _NUMBERS_TAB_PHRASE.sub(
            lambda found: f'{found[1]} "{found[2]}"' if " " in found[2] else found[0], line.strip()
        )
        line = re.sub(r'("[^"]*")|\t', lambda found: found[1] or " ", line)
    return line.strip() + "\n"


def _find_delimiter(sample: list[str], options: TableOptions) -> str:
    """The training file's if it splits all rows alike, and otherwise the one that splits most rows alike."""
    if not options.no_quotes:
        # A quotation between spaces is one value under any delimiter, whatever it holds.
        sample = [_QUOTED_WORD.sub('"0"', line) if '"' in line else line for line in sample]
    scores = {delimiter: _agreement(_split(sample, delimiter, options)) for delimiter in _DELIMITERS}
    if (trained := (options.habits or {}).get("delimiter")) and scores.get(trained) == 1:
        return trained
    best, width = max(scores, key=scores.__getitem__), _usual_width(_split(sample, " ", options))
    spaced = _split([_before_comment(line, width) for line in sample], " ", options)
    is_spaced = _agreement(spaced[1:]) > 0.9 and _holds_numbers(spaced, options)
    if scores[best] <= 0.4 or not is_spaced:
        return " " if is_spaced else best if scores[best] > 0.4 else ","
    # Spaces may separate the cells though the rows have commas, as decimal marks, or tabs, as wider gaps.
    rows = _split(sample, best, options)
    if best == "\t":
        rows = [row for row in rows if len(row) > 1]
        has_header = not options.no_header and not _joins_numbers(rows[:1])
        is_aligned = trained != "\t" and not has_header and _joins_numbers(rows, _are_columns)
        is_spaced = _agreement(spaced) == 1 and (_agreement(rows) < 1 or trained == " " or is_aligned)
    else:
        is_spaced = len(rows[0]) == 1 and len(spaced[0]) >= max(2, len(spaced[1]) - 1) and _joins_numbers(rows)
    return " " if is_spaced else best


def _agreement(rows: list[list[str]]) -> float:
    counts = [count for width, count in Counter(map(len, rows)).items() if width > 1]
    # Ragged rows are still rows, and the message about them is more use than one column of whole lines.
    return (max(counts) + sum(counts)) / (2 * len(rows)) if counts else 0


def _holds_numbers(rows: list[list[str]], options: TableOptions) -> bool:
    """Whether lines that were split at spaces are a table, and not one column of phrases."""
    is_number = [[bool(_NUMBER.fullmatch(cell)) for cell in row] for row in rows[1:]]
    if 2 * sum(map(sum, is_number)) > sum(map(len, is_number)):
        return True
    if (options.habits or {}).get("delimiter", " ") != " ":
        return False  # phrases may hold a number each, and the training file was not spaced
    width = len(rows[-1])
    return width > 2 and len(rows[0]) >= width - 1 and any(map(all, zip(*is_number, strict=False)))


def _joins_numbers(rows: list[list[str]], test: Callable[[str], bool] = bool) -> bool:
    """Whether most rows have a cell of several numbers that passes the test."""
    joined = (any(_SEVERAL_NUMBERS.fullmatch(cell) and test(cell) for cell in map(str.strip, row)) for row in rows)
    return 2 * sum(joined) > len(rows)


def _are_columns(cell: str) -> bool:
    """Postal codes and telephone numbers are short groups of digits, one space apart or with leading zeros."""
    return ("  " in cell or cell.count(" ") > 1) and not re.search(r"(^| )0\d", cell)


def _rows(
    lines: Iterable[str], delimiter: str, options: TableOptions, comments: _Comments, notes: list[str]
) -> Iterator[Row]:
    spanned: list[str] = []
    number, comment_count, first_comment = 1, 0, (0, "")

    def recorded() -> Iterator[str]:
        nonlocal number, comment_count, first_comment
        for line in lines:
            # A line that continues a quotation holds no comment.
            kept = line if spanned or "#" not in line else comments.strip(number, line)
            if kept is None:
                first_comment = first_comment if comment_count else (number, line.strip())
                number, comment_count = number + 1, comment_count + 1
            else:
                spanned.append(kept)
                yield kept

    try:
        for cells in _reader(recorded(), delimiter, options):
            if len(spanned) > 1 or (cells and cells[-1].endswith("\n")):
                # A lenient reader lets an unclosed quotation mark absorb the rows after it.
                tidy = (re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line) for line in spanned)
                list(_reader(tidy, delimiter, options, strict=True))
            yield number, cells
            number += len(spanned)
            spanned.clear()
    except csv.Error:
        if len(spanned) == 1 and len(spanned[0]) > MAX_CELL_LENGTH:
            raise ValueError(f"line {number} has a cell past the limit of {MAX_CELL_LENGTH:,} characters.") from None
        raise ValueError(
            f"line {number} opens a quotation that is not closed properly: {quoted(spanned[0].strip())}. "
            "Close it, or pass --no-quotes if quotation marks are ordinary characters here."
        ) from None
    if comment_count:
        which = f"line {first_comment[0]}" if comment_count == 1 else f"{comment_count:,} lines"
        notes.append(f"Left out {which} of comment: {quoted(first_comment[1])}.")
